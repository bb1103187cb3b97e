//! Queries over ten thousand pushed sessions, before and after their files are compacted.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::site::words;
use super::{Row, Site, Tracer, latency, sessions};
use crate::layout;

const SESSIONS: usize = 10_000;
const DAYS: usize = 20;
const HOSTS: usize = 5;
const EVENTS: u64 = 1000;
const QUERIES: [(&str, &str); 3] = [
    (
        "The false-claim rate by model",
        "select model, avg((verdict <> 'verified')::int) from claims join sessions using (session_id) \
         where verdict <> 'unknown' group by all",
    ),
    ("Steps by outcome", "select outcome, count(*) from steps group by all"),
    ("The most used files", "select path, count(*) as uses from files group by all order by uses desc limit 1"),
];

pub fn fleet(site: &Site) -> Result<Vec<Row>> {
    let (trace, one, all) = (sessions::record(site, EVENTS)?, site.vacant("one-pushed")?, site.vacant("fleet")?);
    site.time(&words![site.deeds, "push", trace.directory, one])?;
    multiply(site, &one, &all)?;
    let duckdb = format!("DEEDS_DUCKDB={}", layout::tools().join("bin/duckdb").display());
    let sql = |query: &str| words!["env", duckdb, site.deeds, "sql", "--json", "--from", all, query];
    let row = |title: String, figure| Row::new(title, "").with(&Tracer::Deeds, figure);

    let measure = |state: &str| {
        let census = sql("select count(distinct session_id) as sessions, count(*) as claims from claims");
        let census: Value = serde_json::from_slice(&site.command(&census).output()?.stdout)?;
        ensure!(census[0]["sessions"] == SESSIONS, "some sessions were left out: {census}");
        let mut rows = vec![row(format!("Files of {SESSIONS} sessions, {state}"), size(site, &all)?)];
        for (title, query) in QUERIES {
            rows.push(row(format!("{title}, {state}"), latency::repeat(site, 3, || site.time(&sql(query)))?));
        }
        Ok((census, rows))
    };
    let (before, mut rows) = measure("as pushed")?;
    rows.push(row("`compact`, once".into(), format!("{:.0} s", site.time(&words![site.deeds, "compact", all])?)));
    let (after, compacted) = measure("compacted")?;
    ensure!(before == after, "compaction changed {before} to {after}");
    Ok(rows.into_iter().chain(compacted).collect())
}

/// Copies one pushed session under many ids. An id is too short to be compressed, so it is replaced in the bytes.
fn multiply(site: &Site, one: &Path, all: &Path) -> Result<()> {
    for file in find(site, one, "%P\n")?.lines() {
        let (table, _) = file.split_once('/').context("a file is in no table")?;
        let id = file.trim_end_matches(".parquet").rsplit('-').next().unwrap_or_default();
        let mut bytes = std::fs::read(one.join(file))?;
        let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(id.as_bytes())).collect();
        for number in 0..SESSIONS {
            let id = format!("{number:0width$x}", width = id.len());
            places.iter().for_each(|&at| bytes[at..at + id.len()].copy_from_slice(id.as_bytes()));
            let (day, host) = (number % DAYS + 1, number / DAYS % HOSTS);
            let partition = all.join(format!("{table}/date=2026-01-{day:02}/source_host=host-{host}"));
            std::fs::create_dir_all(&partition)?;
            std::fs::write(partition.join(format!("000000-{id}.parquet")), &bytes)?;
        }
    }
    Ok(())
}

fn size(site: &Site, directory: &Path) -> Result<String> {
    let sizes = find(site, directory, "%s\n")?.lines().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
    Ok(format!("{} files, {} MB", sizes.len(), sizes.iter().sum::<u64>() / 1_000_000))
}

fn find(site: &Site, directory: &Path, format: &str) -> Result<String> {
    let found = site.command(&words!["find", directory, "-type", "f", "-printf", format]).output()?;
    Ok(String::from_utf8(found.stdout)?)
}
