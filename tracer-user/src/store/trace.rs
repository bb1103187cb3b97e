//! A finished trace: its manifest, and access to its tables.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use deeds_schema::{
    Digest, Entry, Exec, FORMAT_VERSION, File, Finding, JudgedClaim, Manifest, Net, Output, Step, SyscallTotal, Table,
    Totals,
};
use serde::Deserialize;
use tempfile::TempDir;

use super::tables;

pub const MANIFEST: &str = "manifest.json";

pub struct Trace {
    pub manifest: Manifest,
    /// The trace's directory, even if its tables are elsewhere.
    pub origin: PathBuf,
    directory: PathBuf,
    /// Holds the tables of a trace that could not be finished in place.
    _snapshot: Option<TempDir>,
}

impl Trace {
    /// Fails if any table is missing or damaged, whether or not the caller would read it.
    pub fn open(directory: &Path) -> anyhow::Result<Self> {
        let trace = Self::unchecked(directory, read_manifest(directory)?);
        let counts = [
            tables::count::<Exec>,
            tables::count::<File>,
            tables::count::<Net>,
            tables::count::<Output>,
            tables::count::<SyscallTotal>,
            tables::count::<Entry>,
            tables::count::<Step>,
            tables::count::<Digest>,
            tables::count::<JudgedClaim>,
            tables::count::<Finding>,
        ];
        counts.iter().try_for_each(|count| count(directory).map(drop))?;
        Ok(trace)
    }

    /// Notices only a table that is missing or cut short, and is fast enough for a thousand traces.
    pub fn open_quickly(directory: &Path) -> anyhow::Result<Self> {
        let trace = Self::unchecked(directory, read_manifest(directory)?);
        tables::check_ends(directory).map(|()| trace)
    }

    /// A trace whose tables are still being written.
    pub fn unchecked(directory: &Path, manifest: Manifest) -> Self {
        Self { manifest, origin: directory.to_owned(), directory: directory.to_owned(), _snapshot: None }
    }

    pub fn snapshot(directory: TempDir, origin: &Path) -> anyhow::Result<Self> {
        let trace = Self::open(directory.path())?;
        Ok(Self { _snapshot: Some(directory), origin: origin.to_owned(), ..trace })
    }

    /// False for one that is live, or could not be finished where it is.
    pub fn is_in_place(&self) -> bool {
        self.directory == self.origin
    }

    /// Whether another program can open every table.
    pub fn check_footers(&self) -> anyhow::Result<()> {
        tables::check_footers(&self.directory)
    }

    /// Whether it can also read them, which takes far longer to find out.
    pub fn check_rows(&self) -> anyhow::Result<()> {
        tables::check_rows(&self.directory)
    }

    /// For copying a table as it is.
    pub fn table_file(&self, table: &str) -> PathBuf {
        tables::path_named(&self.directory, table)
    }

    pub fn iter<T: Table>(&self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<T>> + use<T>> {
        tables::read(&self.directory)
    }

    /// Removes a table of a trace that is being finished, and gives its rows.
    pub fn take<T: Table>(&self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<T>> + use<T>> {
        tables::take(&self.directory)
    }

    pub fn for_each<T: Table>(&self, mut visit: impl FnMut(T)) -> anyhow::Result<()> {
        self.iter()?.try_for_each(|row| row.map(&mut visit))
    }

    pub fn manifest_sha256(&self) -> anyhow::Result<String> {
        let path = self.origin.join(MANIFEST);
        let json = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(crate::text::sha256(json))
    }

    pub fn totals(&self) -> anyhow::Result<Totals> {
        self.rows()?.pop().with_context(|| format!("{} is damaged: it has no totals", self.directory.display()))
    }

    pub fn rows<T: Table>(&self) -> anyhow::Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(|row| rows.push(row))?;
        Ok(rows)
    }
}

pub fn checkpoints_in(trace: &Path) -> PathBuf {
    trace.join("checkpoints")
}

pub fn read_manifest(directory: &Path) -> anyhow::Result<Manifest> {
    let path = directory.join(MANIFEST);
    let json = std::fs::read(&path)
        .with_context(|| format!("cannot read {}; `deeds list` shows the traces that exist", path.display()))?;
    parse_manifest(&json, &path)
}

/// For a trace that is only passing, and so has no seal.
pub fn write_manifest(directory: &Path, manifest: &Manifest) -> anyhow::Result<()> {
    super::replace_privately(&directory.join(MANIFEST), (serde_json::to_string_pretty(manifest)? + "\n").as_bytes())
}

/// Every file of a trace, with no rows.
pub fn write_empty_trace(directory: &Path) -> anyhow::Result<()> {
    tables::write_empty_tables(directory).and_then(|()| write_manifest(directory, &Manifest::default()))
}

pub(super) fn parse_manifest(json: &[u8], path: &Path) -> anyhow::Result<Manifest> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u32,
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let damaged = || format!("{} is damaged; restore it from a copy, or record the run again", path.display());
    let Version { format_version } = serde_json::from_slice(json).with_context(damaged)?;
    ensure!(
        format_version <= FORMAT_VERSION,
        "{} is in format {format_version}, and this deeds reads up to {FORMAT_VERSION}; upgrade deeds",
        path.display()
    );
    serde_json::from_slice(json).with_context(damaged)
}

pub(super) fn exists_in(directory: &Path) -> bool {
    directory.join(MANIFEST).exists()
}
