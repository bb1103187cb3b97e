//! `deeds sql --from`

use std::io::IsTerminal;
use std::process::ExitCode;

use deeds_schema::TABLES;

use super::{BAD_INPUT, DuckDb, Sql, print, print_to_stderr};
use crate::cli::note;
use crate::fleet::{Location, Remote, Snapshot, spark_views};
use crate::insight::{Traces, tables_behind, views};
use crate::present::inert;

impl Sql {
    pub(super) fn execute_on_pushed(&self, location: &Location) -> anyhow::Result<ExitCode> {
        if self.print_views {
            print(&match location {
                _ if self.spark => spark_views(location)?,
                Location::Directory(directory) => views(&Traces::PushedTo(directory))?,
                Location::Bucket { .. } => views(&Traces::InBucket(&location.to_string()))?,
            })?;
            return Ok(ExitCode::SUCCESS);
        }
        let tables = self.query.as_deref().map_or_else(|| TABLES.iter().map(|it| it.name).collect(), tables_behind);
        let remote = Remote::open(location)?;
        let mut snapshot = Snapshot::take(&remote, &tables)?;
        if !report_omissions(&mut snapshot) && snapshot.is_empty() {
            print_to_stderr(&format!("deeds: no tables have been pushed to {}\n", inert(&location.to_string())));
        }
        let succeeded = match self.query.is_none() && std::io::stdin().is_terminal() {
            true => DuckDb::over_pushed(snapshot.root(), self.format_flag())?.open_shell()?,
            false => self.answer_from(&mut snapshot)?,
        };
        Ok(if succeeded { ExitCode::SUCCESS } else { BAD_INPUT.into() })
    }

    /// Deals with damage as [`Sql::answer`] does.
    fn answer_from(&self, snapshot: &mut Snapshot<'_>) -> anyhow::Result<bool> {
        let ask = |it: &Snapshot<'_>| DuckDb::over_pushed(it.root(), self.format_flag())?.ask(self.query.as_deref());
        let answer = ask(snapshot)?;
        if answer.blames_a_file {
            snapshot.check_rows();
            if report_omissions(snapshot) && !snapshot.is_empty() && self.query.is_some() && !answer.has_results {
                return Ok(ask(snapshot)?.succeeded);
            }
        }
        Ok(answer.succeeded)
    }
}

/// Returns whether there were any.
fn report_omissions(snapshot: &mut Snapshot<'_>) -> bool {
    let complaints = std::mem::take(&mut snapshot.complaints);
    complaints.iter().for_each(|complaint| note(complaint));
    !complaints.is_empty()
}
