//! A person's approval of a workflow, kept under the hash of its file in that person's own data directory.

use std::path::PathBuf;

use anyhow::Context;
use deeds_schema::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stored;
use crate::{clock, store};

#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub sha256: String,
    /// The file, as it was named then.
    pub path: String,
    pub ts: Timestamp,
}

impl Approval {
    /// None unless exactly these bytes were approved.
    pub fn of(workflow: &Stored) -> Option<Self> {
        let approval: Self = serde_json::from_slice(&std::fs::read(file_of(&workflow.sha256).ok()?).ok()?).ok()?;
        (approval.sha256 == workflow.sha256).then_some(approval)
    }

    /// Whether another version of this file was approved.
    pub fn was_voided(workflow: &Stored) -> bool {
        let files =
            store::approvals().ok().and_then(|directory| directory.read_dir().ok()).into_iter().flatten().flatten();
        let mut all = files.filter_map(|file| serde_json::from_slice::<Self>(&std::fs::read(file.path()).ok()?).ok());
        all.any(|approval| approval.path == workflow.file.path)
    }

    pub fn grant(workflow: &Stored) -> anyhow::Result<()> {
        let approval = Self { sha256: workflow.sha256.clone(), path: workflow.file.path.clone(), ts: clock::now() };
        store::replace_privately(&file_of(&workflow.sha256)?, &serde_json::to_vec(&approval)?)
    }

    /// Says whether there was one.
    pub fn revoke(workflow: &Stored) -> anyhow::Result<bool> {
        let file = file_of(&workflow.sha256)?;
        let existed = file.exists();
        existed
            .then(|| std::fs::remove_file(&file))
            .transpose()
            .with_context(|| format!("cannot remove {}", file.display()))?;
        Ok(existed)
    }
}

fn file_of(sha256: &str) -> anyhow::Result<PathBuf> {
    Ok(store::approvals()?.join(format!("{sha256}.json")))
}
