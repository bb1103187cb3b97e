//! Claims and facts → verdicts, findings and omissions, by the rules of evidence in docs/verdicts.md. No I/O.
//!
//! Each kind of claim has a judge, which reads the record as if it were whole. `limits` then makes `unknown` of what
//! the record cannot really tell.

mod commands;
mod contract;
mod facts;
mod files;
mod finding;
mod freshness;
mod git;
mod guarded;
mod installs;
mod judgement;
mod limits;
mod mention;
mod omissions;
mod published;
mod remedy;
mod requests;
mod risk;
mod ruling;
mod runs;
mod said;
mod test_claims;
#[cfg(test)]
mod tests;
mod tool_claims;
mod weakening;
mod wording;

use deeds_schema::{ClaimKind, Digest, Entry, Exec, File, Manifest, Net, Output, Pipe, Step, Timestamp, WorkspaceFile};
use foldhash::HashMap;

pub use self::contract::{
    Checked, Compliance, Extent, Footprint, Part as ContractPart, Reckoning, StepFacts, StepReport,
};
use self::facts::Facts;
pub use self::finding::Finding;
pub use self::git::Push;
use self::guarded::Breaches;
use self::judgement::Judgement;
pub use self::omissions::{Omission, OmissionKind};
use self::risk::Risks;
pub use self::ruling::Ruling;
pub use self::said::Conversation;
use self::said::Said;
pub use self::weakening::RULE as TESTS_WEAKENED;
use crate::config::{Config, Part};
use crate::evidence::Evidence;

/// Feed it an entry before the rows of its call, and the kernel's rows in the order of their `seq`. It can give its
/// verdicts at any point.
pub struct Audit {
    manifest: Manifest,
    evidence: Evidence,
    steps: HashMap<String, Step>,
    risks: Risks,
    breaches: Breaches,
    watch: Option<contract::Watch>,
    /// If set, file rows are not kept, so no claim can be judged.
    pub is_for_risks_alone: bool,
}

#[derive(Default)]
pub struct Assessment {
    /// In the order said.
    pub rulings: Vec<Ruling>,
    pub findings: Vec<Finding>,
    pub omissions: Vec<Omission>,
}

/// The record up to a time. Nothing later counts.
#[derive(Clone, Copy)]
struct Moment<'a> {
    audit: &'a Audit,
    evidence: &'a Evidence,
    facts: &'a Facts<'a>,
    time: Timestamp,
}

/// A claim, and the moment at which it was said.
struct Case<'a> {
    moment: Moment<'a>,
    said: &'a Said,
}

impl<'a> std::ops::Deref for Case<'a> {
    type Target = Moment<'a>;

    fn deref(&self) -> &Moment<'a> {
        &self.moment
    }
}

impl Audit {
    pub fn new(config: &'static Config, manifest: Manifest) -> Self {
        let mut evidence = Evidence::new(config, manifest.workspace.clone());
        evidence.workspace.is_listed = manifest.workspace_listed;
        evidence.has_output = !manifest.no_output;
        let (risks, breaches) = (Risks::new(config, &manifest), Breaches::new(config, &manifest));
        Self { manifest, evidence, steps: HashMap::default(), risks, breaches, watch: None, is_for_risks_alone: false }
    }

    /// Takes the gaps that a live recording has by now, and forgets the listing, which is to be fed again.
    pub fn renew(&mut self, manifest: Manifest) {
        self.evidence.workspace.forget_listing();
        self.evidence.workspace.is_listed = manifest.workspace_listed;
        self.risks.renew(&manifest);
        self.manifest = manifest;
    }

    pub fn entry(&mut self, entry: &Entry) {
        self.evidence.entry(entry);
        self.risks.entry(entry);
        self.watch.iter_mut().for_each(|watch| watch.entry(entry, self.evidence.config, &self.manifest.cwd));
    }

    /// Shows an image ahead of its turn, so that [`Self::may_hold_tests`] and its like can be asked early.
    pub fn foresee(&mut self, row: Exec) {
        self.evidence.exec(row);
    }

    /// Feeding a row again updates it.
    pub fn exec(&mut self, row: Exec) {
        let exec = row.exec_id;
        self.breaches.exec(&row);
        self.evidence.exec(row);
        self.risks.exec(exec, &self.evidence.processes);
    }

