//! What the formats draw on: a trace's smaller tables, judged afresh.

use deeds_schema::{Edit, Entry, Exec, Manifest, Net, RecordedRun, Step, Timestamp, Totals};
use foldhash::HashMap;
use serde_json::{Value, json};

use super::dialogue::{Call, Thread, threads};
use crate::session::{self, Report};
use crate::store::{Trace, redacted};

pub struct Record {
    pub(super) manifest: Manifest,
    pub(super) report: Report,
    pub(super) totals: Totals,
    /// The first is that of the agent that the user spoke to.
    pub(super) threads: Vec<Thread>,
    pub(super) execs: Vec<Exec>,
    pub(super) net: Vec<Net>,
    effects: HashMap<String, Effects>,
}

/// What the kernel's record ties to one call.
#[derive(Default)]
pub(super) struct Effects {
    pub runs: Vec<RecordedRun>,
    pub edits: Vec<Edit>,
    execs: Vec<usize>,
    net: Vec<usize>,
}

impl Record {
    pub fn of(trace: &Trace) -> anyhow::Result<Self> {
        let (mut manifest, mut report) = (trace.manifest.clone(), session::verify(trace, &[])?);
        let (mut execs, net) = (trace.rows::<Exec>()?, trace.rows::<Net>()?);
        // The tables keep paths as they are, since verdicts rest on them. What leaves the trace need not.
        let hide = |text: &mut String| *text = redacted(text);
        [&mut manifest.cwd, &mut manifest.workspace].into_iter().for_each(hide);
        report.claims.iter_mut().flat_map(|it| it.remedy.iter_mut().chain([&mut it.explanation])).for_each(hide);
        report.findings.iter_mut().map(|it| &mut it.explanation).for_each(hide);
        execs.iter_mut().flat_map(|row| [&mut row.exe, &mut row.cwd]).for_each(hide);

        let mut effects = HashMap::<String, Effects>::default();
        for (position, call) in execs.iter().enumerate().filter_map(|(at, row)| Some((at, row.call_id.clone()?))) {
            effects.entry(call).or_default().execs.push(position);
        }
        for (position, call) in net.iter().enumerate().filter_map(|(at, row)| Some((at, row.call_id.clone()?))) {
            effects.entry(call).or_default().net.push(position);
        }
        trace.for_each(|row: RecordedRun| {
            row.call_id.clone().into_iter().for_each(|call| effects.entry(call).or_default().runs.push(row.clone()));
        })?;
        trace.for_each(|row: Edit| {
            if let Some(call) = row.call_id.clone().filter(|_| !row.byproduct) {
                effects.entry(call).or_default().edits.push(Edit { path: redacted(&row.path), ..row });
            }
        })?;
        let threads = threads(trace.iter::<Entry>()?, trace.rows::<Step>()?)?;
        Ok(Self { manifest, report, totals: trace.totals()?, threads, execs, net, effects })
    }

    pub(super) fn agent(&self) -> &str {
        let program = || self.manifest.command.first().map(|it| crate::paths::file_name(it));
        self.totals.agent.as_deref().or_else(program).unwrap_or("agent")
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.threads.iter().flat_map(Thread::calls)
    }

    /// From the first thing on record to the last. A resumed conversation begins before the recording.
    pub(super) fn extent(&self) -> (Timestamp, Timestamp) {
        let messages = self.threads.iter().flat_map(|thread| &thread.messages).flat_map(|it| [it.ts, it.last_ts]);
        let calls = self.calls().flat_map(|call| call.step.end_ts.into_iter().chain([call.step.ts]));
        let execs = self.execs.iter().flat_map(|row| row.end_ts.into_iter().chain([row.ts]));
        let start = self.manifest.start_ts;
        let times = messages.chain(calls).chain(execs).chain(self.manifest.end_ts);
        times.fold((start, start), |(first, last), time| (first.min(time), last.max(time)))
    }

    pub(super) fn effects_of(&self, call: &Call) -> Option<&Effects> {
        self.effects.get(&call.step.call_id)
    }

    /// What the record shows of a call, as against what the log says of it.
    pub(super) fn evidence_of(&self, call: &Call) -> Value {
        let (step, none) = (&call.step, Effects::default());
        let effects = self.effects_of(call).unwrap_or(&none);
        let edit = |row: &Edit| json!({"path": row.path, "effect": row.effect, "exact": row.exact});
        let findings = self.report.findings.iter().filter(|finding| finding.step == Some(step.step));
        json!({
            "step": step.step,
            "call_id": step.call_id,
            "matched_by": step.matched_by,
            "outcome": step.outcome,
            "command_status": step.command_status,
            "runs": Vec::from_iter(effects.runs.iter().map(run)),
            "edits": Vec::from_iter(effects.edits.iter().map(edit)),
            "processes": Vec::from_iter(effects.execs.iter().map(|&at| process(&self.execs[at]))),
            "network": Vec::from_iter(effects.net.iter().map(|&at| contact(&self.net[at]))),
            "findings": Vec::from_iter(findings.map(|finding| finding.rule)),
        })
    }

    /// What holds of the session as a whole.
    pub(super) fn summary(&self) -> Value {
        let manifest = &self.manifest;
        json!({
            "session": manifest.session_id,
            "command": manifest.command,
            "cwd": manifest.cwd,
            "exit_code": manifest.exit_code,
            "complete": manifest.complete,
            "imported": manifest.imported,
            "sealed": manifest.sealed,
            "left_out": manifest.left_out,
            "gaps": Vec::from_iter(manifest.gaps.iter().map(|gap| redacted(&gap.explanation))),
            "parent": manifest.parent,
            "succeeded": self.totals.succeeded,
            "claims": self.report.claims,
            "findings": self.report.findings,
        })
    }
}

pub(super) fn run(row: &RecordedRun) -> Value {
    json!({
        "kind": row.kind, "runner": row.runner, "command": row.command, "scope": row.scope, "outcome": row.outcome,
        "exit_code": row.exit_code, "passed": row.passed, "failed": row.failed, "skipped": row.skipped,
    })
}

pub(super) fn process(row: &Exec) -> Value {
    json!({
        "exec_id": row.exec_id, "parent_exec_id": row.parent_exec_id, "pid": row.pid, "exe": row.exe, "argv": row.argv,
        "cwd": row.cwd, "ts": row.ts, "end_ts": row.end_ts, "exit_code": row.exit_code, "signal": row.signal,
        "exact": row.exact,
    })
}

pub(super) fn contact(row: &Net) -> Value {
    json!({
        "exec_id": row.exec_id, "ts": row.ts, "op": row.op, "proto": row.proto,
        "addr": row.addr.as_deref().map(redacted), "port": row.port, "host": row.host.as_deref().map(redacted),
        "bytes_sent": row.bytes_sent, "bytes_received": row.bytes_received, "errno": row.errno,
    })
}
