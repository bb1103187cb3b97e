//! `deeds contract`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::{print, print_json};
use crate::config::contract::{Contract, to_yaml};
use crate::{session, store};

const HEADER: &str =
    "# What these runs have in common. Edit it freely, and check a run with `deeds check --contract FILE`.\n";

/// Write a contract from what good runs have in common
///
/// Checked into a repository, it fails a later run that skips a step, changes other files or reaches a new host.
#[derive(clap::Args)]
pub struct Draw {
    /// Trace directories, or session ids or their prefixes [default: the latest session begun here]
    traces: Vec<PathBuf>,
    /// Write to this file in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write JSON, which is a contract too
    #[arg(long)]
    json: bool,
    /// Print the JSON Schema of contracts, and nothing else
    #[arg(long, exclusive = true)]
    schema: bool,
}

impl Draw {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        if self.schema {
            return print_json(&schemars::schema_for!(Contract)).map(|()| ExitCode::SUCCESS);
        }
        let contract = session::golden::draw(&open_all(&self.traces)?)?;
        let text = if self.json {
            serde_json::to_string_pretty(&contract)? + "\n"
        } else {
            HEADER.to_owned() + &to_yaml(&contract)?
        };
        match &self.output {
            Some(path) => std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display())),
            None => print(&text),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// With no names, the latest session begun here.
pub fn open_all(names: &[PathBuf]) -> anyhow::Result<Vec<store::Trace>> {
    let directories = if names.is_empty() { vec![store::locate(None)?] } else { store::locate_all(names)? };
    directories.iter().map(|directory| session::open(directory)).collect()
}
