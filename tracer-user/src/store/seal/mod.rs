//! The seal: `seal.json` vouches for the manifest, and the manifest for every other file. docs/seal.md says what that
//! proves.

mod check;
mod files;

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use deeds_schema::{Manifest, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::check::{Alteration, Inspection};
pub use self::files::{UNPACKED, sealed_files};
use super::replace_privately;
use super::trace::MANIFEST;
use crate::keys::{PublicKey, SigningKey};
use crate::text::hexadecimal;
use crate::text::sha256;

pub const FILE_NAME: &str = "seal.json";
/// The public half of the key that this machine seals with.
pub const MACHINE_KEY: &str = "/var/lib/deeds/seal.pub";
/// So that a signature on a seal can be taken for nothing else.
const PURPOSE: &str = "deeds seal 1";

/// The whole of `seal.json`. An unsealed trace has one with no key, which shows accidents and nothing more.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    /// A [`Statement`] in JSON. These are the bytes that are signed.
    statement: String,
    /// In PEM.
    key: Option<String>,
    /// Ed25519, in Base64. With no key, the statement's SHA-256.
    signature: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub purpose: String,
    pub session: String,
    pub manifest_sha256: String,
    #[serde(flatten)]
    pub drained: Option<Drained>,
}

/// What the privileged part knows at first hand.
#[derive(Clone, Serialize, Deserialize)]
pub struct Drained {
    /// The user who recorded.
    pub uid: u32,
    pub began_ts: Timestamp,
    pub ended_ts: Timestamp,
    pub records: u64,
    /// The SHA-256 of all records, in the order drained.
    pub chain: String,
}

/// Given the manifest's SHA-256, it gives the seal or the reason why there is none.
pub type Signer<'a> = Box<dyn FnOnce(&str) -> Result<Seal, String> + 'a>;

impl Seal {
    pub fn new(session: &str, manifest_sha256: &str, signed: Option<(Drained, &SigningKey)>) -> Self {
        let (drained, key) = signed.unzip();
        let (session, manifest_sha256) = (session.into(), manifest_sha256.into());
        let statement =
            serde_json::json!(Statement { purpose: PURPOSE.into(), session, manifest_sha256, drained }).to_string();
        let signature = key
            .map_or_else(|| sha256(statement.as_bytes()), |key| BASE64_STANDARD.encode(key.sign(statement.as_bytes())));
        Self { statement, key: key.map(|key| key.public().to_pem()), signature }
    }

    /// None unless these are exactly the bytes that were written, under a signature that holds.
    fn read(bytes: &[u8]) -> Option<(Statement, Option<PublicKey>)> {
        let seal = serde_json::from_slice::<Self>(bytes).ok().filter(|seal| pretty(seal) == bytes)?;
        let key = seal.key.as_deref().map(PublicKey::from_pem).transpose().ok()?;
        let holds = match &key {
            Some(key) => {
                let signature = BASE64_STANDARD.decode(&seal.signature).ok()?;
                Some(key.to_pem()) == seal.key && key.verify(seal.statement.as_bytes(), &signature)
            }
            None => seal.signature == sha256(seal.statement.as_bytes()),
        };
        let statement: Statement = serde_json::from_str(&seal.statement).ok()?;
        (holds && statement.purpose == PURPOSE).then_some((statement, key))
    }
}

pub fn unsigned(reason: impl Into<String>) -> Signer<'static> {
    let reason = reason.into();
    Box::new(|_| Err(reason))
}

/// Writes the seal, and last of all the manifest.
pub fn close(directory: &Path, manifest: &mut Manifest, sign: Signer<'_>) -> anyhow::Result<()> {
    (manifest.files, manifest.sealed, manifest.unsealed_because) = (files::digests(directory)?, true, None);
    let seal = sign(&sha256(pretty(manifest))).unwrap_or_else(|reason| {
        (manifest.sealed, manifest.unsealed_because) = (false, Some(reason));
        Seal::new(&manifest.session_id, &sha256(pretty(manifest)), None)
    });
    replace_privately(&directory.join(FILE_NAME), &pretty(&seal))?;
    replace_privately(&directory.join(MANIFEST), &pretty(manifest))
}

/// Only who knows the secret can have a seal made for this id.
pub fn session_id(secret: &str) -> String {
    hexadecimal(&Sha256::digest(secret)[..8])
}

fn pretty(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string_pretty(value).expect("its keys are all text") + "\n").into_bytes()
}
