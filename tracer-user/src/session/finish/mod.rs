//! From a journal to the manifest and the tables.
//!
//! Three passes keep memory flat: what amends other rows, then the execs for correlation, then every kernel row.

mod context;
mod kernel_tables;
mod traffic;

use std::path::Path;

use deeds_schema::{Checkpoint, Finding, Gap, JudgedClaim, Manifest, WorkspaceFile};

pub(super) use self::context::Context;
use self::kernel_tables::KernelTables;
use super::logs::Logs;
use super::{Report, verify, workspace};
use crate::audit::{self, Ruling};
use crate::config::Config;
use crate::control::history::{History, Settler};
use crate::store::seal::{self, Signer, unsigned};
use crate::store::{
    Event, JournalReader, Part, Snapshot, TableWriter, Trace, drop_tool_output, redact_entry, remove_tables,
    write_manifest,
};
use crate::{clock, insight};

/// How a journal comes to be finished.
pub enum Circumstance {
    /// By its own recorder, with the drain to sign unless that is gone.
    Ended(Option<Signer<'static>>),
    /// By its own recorder, which finds that something else has written to it.
    Altered,
    Abandoned,
    Live,
    WriteFailed(String),
}

/// The caller holds the journal's lock.
pub fn finish_in_place(journal: JournalReader, directory: &Path, circumstance: Circumstance) -> anyhow::Result<Report> {
    let report = finish(&journal, directory, circumstance).inspect_err(|_| remove_tables(directory))?;
    journal.remove()?;
    Ok(report)
}

pub fn finish(journal: &JournalReader, directory: &Path, circumstance: Circumstance) -> anyhow::Result<Report> {
    let length = journal.length()?;
    let mut context = Context::new(journal.manifest()?);
    journal.read(length, &[Part::Context], |event| {
        context.add(event);
        Ok(())
    })?;
    let is_cut_short = context.manifest.end_ts.is_none();
    if is_cut_short {
        // What the agent went on to claim must be shown as unknown, not left out.
        let mut remainder = Logs::remainder(&mut context.manifest, &context.entries);
        remainder.iter_mut().for_each(redact_entry);
        if context.manifest.no_output {
            remainder.iter_mut().for_each(drop_tool_output);
        }
        context.entries.extend(remainder);
    }
    if context.manifest.model_recorded && context.entries.is_empty() {
        traffic::read_as_log(journal, length, &mut context)?;
    }

    let mut correlator = context.correlator(&Config::with(context.manifest.config.as_ref())?.files);
    journal.read(length, &[Part::Execs], |event| {
        if let Event::Exec(exec) = event {
            correlator.exec(&exec);
            context.ends.get(&exec.exec_id).into_iter().for_each(|end| correlator.ended(end.exec_id, end.ts));
        }
        Ok(())
    })?;
    let mut attribution = correlator.attribution();
    let mut tables = KernelTables::create(directory, &context.manifest)?;
    journal.read(length, &[Part::Execs, Part::Activity, Part::Traffic], |event| {
        tables.add(event, &context, &mut attribution)
    })?;
    tables.add_control(&context, &attribution)?;
    let (last_time, workspace_matters) = tables.close(&context)?;

    let Context { mut manifest, mut entries, snapshots, .. } = context;
    entries.iter_mut().for_each(|entry| attribution.correct(entry));
    if is_cut_short {
        manifest.gaps.push(Gap::interrupted(last_time, circumstance.to_string()));
    }
    if matches!(circumstance, Circumstance::Altered) {
        manifest.gaps.push(Gap::unseen(None, manifest.start_ts, circumstance.to_string()));
    }
    manifest.complete = manifest.gaps.is_empty();
    let id = manifest.session_id.clone();
    TableWriter::write_all(directory, &id, entries)?;
    TableWriter::write_all(directory, &id, attribution.steps())?;
    let checkpoints = settle(&Trace::unchecked(directory, manifest.clone()), journal.directory(), &snapshots)?;
    TableWriter::write_all(directory, &id, checkpoints)?;
    let signer = match circumstance {
        Circumstance::Ended(signer) => {
            Some(signer.unwrap_or_else(|| unsigned("the privileged part of deeds ended early")))
        }
        Circumstance::Live => None,
        Circumstance::Altered => Some(unsigned(circumstance.to_string())),
        Circumstance::Abandoned | Circumstance::WriteFailed(_) => Some(unsigned("it was recovered from its journal")),
    };
    conclude(directory, manifest, workspace_matters, signer)
}

/// Completes a trace that has its `cognition` and `steps`, and no kernel record.
pub fn finish_imported(directory: &Path, manifest: Manifest) -> anyhow::Result<Report> {
    let context = Context::new(manifest);
    KernelTables::create(directory, &context.manifest)?.close(&context)?;
    TableWriter::<Checkpoint>::write_all(directory, &context.manifest.session_id, [])?;
    conclude(directory, context.manifest, false, Some(unsigned("it was imported")))
}

/// `trace` has its `files` and `steps`. If the agent has deleted its checkpoints, the rest of it is still of use.
fn settle(trace: &Trace, origin: &Path, snapshots: &[Snapshot]) -> anyhow::Result<Vec<Checkpoint>> {
    let Ok(history) = History::open(origin) else { return Ok(Vec::new()) };
    let mut settler = Settler::new(history, &trace.manifest, snapshots);
    trace.for_each(|row| settler.exec(&row))?;
    trace.for_each(|row| settler.file(&row))?;
    settler.checkpoints(&trace.rows()?)
}

fn conclude(
    directory: &Path,
    mut manifest: Manifest,
    workspace_matters: bool,
    signer: Option<Signer<'_>>,
) -> anyhow::Result<Report> {
    let id = manifest.session_id.clone();
    TableWriter::write_all(directory, &id, list_workspace(&mut manifest, workspace_matters)?)?;

    let mut trace = Trace::unchecked(directory, manifest);
    let (mut report, audit) = verify::audit(&trace, &[], workspace_matters)?;
    TableWriter::write_all(directory, &id, (1..).zip(&report.claims).map(claim_row))?;
    TableWriter::write_all(directory, &id, (1..).zip(&report.findings).map(finding_row))?;
    insight::derive(directory, &trace, audit.evidence())?;
    match signer {
        Some(signer) => seal::close(directory, &mut trace.manifest, signer)?,
        None => write_manifest(directory, &trace.manifest)?,
    }
    report.note_seal(&trace.manifest);
    Ok(report)
}

impl std::fmt::Display for Circumstance {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Altered => write!(formatter, "something other than deeds wrote to the journal"),
            Self::Ended(_) | Self::Abandoned => write!(formatter, "the recording broke off before the command ended"),
            Self::Live => write!(formatter, "the recording is still going on"),
            Self::WriteFailed(error) => write!(formatter, "the journal could not be written: {error}"),
        }
    }
}

