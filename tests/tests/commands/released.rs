//! What earlier releases stored opens whole. The files in `tests/traces` are never rewritten: a new format adds one.

use deeds_tests::{Exits, Scratch, assert_contains, source};

use crate::play::each;

fn stored(name: &str) -> String {
    source(&format!("tests/traces/{name}")).to_str().unwrap().into()
}

fn copy(name: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.command("cp").args(["-r", &stored(name), "../trace"]).exits(0);
    scratch
}

#[track_caller]
fn assert_opens_whole(scratch: &Scratch) {
    let report = scratch.deeds(&["verify", "../trace", "--json"]).exits(1).json();
    assert_eq!(each(&report["claims"], "verdict"), ["verified", "contradicted"]);
    assert_contains!(scratch.deeds(&["show", "../trace"]).exits(0).stdout, "python3 -m unittest");
    assert_eq!(scratch.deeds(&["stats", "../trace", "--json"]).exits(0).json()["total"]["sessions"], 1);
    scratch.deeds(&["checkout", "../trace", "--step", "1", "--to", "../then"]).exits(0);
    assert_contains!(std::fs::read_to_string(scratch.root.join("then/calc.py")).unwrap(), "a * b");
    for command in
        [&["export", "../trace", "--format", "html"][..], &["pack", "../trace"], &["push", "../trace", "../fleet"]]
    {
        scratch.deeds(command).exits(0);
    }
}

#[test]
fn format_1_opens_with_or_without_a_seal() {
    for (name, status) in [("1-unsealed", 3), ("1-sealed", 0)] {
        let scratch = copy(name);
        assert_opens_whole(&scratch);
        scratch.deeds(&["seal", "check", "../trace", "--key", &stored("1-sealed.pub")]).exits(status);
    }
}

#[test]
fn the_first_format_of_packs_opens() {
    let scratch = Scratch::default();
    scratch.deeds(&["import", &stored("1-sealed.deeds"), "--out", "../trace"]).exits(0);
    assert_opens_whole(&scratch);
}

#[test]
fn a_newer_format_is_refused_with_the_cure() {
    let scratch = copy("1-sealed");
    scratch
        .command("sed")
        .args(["-i", r#"s/"format_version": 1/"format_version": 2/"#, "../trace/manifest.json"])
        .exits(0);
    for command in ["verify", "show", "pack"] {
        assert_contains!(
            scratch.deeds(&[command, "../trace"]).exits(2).stderr,
            "is in format 2, and this deeds reads up to 1; upgrade deeds"
        );
    }
}
