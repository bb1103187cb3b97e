//! Running a workflow: step by step, with a rollback at a failed gate, and then a retry or a stop.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, bail};
use deeds_schema::Verdict;
use serde::Serialize;

use super::attempt::{Attempt, Setting};
use super::bookmark::{Bookmark, Place, Unsettled};
use crate::audit::{Checked, ContractPart, StepReport};
use crate::config;
use crate::config::workflow::{Values, Workflow};
use crate::control::workflow::{Approval, Stored};
use crate::session::rewind::{Checkpoints, Lasting};
use crate::store::redacted;
use crate::text::{escape_os, unescape_path};

pub struct Job<'a> {
    pub stored: &'a Stored,
    pub workspace: &'a Path,
    pub given: Values,
    pub resumes: bool,
    /// Whether the steps must keep off stdout.
    pub is_quiet: bool,
}

/// The JSON of `deeds workflow run`.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub workflow: String,
    pub sha256: String,
    pub parameters: Values,
    pub completed: bool,
    pub steps_completed: usize,
    pub steps_total: usize,
    /// The step at which `--resume` goes on.
    pub stopped_at: Option<String>,
    /// Each time that a step was taken.
    pub steps: Vec<Tried>,
    /// What the rollbacks could not take back.
    pub not_undone: Lasting,
    pub rollback_error: Option<String>,
}

#[derive(Serialize)]
pub struct Tried {
    #[serde(flatten)]
    pub report: StepReport,
    pub session: String,
    pub conditions: Vec<Checked>,
}

