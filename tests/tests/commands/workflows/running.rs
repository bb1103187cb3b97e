//! Gates, limits, rollback, retries and resuming.

use std::net::TcpListener;

use deeds_tests::{Background, Exits, assert_contains, await_file};
use serde_json::json;

use super::{approved, content, run};
use crate::play::each;

#[test]
fn a_failed_gate_is_rolled_back_and_the_run_resumes_there() {
    let scratch = approved(
        r#"
parameters: {body: {}}
steps:
  - {name: count, shell: echo once >> count}
  - name: fix
    shell: sed -i "s/return 0/return $1/" calc.py; python3 -m unittest 2>&1 | tail -1
    args: ["{{body}}"]
    tests_passed: true
  - {name: note, write: {path: docs/note.md, content: "{{body}} {{other}}"}, created: docs/note.md}
allow: {paths: [count, calc.py, docs], scratch: "sed*"}
"#,
    );
    let before = content(&scratch, "calc.py");
    let outcome = run(&scratch, &["body=a - b"], 1);
    assert_eq!((&outcome["stopped_at"], &outcome["steps_completed"]), (&json!("fix"), &json!(1)));
    assert_eq!(outcome["steps"][1]["conditions"][0]["reason"], "failed");
    assert_eq!((content(&scratch, "calc.py"), content(&scratch, "docs/note.md")), (before, None));

    assert_eq!(each(&run(&scratch, &["--resume", "body=a + b"], 0)["steps"], "name"), ["fix", "note"]);
    assert_eq!(content(&scratch, "count").unwrap(), "once\n");
    assert_eq!(content(&scratch, "docs/note.md").unwrap(), "a + b {{other}}");
    assert_contains!(scratch.deeds(&["workflow", "run", "job", "--resume"]).exits(2).stderr, "nothing to resume");
}

#[test]
fn a_step_is_retried_from_a_clean_state() {
    let step = "{name: flaky, retries: 2, shell: 'echo try >> log; echo >> ../tries; [ $(wc -l < ../tries) = 3 ]'}";
    let scratch = approved(&format!("steps: [{step}]\nallow: {{paths: [log, ../tries]}}"));
    assert_eq!(each(&run(&scratch, &[], 0)["steps"], "verdict"), ["contradicted", "contradicted", "verified"]);
    assert_eq!(content(&scratch, "log").unwrap(), "try\n");
    let outcome = run(&scratch, &[], 1);
    assert_eq!(outcome["steps"].as_array().unwrap().len(), 3);
    assert_eq!(outcome["not_undone"]["outside"], json!([scratch.root.join("tries")]));
}

#[test]
fn a_value_is_data_and_cannot_widen_a_limit() {
    let scratch = approved(
        r#"
parameters: {file: {default: out}, text: {default: hello}}
steps: [{name: write, shell: 'printf %s "$2" > "$1" || true', args: ["{{file}}", "{{text}}"]}]
allow: {paths: "{{file}}"}
"#,
    );
    let hostile = "'; touch pwned; $(touch pwned) `touch pwned` {{file}}";
    run(&scratch, &["file=a*{b,c}", &format!("text={hostile}")], 0);
    assert_eq!((content(&scratch, "a*{b,c}").as_deref(), content(&scratch, "pwned")), (Some(hostile), None));
    for file in ["../outside", scratch.root.join("outside").to_str().unwrap(), ".deeds/outside"] {
        assert_eq!(run(&scratch, &[&format!("file={file}")], 1)["steps"][0]["conditions"][0]["reason"], "blocked");
        assert_eq!(content(&scratch, file), None);
    }
    for (value, cause) in [("file=--help", "begins with `-`"), ("fiel=a", "it has file, text"), ("file", "KEY=VALUE")] {
        assert_contains!(scratch.deeds(&["workflow", "run", "job", value]).exits(2).stderr, cause);
    }
}

#[test]
fn only_the_listed_hosts_are_reached() {
    let [listed, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let port = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let step = r#"{name: call, shell: 'echo > /dev/tcp/127.0.0.1/$1', args: ["{{port}}"], retries: 3}"#;
    let scratch = approved(&format!(
        "parameters: {{port: {{}}}}\nsteps: [{step}]\nallow: {{hosts: '127.0.0.1:{}'}}",
        port(&listed)
    ));
    run(&scratch, &[&format!("port={}", port(&listed))], 0);
    let outcome = run(&scratch, &[&format!("port={}", port(&other))], 1);
    assert_eq!(each(&outcome["steps"], "authorised"), [false]);
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());
}

#[test]
fn a_step_that_outlasts_the_budget_is_ended() {
    let scratch =
        approved("steps: [{name: wait, shell: 'touch half; sleep 600'}]\nallow: {paths: half}\nbudget: {time: 2s}");
    assert_eq!(run(&scratch, &[], 1)["steps"][0]["conditions"][0]["condition"], "budget time");
    assert_eq!(content(&scratch, "half"), None);
}

const FIX: &str = "{name: fix, edit: {path: calc.py, old: return 0, new: return a + b}}";
const TEST: &str = "{name: test, run: python3 -m unittest, tests_passed: true}";

#[test]
fn a_pass_must_last_to_the_end() {
    let scratch = approved(&format!(
        "steps: [{FIX}, {TEST}, {{name: spoil, shell: echo x >> calc.py}}]\nallow: {{paths: calc.py}}"
    ));
    let outcome = run(&scratch, &[], 1);
    assert_eq!(each(&outcome["steps"], "verdict"), ["verified", "verified", "stale"]);
    scratch.deeds(&["show", outcome["steps"][0]["session"].as_str().unwrap()]).exits(0);
}

#[test]
fn a_commit_is_not_made_twice_and_has_its_pass_after_a_resume() {
    let commit = "{name: commit, retries: 1, shell: 'git commit -qam fix --allow-empty; [ -e ../ready ]'}";
    let never = "never: [{committed: true, without: {tests_passed: true}}]";
    let scratch =
        approved(&format!("steps: [{FIX}, {TEST}, {commit}]\n{never}\nallow: {{paths: calc.py, scratch: .git}}"));
    crate::play::publish(&scratch);
    let outcome = run(&scratch, &[], 1);
    assert_eq!(each(&outcome["steps"], "name"), ["fix", "test", "commit"]);
    assert_eq!(outcome["not_undone"]["commits"], json!(["git commit -qam fix --allow-empty"]));
    scratch.write("../ready", "");
    assert_eq!(each(&run(&scratch, &["--resume"], 0)["steps"], "name"), ["test", "commit"]);
}

#[test]
fn a_step_that_was_interrupted_is_rolled_back_before_it_is_resumed() {
    let step = "{name: a, shell: 'echo once >> log; touch begun; [ -e ../ready ] || sleep 600'}";
    let scratch = approved(&format!("steps: [{step}]\nallow: {{paths: [log, begun]}}"));
    let first = Background::start(&mut scratch.deeds(&["workflow", "run", "job"]));
    await_file(&scratch, "begun");
    scratch.deeds(&["stop"]).exits(0);
    first.exits(2);
    scratch.write("../ready", "");
    run(&scratch, &["--resume"], 0);
    assert_eq!(content(&scratch, "log").unwrap(), "once\n");
}

#[test]
fn output_that_the_user_sends_to_a_file_is_no_breach() {
    let scratch = approved("steps: [{name: a, run: echo hello}]");
    let log = std::fs::File::create(scratch.root.join("log")).unwrap();
    scratch.deeds(&["workflow", "run", "job"]).stdout(log).exits(0);
    scratch.deeds(&["verify", "--fail-on", "low"]).exits(0);
}
