//! Kernel rows → facts: which tests, builds and checks ran and how they ended, and what became of each file and ref.
//! No I/O.
//!
//! Every fact keeps its time, so the same evidence answers for any moment of a run, finished or not.

mod changes;
mod content;
mod digests;
mod git;
mod handoffs;
mod identity;
mod processes;
mod run;
mod selection;
mod summary;
mod test_files;
mod test_runs;
mod tool_runs;
mod typed;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};

use deeds_schema::{Digest, Exec, File, FileOp, Net, Output};
use serde::{Deserialize, Serialize};

pub use self::changes::{Change, Changes, Effect};
pub use self::content::{Content, Likeness};
use self::digests::Digests;
pub use self::git::{Git, GitEffects, RefMove};
pub use self::handoffs::Handoff;
pub use self::identity::{Program, Role, launch_of};
pub use self::processes::{Process, Processes};
pub use self::run::{Outcome, Run};
pub use self::test_files::TestFiles;
pub use self::test_runs::{Coverage, Sham, Sign, TestRun};
pub use self::tool_runs::ToolRun;
pub use self::workspace::Workspace;
use crate::config::{Config, Job};
use crate::paths;

/// A row that a verdict rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub table: String,
    pub seq: i64,
}

impl Citation {
    pub fn of<T: deeds_schema::Table>(seq: i64) -> Self {
        Self { table: T::NAME.into(), seq }
    }
}

/// Feed it each table in order, and an image before its other rows.
pub struct Evidence {
    pub config: &'static Config,
    pub workspace: Workspace,
    pub processes: Processes,
    pub changes: Changes,
    /// The making and removing of directories.
    pub directories: Changes,
    pub git: Git,
    /// What was made directly inside a directory where package managers keep packages.
    pub packages: BTreeSet<String>,
    /// By `seq`.
    pub net: BTreeMap<i64, Net>,
    /// False if the recording was told to keep none.
    pub has_output: bool,
    digests: Digests,
    /// By call, the text of those that might cut tests short.
    suspect_calls: BTreeMap<String, String>,
}

impl Evidence {
    pub fn new(config: &'static Config, workspace: String) -> Self {
        let workspace = Workspace::new(workspace, &config.files);
        let (processes, changes, directories, git, packages, net, digests, suspect_calls) = Default::default();
        Self {
            config,
            workspace,
            processes,
            changes,
            directories,
            git,
            packages,
            net,
            has_output: true,
            digests,
            suspect_calls,
        }
    }

    /// Feeding a row again updates it.
    pub fn exec(&mut self, row: Exec) {
        self.processes.add(row, |row| identity::identify(row, self.config, &self.workspace.root));
    }

    /// Feeding a row again updates it.
    pub fn net(&mut self, row: Net) {
        self.net.insert(row.seq, row);
    }

    pub fn file(&mut self, row: File) {
        match row.op {
            FileOp::Read if row.errno != 0 => {}
            FileOp::Read => {
                self.processes.add_read(row.exec_id, &row.path, &self.config.files);
                if paths::is_within(&row.path, &self.workspace.root) {
                    self.changes.add_read(row.path);
                }
            }
            FileOp::Mkdir | FileOp::Rmdir => {
                self.notice_package(&row.path);
                self.directories.add(row);
            }
            _ => {
                let made = row.new_name().unwrap_or(&row.path);
                if row.errno == 0 {
                    self.workspace.notice(made);
                    self.notice_package(made);
                }
                self.git.add(&row, &self.processes, &self.config.files);
                self.changes.add(row);
            }
        }
    }

    fn notice_package(&mut self, path: &str) {
        // A package with a scope lies one level further down.
        let holder = paths::ancestors(path).skip(1).map(paths::file_name).find(|name| !name.starts_with('@'));
        if holder.is_some_and(|name| self.config.files.package_directories.matches(name)) {
            self.packages.insert(path.into());
        }
    }

    pub fn may_hold_tests(&self) -> bool {
        self.processes.notable().any(|it| matches!(it.role, Role::Runner { .. }) || it.wraps(Job::Test))
    }

    pub fn output(&mut self, row: Output) {
        self.processes.add_output(row);
    }

    pub fn digest(&mut self, row: Digest) {
        self.digests.add(row);
    }

    /// In the order in which they began.
    pub fn test_runs<'a>(&'a self, test_files: &TestFiles<'a>) -> Vec<TestRun<'a>> {
        test_runs::find(self, test_files)
    }

    /// In the order in which they began.
    pub fn tool_runs<'a>(&'a self, test_runs: &[TestRun<'a>]) -> Vec<ToolRun<'a>> {
        tool_runs::find(self, test_runs)
    }
}
