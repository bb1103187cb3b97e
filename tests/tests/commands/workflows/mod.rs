//! `deeds workflow`.

mod approval;
mod promotion;
mod running;

use deeds_tests::{Exits, Scratch};
use serde_json::Value;

const FILE: &str = ".deeds/workflows/job.yaml";

/// A project with this workflow, approved.
pub fn approved(workflow: &str) -> Scratch {
    let scratch = crate::play::project();
    scratch.write(FILE, workflow);
    scratch.deeds(&["workflow", "approve", "job"]).exits(0);
    scratch
}

#[track_caller]
fn run(scratch: &Scratch, arguments: &[&str], status: i32) -> Value {
    scratch
        .deeds(&["workflow", "run", "job", "--json"])
        .args(arguments)
        .env("PATH", "/usr/bin:/bin")
        .exits(status)
        .json()
}

fn content(scratch: &Scratch, name: &str) -> Option<String> {
    std::fs::read_to_string(scratch.work.join(name)).ok()
}