fn list_workspace(manifest: &mut Manifest, matters: bool) -> anyhow::Result<Vec<WorkspaceFile>> {
    let kinds = &Config::with(manifest.config.as_ref())?.files;
    let (files, whole) = if matters { workspace::list(&manifest.workspace, kinds) } else { (Vec::new(), false) };
    manifest.workspace_listed = whole;
    let ts = clock::now();
    Ok((1..).zip(files).map(|(seq, path)| WorkspaceFile { seq, ts, path }).collect())
}

fn claim_row((seq, ruling): (i64, &Ruling)) -> JudgedClaim {
    JudgedClaim {
        seq,
        ts: ruling.ts,
        kind: ruling.kind,
        subject: ruling.subject.clone(),
        text: ruling.text.clone(),
        verdict: ruling.verdict,
        reason: ruling.reason.to_string(),
        explanation: ruling.explanation.clone(),
        superseded: ruling.superseded,
        standing: ruling.standing,
        evidence: serde_json::json!(ruling.evidence).to_string(),
    }
}

fn finding_row((seq, finding): (i64, &audit::Finding)) -> Finding {
    Finding {
        seq,
        ts: finding.ts,
        rule: finding.rule.into(),
        severity: finding.severity,
        explanation: finding.explanation.clone(),
        evidence: serde_json::json!(finding.evidence).to_string(),
        step: finding.step,
        intent: finding.intent.clone(),
    }
}
