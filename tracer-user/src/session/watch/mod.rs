//! `deeds watch`: a run as one stream of events, from its journal while it goes on and from its tables afterwards.
//!
//! A watcher reads the journal by itself and asks nothing of the recorder, so a slow one holds nobody up.

mod event;
mod stream;

use std::path::Path;
use std::time::{Duration, Instant};

use deeds_schema::Timestamp;

pub use self::event::{Happening, Numbered};
use self::stream::Stream;
use super::live::View;
use super::open_as_it_is;
use crate::clock;
use crate::store::{Event, JournalReader, JournalState, Part, Row, Trace};

const POLL: Duration = Duration::from_millis(100);
/// By this long after it happened, a kernel row is in the journal: the decoder holds it, and then a tick must come.
const SETTLED_MICROS: i64 = 700_000;
/// The watcher rests at least this many times what a round took, to leave the agent its CPU.
const REST: u32 = 2;

pub fn watch(directory: &Path, show: impl FnMut(Numbered) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let live = match JournalReader::open(directory)? {
        JournalState::Live(journal) => Some(View::new(journal)?),
        JournalState::Absent | JournalState::Abandoned(_) => None,
    };
    let (trace, stream) = match live {
        Some(view) => {
            let mut stream = Stream::new(view.manifest(), show);
            follow(directory, view, &mut stream)?;
            let trace = open_as_it_is(directory)?;
            // Some findings need the whole run.
            add_findings(&trace, &mut stream)?;
            (trace, stream)
        }
        None => {
            let trace = open_as_it_is(directory)?;
            let mut stream = Stream::new(&trace.manifest, show);
            play_back(&trace, &mut stream)?;
            (trace, stream)
        }
    };
    stream.end(&trace.manifest)
}

/// Returns when the recorder has let go of the journal.
fn follow(
    directory: &Path,
    mut view: View,
    stream: &mut Stream<impl FnMut(Numbered) -> anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let mut shown = 0;
    loop {
        let (started, settled) = (Instant::now(), clock::now().plus_micros(-SETTLED_MICROS));
        let is_live = JournalReader::is_live(directory)?;
        view.follow()?;
        let stretch = std::mem::replace(&mut shown, view.position())..view.position();
        let findings = if stretch.is_empty() { Vec::new() } else { view.findings()? };
        let worked = started.elapsed();
        if !stretch.is_empty() {
            view.replay(stretch.clone(), &[Part::Context], |event| stream.add(event))?;
            view.steps().iter().for_each(|step| stream.step(step));
            findings.into_iter().for_each(|finding| stream.finding(finding.ts, finding.into()));
            view.replay(stretch, &[Part::Execs, Part::Activity], |event| stream.add(event))?;
        }
        if !is_live {
            return Ok(());
        }
        stream.pass(settled.min(view.manifest().end_ts.unwrap_or(Timestamp::MAX)))?;
        std::thread::sleep(POLL.max(worked * REST).min(POLL * 10));
    }
}

fn play_back(trace: &Trace, stream: &mut Stream<impl FnMut(Numbered) -> anyhow::Result<()>>) -> anyhow::Result<()> {
    trace.iter()?.try_for_each(|row| stream.add(Event::Entry(Box::new(row?))))?;
    trace.iter()?.try_for_each(|row| stream.add(Event::Decision(Box::new(row?))))?;
    trace.iter()?.try_for_each(|row| stream.add(Event::Intervention(row?)))?;
    trace.for_each(|step| stream.step(&step))?;
    add_findings(trace, stream)?;
    trace.in_order(|row| match row {
        Row::Exec(row) => stream.add(Event::Exec(Box::new(row))),
        Row::File(row) => stream.add(Event::File(row)),
        Row::Net(row) => stream.add(Event::Net(row)),
        Row::Pipe(_) => Ok(()),
    })
}

fn add_findings(trace: &Trace, stream: &mut Stream<impl FnMut(Numbered) -> anyhow::Result<()>>) -> anyhow::Result<()> {
    trace.for_each(|row: deeds_schema::Finding| stream.finding(row.ts, row.into()))
}
