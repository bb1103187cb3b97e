//! `deeds mcp`, with no recording around it.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use deeds_tests::assert_contains;
use serde_json::{Value, json};

use crate::play::each;
use crate::workflows::approved;

#[test]
fn only_approved_workflows_are_offered_or_run() {
    let job = "parameters: {n: {}}\nsteps: [{name: a, run: [touch, 'made-{{n}}']}, {name: b, run: echo noise}]\nallow: {paths: 'made-*'}\n";
    let scratch = approved(job);
    scratch.write(".deeds/workflows/draft.yaml", job.to_owned() + "# a draft");
    let mut server = scratch.deeds(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut requests, mut replies) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(requests, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
        let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(requests, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        }
        reply["result"].clone()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    assert_eq!(each(&ask("tools/list", json!({}))["tools"], "name"), ["find_workflows", "run_workflow", "verdicts"]);
    let mut call = |name, arguments| ask("tools/call", json!({"name": name, "arguments": arguments}));

    assert_eq!(each(&call("find_workflows", json!({}))["structuredContent"]["workflows"], "name"), ["job"]);
    for (name, arguments, cause) in [
        ("run_workflow", json!({"name": "draft", "parameters": {"n": 1}}), "is not approved"),
        ("run_workflow", json!({"name": "../job"}), "has no workflow"),
        ("verdicts", json!({"claim": "All tests pass."}), "is not being recorded"),
    ] {
        let result = call(name, arguments);
        assert_eq!(result["isError"], true);
        assert_contains!(result["content"][0]["text"].as_str().unwrap(), cause);
    }
    let outcome = &call("run_workflow", json!({"name": "job", "parameters": {"n": 2}}))["structuredContent"];
    assert_contains!(outcome["output"].as_str().unwrap(), "noise");
    assert!(outcome["completed"] == true && scratch.work.join("made-2").exists());
    drop(requests);
    assert!(server.wait().unwrap().success());
}
