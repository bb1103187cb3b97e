//! `deeds setup`

use std::process::ExitCode;

use anyhow::ensure;
use nix::unistd::Uid;

use super::print;
use crate::capture::{self, helper};

/// Install a helper that lets each user record their own processes with no password
///
/// Run it once with sudo, and again after upgrading deeds.
#[derive(clap::Args)]
pub struct Setup {
    /// Remove the helper
    #[arg(long)]
    undo: bool,
}

impl Setup {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        ensure!(Uid::effective().is_root(), "only root can install or remove the helper; run this with sudo");
        print(&if self.undo { undo()? } else { install()? })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn install() -> anyhow::Result<String> {
    capture::check_kernel()?;
    // The helper writes no file, so it could not make the key.
    if let Err(error) = capture::seal_key::load() {
        super::complain(&error.context("traces will not be sealed"));
    }
    Ok(format!(
        "Installed {}\nEach user can now record their own processes with no password. `sudo deeds setup --undo` removes it.\n",
        helper::install()?.display()
    ))
}

fn undo() -> anyhow::Result<String> {
    let removed = helper::uninstall()?;
    if removed.is_empty() {
        return Ok("No helper is installed.\n".into());
    }
    Ok(removed.iter().map(|helper| format!("Removed {}\n", helper.display())).collect())
}
