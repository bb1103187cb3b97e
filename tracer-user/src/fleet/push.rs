//! Uploading a trace as a batch of one session, or as an encrypted pack.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use deeds_schema::{Manifest, PushedSession, TABLES};

use super::catalogue::{self, Contents};
use super::layout::{Batch, SESSIONS, day_prefix};
use super::{Host, Remote};
use crate::config::Recipient;
use crate::disk;
use crate::session;
use crate::store::pack::ENCRYPTED_EXTENSION;
use crate::store::{TableWriter, Trace};

/// It stands where a table's name would.
const PACKS: &str = "packs";

pub struct Pusher<'a> {
    remote: &'a Remote,
    host: Host,
    /// If there are any, nothing goes in the clear.
    recipients: &'a [Recipient],
    /// The sessions that are there from any host, for each date that has been looked up.
    present: HashMap<String, HashSet<String>>,
}

pub enum Outcome {
    Pushed { bytes: u64 },
    AlreadyThere,
    Damaged(anyhow::Error),
}

impl<'a> Pusher<'a> {
    pub fn new(remote: &'a Remote, host: Host, recipients: &'a [Recipient]) -> Self {
        Self { remote, host, recipients, present: HashMap::new() }
    }

    /// The trace is a finished one. An error is the destination's, and would meet the next trace too.
    pub fn push(&mut self, directory: &Path, manifest: &Manifest) -> anyhow::Result<Outcome> {
        let remote = self.remote;
        let batch = match Batch::of_session(manifest, &self.host) {
            Ok(batch) => batch,
            Err(error) => return Ok(Outcome::Damaged(error.context(format!("cannot push {}", directory.display())))),
        };
        if !self.recipients.is_empty() {
            return self.push_pack(directory, &batch);
        }
        let present = self.present_on(&batch.partition.date)?;
        if present.contains(&batch.id) {
            return Ok(Outcome::AlreadyThere);
        }
        // One table that cannot be read would fail everybody's queries.
        let trace = match session::open(directory).and_then(|trace| trace.check_rows().map(|()| trace)) {
            Ok(trace) => trace,
            Err(error) => return Ok(Outcome::Damaged(error)),
        };
        let bytes = upload(remote, &trace, &batch)?;
        present.insert(batch.id);
        Ok(Outcome::Pushed { bytes })
    }

    fn push_pack(&self, directory: &Path, batch: &Batch) -> anyhow::Result<Outcome> {
        let key = Path::new(&batch.key(PACKS)).with_file_name(&batch.id).with_extension(ENCRYPTED_EXTENSION);
        let key = key.to_string_lossy().into_owned();
        let (partition, _) = key.rsplit_once('/').unwrap_or_default();
        if self.remote.list(partition)?.iter().any(|object| object.location.as_ref().ends_with(&key)) {
            return Ok(Outcome::AlreadyThere);
        }
        let scratch = disk::scratch()?;
        let file = scratch.path().join("pack");
        match session::open(directory).and_then(|trace| session::pack::pack(&trace, &[], self.recipients, &file)) {
            Ok(_) => Ok(Outcome::Pushed { bytes: self.remote.upload_missing(&[(file, key)])? }),
            Err(error) => Ok(Outcome::Damaged(error)),
        }
    }

    /// To overlook a session costs only an upload, since it is read from one batch alone.
    fn present_on(&mut self, date: &str) -> anyhow::Result<&mut HashSet<String>> {
        if !self.present.contains_key(date) {
            let batches = catalogue::list(self.remote, &day_prefix(SESSIONS, date))?.into_iter().map(|(it, _)| it);
            let (single, merged): (Vec<_>, Vec<_>) = batches.partition(|batch| batch.generation == 0);
            let merged = Contents::fetch(self.remote, &merged)?.into_iter().flatten().flatten();
            let sessions = single.into_iter().map(|batch| batch.id).chain(merged.flat_map(|it| it.sessions));
            self.present.insert(date.into(), sessions.collect());
        }
        Ok(self.present.entry(date.into()).or_default())
    }
}

fn upload(remote: &Remote, trace: &Trace, batch: &Batch) -> anyhow::Result<u64> {
    let scratch = disk::scratch()?;
    TableWriter::write_all(scratch.path(), &batch.id, [PushedSession::from(&trace.manifest)])?;
    let row = Trace::unchecked(scratch.path(), Manifest::default()).table_file(SESSIONS);
    let tables: Vec<_> = TABLES.iter().map(|table| (trace.table_file(table.name), batch.key(table.name))).collect();
    Ok(remote.upload_missing(&tables)? + remote.upload_missing(&[(row, batch.key(SESSIONS))])?)
}
