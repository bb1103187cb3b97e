//! Going back to a checkpoint, and saying what that does not take back.

use std::path::Path;

use anyhow::ensure;
use deeds_schema::{Checkpoint, Exec, File, FileOp, Net, NetOp, Origin, Protocol, Timestamp};
use indexmap::IndexSet;
use serde::Serialize;

use super::open_as_it_is;
use crate::config::conditions::{DNS_PORT, Peer};
use crate::config::{Config, Part};
use crate::control::history::{Applied, List, Steps, changed_by};
use crate::evidence::launch_of;
use crate::paths;
use crate::store::{JournalReader, Trace, seal};
use crate::text::{escape_os, shorten, unescape_path};

const COMMAND_LIMIT: usize = 100;
const VIRTUAL: [&str; 3] = ["/dev", "/proc", "/sys"];

pub struct Checkpoints {
    pub trace: Trace,
    steps: Steps,
}

/// What the run did after a checkpoint, and no checkpoint holds.
#[derive(Default, Serialize)]
pub struct Lasting {
    pub pushes: IndexSet<String>,
    /// Commands that made commits. The user's repository is never touched.
    pub commits: IndexSet<String>,
    /// Peers that a step sent something to.
    pub requests: IndexSet<String>,
    pub outside: IndexSet<String>,
    /// In the workspace: `.git` if it was deleted, and build output and large ignored files that were changed.
    pub left_out: IndexSet<String>,
}

impl std::ops::Deref for Checkpoints {
    type Target = Steps;

    fn deref(&self) -> &Steps {
        &self.steps
    }
}

impl Checkpoints {
    pub fn open(directory: &Path) -> anyhow::Result<Self> {
        let trace = open_as_it_is(directory)?;
        Ok(Self { steps: Steps::of(&trace)?, trace })
    }

    /// Puts the workspace itself at a checkpoint or, for None, back as it was before the last such change.
    pub fn check_out(&self, target: Option<&Checkpoint>, force: bool) -> anyhow::Result<Applied> {
        let is_live = JournalReader::is_live(&self.trace.origin)?;
        ensure!(!is_live, "the run is still going on; end it with `deeds stop`, or check out elsewhere with --to");
        let is_replay = self.trace.manifest.replay_of.is_some();
        ensure!(!is_replay, "this is a replay, which never touched the workspace; name another trace, or give --to");
        let is_a_strangers = self.trace.origin.join(seal::UNPACKED).exists();
        ensure!(!is_a_strangers, "this trace came from a pack, so its workspace is not yours; check out with --to");
        let workspace = unescape_path(&self.trace.manifest.workspace);
        match target {
            Some(target) => self.history.move_to(&workspace, self.tree_of(self.last())?, self.tree_of(target)?, force),
            None => self.history.restore_saved(&workspace, force),
        }
    }

    /// If the agent kept a log, its own housekeeping is left out.
    pub fn lasting_after(&self, time: Timestamp) -> anyhow::Result<Lasting> {
        let (manifest, mut lasting) = (&self.trace.manifest, Lasting::default());
        let config = Config::with(manifest.config.as_ref())?;
        let has_steps = self.at(1).is_ok() || manifest.logs.iter().any(|log| log.entries > 0);
        let counts = |ts, call_id: &Option<String>| ts > time && (call_id.is_some() || !has_steps);

        self.trace.for_each(|row: Exec| {
            if counts(row.ts, &row.call_id) && row.origin == Origin::Exec && row.exit_code == Some(0) {
                lasting.add_command(&row, config);
            }
        })?;
        self.trace.for_each(|row: Net| {
            let is_request = matches!(row.op, NetOp::Connect | NetOp::Send) && row.proto != Protocol::Unix;
            let peer =
                Peer::of(&row).filter(|peer| is_request && row.bytes_sent > 0 && peer.address.port() != DNS_PORT);
            lasting.requests.extend(peer.filter(|_| counts(row.ts, &row.call_id)).map(|peer| peer.to_string()));
        })?;
        let left_out = self.history.listed(List::LeftOut);
        let is_own =
            |path: &str| manifest.outputs.iter().chain(manifest.logs.iter().map(|log| &log.path)).any(|it| it == path);
        self.trace.for_each(|row: File| {
            if !counts(row.last_ts, &row.call_id) || row.errno != 0 || row.op == FileOp::Read || is_own(&row.path) {
                return;
            }
            for path in changed_by(&row, &manifest.workspace) {
                let is_repository = row.op == FileOp::Rmdir && path.ends_with(".git");
                let top = path.ancestors().find(|above| is_repository || left_out.contains(*above));
                lasting.left_out.extend(top.map(escape_os));
            }
            let names = std::iter::once(&row.path).chain(row.new_name());
            let is_elsewhere =
                |name: &&String| !VIRTUAL.iter().chain([&&*manifest.workspace]).any(|it| paths::is_within(name, it));
            lasting.outside.extend(names.filter(|_| row.exact).filter(is_elsewhere).cloned());
        })?;
        Ok(lasting)
    }
}

impl Lasting {
    pub fn extend(&mut self, more: Self) {
        self.pushes.extend(more.pushes);
        self.commits.extend(more.commits);
        self.requests.extend(more.requests);
        self.outside.extend(more.outside);
        self.left_out.extend(more.left_out);
    }

    fn add_command(&mut self, row: &Exec, config: &'static Config) {
        let launch = launch_of(row, config);
        let part = config.programs.parts().into_iter().find(|(_, patterns)| launch.fits_any(patterns));
        let list = match part.map(|(part, _)| part) {
            Some(Part::Push) => &mut self.pushes,
            Some(Part::Commit) => &mut self.commits,
            _ => return,
        };
        list.insert(shorten(&row.argv.join(" "), COMMAND_LIMIT));
    }
}
