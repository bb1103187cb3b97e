//! `deeds push`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::Serialize;

use super::{BAD_INPUT, print, print_json, print_to_stderr, report_damage};
use crate::fleet::{self, Host, Location, Outcome, Pusher, Remote};
use crate::insight::Damaged;
use crate::present::inert;
use crate::progress::Task;
use crate::session::{self, Survey};
use crate::store;
use crate::text::{counted, escape_os};

/// Upload traces to S3 or a directory, for `sql --from` and Spark
///
/// It sends only what is not there, so it can be repeated after any failure. Sessions that are still being recorded are
/// left for the next time. A damaged one is reported, the others are pushed, and it exits 2. S3 is reached with
/// AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and, for another server, AWS_ENDPOINT_URL. If deeds.toml
/// names a `recipient`, only encrypted packs are sent.
#[derive(clap::Args)]
#[command(override_usage = "deeds push [OPTIONS] [TRACE]... <URL>")]
pub struct Push {
    /// Trace directories, or session ids or their prefixes [default: all sessions]; then s3://BUCKET/PREFIX,
    /// file:///DIRECTORY or a directory
    #[arg(value_name = "TRACE... URL", required = true)]
    arguments: Vec<PathBuf>,
    /// The machine's name in the keys [default: its host name]
    #[arg(long, value_name = "NAME")]
    host: Option<Host>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    url: String,
    pushed: Vec<String>,
    bytes: u64,
    already_there: Vec<String>,
    recording: Vec<String>,
    damaged: Vec<Damaged>,
}

impl Push {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let (url, traces) = self.arguments.split_last().context("give a URL")?;
        let location = destination(url)?;
        let directories = store::locate_all(traces)?;
        let host = self.host.map_or_else(fleet::this_host, Ok)?;
        let recipients = super::pack::configured_recipients()?;
        let remote = Remote::create(&location)?;

        let mut report = Report { url: location.to_string(), ..Report::default() };
        let outcome = report.push_all(Pusher::new(&remote, host, recipients), &directories);
        report_damage(&report.damaged);
        if let live @ 1.. = report.recording.len() {
            print_to_stderr(&format!("deeds: leaving out {} still being recorded\n", counted(live, "session")));
        }
        let pushed = counted(report.pushed.len(), "session");
        outcome.with_context(|| format!("stopped after {pushed}; the same command goes on from there"))?;
        if self.json { print_json(&report) } else { print(&report.render()) }?;
        Ok(if report.damaged.is_empty() { ExitCode::SUCCESS } else { BAD_INPUT.into() })
    }
}

/// With the URL forgotten, the last trace would be taken for it.
fn destination(url: &std::path::Path) -> anyhow::Result<Location> {
    let text = url.to_str().context("the URL is not UTF-8")?;
    let is_trace = store::locate(Some(url)).is_ok_and(|found| store::peek_manifest(&found).is_ok());
    ensure!(!is_trace, "`{text}` is a trace; after it, give the URL or the directory to push to");
    text.parse().context("cannot push to that URL")
}

impl Report {
    fn push_all(&mut self, mut pusher: Pusher<'_>, directories: &[PathBuf]) -> anyhow::Result<()> {
        let Survey { found, damaged } =
            session::survey(directories, |it| Ok((it.directory.to_owned(), it.manifest, it.trace.is_some())));
        self.damaged = damaged;
        let task = Task::begin("pushing", found.len() as u64);
        for (directory, manifest, is_finished) in found {
            let session = manifest.session_id.clone();
            match is_finished.then(|| pusher.push(&directory, &manifest)).transpose()? {
                None => self.recording.push(session),
                Some(Outcome::AlreadyThere) => self.already_there.push(session),
                Some(Outcome::Pushed { bytes }) => {
                    self.pushed.push(session);
                    self.bytes += bytes;
                }
                Some(Outcome::Damaged(error)) => {
                    self.damaged.push(Damaged { session, path: escape_os(directory), error: format!("{error:#}") });
                }
            }
            task.advance(1);
        }
        Ok(())
    }

    fn render(&self) -> String {
        let (pushed, there) = (counted(self.pushed.len(), "session"), self.already_there.len());
        let there = if there > 0 { format!("; {there} already there") } else { String::new() };
        format!("pushed {pushed} ({}) to {}{there}\n", ByteSize(self.bytes), inert(&self.url))
    }
}
