//! `deeds diff`

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::{print, print_json, print_to, print_to_stderr};
use crate::present::{colour_patch, inert, render_diff, render_patch};
use crate::session::rewind::Checkpoints;
use crate::{insight, session, store};

/// Show how two runs differ, or the patch of one run or step
///
/// Between runs it compares verdicts, files, hosts, commands, steps and cost, and ignores pids, times, temporary names and
/// the place of the workspace. A patch needs a trace that was recorded with --checkpoints.
#[derive(clap::Args)]
pub struct Diff {
    /// A trace directory, or a session id or its prefix [default: the latest session begun here]
    a: Option<PathBuf>,
    /// The trace to compare it with
    b: Option<PathBuf>,
    /// Show the patch of this step [default: of the whole run]
    #[arg(long, value_name = "N", conflicts_with = "b", allow_negative_numbers = true)]
    step: Option<i64>,
    /// Shorten nothing
    #[arg(long)]
    all: bool,
    /// Exit 1 if they differ in more than time, tokens and cost
    #[arg(long)]
    exit_code: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let first = store::locate(self.a.as_deref())?;
        let Some(second) = &self.b else { return self.print_patch(&first) };
        let diff =
            insight::diff(&session::open_as_it_is(&first)?, &session::open_as_it_is(&store::locate(Some(second))?)?)?;
        if self.json { print_json(&diff) } else { print(&render_diff(&diff, self.all)) }?;
        Ok(u8::from(self.exit_code && !diff.same).into())
    }

    fn print_patch(&self, directory: &Path) -> anyhow::Result<ExitCode> {
        let checkpoints = Checkpoints::open(directory)?;
        let ends = checkpoints.around(self.step)?;
        let files = checkpoints.patch(ends, usize::MAX)?;
        let doubts: BTreeSet<_> = ends.iter().flat_map(|end| &end.doubts).collect();
        if self.json {
            print_json(&json!({"step": self.step, "exact": doubts.is_empty(), "doubts": doubts, "files": files}))?;
        } else {
            doubts
                .iter()
                .for_each(|path| print_to_stderr(&format!("deeds: the patch may be wrong at {}\n", inert(path))));
            let patch = render_patch(&files);
            if std::io::stdout().is_terminal() {
                print(&colour_patch(&patch))
            } else {
                print_to(std::io::stdout(), &patch)
            }?;
        }
        Ok(u8::from(self.exit_code && !files.is_empty()).into())
    }
}
