//! The command line. Each command has a file that parses, calls and prints.

mod attach;
mod check;
mod checkout;
mod claims;
mod compact;
mod completions;
mod contract;
mod demo;
mod diff;
mod doctor;
mod export;
mod fork;
mod gc;
mod help;
mod hook;
mod import;
mod list;
mod mcp;
mod merge;
mod orders;
mod output;
mod pack;
mod push;
mod recording;
mod replay;
mod reporting;
mod run;
mod seal;
mod setup;
mod show;
mod sql;
mod stats;
mod ui;
mod verify;
mod watch;
mod workflow;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::output::{
    SHORT_ID, complain, inert_json, note, print, print_json, print_to, print_to_stderr, report_damage, trace_name,
};
use crate::capture::{self, Launcher};
use crate::progress;
use crate::session::CannotStart;

const BAD_INPUT: u8 = 2;

/// Records what an AI agent really did, from the kernel, and checks what it says against that.
#[derive(Parser)]
#[command(name = "deeds", version, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Attach(attach::Attach),
    Import(import::Import),
    Verify(verify::Verify),
    Check(check::Check),
    Contract(contract::Draw),
    Workflow(workflow::Workflow),
    Mcp(mcp::Mcp),
    Watch(watch::Watch),
    #[command(flatten)]
    Order(orders::Orders),
    Ui(ui::Ui),
    Hook(hook::Hook),
    Show(show::Show),
    List(list::List),
    Stats(stats::Stats),
    Diff(diff::Diff),
    Checkout(checkout::Checkout),
    Undo(checkout::Undo),
    Fork(fork::Fork),
    Merge(merge::Merge),
    Replay(replay::Replay),
    Sql(sql::Sql),
    Push(push::Push),
    Compact(compact::Compact),
    Export(export::Export),
    Seal(seal::Seal),
    Pack(pack::Pack),
    Gc(gc::Gc),
    Claims(claims::Claims),
    Doctor(doctor::Doctor),
    Setup(setup::Setup),
    Demo(demo::Demo),
    Completions(completions::Completions),
    Man(completions::Manual),
    #[command(name = capture::DRAIN_COMMAND, hide = true)]
    Drain,
    #[command(name = demo::AGENT_COMMAND, hide = true)]
    DemoAgent(demo::DemoAgent),
}

/// Runs the `deeds` command with this process's arguments.
pub fn main() -> ExitCode {
    // With privilege that its caller lacks, this program does one thing, whatever its arguments say.
    let command = if capture::helper::is_this_process() { Command::Drain } else { Arguments::read().command };
    command.execute().unwrap_or_else(|error| {
        complain(&error);
        ExitCode::from(error.downcast_ref::<CannotStart>().map_or(BAD_INPUT, |error| error.status))
    })
}

impl Arguments {
    fn read() -> Self {
        Self::from_arg_matches(&help::grouped(Self::command()).get_matches()).unwrap_or_else(|error| error.exit())
    }
}

impl Command {
    fn execute(self) -> anyhow::Result<ExitCode> {
        // Under sudo, only a drain keeps root's rights, so it is started first.
        let recording = || {
            let launcher = Launcher::prepare();
            capture::become_invoking_user().map(|()| launcher)
        };
        let reading = || capture::become_invoking_user().map(|()| progress::allow());
        match self {
            Self::Run(command) => command.execute(),
            Self::Replay(command) => command.execute(),
            Self::Watch(command) => capture::become_invoking_user().and_then(|()| command.execute()),
            Self::Order(command) => reading().and_then(|()| command.execute()),
            Self::Attach(command) => command.execute(recording()?),
            Self::Setup(command) => command.execute(),
            Self::Doctor(command) => command.execute(recording()?),
            Self::Demo(command) => command.execute(recording()?),
            Self::Import(command) => reading().and_then(|()| command.execute()),
            Self::Verify(command) => reading().and_then(|()| command.execute()),
            Self::Check(command) => reading().and_then(|()| command.execute()),
            Self::Contract(command) => reading().and_then(|()| command.execute()),
            Self::Workflow(command) => command.execute(),
            Self::Mcp(command) => capture::become_invoking_user().and_then(|()| command.execute()),
            Self::Show(command) => reading().and_then(|()| command.execute()),
            Self::List(command) => reading().and_then(|()| command.execute()),
            Self::Stats(command) => reading().and_then(|()| command.execute()),
            Self::Diff(command) => reading().and_then(|()| command.execute()),
            Self::Checkout(command) => reading().and_then(|()| command.execute()),
            Self::Undo(command) => reading().and_then(|()| command.execute()),
            Self::Sql(command) => reading().and_then(|()| command.execute()),
            Self::Push(command) => reading().and_then(|()| command.execute()),
            Self::Compact(command) => reading().and_then(|()| command.execute()),
            Self::Fork(command) => command.execute(),
            Self::Merge(command) => reading().and_then(|()| command.execute()),
            Self::Completions(command) => command.execute(),
            Self::Man(command) => command.execute(),
            Self::Ui(command) => capture::become_invoking_user().and_then(|()| command.execute()),
            Self::Export(command) => reading().and_then(|()| command.execute()),
            Self::Seal(command) => reading().and_then(|()| command.execute()),
            Self::Pack(command) => reading().and_then(|()| command.execute()),
            Self::Gc(command) => reading().and_then(|()| command.execute()),
            Self::Hook(command) => command.execute(),
            Self::Claims(command) => command.execute(),
            Self::Drain => capture::serve().map(|()| ExitCode::SUCCESS),
            Self::DemoAgent(command) => command.execute(),
        }
    }
}
