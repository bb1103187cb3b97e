//! What a person or a supervising program can have a recording do, and who counts as one.

use std::os::unix::net::UnixStream;

use anyhow::ensure;
use deeds_schema::Decision;
use nix::sys::socket::{getsockopt, sockopt};
use procfs::process::{FDTarget, Process};
use serde::{Deserialize, Serialize};

use crate::control::guard::Answer;
use crate::control::tree::{self, Tally};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Pause,
    Resume { for_one_step: bool },
    Stop,
    Tell(String),
    Answer { id: Option<i64>, answer: Answer },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    #[serde(flatten)]
    pub tally: Tally,
    /// Whether a hook of the agent has ever asked the recording anything.
    pub has_hooks: bool,
    /// The call that was answered.
    pub call: Option<Decision>,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    #[serde(default)]
    pub session: String,
    pub paused: bool,
    pub held: Vec<Decision>,
}

/// An agent that could give orders would approve its own calls, and speak to itself in its user's name.
pub fn check_sender(client: &UnixStream, relayed_from: Option<u64>, tree: &[i32]) -> anyhow::Result<()> {
    let holds = |pid: &i32, socket| {
        let mut descriptors = Process::new(*pid).and_then(|process| process.fd()).into_iter().flatten().flatten();
        descriptors.any(|descriptor| matches!(descriptor.target, FDTarget::Socket(inode) if inode == socket))
    };
    let is_relayed_from_inside = relayed_from.is_some_and(|socket| tree.iter().any(|pid| holds(pid, socket)));
    ensure!(
        !is_member(client, tree)? && !is_relayed_from_inside,
        "a run takes no orders from its own processes; use a terminal that the agent did not start"
    );
    Ok(())
}

/// The record knows an orphan that no longer descends from deeds, and descent knows a process that the record has lost.
pub fn is_member(client: &UnixStream, tree: &[i32]) -> anyhow::Result<bool> {
    let pid = getsockopt(client, sockopt::PeerCredentials)?.pid();
    // A process above this PID namespace has no pid in it.
    Ok(pid != 0 && (tree.contains(&pid) || tree::descends_from_us(pid) != Some(false)))
}
