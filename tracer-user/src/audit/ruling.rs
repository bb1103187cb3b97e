//! A claim with its verdict, as the report gives it.

use deeds_schema::{ClaimKind, JudgedClaim, Timestamp, Verdict};
use serde::Serialize;

use super::facts::Facts;
use super::judgement::{Judgement, Reason};
use super::said::{Said, Standing};
use super::{Audit, Case, judge, limits, remedy};
use crate::evidence::Citation;

/// An element of `claims` in the JSON of `deeds verify`.
#[derive(Debug, Serialize)]
pub struct Ruling {
    pub kind: ClaimKind,
    pub subject: Option<String>,
    pub text: String,
    pub verdict: Verdict,
    pub reason: Reason,
    pub explanation: String,
    /// For a doubted claim about tests, a build or a check, the shell command that would settle it.
    pub remedy: Option<String>,
    pub superseded: bool,
    pub standing: bool,
    pub ts: Timestamp,
    pub evidence: Vec<Citation>,
}

impl Audit {
    pub(super) fn rule<'a>(&'a self, facts: &'a Facts<'a>, said: &'a Said, standing: Standing) -> Ruling {
        let case = Case { moment: self.at(facts, said.time), said };
        let judgement = limits::apply(&case, judge);
        let remedy = remedy::suggest(&case, &judgement);
        let Judgement { verdict, reason, mut explanation, mut evidence, .. } = judgement;
        if let Some(publication) = &said.publication {
            explanation = format!("this is in {}, and {explanation}", publication.place);
            evidence.push(publication.command.clone());
        }
        let (kind, subject, text) = (said.claim.kind, said.claim.subject.clone(), said.claim.text.clone());
        let (superseded, standing) = (standing.superseded, standing.in_last_turn && !standing.superseded);
        Ruling {
            kind,
            subject,
            text,
            verdict,
            reason,
            explanation,
            remedy,
            superseded,
            standing,
            ts: said.ts,
            evidence,
        }
    }
}

impl Ruling {
    /// A claim whose words a pack left out. It cannot be judged again, and must not pass for want of that.
    pub fn without_its_words(claim: JudgedClaim) -> Self {
        let JudgedClaim { kind, subject, text, superseded, standing, ts, verdict, .. } = claim;
        let explanation = format!("its words were left out; when the trace was finished, it was {verdict}");
        let (verdict, reason) = (if verdict.is_false() { verdict } else { Verdict::Unknown }, Reason::LeftOut);
        Self {
            kind,
            subject,
            text,
            verdict,
            reason,
            explanation,
            remedy: None,
            superseded,
            standing,
            ts,
            evidence: Vec::new(),
        }
    }
}
