//! Changing a workspace in place, so that nothing is lost whatever happens.
//!
//! What would be overwritten is saved, and all new content is written aside, before the first path is touched. From then
//! on there are only renames and removals. The branch `pending` marks that stretch, so the next call can complete it.

mod plan;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use self::plan::{Plan, Step};
use super::trees::{Entries, are_alike, is_directory};
use super::write_out::set_mode;
use super::{Change, History, Item, Oid};
use crate::clock;

const STAGING: &str = ".deeds-staging";
const OWNER_MAY_ALL: u32 = 0o700;
const EDITS_LISTED: usize = 10;

/// The branches. `saved` has a commit for each change in place, with the trees that are named below.
pub(super) const SAVED: &str = "saved";
const PENDING: &str = "pending";
const PRESENT: &str = "present";
/// The touched paths before and after, and the checkpoint that the workspace stood at before and after.
const PARTS: [&str; 4] = ["before", "after", "from", "to"];

/// The checkpoints' trees that the workspace goes from and to, unless the change is of another kind.
type Journey = Option<(Oid, Oid)>;

#[derive(Default)]
pub struct Applied {
    /// Each `before` is what was really there.
    pub changes: Vec<Change>,
    /// Directories that should have gone, and hold something that no checkpoint has.
    pub kept: Vec<PathBuf>,
}

impl History {
    /// Unless forced, it refuses if a path is neither as `before` nor as `after`.
    pub fn apply(&self, workspace: &Path, changes: &[Change], force: bool) -> anyhow::Result<Applied> {
        let _lock = self.resume(workspace)?;
        self.carry_out(workspace, changes, force, None)
    }

    /// `end` is the state in which the run left the workspace, where it stands until the first of these calls.
    pub fn move_to(&self, workspace: &Path, end: Oid, target: Oid, force: bool) -> anyhow::Result<Applied> {
        let _lock = self.resume(workspace)?;
        let is_gone = workspace.read_dir().map_or(true, |mut entries| entries.next().is_none());
        let present = if is_gone { self.empty_tree()? } else { self.present()?.unwrap_or(end) };
        self.carry_out(workspace, &self.changes(present, target)?, force, Some((present, target)))
    }

    /// Takes back the latest change in place, which may be one of these.
    pub fn restore_saved(&self, workspace: &Path, force: bool) -> anyhow::Result<Applied> {
        let _lock = self.resume(workspace)?;
        let saved =
            self.reference(SAVED)?.context("nothing has been saved: no checkout or undo has changed the workspace")?;
        let (changes, journey) = self.saved(saved)?;
        let reversed =
            changes.into_iter().map(|Change { path, before, after }| Change { path, before: after, after: before });
        self.carry_out(workspace, &reversed.collect::<Vec<_>>(), force, journey.map(|(from, to)| (to, from)))
    }

    /// Waits for any other change to end, and completes one that was killed.
    fn resume(&self, workspace: &Path) -> anyhow::Result<std::fs::File> {
        let lock = std::fs::File::open(&self.directory)?;
        lock.lock()?;
        let _ = std::fs::remove_dir_all(workspace.join(STAGING));
        if let Some(pending) = self.reference(PENDING)? {
            let (changes, journey) = self.saved(pending)?;
            let mut plan = Plan::new(self, workspace, &changes)?;
            // What has been edited since the kill is left for the next plan to find.
            for (_, step) in plan.paths.iter_mut().filter(|(path, _)| plan.edited.contains(*path)) {
                step.wanted = step.found;
            }
            self.stage(&plan)?;
            self.switch(&plan, journey)?;
        }
        Ok(lock)
    }

    fn carry_out(&self, root: &Path, changes: &[Change], force: bool, journey: Journey) -> anyhow::Result<Applied> {
        let plan = Plan::new(self, root, changes)?;
        if !force && !plan.edited.is_empty() {
            let listed = plan.edited.iter().take(EDITS_LISTED).map(|path| format!("\n  {}", path.display()));
            let more = plan.edited.len().checked_sub(EDITS_LISTED + 1).map(|more| format!("\n  and {} more", more + 1));
            let listed: String = listed.chain(more).collect();
            bail!(
                "nothing was changed, because these have been edited since; --force saves and overwrites them:{listed}"
            );
        }
        if plan.paths.values().all(|step| are_alike(step.found, step.wanted)) {
            return self.set_present(journey).map(|()| Applied::default());
        }
        let (before, after) = (plan.tree(|step| step.found)?, plan.tree(|step| step.wanted)?);
        let trees = [Some(before), Some(after), journey.map(|it| it.0), journey.map(|it| it.1)];
        let parts: Entries =
            PARTS.iter().zip(trees).filter_map(|(name, tree)| Some((name.into(), Item::directory(tree?)))).collect();
        let saved = self.commit(self.write_tree(&parts)?, self.reference(SAVED)?, clock::now(), "A change in place")?;

        let prepared = self
            .stage(&plan)
            .and_then(|()| [SAVED, PENDING].iter().try_for_each(|it| self.set_reference(it, Some(saved))));
        prepared.inspect_err(|_| drop(std::fs::remove_dir_all(root.join(STAGING)))).context("nothing was changed")?;
        let kept = self.switch(&plan, journey)?;
        Ok(Applied { changes: self.changes(before, after)?, kept })
    }

