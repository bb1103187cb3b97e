//! Programs that conda-forge builds and Debian does not, each in an environment under `target/tools`.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{install_once, system};
use crate::layout;

/// Installs `name=version` in the environment called `name`.
pub fn environment(sh: &Shell, name: &str, version: &str) -> Result<()> {
    let (directory, pin) = (layout::tools().join(name), format!("{name}={version}"));
    install_once(sh, &directory, &pin, || {
        let micromamba = system::find("micromamba").with_context(|| {
            format!("{name} comes from conda-forge, and there is no micromamba: install it (see mamba.readthedocs.io) and put it on PATH")
        })?;
        Ok(cmd!(sh, "{micromamba} create --yes --quiet --prefix {directory} --override-channels -c conda-forge {pin}")
            .run()?)
    })
}
