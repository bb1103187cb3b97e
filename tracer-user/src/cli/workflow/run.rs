//! `deeds workflow run`, and the two hidden commands that it starts.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Context;

use super::{Place, key_and_value};
use crate::cli::check::read_contract;
use crate::cli::run::{launch, notify};
use crate::cli::{print_json, print_to_stderr};
use crate::control::history::Scope;
use crate::control::workflow::perform_all;
use crate::present::{render_outcome, render_progress};
use crate::session::live::{self, Request, Status};
use crate::session::workflow::{Job, STEPS_COMMAND};
use crate::session::{self, Notice, Plan};

/// Run an approved workflow: traced, with no model, and under the guard with its limits
///
/// At a failed gate it rolls the step back, and retries or stops. Exits 0 if it completed, 1 if it stopped, and 3 if it
/// stopped at a gate that is `unknown`.
#[derive(clap::Args)]
pub struct Run {
    /// Its name, or its file
    name: String,
    /// Its parameters
    #[arg(value_name = "KEY=VALUE", value_parser = key_and_value)]
    values: Vec<(String, String)>,
    /// Go on from the step at which it stopped here, with the values that it had
    #[arg(long)]
    resume: bool,
}

#[derive(clap::Args)]
pub struct Attempt {
    rules: PathBuf,
    contract: PathBuf,
    log: PathBuf,
}

impl Run {
    pub(super) fn execute(self, place: &Place) -> anyhow::Result<ExitCode> {
        let (stored, given) = (&place.shelf.open(&self.name)?, self.values.into_iter().collect());
        let job = Job { stored, workspace: &place.workspace, given, resumes: self.resume, is_quiet: place.json };
        let outcome = job.run(|tried| print_to_stderr(&render_progress(tried)))?;
        print_to_stderr(&render_outcome(&outcome));
        place.json.then(|| print_json(&outcome)).transpose()?;
        Ok(outcome.exit_status().into())
    }
}

impl Attempt {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        launch(true, |launcher| {
            let plan = Plan {
                logs: vec![self.log],
                guard: true,
                checkpoints: Some(Scope::Sources),
                config: Some(self.rules),
                contract: Some(read_contract(&self.contract)?),
                ..Plan::default()
            };
            let mut steps = Command::new(std::env::current_exe()?);
            steps.args(["workflow", STEPS_COMMAND]);
            let notify_of_held = |trace: &Path, notice: Notice<'_>| {
                if matches!(notice, Notice::Held(_)) {
                    notify(trace, notice);
                }
            };
            let recorded = session::run(launcher, &plan, steps, notify_of_held)?;
            recorded.report.map(|_| recorded.status)
        })
    }
}

/// Its stdin is a socket to the process that runs the workflow.
pub fn perform_steps() -> anyhow::Result<()> {
    let status: Status = live::ask(&Request::Status)?.context("use `deeds workflow run`")?;
    perform_all(&UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?), &status.session)
}
