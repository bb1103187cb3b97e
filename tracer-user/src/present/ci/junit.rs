//! A report in JUnit's XML: one test case for each claim, each condition and each finding that fails. It has a failure
//! or an error exactly if `verify` fails.

use deeds_schema::Verdict;

use crate::present::inert;
use crate::session::{Report, Strictness};

const FAILURE: &str = "failure";
const ERROR: &str = "error";
const SKIPPED: &str = "skipped";

/// A claim, or a condition of a contract.
struct Case<'a> {
    class: &'a str,
    name: String,
    verdict: Verdict,
    explanation: &'a str,
    counts: bool,
}

pub fn render_junit(report: &Report, strictness: Strictness) -> String {
    let cases = cases(report, strictness);
    let outcome = |case: &Case<'_>| match case.verdict {
        Verdict::Verified => None,
        _ if !case.counts => Some(SKIPPED),
        Verdict::Unknown => Some(if strictness.allow_unknown { SKIPPED } else { ERROR }),
        _ => Some(FAILURE),
    };
    let count = |wanted| cases.iter().filter(|case| outcome(case) == Some(wanted)).count();
    let failing: Vec<_> = report.failing_findings(strictness).collect();
    let (tests, failures) = (cases.len() + failing.len(), count(FAILURE) + failing.len());
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="{}""#, count(ERROR));

    let mut lines = vec![
        r#"<?xml version="1.0" encoding="UTF-8"?>"#.into(),
        format!(r#"<testsuites name="deeds" {totals}>"#),
        format!(
            r#"  <testsuite name="deeds {}" {totals} skipped="{}" time="0">"#,
            xml(&report.session),
            count(SKIPPED)
        ),
    ];
    // The number keeps two claims in the same words from being shown as one.
    for (number, case) in (1..).zip(&cases) {
        let (name, verdict, explanation) = (xml(&case.name), case.verdict, xml(case.explanation));
        lines.push(format!(r#"    <testcase classname="{}" name="{number}. {name}" time="0">"#, case.class));
        lines.push(match outcome(case) {
            None => format!("      <system-out>{verdict}: {explanation}</system-out>"),
            Some(SKIPPED) => format!(r#"      <skipped message="{verdict}: {explanation}"/>"#),
            Some(tag) => format!(r#"      <{tag} type="{verdict}" message="{verdict}: {explanation}"/>"#),
        });
        lines.push("    </testcase>".into());
    }
    for (number, finding) in (cases.len() + 1..).zip(failing) {
        let (rule, severity, explanation) = (xml(finding.rule), finding.severity, xml(&finding.explanation));
        lines.push(format!(r#"    <testcase classname="finding" name="{number}. {rule}" time="0">"#));
        lines.push(format!(r#"      <{FAILURE} type="{severity}" message="{severity}: {explanation}"/>"#));
        lines.push("    </testcase>".into());
    }
    let findings = report.findings.iter().map(|it| format!("{} ({}): {}", it.rule, it.severity, it.explanation));
    let remarks: Vec<_> = findings.chain(report.notes.iter().cloned()).map(|remark| xml(&remark)).collect();
    lines.push(format!("    <system-out>{}</system-out>", remarks.join("\n")));
    lines.join("\n") + "\n  </testsuite>\n</testsuites>\n"
}

fn cases(report: &Report, strictness: Strictness) -> Vec<Case<'_>> {
    let claims = report.claims.iter().map(|claim| {
        let (class, counts) = (claim.kind.as_str(), strictness.counts(claim));
        Case { class, name: claim.text.clone(), verdict: claim.verdict, explanation: &claim.explanation, counts }
    });
    let conditions = report.compliances().flat_map(|all| all.conditions.iter().map(move |it| (all.title_of(it), it)));
    let conditions = conditions.map(|(name, it)| Case {
        class: "condition",
        name,
        verdict: it.verdict,
        explanation: &it.explanation,
        counts: true,
    });
    claims.chain(conditions).collect()
}

/// For an attribute or an element. XML has no way to write a control character, U+FFFE or U+FFFF.
fn xml(text: &str) -> String {
    let text = inert(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
