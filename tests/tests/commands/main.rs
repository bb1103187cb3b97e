//! Each command as its user meets it: what it prints, how it exits, and what it leaves behind.

#![expect(clippy::unwrap_used, reason = "this is test code")]

mod audit_log;
mod bad_input;
mod checkpoints;
mod claims;
mod contracts;
mod conveniences;
mod demo;
mod diff;
mod doctor;
mod duckdb;
mod exports;
mod failures;
mod fleet;
mod forks;
mod formats;
mod guard;
mod hook;
mod hook_settings;
mod import;
mod judge;
mod list;
mod machine;
mod mcp;
mod model;
mod orders;
mod otlp;
mod pack;
mod play;
mod privilege;
mod published;
mod read_back;
mod released;
mod replay;
mod run;
mod seal;
mod show;
mod sql;
mod stats;
mod terminal;
mod verify;
mod watch;
mod workflows;
