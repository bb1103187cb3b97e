//! `deeds run`

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Context;
use nix::sys::resource::{Resource, setrlimit};

use super::recording::{Recording, announce};
use super::{print_to_stderr, trace_name};
use crate::capture::{Invoker, Launcher};
use crate::present::{command_line, render_held};
use crate::session::keeper::{self, Side};
use crate::session::{self, Notice, Plan};
use crate::text::escape_os;

/// Run an agent, record what it does, and check what it claims
///
/// Exits as the command did. Its own words go to stderr.
#[derive(clap::Args, Default)]
pub struct Run {
    #[command(flatten)]
    recording: Recording,
    /// Exit as `deeds verify` would, not as the command did
    #[arg(long)]
    gate: bool,
    /// With --gate, exit 1 if there is a finding of this severity or worse
    #[arg(long, value_name = "SEVERITY", value_parser = super::verify::severity(), ignore_case = true, requires = "gate")]
    fail_on: Option<deeds_schema::Severity>,
    /// Hold or refuse the calls that the guard's rules name, before they have any effect
    #[arg(long)]
    guard: bool,
    /// Work in a copy of the workspace, with checkpoints; nothing reaches the real one until `deeds merge`
    #[arg(long)]
    isolate: bool,
    /// Receive the agent's OpenTelemetry traces on loopback, and read them as its log
    #[arg(long)]
    otlp: bool,
    /// Keep the requests to the model and its replies, never credentials, for `deeds replay`; implies --checkpoints
    #[arg(long)]
    record_model: bool,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        launch(self.guard, |launcher| if self.isolate { self.isolated(launcher) } else { self.record(launcher, None) })
    }

    pub(super) fn of(recording: Recording, command: Vec<OsString>) -> Self {
        Self { recording, command, ..Self::default() }
    }

    fn isolated(self, launcher: Launcher) -> anyhow::Result<ExitStatus> {
        let here =
            std::env::current_dir().context("the current directory cannot be read; change to one that exists")?;
        let fork = session::fork::isolate(&here)?;
        let status = self.record(launcher, Some(&fork.cwd))?;
        advise_merge(&fork.keep());
        Ok(status)
    }

    /// Gives the status to exit with. `fork` is the directory of a fork to run in.
    pub(super) fn record(self, launcher: Launcher, fork: Option<&Path>) -> anyhow::Result<ExitStatus> {
        let (program, arguments) = self.command.split_first().context("no command was given")?;
        let mut command = Command::new(program);
        command.args(arguments);
        let mut plan = Plan { otlp: self.otlp, guard: self.guard, ..self.recording.plan()? };
        if let Some(cwd) = fork {
            command.current_dir(cwd).env("PWD", cwd);
            plan.checkpoints.get_or_insert_default();
            // It is the agent that writes these, from where it runs.
            plan.logs.iter_mut().for_each(|log| *log = cwd.join(&log));
        }
        if self.record_model {
            plan.record_model = true;
            plan.checkpoints.get_or_insert_default();
        }
        let recorded = session::run(launcher, &plan, command, notify)?;
        let strictness = session::Strictness { fail_on: self.fail_on, ..Default::default() };
        let statuses = announce(&recorded.directory, recorded.report, &plan, strictness);
        let own = if self.gate { Some(statuses.gate) } else { Some(statuses.contract).filter(|&status| status != 0) };
        Ok(own.map_or(recorded.status, |status| ExitStatus::from_raw(libc::W_EXITCODE(status.into(), 0))))
    }
}

/// Calls `record` with the user's own rights and, for the guard, in its keeper. Exits with the status that it gives.
pub(super) fn launch(
    guard: bool,
    record: impl FnOnce(Launcher) -> anyhow::Result<ExitStatus>,
) -> anyhow::Result<ExitCode> {
    let invoker = Invoker::find()?;
    let give_up_root = || invoker.map_or(Ok(()), Invoker::assume);
    let keeper = match guard.then(keeper::fork).transpose()? {
        Some(Side::Front(front)) => return give_up_root().and_then(|()| Ok(exit_like(front.wait()?))),
        Some(Side::Keeper(keeper)) => Some(keeper),
        None => None,
    };
    // Under sudo, only the drain keeps root's rights, so it is started first.
    let launcher = Launcher::prepare();
    let status = give_up_root().and_then(|()| record(launcher))?;
    keeper.map(|keeper| keeper.outlive(status)).transpose()?;
    Ok(exit_like(status))
}

pub(super) fn advise_merge(fork: &Path) {
    print_to_stderr(&format!(
        "To bring this work into the workspace:\n  deeds merge {}\n",
        command_line(&[escape_os(fork)])
    ));
}

pub(super) fn notify(trace: &Path, notice: Notice<'_>) {
    print_to_stderr(&match notice {
        Notice::NoPrivilege => "deeds: the guard is on, so sudo and its like will not work for the agent\n".into(),
        Notice::Held(call) => render_held(call, &trace_name(trace)),
    });
}

/// Dies of the same signal, since a shell stops a script at Ctrl-C only if its child really did.
#[expect(unsafe_code, reason = "nix cannot name real-time signals")]
pub(super) fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or_default() as u8) };
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = nix::sys::signal::SigSet::all().thread_unblock();
    // SAFETY: the default action installs no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
