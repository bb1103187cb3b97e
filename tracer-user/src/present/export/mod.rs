//! A trace in other people's formats. docs/exports.md describes each.

mod atif;
mod dialogue;
mod in_toto;
mod otlp;
mod perfetto;
mod record;
mod training;

use deeds_schema::Timestamp;
use serde_json::Value;

pub use self::atif::trajectory;
pub use self::in_toto::envelopes;
pub use self::otlp::Spans;
pub use self::perfetto::timeline;
pub use self::record::Record;
pub use self::training::Examples;

fn rfc3339(time: Timestamp) -> Option<String> {
    jiff::Timestamp::from_microsecond(time.0.max(0)).ok().map(|time| time.to_string())
}

/// An object less its own null fields. Those further in may be the agent's, and stay.
fn present(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

/// Within what 64 bits of nanoseconds hold. A transcript can give any time.
fn micros(time: Timestamp) -> i64 {
    time.0.clamp(0, i64::MAX / 1000)
}
