//! The shapes of `data/programs.toml` and `data/interpreters.toml`, whose comments say what each field is for.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{CommandPattern, Globs, Names, Pattern};

type Commands = Vec<CommandPattern>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Programs {
    unread_runners: Commands,
    delegates: Commands,
    enquiries: Commands,
    transports: Commands,
    installs: Commands,
    uninstalls: Commands,
    pub commits: Commands,
    pub pushes: Commands,
    packers: Commands,
    pull_requests: Commands,
    restorers: Commands,
    resets: Commands,
    historians: Commands,
    stagers: Commands,
    worktree_makers: Commands,
    pub package_managers: Commands,
    pub rehearsals: Commands,
    pub copiers: Commands,
    pub utilities: Names,
    pub builtins: Names,
    pub cosmetic_words: Names,
    pub idle_flags: Names,
    pub narrowing_flags: Names,
    pub message_flags: Names,
    pub message_file_flags: Names,
    pub leading_flags: BTreeMap<String, Names>,
    pub option_variables: Vec<String>,
    pub delegate_sockets: Globs,
    pub remote_tools: Pattern,
    pub test_name: Pattern,
    pub warning: Pattern,
    pub unavailable: Pattern,
    pub admission: Pattern,
    pub denial: Pattern,
    pub launchers: Vec<String>,
    pub denies_warnings: Pattern,
    pub denies_problems: Pattern,
    pub usual_branches: Names,
    pub remotes: Pattern,
    pub says_all: Pattern,
    pub says_whole: Pattern,
    pub editing_tools: Pattern,
}

/// A part that a command plays by being on one of the lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    UnreadRunner,
    Delegate,
    Enquiry,
    Transport,
    Install,
    Uninstall,
    PackageManager,
    Commit,
    Push,
    Packer,
    PullRequest,
    Restorer,
    Reset,
    Historian,
    Stager,
    WorktreeMaker,
}

impl Programs {
    /// All but the package managers, whose other commands may still be wrappers.
    pub fn parts(&self) -> [(Part, &[CommandPattern]); 15] {
        [
            (Part::UnreadRunner, &self.unread_runners),
            (Part::Delegate, &self.delegates),
            (Part::Enquiry, &self.enquiries),
            (Part::Transport, &self.transports),
            (Part::Install, &self.installs),
            (Part::Uninstall, &self.uninstalls),
            (Part::Commit, &self.commits),
            (Part::Push, &self.pushes),
            (Part::Packer, &self.packers),
            (Part::PullRequest, &self.pull_requests),
            (Part::Restorer, &self.restorers),
            (Part::Reset, &self.resets),
            (Part::Historian, &self.historians),
            (Part::Stager, &self.stagers),
            (Part::WorktreeMaker, &self.worktree_makers),
        ]
    }
}

/// What a tool or a wrapper is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Test,
    Build,
    Lint,
    Format,
    Types,
}

impl Job {
    /// What does it.
    pub fn worker(self) -> &'static str {
        match self {
            Self::Test => "test runner",
            Self::Build => "build",
            Self::Lint => "linter",
            Self::Format => "formatter",
            Self::Types => "type checker",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wrappers {
    pub commands: Commands,
    pub valued_flags: Names,
    pub whole_word: Pattern,
    pub test_program: Pattern,
    pub names: BTreeMap<Job, Pattern>,
    pub defaults: BTreeMap<Job, Commands>,
}

/// Code with which tests can be cut short.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shams {
    pub exit: Pattern,
    pub clean_exit: Pattern,
    pub hollow_program: Pattern,
}

/// A program whose first plain argument is the program that matters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interpreter {
    pub family: String,
    pub programs: Names,
    pub subcommand: Option<String>,
    pub module_flag: Option<String>,
    /// With one of these, it runs no script.
    #[serde(default)]
    pub inline_flags: Names,
    #[serde(default)]
    pub valued_flags: Names,
}

impl Interpreter {
    pub fn is_shell(&self) -> bool {
        self.family == "shell"
    }
}
