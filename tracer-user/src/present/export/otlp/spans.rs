//! What each kind of span says.

use deeds_schema::{Exec, Timestamp};
use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::{ROOT, Span, event};
use crate::paths::file_name;
use crate::present::export::dialogue::{Call, Message, Source, Thread};
use crate::present::export::record::{self, Record};
use crate::present::terminal::exit_status;

const PROVIDERS: [(&str, &str); 4] =
    [("claude", "anthropic"), ("gpt", "openai"), ("codex", "openai"), ("gemini", "gcp.gemini")];

pub(super) fn root(record: &Record) -> Span {
    let (manifest, totals, report) = (&record.manifest, &record.totals, &record.report);
    let claims = report.claims.iter().map(|claim| event("claim", claim.ts, json!(claim)));
    let findings = report.findings.iter().map(|finding| event("finding", finding.ts, json!(finding)));
    let prompt = totals.tokens_in.saturating_add(totals.tokens_cached);
    let counted = |tokens| (prompt > 0 || totals.tokens_out > 0).then_some(tokens);
    Span {
        key: ROOT.into(),
        name: format!("invoke_agent {}", record.agent()),
        times: record.extent(),
        attributes: json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": record.agent(),
            "gen_ai.provider.name": provider(totals.model.as_deref()),
            "gen_ai.request.model": totals.model,
            "gen_ai.conversation.id": record.threads.first().map(|thread| &thread.conversation),
            "gen_ai.usage.input_tokens": counted(prompt),
            "gen_ai.usage.cache_read.input_tokens": counted(totals.tokens_cached),
            "gen_ai.usage.output_tokens": counted(totals.tokens_out),
            "deeds.cost_usd": totals.cost_usd,
            "deeds.complete": manifest.complete,
            "deeds.imported": manifest.imported,
            "deeds.succeeded": totals.succeeded,
        }),
        events: claims.chain(findings).collect(),
        error: failure(manifest.exit_code, manifest.signal),
        ..Span::default()
    }
}

pub(super) fn other_agent(thread: &Thread, end: Timestamp) -> Span {
    let words = thread.messages.iter().flat_map(|message| [message.ts, message.last_ts]);
    let times = words.chain(thread.calls().map(|call| call.step.end_ts.unwrap_or(end)));
    Span {
        parent: Some(ROOT.into()),
        name: format!("invoke_agent {}", thread.name()),
        times: times.fold((end, Timestamp::MIN), |(first, last), time| (first.min(time), last.max(time))),
        attributes: json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": thread.name(),
            "gen_ai.provider.name": provider(thread.messages.iter().find_map(|message| message.model.as_deref())),
        }),
        ..Span::default()
    }
}

/// A log does not say when the model was asked, so a reply begins where the thing before it ended.
pub(super) fn replies(thread: &Thread) -> impl Iterator<Item = Span> {
    let (mut asked, mut prompts) = (None, Vec::new());
    thread.messages.iter().filter_map(move |message| {
        let results = message.calls.iter().filter_map(|call| call.step.end_ts);
        let start = asked.replace(results.fold(message.last_ts, Ord::max)).unwrap_or(message.ts).min(message.ts);
        if message.source == Source::User {
            prompts.push(json!({"role": "user", "parts": [{"type": "text", "content": message.text}]}));
        }
        (message.source == Source::Agent).then(|| reply(message, start, std::mem::take(&mut prompts)))
    })
}

