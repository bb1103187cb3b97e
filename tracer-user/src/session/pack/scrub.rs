//! A copy of a trace that is redacted again, by today's patterns and this process's secrets, and lacks what is asked.

use std::path::Path;

use deeds_schema::*;

use crate::cognition::traffic::Dialect;
use crate::config::Config;
use crate::control::history::History;
use crate::correlate::{Call, ToolKind};
use crate::session::excerpts::QUOTATION;
use crate::session::model::keeping::Keeper;
use crate::store::seal::{self, unsigned};
use crate::store::{Requests, TableWriter, Trace, drop_tool_output, redact_arguments, redact_entry, redacted};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// The agent's log and its model's traffic
    Cognition,
    /// What processes and tools printed
    Output,
    /// The checkpoints, and the files that the log quotes
    Contents,
}

struct Copier<'a> {
    trace: &'a Trace,
    directory: &'a Path,
    without: &'a [Part],
    has_changed: bool,
}

/// None, and nothing of use in `directory`, if the trace is fit to share as it is.
pub fn copy(trace: &Trace, without: &[Part], directory: &Path) -> anyhow::Result<Option<Manifest>> {
    let mut copier = Copier { trace, directory, without, has_changed: false };
    copier.record()?;
    copier.log()?;
    copier.traffic()?;
    copier.summaries()?;
    let mut manifest = copier.manifest();
    let history = History::open(&trace.origin).ok().filter(|_| !without.contains(&Part::Contents));
    let sealed = seal::sealed_files(&trace.origin, &trace.manifest);
    let needs_a_copy = copier.has_changed || manifest != trace.manifest || sealed.is_empty();
    if !needs_a_copy && !history.as_ref().map_or(Ok(false), |history| history.holds_secrets(sealed.keys()))? {
        return Ok(None);
    }
    let checkpoints = history.map(|history| history.copy_redacted(&History::create(directory)?, trace.rows()?));
    TableWriter::<Checkpoint>::write_all(
        directory,
        &manifest.session_id,
        checkpoints.transpose()?.unwrap_or_default(),
    )?;
    let own_reason = if without.is_empty() {
        "`pack` took out secrets, or files in its checkpoints that git ignores"
    } else {
        "`pack` left parts of it out"
    };
    let reason = if trace.manifest.sealed {
        own_reason
    } else {
        trace.manifest.unsealed_because.as_deref().unwrap_or("it had no seal")
    };
    seal::close(directory, &mut manifest, unsigned(reason)).map(|()| Some(manifest))
}

