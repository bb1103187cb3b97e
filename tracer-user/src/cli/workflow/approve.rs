//! `deeds workflow approve`

use anyhow::ensure;

use super::Place;
use crate::cli::{print, print_json};
use crate::control::workflow::Approval;
use crate::present::inert;
use crate::session::live;

const LEAST_DIGITS: usize = 8;

/// Say that you have read a workflow, and let it run until its file changes
///
/// No process that deeds is recording can do this.
#[derive(clap::Args)]
pub struct Approve {
    /// Its name, or its file
    name: String,
    /// Refuse unless the file's hash, as `show` printed it, begins so
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// Take the approval back
    #[arg(long, conflicts_with = "sha256")]
    revoke: bool,
}

impl Approve {
    pub(super) fn execute(self, place: &Place) -> anyhow::Result<()> {
        let stored = place.shelf.open(&self.name)?;
        let state = if self.revoke {
            if Approval::revoke(&stored)? { "is no longer approved" } else { "was not approved" }
        } else {
            ensure!(
                !live::is_recorded(),
                "an agent cannot approve a workflow; use a terminal that no recorded process started"
            );
            if let Some(reviewed) = self.sha256 {
                ensure!(reviewed.len() >= LEAST_DIGITS, "give --sha256 at least {LEAST_DIGITS} digits");
                ensure!(
                    stored.sha256.starts_with(&reviewed.to_lowercase()),
                    "the file has changed since you read it; its hash is {}",
                    stored.sha256
                );
            }
            Approval::grant(&stored).map(|()| "is approved")?
        };
        if place.json {
            return print_json(&stored.listed());
        }
        print(&format!("{} {state} (sha256 {}).\n", inert(&stored.name), stored.sha256))
    }
}
