//! Auditing a trace.

use deeds_schema::{LogSource, Manifest, Timestamp};
use serde::Serialize;

use crate::audit::{Assessment, Audit, Compliance, Conversation, Finding, Omission, Ruling};
use crate::config::Config;
use crate::store::{Row, Trace};
use crate::text::{counted, shorten};

/// The JSON of `deeds verify`.
#[derive(Default, Serialize)]
pub struct Report {
    pub session: String,
    pub complete: bool,
    /// Whether it is signed, by whatever key. `deeds seal check` says by which.
    pub sealed: bool,
    pub claims: Vec<Ruling>,
    pub findings: Vec<Finding>,
    pub omissions: Vec<Omission>,
    /// What the reader should know about the record itself.
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract: Option<Compliance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_back: Option<Compliance>,
}

impl Report {
    /// One that is about a contract alone.
    pub fn of_contract(manifest: &Manifest, compliance: Compliance) -> Self {
        let (session, complete, notes) = (manifest.session_id.clone(), manifest.complete, notes_on(manifest, false));
        let mut report = Self { session, complete, notes, contract: Some(compliance), ..Self::default() };
        report.note_seal(manifest);
        report
    }

    pub(super) fn note_seal(&mut self, manifest: &Manifest) {
        self.sealed = manifest.sealed;
        let reason = manifest
            .unsealed_because
            .as_deref()
            .or((manifest.end_ts.is_some() && !manifest.sealed).then_some("it has no seal"));
        self.notes.extend(reason.map(|reason| format!("the trace is unsealed, because {reason}")));
    }

    pub fn compliances(&self) -> impl Iterator<Item = &Compliance> {
        self.contract.iter().chain(&self.read_back)
    }
}

/// `closing_words` are taken as said at the trace's end.
pub fn verify(trace: &Trace, closing_words: &[String]) -> anyhow::Result<Report> {
    let (mut report, _) = audit(trace, closing_words, false)?;
    report.note_seal(&trace.manifest);
    if trace.manifest.left_out.iter().any(|part| part == "cognition") {
        let stored = trace.rows()?.into_iter().map(Ruling::without_its_words);
        report.claims.splice(..0, stored);
    }
    Ok(report)
}

/// Unless `needs_evidence` is set, the audit keeps evidence only if it can have a claim to judge.
pub(super) fn audit(trace: &Trace, closing_words: &[String], needs_evidence: bool) -> anyhow::Result<(Report, Audit)> {
    let manifest = &trace.manifest;
    let mut conversation = Conversation::new(manifest.start_ts);
    trace.for_each(|entry| conversation.entry(&entry))?;

    let mut notes = notes_on(manifest, closing_words.is_empty());
    let end = manifest.end_ts.unwrap_or(Timestamp::MAX);
    for words in closing_words {
        if conversation.closing_words(words, end) == 0 {
            notes.push(format!("no claim that deeds checks was found in \"{}\"", shorten(words, 60)));
        }
    }

    let (Assessment { rulings, mut findings, omissions }, audit) = assess(trace, &conversation, needs_evidence)?;
    findings.extend(super::reconcile::findings(trace)?);
    findings.iter_mut().for_each(|finding| audit.place_by_evidence(finding));
    let decisions = trace.rows()?;
    findings.extend([audit.risks(), audit.guard_decisions(&decisions), audit.breaches(decisions.iter())].concat());
    super::excerpts::quote_removed_assertions(trace, &mut findings);
    findings.sort_by_key(|finding| finding.ts);
    let (session, complete) = (manifest.session_id.clone(), manifest.complete);
    Ok((Report { session, complete, claims: rulings, findings, omissions, notes, ..Report::default() }, audit))
}

fn assess(trace: &Trace, conversation: &Conversation, needs_evidence: bool) -> anyhow::Result<(Assessment, Audit)> {
    let mut audit = Audit::new(Config::with(trace.manifest.config.as_ref())?, trace.manifest.clone());
    trace.for_each(|row| audit.foresee(row))?;
    let has_nothing_to_say = conversation.is_silent() && !audit.may_hold_tests() && !audit.may_hold_claims();
    audit.is_for_risks_alone = has_nothing_to_say && !needs_evidence;
    // These only say where a kernel row belongs, and an imported trace can have any number.
    if !trace.manifest.imported {
        feed_log(trace, &mut audit)?;
    }
    feed_record(trace, &mut audit)?;
    Ok((if has_nothing_to_say { Assessment::default() } else { audit.assess(conversation) }, audit))
}

pub(super) fn feed_all(trace: &Trace, audit: &mut Audit) -> anyhow::Result<()> {
    trace.for_each(|row| audit.foresee(row))?;
    feed_log(trace, audit).and_then(|()| feed_record(trace, audit))
}

fn feed_log(trace: &Trace, audit: &mut Audit) -> anyhow::Result<()> {
    trace.for_each(|row| audit.entry(&row))?;
    trace.for_each(|row| audit.step(row))
}

fn feed_record(trace: &Trace, audit: &mut Audit) -> anyhow::Result<()> {
    if !audit.is_for_risks_alone {
        trace.for_each(|row| audit.workspace_file(row))?;
        trace.for_each(|row| audit.output(row))?;
        trace.for_each(|row| audit.digest(row))?;
    }
    trace.in_order(|row| {
        match row {
            Row::Exec(row) => audit.exec(row),
            Row::File(row) => audit.file(row),
            Row::Net(row) => audit.net(row),
            Row::Pipe(row) => audit.pipe(row),
        }
        Ok(())
    })
}

fn notes_on(manifest: &Manifest, needs_log: bool) -> Vec<String> {
    let mut notes = Vec::new();
    for gap in &manifest.gaps {
        let lost =
            gap.class.and_then(|class| manifest.lost.get(&class)).filter(|_| gap.kind == deeds_schema::Gap::LOST);
        let note = format!(
            "the record is incomplete: {}{}",
            gap.explanation,
            lost.map(|count| format!(" ({count})")).unwrap_or_default()
        );
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes.extend(manifest.logs.iter().flat_map(problems_of));
    if !manifest.left_out.is_empty() {
        notes.push(format!("it was packed without {}", manifest.left_out.join(", ")));
    }
    if needs_log && manifest.logs.iter().all(|log| log.entries == 0) {
        notes.push(
            "no transcript was found, so there are no claims to check; the kernel's record is kept. Give the agent's \
             log with `deeds run --log FILE`, or its words with `deeds verify --claim TEXT`"
                .into(),
        );
    }
    notes
}

pub fn problems_of(log: &LogSource) -> impl Iterator<Item = String> {
    let unlisted = log.problem_count.saturating_sub(log.problems.len() as u64);
    let more = (unlisted > 0).then(|| counted(unlisted, "more problem"));
    log.problems.iter().cloned().chain(more).map(|problem| format!("{}: {problem}", log.path))
}
