//! `deeds replay`: the recorded command again, in a fork of the start, against the recorded replies.

mod comparison;
mod isolation;
mod prefix;
mod shape;
mod swap;
mod tape;

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};
use deeds_schema::Manifest;

pub use self::comparison::{Divergence, Replayed};
use self::isolation::Isolation;
use self::tape::Tape;
use super::rewind::Checkpoints;
use super::{Notice, Plan, fork};
use crate::capture::Launcher;
use crate::cognition::transcript_at;
use crate::control::history::Scope;
use crate::disk;
use crate::store::{self, ForkRecord, NewTrace, REDACTED};
use crate::text::{escape_os, unescape_path};

/// Each API's variables for a key. Clients do not start without one.
const KEYS: [(&str, &[&str]); 3] = [
    ("anthropic", &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]),
    ("openai", &["OPENAI_API_KEY"]),
    ("gemini", &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
];
const DUMMY_KEY: &str = "dummy-key-for-a-deeds-replay";

pub struct Options {
    /// The last step that is replayed, after which the model takes over.
    pub until: Option<i64>,
    /// Replies by their numbers, and the files that replace them.
    pub swaps: Vec<(usize, PathBuf)>,
    pub to: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub network: bool,
    pub guard: bool,
    /// Whether the agent's stdout goes to stderr.
    pub spare_stdout: bool,
}

/// A fork that nobody asked to keep. The new trace's checkpoints hold all that it did.
struct Scratch(Vec<PathBuf>);

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.iter().for_each(|directory| drop(disk::remove_tree(directory)));
    }
}

/// Must be called while the process has one thread. The process stays in the replay's namespaces.
pub fn replay(
    launcher: Launcher,
    directory: &Path,
    options: Options,
    notify: fn(&Path, Notice<'_>),
) -> anyhow::Result<Replayed> {
    let directory = disk::resolve(directory)?;
    check(&super::open(&directory)?.manifest, &options)?;
    let recorded = Checkpoints::open(&directory)?;
    let manifest = &recorded.trace.manifest;
    let tape = Arc::new(Tape::load(&recorded.trace, options.until, &options.swaps)?);
    let out = disk::resolve(&NewTrace::plan(options.out.as_deref())?.directory)?;
    // sudo does not work in a user namespace.
    let launcher = Launcher::Root(Ok(launcher.socket()?));
    let is_offline = !options.network && options.until.is_none();
    Isolation::check(is_offline)?;

    let to = options.to.clone().map_or_else(store::fork_place, Ok)?;
    let fork = fork::make(&directory, 0, &to, fork::Options::default())?;
    let record = ForkRecord::around(&fork.directory);
    let places = record.iter().map(|record| &record.place).chain([&fork.directory]);
    let _scratch = options.to.is_none().then(|| Scratch(places.cloned().collect()));
    let store = disk::resolve(&store::home()?)?;
    let out = options.out.is_some().then_some(out);
    let own = [&directory, &store].into_iter().chain(&out);
    let _isolation = Isolation::enter(&fork.directory, &unescape_path(&manifest.workspace), own, is_offline)?;

    let cwd = unescape_path(&manifest.cwd);
    std::env::set_current_dir(&cwd).with_context(|| format!("the fork has no {}", cwd.display()))?;
    let mut command = command(manifest, &tape, &options)?;
    command.env("PWD", cwd);
    let plan = Plan { out, replay: Some((manifest.session_id.clone(), tape.clone())), ..plan(manifest) };
    await_next_second();
    let run = super::run(launcher, &Plan { guard: options.guard, ..plan }, command, notify)?;
    if let Some(mut record) = record {
        record.traces.push(escape_os(&run.directory));
        record.save()?;
    }
    run.report?;
    let mut replayed = Replayed::compare(&recorded, &Checkpoints::open(&run.directory)?, options.until, tape.tally())?;
    (replayed.trace, replayed.fork) = (escape_os(run.directory), options.to.map(|_| escape_os(fork.directory)));
    replayed.notes.extend(fork.notes);
    Ok(replayed)
}

/// Python knows a source by its size and the second of its last change. The fork's files are new, and no model delays
/// the first edit, which would otherwise go unnoticed.
fn await_next_second() {
    // Files are stamped by a coarse clock, which lags by up to a tick.
    const TICK: Duration = Duration::from_millis(10);
    let elapsed = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    std::thread::sleep(Duration::from_secs(1) - Duration::from_nanos(elapsed.into()) + TICK);
}

fn check(manifest: &Manifest, options: &Options) -> anyhow::Result<()> {
    ensure!(manifest.model_recorded, "this trace has no model traffic; record with `deeds run --record-model`");
    ensure!(
        !manifest.command.iter().any(|word| word.contains(REDACTED)),
        "the recorded command held a secret, which was not kept; pass it in the environment, and record again"
    );
    ensure!(
        options.guard || !manifest.guarded,
        "this run was guarded; give --guard, or what was refused would now run"
    );
    Ok(())
}

fn command(manifest: &Manifest, tape: &Tape, options: &Options) -> anyhow::Result<Command> {
    let mut words = manifest.command.iter().map(|word| unescape_path(word));
    let mut command = Command::new(words.next().context("the trace names no command")?);
    command.args(words);
    // A dummy key would displace a stored login, which a run that goes live needs.
    for (_, names) in KEYS.iter().filter(|(api, _)| options.until.is_none() && tape.uses(api)) {
        if names.iter().all(|name| std::env::var_os(name).is_none_or(|key| key.is_empty())) {
            command.env(names[0], DUMMY_KEY);
        }
    }
    if options.spare_stdout {
        command.stdout(std::io::stderr().as_fd().try_clone_to_owned()?);
    }
    Ok(command)
}

/// As the original was recorded, so that it is judged alike.
fn plan(manifest: &Manifest) -> Plan {
    let logs = || manifest.logs.iter().map(|log| &log.path);
    let named = logs().filter(|path| path.starts_with('/') && transcript_at(path).is_none());
    Plan {
        logs: named.map(|path| unescape_path(path)).collect(),
        otlp: logs().any(|path| path.starts_with("http://")),
        config: manifest.config.as_ref().map(|file| unescape_path(&file.path)).filter(|path| path.is_file()),
        no_output: manifest.no_output,
        record_model: true,
        checkpoints: Some(Scope::default()),
        ..Plan::default()
    }
}
