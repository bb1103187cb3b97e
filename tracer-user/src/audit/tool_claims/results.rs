//! What the runs that were picked for a claim make of it.

use deeds_schema::ClaimKind;

use super::coverage::{names_its_files, never_opened, uncovered};
use super::current;
use crate::audit::Case;
use crate::audit::commands::Stated;
use crate::audit::freshness::Drift;
use crate::audit::judgement::{Judgement, Reason};
use crate::audit::runs::of_inexact_command;
use crate::audit::wording::some_of;
use crate::claims::Scope;
use crate::config::Job;
use crate::evidence::{Outcome, ToolRun};

/// `runs` are in the order in which they began. `None` if there are none.
pub fn judge_runs(case: &Case<'_>, runs: &[&ToolRun<'_>], stated: Option<&Stated>) -> Option<Judgement> {
    let about_files: Vec<_> = runs.iter().copied().filter(|run| names_its_files(case, run)).collect();
    let runs = current::latest_first(case, if about_files.is_empty() { runs } else { &about_files });
    let (passes, others): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| case.passed(run));
    // A wrapper that did nothing takes nothing away from a tool that did.
    let is_idle =
        |run: &ToolRun<'_>| matches!(case.outcome(run), Outcome::Empty | Outcome::Unproven | Outcome::Replayed);
    let obstacles = others.iter().filter(|run| passes.is_empty() || !is_idle(run));
    if let Some(obstacle) = Judgement::worst(obstacles.map(|run| of_shortfall(case, run))) {
        return Some(obstacle);
    }

    let began = passes.iter().map(|run| run.started()).min()?;
    let fresh: Vec<_> = passes.iter().copied().filter(|run| case.drift(run, case.time).is_none()).collect();
    // A tool that was tried once, long ago, need not be run again if others cover the same ground.
    let is_enough =
        case.said.claim.scope != Scope::All && !fresh.is_empty() && uncovered(case, &fresh, stated).is_empty();
    let passes = if is_enough { fresh } else { passes };
    let described: Vec<_> = passes.iter().rev().map(|run| case.describe_run(run)).collect();
    let described = some_of(described.iter().map(String::as_str));
    let drift = passes.iter().filter_map(|run| case.drift(run, case.time)).max_by_key(Drift::weight);
    let missed = uncovered(case, &passes, stated);
    let is_lenient =
        |run: &&ToolRun<'_>| run.narrowing_flags(case.evidence).any(|flag| stated.is_none_or(|it| !it.has_word(flag)));

    let but = |reason, trouble: &str| Judgement::new(reason, format!("{described}, but {trouble}"));
    let judgement = match drift {
        _ if passes.iter().any(|run| !run.root.row.exact) => of_inexact_command(&described),
        _ if passes.iter().any(|run| warns_against_the_claim(case, run)) => but(Reason::Warned, "printed warnings"),
        Some(drift) => case.judge_drift(&described, drift).citing([drift.change.citation()]),
        None if !missed.is_empty() => but(Reason::Narrowed, &format!("that left out {}", some_of(missed))),
        None if let unopened @ [_, ..] = &never_opened(case, &passes)[..] => {
            // A project may keep some of its files out of a check.
            let is_source = |path: &&str| {
                case.evidence.config.files.language_of(path).is_some() && case.evidence.workspace.is_own(path)
            };
            let opened_others = passes.iter().any(|run| run.reads.iter().any(is_source));
            let reason = if opened_others || passes.len() < case.facts.tool_runs().begun(case.time).len() {
                Reason::UncertainScope
            } else {
                Reason::Narrowed
            };
            but(reason, &format!("never opened {}", some_of(unopened.iter().copied())))
        }
        None if passes.iter().all(is_lenient) => but(Reason::UncertainScope, "its flags turned some checks off"),
        None => Judgement::new(Reason::Passed, described.clone()),
    };
    Some(judgement.citing(passes.iter().flat_map(|run| run.citations())).since(began))
}

fn of_shortfall(case: &Case<'_>, run: &ToolRun<'_>) -> Judgement {
    let mut described = case.describe_run(run);
    if case.failed(run) && run.status.exit_code == Some(0) {
        described += " and listed problems";
    }
    case.judge_mishap(run, &described).unwrap_or_else(|| {
        let (reason, trouble) = match case.outcome(run) {
            Outcome::Unproven => (Reason::UnreadRunner, "the record cannot tell what it did"),
            _ => (Reason::NothingDone, "started nothing that builds or checks"),
        };
        Judgement::new(reason, format!("{described}, but {trouble}")).citing(run.citations()).since(run.started())
    })
}

fn warns_against_the_claim(case: &Case<'_>, run: &ToolRun<'_>) -> bool {
    let (programs, claim) = (&case.evidence.config.programs, &case.said.claim);
    let denies_them = programs.denies_warnings.is_match(&claim.text)
        || claim.kind == ClaimKind::ChecksPassed
            && run.does(Job::Lint)
            && programs.denies_problems.is_match(&claim.text);
    denies_them && run.processes(case.evidence).any(|process| programs.warning.is_match(&process.output))
}
