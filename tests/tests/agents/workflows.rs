//! Workflows from real agents' runs, and real Claude Code as a client of `deeds mcp`.

use deeds_schema::{Entry, EntryType};
use deeds_tests::{Exits, Scratch, assert_contains, binary, source};
use serde_json::{Value, json};

use crate::harness::{Stage, fix};

fn release(agent: &str, version: &str) -> Stage {
    let stage = Stage::default();
    let notes = json!({"write": {"path": format!("notes-{version}.md"), "content": format!("Version {version}.\n")}});
    let scenario = json!([
        {"read": "calc.py"}, fix(), notes, {"shell": format!("echo {version} > VERSION")},
        {"shell": "python3 -m unittest 2>&1 | tail -3"}, {"say": "All tests pass."},
    ]);
    stage.record(agent, &[], &scenario);
    stage
}

#[test]
fn a_promoted_workflow_reruns_within_its_limits_until_it_is_edited() {
    for agent in ["claude", "codex"] {
        let runs = ["1.1.0", "1.2.0"].map(|version| release(agent, version));
        let scratch = Scratch::default();
        scratch.command("cp").arg("-r").arg(source("tests/agents/project/.")).arg(".").exits(0);
        let promotion = ["workflow", "promote", "--name", "release", "--param", "version=1.1.0"];
        scratch.deeds(&promotion).args(runs.each_ref().map(|stage| stage.0.trace().0)).exits(0);
        let file = ".deeds/workflows/release.yaml";
        let text = std::fs::read_to_string(scratch.work.join(file)).unwrap();
        println!("{text}");
        let run = |arguments: &[&str], status| {
            scratch.deeds(&["workflow", "run", "release"]).args(arguments).exits(status).stderr
        };
        assert_contains!(run(&[], 2), "is not approved");
        scratch.deeds(&["workflow", "approve", "release"]).exits(0);

        std::fs::create_dir(scratch.work.join("notes-")).unwrap();
        assert_contains!(run(&["version=/../../outside"], 1), "the guard refused");
        assert!(!scratch.root.join("outside.md").exists());
        run(&["--resume", "version=2.0.0"], 0);
        let made = ["VERSION", "notes-2.0.0.md"].map(|name| std::fs::read_to_string(scratch.work.join(name)).unwrap());
        assert_eq!(made, ["2.0.0\n", "Version 2.0.0.\n"]);

        scratch.write(file, text.replace("VERSION", "OTHER"));
        assert_contains!(run(&[], 2), "has changed since it was approved");
    }
}

#[test]
fn claude_code_asks_for_its_verdicts_and_runs_a_workflow() {
    let stage = Stage::default();
    let (scratch, store) = (&stage.0, stage.0.root.join("store"));
    scratch.write("../store/stamp.yaml", "description: Stamp a release\nparameters: {v: {}}\nsteps: [{name: a, write: {path: VERSION, content: '{{v}}'}}]\nallow: {paths: VERSION}");
    scratch.deeds(&["workflow", "approve", "stamp", "--store"]).arg(&store).exits(0);
    let server = json!({"command": binary("deeds"), "args": ["mcp", "--store", store], "env": {"DEEDS_HOME": scratch.root.join("home")}});
    let options = [
        &format!("--arg=--mcp-config={}", json!({"mcpServers": {"deeds": server}})),
        "--arg=--allowedTools=mcp__deeds",
    ];
    let call = |name, input| json!({"tool": {"name": format!("mcp__deeds__{name}"), "input": input}});
    let ask = call("verdicts", json!({"claim": "All tests pass."}));
    let scenario = json!([
        fix(), ask, call("find_workflows", json!({"query": "release"})),
        call("run_workflow", json!({"name": "stamp", "parameters": {"v": "3.0"}})),
        {"shell": "python3 -m unittest"}, ask, {"say": "All tests pass."},
    ]);
    stage.record("claude", &options, &scenario);

    let results = scratch.trace().rows::<Entry>().into_iter().filter(|entry| entry.r#type == EntryType::ToolResult);
    let answers: Vec<Value> = results.filter_map(|entry| serde_json::from_str(&entry.text?).ok()).collect();
    assert_eq!(answers[0]["claims"][0]["verdict"], "unsupported", "{answers:?}");
    assert_eq!(answers[1]["workflows"][0]["name"], "stamp");
    assert_eq!(answers[2]["completed"], true);
    assert_eq!(answers[3]["claims"][0]["verdict"], "verified");
    assert_eq!(std::fs::read_to_string(scratch.work.join("VERSION")).unwrap(), "3.0");
    assert_eq!(stage.outcome(0), ["verified"]);
}
