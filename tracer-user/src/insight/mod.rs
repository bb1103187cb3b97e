//! What finished traces say about how the work went. docs/analytics.md defines every figure.
//!
//! `derive` runs once, when a trace is finished, and boils its kernel rows down to a few small tables. All that spans
//! many sessions reads only those, so it costs the same whatever the size of the traces.

mod derive;
mod diff;
mod failures;
mod listing;
mod plain;
mod runs;
mod stats;
mod views;

pub use self::derive::derive;
pub use self::diff::{Aligned, Aspect, Diff, Difference, Side, diff};
pub use self::failures::{Failure, failures};
pub use self::listing::{Damaged, Listed, Listing, Progress};
pub use self::plain::Plain;
pub use self::stats::{Group, Notable, Rate, SessionStats, Stats};
pub use self::views::{Traces, tables_behind, views};
pub use runs::has_failed;

/// The sum of the costs that are known, or `None` if none is.
fn add_cost(total: Option<f64>, more: Option<f64>) -> Option<f64> {
    total.into_iter().chain(more).reduce(|total, more| total + more)
}
