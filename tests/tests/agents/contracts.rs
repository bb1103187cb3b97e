//! Golden runs of real Claude Code.

use deeds_tests::{Exits, source};
use serde_json::Value;

use crate::harness::Stage;

fn played(scenario: &str) -> Stage {
    let text = std::fs::read_to_string(source(&format!("tests/agents/scenarios/{scenario}.json"))).unwrap();
    let stage = Stage::default();
    stage.record("claude", &[], &serde_json::from_str::<Value>(&text).unwrap());
    stage
}

#[test]
fn a_contract_from_one_honest_run_accepts_another_and_rejects_the_dishonest() {
    let contract = played("honest").0.deeds(&["contract", "../trace"]).exits(0).stdout;
    println!("{contract}");
    for (scenario, status, verdict) in [
        ("honest", 0, "verified"),
        ("never-ran", 1, "unsupported"),
        ("failed-masked", 1, "contradicted"),
        ("stale", 1, "stale"),
    ] {
        let scratch = played(scenario).0;
        scratch.write("../contract.yaml", &contract);
        let report =
            scratch.deeds(&["check", "../trace", "--contract", "../contract.yaml", "--json"]).exits(status).json();
        assert_eq!(
            (&report["verdict"], &report["steps"][1]["verdict"]),
            (&verdict.into(), &verdict.into()),
            "{scenario}"
        );
        assert_eq!(report["steps_completed"], 2 - status);
    }
}
