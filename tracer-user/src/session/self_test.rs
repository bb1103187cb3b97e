//! Showing that events really arrive, by recording one small process.

use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use super::runtime;
use crate::capture::{Decoder, Link, Obstacle, Request};
use crate::store::Event;

/// Returns how many events arrived. `socket` leads to a drain that has not been asked for anything yet.
pub fn self_test(socket: UnixStream) -> Result<usize, Obstacle> {
    let failed = |cause: String| {
        Obstacle::new(cause, format!("Report this with the kernel's version, {}.", crate::capture::release()))
    };
    let events = runtime().map_err(|error| failed(error.to_string()))?.block_on(async {
        let link = Link::open(socket, &Request::default())?;
        record_version(link).await.map_err(|error| failed(format!("the test recording failed: {error}")))
    })?;

    let expect = |what: &str, is_it: fn(&Event) -> bool| {
        events
            .iter()
            .any(is_it)
            .then_some(())
            .ok_or_else(|| failed(format!("the probes loaded, but did not report {what}")))
    };
    expect(
        "an exec",
        |event| matches!(event, Event::Exec(row) if row.exact && row.argv.ends_with(&["--version".into()])),
    )?;
    expect("its output", |event| matches!(event, Event::Output(row) if row.text.starts_with("deeds ")))?;
    expect("its exit", |event| matches!(event, Event::End(end) if end.exit_code == Some(0)))?;
    Ok(events.len())
}

async fn record_version(mut link: Link) -> std::io::Result<Vec<Event>> {
    Command::new(std::env::current_exe()?).arg("--version").stdout(Stdio::null()).status()?;
    link.stop();
    let mut decoder = Decoder::default();
    while link.receive(&mut decoder).await? {}
    Ok(decoder.finish().collect())
}
