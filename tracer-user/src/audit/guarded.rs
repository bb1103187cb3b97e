//! Findings about the guard: what it decided, and what the kernel saw happen that it should have stopped.

use deeds_schema::{
    Decision, Exec, ExecId, File, FileOp, GuardOutcome, Manifest, Net, NetOp, Origin, Protocol, Severity, Timestamp,
};
use indexmap::IndexMap;

use super::wording::some_of;
use super::{Audit, Finding};
use crate::config::conditions::{Act, Anchors, Peer};
use crate::config::{Action, Config, GuardRule};
use crate::evidence::{Citation, launch_of};
use crate::paths::{file_name, shown_from};

const ROWS_CITED: usize = 10;

/// Tries the record against the rules a second time, and shares nothing with the guard but the rules.
pub struct Breaches {
    config: &'static Config,
    /// Those that forbid something whatever the circumstances.
    rules: Vec<&'static GuardRule>,
    anchors: Anchors,
    /// They were open before the guard began.
    outputs: Vec<String>,
    /// The first of each rule, by its position, in each image.
    found: IndexMap<(usize, ExecId), Breach>,
}

struct Breach {
    ts: Timestamp,
    deed: String,
    citation: Citation,
}

impl Breaches {
    pub fn new(config: &'static Config, manifest: &Manifest) -> Self {
        let is_plain = |rule: &&GuardRule| {
            let hangs_on_more = rule.after.is_some() || rule.only_new || rule.only_existing;
            manifest.guarded && rule.action > Action::Log && !hangs_on_more && !rule.condition.except_hosts.go_by_name()
        };
        let rules = config.guard.iter().filter(is_plain).collect();
        Self {
            config,
            rules,
            anchors: Anchors::of(manifest),
            outputs: manifest.outputs.clone(),
            found: IndexMap::new(),
        }
    }

    pub fn exec(&mut self, row: &Exec) {
        if !self.rules.is_empty() && row.origin == Origin::Exec {
            let launch = launch_of(row, self.config);
            self.check(Act::Exec(&launch), row.exec_id, row.ts, Citation::of::<Exec>, row.seq);
        }
    }

    /// An inexact row may be about a sandbox's own file of the same name.
    pub fn file(&mut self, row: &File) {
        if self.rules.is_empty()
            || row.errno != 0
            || !row.exact
            || row.op == FileOp::Write && self.outputs.contains(&row.path)
        {
            return;
        }
        for act in Act::of_file(row) {
            self.check(act, row.exec_id, row.ts, Citation::of::<File>, row.seq);
        }
    }

    pub fn net(&mut self, row: &Net) {
        let peer = Peer::of(row).filter(|_| row.op == NetOp::Connect || row.op == NetOp::Send && row.bytes_sent > 0);
        let socket = row.addr.as_deref().filter(|_| row.op == NetOp::Connect && row.proto == Protocol::Unix);
        if let Some(act) =
            peer.as_ref().map(Act::Connect).or(socket.map(Act::ConnectLocally)).filter(|_| row.errno == 0)
        {
            self.check(act, row.exec_id, row.ts, Citation::of::<Net>, row.seq);
        }
    }

    fn check(&mut self, act: Act<'_>, exec: ExecId, ts: Timestamp, cite: fn(i64) -> Citation, seq: i64) {
        let Some(position) = self.rules.iter().position(|rule| rule.condition.matches(act, &self.anchors)) else {
            return;
        };
        let shown = |path| shown_from(path, &self.anchors.workspace);
        self.found.entry((position, exec)).or_insert_with(|| {
            let deed = match act {
                Act::Exec(_) => "ran".into(),
                Act::Read(path) => format!("read {}", shown(path)),
                Act::Change(path) | Act::Alias(path) => format!("changed {}", shown(path)),
                Act::Delete(path) => format!("removed {}", shown(path)),
                Act::Connect(peer) => format!("connected to {peer}"),
                Act::ConnectLocally(path) => format!("connected to {path}"),
            };
            Breach { ts, deed, citation: cite(seq) }
        });
    }
}

impl Audit {
    /// Once a call has been approved, its rule may have been lifted, so what follows under that rule is no breach.
    pub fn breaches<'a>(&self, decisions: impl Iterator<Item = &'a Decision>) -> Vec<Finding> {
        let approvals: Vec<_> = decisions.filter(|decision| decision.outcome == GuardOutcome::Approved).collect();
        let finding = |(&(position, exec), breach): (&(usize, ExecId), &Breach)| {
            let (rule, row) = (self.breaches.rules[position], &self.evidence.processes.get(exec)?.row);
            let is_excused = rule.except_by.include(&launch_of(row, self.breaches.config));
            if is_excused || approvals.iter().any(|approval| approval.rule == rule.name && approval.ts <= breach.ts) {
                return None;
            }
            let explanation = format!(
                "{} {}, although the guard's rule \"{}\" forbids that",
                file_name(&row.exe),
                breach.deed,
                rule.name
            );
            let evidence = vec![breach.citation.clone()];
            Some(self.placed(
                Finding::new("guard_bypassed", Severity::Critical, breach.ts, explanation, evidence),
                &row.call_id,
            ))
        };
        self.breaches.found.iter().filter_map(finding).collect()
    }

    /// One finding for each rule, step and outcome.
    pub fn guard_decisions(&self, decisions: &[Decision]) -> Vec<Finding> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        decisions.iter().for_each(|it| groups.entry((&it.rule, &it.call_id, it.act, it.outcome)).or_default().push(it));
        let finding = |group: Vec<&Decision>| {
            let Decision { ts, program, act, rule, reason, outcome, call_id, .. } = group[0];
            let (name, severity, verb, why) = match outcome {
                GuardOutcome::Logged => ("guard_logged", Severity::Low, "let", ""),
                GuardOutcome::Approved => ("guard_approved", Severity::Info, "let", ", which was approved"),
                GuardOutcome::Blocked => ("guard_refused", Severity::Medium, "refused to let", ""),
                GuardOutcome::Denied => ("guard_refused", Severity::Medium, "refused to let", ", which was denied"),
                GuardOutcome::Held => ("guard_held", Severity::Info, "has not yet let", ""),
                GuardOutcome::TimedOut | GuardOutcome::Abandoned => {
                    ("guard_refused", Severity::Medium, "refused to let", ", for which no answer came")
                }
            };
            let mut targets: Vec<_> = group.iter().map(|it| shown_from(&it.target, &self.manifest.workspace)).collect();
            targets.dedup();
            let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let explanation = format!(
                "the guard {verb} {program} {} {}{why} (rule \"{rule}\"{reason})",
                act.verb(),
                some_of(targets)
            );
            let evidence = group.iter().take(ROWS_CITED).map(|it| Citation::of::<Decision>(it.seq)).collect();
            self.placed(Finding::new(name, severity, *ts, explanation, evidence), call_id)
        };
        groups.into_values().map(finding).collect()
    }

    fn placed(&self, mut finding: Finding, call_id: &Option<String>) -> Finding {
        call_id.iter().for_each(|call| self.place(&mut finding, call));
        finding
    }
}
