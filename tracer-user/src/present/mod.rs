//! Reports for people. Each returns text with colour codes, which the printer drops where they are not wanted.

mod ci;
mod columns;
mod compliance;
mod diff;
mod dossier;
pub mod export;
mod opinion;
mod page;
mod patch;
mod replay;
mod report;
mod rewound;
mod sessions;
mod stats;
mod steps;
mod terminal;
mod ticker;
mod view;
mod workflow;

pub use ci::{render_junit, render_markdown, render_sarif};
pub use diff::render_diff;
pub use dossier::dossier;
pub use opinion::render_opinion;
pub use page::{offline_page, served_page};
pub use patch::{colour_patch, render_patch};
pub use replay::render_replay;
pub use report::render_report;
pub use rewound::{Rewound, render_rewound};
pub use sessions::render_sessions;
pub use stats::{render_failures, render_stats};
pub use steps::{Activity, render_activity};
pub use terminal::{BAD, GOOD, STRONG, command_line, inert, paint};
pub use ticker::{Ticker, render_held};
pub use view::{Absent, Question, View};
pub use workflow::{render_outcome, render_progress, render_shelf, render_suggestions};
