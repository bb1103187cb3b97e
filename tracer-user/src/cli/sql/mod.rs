//! `deeds sql`

mod duckdb;
mod pushed;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use self::duckdb::DuckDb;
use super::{BAD_INPUT, print, print_to_stderr, report_damage};
use crate::fleet::Location;
use crate::insight::{Traces, views};
use crate::session::{self, Survey};
use crate::store::{self, Trace};
use crate::text::counted;

/// Query all sessions with your own DuckDB
///
/// There is a view for each table, and the views `sessions`, `test_runs` and `file_changes`. With no QUERY, it opens
/// DuckDB's shell, or reads SQL from stdin. A damaged session is reported and left out.
#[derive(clap::Args)]
pub struct Sql {
    /// One or more SQL statements
    query: Option<String>,
    /// Query only this trace: a directory, or a session id or its prefix; repeatable
    #[arg(long = "trace", value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Query what `deeds push` uploaded to s3://BUCKET/PREFIX, file:///DIRECTORY or a directory
    #[arg(long, value_name = "URL", conflicts_with = "traces")]
    from: Option<Location>,
    /// Print the SQL that creates the views, for any other client of DuckDB
    #[arg(long, conflicts_with_all = ["query", "json", "csv"])]
    print_views: bool,
    /// Print those views for Spark instead
    #[arg(long, requires = "print_views", requires = "from", conflicts_with_all = ["query", "json", "csv", "traces"])]
    spark: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Sql {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        if let Some(location) = &self.from {
            return self.execute_on_pushed(location);
        }
        let directories = store::locate_all(&self.traces)?;
        let readable = passing(&directories, Trace::check_footers);
        if !self.traces.is_empty() && readable.is_empty() {
            return Ok(BAD_INPUT.into());
        }
        if self.print_views {
            let home = store::home()?;
            let follows_the_store = self.traces.is_empty() && readable.len() == directories.len();
            print(&views(&if follows_the_store { Traces::AllIn(&home) } else { Traces::These(&readable) })?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let succeeded = match self.query.is_none() && std::io::stdin().is_terminal() {
            true => self.duckdb(&readable)?.open_shell()?,
            false => self.answer(&readable)?,
        };
        Ok(if succeeded { ExitCode::SUCCESS } else { BAD_INPUT.into() })
    }

    /// Damage inside a table shows only when a query reaches it, and DuckDB often does not say in which file.
    fn answer(&self, traces: &[PathBuf]) -> anyhow::Result<bool> {
        let answer = self.duckdb(traces)?.ask(self.query.as_deref())?;
        if answer.blames_a_file {
            let whole = passing(traces, Trace::check_rows);
            if (1..traces.len()).contains(&whole.len()) && self.query.is_some() && !answer.has_results {
                return Ok(self.duckdb(&whole)?.ask(self.query.as_deref())?.succeeded);
            }
        }
        Ok(answer.succeeded)
    }

    fn duckdb(&self, traces: &[PathBuf]) -> anyhow::Result<DuckDb> {
        DuckDb::over(traces, self.format_flag())
    }

    fn format_flag(&self) -> Option<&'static str> {
        self.json.then_some("-json").or(self.csv.then_some("-csv"))
    }
}

/// The finished traces that pass a check. The others are reported.
fn passing(directories: &[PathBuf], check: fn(&Trace) -> anyhow::Result<()>) -> Vec<PathBuf> {
    let Survey { found, damaged } = session::survey(directories, |it| {
        it.trace.map(|trace| check(&trace).map(|()| it.directory.to_owned())).transpose()
    });
    report_damage(&damaged);
    if let live @ 1.. = found.iter().filter(|directory| directory.is_none()).count() {
        print_to_stderr(&format!("deeds: leaving out {} still being recorded\n", counted(live, "session")));
    }
    found.into_iter().flatten().collect()
}
