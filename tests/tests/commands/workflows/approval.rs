//! Who can approve what, and the store.

use deeds_tests::{Exits, assert_contains, binary};

use super::{FILE, approved, content, run};
use crate::play::each;

const JOB: &str = "description: Stamp the release\nsteps: [{name: stamp, run: touch stamp}]\nallow: {paths: stamp}\n";

#[test]
fn an_edit_voids_the_approval() {
    let scratch = approved(JOB);
    let hash =
        scratch.deeds(&["workflow", "show", "job", "--json"]).exits(0).json()["sha256"].as_str().unwrap().to_owned();
    scratch.write(FILE, JOB.to_owned() + "# a comment\n");
    assert_contains!(scratch.deeds(&["workflow", "run", "job"]).exits(2).stderr, "has changed since it was approved");
    scratch.deeds(&["workflow", "approve", "job", "--sha256", &hash]).exits(2);
    assert_eq!(content(&scratch, "stamp"), None);
    scratch.write(FILE, JOB);
    run(&scratch, &[], 0);
    scratch.deeds(&["workflow", "approve", "job", "--revoke"]).exits(0);
    assert_contains!(scratch.deeds(&["workflow", "run", "job"]).exits(2).stderr, "is not approved");
}

#[test]
fn a_recorded_process_cannot_approve_even_as_an_orphan() {
    let scratch = crate::play::project();
    scratch.write(FILE, JOB);
    let approve = format!("'{}' workflow approve job", binary("deeds").display());
    let orphan = format!("(setsid sh -c \"until [ -e go ]; do sleep 0.01; done; {approve} 2> second; touch done\" &)");
    scratch.record(&[
        "sh",
        "-c",
        &format!("{approve} 2> first; {orphan}; touch go; until [ -e done ]; do sleep 0.01; done"),
    ]);
    for name in ["first", "second"] {
        assert_contains!(content(&scratch, name).unwrap(), "an agent cannot approve");
    }
    let forgery = ["run", "--guard", "--", "sh", "-c", "mkdir -p ../home/approvals && touch ../home/approvals/x.json"];
    scratch.deeds(&forgery).exits(1);
}

#[test]
fn the_store_is_listed_and_searched_and_a_bad_file_hides_no_other() {
    let scratch = approved(JOB);
    scratch.write(".deeds/workflows/bad.yml", "steps:\n  - name: a\n    runn: x\n");
    let listed = scratch.deeds(&["workflow", "list", "--json"]).exits(0).json();
    assert_eq!(each(&listed, "approved"), [false, true]);
    assert_contains!(
        listed[0]["error"].as_str().unwrap(),
        "line 3, column 5: unknown field `runn`; did you mean `run`?"
    );
    let found =
        |words| scratch.deeds(&["workflow", "search", words, "--json"]).exits(0).json().as_array().unwrap().len();
    assert_eq!(["RELEASE stamp", "release deploy"].map(found), [1, 0]);
}

#[test]
fn a_parameter_cannot_stand_in_shell_text() {
    let scratch = crate::play::project();
    for (step, cause) in [
        ("shell: echo {{x}}", "would be spliced into shell text"),
        ("run: [env, bash, -ec, 'echo {{x}}']", "would be spliced into shell text"),
        ("run: [bash, -co, pipefail, 'echo {{ x }}']", "would be spliced into shell text"),
        ("run: [python3, -c, 'print({{x}})']", "would be spliced into a program"),
        ("run: [echo, '{{y}}']", "is no parameter"),
    ] {
        scratch.write(FILE, format!("parameters: {{x: {{}}}}\nsteps:\n  - name: a\n    {step}\n"));
        let printed = scratch.deeds(&["workflow", "approve", "job"]).exits(2);
        assert_contains!(printed.stderr, "line 4");
        assert_contains!(printed.stderr, cause);
    }
}
