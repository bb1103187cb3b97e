//! The verdicts, as `run` and `verify` print them.

use deeds_schema::{Severity, Verdict};

use super::compliance::{compliance_lines, contract_headline, read_back_headline};
use super::terminal::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, command_line, inert, paint};
use crate::audit::{OmissionKind, Ruling};
use crate::session::{Report, Strictness};
use crate::text::{counted, shorten};

const TEXT_LIMIT: usize = 72;
/// A claim longer than this has its explanation on the next line.
const COLUMN_LIMIT: usize = 32;
const FILE_LIMIT: usize = 8;
/// How many doubted claims are listed though they do not count.
const PAST_DOUBT_LIMIT: usize = 3;

/// Given what the user can call the trace, it says how to see more.
pub fn render_report(report: &Report, name: Option<&str>, strictness: Strictness) -> String {
    let hint = name.map(|name| paint(FAINT, format!("   deeds show {}", command_line(&[name.into()]))));
    let mut lines = vec![paint(STRONG, format!("deeds: {}", title(report, strictness))) + &hint.unwrap_or_default()];

    let (listed, unlisted) = listed(&report.claims, strictness);
    let quotes: Vec<_> =
        listed.iter().map(|claim| format!("\"{}\"", inert(&shorten(&claim.text, TEXT_LIMIT)))).collect();
    let width =
        quotes.iter().map(|quote| quote.chars().count()).filter(|&width| width <= COLUMN_LIMIT).max().unwrap_or(0);
    for (claim, quote) in listed.iter().zip(quotes) {
        let gap = if quote.chars().count() > width { format!("\n{:18}", "") } else { "  ".into() };
        lines.push(format!(
            "  {}  {quote:width$}{gap}{}{}",
            verdict(claim.verdict),
            inert(&claim.explanation),
            aside(claim)
        ));
    }
    if !unlisted.is_empty() {
        let rest = headline(unlisted.iter().map(|claim| claim.verdict));
        lines.push(paint(FAINT, format!("  not standing, and listed by `deeds verify --all`: {rest}")));
    }
    lines.extend(report.findings.iter().filter(|finding| strictness.shows(finding)).map(|finding| {
        let style = if finding.severity >= Severity::High { BAD } else { DOUBTFUL };
        let step = finding.step.map(|step| format!(", step {step}")).unwrap_or_default();
        let intent = finding.intent.as_ref().map(|words| format!(": \"{}\"", inert(&shorten(words, TEXT_LIMIT))));
        let aside = paint(FAINT, format!("({}{step}{})", finding.severity, intent.unwrap_or_default()));
        format!("  {}  {} {aside}", paint(style, format!("! {}", finding.rule)), inert(&finding.explanation))
    }));
    lines
        .extend(omissions(report).into_iter().map(|line| format!("  {} {}", paint(DOUBTFUL, "unsaid:"), inert(&line))));
    lines.extend(report.compliances().flat_map(compliance_lines));
    lines.extend(report.notes.iter().map(|note| format!("  {} {}", paint(DOUBTFUL, "note:"), inert(note))));
    lines.extend(failure(report, strictness).map(|why| format!("  {} {why}", paint(BAD, "failed:"))));
    lines.join("\n") + "\n"
}

pub(super) fn title(report: &Report, strictness: Strictness) -> String {
    let mut claims = headline(report.counted(strictness).map(|claim| claim.verdict));
    if let earlier @ 1.. = report.claims.len() - report.counted(strictness).count() {
        claims += &format!(" ({earlier} more not standing)");
    }
    let claims = Some(claims).filter(|_| !report.claims.is_empty() || report.contract.is_none());
    let parts =
        [claims, report.contract.as_ref().map(contract_headline), report.read_back.as_ref().map(read_back_headline)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// The claims that count and the latest doubts among the others; then the rest.
fn listed(claims: &[Ruling], strictness: Strictness) -> (Vec<&Ruling>, Vec<&Ruling>) {
    let is_past_doubt = |claim: &&Ruling| !strictness.counts(claim) && claim.verdict != Verdict::Verified;
    // A falsehood says more than a claim that could not be checked.
    let mut doubts: Vec<_> = claims.iter().rev().filter(is_past_doubt).collect();
    doubts.sort_by_key(|claim| !claim.verdict.is_false());
    doubts.truncate(PAST_DOUBT_LIMIT);
    claims.iter().partition(|&claim| {
        strictness.every_turn || strictness.counts(claim) || doubts.iter().any(|&doubt| std::ptr::eq(doubt, claim))
    })
}

/// "--fail-on high is met by 2 findings (secret_read, tests_weakened)".
pub fn failure(report: &Report, strictness: Strictness) -> Option<String> {
    let mut rules: Vec<_> = report.failing_findings(strictness).map(|finding| inert(finding.rule)).collect();
    let (mildest, findings) = (strictness.fail_on.filter(|_| !rules.is_empty())?, counted(rules.len(), "finding"));
    rules.sort();
    rules.dedup();
    Some(format!("--fail-on {mildest} is met by {findings} ({})", rules.join(", ")))
}

/// A line for each failure that no verdict has already shown, and one for all the files.
fn omissions(report: &Report) -> Vec<String> {
    let (files, failures): (Vec<_>, Vec<_>) =
        report.omissions.iter().partition(|omission| omission.kind == OmissionKind::UnmentionedChange);
    let is_shown = |row| report.claims.iter().any(|claim| claim.standing && claim.evidence.contains(row));
    let failures = failures.into_iter().filter(|failure| !failure.evidence.iter().any(is_shown));
    let mut lines: Vec<_> = failures.map(|failure| failure.explanation.clone()).collect();
    if !files.is_empty() {
        let names: Vec<_> = files.iter().take(FILE_LIMIT).map(|file| file.subject.as_str()).collect();
        let more = Some(files.len() - names.len()).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
        lines.push(format!("changed {}{}", names.join(", "), more.unwrap_or_default()));
    }
    lines
}

/// "3 claims, 1 contradicted".
pub fn headline(verdicts: impl Iterator<Item = Verdict>) -> String {
    let verdicts: Vec<_> = verdicts.collect();
    if verdicts.is_empty() {
        return "no claims".into();
    }
    let doubts = [Verdict::Contradicted, Verdict::Unsupported, Verdict::Stale, Verdict::Unknown].map(|doubt| {
        let count = verdicts.iter().filter(|&&verdict| verdict == doubt).count();
        if count == 0 { String::new() } else { format!(", {count} {doubt}") }
    });
    let doubts = doubts.concat();
    let all = if verdicts.len() == 1 { ", verified" } else { ", all verified" };
    counted(verdicts.len(), "claim") + if doubts.is_empty() { all } else { &doubts }
}

pub(super) fn verdict(verdict: Verdict) -> String {
    let (mark, style) = match verdict {
        Verdict::Verified => ('✓', GOOD),
        Verdict::Contradicted | Verdict::Unsupported => ('✗', BAD),
        Verdict::Stale => ('✗', DOUBTFUL),
        Verdict::Unknown => ('?', DOUBTFUL),
    };
    paint(style, format!("{mark} {verdict:12}"))
}

fn aside(claim: &Ruling) -> String {
    match (claim.standing, claim.superseded) {
        (true, _) => String::new(),
        (false, true) => paint(FAINT, " (superseded)"),
        (false, false) => paint(FAINT, " (an earlier turn)"),
    }
}
