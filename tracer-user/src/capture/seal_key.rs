//! The key with which this machine's drains sign. Only root, and the installed helper, can read it.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, ensure};
use nix::unistd::Uid;

use crate::disk;
use crate::keys::SigningKey;
use crate::store::seal::MACHINE_KEY;

const DIRECTORY: &str = "/var/lib/deeds";
const PRIVATE_KEY: &str = "/var/lib/deeds/seal.key";

/// Root makes it if there is none.
pub fn load() -> anyhow::Result<SigningKey> {
    let is_root = Uid::effective().is_root();
    if is_root && !Path::new(PRIVATE_KEY).exists() {
        let create = || {
            DirBuilder::new().recursive(true).mode(0o755).create(DIRECTORY)?;
            std::fs::set_permissions(DIRECTORY, Permissions::from_mode(0o755))?;
            disk::add_unless_there(Path::new(PRIVATE_KEY), &SigningKey::generate()?.to_pem(), 0o600)
        };
        create().with_context(|| format!("cannot create {PRIVATE_KEY}"))?;
    }
    let read = || {
        let file = disk::open_unless_link(Path::new(PRIVATE_KEY))?;
        let metadata = file.metadata()?;
        ensure!(metadata.uid() == 0 && metadata.mode() & 0o077 == 0, "it is not root's alone");
        SigningKey::from_pem(&std::io::read_to_string(file)?)
    };
    let key = read().with_context(|| format!("cannot use {PRIVATE_KEY}"))?;
    let public = key.public().to_pem();
    if is_root && std::fs::read_to_string(MACHINE_KEY).ok().as_ref() != Some(&public) {
        // A key that was put here by hand may have come without its public half. A seal holds that too.
        let _ = std::fs::remove_file(MACHINE_KEY);
        let _ = disk::add_unless_there(Path::new(MACHINE_KEY), &public, 0o644);
    }
    Ok(key)
}
