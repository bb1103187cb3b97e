//! `deeds workflow`

mod approve;
mod promote;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::{print, print_json, report_damage};
use crate::config::workflow;
use crate::control::workflow::Shelf;
use crate::present::{inert, render_shelf, render_suggestions};
use crate::session::workflow::{ATTEMPT_COMMAND, STEPS_COMMAND};
use crate::{capture, session, store};

/// Turn work that was verified into a file that runs again with no model
#[derive(clap::Args)]
pub struct Workflow {
    #[command(subcommand)]
    action: Action,
    /// The directory of workflows [default: $DEEDS_WORKFLOWS, or .deeds/workflows in the workspace]
    #[arg(long, value_name = "DIR", global = true)]
    store: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Find sequences of steps that recur across verified sessions
    Suggest {
        /// Trace directories, or session ids or their prefixes [default: all sessions]
        traces: Vec<PathBuf>,
        /// How many sessions must have a sequence
        #[arg(long, value_name = "N", default_value_t = 2)]
        min_sessions: usize,
        /// How many sequences to list
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
    },
    Promote(promote::Promote),
    Approve(approve::Approve),
    Run(run::Run),
    /// List the workflows, or those that hold all of these words
    #[command(visible_alias = "search")]
    List {
        /// Looked for in the name and the whole text, in any case
        words: Vec<String>,
    },
    /// Print a workflow, with its hash and whether it is approved
    Show {
        /// Its name, or its file
        name: String,
    },
    /// Print the JSON Schema of workflows
    Schema,
    #[command(name = ATTEMPT_COMMAND, hide = true)]
    Attempt(run::Attempt),
    #[command(name = STEPS_COMMAND, hide = true)]
    Steps,
}

/// What every subcommand is given.
struct Place {
    workspace: PathBuf,
    shelf: Shelf,
    json: bool,
}

#[derive(serde::Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    listed: crate::control::workflow::Listed,
    workflow: &'a workflow::Workflow,
}

impl Workflow {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let Self { action, store: chosen, json } = self;
        let place = || {
            capture::become_invoking_user()?;
            let workspace = workspace_here()?;
            anyhow::Ok(Place { shelf: Shelf::of(&workspace, chosen.as_deref()), workspace, json })
        };
        match action {
            Action::Attempt(attempt) => return attempt.execute(),
            Action::Run(run) => return run.execute(&place()?),
            Action::Steps => run::perform_steps(),
            Action::Promote(promote) => promote.execute(&place()?),
            Action::Approve(approve) => approve.execute(&place()?),
            Action::Schema => print_json(&schemars::schema_for!(workflow::Workflow)),
            Action::Show { name } => show(&place()?, &name),
            Action::List { words } => {
                let workflows = place()?.shelf.list(&words)?;
                if json { print_json(&workflows) } else { print(&render_shelf(&workflows)) }
            }
            Action::Suggest { traces, min_sessions, limit } => {
                place()?;
                let (mut suggestions, damaged) = session::workflow::suggest(&store::locate_all(&traces)?, min_sessions);
                suggestions.truncate(limit);
                report_damage(&damaged);
                if json { print_json(&suggestions) } else { print(&render_suggestions(&suggestions)) }
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn workspace_here() -> anyhow::Result<PathBuf> {
    let here = std::env::current_dir().context("the current directory cannot be read; change to one that exists")?;
    Ok(session::root_around(&here).to_owned())
}

fn show(place: &Place, name: &str) -> anyhow::Result<()> {
    let stored = place.shelf.open(name)?;
    let listed = stored.listed();
    if place.json {
        return print_json(&Shown { listed, workflow: &stored.workflow });
    }
    let state = if listed.approved { "approved" } else { "not approved" };
    let heading = format!("# {}: {state}, sha256 {}", stored.file.path, stored.sha256);
    // A reviewer must see what a control character would hide.
    print(
        &[&*heading]
            .into_iter()
            .chain(stored.file.text.trim_start_matches('\u{feff}').lines())
            .map(|line| inert(line) + "\n")
            .collect::<String>(),
    )
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}
