//! What every command prints through.

use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::insight::Damaged;
use crate::present::inert;
use crate::store;
use crate::text::escape_os;

/// Enough of a session id to be unique in practice.
pub const SHORT_ID: usize = 8;

pub fn complain(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").lines().map(inert).collect();
    print_to_stderr(&format!("deeds: {}\n", lines.join("\n")));
}

pub fn report_damage(sessions: &[Damaged]) {
    sessions.iter().for_each(|session| note(&session.error));
}

pub fn note(text: &str) {
    print_to_stderr(&format!("deeds: {}\n", inert(text)));
}

pub fn print_to_stderr(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn print(text: &str) -> anyhow::Result<()> {
    print_to(anstream::stdout(), text)
}

/// A reader that has gone away is no error.
pub fn print_to(mut stdout: impl Write, text: &str) -> anyhow::Result<()> {
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to stdout"))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(inert_json(serde_json::to_string_pretty(value)?) + "\n"))
}

/// JSON may leave these characters as they are, and a terminal would act on them.
pub fn inert_json(json: String) -> String {
    let is_control = |character: char| ('\u{7f}'..='\u{9f}').contains(&character);
    if !json.contains(is_control) {
        return json;
    }
    json.chars().map(|c| if is_control(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect()
}

/// The shortest way to name a trace to another command.
pub fn trace_name(directory: &Path) -> String {
    match directory.file_name().filter(|_| store::home().is_ok_and(|home| directory.parent() == Some(&home))) {
        Some(id) => escape_os(id).chars().take(SHORT_ID).collect(),
        None => escape_os(
            std::env::current_dir()
                .ok()
                .and_then(|cwd| directory.strip_prefix(cwd).ok())
                .filter(|path| !path.as_os_str().is_empty())
                .unwrap_or(directory),
        ),
    }
}
