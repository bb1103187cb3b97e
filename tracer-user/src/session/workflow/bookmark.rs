//! Where a workflow stopped in a workspace, so that it can be resumed there.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::config::workflow::Values;
use crate::store;
use crate::text::{escape_os, hexadecimal};

#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    /// By its name, so that the workflow can be mended meanwhile.
    pub step: String,
    pub values: Values,
    pub unsettled: Option<Unsettled>,
}

/// Of a step that has not been rolled back: its trace, and the checkpoint before it.
pub type Unsettled = (String, i64);

pub struct Place(PathBuf);

impl Place {
    pub fn of(workspace: &Path, name: &str) -> anyhow::Result<Self> {
        let key = hexadecimal(&Sha256::digest(format!("{}\0{name}", escape_os(workspace)))[..16]);
        Ok(Self(store::data_directory("bookmarks")?.join(format!("{key}.json"))))
    }

    pub fn read(&self) -> anyhow::Result<Bookmark> {
        let json = std::fs::read(&self.0).ok().context("it has not stopped here, so there is nothing to resume")?;
        serde_json::from_slice(&json)
            .with_context(|| format!("{} is damaged; run the workflow from its start", self.0.display()))
    }

    pub fn write(&self, bookmark: &Bookmark) -> anyhow::Result<()> {
        store::replace_privately(&self.0, &serde_json::to_vec(bookmark)?)
    }

    pub fn clear(&self) -> anyhow::Result<()> {
        std::fs::remove_file(&self.0).with_context(|| format!("cannot remove {}", self.0.display()))
    }
}
