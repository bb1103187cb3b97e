//! Workflows as files: the directory that holds them, who has approved which, and carrying out one step.

mod action;
mod approval;
mod shelf;

pub use self::action::{Action, perform_all};
pub use self::approval::Approval;
pub use self::shelf::{Listed, Shelf, Stored};
