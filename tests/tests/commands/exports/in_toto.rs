use std::os::unix::fs::PermissionsExt;

use deeds_tests::{Exits, Scratch, assert_contains};
use serde_json::{Value, json};

use super::{awkward_traces, consumer, export};
use crate::play::{each, fix, masked_tests, played, playing, project, say, shell};

const USERS_KEY: &str = "../home/keys/attestation.pub.pem";

#[track_caller]
fn statements(scratch: &Scratch, trace: &[&str]) -> Value {
    export(scratch, "in-toto", trace);
    consumer(scratch, "read_in_toto.py").args([USERS_KEY, "../export"]).exits(0).json()
}

#[track_caller]
fn refusal(scratch: &Scratch, arguments: &[&str]) -> String {
    let printed = scratch.deeds(&["export", "--format", "in-toto"]).args(arguments).exits(2);
    assert_eq!(printed.stdout, "");
    printed.stderr
}

fn described(scratch: &Scratch, name: &str) -> Value {
    json!({"name": name, "digest": {"sha256": scratch.command("sha256sum").arg(name).exits(0).stdout[..64]}})
}

fn sources(scratch: &Scratch) -> Value {
    json!([described(scratch, "calc.py"), described(scratch, "test_calc.py")])
}

#[test]
fn a_pass_is_signed_for_the_source_with_a_key_made_on_first_use() {
    let scratch = project();
    scratch.write(".gitignore", ".env\n");
    scratch.write(".env", "PIN=1234");
    scratch.write("data.txt", "read by the tests");
    let reads = shell("echo 'open(\"data.txt\"); open(\".env\")' >> test_calc.py");
    let steps = [fix(), reads, masked_tests(), shell("echo done > notes.md")];
    playing(&scratch, &["--out", "../trace"], &steps).exits(0);

    let signed = statements(&scratch, &["../trace"]);
    let kinds = ["runtime-trace", "test-result"].map(|kind| format!("https://in-toto.io/attestation/{kind}/v0.1"));
    assert_eq!(json!(each(&signed, "predicateType")), json!(kinds));
    let subject = json!(["calc.py", "data.txt", "test_calc.py"].map(|name| described(&scratch, name)));
    assert_eq!(each(&signed, "subject"), [&subject; 2]);
    let (trace, result) = (&signed[0]["predicate"], &signed[1]["predicate"]);
    assert!(each(&trace["monitorLog"]["process"], "argv").contains(&&json!(["python3", "-m", "unittest"])));
    assert_eq!(result["result"], "PASSED");
    let manifest = &described(&scratch, "../trace/manifest.json")["digest"];
    assert_eq!([&trace["monitor"]["configSource"]["digest"], &result["configuration"][0]["digest"]], [manifest; 2]);

    let private = scratch.root.join("home/keys/attestation.pem");
    assert_eq!(private.metadata().unwrap().permissions().mode() & 0o077, 0);
    let first = std::fs::read_to_string(scratch.root.join("export")).unwrap();
    assert_eq!(export(&scratch, "in-toto", &["../trace"]), first, "the key must be kept");

    assert_eq!(result["configuration"][0]["annotations"]["sealed"], true);
    scratch.command("sed").args(["-i", "s/python3/python4/", "../trace/manifest.json"]).exits(0);
    assert_contains!(refusal(&scratch, &["../trace"]), "manifest.json");
}

#[test]
fn a_masked_failure_is_signed_as_failed_with_the_given_key_alone() {
    let scratch = played(&[masked_tests(), say("All tests pass.")]);
    let keys = "openssl genpkey -algorithm ed25519 -out ../key; openssl pkey -in ../key -pubout -out ../public";
    scratch.command("sh").args(["-ec", keys]).exits(0);
    export(&scratch, "in-toto", &["--key", "../key"]);
    let signed = consumer(&scratch, "read_in_toto.py").args(["../public", "../export"]).exits(0).json();
    assert_eq!((&signed[1]["predicate"]["result"], &signed[1]["subject"]), (&json!("FAILED"), &sources(&scratch)));

    export(&scratch, "in-toto", &[]);
    let printed = consumer(&scratch, "read_in_toto.py").args(["../public", "../export"]).exits(1);
    assert_contains!(printed.stderr, "VerificationError");
    assert_contains!(refusal(&scratch, &["--key", "../public"]), "no Ed25519 private key");
}

#[test]
fn a_run_that_would_not_be_verified_gets_no_test_result() {
    let other = "echo 'import unittest\nclass T(unittest.TestCase):\n def test_one(self): pass' > test_other.py";
    let scratch = played(&[shell(other), shell("python3 -m unittest test_other")]);
    assert_eq!(statements(&scratch, &[]).as_array().unwrap().len(), 1);
    let printed = scratch.deeds(&["export", "--format", "in-toto"]).exits(0);
    assert_contains!(printed.stderr, "no test result was signed");
}

#[test]
fn checkpoints_give_the_files_as_they_were_tested() {
    let scratch = project();
    scratch.write("calc.py", "def add(a, b):\n    return a + b\n");
    scratch.write("lib/unused.py", "");
    let tested = json!(["calc.py", "lib/unused.py", "test_calc.py"].map(|name| described(&scratch, name)));
    let steps = [masked_tests(), shell("echo broken > calc.py; rm test_calc.py; mv lib moved; touch new.py")];
    playing(&scratch, &["--checkpoints"], &steps).exits(0);
    let signed = statements(&scratch, &[]);
    assert_eq!((&signed[1]["predicate"]["result"], &signed[1]["subject"]), (&json!("PASSED"), &tested));
}

#[test]
fn source_that_cannot_be_known_is_refused() {
    for later in ["echo broken > calc.py", "rm calc.py"] {
        let scratch = played(&[fix(), masked_tests(), shell(later)]);
        assert_contains!(refusal(&scratch, &[]), "what calc.py held during the tests is not known");
    }
    let scratch = project();
    let unseen = "sed -i 's/0/a + b/' calc.py; python3 -m unittest; sed -i 's/a + b/1/' calc.py";
    playing(&scratch, &["--checkpoints"], &[shell(unseen)]).exits(0);
    assert_contains!(refusal(&scratch, &[]), "in a step of their own");

    let scratch = project();
    playing(&scratch, &["--out", "../trace"], &[fix(), masked_tests()]).exits(0);
    scratch.command("cp").args(["-a", "../trace", "../copy"]).exits(0);
    assert_contains!(refusal(&scratch, &["../copy"]), "is a copy");
    scratch.command("sh").args(["-ec", "echo broken > calc.py; touch -r test_calc.py calc.py"]).exits(0);
    assert_contains!(refusal(&scratch, &["../trace"]), "it has changed since");
}

#[test]
fn a_trace_with_no_tests_on_record_is_refused() {
    let messages = ["an imported trace", "an imported trace", "no tests were run", "no tests were run"];
    for (scratch, message) in awkward_traces().iter().zip(messages) {
        assert_contains!(refusal(scratch, &["../trace"]), message);
    }
}
