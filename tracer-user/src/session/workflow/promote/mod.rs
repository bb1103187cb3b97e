//! Drafting a workflow from verified runs: the steps that mattered, each with the gate that it passed.

mod actions;
mod gates;
mod needs;
mod parameters;
mod script;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use deeds_schema::{
    ConfigFile, Edit, Entry, EntryType, Exec, RecordedRun, Step as Taken, StepKind, StepOutcome, Verdict,
};

use self::needs::Needs;
use crate::audit::Push;
use crate::config::contract::{self, Artifact, Contract, Subject, to_yaml};
use crate::config::workflow::{Source, Step, Values, Workflow};
use crate::intent::LORE;
use crate::session::contract::{footprint, reckon};
use crate::session::golden::{Spelling, checked, ensure_good};
use crate::store::{REDACTED, Trace};
use crate::text::shorten;

const DESCRIPTION_LIMIT: usize = 200;
const HEADER: &str =
    "# A draft. Read every step and limit, then run `deeds workflow approve`; an edit voids the approval.\n";
const REDACTION_NOTE: &str =
    "# A secret was taken out where it says [redacted]. Have the step read it from the environment.\n";

/// What one trace has to say about its steps.
struct Record<'a> {
    trace: &'a Trace,
    calls: BTreeMap<String, Entry>,
    /// By call, the directory in which its command began.
    directories: BTreeMap<String, String>,
    runs: Vec<RecordedRun>,
    edits: Vec<Edit>,
    commits: Vec<String>,
    pushes: Vec<Push>,
    needs: Needs,
    spelling: Spelling,
}

/// The text of the file. `named` are values of the first run that are to be parameters.
pub fn promote(traces: &[Trace], named: &Values) -> anyhow::Result<String> {
    let drafts = traces.iter().map(draft).collect::<anyhow::Result<Vec<_>>>()?;
    let yaml = to_yaml(&parameters::generalise(&drafts, traces, named)?)?;
    let text = [HEADER, if yaml.contains(REDACTED) { REDACTION_NOTE } else { "" }, &yaml].concat();
    Workflow::parse(&ConfigFile { path: "the draft".into(), text: text.clone() })?;
    Ok(text)
}

fn draft(trace: &Trace) -> anyhow::Result<Workflow> {
    ensure_good(trace)?;
    let (session, mut workflow) = (&trace.manifest.session_id, Workflow::default());
    let (record, taken) = (Record::read(trace, &mut workflow.description)?, trace.rows::<Taken>()?);
    ensure!(!taken.is_empty(), "{session} has no steps, since no log of the agent's was found; record it with --log");
    let kept: Vec<_> = taken.iter().filter(|step| record.matters(step, &taken)).collect();
    ensure!(!kept.is_empty(), "no step of {session} changed, tested or sent anything");
    for taken in &kept {
        let steps =
            record.steps_for(taken).with_context(|| format!("cannot promote step {} of {session}", taken.step))?;
        for mut step in steps {
            let is_taken = |name: &String| workflow.steps.iter().any(|known| known.name == *name);
            let mut names =
                std::iter::once(step.name.clone()).chain((2..).map(|number| format!("{} {number}", step.name)));
            step.name = names.find(|name| !is_taken(name)).unwrap_or_default();
            workflow.steps.push(step);
        }
    }
    let pass = Contract {
        steps: vec![contract::Step { tests_passed: Subject::Any, ..Default::default() }],
        ..Contract::default()
    };
    if reckon(trace, pass)?.0.compliance.verdict == Verdict::Stale {
        // The last pass would have to last, and in this run it did not.
        workflow.steps.iter_mut().for_each(|step| step.tests_passed = Subject::Unasked);
    }
    workflow.allow = record.needs.limits(&kept, &record.spelling)?;
    workflow.sources = vec![Source { session: session.clone(), steps: kept.iter().map(|step| step.step).collect() }];
    Ok(workflow)
}

impl<'a> Record<'a> {
    fn read(trace: &'a Trace, description: &mut String) -> anyhow::Result<Self> {
        let (mut calls, mut directories) = (BTreeMap::new(), BTreeMap::new());
        trace.for_each(|entry: Entry| match (entry.r#type, entry.call_id.clone()) {
            (EntryType::ToolCall, Some(id)) => drop(calls.insert(id, entry)),
            (EntryType::User, _) if description.is_empty() => {
                *description = shorten(&entry.text.unwrap_or_default(), DESCRIPTION_LIMIT)
            }
            _ => {}
        })?;
        trace.for_each(|row: Exec| {
            if let Some(call) = row.call_id {
                directories.entry(call).or_insert(row.cwd);
            }
        })?;
        let (found, audit) = footprint(trace)?;
        Ok(Self {
            trace,
            calls,
            directories,
            runs: trace.rows()?,
            edits: trace.rows()?,
            commits: found.commits.clone(),
            pushes: audit.pushes(),
            needs: Needs::read(trace, found)?,
            spelling: Spelling::of(trace)?,
        })
    }

    fn matters(&self, step: &Taken, all: &[Taken]) -> bool {
        let is_its = |call: &Option<String>| call.as_ref() == Some(&step.call_id);
        if self.edits.iter().any(|edit| is_its(&edit.call_id) && !edit.byproduct) {
            return true;
        }
        let is_a_look = step.action.as_ref().is_some_and(|action| LORE.looks.contains(action));
        if step.outcome != Some(StepOutcome::Ok) || step.kind != Some(StepKind::Shell) || is_a_look {
            return false;
        }
        let is_published = |step: &Taken| {
            self.commits.contains(&step.call_id)
                || self.pushes.iter().any(|push| push.call_id.as_ref() == Some(&step.call_id))
        };
        // A pass counts if it was the last of its command before the work was published or ended.
        let mut until_published =
            all.iter().filter(|later| later.step > step.step).take_while(|later| !is_published(later));
        let is_repeated =
            until_published.any(|later| later.summary == step.summary && later.outcome == Some(StepOutcome::Ok));
        match self.runs.iter().any(|run| is_its(&run.call_id)) {
            _ if is_published(step) => true,
            true => !is_repeated,
            false => self.needs.has_effects(step),
        }
    }

    fn steps_for(&self, taken: &Taken) -> anyhow::Result<Vec<Step>> {
        let manifest = &self.trace.manifest;
        let entry = self.calls.get(&taken.call_id).context("the log has no such call")?;
        let directory = self.directories.get(&taken.call_id).unwrap_or(&manifest.cwd);
        let mut steps = actions::of(entry, taken, directory, manifest)?;
        for step in &mut steps {
            step.changed = checked(
                step.edit
                    .iter()
                    .take(1)
                    .map(|edit| self.spelling.literal(&crate::paths::join(&manifest.workspace, &edit.path))),
            )?;
            step.artifact
                .extend(step.write.iter().map(|write| Artifact { path: write.path.clone(), ..Artifact::default() }));
        }
        if let ([step], Some(StepKind::Shell)) = (&mut steps[..], taken.kind) {
            step.may_fail = taken.outcome != Some(StepOutcome::Ok);
            self.gate_files(step, taken)?;
            self.gate_results(step, taken);
        }
        Ok(steps)
    }
}
