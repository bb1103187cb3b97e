//! A trace's files: the journal while it is being recorded, then the manifest and the Parquet tables.
//!
//! No other room knows how those are named or laid out.

mod event;
mod forks;
mod gc;
mod journal;
mod merge;
pub mod pack;
mod panics;
mod redaction;
mod requests;
pub mod seal;
mod sessions;
mod signing_key;
mod tables;
mod trace;

pub use event::{End, Ending, Event, Loss, Mapping, NetProgress, Snapshot};
pub use forks::{ForkRecord, fork_place};
pub use gc::{Limits, Stored};
pub use journal::{Journal, JournalReader, JournalState, Part};
pub use merge::Row;
pub use panics::decoding;
pub use redaction::{MARKER as REDACTED, drop_tool_output, redact_arguments, redact_entry, redact_value, redacted};
pub use requests::Requests;
pub use sessions::{
    NewTrace, all_sessions, approvals, data_directory, discard, home, locate, locate_all, peek_manifest, random_id,
};
pub use signing_key::{read_key, users_key};
pub use tables::{TableWriter, remove_tables, writer_properties};
pub use trace::{MANIFEST, Trace, checkpoints_in, read_manifest, write_empty_trace, write_manifest};

use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use anyhow::Context;

/// For what is made from a trace.
pub fn write_private(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    std::io::Write::write_all(&mut private_file().create(true).truncate(true).open(path)?, text.as_bytes())
}

/// All at once, making the directories above it.
pub fn replace_privately(path: &std::path::Path, content: &[u8]) -> anyhow::Result<()> {
    let write = || {
        let directory = path.parent().context("it names no file")?;
        create_privately(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        std::io::Write::write_all(&mut file, content)?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// With the directories above it.
pub fn create_privately(directory: &std::path::Path) -> anyhow::Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory);
    created.with_context(|| format!("cannot create {}", directory.display()))
}

/// Traces hold private text, so only their owner may read them.
fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::File::options();
    options.write(true).mode(0o600);
    options
}
