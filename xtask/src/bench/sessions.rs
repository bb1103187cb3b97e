//! Whether the commands that span sessions stay interactive over a thousand of them.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::site::words;
use super::trace::Trace;
use super::{Row, Site, Tracer, latency};
use crate::layout;

const SESSIONS: usize = 1000;
const STEPS: usize = 200;
const EVENTS: u64 = 1_000_000;
/// Larger files are linked, and not copied.
const COPY_LIMIT: u64 = 100_000;

pub fn sessions(site: &Site) -> Result<Vec<Row>> {
    let (trace, home) = (record(site, EVENTS)?, site.vacant("many-sessions")?);
    for number in 0..SESSIONS {
        let id = format!("{number:016x}");
        copy(&trace.directory, &home.join("sessions").join(&id), &id)?;
    }
    let variables = [
        format!("DEEDS_HOME={}", home.display()),
        format!("DEEDS_DUCKDB={}", layout::tools().join("bin/duckdb").display()),
    ];
    let deeds = |arguments: &[&str]| {
        let arguments: Vec<_> = arguments.iter().map(|&word| word.into()).collect();
        [&words!["env", variables[0], variables[1], site.deeds], &arguments[..]].concat()
    };
    let stats: Value = serde_json::from_slice(&site.command(&deeds(&["stats", "--json"])).output()?.stdout)?;
    ensure!(stats["total"]["steps"] == SESSIONS * STEPS, "stats left out some steps: {}", stats["total"]);

    let row = |(arguments, target): (&[&str], _)| {
        let seconds = latency::repeat(site, 5, || site.time(&deeds(arguments)))?;
        let title = format!("`{}` over {SESSIONS} sessions of {STEPS} steps and {EVENTS} events", arguments.join(" "));
        Ok(Row::new(title, target).with(&Tracer::Deeds, seconds))
    };
    let query = ["sql", "select outcome, count(*) from steps group by all"];
    [(&["list"][..], "under 1 s"), (&["stats"], "under 1 s"), (&query, "")].into_iter().map(row).collect()
}

/// One session, in which some steps fail, some edit and one opens this many files.
pub fn record(site: &Site, events: u64) -> Result<Trace> {
    let load = words![std::env::current_exe()?, "bench-load", "open", site.small_files()?, site.vacant("opened")?];
    let load: Vec<_> = load.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    let step = |number: usize| match number % 4 {
        _ if number == 0 => json!({"shell": format!("{} --count {events}", load.join(" "))}),
        0 => json!({"shell": format!("ls notes/missing-{number}")}),
        1 => json!({"write": {"path": format!("notes/{number}.txt"), "content": "A note.\n"}}),
        2 => json!({"read": format!("notes/{}.txt", number - 1)}),
        _ => json!({"shell": format!("grep -rn 'note {number}' notes | sort | head -20")}),
    };
    let steps: Value = (0..STEPS).map(step).chain([json!({"say": "I wrote notes/1.txt. All tests pass."})]).collect();
    let (script, log, out) =
        (site.path("steps.json"), site.vacant("log.jsonl")?, site.vacant(Tracer::Deeds.record_name())?);
    std::fs::write(&script, steps.to_string())?;
    let agent = layout::root().join("tests/verdicts/plain_agent.py");
    site.time(&words![site.deeds, "run", "--out", out, "--log", log, "--", "python3", agent, script, log])?;
    site.vacant("work/notes")?;
    let trace = Trace::latest(site)?;
    ensure!(trace.events()? >= events, "the session has too few events");
    Ok(trace)
}

fn copy(from: &Path, to: &Path, id: &str) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for file in from.read_dir()? {
        let file = file?;
        match file.metadata()?.len() > COPY_LIMIT && file.file_name() != "manifest.json" {
            true => std::fs::hard_link(file.path(), to.join(file.file_name()))?,
            false => drop(std::fs::copy(file.path(), to.join(file.file_name()))?),
        }
    }
    let mut manifest: Value = serde_json::from_slice(&std::fs::read(to.join("manifest.json"))?)?;
    manifest["session_id"] = id.into();
    Ok(std::fs::write(to.join("manifest.json"), manifest.to_string())?)
}
