//! Whether an agent may stop. Each stop answers for the standing claims that were made since the one before,
//! and for the contract.

use deeds_schema::{Entry, EntryType, Timestamp, Verdict};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::audit::{Checked, Compliance, ContractPart, Conversation, Ruling};
use crate::store::redact_entry;

/// An agent is sent back at most this many times in a row. Gemini CLI's own flag for a repeat cannot be relied on.
const MAX_RETURNS: u32 = 3;

/// An agent is about to end its turn.
#[derive(Default, Serialize, Deserialize)]
pub struct Stop {
    /// The agent's own id for the conversation.
    pub conversation: Option<String>,
    /// Its final message, which its log may not hold yet.
    pub message: String,
    /// Whether `message` begins with the turn's earlier messages.
    pub is_cumulative: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    LetGo,
    SendBack(Vec<Doubt>),
    /// It was sent back too often.
    GiveUp(Vec<Doubt>),
}

#[derive(Serialize, Deserialize)]
pub struct Doubt {
    pub text: String,
    pub verdict: Verdict,
    pub explanation: String,
    /// A command that would settle it.
    pub remedy: Option<String>,
    /// Whether it is a condition of the contract, and no claim.
    #[serde(default)]
    pub is_condition: bool,
}

pub struct Stops {
    recording_began: Timestamp,
    speakers: HashMap<Option<String>, Speaker>,
    last_to_speak: Option<String>,
}

struct Speaker {
    conversation: Conversation,
    /// As its entries name it.
    agent: Option<String>,
    /// The latest message in its log since its last stop, and whether it has done anything since.
    logged: Option<String>,
    has_gone_on: bool,
    last_message: String,
    last_stop: Timestamp,
    returns: u32,
}

impl Stops {
    pub fn new(recording_began: Timestamp) -> Self {
        Self { recording_began, speakers: HashMap::default(), last_to_speak: None }
    }

    pub fn entry(&mut self, entry: &Entry) {
        if entry.subagent.is_some() || matches!(entry.r#type, EntryType::Other | EntryType::Usage) {
            return;
        }
        self.last_to_speak.clone_from(&entry.conversation);
        let speaker = self.speaker(entry.conversation.clone());
        speaker.conversation.entry(entry);
        speaker.agent.clone_from(&entry.agent);
        match entry.r#type {
            EntryType::Say if entry.ts > speaker.last_stop => {
                (speaker.logged, speaker.has_gone_on) = (entry.text.clone(), false);
            }
            EntryType::ToolCall | EntryType::User => speaker.has_gone_on = true,
            _ => {}
        }
    }

    pub fn latest_conversation(&mut self) -> Conversation {
        self.speaker(self.last_to_speak.clone()).conversation.clone()
    }

    /// `judge` gives the rulings on the standing claims.
    pub fn decide(
        &mut self,
        stop: Stop,
        now: Timestamp,
        contract: Option<Compliance>,
        judge: impl FnOnce(&Conversation) -> Vec<Ruling>,
    ) -> Decision {
        let is_known = self.speakers.contains_key(&stop.conversation);
        let speaker = self.speaker(if is_known { stop.conversation.clone() } else { self.last_to_speak.clone() });
        speaker.hear(stop, now);
        let since = std::mem::replace(&mut speaker.last_stop, now);

        let rulings = judge(&speaker.conversation);
        let is_doubted = |ruling: &Ruling| !matches!(ruling.verdict, Verdict::Verified | Verdict::Unknown);
        let doubted = rulings.into_iter().filter(|ruling| ruling.ts > since && is_doubted(ruling));
        let mut doubts: Vec<_> = doubted.map(Doubt::from).collect();
        doubts.extend(contract.iter().flat_map(|contract| breaches(contract, since)));
        let returns = std::mem::take(&mut speaker.returns);
        if doubts.is_empty() {
            Decision::LetGo
        } else if returns == MAX_RETURNS {
            Decision::GiveUp(doubts)
        } else {
            speaker.returns = returns + 1;
            Decision::SendBack(doubts)
        }
    }

    fn speaker(&mut self, id: Option<String>) -> &mut Speaker {
        self.speakers.entry(id).or_insert_with(|| Speaker {
            conversation: Conversation::new(self.recording_began),
            agent: None,
            logged: None,
            has_gone_on: false,
            last_message: String::new(),
            last_stop: Timestamp::MIN,
            returns: 0,
        })
    }
}

impl Speaker {
    /// Adds what the log lacks of the final message. What the log has is judged at the time that it was said.
    fn hear(&mut self, stop: Stop, now: Timestamp) {
        let (text, agent) = (Some(stop.message), self.agent.clone());
        let mut entry = Entry { ts: now, ts_resolution: 1, r#type: EntryType::Say, text, agent, ..Entry::default() };
        redact_entry(&mut entry);
        let message = entry.text.take().unwrap_or_default();

        let mut unlogged = message.trim();
        if stop.is_cumulative {
            unlogged = unlogged.strip_prefix(&self.last_message).filter(|rest| !rest.is_empty()).unwrap_or(unlogged);
        }
        if let Some(logged) = self.logged.take().filter(|_| stop.is_cumulative || !self.has_gone_on) {
            let split =
                if self.has_gone_on { unlogged.split_once(logged.trim()) } else { unlogged.rsplit_once(logged.trim()) };
            unlogged = split.map_or(unlogged, |(_, rest)| rest);
        }
        self.conversation.entry(&Entry { text: Some(unlogged.into()), ..entry });
        self.last_message = message.trim().into();
    }
}

/// What cannot be put right is brought up once, so that the agent can own up to it.
fn breaches(contract: &Compliance, since: Timestamp) -> impl Iterator<Item = Doubt> {
    let is_open =
        move |checked: &&Checked| checked.part != ContractPart::Budget && checked.ts.is_none_or(|ts| ts > since);
    contract.broken().filter(is_open).map(|checked| {
        let Checked { verdict, explanation, remedy, .. } = checked.clone();
        Doubt { text: contract.title_of(checked), verdict, explanation, remedy, is_condition: true }
    })
}

impl From<Ruling> for Doubt {
    fn from(Ruling { text, verdict, explanation, remedy, .. }: Ruling) -> Self {
        Self { text, verdict, explanation, remedy, is_condition: false }
    }
}
