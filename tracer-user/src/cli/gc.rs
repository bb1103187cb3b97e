//! `deeds gc`

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use serde::Serialize;

use super::pack::configured_recipients;
use super::{BAD_INPUT, complain, print, print_json};
use crate::config::Recipient;
use crate::control::history::History;
use crate::present::inert;
use crate::session::{self, fork::Forks};
use crate::store::{self, Limits, Stored};
use crate::text::counted;

/// Remove old traces
///
/// If deeds.toml names a `recipient`, every finished trace becomes an encrypted pack, and the limits apply to the packs
/// of earlier calls. Spares live sessions, the parents of forks that are kept, traces that were put elsewhere with --out, and anything that is not a trace.
#[derive(clap::Args)]
#[group(id = "limits", multiple = true, args = ["older_than", "max_size"])]
pub struct Gc {
    /// Remove the traces that ended longer ago than this: 90m, 12h, 30d, 2w
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Option<Duration>,
    /// Remove the oldest traces until the rest take no more than this: 500MB, 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Only say what would be removed
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Outcome {
    dry_run: bool,
    removed: Vec<Stored>,
    kept: Vec<Stored>,
    /// Those that are now kept only as encrypted packs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    packed: Vec<Stored>,
}

impl Gc {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let limits = Limits { age: self.older_than, total_bytes: self.max_size };
        let (forks, recipients, now) = (Forks::survey(), configured_recipients()?, SystemTime::now());
        let has_limits = limits.age.is_some() || limits.total_bytes.is_some();
        ensure!(has_limits || !recipients.is_empty(), "give --older-than or --max-size");
        let (traces, parents) = (stored_traces()?, forks.parents());
        let (to_pack, (doomed, kept)) = match recipients {
            [] => (Vec::new(), limits.divide(traces, &parents, now)),
            _ => {
                let (to_pack, plain) = those_to_pack(traces, &parents, self.older_than, now);
                let (doomed, mut kept) = limits.divide(Stored::packs()?, &[], now);
                kept.extend(plain);
                (to_pack, (doomed, kept))
            }
        };
        let mut outcome = Outcome { dry_run: self.dry_run, removed: Vec::new(), kept, packed: Vec::new() };
        let mut status = ExitCode::SUCCESS;
        for (trace, is_to_be_packed) in
            doomed.into_iter().map(|it| (it, false)).chain(to_pack.into_iter().map(|it| (it, true)))
        {
            let packing = || if is_to_be_packed { keep_as_pack(&trace, recipients) } else { Ok(()) };
            let removal = if self.dry_run { Ok(true) } else { packing().and_then(|()| trace.remove()) };
            if let Err(error) = &removal {
                complain(error);
                status = BAD_INPUT.into();
            }
            match removal.unwrap_or(false) {
                true if is_to_be_packed => outcome.packed.push(trace),
                true => outcome.removed.push(trace),
                false => outcome.kept.push(trace),
            }
        }
        if let Some(Err(error)) = (!self.dry_run).then(|| forks.sweep()) {
            complain(&error);
            status = BAD_INPUT.into();
        }
        if self.json { print_json(&outcome) } else { print(&outcome.render()) }?;
        Ok(status)
    }
}

/// And the others. A pack does not hold what an undo saved, so a trace with that waits until it is due to go anyway.
fn those_to_pack(
    traces: Vec<Stored>,
    parents: &[String],
    age: Option<Duration>,
    now: SystemTime,
) -> (Vec<Stored>, Vec<Stored>) {
    let (mut due, mut others) = Limits::EVERYTHING.divide(traces, parents, now);
    let must_wait = |trace: &mut Stored| {
        let is_old = age.is_some_and(|age| now.duration_since(trace.last_written).is_ok_and(|own| own > age));
        !is_old && History::open(&trace.directory).is_ok_and(|history| history.has_saved_work())
    };
    for trace in due.extract_if(.., must_wait) {
        complain(&anyhow!(
            "leaving {} as it is until --older-than takes it in: it holds what an undo saved",
            trace.session
        ));
        others.push(trace);
    }
    (due, others)
}

fn keep_as_pack(stored: &Stored, recipients: &[Recipient]) -> anyhow::Result<()> {
    let (trace, file) = (session::open(&stored.directory)?, stored.place_of_pack()?);
    session::pack::pack(&trace, &[], recipients, &file)?;
    // Its age is the trace's.
    Ok(std::fs::File::open(file)?.set_modified(stored.last_written)?)
}

fn stored_traces() -> anyhow::Result<Vec<Stored>> {
    let traces = store::all_sessions()?.into_iter().filter_map(|directory| {
        let spared = format!("leaving {} alone", directory.display());
        Stored::at(directory).context(spared).inspect_err(complain).ok()
    });
    Ok(traces.collect())
}

impl Outcome {
    fn render(&self) -> String {
        let verb = if self.dry_run { "would remove" } else { "removed" };
        let line = |trace: &Stored| format!("{verb} {} ({})\n", inert(&trace.session), ByteSize(trace.bytes));
        let keeps = if self.dry_run { "would keep" } else { "keeping" };
        let of_pack = |trace: &Stored| format!("{keeps} {} only as an encrypted pack\n", inert(&trace.session));
        let lines: String = self.removed.iter().map(line).chain(self.packed.iter().map(of_pack)).collect();
        let live = self.kept.iter().filter(|trace| trace.is_live).count();
        let live = if live > 0 { format!(", {live} still recording") } else { String::new() };
        let forked = self.kept.iter().filter(|trace| trace.has_forks).count();
        let forked = if forked > 0 { format!(", {forked} for forks") } else { String::new() };
        let packed = if self.packed.is_empty() { String::new() } else { format!("{} packed; ", amount(&self.packed)) };
        format!("{lines}{packed}{verb} {}; keeping {}{live}{forked}\n", amount(&self.removed), amount(&self.kept))
    }
}

fn amount(traces: &[Stored]) -> String {
    format!("{} ({})", counted(traces.len(), "trace"), ByteSize(traces.iter().map(|trace| trace.bytes).sum()))
}

fn parse_age(text: &str) -> anyhow::Result<Duration> {
    const ADVICE: &str = "give a number and a unit of s, m, h, d or w, such as 30d";
    let span: jiff::Span = text.parse().ok().context(ADVICE)?;
    let age = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok().context(ADVICE)?;
    age.try_into().ok().context(ADVICE)
}

/// A bare number is refused: "500", meant as megabytes, would remove everything.
fn parse_size(text: &str) -> anyhow::Result<u64> {
    const ADVICE: &str = "give a number and a unit, such as 500MB or 2GiB";
    ensure!(text == "0" || text.ends_with(char::is_alphabetic), ADVICE);
    Ok(text.parse::<ByteSize>().ok().context(ADVICE)?.as_u64())
}
