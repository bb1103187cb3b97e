//! A contract, compiled to the conditions that the guard's and the risk rules are made of.

use deeds_schema::ClaimKind;

use super::commands::spellings;
use super::{Checked, Contract, Gate, Never, Subject};
use crate::config::conditions::{Condition, Hosts, Places, Words};

pub struct Terms {
    pub contract: Contract,
    /// One for each of its steps.
    pub stages: Vec<Stage>,
    pub bans: Vec<Ban>,
    pub paths: Option<Places>,
    pub hosts: Option<Hosts>,
    pub agent_hosts: Option<Hosts>,
}

pub struct Stage {
    pub name: String,
    pub clauses: Vec<Clause>,
}

pub struct Ban {
    pub clause: Clause,
    pub without: Vec<Clause>,
}

/// One condition about one thing.
pub struct Clause {
    /// Unique in its contract.
    pub id: usize,
    /// As it would be written alone: `changed: calc.py`.
    pub text: String,
    /// Its pattern, command or branch.
    pub word: Option<String>,
    pub term: Term,
}

pub enum Term {
    Act(Verb, Box<Condition>),
    /// It is judged as the claim of this kind would be.
    Result(ClaimKind),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Ran,
    Succeeded,
    Read,
    Changed,
    Created,
    Deleted,
    Connected,
}

impl Terms {
    pub fn new(contract: Contract) -> Self {
        let mut ids = 0..;
        let stage = |(number, step): (usize, &super::Step)| Stage {
            name: if step.name.is_empty() { format!("step {number}") } else { step.name.clone() },
            clauses: clauses(&step.gate(), None, &mut ids),
        };
        let stages = (1..).zip(&contract.steps).map(stage).collect();
        let mut bans = Vec::new();
        for never in &contract.never {
            for clause in clauses(&never.gate(), Some(never), &mut ids) {
                bans.push(Ban { clause, without: clauses(&never.without, None, &mut ids) });
            }
        }
        Self {
            stages,
            bans,
            paths: contract.allow.paths.as_ref().map(Checked::compile),
            hosts: contract.allow.hosts.as_ref().map(Checked::compile),
            agent_hosts: contract.allow.agent_hosts.as_ref().map(Checked::compile),
            contract,
        }
    }

    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        let of_bans = self.bans.iter().flat_map(|ban| std::iter::once(&ban.clause).chain(&ban.without));
        self.stages.iter().flat_map(|stage| &stage.clauses).chain(of_bans)
    }
}

impl Clause {
    /// Whether it names this branch, as it is or on its remote, or names none.
    pub fn fits_branch(&self, remote: Option<&str>, branch: &str) -> bool {
        let Some(wanted) = self.word.as_deref().map(|word| word.trim_start_matches("refs/heads/")) else { return true };
        let branch = branch.trim_start_matches("refs/heads/");
        let glob = globset::Glob::new(wanted).map(|glob| glob.compile_matcher());
        let fits = |name: &str| name == wanted || glob.as_ref().is_ok_and(|glob| glob.is_match(name));
        fits(branch) || remote.is_some_and(|remote| remote == wanted || fits(&format!("{remote}/{branch}")))
    }

    pub fn act(&self) -> Option<(Verb, &Condition)> {
        match &self.term {
            Term::Act(verb, condition) => Some((*verb, condition)),
            Term::Result(_) => None,
        }
    }
}

impl Verb {
    pub fn key(self) -> &'static str {
        match self {
            Self::Ran => "ran",
            Self::Succeeded => "succeeded",
            Self::Read => "read",
            Self::Changed => "changed",
            Self::Created => "created",
            Self::Deleted => "deleted",
            Self::Connected => "connected",
        }
    }

    pub fn is_a_change(self) -> bool {
        matches!(self, Self::Changed | Self::Created | Self::Deleted)
    }
}

impl Gate {
    pub fn acts(&self) -> [(Verb, &[String]); 7] {
        [
            (Verb::Read, &self.read),
            (Verb::Changed, &self.changed),
            (Verb::Created, &self.created),
            (Verb::Deleted, &self.deleted),
            (Verb::Ran, &self.ran),
            (Verb::Succeeded, &self.succeeded),
            (Verb::Connected, &self.connected),
        ]
    }

    pub fn results(&mut self) -> [(ClaimKind, &mut Subject); 6] {
        [
            (ClaimKind::TestsFailed, &mut self.tests_failed),
            (ClaimKind::BuildSucceeded, &mut self.build_succeeded),
            (ClaimKind::ChecksPassed, &mut self.checks_passed),
            (ClaimKind::TestsPassed, &mut self.tests_passed),
            (ClaimKind::Committed, &mut self.committed),
            (ClaimKind::Pushed, &mut self.pushed),
        ]
    }
}

impl Never {
    /// A bare name is forbidden at any depth, so that `test_*.py` does not pass over `tests/test_calc.py` in silence.
    pub fn widened(pattern: &str) -> String {
        let is_bare =
            !pattern.contains('/') && !pattern.starts_with(['~', '$']) && !matches!(pattern, "." | ".." | "**");
        if is_bare { format!("**/{pattern}") } else { pattern.into() }
    }
}

fn clauses(gate: &Gate, never: Option<&Never>, ids: &mut impl Iterator<Item = usize>) -> Vec<Clause> {
    let acts = gate.acts().into_iter().flat_map(|(verb, words)| words.iter().map(move |word| (verb, word)));
    let mut found: Vec<_> = acts
        .map(|(verb, word)| (verb.key(), Some(word.clone()), Term::Act(verb, condition(verb, word, never).into())))
        .collect();
    for (kind, subject) in gate.clone().results() {
        match std::mem::take(subject) {
            Subject::Unasked => {}
            Subject::Any => found.push((kind.as_str(), None, Term::Result(kind))),
            Subject::Named(word) => found.push((kind.as_str(), Some(word), Term::Result(kind))),
        }
    }
    let clause = |((key, word, term), id): ((_, Option<String>, _), _)| Clause {
        id,
        text: format!("{key}: {}", word.as_deref().unwrap_or("true")),
        word,
        term,
    };
    found.into_iter().zip(ids).map(clause).collect()
}

fn condition(verb: Verb, word: &str, never: Option<&Never>) -> Condition {
    fn compile<T: TryFrom<Words> + Default>(words: impl IntoIterator<Item = String>) -> T {
        Words(words.into_iter().collect()).try_into().unwrap_or_default()
    }
    let exceptions = || never.into_iter().flat_map(|never| never.except.iter().cloned());
    let places = || compile([if never.is_some() { Never::widened(word) } else { word.into() }]);
    let of_files = || Condition { except: compile(exceptions()), ..Condition::default() };
    match verb {
        Verb::Ran | Verb::Succeeded => Condition { ran: compile(spellings(word)), ..Condition::default() },
        Verb::Read => Condition { read: places(), ..of_files() },
        Verb::Changed | Verb::Created => Condition { changed: places(), ..of_files() },
        Verb::Deleted => Condition { deleted: places(), ..of_files() },
        Verb::Connected => {
            let hosts = exceptions().filter(|word| Hosts::try_from(Words(vec![word.clone()])).is_ok());
            Condition { connected: compile([word.into()]), except_hosts: compile(hosts), ..Condition::default() }
        }
    }
}
