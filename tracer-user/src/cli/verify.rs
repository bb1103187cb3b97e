//! `deeds verify`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use deeds_schema::Severity;

use super::reporting::{Format, Reporting};
use super::{claims, print, print_to_stderr, trace_name};
use crate::judge::{Endpoint, Judge};
use crate::present::{dossier, render_opinion};
use crate::session::{self, Strictness};
use crate::store;

/// Check the claims in a trace against the kernel's record
///
/// Exits 0 if no standing claim is doubted; 1 if one is contradicted, unsupported or stale, or a finding meets
/// `--fail-on`; 3 if the only doubt is `unknown`.
#[derive(clap::Args)]
pub struct Verify {
    /// A trace directory, or a session id or its prefix [default: the latest session begun here]
    trace: Option<PathBuf>,
    /// Check these words too, as if they were said at the trace's end
    #[arg(long = "claim", value_name = "TEXT", allow_hyphen_values = true)]
    claims: Vec<String>,
    /// The same, from a file, or from stdin for `-`
    #[arg(long, value_name = "FILE")]
    claims_from: Option<PathBuf>,
    /// Count the claims of every turn, not only the last, and list them all
    #[arg(long)]
    all: bool,
    /// Also ask each remote whether it holds what was pushed, and the disk whether it holds each edit
    #[arg(long)]
    read_back: bool,
    /// Exit 1 if there is a finding of this severity or worse
    #[arg(long, value_name = "SEVERITY", value_parser = severity(), ignore_case = true)]
    fail_on: Option<Severity>,
    /// Send a redacted outline to this OpenAI-compatible server, for an opinion that changes no verdict; any key is read
    /// from `DEEDS_JUDGE_API_KEY`
    #[arg(long, value_name = "URL", value_parser = Endpoint::parse, requires = "judge_model")]
    judge: Option<Endpoint>,
    /// The model that --judge asks
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), requires = "judge")]
    judge_model: Option<String>,
    /// How long to wait for its answer
    #[arg(long, value_name = "SECONDS", default_value_t = 45, value_parser = clap::value_parser!(u32).range(1..), requires = "judge")]
    judge_timeout: u32,
    #[command(flatten)]
    reporting: Reporting,
}

impl Verify {
    pub fn execute(mut self) -> anyhow::Result<ExitCode> {
        let directory = store::locate(self.trace.as_deref())?;
        self.claims.extend(self.claims_from.as_deref().map(read_words).transpose()?);
        let trace = session::open(&directory)?;
        let mut report = session::verify(&trace, &self.claims)?;
        report.read_back = self.read_back.then(|| session::contract::read_back(&trace)).transpose()?;
        let strictness =
            Strictness { every_turn: self.all, allow_unknown: self.reporting.allow_unknown, fail_on: self.fail_on };
        let timeout = Duration::from_secs(self.judge_timeout.into());
        let judge = self.judge.zip(self.judge_model).map(|(endpoint, model)| Judge { endpoint, model, timeout });
        let ask = || judge.as_ref().map(|judge| judge.ask(dossier(&trace, &report)));
        let opinion_as_text = || ask().as_ref().map(render_opinion).unwrap_or_default();

        self.reporting.print(&report, &trace_name(&directory), strictness, ask)?;
        // Where the opinion is no part of the report, the verdicts need not wait for it.
        match self.reporting.format() {
            Format::Text => print(&opinion_as_text())?,
            Format::Junit | Format::Sarif => print_to_stderr(&opinion_as_text()),
            Format::Json | Format::Markdown => {}
        }
        Ok(report.exit_status(strictness).into())
    }
}

pub fn severity() -> impl TypedValueParser<Value = Severity> {
    let words = PossibleValuesParser::new(Severity::ALL.iter().map(|severity| severity.as_str()));
    words.try_map(|word| Severity::parse(&word.to_lowercase()).ok_or("it is no severity"))
}

fn read_words(path: &Path) -> anyhow::Result<String> {
    if path == "-" {
        return claims::read_text(std::io::stdin()).context("cannot read stdin");
    }
    std::fs::File::open(path)
        .and_then(claims::read_text)
        .with_context(|| format!("cannot read --claims-from {}", path.display()))
}
