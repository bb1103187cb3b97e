//! What some changes would come to in a workspace as it is now, and which of its paths have been edited since.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::control::history::trees::{are_alike, is_directory};
use crate::control::history::{Change, History, Item, Kind, Oid};

pub struct Plan<'a> {
    history: &'a History,
    pub root: &'a Path,
    empty: Oid,
    /// With every directory above each path. A directory's tree is always the empty one.
    pub paths: BTreeMap<PathBuf, Step>,
    pub edited: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub found: Option<Item>,
    pub wanted: Option<Item>,
}

impl<'a> Plan<'a> {
    /// What would be overwritten is in the store when this returns.
    pub fn new(history: &'a History, root: &'a Path, changes: &[Change]) -> anyhow::Result<Self> {
        let mut plan =
            Self { history, root, empty: history.empty_tree()?, paths: BTreeMap::new(), edited: BTreeSet::new() };
        let mut changes: Vec<_> = changes.iter().collect();
        changes.sort_by_key(|change| &change.path);
        changes.iter().try_for_each(|change| plan.add(change))?;
        let displaced = plan.paths.iter().filter(|(_, step)| is_directory(step.found) && step.wanted.is_some());
        let displaced: Vec<_> =
            displaced.filter(|(_, step)| !is_directory(step.wanted)).map(|it| it.0.clone()).collect();
        displaced.iter().try_for_each(|directory| plan.clear(directory))?;
        Ok(plan)
    }

    fn add(&mut self, Change { path, before, after }: &Change) -> anyhow::Result<()> {
        let above: Vec<_> = path.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty()).collect();
        for directory in above.into_iter().rev() {
            let step = self.step(directory)?;
            if after.is_some() && !is_directory(step.wanted) {
                self.edited.extend(step.found.filter(|_| !is_directory(step.found)).map(|_| directory.into()));
                self.paths.insert(directory.into(), Step { wanted: Some(Item::directory(self.empty)), ..step });
            }
        }
        let Step { found, .. } = self.step(path)?;
        // A kill can leave a path as it was, as it should be, or between a directory and a file.
        let is_expected =
            |state: &Option<Item>| are_alike(found, *state) || is_directory(found) && is_directory(*state);
        let is_between = found.is_none() && is_directory(*before) != is_directory(*after);
        if !is_expected(before) && !is_expected(after) && !is_between {
            self.edited.insert(path.clone());
        }
        let wanted = after.map(|item| Item { oid: item.tree().map_or(item.oid, |_| self.empty), ..item });
        self.paths.insert(path.clone(), Step { found, wanted });
        Ok(())
    }

    /// A file is to take a directory's place, so whatever else that holds would be lost.
    fn clear(&mut self, directory: &Path) -> anyhow::Result<()> {
        for entry in self.root.join(directory).read_dir()? {
            let path = directory.join(entry?.file_name());
            self.edited.extend((!self.paths.contains_key(&path)).then(|| path.clone()));
            let step = self.step(&path)?;
            self.paths.insert(path.clone(), Step { wanted: None, ..step });
            if is_directory(step.found) {
                self.clear(&path)?;
            }
        }
        Ok(())
    }

    /// The steps above it must be known. Nothing is looked for behind a symbolic link.
    fn step(&mut self, path: &Path) -> anyhow::Result<Step> {
        if let Some(&step) = self.paths.get(path) {
            return Ok(step);
        }
        let is_reachable =
            path.parent().and_then(|it| self.paths.get(it)).is_none_or(|above| is_directory(above.found));
        let found = if is_reachable { self.look(&self.root.join(path))? } else { None };
        Ok(*self.paths.entry(path.into()).or_insert(Step { found, wanted: found }))
    }

    fn look(&self, path: &Path) -> anyhow::Result<Option<Item>> {
        let item = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => Err(error),
            Ok(found) if found.is_dir() => {
                Ok(Item { kind: Kind::Directory, mode: found.mode() & 0o7777, oid: self.empty })
            }
            Ok(found) => self.history.store_file(path, &found)?,
        };
        item.map(Some).with_context(|| format!("cannot save {}, so nothing was changed", path.display()))
    }

    /// A tree of only these paths.
    pub fn tree(&self, side: impl Fn(&Step) -> Option<Item>) -> anyhow::Result<Oid> {
        self.history.edit(self.empty, self.paths.iter().map(|(path, step)| (path.clone(), side(step))))
    }
}
