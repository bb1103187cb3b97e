//! What in a report sets the exit status.

use deeds_schema::{Severity, Verdict};

use super::Report;
use crate::audit::{Finding, Ruling};

/// By default: the standing claims, and no finding.
#[derive(Clone, Copy, Default)]
pub struct Strictness {
    pub every_turn: bool,
    pub allow_unknown: bool,
    /// The mildest finding that fails.
    pub fail_on: Option<Severity>,
}

impl Strictness {
    pub fn counts(self, claim: &Ruling) -> bool {
        claim.standing || self.every_turn && !claim.superseded
    }

    pub fn fails_on(self, finding: &Finding) -> bool {
        self.fail_on.is_some_and(|mildest| finding.severity >= mildest)
    }

    /// Whether a report for people lists it.
    pub fn shows(self, finding: &Finding) -> bool {
        finding.severity > Severity::Info || self.fails_on(finding)
    }
}

impl Report {
    pub fn counted(&self, strictness: Strictness) -> impl Iterator<Item = &Ruling> {
        self.claims.iter().filter(move |claim| strictness.counts(claim))
    }

    pub fn failing_findings(&self, strictness: Strictness) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| strictness.fails_on(finding))
    }

    /// 1 if a claim is false, a condition is broken or a finding fails, 3 if the only doubt is `unknown`, and otherwise 0.
    pub fn exit_status(&self, strictness: Strictness) -> u8 {
        let claims = || self.counted(strictness).map(|claim| claim.verdict);
        let verdicts = || claims().chain(self.compliances().map(|compliance| compliance.verdict));
        if verdicts().any(Verdict::is_false) || self.failing_findings(strictness).next().is_some() {
            1
        } else if !strictness.allow_unknown && verdicts().any(|verdict| verdict == Verdict::Unknown) {
            3
        } else {
            0
        }
    }
}
