//! What `verify` and `check` share.

use crate::judge::Opinion;
use crate::present::{render_junit, render_markdown, render_report, render_sarif};
use crate::session::{Report, Strictness};

use super::{print, print_json};

#[derive(clap::Args)]
pub struct Reporting {
    /// Exit 0 if the only doubt is `unknown`
    #[arg(long)]
    pub allow_unknown: bool,
    /// How to print the report; the exit status is the same for all
    #[arg(long, default_value = "text")]
    format: Format,
    /// Short for `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Junit,
    Sarif,
}

#[derive(serde::Serialize)]
struct Reviewed<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    judge: Option<&'a Opinion>,
}

impl Reporting {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    /// `ask` is called only for a format that holds the opinion.
    pub fn print(
        &self,
        report: &Report,
        name: &str,
        strictness: Strictness,
        ask: impl Fn() -> Option<Opinion>,
    ) -> anyhow::Result<()> {
        match self.format() {
            Format::Text => print(&render_report(report, Some(name), strictness)),
            Format::Json => print_json(&Reviewed { report, judge: ask().as_ref() }),
            Format::Markdown => print(&render_markdown(report, strictness, ask().as_ref())),
            Format::Junit => print(&render_junit(report, strictness)),
            Format::Sarif => print_json(&render_sarif(report, strictness)),
        }
    }
}
