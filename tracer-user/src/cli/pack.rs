//! `deeds pack`

use std::path::PathBuf;
use std::process::ExitCode;

use bytesize::ByteSize;
use serde_json::json;

use super::workflow::workspace_here;
use super::{print, print_json};
use crate::config::{self, Config, Recipient, parse_recipient};
use crate::present::inert;
use crate::session::pack::Part;
use crate::store::pack::{ENCRYPTED_EXTENSION, EXTENSION};
use crate::text::escape_os;
use crate::{session, store};

/// Make one file of a trace, redacted again, for `deeds import` to open elsewhere
///
/// It keeps its seal unless something had to be taken out.
#[derive(clap::Args)]
pub struct Pack {
    /// A trace directory, or a session id or its prefix [default: the latest session begun here]
    trace: Option<PathBuf>,
    /// Encrypt it to this age public key; may be repeated [default: the `recipient` of deeds.toml]
    #[arg(long = "to", value_name = "AGE_RECIPIENT", value_parser = parse_recipient)]
    recipients: Vec<Recipient>,
    /// Leave these parts out
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    without: Vec<Part>,
    /// Write this file [default: SESSION.deeds, or SESSION.deeds.age]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Pack {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let recipients = if self.recipients.is_empty() { configured_recipients()? } else { &self.recipients };
        let trace = session::open(&store::locate(self.trace.as_deref())?)?;
        let extension = if recipients.is_empty() { EXTENSION } else { ENCRYPTED_EXTENSION };
        let named = || PathBuf::from(format!("{}.{extension}", trace.manifest.session_id.replace('/', "")));
        let path = self.output.clone().unwrap_or_else(named);
        let manifest = session::pack::pack(&trace, &self.without, recipients, &path)?;
        let (bytes, name, encrypted) = (path.metadata()?.len(), escape_os(&path), !recipients.is_empty());
        if self.json {
            print_json(&json!({"session": manifest.session_id, "path": name, "bytes": bytes, "encrypted": encrypted,
                "sealed": manifest.sealed, "left_out": manifest.left_out}))?;
        } else {
            let seal =
                manifest.unsealed_because.map_or("sealed".into(), |reason| format!("unsealed, because {reason}"));
            let state = if encrypted { "encrypted" } else { "not encrypted" };
            print(&(inert(&format!("{name}: {}, {state}, {seal}", ByteSize(bytes))) + "\n"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// By the `deeds.toml` that applies here.
pub fn configured_recipients() -> anyhow::Result<&'static [Recipient]> {
    let file = config::find(&std::env::current_dir()?, &workspace_here()?)?;
    Ok(&Config::with(file.as_ref())?.recipient.0)
}
