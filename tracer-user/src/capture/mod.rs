//! Recording from the kernel. This is the only room that knows aya, and the only one with a privileged part.
//!
//! The privileged part is a process of its own, the *drain*: it loads the probes and copies their records, unread, to a
//! socket. Everything that interprets them runs with the user's rights, at the other end.

pub mod architecture;
mod btf;
mod decode;
mod drain;
pub mod helper;
mod kernel;
mod layout;
mod link;
mod privilege;
mod probes;
mod protocol;
pub mod seal_key;
mod syscall_shapes;
mod target;
mod uring_shapes;

pub use decode::Decoder;
pub use drain::serve;
pub use kernel::{check_btf, check_kernel, release};
pub use link::Link;
pub use privilege::{DRAIN_COMMAND, Invoker, Launcher, become_invoking_user};
pub use protocol::{Request, Root};
pub use syscall_shapes::is_syscall_choice;
pub use target::{cgroup_id, running_process};

/// Why recording cannot start.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{cause}\n  {cure}")]
pub struct Obstacle {
    pub cause: String,
    pub cure: String,
}

impl Obstacle {
    pub fn new(cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { cause: cause.into(), cure: cure.into() }
    }
}
