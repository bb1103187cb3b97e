//! Comparing a trace with its seal.

use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::bail;
use deeds_schema::Manifest;
use serde::Serialize;

use super::files::{digest_of, is_later_state, listing, sealed_files};
use super::{FILE_NAME, MANIFEST, Seal, Statement, sha256};
use crate::keys::PublicKey;
use crate::paths;
use crate::store::trace::parse_manifest;
use crate::text::unescape_path;

const NAMED_IN_AN_ERROR: usize = 3;

#[derive(Default)]
pub struct Inspection {
    /// None if it is missing, or is not the one that was sealed.
    pub manifest: Option<Manifest>,
    pub statement: Option<Statement>,
    /// The key whose signature holds. Whether to trust it is another question.
    pub key: Option<PublicKey>,
    pub alterations: Vec<Alteration>,
    pub files_checked: usize,
}

#[derive(Serialize)]
pub struct Alteration {
    pub file: String,
    pub how: How,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Changed,
    Removed,
    Added,
}

impl Inspection {
    /// An error if it is no finished trace at all, or is in a newer format.
    pub fn of(directory: &Path) -> anyhow::Result<Self> {
        let mut found = Self::default();
        let [seal, manifest] = [FILE_NAME, MANIFEST].map(|name| read(&directory.join(name)));
        match seal.as_ref().map(|bytes| Seal::read(bytes)) {
            Ok(Some((statement, key))) => (found.statement, found.key) = (Some(statement), key),
            Ok(None) | Err(How::Changed) => found.note(FILE_NAME, How::Changed),
            Err(_) => {}
        }
        let manifest = match (manifest, &found.statement) {
            (Ok(bytes), Some(statement)) if sha256(&bytes) != statement.manifest_sha256 => Err(How::Changed),
            (Ok(bytes), _) => Ok(parse_manifest(&bytes, &directory.join(MANIFEST))?),
            (Err(_), _) if seal.is_err() => Ok(crate::store::read_manifest(directory)?),
            (Err(how), _) => Err(how),
        };
        match manifest {
            Ok(manifest) => found.compare(directory, manifest, matches!(seal, Err(How::Removed))),
            Err(how) => found.note(MANIFEST, how),
        }
        Ok(found)
    }

    pub fn ensure_intact(&self, directory: &Path) -> anyhow::Result<()> {
        let named: Vec<_> = self.alterations.iter().take(NAMED_IN_AN_ERROR).map(Alteration::to_string).collect();
        if !named.is_empty() {
            let more = if self.alterations.len() > named.len() { ", and `deeds seal check` names more" } else { "" };
            bail!(
                "{} has been altered or damaged: {}{more}; restore it from a copy",
                directory.display(),
                named.join(", ")
            );
        }
        Ok(())
    }

    fn compare(&mut self, directory: &Path, manifest: Manifest, lacks_seal: bool) {
        let is_older_than_seals = manifest.files.is_empty() && !manifest.sealed && lacks_seal;
        if !is_older_than_seals {
            let is_miscast = self
                .statement
                .as_ref()
                .is_some_and(|it| it.session != manifest.session_id || manifest.sealed != self.key.is_some());
            match (lacks_seal, is_miscast) {
                (true, _) => self.note(FILE_NAME, How::Removed),
                (_, true) => self.note(FILE_NAME, How::Changed),
                _ => {}
            }
            self.compare_files(directory, &manifest);
        }
        self.manifest = Some(manifest);
    }

    fn compare_files(&mut self, directory: &Path, manifest: &Manifest) {
        let (sealed, mut present) = (sealed_files(directory, manifest), listing(directory));
        present.sort();
        self.files_checked = sealed.len() + 2;
        for (name, digest) in &sealed {
            // Only what the listing has is opened, so a name in a stranger's manifest leads nowhere else.
            match present.binary_search(name).map(|_| digest_of(&directory.join(unescape_path(name)))) {
                Ok(Ok(found)) if found == *digest => {}
                Ok(_) => self.note(name, How::Changed),
                Err(_) => self.note(name, How::Removed),
            }
        }
        // The user may have put the agent's log, its output or its whole workspace in the same directory.
        let theirs =
            manifest.outputs.iter().chain(manifest.logs.iter().map(|log| &log.path)).chain([&manifest.workspace]);
        let theirs: Vec<_> = theirs.filter_map(|path| paths::relative_to(path, manifest.own_files.first()?)).collect();
        let is_expected = |name: &String| {
            let is_theirs = theirs.iter().any(|top| top.is_empty() || paths::is_within(name, top));
            sealed.contains_key(name) || [FILE_NAME, MANIFEST].contains(&&**name) || is_later_state(name) || is_theirs
        };
        present.iter().filter(|name| !is_expected(name)).for_each(|name| self.note(name, How::Added));
    }

    fn note(&mut self, file: &str, how: How) {
        self.alterations.push(Alteration { file: file.into(), how });
    }
}

impl std::fmt::Display for Alteration {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} was ", self.file).and_then(|()| self.how.serialize(formatter))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, How> {
    let mut bytes = Vec::new();
    match crate::disk::open_regular(path).and_then(|mut file| file.read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(How::Removed),
        read => read.map(|_| bytes).map_err(|_| How::Changed),
    }
}
