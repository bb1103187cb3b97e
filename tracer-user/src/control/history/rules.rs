//! What a checkpoint leaves out: repositories' own directories, build output, and large files that git ignores.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{History, List};
use crate::config::FileKinds;

/// An ignored file up to this size may be a setting or a key that exists nowhere else.
const SMALL_BYTES: u64 = 1 << 20;
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Scope {
    /// All but ignored build output and large ignored files
    #[default]
    Sources,
    /// Those too
    All,
}

pub struct Rules {
    root: PathBuf,
    kinds: &'static FileKinds,
    scope: Scope,
    /// By directory.
    ignores: HashMap<PathBuf, Gitignore>,
    /// For good: what was let in later would seem to have been created then, and an undo would delete it.
    left_out: HashSet<PathBuf>,
    private: HashSet<PathBuf>,
}

impl Rules {
    pub fn new(root: &Path, kinds: &'static FileKinds, scope: Scope) -> Self {
        let (ignores, left_out, private) = Default::default();
        Self { root: root.into(), kinds, scope, ignores, left_out, private }
    }

    pub fn leave_out(&mut self, history: &History, path: &Path) -> anyhow::Result<()> {
        if self.left_out.insert(path.into()) { history.add_to(List::LeftOut, path) } else { Ok(()) }
    }

    pub fn is_left_out(&self, path: &Path) -> bool {
        is_left_out(path, &self.left_out)
    }

    /// Whether to keep something that is not kept yet. What is kept stays so.
    pub fn admit(&mut self, history: &History, path: &Path, metadata: &Metadata) -> anyhow::Result<bool> {
        if self.is_left_out(path) {
            return Ok(false);
        }
        if !self.is_ignored(path, metadata.is_dir()) {
            return Ok(true);
        }
        let is_bulk = if metadata.is_dir() { self.is_output(path) } else { metadata.len() > SMALL_BYTES };
        if is_bulk && self.scope == Scope::Sources {
            return self.leave_out(history, path).map(|()| false);
        }
        if !path.ancestors().any(|above| self.private.contains(above)) {
            self.private.insert(path.into());
            history.add_to(List::Private, path)?;
        }
        Ok(true)
    }

    pub fn forget_ignore_files(&mut self) {
        self.ignores.clear();
    }

    fn is_output(&self, directory: &Path) -> bool {
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        let is_named_so = self.kinds.is_output_directory(&name) || self.kinds.is_foreign_directory(&name);
        is_named_so || CACHE_MARKERS.iter().any(|marker| self.root.join(directory).join(marker).exists())
    }

    /// The nearest file with an opinion decides.
    fn is_ignored(&mut self, path: &Path, is_directory: bool) -> bool {
        let opinion = |directory: &Path| {
            let ignore = self.ignores.entry(directory.into()).or_insert_with(|| ignore_in(&self.root.join(directory)));
            let found = ignore.matched_path_or_any_parents(path.strip_prefix(directory).ok()?, is_directory);
            (!found.is_none()).then(|| found.is_ignore())
        };
        path.ancestors().skip(1).find_map(opinion).unwrap_or(false)
    }
}

pub fn is_left_out(path: &Path, left_out: &HashSet<PathBuf>) -> bool {
    path.iter().any(|name| name == ".git") || path.ancestors().any(|above| left_out.contains(above))
}

fn ignore_in(directory: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    let files = [".git/info/exclude", ".gitignore"].map(|name| directory.join(name));
    // As in git, a line that makes no sense is passed over.
    files.iter().filter(|file| file.is_file()).for_each(|file| drop(builder.add(file)));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
