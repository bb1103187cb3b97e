//! Where a recording's events go: the journal, and the readers that add log entries, digests and checkpoints to it.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use deeds_schema::{Manifest, Timestamp};

use super::checkpointer::{Checkpointer, Occasion};
use super::digests::Digester;
use super::finish::{Circumstance, finish_in_place};
use super::logs::Logs;
use super::otlp::Inbox;
use super::{Plan, Report};
use crate::clock;
use crate::config::Config;
use crate::store::seal::Signer;
use crate::store::{self, Ending, Event, Journal, NewTrace};
use crate::text::unescape_path;

/// The least time between two rounds of digests, however often the sink is polled.
const DIGEST_PAUSE: Duration = Duration::from_millis(50);
/// A log that never stops growing must not keep the recorder from the kernel's records.
const CATCH_UP_POLLS: usize = 64;

pub struct Sink {
    pub directory: PathBuf,
    journal: Journal,
    logs: Logs,
    digester: Digester,
    digested_at: Instant,
    checkpointer: Option<Checkpointer>,
    /// After one failed write the journal's end is torn, so nothing more is added to it.
    failure: Option<std::io::Error>,
    /// The drain, once it has sent its last record.
    pub signer: Option<Signer<'static>>,
}

impl Sink {
    pub fn create(place: &NewTrace, manifest: &Manifest, plan: &Plan) -> anyhow::Result<Self> {
        let logs = Logs::new(&plan.logs, manifest)?;
        let journal = place.create(manifest)?;
        let digester = Digester::start(Config::with(manifest.config.as_ref())?, manifest, plan.own_files(place))?;
        let (directory, digested_at) = (place.directory.clone(), Instant::now());
        let mut this =
            Self { directory, journal, logs, digester, digested_at, checkpointer: None, failure: None, signer: None };
        let Some(scope) = plan.checkpoints else { return Ok(this) };

        let stores = manifest.own_files.iter().filter(|path| unescape_path(path).is_dir());
        let own_files: Vec<_> = plan.own_files(place).iter().chain(&manifest.outputs).chain(stores).cloned().collect();
        match Checkpointer::start(&place.directory, manifest, scope, &own_files) {
            Ok((checkpointer, first)) => {
                this.add_all([first]);
                this.checkpointer = Some(checkpointer);
                Ok(this)
            }
            Err(error) => {
                this.discard();
                Err(error.context("the first checkpoint could not be made"))
            }
        }
    }

    pub fn read_also(&mut self, inbox: Option<Inbox>) {
        self.logs.inbox = inbox;
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn is_snapshot_due(&self) -> bool {
        self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.is_due)
    }

    pub fn add_all(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.logs.observe(&event);
            self.digester.observe(&event);
            self.checkpointer.iter_mut().for_each(|checkpointer| checkpointer.observe(&event));
            if self.failure.is_none() {
                self.failure = self.journal.append(event).err();
            }
        }
    }

    /// Adds what the readers have ready.
    pub fn poll(&mut self) {
        let entries = self.logs.poll();
        self.add_all(entries);
        let snapshots = self.checkpointer.as_mut().map(Checkpointer::poll);
        self.add_all(snapshots.unwrap_or_default());
        if self.digested_at.elapsed() > DIGEST_PAUSE {
            self.digested_at = Instant::now();
            let digests = self.digester.poll();
            self.add_all(digests);
        }
        self.flush();
    }

    /// Reads the logs to their ends.
    pub fn catch_up(&mut self, awaits_digests: bool) {
        for _ in 0..CATCH_UP_POLLS {
            let entries = self.logs.poll();
            self.add_all(entries);
            if self.logs.has_caught_up() {
                break;
            }
        }
        if awaits_digests {
            self.await_digests();
        }
        self.flush();
    }

    pub fn snapshot(&mut self, began: Timestamp, occasion: Occasion) {
        let snapshots = self.checkpointer.as_mut().map(|checkpointer| checkpointer.take(began, occasion));
        self.add_all(snapshots.unwrap_or_default());
    }

    /// Completes the journal, once it has the kernel's last record.
    pub fn end(&mut self, stopped_at: Timestamp, exit_code: Option<i32>, signal: Option<i32>) {
        let entries = self.logs.finish();
        self.add_all(entries);
        self.snapshot(stopped_at, Occasion::End);
        self.await_digests();
        self.add_all([Event::Ended(Ending { ts: clock::now(), exit_code, signal })]);
        self.flush();
    }

    pub fn finish(self) -> anyhow::Result<Report> {
        let circumstance = match &self.failure {
            Some(error) => Circumstance::WriteFailed(error.to_string()),
            None if self.journal.is_as_written() => Circumstance::Ended(self.signer),
            None => Circumstance::Altered,
        };
        // The agent may have removed the trace. The journal is still open, so nothing but its checkpoints is lost.
        let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
        finish_in_place(self.journal.into_reader(&self.directory), &self.directory, circumstance).context(
            "the trace could not be finished; its journal is kept, and the next command that opens it will try again",
        )
    }

    pub fn discard(self) {
        store::discard(self.journal, &self.directory);
    }

    fn await_digests(&mut self) {
        let digests = self.digester.catch_up();
        self.add_all(digests);
    }

    fn flush(&mut self) {
        if self.failure.is_none() {
            self.failure = self.journal.flush().err();
        }
    }
}
