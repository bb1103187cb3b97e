//! Which files a seal covers, and their digests.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use deeds_schema::{Manifest, TABLES};

use crate::disk;
use crate::store::replace_privately;
use crate::text::escape_os;

/// The digests of the checkpoints' objects, which can be too many for the manifest. It is as `sha256sum` writes it.
pub(super) const OBJECT_LIST: &str = "checkpoints/objects.sha256";
const OBJECTS: &str = "checkpoints/objects/";
/// Marks a trace that came out of a pack.
pub const UNPACKED: &str = "unpacked";
const LATER_BRANCHES: [&str; 3] = ["saved", "pending", "present"];

pub(super) fn digests(directory: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let is_a_table =
        |name: &str| name.strip_suffix(".parquet").is_some_and(|name| TABLES.iter().any(|table| table.name == name));
    let is_covered = |name: &String| {
        is_a_table(name)
            || name == ".gitignore"
            || name.starts_with("checkpoints/") && (is_object(name) || !is_later_state(name))
    };
    let digest = |name: String| {
        Ok((name.clone(), digest_of(&directory.join(&name)).with_context(|| format!("cannot read {name}"))?))
    };
    let all = listing(directory).into_iter().filter(is_covered).map(digest).collect::<anyhow::Result<Vec<_>>>()?;
    let (objects, mut files): (BTreeMap<_, _>, BTreeMap<_, _>) = all.into_iter().partition(|(name, _)| is_object(name));
    if !objects.is_empty() {
        let list: String = objects.iter().map(|(name, digest)| format!("{digest}  {name}\n")).collect();
        replace_privately(&directory.join(OBJECT_LIST), list.as_bytes())?;
        files.insert(OBJECT_LIST.into(), super::sha256(list.as_bytes()));
    }
    Ok(files)
}

/// Each with its digest. The objects are left out unless their list is as the manifest says.
pub fn sealed_files(directory: &Path, manifest: &Manifest) -> BTreeMap<String, String> {
    let list = std::fs::read_to_string(directory.join(OBJECT_LIST)).unwrap_or_default();
    let is_whole = manifest.files.get(OBJECT_LIST) == Some(&super::sha256(list.as_bytes()));
    let objects = list.lines().filter(|_| is_whole).filter_map(|line| line.split_once("  "));
    objects.map(|(digest, name)| (name.into(), digest.into())).chain(manifest.files.clone()).collect()
}

pub(super) fn digest_of(path: &Path) -> std::io::Result<String> {
    disk::sha256(disk::open_unless_link(path)?)
}

/// All that is in a trace and is no directory, relative to it. Links are not followed.
pub(super) fn listing(directory: &Path) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(directory).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.depth() > 0 && !entry.file_type().is_some_and(|kind| kind.is_dir()));
    files.filter_map(|entry| entry.path().strip_prefix(directory).ok().map(escape_os)).collect()
}

/// What `checkout`, `undo`, `merge` and `import` add. An object is named by its content, so a new one changes nothing.
pub(super) fn is_later_state(name: &str) -> bool {
    let Some(inside) = name.strip_prefix("checkpoints/") else { return name == UNPACKED };
    is_object(name)
        || inside.strip_prefix("refs/heads/").is_some_and(|branch| LATER_BRANCHES.contains(&branch))
        || inside.trim_start_matches("objects/").starts_with(".tmp")
}

fn is_object(name: &str) -> bool {
    let parts = name.strip_prefix(OBJECTS).and_then(|name| name.split_once('/'));
    parts.is_some_and(|(head, tail)| {
        (head.len(), tail.len()) == (2, 38) && [head, tail].concat().bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}
