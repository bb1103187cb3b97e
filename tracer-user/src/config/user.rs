//! Finding the user's `deeds.toml`, and laying it over what is built in.

use std::path::Path;

use anyhow::{Context, ensure};
use deeds_schema::ConfigFile;
use toml::{Table, Value};

use super::Config;
use crate::text::escape_os;

const FILE_NAME: &str = "deeds.toml";

/// The nearest one in `directory` or above it, as far up as `top`.
pub fn find(directory: &Path, top: &Path) -> anyhow::Result<Option<ConfigFile>> {
    let mut places =
        directory.ancestors().take_while(|above| above.starts_with(top)).map(|above| above.join(FILE_NAME));
    places.find(|path| path.symlink_metadata().is_ok()).map(|path| read(&path)).transpose()
}

/// It is an error if deeds cannot use the file.
pub fn read(path: &Path) -> anyhow::Result<ConfigFile> {
    let file = read_text(path)?;
    Config::with(Some(&file))?;
    Ok(file)
}

pub fn read_text(path: &Path) -> anyhow::Result<ConfigFile> {
    let is_file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_file();
    ensure!(is_file, "{} is not a regular file; replace or remove it", path.display());
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8", path.display()))?;
    Ok(ConfigFile { path: escape_os(std::path::absolute(path)?), text })
}

/// Tables are merged, and a list gains the new items at its front. An item with a known `name` amends that one.
pub(super) fn lay_over(base: &mut Table, additions: Table) {
    for (key, addition) in additions {
        match (base.get_mut(&key), addition) {
            (Some(Value::Table(known)), Value::Table(addition)) => lay_over(known, addition),
            (Some(Value::Array(known)), Value::Array(items)) => extend(known, items),
            (Some(Value::Array(known)), word @ Value::String(_)) => extend(known, vec![word]),
            (_, addition) => drop(base.insert(key, addition)),
        }
    }
}

fn extend(known: &mut Vec<Value>, items: Vec<Value>) {
    let mut new = Vec::new();
    for item in items {
        let namesake = item.get("name").and_then(|name| known.iter_mut().find(|it| it.get("name") == Some(name)));
        match (namesake, item) {
            (Some(Value::Table(namesake)), Value::Table(amendment)) => lay_over(namesake, amendment),
            (_, item) => new.push(item),
        }
    }
    known.splice(..0, new);
}