impl Copier<'_> {
    fn record(&mut self) -> anyhow::Result<()> {
        self.table(|row: &mut Exec| {
            redact_arguments(&mut row.argv);
            clean([&mut row.exe, &mut row.cwd].into_iter().chain(&mut row.script))
        })?;
        self.table(|row: &mut File| clean([&mut row.path].into_iter().chain(&mut row.to_path)))?;
        self.table(|row: &mut Net| clean(row.addr.iter_mut().chain(&mut row.host)))?;
        let has_output = !self.lacks(Part::Output);
        self.table(|row: &mut Output| has_output && clean([&mut row.text]))?;
        self.table(|row: &mut WorkspaceFile| clean([&mut row.path]))?;
        self.table(|row: &mut Digest| clean([&mut row.path]))?;
        self.table(|row: &mut Decision| clean([&mut row.target, &mut row.rule].into_iter().chain(&mut row.reason)))?;
        self.table(|_: &mut Pipe| true)?;
        self.table(|_: &mut SyscallTotal| true)?;
        self.table(|_: &mut SyscallCall| true)
    }

    fn log(&mut self) -> anyhow::Result<()> {
        let [no_words, no_output, no_contents] =
            [Part::Cognition, Part::Output, Part::Contents].map(|part| self.lacks(part));
        self.table(|row: &mut Entry| {
            if no_output || no_contents {
                drop_tool_output(row);
            }
            if no_contents && row.r#type == EntryType::ToolCall {
                drop_contents(row);
            }
            redact_entry(row);
            !no_words
        })?;
        self.table(|row: &mut Step| blank_if(no_words, [&mut row.summary]))?;
        self.table(|row: &mut Intervention| blank_if(no_words, &mut row.text))?;
        self.table(|row: &mut JudgedClaim| {
            blank_if(no_words, [&mut row.text, &mut row.explanation].into_iter().chain(&mut row.subject))
        })?;
        self.table(|row: &mut Finding| {
            row.explanation
                .truncate(row.explanation.find(QUOTATION).filter(|_| no_contents).unwrap_or(row.explanation.len()));
            blank_if(no_words, &mut row.intent);
            // This one quotes the user.
            blank_if(no_words && row.rule == "intent_deviation", [&mut row.explanation])
        })
    }

    /// A request repeats the conversation, with all that it quotes, so it goes if any part does.
    fn traffic(&mut self) -> anyhow::Result<()> {
        let mut writer = TableWriter::create(self.directory, &self.trace.manifest.session_id)?;
        let (mut old, mut new, mut keeper) = (Requests::default(), Requests::default(), Keeper::new(false));
        for row in self.trace.iter::<ModelCall>()?.filter(|_| self.without.is_empty()) {
            let mut row = row?;
            let whole = old.unpack(&row)?;
            let (request, reply, path) = (
                keeper.request(whole),
                Keeper::reply(Dialect::of(&row.method, &row.path), &row.reply, row.seq),
                redacted(&row.path),
            );
            self.has_changed |= request != whole || reply != row.reply || path != row.path;
            (row.reply, row.path) = (reply, path);
            new.pack(&mut row, request);
            let bytes = row.request.len() + row.reply.len();
            writer.push_long(row, bytes)?;
        }
        writer.close()
    }

    fn summaries(&mut self) -> anyhow::Result<()> {
        self.table(|row: &mut RecordedRun| {
            clean([&mut row.command, &mut row.cwd].into_iter().chain(&mut row.projects))
        })?;
        self.table(|row: &mut Edit| clean([&mut row.path]))?;
        self.table(|_: &mut Totals| true)
    }

    fn manifest(&self) -> Manifest {
        let mut manifest = self.trace.manifest.clone();
        redact_arguments(&mut manifest.command);
        // Rows are compared with these, so they must read as the rows now do.
        let Manifest { cwd, workspace, home, temporary, isolated_from, cgroup, own_files, outputs, links, .. } =
            &mut manifest;
        clean([cwd, workspace].into_iter().chain([home, temporary, isolated_from, cgroup].into_iter().flatten()));
        clean(own_files.iter_mut().chain(outputs));
        *links = links.iter().map(|(spelled, resolved)| (redacted(spelled), redacted(resolved))).collect();
        clean(manifest.logs.iter_mut().flat_map(|log| log.problems.iter_mut().chain([&mut log.path])));
        clean(manifest.gaps.iter_mut().map(|gap| &mut gap.explanation));
        clean(
            manifest.config.iter_mut().chain(&mut manifest.contract).flat_map(|file| [&mut file.path, &mut file.text]),
        );
        // The mark that stands for a secret can break the file's syntax.
        manifest.config.take_if(|file| Config::with(Some(file)).is_err());
        manifest.no_output |= self.lacks(Part::Output);
        manifest.model_recorded &= self.without.is_empty();
        let names =
            self.without.iter().filter_map(clap::ValueEnum::to_possible_value).map(|part| part.get_name().to_owned());
        manifest.left_out.extend(names);
        manifest.left_out.sort();
        manifest.left_out.dedup();
        manifest
    }

    /// `keep` may change the row.
    fn table<T: Table + Clone + PartialEq>(&mut self, mut keep: impl FnMut(&mut T) -> bool) -> anyhow::Result<()> {
        let mut writer = TableWriter::create(self.directory, &self.trace.manifest.session_id)?;
        for row in self.trace.iter::<T>()? {
            let original = row?;
            let mut row = original.clone();
            let is_kept = keep(&mut row);
            self.has_changed |= !is_kept || row != original;
            is_kept.then(|| writer.push(row)).transpose()?;
        }
        writer.close()
    }

    fn lacks(&self, part: Part) -> bool {
        self.without.contains(&part)
    }
}

/// Always true, so that it can end a test of whether to keep a row.
fn clean<'a>(texts: impl IntoIterator<Item = &'a mut String>) -> bool {
    blank_if(false, texts)
}

fn blank_if<'a>(is_left_out: bool, texts: impl IntoIterator<Item = &'a mut String>) -> bool {
    texts.into_iter().for_each(|text| *text = if is_left_out { String::new() } else { redacted(text) });
    true
}

/// An editing tool's call keeps only the names of its files.
fn drop_contents(entry: &mut Entry) {
    let call = Call::new(entry, String::new());
    if matches!(call.kind, ToolKind::Edit | ToolKind::Editor) {
        (entry.args, entry.extra) = (Some(serde_json::json!({"paths": call.files}).to_string()), None);
    }
}
