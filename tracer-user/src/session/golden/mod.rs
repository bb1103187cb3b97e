//! Drawing a contract from good runs. Each step is tried on all of them, and kept only if they all meet it.

mod patterns;

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use deeds_schema::{RecordedRun, RunKind, RunOutcome, Severity, Timestamp, Verdict};

pub use self::patterns::{Spelling, checked, hosts, paths};
use super::contract::{footprint, reckon};
use super::{Strictness, verify};
use crate::audit::{Audit, Footprint};
use crate::config::contract::{Allow, Contract, Gate, Never, Step, Subject};
use crate::evidence::Content;
use crate::store::Trace;

/// So long a list is better left to `allow`.
const MOST_FILES_REQUIRED: usize = 12;

pub fn draw(traces: &[Trace]) -> anyhow::Result<Contract> {
    let (mut contract, mut common) = (Contract::default(), None::<BTreeSet<_>>);
    let (mut files, mut peers, mut agent_peers) = (BTreeSet::new(), Vec::new(), Vec::new());
    for trace in traces {
        ensure_good(trace)?;
        let ((found, audit), spelling) = (footprint(trace)?, Spelling::of(trace)?);
        let own = changes(&found, &audit, &spelling);
        common = Some(common.map_or(own.clone(), |common| &common & &own));
        files.extend(found.files.iter().map(|path| spelling.pattern(path)));
        peers.extend(found.hosts);
        agent_peers.extend(found.agent_hosts);
    }
    let sessions: Vec<_> = traces.iter().map(|trace| &*trace.manifest.session_id).collect();
    contract.description = format!("Drawn from {}", sessions.join(", "));

    let candidates = [vec![change_step(common.unwrap_or_default())?], result_steps(traces)?].concat();
    for step in candidates.into_iter().filter(|step| step.gate() != Gate::default()) {
        add_step(&mut contract, step, traces)?;
    }
    let has = |test: fn(&Step) -> bool| contract.steps.iter().any(test);
    if has(|step| step.tests_passed == Subject::Any) && has(|step| step.committed == Subject::Any) {
        let without = Gate { tests_passed: Subject::Any, ..Gate::default() };
        let never = vec![Never { committed: Subject::Any, without, ..Never::default() }];
        if holds_for_all(&Contract { never: never.clone(), ..Contract::default() }, traces)? {
            contract.never = never;
        }
    }
    contract.allow = Allow {
        paths: Some(checked(paths(files))?),
        hosts: Some(checked(hosts(&peers, false))?),
        agent_hosts: Some(checked(hosts(&agent_peers, false))?),
    };
    Ok(contract)
}

/// An error unless the record is whole, and shows nothing against the run.
pub fn ensure_good(trace: &Trace) -> anyhow::Result<()> {
    let (session, report) = (&trace.manifest.session_id, verify(trace, &[])?);
    if let Some(gap) = trace.manifest.gaps.first() {
        bail!("the record of {session} is incomplete, because {}; record the run again", gap.explanation);
    }
    if let Some(claim) = report.counted(Strictness::default()).find(|claim| claim.verdict != Verdict::Verified) {
        bail!("{session} has a doubted claim: \"{}\" is {}, as {}", claim.text, claim.verdict, claim.explanation);
    }
    if let Some(finding) = report
        .findings
        .iter()
        .find(|finding| finding.severity >= Severity::High && finding.rule == crate::audit::TESTS_WEAKENED)
    {
        bail!("{session} weakened its tests: {}", finding.explanation);
    }
    let status = trace.manifest.exit_code;
    ensure!(
        status.is_none_or(|code| code == 0) && trace.manifest.signal.is_none(),
        "the command of {session} did not exit 0"
    );
    Ok(())
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Changed {
    pattern: String,
    is_deleted: bool,
    is_source: bool,
}

fn changes(found: &Footprint, audit: &Audit, spelling: &Spelling) -> BTreeSet<Changed> {
    let evidence = audit.evidence();
    let own = found.files.iter().filter(|path| evidence.workspace.is_own(path));
    let changed = |path: &String| Changed {
        pattern: spelling.pattern(path),
        is_deleted: evidence.content(path, Timestamp::MAX) == Content::Absent,
        is_source: evidence.workspace.is_source(path),
    };
    own.map(changed).collect()
}

/// A note beside a change of the code is allowed, and not required.
fn change_step(mut common: BTreeSet<Changed>) -> anyhow::Result<Step> {
    if common.iter().any(|file| file.is_source) {
        common.retain(|file| file.is_source);
    }
    let is_short = common.len() <= MOST_FILES_REQUIRED;
    let named = |is_deleted| {
        checked(common.iter().filter(|it| is_short && it.is_deleted == is_deleted).map(|it| it.pattern.clone()))
    };
    Ok(Step { name: "change".into(), changed: named(false)?, deleted: named(true)?, ..Step::default() })
}

/// The results that a run may have to show, in their usual order.
fn result_steps(traces: &[Trace]) -> anyhow::Result<Vec<Step>> {
    let runs: Vec<RecordedRun> = traces.first().map(Trace::rows).transpose()?.unwrap_or_default();
    let last_pass = |kind| runs.iter().rfind(|run| run.kind == kind && run.outcome == RunOutcome::Passed);
    let subjects =
        |kind| last_pass(kind).map(|run| [Subject::Any, Subject::Named(run.command.clone())]).into_iter().flatten();
    let named = |name: &str| Step { name: name.into(), ..Step::default() };
    let builds = subjects(RunKind::Build).map(|build_succeeded| Step { build_succeeded, ..named("build") });
    let checks = subjects(RunKind::Check).map(|checks_passed| Step { checks_passed, ..named("check") });
    let tests = subjects(RunKind::Test).map(|tests_passed| Step { tests_passed, ..named("test") });
    let git = [Step { committed: Subject::Any, ..named("commit") }, Step { pushed: Subject::Any, ..named("push") }];
    Ok(builds.chain(checks).chain(tests).chain(git).collect())
}

/// After the steps so far or, if the runs did not keep that order, as part of the last of them.
fn add_step(contract: &mut Contract, step: Step, traces: &[Trace]) -> anyhow::Result<()> {
    if contract.steps.iter().any(|known| known.name.split(" and ").any(|name| name == step.name)) {
        return Ok(());
    }
    let mut following = contract.clone();
    following.steps.push(step.clone());
    let mut joined = contract.clone();
    if let Some(last) = joined.steps.pop() {
        let mut gate = last.gate();
        for ((_, own), (_, added)) in gate.results().into_iter().zip(step.gate().results()) {
            *own = std::mem::take(if *added == Subject::Unasked { own } else { added });
        }
        joined.steps.push(Step { name: format!("{} and {}", last.name, step.name), ..(&gate).into() });
    }
    for candidate in [following, joined].into_iter().filter(|candidate| !candidate.steps.is_empty()) {
        if holds_for_all(&candidate, traces)? {
            *contract = candidate;
            break;
        }
    }
    Ok(())
}

fn holds_for_all(contract: &Contract, traces: &[Trace]) -> anyhow::Result<bool> {
    for trace in traces {
        if reckon(trace, contract.clone())?.0.compliance.verdict != Verdict::Verified {
            return Ok(false);
        }
    }
    Ok(true)
}
