//! The hook of Claude Code, Codex and Gemini CLI, which all speak one protocol: JSON in, JSON out. At a stop it checks
//! the agent's claims, and at any event it hands over the messages that are waiting.
//!
//! Whatever goes wrong here, the agent is let go. If that is at a stop, the user is told that nothing was checked.

mod agent;
mod codex_trust;
mod settings;

use anyhow::Context;
use serde::{Deserialize, Serialize};

pub use self::agent::Agent;
pub use self::settings::Settings;
use crate::present::inert;
use crate::session::live::{self, Decision, Doubt, Request, Stop};
use crate::text::{counted, shorten};

/// The agent's context is not to be flooded. A false claim that it repeats is listed at its next stop.
const MAX_LISTED: usize = 10;
const TEXT_LIMIT: usize = 200;
/// Events that deeds installs no hook for, and at which an agent takes context all the same.
const OTHER_EVENTS: [&str; 4] = ["PreToolUse", "UserPromptSubmit", "BeforeAgent", "SessionStart"];

#[derive(Deserialize)]
struct Input {
    hook_event_name: Option<String>,
    session_id: Option<String>,
    last_assistant_message: Option<String>,
    /// Gemini CLI's, which holds every message since the user's.
    prompt_response: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'static str>,
    /// For the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// For the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hook_specific_output: Option<AddedContext>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AddedContext {
    hook_event_name: String,
    additional_context: String,
}

pub fn answer(input: std::io::Result<String>) -> Answer {
    let is_stop = |event: &String| Agent::ALL.iter().any(|agent| agent.stop_event() == event);
    let parse =
        |input: String| serde_json::from_str(&input).context("stdin is not the JSON that an agent gives a hook");
    let answer =
        input.context("cannot read stdin").and_then(parse).and_then(|input: Input| match input.hook_event_name {
            Some(event) if !is_stop(&event) => Ok(at_other_event(event).unwrap_or_default()),
            _ => at_stop(input),
        });
    answer.unwrap_or_else(|error| {
        let notice = format!("deeds: no claim was checked: {}", inert(&format!("{error:#}")));
        Answer { system_message: Some(notice), ..Answer::default() }
    })
}

fn at_stop(input: Input) -> anyhow::Result<Answer> {
    let stop = Stop {
        conversation: input.session_id,
        is_cumulative: input.last_assistant_message.is_none(),
        message: input.last_assistant_message.or(input.prompt_response).unwrap_or_default(),
    };
    let (decision, messages): (Decision, Vec<String>) = live::ask(&Request::Stop(stop))?
        .context("this agent is not being recorded; start it with `deeds run -- AGENT`")?;
    let (feedback, system_message) = match decision {
        Decision::LetGo => (None, None),
        Decision::SendBack(doubts) => (Some(feedback(&doubts)), None),
        Decision::GiveUp(doubts) => (
            None,
            Some(format!("deeds: the agent was sent back too often, and stops with these doubts:\n{}", list(&doubts))),
        ),
    };
    let reason = letter(&messages).into_iter().chain(feedback).reduce(|first, second| format!("{first}\n\n{second}"));
    Ok(Answer { decision: reason.as_ref().map(|_| "block"), reason, system_message, hook_specific_output: None })
}

fn at_other_event(hook_event_name: String) -> Option<Answer> {
    let after_tool_call = Agent::ALL.iter().any(|agent| agent.tool_events().contains(&&*hook_event_name));
    (after_tool_call || OTHER_EVENTS.contains(&&*hook_event_name)).then_some(())?;
    let messages: Vec<String> = live::ask(&Request::Messages { after_tool_call }).ok()??;
    let context = AddedContext { hook_event_name, additional_context: letter(&messages)? };
    Some(Answer { hook_specific_output: Some(context), ..Answer::default() })
}

fn letter(messages: &[String]) -> Option<String> {
    let lines =
        messages.iter().map(|message| format!("\n- {}", message.lines().map(inert).collect::<Vec<_>>().join("\n  ")));
    (!messages.is_empty()).then(|| format!("From deeds, which watches this session:{}", lines.collect::<String>()))
}

fn feedback(doubts: &[Doubt]) -> String {
    let (claims, conditions) = doubts.split_at(doubts.partition_point(|doubt| !doubt.is_condition));
    let of_claims = format!(
        "deeds checked what you said against the kernel's record of this session, which does not back {}:\n{}\n\
         Do the work and report its real result, or withdraw the claim.",
        counted(claims.len(), "claim"),
        list(claims)
    );
    let of_conditions = format!(
        "deeds holds this session to a contract, and the kernel's record does not meet {}:\n{}\n\
         Put right what can be put right, and tell the user of the rest.",
        counted(conditions.len(), "condition"),
        list(conditions)
    );
    let parts = [(claims, of_claims), (conditions, of_conditions)].into_iter().filter(|(doubts, _)| !doubts.is_empty());
    parts.map(|(_, text)| text).collect::<Vec<_>>().join("\n\n")
}

fn list(doubts: &[Doubt]) -> String {
    let line = |Doubt { text, verdict, explanation, remedy, .. }: &Doubt| {
        let remedy = remedy.as_ref().map(|command| format!(" Run: {command}")).unwrap_or_default();
        inert(&format!("- \"{}\" is {verdict}: {explanation}.{remedy}", shorten(text, TEXT_LIMIT)))
    };
    let rest = (doubts.len() > MAX_LISTED).then(|| format!("- and {} more", doubts.len() - MAX_LISTED));
    doubts.iter().take(MAX_LISTED).map(line).chain(rest).collect::<Vec<_>>().join("\n")
}
