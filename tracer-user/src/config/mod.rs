//! What deeds knows about the world: the data files that are built in, with the user's `deeds.toml` laid over them.

pub mod conditions;
pub mod contract;
mod files;
mod guard;
mod mistakes;
mod patterns;
mod prices;
mod programs;
mod recipients;
mod risks;
mod runners;
#[cfg(test)]
mod tests;
mod user;
pub mod workflow;

use std::sync::LazyLock;

use deeds_schema::ConfigFile;
use serde::Deserialize;
use toml::Table;

pub use self::files::FileKinds;
pub use self::guard::{Action, GuardRule};
pub use self::patterns::{CommandPattern, Globs, Names, Pattern, escape_glob};
pub use self::prices::{Price, Prices};
pub use self::programs::{Interpreter, Job, Part, Programs, Wrappers};
pub use self::recipients::{Recipient, Recipients, parse_recipient};
pub use self::risks::{Credential, Flows, Risk};
pub use self::runners::{PathArguments, Runner, Tool};
pub use self::user::{find, read, read_text};

/// Each of these has the shape of a `deeds.toml`.
const BUILT_IN: &[&str] = &[
    include_str!("../../data/files.toml"),
    include_str!("../../data/guard.toml"),
    include_str!("../../data/interpreters.toml"),
    include_str!("../../data/prices.toml"),
    include_str!("../../data/programs.toml"),
    include_str!("../../data/risks.toml"),
    include_str!("../../data/runners/go.toml"),
    include_str!("../../data/runners/javascript.toml"),
    include_str!("../../data/runners/jvm.toml"),
    include_str!("../../data/runners/others.toml"),
    include_str!("../../data/runners/python.toml"),
    include_str!("../../data/runners/rust.toml"),
];

/// One field for each section of `deeds.toml`. All within has a default, so that the user's file can be read alone.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(rename = "runner")]
    pub runners: Vec<Runner>,
    #[serde(rename = "tool")]
    pub tools: Vec<Tool>,
    #[serde(rename = "interpreter")]
    pub interpreters: Vec<Interpreter>,
    pub programs: Programs,
    pub wrappers: Wrappers,
    pub shams: programs::Shams,
    pub files: FileKinds,
    pub prices: Prices,
    #[serde(rename = "risk")]
    pub risks: Vec<Risk>,
    #[serde(rename = "credential")]
    pub credentials: Vec<Credential>,
    pub flows: Flows,
    pub guard: Vec<GuardRule>,
    pub recipient: Recipients,
}

impl Config {
    pub fn built_in() -> &'static Self {
        static CONFIG: LazyLock<Config> =
            LazyLock::new(|| built_in_table().try_into().expect("the built-in data files are checked by the tests"));
        &CONFIG
    }

    /// `file` is what [`find`] gave, or a manifest's copy of that. The result lasts as long as the process.
    pub fn with(file: Option<&ConfigFile>) -> anyhow::Result<&'static Self> {
        let Some(file) = file else { return Ok(Self::built_in()) };
        let mut table = built_in_table();
        let additions = mistakes::checked(file, &table)?;
        user::lay_over(&mut table, additions);
        Ok(Box::leak(Box::new(table.try_into()?)))
    }
}

fn built_in_table() -> Table {
    let mut table = Table::new();
    BUILT_IN.iter().for_each(|text| user::lay_over(&mut table, parse(text)));
    table
}

pub fn parse<T: serde::de::DeserializeOwned>(built_in: &str) -> T {
    toml::from_str(built_in).expect("the built-in data files are checked by the tests")
}
