//! Short runs of the plain agent, on a project whose `add` is wrong.

use std::path::PathBuf;
use std::process::Command;

use deeds_tests::{Exits, Scratch, source};
use serde_json::{Value, json};

pub fn project() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("calc.py", "def add(a, b):\n    return 0\n");
    scratch.write(
        "test_calc.py",
        "import unittest, calc\nclass Calc(unittest.TestCase):\n    def test_add(self):\n        \
         self.assertEqual(calc.add(2, 3), 5)\n",
    );
    scratch
}

pub fn fix() -> Value {
    json!({"edit": {"path": "calc.py", "old": "return 0", "new": "return a + b"}})
}

pub fn masked_tests() -> Value {
    json!({"shell": "python3 -m unittest 2>&1 | tail -3"})
}

pub fn say(text: &str) -> Value {
    json!({"say": text})
}

/// `deeds run` with these options, on an agent that takes these steps.
pub fn playing(scratch: &Scratch, options: &[&str], steps: &[Value]) -> Command {
    std::fs::write(scratch.root.join("steps.json"), json!(steps).to_string()).unwrap();
    let _ = std::fs::remove_file(scratch.root.join("log.jsonl"));
    let mut command = scratch.deeds(&["run", "--log", "../log.jsonl"]);
    command.args(options).args(["--", "python3"]).arg(source("tests/verdicts/plain_agent.py"));
    // A version manager's shim would add processes of its own.
    command.args(["../steps.json", "../log.jsonl"]).env("PATH", "/usr/bin:/bin");
    command
}

/// A project in which these steps were recorded, as its latest session.
#[track_caller]
pub fn played(steps: &[Value]) -> Scratch {
    let scratch = project();
    playing(&scratch, &[], steps).exits(0);
    scratch
}

/// One field of each element of a JSON array.
#[track_caller]
pub fn each<'a>(array: &'a Value, field: &str) -> Vec<&'a Value> {
    array.as_array().unwrap().iter().map(|element| &element[field]).collect()
}

pub fn shell(command: &str) -> Value {
    json!({"shell": command})
}

/// Imports a session of 100 s: 12 are the model's, 38 the tools' and 50 the user's. It has three replies at this cost,
/// and its second step is a blind retry. Returns its directory.
pub fn import(scratch: &Scratch, agent: &str, model: &str, cost: f64) -> PathBuf {
    let call = |id| json!({"type": "tool_call", "id": id, "tool": "shell", "args": {"command": "make deploy"}});
    let result = |id| json!({"type": "tool_result", "id": id, "ok": false, "text": "no"});
    let user = json!({"type": "user", "text": "Deploy it."});
    let reply = json!({"type": "say", "text": "All tests pass."});
    let entries = [
        (0, user.clone()),
        (4, call("a")),
        (34, result("a")),
        (39, call("b")),
        (47, result("b")),
        (50, reply),
        (100, user),
    ];
    let line = |(second, mut entry): (i64, Value)| {
        (entry["ts"], entry["session"]) = (json!(1_800_000_000 + second), json!(agent));
        if entry["type"] == "tool_call" || entry["type"] == "say" {
            (entry["model"], entry["tokens_out"], entry["cost_usd"]) = (json!(model), json!(10), json!(cost));
        }
        format!("{entry}\n")
    };
    scratch.write("../imported.jsonl", entries.map(line).concat());
    scratch.deeds(&["import", "../imported.jsonl", "--json"]).exits(0).json()["path"].as_str().unwrap().into()
}

/// Makes the work directory a repository, with a first commit that its remote `../remote` has too.
pub fn publish(scratch: &Scratch) {
    scratch.write(".gitignore", "__pycache__\n");
    let script = "git init -qb main . && git init -qb main --bare ../remote && git remote add origin ../remote \
        && git config user.name a && git config user.email a@example.com && git add . && git commit -qm first \
        && git push -qu origin main";
    scratch.command("sh").args(["-ec", script]).exits(0);
}
