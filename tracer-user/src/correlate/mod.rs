//! Entries and kernel rows → steps, each with the effects that it caused. No I/O. docs/steps.md gives the rules.
//!
//! A [`Correlator`] only collects. At any point it can work out an [`Attribution`]: it corrects the log's clock, finds
//! the process that carried each call's command, gives every other process an owner, and then answers for any row.
//! A [`Reconciler`] compares the outcome with what the log reported.

mod attribution;
mod call;
mod carriers;
mod clocks;
mod commands;
mod line;
mod logged;
mod lore;
mod reconcile;
mod shell;
mod spending;
#[cfg(test)]
mod tests;
mod tree;
mod windows;

use deeds_schema::{Entry, EntryType, Exec, ExecId, Manifest, Timestamp};
use foldhash::HashSet;

pub use self::attribution::Attribution;
use self::call::Calls;
pub use self::call::{Call, Reported};
use self::commands::{CommandId, Commands};
use self::line::Line;
pub use self::logged::LoggedSteps;
pub use self::lore::Kind as ToolKind;
use self::lore::{Kind, LORE};
pub use self::reconcile::{Discrepancy, Reconciler};
pub use self::shell::is_shell;
use self::tree::Tree;
use self::windows::Moment;
use crate::config::FileKinds;

/// Feed it entries in the order read, and execs in theirs.
pub struct Correlator {
    kinds: &'static FileKinds,
    workspace: String,
    logs: HashSet<String>,
    /// The span of the recording.
    began: Timestamp,
    ended: Timestamp,
    attached: bool,
    moments: Vec<Moment>,
    calls: Calls,
    commands: Commands,
    /// By the position of the call.
    command_of: Vec<Option<CommandId>>,
    tree: Tree,
}

impl Correlator {
    pub fn new(manifest: &Manifest, kinds: &'static FileKinds) -> Self {
        Self {
            kinds,
            workspace: manifest.workspace.clone(),
            logs: manifest.logs.iter().map(|log| log.path.clone()).collect(),
            began: manifest.start_ts,
            ended: manifest.end_ts.unwrap_or(Timestamp::MAX),
            attached: manifest.attached,
            moments: Vec::new(),
            calls: Calls::default(),
            commands: Commands::default(),
            command_of: Vec::new(),
            tree: Tree::default(),
        }
    }

    pub fn entry(&mut self, entry: &Entry) {
        let position = self.calls.entry(entry);
        self.moments.push(Moment::new(entry, position));
        if let Some(position) = position.filter(|_| entry.r#type == EntryType::ToolCall) {
            let call = &self.calls.all[position];
            let added = call.command.as_ref().or(call.pattern.as_ref()).and_then(|text| self.commands.add(text));
            self.command_of.push(added.map(|(command, _)| command));
            if let Some((command, true)) = added {
                self.tree.look_back(command, self.commands.text(command));
            }
        }
    }

    /// For a log that was found after the manifest was read.
    pub fn log(&mut self, path: &str) {
        self.logs.insert(path.into());
    }

    pub fn exec(&mut self, exec: &Exec) {
        self.tree.add(exec, &self.commands);
    }

    /// For an exec that was fed without its end.
    pub fn ended(&mut self, exec: ExecId, time: Timestamp) {
        self.tree.end(exec, time);
    }

    pub fn attribution(&self) -> Attribution<'_> {
        Attribution::new(self)
    }
}

/// The files that a call names, if it is a call of a tool that edits files.
pub fn files_to_edit(entry: &Entry) -> Option<Vec<String>> {
    let kind = LORE.kind_of(entry.tool.as_deref()?);
    matches!(kind, Kind::Edit | Kind::Editor).then(|| Call::new(entry, String::new()).files)
}

/// Whether an image is a shell that was given a step's command, as far as the step's summary tells.
pub fn is_shell_for(exec: &Exec, summary: &str) -> bool {
    let command = Line::of_command(summary.trim_end_matches('…'));
    shell::script_of(&exec.argv).is_some() && Line::of_process(exec).text.contains(&command.text)
}

/// Whether status 1 from this program means "no match" or "they differ", and not that it failed.
pub fn answers_with_status_1(program: &str) -> bool {
    LORE.answer_with_status_1.contains(program)
}
