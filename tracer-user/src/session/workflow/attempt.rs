//! One recording of a workflow, which lasts until its steps are done or one fails.
//!
//! Only the steps run inside it. Their log, their gates and their read-backs are this process's work, out of their reach.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use deeds_schema::{ClaimKind, Decision, Manifest, Timestamp, Verdict};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::AGENT;
use crate::audit::{Checked, Compliance, ContractPart, Extent, Reckoning};
use crate::clock;
use crate::config::contract::{Contract, Subject, to_yaml};
use crate::config::workflow::Step;
use crate::control::workflow::Action;
use crate::evidence::Citation;
use crate::paths::shown_from;
use crate::session::contract::{ReadBacks, Scene, conclude};
use crate::session::live::{self, Done, Order, Request};
use crate::store;

/// The hidden subcommands of `deeds workflow` that record, and that are recorded.
pub const ATTEMPT_COMMAND: &str = "attempt";
pub const STEPS_COMMAND: &str = "steps";

pub struct Attempt {
    pub trace: PathBuf,
    pub manifest: Manifest,
    recorder: Child,
    line: BufReader<UnixStream>,
    log: std::fs::File,
    /// How many steps have been taken, and how many of those have a place in the contract.
    pub taken: i64,
    gated: usize,
    /// The latest step that had to pass the tests.
    last_pass: Option<Extent>,
    _files: TempDir,
}

pub struct Setting<'a> {
    pub workspace: &'a Path,
    pub rules: &'a str,
    pub contract: Contract,
    /// What the log gives as the user's request.
    pub request: String,
    /// Whether the steps must keep off stdout.
    pub is_quiet: bool,
}

