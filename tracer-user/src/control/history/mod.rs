//! The states of a workspace, in a bare git repository of the trace's own. docs/checkpoints.md gives the format.
//!
//! A state is a tree, and trees share what did not change, so all here costs in proportion to what did.

mod in_place;
mod objects;
mod patch;
mod redact;
mod rules;
mod scan;
mod settle;
mod steps;
#[cfg(test)]
mod tests;
mod trees;
mod write_out;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use deeds_schema::Timestamp;

pub use self::in_place::Applied;
use self::objects::ObjectKind;
pub use self::objects::Oid;
pub use self::patch::FilePatch;
pub use self::rules::Scope;
pub use self::scan::{Dirty, Scanner};
pub use self::settle::{DOUBTS_LISTED, Settler, changed_by};
pub use self::steps::Steps;
pub use self::trees::{Change, Item, Kind, are_alike, is_directory, unless_directory};
use crate::store::checkpoints_in;
use crate::text::{escape_os, unescape_path};

#[derive(Clone)]
pub struct History {
    directory: PathBuf,
    /// Whether the recording is over, and with it the lists, which are about its own checkpoints.
    is_sealed: bool,
}

/// Paths that are noted beside the objects, relative to the workspace.
#[derive(Clone, Copy)]
pub enum List {
    /// Kept although git ignores them, so that no patch may show them.
    Private,
    LeftOut,
}

impl History {
    pub fn create(trace: &Path) -> anyhow::Result<Self> {
        let directory = checkpoints_in(trace);
        let create = || {
            std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).create(&directory)?;
            ["objects", "refs/heads"].iter().try_for_each(|name| std::fs::create_dir_all(directory.join(name)))?;
            std::fs::write(directory.join("HEAD"), "ref: refs/heads/main\n")?;
            // git's own clean-up would pack the objects, which deeds does not read.
            std::fs::write(directory.join("config"), "[core]\n\tbare = true\n[gc]\n\tauto = 0\n")
        };
        create().with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self { directory, is_sealed: false })
    }

    pub fn open(trace: &Path) -> anyhow::Result<Self> {
        let directory = checkpoints_in(trace);
        ensure!(directory.is_dir(), "{} has no checkpoints; record with `deeds run --checkpoints`", trace.display());
        Ok(Self { directory, is_sealed: true })
    }

    /// The same arguments give the same commit.
    fn commit(&self, tree: Oid, parent: Option<Oid>, time: Timestamp, message: &str) -> anyhow::Result<Oid> {
        let parent = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let who = format!("deeds <> {} +0000", time.0.max(0) / 1_000_000);
        let text = format!("tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{}\n", message.replace('\0', ""));
        self.write(ObjectKind::Commit, text.as_bytes())
    }

    fn tree_in(&self, commit: Oid) -> anyhow::Result<Oid> {
        let text = self.read(commit)?;
        let hex = text.strip_prefix(b"tree ").and_then(|rest| str::from_utf8(rest.get(..40)?).ok());
        hex.unwrap_or_default().parse().with_context(|| self.damaged(commit))
    }

    fn reference(&self, name: &str) -> anyhow::Result<Option<Oid>> {
        let path = self.directory.join("refs/heads").join(name);
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text?.trim().parse().map(Some).with_context(|| format!("{} is damaged", path.display())),
        }
    }

    fn set_reference(&self, name: &str, commit: Option<Oid>) -> anyhow::Result<()> {
        let path = self.directory.join("refs/heads").join(name);
        let set = || {
            let Some(commit) = commit else { return std::fs::remove_file(&path) };
            let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
            writeln!(file, "{commit}")?;
            Ok(file.persist(&path).map(drop)?)
        };
        set().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn listed(&self, list: List) -> foldhash::HashSet<PathBuf> {
        let text = std::fs::read_to_string(self.list_file(list)).unwrap_or_default();
        text.split_terminator('\0').map(unescape_path).collect()
    }

    fn add_to(&self, list: List, path: &Path) -> anyhow::Result<()> {
        if self.is_sealed {
            return Ok(());
        }
        let file = std::fs::File::options().create(true).append(true).open(self.list_file(list));
        file.and_then(|mut file| file.write_all((escape_os(path) + "\0").as_bytes())).with_context(|| self.unwritable())
    }

    /// Whether a checkout, an undo or a merge has saved what it overwrote.
    pub fn has_saved_work(&self) -> bool {
        self.reference(in_place::SAVED).is_ok_and(|saved| saved.is_some())
    }

    fn list_file(&self, list: List) -> PathBuf {
        self.directory.join(match list {
            List::Private => "private",
            List::LeftOut => "left-out",
        })
    }

    fn damaged(&self, object: Oid) -> String {
        format!("object {object} in {} is missing or damaged; restore the trace from a copy", self.directory.display())
    }

    fn unwritable(&self) -> String {
        format!("cannot write to {}", self.directory.display())
    }
}
