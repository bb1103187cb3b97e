//! A report in SARIF 2.1.0: one result for each doubted claim that counts, each condition that is not met, and
//! each finding.

use std::collections::BTreeSet;

use deeds_schema::{ClaimKind, Severity, Verdict};
use serde_json::{Value, json};

use crate::audit::{Compliance, Finding, Ruling};
use crate::present::inert;
use crate::session::{Report, Strictness};

pub fn render_sarif(report: &Report, strictness: Strictness) -> Value {
    let doubted = report.counted(strictness).filter(|claim| claim.verdict != Verdict::Verified);
    let findings = report.findings.iter().map(|finding| of_finding(finding, strictness));
    let results: Vec<_> =
        doubted.map(of_claim).chain(report.compliances().flat_map(of_conditions)).chain(findings).collect();
    let rules: BTreeSet<_> = results.iter().filter_map(|result| result["ruleId"].as_str()).collect();
    let rules: Vec<_> =
        rules.iter().map(|id| json!({"id": id, "shortDescription": {"text": id.replace('_', " ")}})).collect();
    let notes: Vec<_> = report.notes.iter().map(|note| json!({"level": "note", "message": message(note)})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "deeds", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notes}],
            "results": results,
            "properties": {"session": report.session, "complete": report.complete},
        }],
    })
}

fn of_claim(claim: &Ruling) -> Value {
    let is_about_file = matches!(claim.kind, ClaimKind::FileChanged | ClaimKind::FileDeleted | ClaimKind::Unchanged);
    json!({
        "ruleId": format!("{}_claim", claim.verdict),
        "level": if claim.verdict == Verdict::Unknown { "warning" } else { "error" },
        "message": message(&format!("\"{}\" is {}: {}", claim.text, claim.verdict, claim.explanation)),
        "locations": [location(claim.subject.as_deref().filter(|_| is_about_file))],
        "properties": {"kind": claim.kind, "reason": claim.reason, "evidence": claim.evidence},
    })
}

fn of_conditions(compliance: &Compliance) -> impl Iterator<Item = Value> {
    compliance.conditions.iter().filter(|checked| checked.verdict != Verdict::Verified).map(|checked| {
        json!({
            "ruleId": format!("{}_condition", checked.verdict),
            "level": if checked.verdict == Verdict::Unknown { "warning" } else { "error" },
            "message": message(&format!("{} is {}: {}", compliance.title_of(checked), checked.verdict, checked.explanation)),
            "locations": [location(None)],
            "properties": {"part": checked.part, "reason": checked.reason, "evidence": checked.evidence},
        })
    })
}

fn of_finding(finding: &Finding, strictness: Strictness) -> Value {
    let level = match finding.severity {
        _ if strictness.fails_on(finding) => "error",
        Severity::Info | Severity::Low => "note",
        Severity::Medium => "warning",
        Severity::High | Severity::Critical => "error",
    };
    json!({
        "ruleId": finding.rule,
        "level": level,
        "message": message(&finding.explanation),
        "locations": [location(None)],
        "properties": {"severity": finding.severity, "evidence": finding.evidence},
    })
}

/// Even in plain text, SARIF reads brackets as a link and braces as a placeholder.
fn message(text: &str) -> Value {
    let text = inert(text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

/// GitHub refuses a result with no location, so one that is about no file of the project is about its root.
fn location(path: Option<&str>) -> Value {
    let is_inside = |path: &&str| !path.starts_with(['/', '~']) && !path.split('/').any(|name| name == "..");
    let encoded = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let uri: String = path.filter(is_inside).unwrap_or(".").bytes().map(encoded).collect();
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}})
}
