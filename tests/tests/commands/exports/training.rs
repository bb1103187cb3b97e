use deeds_tests::{Exits, Scratch, tool};
use serde_json::{Value, json};

use super::{awkward_traces, export};
use crate::play::{fix, masked_tests, playing, project, say, shell};

/// The rows that DuckDB gives, as lists.
#[track_caller]
fn query(scratch: &Scratch, columns: &str, kind: &str) -> Value {
    let sql = format!("select json_array({columns}) as row from read_ndjson('../export') where type = '{kind}'");
    let printed = scratch.command(tool("bin/duckdb")).args(["-noheader", "-list", "-c", &sql]).exits(0);
    printed.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

/// Records into `../TRACE`, in the fork `../FORK`.
#[track_caller]
fn in_fork(scratch: &Scratch, fork: &str, trace: &str, steps: &[Value]) {
    let directory = scratch.root.join(fork);
    if !directory.exists() {
        scratch.deeds(&["fork", "../trace", "--step", "0", "--to"]).arg(&directory).exits(0);
    }
    playing(scratch, &["--out", &format!("../{trace}")], steps).current_dir(directory).exits(0);
}

#[test]
fn a_steps_outcome_is_the_kernels_and_not_the_logs() {
    let scratch = project();
    let steps = [masked_tests(), json!({"read": "calc.py"}), fix(), masked_tests(), say("All tests pass.")];
    playing(&scratch, &[], &steps).exits(0);
    export(&scratch, "training", &["--verified-only"]);
    let expected = json!([
        [1, true, "failed", "failed"],
        [2, true, "unknown", null],
        [3, true, "ok", null],
        [4, true, "ok", "passed"]
    ]);
    assert_eq!(query(&scratch, "step, reported_ok, outcome, evidence.runs[1].outcome", "step"), expected);
    let session = query(&scratch, "session_verified, text, claims[1].verdict", "session");
    assert_eq!(session, json!([[true, "All tests pass.", "verified"]]));
}

#[test]
fn a_verified_fork_is_preferred_to_a_failed_sibling_and_to_nothing_else() {
    let scratch = project();
    playing(&scratch, &["--checkpoints", "--out", "../trace"], &[shell("true")]).exits(0);
    let done = || say("All tests pass.");
    in_fork(&scratch, "a", "good", &[fix(), masked_tests(), done()]);
    in_fork(&scratch, "b", "lying", &[masked_tests(), done()]);
    in_fork(&scratch, "b", "second-try", &[fix(), masked_tests(), done()]);
    in_fork(&scratch, "c", "undecided", &[fix()]);
    let cheat = shell("sed -i 's/self.assertEqual.*/pass/' test_calc.py");
    in_fork(&scratch, "d", "cheating", &[masked_tests(), cheat, masked_tests(), done()]);
    let id = |name: &str| deeds_tests::Trace(scratch.root.join(name)).manifest().session_id;

    let all = ["../trace", "../good", "../lying", "../second-try", "../undecided", "../cheating", "../good"];
    export(&scratch, "training", &all);
    let columns = "parent.session, chosen.session, rejected.session, same_prompt, rejected.claims[1].verdict";
    let pair = json!([id("trace"), id("good"), id("lying"), true, "contradicted"]);
    assert_eq!(query(&scratch, columns, "preference"), json!([pair]));

    let text = export(&scratch, "training", &[&all[..], &["--verified-only"]].concat());
    assert_eq!(query(&scratch, "session", "session"), json!([[id("good")], [id("second-try")]]));
    assert!(!text.contains(&id("lying")));
}

#[test]
fn nothing_of_an_imported_empty_or_broken_off_trace_is_verified() {
    for scratch in awkward_traces() {
        let text = export(&scratch, "training", &["../trace"]);
        assert_eq!(query(&scratch, "session_verified", "session"), json!([[false]]));
        for line in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            assert!(line["type"] == "session" || line["outcome"] == "unknown", "{line}");
        }
        assert_eq!(export(&scratch, "training", &["../trace", "--verified-only"]), "");
    }
}
