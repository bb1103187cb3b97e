//! How two trees differ, line by line.

use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use super::{Change, History, Item, List, Oid, unless_directory};
use crate::text::escape_os;

const TEXT_LIMIT_BYTES: u64 = 4 << 20;
/// After this a coarser difference is given, which is still right.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct FilePatch {
    /// Relative to the workspace.
    pub path: String,
    /// As git writes them. Null where there is no file.
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    /// In the unified format, from the first `@@` on.
    pub hunks: String,
    /// Why there are none although the content differs: `binary`, `large`, `ignored`, or `many` past a limit on files.
    pub withheld: Option<&'static str>,
}

impl History {
    /// Directories are left out. Only the first `limit` files have their hunks.
    pub fn patch(&self, from: Oid, to: Oid, limit: usize) -> anyhow::Result<Vec<FilePatch>> {
        let (private, mut patches) = (self.listed(List::Private), Vec::new());
        for Change { path, before, after } in self.changes(from, to)? {
            let [before, after] = [before, after].map(unless_directory);
            let hunks = match (before.map(|item| item.oid), after.map(|item| item.oid)) {
                (None, None) => continue,
                (old, new) if old == new => Ok(String::new()),
                _ if path.ancestors().any(|above| private.contains(above)) => Err("ignored"),
                _ if patches.len() >= limit => Err("many"),
                (old, new) => self.hunks(old, new)?,
            };
            let [old_mode, new_mode] =
                [before, after].map(|item| item.map(Item::git_mode).map(|mode| format!("{mode:o}")));
            let withheld = hunks.as_ref().err().copied();
            patches.push(FilePatch {
                path: escape_os(path),
                old_mode,
                new_mode,
                hunks: hunks.unwrap_or_default(),
                withheld,
            });
        }
        Ok(patches)
    }

    fn hunks(&self, old: Option<Oid>, new: Option<Oid>) -> anyhow::Result<Result<String, &'static str>> {
        let text = |blob: Option<Oid>| {
            anyhow::Ok(match blob {
                None => Ok(String::new()),
                Some(blob) if self.size_of(blob)? > TEXT_LIMIT_BYTES => Err("large"),
                Some(blob) => {
                    String::from_utf8(self.read(blob)?).ok().filter(|text| !text.contains('\0')).ok_or("binary")
                }
            })
        };
        let (old, new) = (text(old)?, text(new)?);
        Ok(old.and_then(|old| {
            Ok(TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new?).unified_diff().to_string())
        }))
    }
}
