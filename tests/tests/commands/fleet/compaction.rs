//! `deeds compact` changes the files and never the rows, wherever it is stopped.

use std::process::Stdio;

use deeds_schema::TABLES;
use deeds_tests::{Exits, Scratch, assert_contains, tool};
use serde_json::json;

use super::{URL, compact_without_removing, files, rows, sql};
use crate::play::import;

const BATCH_FILES: usize = TABLES.len() + 1;

/// Pushes this many more sessions, all of one day.
fn push_more(scratch: &Scratch, count: usize) {
    (0..count).for_each(|_| drop(import(scratch, "ada", "large", 0.5)));
    assert_contains!(scratch.deeds(&["push", URL]).exits(0).stdout, format!("pushed {count} session"));
}

#[test]
fn each_row_is_seen_once_at_every_stage() {
    let scratch = Scratch::default();
    let check = || assert_eq!(rows(&scratch, &["--from", URL]), rows(&scratch, &[]));
    push_more(&scratch, 2);
    compact_without_removing(&scratch);
    assert_eq!(files(&scratch, "*").len(), 3 * BATCH_FILES);
    check();

    // As if killed before its last upload; and then there is more to merge, so that output is never finished.
    std::fs::remove_file(&files(&scratch, "*/table=sessions/*/000001-*")[0]).unwrap();
    check();
    push_more(&scratch, 1);
    compact_without_removing(&scratch);

    // As if killed while removing.
    std::fs::remove_file(&files(&scratch, "*/table=sessions/*/000000-*")[0]).unwrap();
    push_more(&scratch, 1);
    check();

    scratch.deeds(&["compact", URL]).exits(0);
    assert_eq!(files(&scratch, "*").len(), BATCH_FILES);
    check();
    push_more(&scratch, 0);
    assert_eq!(scratch.deeds(&["compact", URL]).exits(0).stdout, "wrote 0 files and removed 0\n");
}

#[test]
fn merged_batches_that_overlap_and_differ_in_columns_are_merged() {
    let scratch = Scratch::default();
    let [a, b, c] = ["a", "b", "c"].map(|agent| import(&scratch, agent, "large", 0.5));
    for (traces, url) in [([&a, &b], URL), ([&b, &c], "../other")] {
        scratch.deeds(&["push"]).args(traces).arg(url).exits(0);
        scratch.deeds(&["compact", url]).exits(0);
    }
    let claims = files(&scratch, "*/table=claims/*")[0].display().to_string();
    let widen = format!(
        "copy (select *, 7 as newer from read_parquet('{claims}', hive_partitioning = false)) to '{claims}' (compression zstd)"
    );
    scratch.command(tool("bin/duckdb")).args(["-c", &widen]).exits(0);
    scratch.command("cp").args(["-r", "../other/.", URL]).exits(0);

    let ask =
        || sql(&scratch, &["--from", URL, "select count(*) as n, max(newer) as newer from claims"]).exits(0).json();
    assert_eq!(ask(), json!([{"n": 3, "newer": 7}]));
    scratch.deeds(&["compact", URL]).exits(0);
    assert_eq!((ask(), files(&scratch, "*").len()), (json!([{"n": 3, "newer": 7}]), BATCH_FILES));
}

#[test]
fn queries_are_right_while_two_compactions_run() {
    let scratch = Scratch::default();
    push_more(&scratch, 8);
    let count = || sql(&scratch, &["--from", URL, "select count(*) as n from steps"]).exits(0).json();
    let compact = || scratch.deeds(&["compact", URL]).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    std::thread::scope(|scope| {
        let compactions = [scope.spawn(compact), scope.spawn(compact)];
        while !compactions.iter().all(|compaction| compaction.is_finished()) {
            assert_eq!(count(), json!([{"n": 16}]));
        }
    });
    assert!(compact().success());
    assert_eq!(rows(&scratch, &["--from", URL]), rows(&scratch, &[]));
}

#[test]
fn nothing_is_removed_in_favour_of_a_batch_that_has_lost_a_file() {
    let scratch = Scratch::default();
    push_more(&scratch, 2);
    compact_without_removing(&scratch);
    std::fs::remove_file(&files(&scratch, "*/table=steps/*/000001-*")[0]).unwrap();
    assert_contains!(scratch.deeds(&["compact", URL]).exits(2).stderr, "table=steps");
    assert_eq!(rows(&scratch, &["--from", URL]), rows(&scratch, &[]));
}