impl Job<'_> {
    /// `progress` hears of each step when its gate has been judged.
    pub fn run(self, mut progress: impl FnMut(&Tried)) -> anyhow::Result<Outcome> {
        let Stored { name, sha256, .. } = self.stored;
        self.ensure_approved()?;
        let place = Place::of(self.workspace, name)?;
        let (values, first, unsettled) = self.start(&place).with_context(|| format!("cannot run {name}"))?;
        let workflow = self.stored.workflow.filled(&values, &escape_os(self.workspace))?;
        let rules = workflow.rules(config::find(self.workspace, self.workspace)?.as_ref())?;
        let deadline = workflow.budget.duration().and_then(|time| Instant::now().checked_add(time));
        let mut outcome = Outcome {
            workflow: name.clone(),
            sha256: sha256.clone(),
            parameters: values.iter().map(|(name, value)| (name.clone(), redacted(value))).collect(),
            steps_completed: first,
            steps_total: workflow.steps.len(),
            ..Outcome::default()
        };
        if let Some((trace, step)) = unsettled {
            outcome.roll_back(&unescape_path(&trace), step);
            let step = workflow.steps[first].name.clone();
            place.write(&Bookmark { step, values: values.clone(), unsettled: None })?;
            if let Some(error) = outcome.rollback_error {
                bail!(
                    "the step that was interrupted cannot be rolled back; `--resume` again takes it as things are: {error}"
                );
            }
        }
        loop {
            let agenda = workflow.agenda(outcome.steps_completed);
            let mut attempt = Attempt::begin(self.setting(&workflow, &agenda, &rules, &outcome))?;
            let mark = |next: usize, unsettled| {
                place.write(&Bookmark { step: workflow.steps[next].name.clone(), values: values.clone(), unsettled })
            };
            let mut take_steps = || {
                for &position in &agenda {
                    let (step, is_last) = (&workflow.steps[position], position + 1 == workflow.steps.len());
                    mark(outcome.steps_completed, Some((escape_os(&attempt.trace), attempt.taken)))?;
                    let mut gate = attempt.take(step, is_last, deadline)?;
                    let session = attempt.manifest.session_id.clone();
                    let tried = Tried { report: gate.steps.remove(0), session, conditions: gate.conditions };
                    progress(&tried);
                    outcome.steps.push(tried);
                    if gate.verdict != Verdict::Verified {
                        return Ok(Some(step));
                    }
                    outcome.steps_completed = outcome.steps_completed.max(position + 1);
                }
                anyhow::Ok(None)
            };
            let failed = take_steps();
            let last_good = attempt.taken - 1;
            let trace = attempt.end(!matches!(failed, Ok(None)))?;
            let advice = || format!("{name} stopped; `--resume` rolls that step back and takes it again");
            let Some(step) = failed.with_context(advice)? else {
                return place.clear().map(|()| Outcome { completed: true, ..outcome });
            };
            outcome.roll_back(&trace, last_good);
            mark(outcome.steps_completed, None)?;
            if !outcome.may_retry(&step.name, step.retries) {
                return Ok(Outcome {
                    stopped_at: Some(workflow.steps[outcome.steps_completed].name.clone()),
                    ..outcome
                });
            }
        }
    }

    fn ensure_approved(&self) -> anyhow::Result<()> {
        let Stored { name, file, .. } = self.stored;
        if Approval::of(self.stored).is_some() {
            return Ok(());
        }
        let state =
            if Approval::was_voided(self.stored) { "has changed since it was approved" } else { "is not approved" };
        bail!("{name} {state}; a person must review {} and run `deeds workflow approve`", file.path)
    }

    /// The values, the position of the first step to take, and the checkpoint to go back to if that was interrupted.
    fn start(&self, place: &Place) -> anyhow::Result<(Values, usize, Option<Unsettled>)> {
        let workflow = &self.stored.workflow;
        if !self.resumes {
            return Ok((workflow.values(self.given.clone())?, 0, None));
        }
        let Bookmark { step, mut values, unsettled } = place.read()?;
        values.retain(|name, _| workflow.parameters.contains_key(name));
        values.extend(self.given.clone());
        let first = workflow.steps.iter().position(|known| known.name == step);
        let first = first.with_context(|| format!("it stopped at `{step}`, and has no such step now"))?;
        Ok((workflow.values(values)?, first, unsettled))
    }

    fn setting<'a>(&'a self, workflow: &Workflow, agenda: &[usize], rules: &'a str, outcome: &Outcome) -> Setting<'a> {
        let Stored { name, sha256, .. } = self.stored;
        let values: String = outcome.parameters.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        Setting {
            workspace: self.workspace,
            rules,
            contract: workflow.contract(name, agenda),
            request: format!("workflow {name}{values} (sha256 {sha256})"),
            is_quiet: self.is_quiet,
        }
    }
}

impl Outcome {
    /// As `verify` would.
    pub fn exit_status(&self) -> u8 {
        match self.steps.last().map(|tried| tried.report.verdict) {
            _ if self.completed => 0,
            Some(Verdict::Unknown) => 3,
            _ => 1,
        }
    }

    fn roll_back(&mut self, trace: &Path, step: i64) {
        let mut restore = || {
            let checkpoints = Checkpoints::open(trace)?;
            let checkpoint = checkpoints.at(step)?;
            self.not_undone.extend(checkpoints.lasting_after(checkpoint.ts)?);
            checkpoints.check_out(Some(checkpoint), false)
        };
        self.rollback_error = restore().err().map(|error| format!("{error:#}"));
    }

    /// A step that met a limit would only meet it again, and one that committed or pushed would do so twice.
    fn may_retry(&self, step: &str, retries: u8) -> bool {
        let tries: Vec<_> = self.steps.iter().filter(|tried| tried.report.name == step).collect();
        let is_a_limit = |checked: &Checked| {
            matches!(checked.part, ContractPart::Allow | ContractPart::Never | ContractPart::Budget)
        };
        self.rollback_error.is_none()
            && self.not_undone.commits.is_empty()
            && self.not_undone.pushes.is_empty()
            && tries.len() <= retries.into()
            && !tries.iter().flat_map(|tried| &tried.conditions).any(is_a_limit)
    }
}
