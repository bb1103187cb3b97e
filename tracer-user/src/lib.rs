//! deeds records what an AI agent really did, from the kernel, and checks what it says against that.
//!
//! The product is the `deeds` command and the files that it writes. ARCHITECTURE.md maps these modules.

mod audit;
mod capture;
mod claims;
mod cli;
mod clock;
mod cognition;
mod config;
mod control;
mod correlate;
mod disk;
mod evidence;
mod fleet;
mod http;
mod insight;
mod intent;
mod judge;
mod keys;
mod mounts;
mod paths;
mod present;
mod progress;
mod readiness;
mod serve;
mod session;
mod store;
mod text;

pub use cli::main;
