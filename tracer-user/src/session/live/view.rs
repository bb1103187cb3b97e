//! The audit of a recording so far, kept up to date from its journal.
//!
//! These are the passes of `finish`, each resumed where it left off. The first reads the log and the execs as they come.
//! The second, over the kernel's rows, lags, because a row's call is known only once the agent has logged it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Context as _;
use deeds_schema::{EntryType, Exec, ExecId, Manifest, Net, Step, WorkspaceFile};
use foldhash::HashSet;

use super::stops::{Decision, Stop, Stops};
use crate::audit::{Audit, Compliance, Extent, Finding, Reckoning};
use crate::clock;
use crate::config::Config;
use crate::config::contract::Contract;
use crate::correlate::Correlator;
use crate::session::contract::{self, ReadBacks, Scene};
use crate::session::finish::Context;
use crate::session::{Report, workspace};
use crate::store::{Event, JournalReader, Part};

/// How much of the journal may wait for the next question. Each round of the second pass has a fixed cost.
const BACKLOG_BYTES: u64 = 512 << 10;

pub struct View {
    journal: JournalReader,
    pub config: &'static Config,
    /// The pid of each image that has not ended.
    pub alive: BTreeMap<ExecId, i32>,
    /// How many tool calls the log has answered.
    pub results: usize,
    /// How far the two passes have come.
    followed: u64,
    audited: u64,
    context: Context,
    correlator: Correlator,
    audit: Audit,
    contract: Option<Contract>,
    stops: Stops,
    /// Rows that the audit has, and that a later event may amend.
    running: Vec<Exec>,
    connecting: Vec<Net>,
    /// The `seq` of each entry that proved to be forged.
    withdrawn: HashSet<i64>,
}

impl View {
    pub fn new(journal: JournalReader) -> anyhow::Result<Self> {
        let manifest = journal.manifest()?;
        let config = Config::with(manifest.config.as_ref())?;
        let contract = manifest.contract.as_ref().map(Contract::parse).transpose()?;
        Ok(Self {
            journal,
            config,
            alive: BTreeMap::new(),
            results: 0,
            followed: 0,
            audited: 0,
            correlator: Correlator::new(&manifest, &config.files),
            audit: contract::new_audit(&manifest, contract.clone())?,
            contract,
            stops: Stops::new(manifest.start_ts),
            context: Context::new(manifest),
            running: Vec::new(),
            connecting: Vec::new(),
            withdrawn: HashSet::default(),
        })
    }

