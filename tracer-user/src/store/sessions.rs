//! Where traces live: making room for a new one, and finding one by what the user calls it.

use std::fs::{DirBuilder, Permissions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use deeds_schema::Manifest;

use super::{Journal, JournalReader, JournalState, journal, read_manifest, trace};
use crate::text::{escape_os, unescape_path};

const IGNORE_FILE: &str = ".gitignore";

/// The directory that holds one directory for each session.
pub fn home() -> anyhow::Result<PathBuf> {
    data_directory("sessions")
}

/// The directory that holds a file for each workflow that this user has approved.
pub fn approvals() -> anyhow::Result<PathBuf> {
    data_directory("approvals")
}

pub fn data_directory(name: &str) -> anyhow::Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = variable("XDG_DATA_HOME").filter(|path| path.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let home = variable("DEEDS_HOME").or_else(|| Some(data?.join("deeds")));
    Ok(home.context("there is no home directory to keep traces in; set DEEDS_HOME")?.join(name))
}

/// 64 random bits, in hexadecimal.
pub fn random_id() -> std::io::Result<String> {
    let mut random = [0; 8];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut random)?;
    Ok(format!("{:016x}", u64::from_ne_bytes(random)))
}

/// A place for a trace, checked but not yet touched.
pub struct NewTrace {
    pub session_id: String,
    pub directory: PathBuf,
    /// What the id is the hash of. It is told to the drain, and never kept.
    pub secret: String,
}

impl NewTrace {
    pub fn plan(out: Option<&Path>) -> anyhow::Result<Self> {
        let secret = random_id()? + &random_id()?;
        let session_id = super::seal::session_id(&secret);
        let directory =
            std::path::absolute(out.map_or_else(|| anyhow::Ok(home()?.join(&session_id)), |out| Ok(out.into()))?)?;
        match directory.read_dir() {
            Ok(mut entries) => {
                ensure!(
                    entries.next().is_none(),
                    "{} is not empty; give --out a new or empty directory",
                    directory.display()
                );
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                bail!("cannot use {} for the trace: {error}; give --out a new or empty directory", directory.display())
            }
        }
        Ok(Self { session_id, directory, secret })
    }

    pub fn create(&self, manifest: &Manifest) -> anyhow::Result<Journal> {
        self.create_with(|directory| {
            // Or the agent's `git add` would publish the trace, and its `git stash -u` remove it.
            if directory.canonicalize()?.starts_with(unescape_path(&manifest.workspace)) {
                std::fs::write(directory.join(IGNORE_FILE), "*\n")?;
            }
            Journal::create(directory, manifest)
        })
    }

    /// For a trace that needs no journal.
    pub fn create_empty(&self) -> anyhow::Result<()> {
        self.create_with(|_| Ok(()))
    }

    fn create_with<T>(&self, fill: impl Fn(&Path) -> std::io::Result<T>) -> anyhow::Result<T> {
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            // An existing directory may be someone else's. The files in it are private all the same.
            let _ = std::fs::set_permissions(&self.directory, Permissions::from_mode(0o700));
            fill(&self.directory)
        };
        create().with_context(|| {
            format!("cannot create a trace in {}; name another place with --out", self.directory.display())
        })
    }
}

/// Removes a trace whose command never started.
pub fn discard(journal: Journal, directory: &Path) {
    let _ = journal.into_reader(directory).remove();
    let _ = std::fs::remove_dir_all(trace::checkpoints_in(directory));
    let _ = std::fs::remove_file(directory.join(IGNORE_FILE));
    let _ = std::fs::remove_dir(directory);
}

/// The directories of all sessions in [`home`].
pub fn all_sessions() -> anyhow::Result<Vec<PathBuf>> {
    let home = home()?;
    let entries = match home.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {}", home.display()))?,
    };
    Ok(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect())
}

/// The directory of a trace named by its path, its session id or a prefix of that; by default, of the latest session
/// begun in the current directory.
pub fn locate(name: Option<&Path>) -> anyhow::Result<PathBuf> {
    let Some(name) = name else { return latest_here() };
    if trace::exists_in(name) || journal::exists_in(name) {
        return Ok(name.to_owned());
    }
    let prefix = escape_os(name);
    let is_named = |directory: &PathBuf| directory.file_name().is_some_and(|id| escape_os(id).starts_with(&prefix));
    let could_be_id = !prefix.is_empty() && !prefix.contains('/');
    let mut matches: Vec<_> =
        if could_be_id { all_sessions()?.into_iter().filter(is_named).collect() } else { Vec::new() };
    ensure!(matches.len() < 2, "{} sessions begin with `{prefix}`; give more of the id", matches.len());
    match matches.pop() {
        Some(directory) => Ok(directory),
        None if name.is_dir() => Ok(name.to_owned()),
        None => bail!("`{prefix}` is neither a trace directory nor a session id; `deeds list` shows the sessions"),
    }
}

/// The directories of these traces, each once; with no names, those of all sessions.
pub fn locate_all(names: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let located = names.iter().map(|name| locate(Some(name))).collect::<anyhow::Result<Vec<_>>>();
    let mut directories = if names.is_empty() { all_sessions() } else { located }?;
    let mut seen = foldhash::HashSet::default();
    directories.retain(|directory| seen.insert(directory.canonicalize().unwrap_or_else(|_| directory.clone())));
    Ok(directories)
}

/// Of a trace in any state. One that is not finished has the manifest that it began with.
pub fn peek_manifest(directory: &Path) -> anyhow::Result<Manifest> {
    read_manifest(directory).or_else(|error| match JournalReader::open(directory)? {
        JournalState::Live(journal) | JournalState::Abandoned(journal) => journal.manifest(),
        JournalState::Absent => Err(error),
    })
}

fn latest_here() -> anyhow::Result<PathBuf> {
    let here = escape_os(std::env::current_dir()?);
    let begun_here = all_sessions()?.into_iter().filter_map(|directory| {
        let manifest = peek_manifest(&directory).ok().filter(|_| !directory.join(super::seal::UNPACKED).exists())?;
        (manifest.cwd == here || manifest.isolated_from.as_ref() == Some(&here))
            .then_some((manifest.start_ts, directory))
    });
    let (_, directory) = begun_here
        .max()
        .with_context(|| format!("no session was begun in {here}; name a trace, or record one with `deeds run`"))?;
    Ok(directory)
}
