//! `deeds merge`: bringing what a fork changed into the workspace that it came from.

mod three_way;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use deeds_schema::{Parent, Verdict};

pub use self::three_way::Conflict;
use self::three_way::ThreeWay;
use super::rewind::Checkpoints;
use super::{Report, Strictness};
use crate::config::Config;
use crate::control::history::{Change, Oid};
use crate::store::{self, ForkRecord, JournalReader};
use crate::text::{counted, escape_os, unescape_path};

/// A merge that is worked out and not yet applied.
pub struct Merge {
    record: ForkRecord,
    checkpoints: Checkpoints,
    theirs: Oid,
    /// The trace that holds the base.
    pub parent_trace: PathBuf,
    pub parent: Parent,
    /// Whether the workspace still holds the work of later steps, which a checkout would take back.
    pub parent_went_on: bool,
    pub changes: Vec<Change>,
    pub conflicts: Vec<Conflict>,
    /// The latest trace that was recorded in the fork, and what it shows.
    pub latest: Option<(PathBuf, Report)>,
    /// Why the fork's work is not to be trusted.
    pub objection: Option<String>,
    pub notes: Vec<String>,
}

impl Merge {
    /// `name` is a fork's directory or a trace. By default it is the fork around the current directory, or else the
    /// latest one of the workspace there.
    pub fn plan(name: Option<&Path>) -> anyhow::Result<Self> {
        let record = find(name)?;
        let (trace, parent) = record.base.clone().context("nothing was recorded in this fork")?;
        let (parent_trace, fork, workspace) =
            (unescape_path(&trace), unescape_path(&record.directory), unescape_path(&record.workspace));
        ensure!(workspace.is_dir(), "{} is gone, so there is nothing to merge into", record.workspace);
        let checkpoints =
            Checkpoints::open(&parent_trace).context("cannot read the checkpoint that the fork began at")?;
        let (history, checkpoint) = (&checkpoints.history, checkpoints.at(parent.step)?);
        let config = Config::with(checkpoints.trace.manifest.config.as_ref())?;
        let (base, theirs) = (checkpoints.tree_of(checkpoint)?, history.capture(&fork, config, false)?);
        let three_way = ThreeWay {
            history,
            base,
            merged: record.merged.as_deref().map(str::parse).transpose()?,
            theirs,
            fork: &fork,
            workspace: &workspace,
        };
        let (changes, conflicts) = three_way.merge()?;
        let is_same_place = checkpoints.trace.manifest.workspace == record.workspace;
        let parent_went_on = is_same_place && three_way.alone_has(checkpoints.tree_of(checkpoints.last())?)?;

        let mut notes = Vec::new();
        let latest = record
            .traces
            .iter()
            .rev()
            .map(|trace| unescape_path(trace))
            .find(|trace| store::peek_manifest(trace).is_ok());
        let judged = |trace: PathBuf| anyhow::Ok((trace.clone(), super::verify(&super::open(&trace)?, &[])?));
        let (latest, objection) = match latest.map(judged).transpose() {
            Ok(Some(latest)) => {
                let objection = objection(&latest.0, &latest.1)?;
                (Some(latest), objection)
            }
            Ok(None) => {
                notes.push("there is no trace of the work in the fork, so no claim was checked".into());
                (None, None)
            }
            Err(error) => (None, Some(format!("the fork's latest trace cannot be read: {error:#}"))),
        };
        Ok(Self {
            record,
            checkpoints,
            theirs,
            parent_trace,
            parent,
            parent_went_on,
            changes,
            conflicts,
            latest,
            objection,
            notes,
        })
    }

    pub fn fork(&self) -> &str {
        &self.record.directory
    }

    pub fn workspace(&self) -> &str {
        &self.record.workspace
    }

    pub fn apply(&mut self) -> anyhow::Result<()> {
        if !self.changes.is_empty() {
            self.checkpoints.history.apply(&unescape_path(&self.record.workspace), &self.changes, false)?;
        }
        self.record.merged = Some(self.theirs.to_string());
        self.record.save()
    }
}

fn objection(trace: &Path, report: &Report) -> anyhow::Result<Option<String>> {
    if JournalReader::is_live(trace)? {
        return Ok(Some("a run is still going on in the fork".into()));
    }
    let doubted = report.counted(Strictness::default()).filter(|claim| claim.verdict != Verdict::Verified).count();
    Ok((doubted > 0).then(|| format!("the fork's latest run has {}", counted(doubted, "doubted claim"))))
}

fn find(name: Option<&Path>) -> anyhow::Result<ForkRecord> {
    let Some(name) = name else {
        let here = std::env::current_dir()?;
        let is_of_here = |fork: &ForkRecord| fork.is_kept() && here.starts_with(unescape_path(&fork.workspace));
        let latest = || ForkRecord::all().into_iter().filter(is_of_here).max_by_key(|fork| fork.made_ts);
        return ForkRecord::around(&here)
            .or_else(latest)
            .context("this workspace has no fork; name one, or make one with `deeds fork`");
    };
    let shown = escape_os(name);
    let around = name.canonicalize().ok().filter(|_| store::peek_manifest(name).is_err());
    if let Some(directory) = around {
        return ForkRecord::around(&directory)
            .with_context(|| format!("{shown} is not a fork, nor a trace; `deeds fork` makes a fork"));
    }
    let manifest = store::peek_manifest(&store::locate(Some(name))?)?;
    ensure!(manifest.parent.is_some() || manifest.isolated_from.is_some(), "{shown} was not recorded in a fork");
    let record = ForkRecord::around(&unescape_path(&manifest.workspace));
    let is_same_fork = |fork: &ForkRecord| fork.directory == manifest.workspace && fork.made_ts <= manifest.start_ts;
    record.filter(is_same_fork).with_context(|| format!("the fork {} is gone", manifest.workspace))
}
