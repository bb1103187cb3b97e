//! What answers other programs.

pub mod hook;
pub mod mcp;
pub mod ui;
