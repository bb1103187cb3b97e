//! `deeds attach`

use std::path::Path;
use std::process::ExitCode;

use super::recording::{Recording, announce};
use super::{BAD_INPUT, print_to_stderr, trace_name};
use crate::capture::Launcher;
use crate::present::inert;
use crate::session;

/// Record an agent that is already running, and check what it claims
///
/// Follows the process and its descendants until all have ended, or until SIGINT or SIGTERM, which leave them running.
#[derive(clap::Args)]
pub struct Attach {
    /// The agent's process id; with --cgroup it may be left out
    #[arg(required_unless_present = "cgroup")]
    pid: Option<u32>,
    #[command(flatten)]
    recording: Recording,
}

impl Attach {
    pub fn execute(self, launcher: Launcher) -> anyhow::Result<ExitCode> {
        let attached = |directory: &Path| {
            let name = inert(&trace_name(directory));
            print_to_stderr(&format!("deeds: attached, and recording to {name}; Ctrl-C detaches\n"));
        };
        let plan = self.recording.plan()?;
        let (directory, report) = session::attach(launcher, &plan, self.pid, attached)?;
        let statuses = announce(&directory, report, &plan, session::Strictness::default());
        Ok(if statuses.gate == BAD_INPUT { BAD_INPUT } else { statuses.contract }.into())
    }
}