    fn stage(&self, plan: &Plan<'_>) -> anyhow::Result<()> {
        let staging = plan.root.join(STAGING);
        let mut files = plan.paths.values().enumerate().filter_map(|(number, step)| Some((number, new_file(step)?)));
        let staged = std::fs::create_dir_all(&staging).map_err(Into::into).and_then(|()| {
            files.try_for_each(|(number, item)| self.write_item(item, &staging.join(number.to_string())))
        });
        staged.with_context(|| format!("cannot write to {}", plan.root.display()))
    }

    fn switch(&self, plan: &Plan<'_>, journey: Journey) -> anyhow::Result<Vec<PathBuf>> {
        let kept = rearrange(plan).context("the workspace is half changed; cure this, and run the command again")?;
        self.set_present(journey)?;
        self.set_reference(PENDING, None).map(|()| kept)
    }

    fn saved(&self, commit: Oid) -> anyhow::Result<(Vec<Change>, Journey)> {
        let parts = self.entries(Some(self.tree_in(commit)?))?;
        let [before, after, from, to] = PARTS.map(|name| parts.get(std::ffi::OsStr::new(name)).map(|part| part.oid));
        let (before, after) = before.zip(after).with_context(|| self.damaged(commit))?;
        Ok((self.changes(before, after)?, from.zip(to)))
    }

    fn present(&self) -> anyhow::Result<Option<Oid>> {
        self.reference(PRESENT)?.map(|commit| self.tree_in(commit)).transpose()
    }

    fn set_present(&self, journey: Journey) -> anyhow::Result<()> {
        let Some((_, tree)) = journey else { return Ok(()) };
        self.set_reference(PRESENT, Some(self.commit(tree, None, clock::now(), "Where the workspace stands")?))
    }
}

fn new_file(step: &Step) -> Option<Item> {
    step.wanted.filter(|_| !is_directory(step.wanted) && step.wanted != step.found)
}

/// Returns the directories that could not be removed.
fn rearrange(plan: &Plan<'_>) -> anyhow::Result<Vec<PathBuf>> {
    let (staging, mut kept) = (plan.root.join(STAGING), Vec::new());
    let steps: Vec<_> = plan.paths.iter().map(|(path, step)| (plan.root.join(path), *step)).collect();
    let at = |path: &Path| format!("cannot change {}", path.display());
    let is_closed = |item: &Item| item.tree().is_some() && item.mode & OWNER_MAY_ALL != OWNER_MAY_ALL;
    for (path, step) in &steps {
        step.found
            .filter(is_closed)
            .map(|found| set_mode(path, found.mode | OWNER_MAY_ALL))
            .transpose()
            .with_context(|| at(path))?;
    }
    for (path, Step { found, wanted }) in steps.iter().rev() {
        let goes = found.is_some() && (wanted.is_none() || is_directory(*found) != is_directory(*wanted));
        let remove = if is_directory(*found) { std::fs::remove_dir } else { std::fs::remove_file };
        match goes.then(|| remove(path)) {
            Some(Err(error)) if error.kind() == ErrorKind::DirectoryNotEmpty && wanted.is_none() => {
                kept.push(path.clone())
            }
            removed => drop(removed.transpose().with_context(|| at(path))?),
        }
    }
    for (number, (path, step)) in steps.iter().enumerate() {
        if new_file(step).is_some() {
            std::fs::rename(staging.join(number.to_string()), path).with_context(|| at(path))?;
        } else if is_directory(step.wanted) && !is_directory(step.found) {
            std::fs::create_dir(path).with_context(|| at(path))?;
        }
    }
    for (path, Step { found, wanted }) in steps.iter().rev().filter(|(_, step)| is_directory(step.wanted)) {
        let differs = |wanted: &Item| Some(*wanted) != *found || is_closed(wanted);
        wanted.filter(differs).map(|wanted| set_mode(path, wanted.mode)).transpose().with_context(|| at(path))?;
    }
    std::fs::remove_dir(&staging).with_context(|| at(&staging))?;
    Ok(kept)
}
