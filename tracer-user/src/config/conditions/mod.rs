//! The one vocabulary in which rules say which acts they are about. Matching does no I/O, so it serves a call that is
//! about to be made as well as a row of the record.

mod hosts;
mod places;
#[cfg(test)]
mod tests;

use deeds_schema::{File, FileOp};
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};

pub use self::hosts::{DNS_PORT, Hosts, Peer};
pub use self::places::{Anchors, Places};
use super::CommandPattern;

/// Something that a process does. Paths are absolute and resolved.
#[derive(Clone, Copy)]
pub enum Act<'a> {
    Exec(&'a Launch<'a>),
    Read(&'a str),
    Change(&'a str),
    /// A change that takes the name away.
    Delete(&'a str),
    /// A link or a rename, after which the file could be read or run under another name.
    Alias(&'a str),
    Connect(&'a Peer),
    /// To the Unix socket at this path.
    ConnectLocally(&'a str),
}

/// A program that starts, seen through its interpreters.
#[derive(Default)]
pub struct Launch<'a> {
    /// The executable, and the scripts that it runs.
    pub files: Vec<String>,
    /// Each name that it goes by, with the arguments that follow that name.
    pub commands: Vec<(&'a str, &'a [String])>,
}

/// It matches an act that any of its fields names.
#[derive(Default)]
pub struct Condition {
    pub ran: Commands,
    /// Programs by their files.
    pub executed: Places,
    pub read: Places,
    pub changed: Places,
    pub deleted: Places,
    pub connected: Hosts,
    pub sockets: Places,
    pub except: Places,
    pub except_hosts: Hosts,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Words")]
pub struct Commands(Vec<CommandPattern>);

/// One text, or a list of them.
#[derive(Clone, Default)]
pub struct Words(pub Vec<String>);

impl Condition {
    pub fn matches(&self, act: Act<'_>, anchors: &Anchors) -> bool {
        // An exception for a link's name is none for the place that it leads to.
        let is_in = |places: &Places, path: &str| {
            let fits =
                |path: &str| places.hold_as_spelled(path, anchors) && !self.except.hold_as_spelled(path, anchors);
            !places.is_empty() && anchors.spellings(path).any(|path| fits(&path))
        };
        match act {
            Act::Exec(launch) => {
                let is_named = self.ran.include(launch) || launch.files.iter().any(|file| is_in(&self.executed, file));
                is_named && !launch.files.last().is_some_and(|file| self.except.hold(file, anchors))
            }
            Act::Read(path) => is_in(&self.read, path),
            Act::Change(path) => is_in(&self.changed, path),
            Act::Delete(path) => is_in(&self.changed, path) || is_in(&self.deleted, path),
            Act::Alias(path) => is_in(&self.read, path) || is_in(&self.executed, path),
            Act::Connect(peer) => self.connected.hold(peer) && !self.except_hosts.hold(peer),
            Act::ConnectLocally(path) => is_in(&self.sockets, path),
        }
    }
}

impl<'a> Act<'a> {
    /// What a row of `files` does to each of its names, whether or not it succeeded.
    pub fn of_file(row: &'a File) -> impl Iterator<Item = Self> {
        let act = match row.op {
            FileOp::Read => Self::Read(&row.path),
            FileOp::Delete | FileOp::Rmdir | FileOp::Rename => Self::Delete(&row.path),
            _ => Self::Change(&row.path),
        };
        std::iter::once(act).chain(row.new_name().map(|name| Self::Change(name)))
    }

    pub fn path(self) -> Option<&'a str> {
        match self {
            Self::Read(path) | Self::Change(path) | Self::Delete(path) | Self::Alias(path) => Some(path),
            Self::Exec(_) | Self::Connect(_) | Self::ConnectLocally(_) => None,
        }
    }
}

impl Launch<'_> {
    pub fn fits_any(&self, patterns: &[CommandPattern]) -> bool {
        let fits = |pattern: &CommandPattern| {
            self.commands.iter().any(|(program, arguments)| pattern.remainder(program, arguments).is_some())
        };
        patterns.iter().any(fits)
    }
}

impl Commands {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn include(&self, launch: &Launch<'_>) -> bool {
        launch.fits_any(&self.0)
    }
}

impl TryFrom<Words> for Commands {
    type Error = globset::Error;

    fn try_from(words: Words) -> Result<Self, Self::Error> {
        words.0.into_iter().map(CommandPattern::try_from).collect::<Result<_, _>>().map(Self)
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Words {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a string or a list of strings")
    }

    fn visit_str<E: Error>(mut self, word: &str) -> Result<Self, E> {
        if word.trim().is_empty() {
            return Err(E::custom("an empty string names nothing"));
        }
        self.0.push(word.into());
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(word) = items.next_element::<String>()? {
            self = self.visit_str(&word)?;
        }
        Ok(self)
    }
}