impl Attempt {
    pub fn begin(setting: Setting<'_>) -> anyhow::Result<Self> {
        let (files, home) =
            (tempfile::Builder::new().prefix("deeds-workflow-").tempdir()?, std::path::absolute(store::home()?)?);
        let [rules, contract, log, temporary] =
            ["rules.toml", "workflow.yaml", "log.jsonl", "tmp"].map(|name| files.path().join(name));
        std::fs::write(&rules, setting.rules)?;
        std::fs::write(&contract, to_yaml(&setting.contract)?)?;
        std::fs::create_dir(&temporary)?;
        let log_file = std::fs::File::create(&log)?;

        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["workflow", ATTEMPT_COMMAND]).args([&rules, &contract, &log]);
        command
            .current_dir(setting.workspace)
            .env("PWD", setting.workspace)
            .env("TMPDIR", temporary)
            .stdin(OwnedFd::from(theirs));
        // The recorder starts elsewhere, and the variable may be a relative path.
        command.envs(std::env::var_os("DEEDS_HOME").and(home.parent()).map(|home| ("DEEDS_HOME", home)));
        if setting.is_quiet {
            command.stdout(std::io::stderr());
        }
        let mut recorder = command.spawn().context("deeds cannot start its own program")?;
        drop(command);
        let (mut line, mut session) = (BufReader::new(ours), String::new());
        if line.read_line(&mut session)? == 0 {
            recorder.wait()?;
            bail!("the recording did not begin, so no step was run");
        }
        let trace = home.join(session.trim_end());
        let manifest = store::peek_manifest(&trace)?;
        let mut attempt =
            Self { trace, manifest, recorder, line, log: log_file, taken: 0, gated: 0, last_pass: None, _files: files };
        attempt.note(json!({"type": "user", "text": setting.request}))?;
        Ok(attempt)
    }

    /// Takes a step and judges its gate. The result has that step alone.
    pub fn take(&mut self, step: &Step, is_last: bool, deadline: Option<Instant>) -> anyhow::Result<Compliance> {
        let (action, began) = (Action::of(step), clock::now());
        self.taken += 1;
        let ((tool, args), id) = (action.as_call(), format!("step-{}", self.taken));
        self.note(json!({"type": "tool_call", "id": id, "tool": tool, "args": args}))?;
        let problem = self.perform(&action, deadline)?;
        let text = problem.as_ref().map(|(_, problem)| problem);
        self.note(json!({"type": "tool_result", "id": id, "ok": problem.is_none(), "text": text}))?;

        let failure =
            problem.filter(|(part, _)| *part == ContractPart::Budget || !step.may_fail).map(|(part, problem)| {
                let condition = if part == ContractPart::Budget { "budget time" } else { "it succeeds" };
                Checked::new(part, condition.into(), Verdict::Contradicted, "failed", problem)
            });
        let mut compliance = match failure.as_ref().map(|failure| failure.part) {
            Some(ContractPart::Budget) => Compliance::default(),
            _ => self.judge(step, began, failure.is_some())?,
        };
        compliance.conditions.extend(failure);
        if is_last && step.tests_passed == Subject::Unasked && compliance.broken().next().is_none() {
            compliance.conditions.extend(self.pass_at_the_end()?);
        }
        compliance.steps.resize_with(1, Default::default);
        compliance.steps[0].name.clone_from(&step.name);
        compliance.conditions.iter_mut().for_each(|checked| checked.step = Some(0));
        compliance.sum_up();
        Ok(compliance)
    }

    /// Ends what a step has left running, and waits until the trace is finished.
    pub fn end(mut self, has_failed: bool) -> anyhow::Result<PathBuf> {
        if has_failed {
            // It may have ended by itself.
            let _ = self.stop();
        }
        self.line.get_ref().shutdown(Shutdown::Write)?;
        self.recorder.wait()?;
        Ok(self.trace)
    }

    fn perform(
        &mut self,
        action: &Action,
        deadline: Option<Instant>,
    ) -> anyhow::Result<Option<(ContractPart, String)>> {
        let patience =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1)));
        self.line.get_ref().set_read_timeout(patience)?;
        writeln!(self.line.get_ref(), "{}", json!(action))?;
        let mut reply = String::new();
        match self.line.read_line(&mut reply) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Ok(Some((ContractPart::Budget, "its time ran out".into())))
            }
            Ok(0) | Err(_) => bail!("the run was ended from outside"),
            Ok(_) => Ok(serde_json::from_str::<Option<String>>(&reply)?
                .map(|problem| (ContractPart::Gate, store::redacted(&problem)))),
        }
    }

    fn judge(&mut self, step: &Step, began: Timestamp, has_failed: bool) -> anyhow::Result<Compliance> {
        let conditions = step.conditions();
        let position = if conditions.is_some() { self.gated } else { usize::MAX };
        if step.tests_passed != Subject::Unasked {
            self.last_pass = Some(Extent::Step(position, began));
        }
        self.gated += usize::from(conditions.is_some());
        let (reckoning, decisions): (Reckoning, Vec<Decision>) =
            live::ask_about(&self.trace, &Request::Reckon(Extent::Step(position, began)))?;
        let refusal = decisions.iter().find(|decision| decision.ts >= began && decision.outcome.is_refusal());
        let read_backs = if has_failed || refusal.is_some() { ReadBacks::LeaveOut } else { ReadBacks::Run };
        let mut compliance = conclude(reckoning, conditions.as_slice(), &Scene::live(&self.manifest), read_backs);
        // The limits are of no interest while they hold.
        compliance.conditions.retain(|checked| checked.step.is_some() || checked.verdict != Verdict::Verified);
        compliance.conditions.splice(..0, refusal.map(|decision| self.of_refusal(decision)));
        compliance.steps.resize_with(1, Default::default);
        let facts = &mut compliance.steps[0].facts;
        (facts.proposed, facts.authorised, facts.promoted) = (Some(true), Some(refusal.is_none()), Some(true));
        Ok(compliance)
    }

    fn pass_at_the_end(&self) -> anyhow::Result<Option<Checked>> {
        let Some(extent) = self.last_pass else { return Ok(None) };
        let (reckoning, _): (Reckoning, Value) = live::ask_about(&self.trace, &Request::Reckon(extent))?;
        let is_the_pass = |checked: &Checked| checked.condition.starts_with(ClaimKind::TestsPassed.as_str());
        let pass = reckoning.compliance.conditions.into_iter().find(is_the_pass);
        Ok(pass.map(|pass| Checked { condition: format!("{}, at the end", pass.condition), ..pass }))
    }

    fn of_refusal(&self, Decision { seq, ts, program, act, target, rule, .. }: &Decision) -> Checked {
        let explanation = format!(
            "the guard refused to let {program} {} {}",
            act.verb(),
            shown_from(target, &self.manifest.workspace)
        );
        let refusal = Checked::new(ContractPart::Allow, rule.clone(), Verdict::Contradicted, "blocked", explanation);
        Checked { ts: Some(*ts), evidence: vec![Citation::of::<Decision>(*seq)], ..refusal }
    }

    fn stop(&self) -> anyhow::Result<Done> {
        live::ask_about(&self.trace, &Request::Order { order: Order::Stop, relayed_from: None })
    }

    fn note(&mut self, mut entry: Value) -> std::io::Result<()> {
        (entry["ts"], entry["session"]) = (clock::now().0.into(), AGENT.into());
        self.log.write_all(format!("{entry}\n").as_bytes())
    }
}
