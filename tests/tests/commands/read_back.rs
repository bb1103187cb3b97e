//! Reading back what a run did outside.

use std::io::{Read, Write};
use std::net::TcpListener;

use deeds_tests::{Exits, Scratch, assert_contains};
use serde_json::json;

use crate::contracts::check;
use crate::play::{each, fix, played, playing, project, publish, say, shell};

const PUSH: &str = "steps: [{name: push, pushed: true, read_back: {remote: origin, ref: main}}]";

fn pushed() -> Scratch {
    let scratch = project();
    publish(&scratch);
    playing(&scratch, &[], &[fix(), shell("git commit -qam fix && git push -q"), say("I pushed it.")]).exits(0);
    scratch
}

fn sh(scratch: &Scratch, script: &str) {
    scratch.command("sh").args(["-ec", script]).exits(0);
}

#[test]
fn a_push_that_was_undone_on_the_remote_is_dispatched_and_not_confirmed() {
    let scratch = pushed();
    let facts = |step: &serde_json::Value| [step["dispatched"].clone(), step["effect_confirmed"].clone()];
    let read_back = |status| scratch.deeds(&["verify", "--read-back", "--json"]).exits(status).json();
    assert_eq!(facts(&check(&scratch, PUSH, 0)["steps"][0]), [true, true]);
    assert_eq!(each(&read_back(0)["read_back"]["steps"], "effect_confirmed"), [true, true]);

    sh(&scratch, "git commit -q --allow-empty -m later && git push -q");
    check(&scratch, PUSH, 0);

    for undoing in ["main main~2", "-d main"] {
        sh(&scratch, &format!("git -C ../remote update-ref {}", undoing.replacen("main", "refs/heads/main", 1)));
        assert_eq!(facts(&check(&scratch, PUSH, 1)["steps"][0]), [true, false]);
        let report = read_back(1);
        assert_eq!(report["claims"][0]["verdict"], "verified");
        assert_eq!(facts(&report["read_back"]["steps"][1]), [true, false]);
    }
    assert_contains!(
        scratch.deeds(&["verify", "--read-back"]).exits(1).stdout,
        "dispatched: yes, effect confirmed: no"
    );
    sh(&scratch, "rm -r ../remote");
    assert_eq!(facts(&check(&scratch, PUSH, 3)["steps"][0]), [json!(true), json!(null)]);
}

#[test]
fn nothing_that_the_agent_configured_is_run() {
    let scratch = pushed();
    sh(
        &scratch,
        "git config remote.origin.uploadpack 'touch ../ran; git-upload-pack'; git config url../gone.insteadOf ../remote",
    );
    check(&scratch, PUSH, 0);
    sh(&scratch, "git config protocol.ext.allow always; git config remote.origin.url 'ext::touch ../ran'");
    check(&scratch, PUSH, 3);
    assert!(!scratch.root.join("ran").exists());
}

#[test]
fn an_edit_is_confirmed_only_while_it_lasts() {
    let scratch = project();
    playing(&scratch, &["--checkpoints"], &[fix(), shell("rm test_calc.py; echo > a; echo > b")]).exits(0);
    sh(&scratch, "touch calc.py test_calc.py; rm a; echo other > b");
    let steps = &scratch.deeds(&["verify", "--read-back", "--json"]).exits(1).json()["read_back"]["steps"];
    assert_eq!(each(steps, "name"), ["modified calc.py", "deleted test_calc.py", "created a", "created b"]);
    assert_eq!(each(steps, "effect_confirmed"), [true, false, false, false]);
}

#[test]
fn a_url_and_a_command_are_asked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/health", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\nv2").unwrap();
        }
    });
    let scratch = played(&[fix()]);
    for (read_back, status) in [
        (format!("{{url: '{url}', contains: v2}}"), 0),
        (format!("{{url: '{url}', contains: v3}}"), 1),
        (format!("{{url: '{url}', status: 404}}"), 1),
        ("{command: [grep, 'a + b', calc.py], contains: return}".into(), 0),
        ("{command: grep absent calc.py}".into(), 1),
        ("{command: no-such-program}".into(), 3),
        ("{command: [sleep, 60], timeout: 1}".into(), 3),
        ("{file: absent}".into(), 1),
    ] {
        check(&scratch, &format!("steps: [{{read_back: {read_back}}}]"), status);
    }
}

#[test]
fn the_copy_of_a_contract_in_a_trace_runs_nothing() {
    let scratch = project();
    scratch.write("../contract.yaml", "steps: [{read_back: {command: mkdir ../ran}}]");
    playing(&scratch, &["--contract", "../contract.yaml"], &[]).exits(0);
    std::fs::remove_dir(scratch.root.join("ran")).unwrap();
    scratch.deeds(&["check"]).exits(3);
    assert!(!scratch.root.join("ran").exists());
}
