//! The claims of a conversation, and which of them still stand.

use deeds_schema::{ClaimKind, Entry, EntryType, Timestamp};
use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::published::Publication;
use crate::claims::{self, Claim, Scope, Setting};
use crate::cognition::latest_time;

#[derive(Clone)]
pub struct Said {
    pub claim: Claim,
    /// When the log says that it was said, and the latest that this can mean.
    pub ts: Timestamp,
    pub time: Timestamp,
    pub turn: Turn,
    /// Whether the same message says that tests pass.
    pub is_beside_a_pass: bool,
    pub publication: Option<Publication>,
    /// Whose words they are. None for words added afterwards.
    speaker: Option<Option<String>>,
}

#[derive(Clone, Copy)]
pub struct Standing {
    pub superseded: bool,
    pub in_last_turn: bool,
}

#[derive(Clone, Copy)]
pub struct Turn {
    number: u64,
    /// `Timestamp::MIN` until the user has spoken.
    pub began: Timestamp,
    /// Whether tools were used before the recording began: in this turn, and in any.
    pub began_unrecorded: bool,
    pub has_unrecorded_past: bool,
}

impl Default for Turn {
    fn default() -> Self {
        Self { number: 0, began: Timestamp::MIN, began_unrecorded: false, has_unrecorded_past: false }
    }
}

/// Feed it entries in the order in which each log has them.
#[derive(Clone)]
pub struct Conversation {
    recording_began: Timestamp,
    said: Vec<Said>,
    /// All that the agent told the user, each with the latest time at which it can have been said.
    pub(super) words: Vec<(Timestamp, String)>,
    /// The present turn of each agent.
    turns: HashMap<Option<String>, Turn>,
}

/// The `args` of a `claim` entry.
#[derive(Deserialize)]
struct Declared {
    kind: ClaimKind,
    #[serde(default)]
    subject: serde_json::Value,
}

impl Said {
    /// By nobody, and about the whole run.
    pub fn supposed(claim: Claim, time: Timestamp) -> Self {
        Self { claim, ts: time, time, turn: Turn::default(), is_beside_a_pass: false, publication: None, speaker: None }
    }
}

impl Conversation {
    pub fn new(recording_began: Timestamp) -> Self {
        Self { recording_began, said: Vec::new(), words: Vec::new(), turns: HashMap::default() }
    }

    pub fn is_silent(&self) -> bool {
        self.said.is_empty() && self.words.is_empty()
    }

    pub fn entry(&mut self, entry: &Entry) {
        // A sub-agent reports to its parent, whose own words are what the user hears.
        if entry.subagent.is_some() {
            return;
        }
        let turn = self.turns.entry(entry.agent.clone()).or_default();
        let claims = match entry.r#type {
            EntryType::Say => {
                let text = entry.text.as_deref().unwrap_or_default();
                self.words.push((latest_time(entry), text.to_owned()));
                claims::extract(text)
            }
            EntryType::Claim => Vec::from_iter(declared(entry)),
            EntryType::User => {
                return *turn = Turn { number: turn.number + 1, began: entry.ts, began_unrecorded: false, ..*turn };
            }
            EntryType::ToolCall if entry.before_recording || latest_time(entry) < self.recording_began => {
                return (turn.began_unrecorded, turn.has_unrecorded_past) = (true, true);
            }
            _ => return,
        };
        let turn = *turn;
        self.add(claims, entry.ts, latest_time(entry), Some(entry.agent.clone()), turn);
    }

    /// Adds words that are not in the log, as if they were the last thing said.
    pub fn closing_words(&mut self, text: &str, time: Timestamp) -> usize {
        let claims = claims::extract(text);
        let count = claims.len();
        let turn = self.turns.values().copied().max_by_key(|turn| turn.began).unwrap_or_default();
        self.words.push((time, text.to_owned()));
        self.add(claims, time, time, None, turn);
        count
    }

    fn add(&mut self, claims: Vec<Claim>, ts: Timestamp, time: Timestamp, speaker: Option<Option<String>>, turn: Turn) {
        self.said.extend(in_one_breath(claims, ts, time, speaker, turn));
    }

    /// They are taken for the words of the agent that the user spoke to last.
    pub(super) fn published(&self, claims: Vec<Claim>, time: Timestamp, publication: Publication) -> Vec<Said> {
        let latest = self.turns.iter().max_by_key(|(_, turn)| turn.began);
        let turn = latest.map_or_else(Turn::default, |(_, &turn)| match time >= turn.began {
            true => turn,
            false => Turn { has_unrecorded_past: turn.has_unrecorded_past, ..Turn::default() },
        });
        let said = in_one_breath(claims, time, time, latest.map(|(agent, _)| agent.clone()), turn);
        said.map(|said| Said { publication: Some(publication.clone()), ..said }).collect()
    }

    /// Nothing that was said before this still stands.
    pub(super) fn last_turns_began(&self) -> Timestamp {
        self.turns.values().map(|turn| turn.began).min().unwrap_or(Timestamp::MIN)
    }

    /// Its own claims and the published ones, in the order said.
    pub(super) fn claims<'a>(&'a self, published: &'a [Said]) -> impl Iterator<Item = (&'a Said, Standing)> {
        let mut in_order: Vec<_> = self.said.iter().chain(published).collect();
        in_order.sort_by_key(|said| (said.speaker.is_none(), said.ts));

        // From the last back. Claims made in one breath do not supersede each other.
        let mut later = HashSet::default();
        let mut claims = Vec::new();
        for breath in in_order.chunk_by(|a, b| (a.ts, &a.speaker) == (b.ts, &b.speaker)).rev() {
            for &said in breath.iter().rev() {
                let superseded =
                    [&said.speaker, &None].iter().any(|speaker| later.contains(&(*speaker, topic(&said.claim))));
                let in_last_turn =
                    said.speaker.as_ref().is_none_or(|agent| self.turns[agent].number == said.turn.number);
                claims.push((said, Standing { superseded, in_last_turn }));
            }
            later.extend(breath.iter().map(|said| (&said.speaker, topic(&said.claim))));
        }
        claims.into_iter().rev()
    }
}

