//! What to record and where, checked before anything is started.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use deeds_schema::{ConfigFile, FORMAT_VERSION, Manifest};

use super::model::StandIn;
use super::{links, workspace};
use crate::capture::{self, Request, Root};
use crate::config::Config;
use crate::config::conditions::Anchors;
use crate::control::history::Scope;
use crate::store::{self, NewTrace};
use crate::text::{escape_os, unescape_path};
use crate::{clock, config, disk};

#[derive(Default)]
pub struct Plan {
    pub out: Option<PathBuf>,
    pub logs: Vec<PathBuf>,
    pub cgroup: Option<PathBuf>,
    pub syscalls: Vec<String>,
    pub no_output: bool,
    /// Whether to receive the OpenTelemetry traces of a command that is started.
    pub otlp: bool,
    /// Whether to keep its model's traffic.
    pub record_model: bool,
    /// The session that is replayed, and what answers in its model's place.
    pub replay: Option<(String, Arc<dyn StandIn>)>,
    /// Whether to start it under the guard.
    pub guard: bool,
    pub checkpoints: Option<Scope>,
    /// In place of the nearest `deeds.toml`.
    pub config: Option<PathBuf>,
    pub contract: Option<ConfigFile>,
}

impl Plan {
    pub(super) fn check(&self, root: Root) -> anyhow::Result<(NewTrace, Request)> {
        for log in &self.logs {
            let is_usable = log.metadata().map_or(true, |metadata| metadata.is_file());
            ensure!(is_usable, "{} is not a regular file; give --log the file that the agent writes", log.display());
        }
        let cgroup = self.cgroup.as_deref().map(capture::cgroup_id).transpose()?;
        let place = NewTrace::plan(self.out.as_deref())?;
        let request = Request { syscalls: self.syscalls.clone(), root, cgroup, secret: place.secret.clone() };
        Ok((place, request))
    }

    /// The trace and the logs, as the kernel would name them.
    pub(super) fn own_files(&self, place: &NewTrace) -> Vec<String> {
        self.logs.iter().chain([&place.directory]).filter_map(|path| resolved(path)).collect()
    }

    /// An error if the `deeds.toml` that applies in `cwd` cannot be used.
    pub(super) fn manifest(
        &self,
        place: &NewTrace,
        command: Vec<String>,
        cwd: &Path,
        socket: Option<&Path>,
    ) -> anyhow::Result<Manifest> {
        let config = match &self.config {
            Some(path) => Some(config::read(path)?),
            None => config::find(cwd, workspace::root_around(cwd))?,
        };
        let (store, rules) = (store::home().ok(), config.as_ref().map(|file| unescape_path(&file.path)));
        let approvals = store::approvals().ok();
        let own_files = [Some(&*place.directory), store.as_deref(), approvals.as_deref(), socket, rules.as_deref()];
        let outputs = [1, 2].map(|stream| Path::new("/proc/self/fd").join(stream.to_string()));
        let mut manifest = Manifest {
            own_files: own_files.into_iter().flatten().filter_map(resolved).collect(),
            outputs: outputs.iter().filter(|stream| stream.is_file()).filter_map(|stream| resolved(stream)).collect(),
            temporary: std::env::var_os("TMPDIR").and_then(|path| Path::new(&path).canonicalize().ok()).map(escape_os),
            socket: socket.map(escape_os),
            guarded: self.guard,
            model_recorded: self.record_model,
            replay_of: self.replay.as_ref().map(|(session, _)| session.clone()),
            config,
            contract: self.contract.clone(),
            format_version: FORMAT_VERSION,
            session_id: place.session_id.clone(),
            command,
            cwd: escape_os(cwd),
            workspace: escape_os(workspace::root_around(cwd)),
            home: std::env::home_dir().and_then(|home| home.canonicalize().ok()).map(escape_os),
            deeds_version: env!("CARGO_PKG_VERSION").into(),
            kernel: capture::release(),
            start_ts: clock::now(),
            cgroup: self.cgroup.as_ref().and_then(|path| path.canonicalize().ok()).map(escape_os),
            no_output: self.no_output,
            ..Manifest::default()
        };
        // A replay's fork only seems to be where the workspace is.
        if self.replay.is_none() {
            super::fork::enrol(&mut manifest, &place.directory)?;
        }
        manifest.links = links::behind_rules(Config::with(manifest.config.as_ref())?, &Anchors::of(&manifest));
        Ok(manifest)
    }
}

fn resolved(path: &Path) -> Option<String> {
    disk::resolve(path).ok().map(escape_os)
}
