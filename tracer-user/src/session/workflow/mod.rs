//! Workflows and the record: finding work that recurs, drafting a workflow from it, and running one.

mod attempt;
mod bookmark;
mod promote;
mod run;
mod suggest;

pub use self::attempt::{ATTEMPT_COMMAND, STEPS_COMMAND};
pub use self::promote::promote;
pub use self::run::{Job, Outcome, Tried};
pub use self::suggest::{Suggestion, suggest};

/// The agent that a workflow's log names.
const AGENT: &str = "deeds-workflow";
