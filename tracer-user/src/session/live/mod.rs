//! The live socket, through which a recording answers questions and takes orders while it goes on.
//!
//! A connection carries one [`Request`] and its reply, each as JSON. A new request is a variant here and an arm in
//! `server`. Only an [`Order`] enters the record, and only a process outside the traced tree can give one.

mod address;
mod bell;
mod follower;
mod mailbox;
mod orders;
mod server;
mod stops;
mod view;

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::address::Socket;
pub(super) use self::bell::{Bell, Depth};
pub(super) use self::follower::Follower;
pub use self::orders::{Done, Order, Status};
pub(super) use self::server::Levers;
pub use self::stops::{Decision, Doubt, Stop};
pub(super) use self::view::View;
use crate::audit::Extent;
use crate::store::{self, JournalReader};
use crate::text::unescape_path;

/// Well under the 60 s after which Gemini CLI, the least patient agent, kills a hook.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The reply is a [`Decision`], and the messages for the agent.
    Stop(Stop),
    /// The reply is the messages for the agent.
    Messages { after_tool_call: bool },
    /// The reply is the JSON of `deeds verify`, as if the run ended now with these words.
    Verdicts(Option<String>),
    /// The reply is a `Reckoning`, and the guard's decisions. It takes a checkpoint.
    Reckon(Extent),
    /// The reply is whether the sender is one of the run's processes.
    Membership,
    /// The reply is a [`Status`].
    Status,
    /// The reply is [`Done`]. `relayed_from` is the inode of the socket of whoever asked the sender to give it.
    Order { order: Order, relayed_from: Option<u64> },
}

/// Asks the recording that this process is part of. None if there is no such recording.
pub fn ask<Reply: DeserializeOwned>(request: &Request) -> anyhow::Result<Option<Reply>> {
    let socket = address::of_ancestors().find_map(|path| UnixStream::connect(path).ok());
    socket.map(|socket| exchange(socket, request)).transpose()
}

/// Whether any recording of this user's follows this process, even if it has been orphaned.
pub fn is_recorded() -> bool {
    let is_ours = |path| UnixStream::connect(path).is_ok_and(|socket| address::is_trusted(&socket));
    let claims_us =
        |path| UnixStream::connect(path).is_ok_and(|socket| exchange(socket, &Request::Membership).unwrap_or(false));
    address::of_ancestors().any(is_ours) || address::of_this_user().any(claims_us)
}

/// Asks the recording that is writing this trace.
pub fn ask_about<Reply: DeserializeOwned>(trace: &Path, request: &Request) -> anyhow::Result<Reply> {
    let manifest = store::peek_manifest(trace)?;
    let is_live = JournalReader::is_live(trace)?;
    ensure!(
        is_live,
        "session {} is not being recorded any more; `deeds list` shows those that are",
        manifest.session_id
    );
    let path = unescape_path(&manifest.socket.context("the recording could not make its socket in /tmp")?);
    let socket = UnixStream::connect(&path)
        .with_context(|| format!("the recording does not answer at {}; it may just have ended", path.display()))?;
    exchange(socket, request)
}

fn exchange<Reply: DeserializeOwned>(mut socket: UnixStream, request: &Request) -> anyhow::Result<Reply> {
    ensure!(address::is_trusted(&socket), "the recording's socket belongs to another user");
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let sent = socket.write_all(&serde_json::to_vec(request)?).and_then(|()| socket.shutdown(Shutdown::Write));
    let reply = match sent.and_then(|()| std::io::read_to_string(socket)) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            bail!("the recording did not answer within {} s", PATIENCE.as_secs())
        }
        reply => reply.context("the recording hung up")?,
    };
    let reply: Result<Reply, String> = serde_json::from_str(&reply).context("the recording gave no usable answer")?;
    reply.map_err(|cause| anyhow!(cause))
}