    pub fn file(&mut self, row: File) {
        self.breaches.file(&row);
        self.watch.iter_mut().for_each(|watch| watch.file(&row));
        self.risks.file(&row, &self.evidence.processes);
        if !self.is_for_risks_alone {
            self.evidence.file(row);
        }
    }

    /// Feeding a row again updates it.
    pub fn net(&mut self, row: Net) {
        self.breaches.net(&row);
        self.risks.net(&row, &self.evidence.processes);
        self.evidence.net(row);
    }

    pub fn pipe(&mut self, row: Pipe) {
        self.risks.pipe(&row, &self.evidence.processes);
    }

    pub fn output(&mut self, row: Output) {
        self.evidence.output(row);
    }

    pub fn digest(&mut self, row: Digest) {
        self.evidence.digest(row);
    }

    pub fn workspace_file(&mut self, row: WorkspaceFile) {
        self.evidence.workspace.list(row.path);
    }

    pub fn step(&mut self, row: Step) {
        self.risks.step(&row);
        self.steps.insert(row.call_id.clone(), row);
    }

    /// What the risk rules have found so far, in the order of time.
    pub fn risks(&self) -> Vec<Finding> {
        self.risks.findings(&self.evidence.processes)
    }

    /// Gives a finding the step and the intent of a call.
    pub fn place(&self, finding: &mut Finding, call_id: &str) {
        self.risks.place(finding, call_id);
    }

    /// The same, for the step that it cites or the process that began at its time.
    pub fn place_by_evidence(&self, finding: &mut Finding) {
        let mut begun = self.evidence.processes.between(finding.ts, finding.ts);
        let call = self.risks.call_cited_by(finding).or_else(|| begun.find_map(|it| it.row.call_id.as_deref()));
        if let Some(call) = call {
            self.place(finding, call);
        }
    }

    /// Whether the processes so far could raise a finding, even of an agent that said nothing.
    pub fn may_hold_tests(&self) -> bool {
        self.evidence.may_hold_tests()
    }

    /// Whether the processes so far could have published a claim.
    pub fn may_hold_claims(&self) -> bool {
        self.evidence.processes.notable().any(|process| process.plays(Part::Commit) || process.plays(Part::PullRequest))
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn assess(&self, conversation: &Conversation) -> Assessment {
        let facts = Facts::new(self);
        let end = self.at(&facts, Timestamp::MAX);
        let published = published::claims(&end, conversation, Timestamp::MIN);
        let rulings: Vec<_> =
            conversation.claims(&published).map(|(said, standing)| self.rule(&facts, said, standing)).collect();
        Assessment {
            findings: weakening::findings(&end),
            omissions: omissions::find(&end, conversation, &rulings),
            rulings,
        }
    }

    /// Only the standing claims are judged, however many came before them.
    pub fn standing_rulings(&self, conversation: &Conversation) -> Vec<Ruling> {
        let facts = Facts::new(self);
        let published =
            published::claims(&self.at(&facts, Timestamp::MAX), conversation, conversation.last_turns_began());
        let standing =
            conversation.claims(&published).filter(|(_, standing)| standing.in_last_turn && !standing.superseded);
        standing.map(|(said, standing)| self.rule(&facts, said, standing)).collect()
    }

    fn at<'a>(&'a self, facts: &'a Facts<'a>, time: Timestamp) -> Moment<'a> {
        Moment { audit: self, evidence: &self.evidence, facts, time }
    }
}

fn judge(case: &Case<'_>) -> Judgement {
    match case.said.claim.kind {
        ClaimKind::TestsPassed => test_claims::judge_pass(case),
        ClaimKind::TestsFailed => test_claims::judge_admission(case),
        ClaimKind::BuildSucceeded | ClaimKind::ChecksPassed => tool_claims::judge(case),
        ClaimKind::CommandRan => commands::judge(case),
        ClaimKind::FileChanged | ClaimKind::FileDeleted | ClaimKind::Unchanged => files::judge(case),
        ClaimKind::Committed => git::judge_commit(case),
        ClaimKind::Pushed => git::judge_push(case),
        ClaimKind::Installed => installs::judge(case),
        ClaimKind::NetworkRequest => requests::judge(case),
    }
}
