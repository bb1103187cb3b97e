//! The gate of a promoted step: what the record shows that it achieved.

use deeds_schema::{EditEffect, RunKind, RunOutcome, Scope, Step as Taken};

use super::Record;
use crate::config::contract::{Artifact, ReadBack, Subject};
use crate::config::workflow::Step;
use crate::paths::shown_from;
use crate::session::golden::checked;

/// A step that changes more files than this has no gate on them.
const MOST_FILES_GATED: usize = 8;

impl Record<'_> {
    /// A file that was new may be there already, with the same content, when the workflow runs again.
    pub(super) fn gate_files(&self, step: &mut Step, taken: &Taken) -> anyhow::Result<()> {
        let own: Vec<_> =
            self.edits.iter().filter(|it| it.call_id.as_ref() == Some(&taken.call_id) && !it.byproduct).collect();
        let is_steady =
            |path: &str| self.spelling.pattern(path) == self.spelling.literal(path) && self.needs.is_left_changed(path);
        let with = |effect| {
            own.iter().filter(move |edit| edit.effect == effect).map(|edit| &*edit.path).filter(|path| is_steady(path))
        };
        // What a directory holds differs from run to run.
        let is_named = |path: &&str| taken.summary.contains(crate::paths::file_name(path));
        if own.len() <= MOST_FILES_GATED {
            step.changed = checked(with(EditEffect::Modified).map(|path| self.spelling.literal(path)))?;
            step.deleted = checked(with(EditEffect::Deleted).filter(is_named).map(|path| self.spelling.literal(path)))?;
            let artifact = |path| Artifact {
                path: shown_from(path, &self.trace.manifest.workspace).into(),
                ..Artifact::default()
            };
            step.artifact = with(EditEffect::Created).map(artifact).collect();
        }
        Ok(())
    }

    pub(super) fn gate_results(&self, step: &mut Step, taken: &Taken) {
        let is_its = |call: &Option<String>| call.as_ref() == Some(&taken.call_id);
        let last_edit =
            self.edits.iter().filter(|edit| is_its(&edit.call_id) && !edit.byproduct).map(|edit| edit.ts).max();
        for run in self
            .runs
            .iter()
            .filter(|run| is_its(&run.call_id) && run.outcome == RunOutcome::Passed && Some(run.ts) > last_edit)
        {
            let named = Subject::Named(run.command.clone());
            match run.kind {
                RunKind::Test => step.tests_passed = if run.scope == Scope::Whole { Subject::Any } else { named },
                // A build with nothing to do proves nothing, and with no shell its own status is the step's.
                RunKind::Build if step.shell.is_empty() => {}
                RunKind::Build => step.build_succeeded = named,
                RunKind::Check => step.checks_passed = named,
            }
        }
        if self.commits.contains(&taken.call_id) {
            step.committed = Subject::Any;
        }
        for push in
            self.pushes.iter().filter(|push| is_its(&push.call_id) && push.succeeded && push.reference.is_some())
        {
            if push.tracking.is_some() {
                step.pushed = Subject::Any;
            }
            let name = push.reference.as_deref().map(|name| name.trim_start_matches("refs/heads/").to_owned());
            step.read_back.push(ReadBack { remote: push.remote.clone(), r#ref: name, ..ReadBack::default() });
        }
    }
}
