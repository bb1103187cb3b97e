//! Where a recording's socket is, and who may use it.
//!
//! The socket is named after a process above the agent, so a hook finds it with no help from the environment, which is
//! the agent's own. For the same reason it is in `/tmp`, whatever `TMPDIR` says.

use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Uid;
use procfs::process::{Process, Stat};

/// Bound but not yet served: a client that connects now waits.
pub struct Socket {
    pub(super) listener: UnixListener,
    pub(super) name: Name,
}

/// Removes the socket's file when it is dropped.
pub(super) struct Name(PathBuf);

impl Socket {
    /// For a recording of the descendants of `pid`.
    pub fn bind(pid: u32) -> std::io::Result<Self> {
        let path = path(&stat(pid.cast_signed()).ok_or(ErrorKind::NotFound)?);
        // A recorder that was attached to the same process, and was killed, leaves its socket.
        if UnixStream::connect(&path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            std::fs::remove_file(&path)?;
        }
        let socket = Self { listener: UnixListener::bind(&path)?, name: Name(path) };
        std::fs::set_permissions(socket.path(), Permissions::from_mode(0o600))?;
        Ok(socket)
    }

    pub fn path(&self) -> &Path {
        &self.name.0
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Where a recording of this process could be, the innermost first.
pub fn of_ancestors() -> impl Iterator<Item = PathBuf> {
    std::iter::successors(stat(std::process::id().cast_signed()), |child| stat(child.ppid)).map(|stat| path(&stat))
}

/// Where this user's recordings are.
pub fn of_this_user() -> impl Iterator<Item = PathBuf> {
    let is_one = |entry: &std::fs::DirEntry| {
        let is_named_so =
            entry.file_name().to_str().is_some_and(|name| name.starts_with("deeds-") && name.ends_with(".sock"));
        is_named_so && entry.metadata().is_ok_and(|it| it.uid() == Uid::effective().as_raw())
    };
    std::fs::read_dir("/tmp").into_iter().flatten().flatten().filter(is_one).map(|entry| entry.path())
}

/// Anyone can make a file in `/tmp`, so each end checks the other.
pub fn is_trusted(socket: &UnixStream) -> bool {
    getsockopt(socket, sockopt::PeerCredentials).is_ok_and(|peer| [0, Uid::effective().as_raw()].contains(&peer.uid()))
}

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).and_then(|process| process.stat()).ok()
}

/// The start time tells a process from an earlier one with its pid.
fn path(process: &Stat) -> PathBuf {
    format!("/tmp/deeds-{}-{}.sock", process.pid, process.starttime).into()
}
