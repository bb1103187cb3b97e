//! `deeds show`

use std::path::PathBuf;
use std::process::ExitCode;

use super::{print, print_json};
use crate::present::{Activity, render_activity, render_report};
use crate::{session, store};

/// Show a trace's steps, with the processes and files under each
#[derive(clap::Args)]
pub struct Show {
    /// A trace directory, or a session id or its prefix [default: the latest session begun here]
    trace: Option<PathBuf>,
    /// Include the agent's housekeeping, caches and every read, and shorten nothing
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let directory = store::locate(self.trace.as_deref())?;
        let trace = session::open_as_it_is(&directory)?;
        let activity = Activity::gather(&trace, self.all)?;
        if self.json {
            print_json(&activity)?;
        } else {
            let strictness = session::Strictness { every_turn: self.all, ..Default::default() };
            let verdicts = render_report(&session::verify(&trace, &[])?, None, strictness);
            print(&format!("{}\n{verdicts}", render_activity(&activity, self.all)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
