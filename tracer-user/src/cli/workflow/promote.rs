//! `deeds workflow promote`

use std::path::PathBuf;

use super::{Place, key_and_value};
use crate::cli::contract::open_all;
use crate::cli::{print, print_json};
use crate::present::inert;
use crate::session;
use crate::text::escape_os;

/// Draft a workflow from a run whose claims are all verified
///
/// Given several runs of one job, it makes a parameter of each value in which they differ.
#[derive(clap::Args)]
pub struct Promote {
    /// Trace directories, or session ids or their prefixes [default: the latest session begun here]
    traces: Vec<PathBuf>,
    /// What to call it [default: the start of the session's id]
    #[arg(long)]
    name: Option<String>,
    /// Make a parameter of this value, wherever the first run's steps have it
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = key_and_value)]
    parameters: Vec<(String, String)>,
    /// Replace a workflow of the same name
    #[arg(long)]
    force: bool,
}

impl Promote {
    pub(super) fn execute(self, place: &Place) -> anyhow::Result<()> {
        let traces = open_all(&self.traces)?;
        let text = session::workflow::promote(&traces, &self.parameters.into_iter().collect())?;
        let name =
            self.name.unwrap_or_else(|| traces[0].manifest.session_id.chars().take(crate::cli::SHORT_ID).collect());
        let path = place.shelf.add(&name, &text, self.force)?;
        if place.json {
            return print_json(&place.shelf.find(&name)?.listed());
        }
        print(&format!("Drafted {}. Read it, and then: deeds workflow approve {name}\n", inert(&escape_os(path))))
    }
}
