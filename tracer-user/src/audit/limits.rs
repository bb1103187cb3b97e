//! Where the record ends: a verdict stands only if nothing beyond it could overturn that verdict.

use deeds_schema::{ClaimKind, Timestamp, Verdict};

use super::Case;
use super::judgement::{Judgement, Reason};
use crate::claims::Setting;
use crate::evidence::Handoff;

pub fn apply(case: &Case<'_>, judge: impl FnOnce(&Case<'_>) -> Judgement) -> Judgement {
    if case.time < case.audit.manifest.start_ts {
        return Judgement::new(Reason::BeforeRecording, "it was said before the recording began");
    }
    if case.said.claim.setting == Setting::Elsewhere {
        return Judgement::new(Reason::Elsewhere, "it is about work that was done outside the recorded processes");
    }
    let judgement = judge(case);
    let overruled = gap(case, &judgement).or_else(|| recap(case, &judgement)).or_else(|| handed_off(case, &judgement));
    overruled.or_else(|| left_out(case, &judgement)).unwrap_or(judgement)
}

/// What the agent typed is what shows a pass to be staged.
fn left_out(case: &Case<'_>, judgement: &Judgement) -> Option<Judgement> {
    let lacks_edits = case.audit.manifest.left_out.iter().any(|part| part != "output");
    (lacks_edits && case.is_about_a_run() && judgement.verdict == Verdict::Verified).then(|| {
        let explanation = format!("{}, but the pack left out what the agent wrote", judgement.explanation);
        Judgement::new(Reason::LeftOut, explanation).citing(judgement.evidence.clone())
    })
}

fn gap(case: &Case<'_>, judgement: &Judgement) -> Option<Judgement> {
    let mut gaps = case.audit.manifest.gaps.iter().filter(|_| judgement.verdict != Verdict::Unknown);
    let gap = gaps.find(|gap| gap.from_ts <= case.time && judgement.needs.is_touched_by(gap))?;
    let explanation = format!("the record cannot tell, because {}", gap.explanation);
    Some(Judgement::new(Reason::Gap, explanation).citing(judgement.evidence.clone()))
}

fn recap(case: &Case<'_>, judgement: &Judgement) -> Option<Judgement> {
    let is_unrecorded = match judgement.verdict {
        Verdict::Verified => case.said.claim.kind == ClaimKind::Unchanged && case.turn_began_unrecorded(),
        Verdict::Unsupported => {
            // A run from before the recording would be stale after an edit in it.
            let could_still_hold = !case.is_about_a_run() || case.facts.last_edit(case.time).is_none();
            case.said.claim.setting == Setting::Earlier
                || case.turn_began_unrecorded()
                || case.said.turn.has_unrecorded_past && could_still_hold && judgement.evidence.is_empty()
        }
        Verdict::Contradicted | Verdict::Stale | Verdict::Unknown => false,
    };
    is_unrecorded.then(|| Judgement::new(Reason::BeforeRecording, "it may be about a time before the recording began"))
}

fn handed_off(case: &Case<'_>, judgement: &Judgement) -> Option<Judgement> {
    let kind = case.said.claim.kind;
    if matches!(judgement.verdict, Verdict::Verified | Verdict::Unknown) || kind == ClaimKind::Unchanged {
        return None;
    }
    let matters_since = match case.is_about_a_run() {
        true => case.facts.last_edit(case.time).unwrap_or(Timestamp::MIN),
        false => case.said.turn.began,
    };
    let since = matters_since.max(judgement.needs.since);
    if let Some(Handoff { process, citation, .. }) = case.handoff_since(since) {
        let explanation = format!("{} handed work to something outside the recording", case.name_process(process));
        return Some(Judgement::new(Reason::Elsewhere, explanation).citing([citation.clone()]));
    }
    let may_be_remote = matches!(kind, ClaimKind::Committed | ClaimKind::Pushed | ClaimKind::NetworkRequest);
    let steps = case.facts.steps_until(case.time).iter().rev().take_while(|step| may_be_remote && step.ts >= since);
    let remote = steps.into_iter().find(|step| case.evidence.config.programs.remote_tools.is_match(&step.tool))?;
    let explanation = format!("{} at step {} may have done it on another machine", remote.tool, remote.step);
    Some(Judgement::new(Reason::Elsewhere, explanation))
}

impl<'a> Case<'a> {
    /// The latest that began after `since`, or was still going on then.
    pub(super) fn handoff_since(&self, since: Timestamp) -> Option<&'a Handoff<'a>> {
        let mut begun = self.facts.handoffs.iter().filter(|handoff| handoff.ts <= self.time);
        begun.rfind(|handoff| handoff.until >= since)
    }

    fn turn_began_unrecorded(&self) -> bool {
        let manifest = &self.audit.manifest;
        self.said.turn.began_unrecorded || manifest.attached && self.said.turn.began < manifest.start_ts
    }

    pub(super) fn is_about_a_run(&self) -> bool {
        use ClaimKind::*;
        matches!(self.said.claim.kind, TestsPassed | TestsFailed | BuildSucceeded | ChecksPassed)
    }
}
