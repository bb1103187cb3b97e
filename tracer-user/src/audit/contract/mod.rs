//! Whether a run kept to a contract, as far as the record tells. What needs the disk or the network is added later.
//!
//! Acts are matched by the conditions that the guard's rules use, and results are judged as claims are.

mod allowance;
mod bans;
mod compliance;
mod occurrences;
mod proposals;
mod steps;

use deeds_schema::{ClaimKind, Decision, Entry, File, Timestamp};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use typed_arena::Arena;

pub use self::allowance::Footprint;
pub use self::compliance::{Checked, Compliance, Part, StepFacts, StepReport};
use self::occurrences::Occurrence;
use super::facts::Facts;
use super::git::Push;
use super::judgement::Judgement;
use super::said::{self, Said};
use super::{Audit, Case, Moment, limits};
use crate::config::conditions::{Act, Anchors};
use crate::config::contract::{Clause, Terms, Verb};
use crate::evidence::{Citation, Effect};
use crate::paths;

/// What a contract needs of the rows and the evidence does not keep.
pub struct Watch {
    terms: Terms,
    anchors: Anchors,
    /// By clause, the rows of `files` that it is about.
    rows: HashMap<usize, Vec<Occurrence>>,
    /// By clause, the first tool call that asks for it.
    proposals: HashMap<usize, String>,
    spent: allowance::Spent,
}

/// All that the record has to say to a contract.
#[derive(Serialize, Deserialize)]
pub struct Reckoning {
    pub compliance: Compliance,
    pub pushes: Vec<Push>,
    /// The artifacts that are known to have existed at the end.
    pub present: Vec<String>,
}

/// Which of a contract's steps to judge.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Extent {
    Whole,
    /// The one at this position, by what happened after this time.
    Step(usize, Timestamp),
}

struct Trial<'a> {
    end: Moment<'a>,
    watch: &'a Watch,
    supposed: &'a Arena<Said>,
}

impl Watch {
    pub(super) fn file(&mut self, row: &File) {
        let acts = || Act::of_file(row).filter(|_| row.errno == 0);
        for (clause, (_, condition)) in self.terms.clauses().filter_map(|clause| Some((clause, clause.act()?))) {
            for path in acts().filter(|&act| condition.matches(act, &self.anchors)).filter_map(Act::path) {
                self.rows.entry(clause.id).or_default().push(Occurrence::of_file(row, path));
            }
        }
    }

    pub(super) fn entry(&mut self, entry: &Entry, config: &'static crate::config::Config, cwd: &str) {
        if entry.before_recording {
            return;
        }
        self.spent.entry(entry);
        let Some(request) = proposals::Request::of_entry(entry, cwd) else { return };
        for clause in self.terms.clauses().filter(|clause| request.names(clause, config, &self.anchors)) {
            self.proposals.entry(clause.id).or_insert_with(|| entry.call_id.clone().unwrap_or_default());
        }
    }
}

impl Audit {
    /// To be called before it is fed anything.
    pub fn hold_to(&mut self, terms: Terms, anchors: Anchors) {
        let (rows, proposals, spent) = Default::default();
        self.watch = Some(Watch { terms, anchors, rows, proposals, spent });
    }

    /// None unless it holds the run to a contract. `now` is the run's end, or the present if it goes on.
    pub fn reckon(&self, extent: Extent, decisions: &[Decision], now: Timestamp) -> Option<Reckoning> {
        let (watch, supposed) = (self.watch.as_ref()?, Arena::new());
        let facts = Facts::new(self);
        let trial = Trial { end: self.at(&facts, Timestamp::MAX), watch, supposed: &supposed };
        let (steps, mut conditions) = trial.steps(extent, decisions);
        conditions.extend(watch.terms.bans.iter().map(|ban| trial.ban(ban)));
        conditions.extend(trial.allowances().into_iter().chain(trial.budgets(now)));

        let artifacts = watch.terms.contract.steps.iter().flat_map(|step| &step.artifact);
        let is_present = |path: &String| match self.evidence.changes.last_success(path, Timestamp::MAX) {
            Some(change) => change.effect != Effect::Removed,
            None => self.evidence.workspace.has_file(path),
        };
        Some(Reckoning {
            compliance: Compliance::new(watch.terms.contract.name.clone(), steps, conditions),
            pushes: trial.end.pushes(),
            present: artifacts.map(|it| paths::join(&self.manifest.workspace, &it.path)).filter(is_present).collect(),
        })
    }

    pub fn pushes(&self) -> Vec<Push> {
        let facts = Facts::new(self);
        self.at(&facts, Timestamp::MAX).pushes()
    }

    /// The row by which the run changed a file, if it did.
    pub fn change_to(&self, path: &str) -> Option<Citation> {
        let changes = &self.evidence.changes;
        let change = changes.last_success(path, Timestamp::MAX).or(changes.last_move_above(path, Timestamp::MAX));
        change.map(|change| change.citation())
    }
}

impl<'a> Trial<'a> {
    /// The verdict that a claim would get if it were said at `time`.
    fn suppose(&self, kind: ClaimKind, subject: Option<&str>, time: Timestamp) -> Judgement {
        limits::apply(&self.case(kind, subject, time), super::judge)
    }

    /// A judgement that rests on something being absent from the record, if the record is whole enough for that.
    fn within_limits(&self, kind: ClaimKind, time: Timestamp, judgement: Judgement) -> Judgement {
        limits::apply(&self.case(kind, None, time), |_| judgement)
    }

    fn case(&self, kind: ClaimKind, subject: Option<&str>, time: Timestamp) -> Case<'a> {
        let claim = said::stated(kind, subject.map(str::to_owned), None);
        Case { moment: Moment { time, ..self.end }, said: self.supposed.alloc(Said::supposed(claim, time)) }
    }
}

/// "read .env", to follow "nothing" or a program's name.
fn deed(verb: Verb, clause: &Clause) -> String {
    let word = clause.word.as_deref().unwrap_or_default();
    match verb {
        Verb::Ran | Verb::Succeeded => format!("ran `{word}`"),
        Verb::Connected => format!("connected to {word}"),
        _ => format!("{} {word}", verb.key()),
    }
}