    /// Reads what is new in the journal.
    pub fn follow(&mut self) -> anyhow::Result<()> {
        let (results, withdrawn) = (self.results, self.withdrawn.len());
        let new = self.followed..self.journal.length()?;
        self.followed = self.journal.read_range(new, &[Part::Context, Part::Execs], |event| {
            match &event {
                Event::Entry(entry) if self.withdrawn.contains(&entry.seq) => return Ok(()),
                Event::Disowned(_, seqs) => self.withdrawn.extend(seqs),
                Event::Entry(entry) => {
                    self.results += usize::from(entry.r#type == EntryType::ToolResult);
                    self.correlator.entry(entry);
                    self.stops.entry(entry);
                    self.audit.entry(entry);
                    return Ok(());
                }
                Event::Exec(exec) => {
                    self.correlator.exec(exec);
                    self.alive.insert(exec.exec_id, exec.pid);
                }
                Event::End(end) => {
                    self.correlator.ended(end.exec_id, end.ts);
                    self.alive.remove(&end.exec_id);
                }
                Event::Log(source) => self.correlator.log(&source.path),
                _ => {}
            }
            self.context.add(event);
            Ok(())
        })?;
        if self.withdrawn.len() > withdrawn {
            // What was fed cannot be taken back, so all is read again.
            *self = Self { withdrawn: std::mem::take(&mut self.withdrawn), ..Self::new(self.journal.try_clone()?)? };
            return self.follow();
        }
        let is_due = self.results > results && self.followed - self.audited > BACKLOG_BYTES;
        if is_due { self.feed_audit() } else { Ok(()) }
    }

    pub fn decide(&mut self, stop: Stop) -> anyhow::Result<Decision> {
        self.prepare_to_judge()?;
        let compliance = self.compliance();
        Ok(self.stops.decide(stop, clock::now(), compliance, |conversation| self.audit.standing_rulings(conversation)))
    }

    /// What `verify` would say if the run ended now, with these words.
    pub fn verdicts(&mut self, words: Option<&str>) -> anyhow::Result<Report> {
        self.prepare_to_judge()?;
        let mut conversation = self.stops.latest_conversation();
        let (manifest, mut notes) = (&self.context.manifest, Vec::new());
        if words.is_some_and(|words| conversation.closing_words(words, clock::now()) == 0) {
            notes.push("no claim that deeds checks was found in those words".into());
        }
        Ok(Report {
            session: manifest.session_id.clone(),
            complete: manifest.gaps.is_empty(),
            claims: self.audit.standing_rulings(&conversation),
            findings: self.audit.risks(),
            notes,
            contract: self.compliance(),
            ..Report::default()
        })
    }

    pub fn reckon(&mut self, extent: Extent) -> anyhow::Result<Reckoning> {
        self.prepare_to_judge()?;
        self.reckoning(extent).context("the run has no contract")
    }

    fn reckoning(&self, extent: Extent) -> Option<Reckoning> {
        self.audit.reckon(extent, &Vec::from_iter(self.decisions().cloned()), clock::now())
    }

    /// A child of the recorder would be traced, so read-backs wait for the run's end.
    fn compliance(&self) -> Option<Compliance> {
        let (steps, scene) = (&self.contract.as_ref()?.steps, Scene::live(&self.context.manifest));
        Some(contract::conclude(self.reckoning(Extent::Whole)?, steps, &scene, ReadBacks::LeaveOut))
    }

    fn prepare_to_judge(&mut self) -> anyhow::Result<()> {
        self.feed_audit()?;
        let (manifest, ts) = (&self.context.manifest, clock::now());
        let (files, workspace_listed) = workspace::list(&manifest.workspace, &self.config.files);
        self.audit.renew(Manifest { workspace_listed, ..manifest.clone() });
        (1..).zip(files).for_each(|(seq, path)| self.audit.workspace_file(WorkspaceFile { seq, ts, path }));
        Ok(())
    }

    /// Those that do not need the whole run.
    pub fn findings(&mut self) -> anyhow::Result<Vec<Finding>> {
        self.feed_audit()?;
        Ok([self.audit.risks(), self.audit.breaches(self.decisions())].concat())
    }

    /// As of the last question.
    pub fn net(&self) -> impl DoubleEndedIterator<Item = &Net> {
        self.audit.evidence().net.values()
    }

    pub fn decisions(&self) -> impl Iterator<Item = &deeds_schema::Decision> {
        self.context.decisions.values()
    }

    pub fn manifest(&self) -> &Manifest {
        &self.context.manifest
    }

    /// How far the journal has been followed.
    pub fn position(&self) -> u64 {
        self.followed
    }

    pub fn steps(&self) -> Vec<Step> {
        self.correlator.attribution().steps().collect()
    }

    /// Goes through a stretch that has been followed, with each row as it would stand in its table now.
    pub fn replay(
        &self,
        stretch: Range<u64>,
        parts: &[Part],
        mut visit: impl FnMut(Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (context, mut calls) = (&self.context, self.correlator.attribution());
        let amend_and_visit = |event| match event {
            Event::Entry(entry) if self.withdrawn.contains(&entry.seq) => Ok(()),
            event => visit(context.amend(event, &mut calls)),
        };
        self.journal.read_range(stretch, parts, amend_and_visit).map(drop)
    }

    fn feed_audit(&mut self) -> anyhow::Result<()> {
        self.audit.renew(self.context.manifest.clone());
        let (context, audit, mut calls) = (&self.context, &mut self.audit, self.correlator.attribution());
        for row in self.running.extract_if(.., |row| context.ends.contains_key(&row.exec_id)) {
            audit.exec(context.amend_exec(row, &calls));
        }
        for row in self.connecting.extract_if(.., |row| context.net_progress.contains_key(&row.seq)) {
            audit.net(context.amend_net(row, &mut calls));
        }
        let new = self.audited..self.followed;
        self.audited = self.journal.read_range(new, &[Part::Execs, Part::Activity], |event| {
            match event {
                Event::Exec(row) => {
                    let row = context.amend_exec(*row, &calls);
                    self.running.extend(row.end_ts.is_none().then(|| row.clone()));
                    audit.exec(row);
                }
                Event::File(row) => audit.file(context.amend_file(row, &mut calls)),
                Event::Net(row) => {
                    let row = context.amend_net(row, &mut calls);
                    self.connecting.extend((row.errno == libc::EINPROGRESS).then(|| row.clone()));
                    audit.net(row);
                }
                Event::Pipe(row) => audit.pipe(row),
                Event::Output(row) => audit.output(row),
                Event::Digest(row) => audit.digest(row),
                _ => {}
            }
            Ok(())
        })?;
        calls.steps().for_each(|step| audit.step(step));
        Ok(())
    }
}
