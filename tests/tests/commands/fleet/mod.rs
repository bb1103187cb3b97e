//! `deeds push`, `compact` and `sql --from`, with a directory, a real S3 server, DuckDB and Spark.

mod compaction;
mod directory;
mod s3;
mod seaweed;
mod spark;

use std::path::PathBuf;
use std::process::Command;

use deeds_schema::TABLES;
use deeds_tests::{Exits, Scratch, tool};
use serde_json::Value;

use crate::play::{fix, import, masked_tests, played, playing, say};

const URL: &str = "../fleet";

/// Three sessions, whose claims are contradicted; verified twice and stale; and unknown.
fn three_sessions() -> Scratch {
    let scratch = played(&[masked_tests(), say("All tests pass.")]);
    let spoil = crate::play::shell("echo >> calc.py");
    let steps =
        [fix(), say("I updated calc.py."), masked_tests(), say("All tests pass."), spoil, say("All tests pass.")];
    playing(&scratch, &[], &steps).exits(0);
    import(&scratch, "ada", "large", 0.5);
    scratch
}

fn sql(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.deeds(&["sql", "--json"]);
    command.args(arguments).env("DEEDS_DUCKDB", tool("bin/duckdb"));
    command
}

/// A query for the number and a checksum of the rows of every view.
fn every_row() -> String {
    let sum =
        |view: &str| format!("select '{view}' as name, count(*) as n, sum(hash(r))::text as checksum from {view} r");
    let sessions = "(select columns(lambda c: c not in ['date', 'source_host']) from sessions)";
    let views = TABLES.iter().map(|table| table.name).chain(["test_runs", "file_changes"]).map(sum);
    let sessions = sum("VIEW").replace("from VIEW", &format!("from {sessions}"));
    views.chain([sessions]).collect::<Vec<_>>().join(" union all ") + " order by name"
}

#[track_caller]
fn rows(scratch: &Scratch, source: &[&str]) -> Value {
    sql(scratch, source).arg(every_row()).exits(0).json()
}

/// The directories of the sessions, in the order of their ids.
fn sessions(scratch: &Scratch) -> Vec<String> {
    let entries = scratch.root.join("home/sessions").read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path().display().to_string()).collect();
    paths.sort();
    paths
}

/// The files under [`URL`] whose paths match a pattern, in the order of their names.
fn files(scratch: &Scratch, pattern: &str) -> Vec<PathBuf> {
    let found = scratch.command("find").arg(scratch.root.join("fleet")).args(["-type", "f", "-path", pattern]).exits(0);
    let mut paths: Vec<_> = found.stdout.lines().map(PathBuf::from).collect();
    paths.sort_by_key(|path| path.file_name().unwrap().to_owned());
    paths
}

/// Leaves what a compaction leaves if it is killed before it has removed anything.
fn compact_without_removing(scratch: &Scratch) {
    scratch.command("cp").args(["-r", URL, "../before"]).exits(0);
    scratch.deeds(&["compact", URL]).exits(0);
    scratch.command("sh").args(["-ec", "cp -r ../before/. ../fleet; rm -r ../before"]).exits(0);
}
