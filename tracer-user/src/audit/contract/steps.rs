//! The steps of a contract: each of a step's conditions must be met after the step before it, and must last.

use deeds_schema::{ClaimKind, Decision, EventClass, Timestamp, Verdict};

use super::compliance::truth;
use super::occurrences::Occurrence;
use super::{Checked, Extent, Part, StepFacts, StepReport, Trial, deed};
use crate::audit::judgement::{Judgement, Reason};
use crate::audit::{Push, remedy};
use crate::config::contract::{Clause, Stage, Term, Verb};

/// A bound on the work for a pattern that thousands of files fit.
const MOST_FILES_TRIED: usize = 1000;

pub struct Meeting {
    pub judgement: Judgement,
    /// Where it was met, even if that did not last.
    pub at: Option<Occurrence>,
}

/// The stretch of the record in which a clause is to be met.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub after: Timestamp,
    pub until: Timestamp,
    /// What later steps do to files, which may rightly undo what this one did.
    pub later: &'a [Occurrence],
}

impl Trial<'_> {
    pub(super) fn steps(&self, extent: Extent, decisions: &[Decision]) -> (Vec<StepReport>, Vec<Checked>) {
        let (stages, mut after) = match extent {
            Extent::Whole => (&self.watch.terms.stages[..], Timestamp::MIN),
            Extent::Step(position, after) => {
                (self.watch.terms.stages.get(position..=position).unwrap_or_default(), after)
            }
        };
        let changes_of = |stage: &Stage| -> Vec<_> {
            let changes =
                stage.clauses.iter().filter(|clause| clause.act().is_some_and(|(verb, _)| verb.is_a_change()));
            changes.flat_map(|clause| self.occurrences(clause)).collect()
        };
        let changes: Vec<_> = stages.iter().map(changes_of).collect();
        let (mut reports, mut conditions) = (Vec::new(), Vec::new());
        for (position, stage) in stages.iter().enumerate() {
            let window = Window { after, until: Timestamp::MAX, later: &changes[position + 1..].concat() };
            let meetings: Vec<_> = stage.clauses.iter().map(|clause| self.meet(clause, window)).collect();
            after = meetings.iter().filter_map(|meeting| Some(meeting.at.as_ref()?.began)).fold(after, Timestamp::max);
            reports.push(self.report(stage, &meetings, decisions));
            for (clause, Meeting { judgement, .. }) in stage.clauses.iter().zip(meetings) {
                let remedy = match clause.term {
                    Term::Result(kind) => {
                        remedy::suggest(&self.case(kind, clause.word.as_deref(), Timestamp::MAX), &judgement)
                    }
                    Term::Act(..) => None,
                };
                conditions.push(Checked {
                    step: Some(position),
                    remedy,
                    ..Checked::of(Part::Gate, clause.text.clone(), judgement)
                });
            }
        }
        (reports, conditions)
    }

    /// The `began` of what it gives is the time after which the next step may come.
    pub(super) fn meet(&self, clause: &Clause, window: Window<'_>) -> Meeting {
        let mut all = self.occurrences(clause);
        all.retain(|occurrence| occurrence.began < window.until);
        let search = |after| match &clause.term {
            Term::Result(kind) => self.meet_result(*kind, clause, &all, Window { after, ..window }),
            Term::Act(verb, _) if verb.is_a_change() => {
                self.meet_change(*verb, clause, &all, Window { after, ..window })
            }
            Term::Act(verb, _) => self.meet_act(*verb, clause, &all, Window { after, ..window }),
        };
        let meeting = search(window.after);
        if meeting.at.is_some() || window.after == Timestamp::MIN {
            return meeting;
        }
        match search(Timestamp::MIN).judgement {
            early if early.verdict == Verdict::Verified && meeting.judgement.reason != Reason::Gap => {
                let explanation = format!("{}, but that was before the step that comes first", early.explanation);
                let judgement =
                    Judgement::new(Reason::OutOfOrder, explanation).citing(early.evidence).since(window.after);
                Meeting { judgement: self.within_limits(ClaimKind::CommandRan, window.until, judgement), at: None }
            }
            _ => meeting,
        }
    }

    fn meet_act(&self, verb: Verb, clause: &Clause, all: &[Occurrence], window: Window<'_>) -> Meeting {
        let is_in_time =
            |it: &&Occurrence| if verb == Verb::Read { it.ended > window.after } else { it.began > window.after };
        let is_enough =
            |it: &&Occurrence| verb == Verb::Ran || !it.failed && (verb != Verb::Succeeded || it.ended <= window.until);
        let in_time = || all.iter().filter(is_in_time);
        let cite = |reason, it: &Occurrence| Judgement::new(reason, self.describe(it)).citing([it.citation.clone()]);
        if let Some(met) = in_time().filter(is_enough).find(|it| it.exact) {
            let reason = if verb == Verb::Connected { Reason::Connected } else { Reason::Ran };
            let at = Occurrence { began: met.began.max(window.after), ..met.clone() };
            return Meeting { judgement: cite(reason, met), at: Some(at) };
        }
        let judgement = match (in_time().find(is_enough), in_time().next_back()) {
            (Some(inexact), _) => cite(Reason::Inexact, inexact),
            (_, Some(running)) if running.ended >= window.until => cite(Reason::Unfinished, running),
            (_, Some(failed)) => cite(Reason::Failed, failed),
            _ => Judgement::new(Reason::NeverRan, format!("nothing {}", deed(verb, clause))),
        };
        let judgement = self.within_limits(ClaimKind::CommandRan, window.until, judgement.needing(classes_of(verb)));
        Meeting { judgement, at: None }
    }

    fn meet_change(&self, verb: Verb, clause: &Clause, all: &[Occurrence], window: Window<'_>) -> Meeting {
        let kind = if verb == Verb::Deleted { ClaimKind::FileDeleted } else { ClaimKind::FileChanged };
        let mut shortfalls = Vec::new();
        for occurrence in all.iter().filter(|it| it.ended > window.after).take(MOST_FILES_TRIED) {
            let mut later =
                window.later.iter().filter(|it| it.target == occurrence.target && it.began > occurrence.ended);
            let removal = later.find(|it| (verb == Verb::Deleted) != matches!(it.verb, "deleted" | "moved"));
            let time = removal.map_or(window.until, |it| it.began.plus_micros(-1));
            let judgement = self.suppose(kind, Some(&occurrence.target), time);
            if judgement.verdict == Verdict::Verified {
                let at = Occurrence { began: occurrence.began.max(window.after), ..occurrence.clone() };
                return Meeting { judgement, at: Some(at) };
            }
            shortfalls.push(judgement);
        }
        let absence = || {
            let judgement = Judgement::new(Reason::NeverChanged, format!("nothing {}", deed(verb, clause)));
            self.within_limits(kind, window.until, judgement.needing(classes_of(verb)))
        };
        Meeting { judgement: Judgement::best(shortfalls).unwrap_or_else(absence), at: None }
    }

    fn meet_result(&self, kind: ClaimKind, clause: &Clause, all: &[Occurrence], window: Window<'_>) -> Meeting {
        // A commit's hook runs tests, so a commit may begin before the step that it follows.
        let is_in_time = |it: &&Occurrence| match kind {
            ClaimKind::Committed | ClaimKind::Pushed => it.ended > window.after,
            _ => it.began >= window.after,
        };
        let mut candidates = all.iter().filter(is_in_time).filter(|it| it.ended <= window.until);
        let met = candidates.find_map(|occurrence| Some((occurrence, self.result_of(kind, clause, occurrence)?)));
        let in_the_end = self.suppose_result(kind, clause, window.until);
        let Some((occurrence, then)) = met else {
            let judgement = match in_the_end.verdict {
                Verdict::Verified if window.after == Timestamp::MIN => in_the_end,
                Verdict::Verified => Judgement::new(Reason::OutOfOrder, in_the_end.explanation),
                _ => in_the_end,
            };
            return Meeting { judgement, at: None };
        };
        let must_last = match kind {
            ClaimKind::TestsFailed => false,
            ClaimKind::Committed | ClaimKind::Pushed => matches!(in_the_end.reason, Reason::Undone | Reason::Gap),
            _ => true,
        };
        let at = Occurrence { began: occurrence.ended, ..occurrence.clone() };
        Meeting { judgement: if must_last { in_the_end } else { then }, at: Some(at) }
    }

    /// The judgement at the end of a command, if that is what makes the result hold.
    pub(super) fn result_of(&self, kind: ClaimKind, clause: &Clause, occurrence: &Occurrence) -> Option<Judgement> {
        let judgement = self.suppose_result(kind, clause, occurrence.ended);
        (judgement.verdict == Verdict::Verified && judgement.evidence.contains(&occurrence.citation))
            .then_some(judgement)
    }

    fn suppose_result(&self, kind: ClaimKind, clause: &Clause, time: Timestamp) -> Judgement {
        let is_about_a_branch = matches!(kind, ClaimKind::Committed | ClaimKind::Pushed);
        let judgement = self.suppose(kind, clause.word.as_deref().filter(|_| !is_about_a_branch), time);
        let Some(wanted) = clause.word.as_ref().filter(|_| is_about_a_branch && judgement.verdict == Verdict::Verified)
        else {
            return judgement;
        };
        let is_there =
            |push: &Push| push.reference.as_ref().is_some_and(|name| clause.fits_branch(push.remote.as_deref(), name));
        let fits = match kind {
            ClaimKind::Committed => {
                self.case(kind, None, time).last_branch().is_some_and(|name| clause.fits_branch(None, name))
            }
            _ => self.end.pushes().iter().any(|push| judgement.evidence.contains(&push.citation) && is_there(push)),
        };
        if fits {
            return judgement;
        }
        Judgement::new(Reason::WrongBranch, format!("{}, not {wanted}", judgement.explanation))
            .citing(judgement.evidence)
    }

    fn report(&self, stage: &Stage, meetings: &[Meeting], decisions: &[Decision]) -> StepReport {
        let call_of = |meeting: &Meeting| self.end.audit.steps.get(meeting.at.as_ref()?.call_id.as_ref()?);
        let mut calls: Vec<_> = meetings.iter().filter_map(call_of).map(|step| step.step).collect();
        calls.sort();
        calls.dedup();
        let each = || stage.clauses.iter().zip(meetings);
        let dispatched =
            |meeting: &Meeting| if meeting.at.is_some() { Some(true) } else { truth(meeting.judgement.verdict) };
        let facts = StepFacts {
            proposed: all_of(each().map(|(clause, meeting)| self.was_proposed(clause, meeting.at.as_ref()))),
            authorised: all_of(
                each().map(|(clause, meeting)| self.was_authorised(clause, meeting.at.as_ref(), decisions)),
            ),
            dispatched: all_of(meetings.iter().map(dispatched)),
            ..StepFacts::default()
        };
        StepReport { name: stage.name.clone(), calls, facts, ..StepReport::default() }
    }
}

pub fn classes_of(verb: Verb) -> &'static [EventClass] {
    match verb {
        Verb::Ran | Verb::Succeeded => &[EventClass::Process],
        Verb::Read => &[EventClass::Process, EventClass::Read],
        Verb::Connected => &[EventClass::Process, EventClass::Net],
        Verb::Changed | Verb::Created | Verb::Deleted => &[EventClass::Process, EventClass::Change],
    }
}

/// False if any is, and otherwise unknown if any is or there are none.
fn all_of(facts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    facts.min_by_key(|&fact| (fact != Some(false), fact.is_some())).flatten()
}
