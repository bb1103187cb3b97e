//! OpenTelemetry spans by the GenAI conventions, in OTLP's JSON: agent, then reply or tool call, then process.

mod spans;

use deeds_schema::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::spans::{other_agent, processes, replies, root, tool};
use super::{Record, micros, present};
use crate::text::hexadecimal;

/// Well below what receivers refuse.
const BATCH_SPANS: usize = 512;
const BATCH_BYTES: usize = 1 << 20;
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const ERROR: u8 = 2;
const ROOT: &str = "session";

pub struct Spans {
    session: String,
    resource: Value,
    spans: Vec<Value>,
}

#[derive(Default)]
struct Span {
    /// Names it within the session. Its id follows from that, so each export gives the same.
    key: String,
    parent: Option<String>,
    name: String,
    is_request: bool,
    times: (Timestamp, Timestamp),
    attributes: Value,
    events: Vec<Value>,
    error: Option<String>,
}

impl Spans {
    pub fn of(record: &Record) -> Self {
        let session = record.manifest.session_id.clone();
        let resource = attributes(&json!({"service.name": record.agent(), "session.id": session}));
        let mut spans = Self { session, resource, spans: Vec::new() };
        let (root, end) = (root(record), record.extent().1);
        spans.add(root);
        for (position, thread) in record.threads.iter().enumerate() {
            let parent = if position == 0 { ROOT.into() } else { format!("agent {position}") };
            if position > 0 {
                spans.add(Span { key: parent.clone(), ..other_agent(thread, end) });
            }
            let within = replies(thread).chain(thread.calls().map(|call| tool(record, call, end)));
            for mut span in within {
                span.attributes["gen_ai.conversation.id"] = json!(thread.conversation);
                spans.add(Span { parent: Some(parent.clone()), ..span });
            }
        }
        processes(record, end).for_each(|span| spans.add(span));
        spans
    }

    pub fn whole(&self) -> Value {
        self.request(&self.spans)
    }

    /// Requests of a modest size, each with how many spans it has.
    pub fn batches(&self) -> impl Iterator<Item = (usize, String)> {
        let mut rest = &self.spans[..];
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let fits = |span: &&Value| {
                bytes += span.to_string().len();
                bytes <= BATCH_BYTES
            };
            let count = rest.iter().take(BATCH_SPANS).take_while(fits).count().max(1);
            Some((count, self.request(rest.split_off(..count)?).to_string()))
        })
    }

    fn request(&self, spans: &[Value]) -> Value {
        let scope = json!({"name": "deeds", "version": env!("CARGO_PKG_VERSION")});
        let resource = json!({"attributes": self.resource});
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}]})
    }

    fn add(&mut self, mut span: Span) {
        let id = |key: &str, bytes| hexadecimal(&Sha256::digest(format!("{}\0{key}", self.session))[..bytes]);
        span.attributes["error.type"] = json!(span.error);
        self.spans.push(present(json!({
            "traceId": id("", 16),
            "spanId": id(&span.key, 8),
            "parentSpanId": span.parent.map(|key| id(&key, 8)),
            "name": span.name,
            "kind": if span.is_request { CLIENT } else { INTERNAL },
            "startTimeUnixNano": nanos(span.times.0),
            "endTimeUnixNano": nanos(span.times.1.max(span.times.0)),
            "attributes": attributes(&span.attributes),
            "events": (!span.events.is_empty()).then_some(span.events),
            "status": span.error.map(|message| json!({"code": ERROR, "message": message})),
        })));
    }
}

fn event(kind: &str, time: Timestamp, fields: Value) -> Value {
    let fields = fields.as_object().into_iter().flatten().filter(|(name, _)| *name != "ts");
    let named = fields.map(|(name, value)| (format!("deeds.{kind}.{name}"), value.clone())).collect();
    json!({"name": format!("deeds.{kind}"), "timeUnixNano": nanos(time), "attributes": attributes(&named)})
}

fn attributes(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}

fn typed(value: &Value) -> Value {
    match value {
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Value::Number(_) => json!({"doubleValue": value}),
        Value::String(_) => json!({"stringValue": value}),
        Value::Array(items) => json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(typed))}}),
        // Few backends show a nested value.
        Value::Null | Value::Object(_) => json!({"stringValue": value.to_string()}),
    }
}

fn nanos(time: Timestamp) -> String {
    (micros(time) * 1000).to_string()
}
