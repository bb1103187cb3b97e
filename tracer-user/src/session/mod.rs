//! Wires the other rooms into one recording: running an agent, finishing its trace, and opening and judging that later.

mod agent;
mod attach;
mod checkpointer;
mod collector;
pub mod contract;
mod digests;
mod excerpts;
mod finish;
pub mod fork;
pub mod golden;
mod guarded;
mod ignored_signals;
mod import;
pub mod keeper;
mod links;
pub mod live;
mod logs;
pub mod merge;
mod model;
mod open;
mod otlp;
pub mod pack;
mod plan;
mod reconcile;
mod recorder;
pub mod replay;
pub mod rewind;
mod run;
mod self_test;
mod sink;
mod strictness;
mod survey;
pub mod tested;
mod verify;
pub mod watch;
pub mod workflow;
mod workspace;

pub use agent::CannotStart;
pub use attach::attach;
pub use collector::Collector;
pub use guarded::Notice;
pub use import::{Imported, import};
pub use open::{open, open_as_it_is};
pub use plan::Plan;
pub use run::run;
pub use self_test::self_test;
pub use strictness::Strictness;
pub use survey::{Survey, list, stats, survey};
pub use verify::{Report, problems_of, verify};
pub use workspace::root_around;

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