fn reply(message: &Message, start: Timestamp, prompts: Vec<Value>) -> Span {
    let words = [("reasoning", &message.thought), ("text", &message.text)].into_iter();
    let words = words.filter_map(|(kind, text)| Some(json!({"type": kind, "content": text.as_ref()?})));
    let calls = message.calls.iter().map(|Call { step, arguments, .. }| {
        json!({"type": "tool_call", "id": step.call_id, "name": step.tool, "arguments": arguments})
    });
    let reason = if message.calls.is_empty() { "stop" } else { "tool_call" };
    let output = json!([{"role": "assistant", "parts": Vec::from_iter(words.chain(calls)), "finish_reason": reason}]);
    Span {
        key: format!("reply {}", message.seq),
        name: message.model.as_ref().map_or("chat".into(), |model| format!("chat {model}")),
        is_request: true,
        times: (start, message.last_ts),
        attributes: json!({
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider(message.model.as_deref()),
            "gen_ai.request.model": message.model,
            "gen_ai.input.messages": (!prompts.is_empty()).then(|| json!(prompts).to_string()),
            "gen_ai.output.messages": output.to_string(),
            "gen_ai.usage.input_tokens": message.tokens.map(|it| it.prompt),
            "gen_ai.usage.cache_read.input_tokens": message.tokens.map(|it| it.cached),
            "gen_ai.usage.output_tokens": message.tokens.map(|it| it.generated),
        }),
        ..Span::default()
    }
}

pub(super) fn tool(record: &Record, call: &Call, end: Timestamp) -> Span {
    let (step, effects) = (&call.step, record.effects_of(call));
    let runs = effects.iter().flat_map(|it| &it.runs).map(|row| event("run", row.ts, record::run(row)));
    let edits = effects.iter().flat_map(|it| &it.edits);
    let edits = edits.map(|row| event("edit", row.ts, json!({"path": row.path, "effect": row.effect})));
    Span {
        key: format!("call {}", step.call_id),
        name: format!("execute_tool {}", step.tool),
        times: (step.ts, step.end_ts.unwrap_or(end)),
        attributes: json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": step.tool,
            "gen_ai.tool.call.id": step.call_id,
            "gen_ai.tool.call.arguments": (!call.arguments.is_null()).then(|| call.arguments.to_string()),
            "gen_ai.tool.call.result": call.result,
            "deeds.step": step.step,
            "deeds.outcome": step.outcome,
            "deeds.matched_by": step.matched_by,
            "deeds.command_status": step.command_status,
        }),
        events: runs.chain(edits).collect(),
        error: step.outcome.filter(|_| step.went_wrong()).map(|outcome| outcome.to_string()),
        ..Span::default()
    }
}

/// A process stands under its parent, unless it is the first of its call.
pub(super) fn processes(record: &Record, end: Timestamp) -> impl Iterator<Item = Span> {
    let calls: HashSet<_> = record.calls().map(|call| &call.step.call_id).collect();
    let execs: HashMap<_, _> = record.execs.iter().map(|row| (row.exec_id, row)).collect();
    let mut contacts = HashMap::<_, Vec<_>>::default();
    for row in &record.net {
        contacts.entry(row.exec_id).or_default().push(event("net", row.ts, record::contact(row)));
    }
    let key = |row: &Exec| format!("process {}", row.exec_id.0);
    record.execs.iter().map(move |row| {
        let parent = row.parent_exec_id.and_then(|id| execs.get(&id).copied());
        let is_first = |call: &&String| calls.contains(call) && parent.is_none_or(|it| it.call_id != row.call_id);
        let call = row.call_id.as_ref().filter(is_first).map(|call| format!("call {call}"));
        Span {
            key: key(row),
            parent: call.or(parent.map(key)).or(Some(ROOT.into())),
            name: file_name(&row.exe).into(),
            times: (row.ts, row.end_ts.unwrap_or(end)),
            attributes: json!({
                "process.pid": row.pid,
                "process.executable.name": file_name(&row.exe),
                "process.executable.path": row.exe,
                "process.command_args": row.argv,
                "process.working_directory": row.cwd,
                "process.exit.code": row.exit_code,
                "deeds.exec_id": row.exec_id,
                "deeds.exact": row.exact,
            }),
            events: contacts.remove(&row.exec_id).unwrap_or_default(),
            error: failure(row.exit_code, row.signal),
            ..Span::default()
        }
    })
}

fn provider(model: Option<&str>) -> &'static str {
    let known = PROVIDERS.iter().find(|(family, _)| model.is_some_and(|model| model.contains(family)));
    known.map_or("unknown", |(_, provider)| provider)
}

fn failure(exit_code: Option<i32>, signal: Option<i32>) -> Option<String> {
    exit_status(exit_code, signal).filter(|_| exit_code != Some(0))
}