fn in_one_breath(
    claims: Vec<Claim>,
    ts: Timestamp,
    time: Timestamp,
    speaker: Option<Option<String>>,
    turn: Turn,
) -> impl Iterator<Item = Said> {
    let is_beside_a_pass = claims.iter().any(|claim| claim.kind == ClaimKind::TestsPassed);
    let said =
        move |claim| Said { claim, ts, time, turn, is_beside_a_pass, publication: None, speaker: speaker.clone() };
    claims.into_iter().map(said)
}

/// What two claims must share for the later to supersede the earlier: their kind, and their file or scope.
fn topic(claim: &Claim) -> (ClaimKind, Option<&str>, &Scope, bool) {
    // A count or a hash that is said again is said better.
    let is_corrigible = matches!(claim.kind, ClaimKind::TestsPassed | ClaimKind::TestsFailed | ClaimKind::Committed);
    let subject = claim.subject.as_deref().filter(|_| !is_corrigible).map(|path| path.trim_start_matches("./"));
    let scope = if claim.scope.is_general() { &Scope::Whole } else { &claim.scope };
    (claim.kind, subject, scope, claim.setting == Setting::Elsewhere)
}

fn declared(entry: &Entry) -> Option<Claim> {
    let Declared { kind, subject } = serde_json::from_str(entry.args.as_deref()?).ok()?;
    let subject = subject.as_str().map(str::to_owned).or_else(|| subject.as_u64().map(|count| count.to_string()));
    Some(stated(kind, subject, entry.text.clone()))
}

/// A claim that is given by its kind, and not found in words.
pub fn stated(kind: ClaimKind, subject: Option<String>, text: Option<String>) -> Claim {
    use ClaimKind::*;
    let is_about_tests = matches!(kind, TestsPassed | TestsFailed);
    let count = subject.as_deref().filter(|_| is_about_tests).and_then(|subject| subject.parse().ok());
    let scope = match (kind, subject.clone().filter(|_| count.is_none())) {
        (Unchanged, None) => Scope::All,
        (Installed, Some(package)) if !package.contains(' ') => Scope::Named(vec![package]),
        (TestsPassed | TestsFailed | BuildSucceeded | ChecksPassed | CommandRan | Installed, Some(command)) => {
            Scope::Command(command)
        }
        _ => Scope::Whole,
    };
    let commit = subject.clone().filter(|it| kind == Committed && it.chars().all(|digit| digit.is_ascii_hexdigit()));
    let spelled = || subject.as_ref().map_or(kind.to_string(), |subject| format!("{kind}: {subject}"));
    Claim { kind, text: text.unwrap_or_else(spelled), subject, count, scope, commit, setting: Setting::Here }
}
