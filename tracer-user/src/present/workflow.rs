//! Workflows in the terminal: the store, suggestions, and a run.

use deeds_schema::Verdict;

use super::columns::{columns, headings, short_id};
use super::compliance::{condition, facts};
use super::report::verdict;
use super::terminal::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, command_line, inert, paint};
use crate::control::workflow::Listed;
use crate::session::rewind::Lasting;
use crate::session::workflow::{Outcome, Suggestion, Tried};
use crate::text::{counted, shorten};

const DESCRIPTION_LIMIT: usize = 60;
const SESSIONS_NAMED: usize = 3;

pub fn render_shelf(workflows: &[Listed]) -> String {
    if workflows.is_empty() {
        return "No workflow was found. `deeds workflow promote` drafts one from a run.\n".into();
    }
    let cells = |it: &Listed| {
        let state = match (&it.error, it.approved) {
            (Some(_), _) => paint(BAD, "unusable"),
            (None, true) => paint(GOOD, "approved"),
            (None, false) => paint(DOUBTFUL, "not approved"),
        };
        let parameters = Vec::from_iter(it.parameters.keys().map(String::as_str)).join(", ");
        let about = it.error.clone().unwrap_or_else(|| shorten(&it.description, DESCRIPTION_LIMIT));
        vec![inert(&it.name), state, it.steps.len().to_string(), inert(&parameters), inert(&about)]
    };
    let heading = headings(&["NAME", "STATE", "STEPS", "PARAMETERS", "DESCRIPTION"]);
    columns("<<><", &std::iter::once(heading).chain(workflows.iter().map(cells)).collect::<Vec<_>>())
}

pub fn render_suggestions(suggestions: &[Suggestion]) -> String {
    let lines = |it: &Suggestion| {
        let sessions: Vec<_> = it.sessions.iter().take(SESSIONS_NAMED).map(|session| short_id(session)).collect();
        let count = paint(STRONG, counted(it.sessions.len(), "session"));
        format!(
            "{count}: {}\n  {}\n",
            inert(&it.actions.join(" → ")),
            paint(FAINT, format!("as in {}", sessions.join(", ")))
        )
    };
    match suggestions {
        [] => "No sequence of steps recurs across verified sessions.\n".into(),
        _ => suggestions.iter().map(lines).collect::<String>() + "`deeds workflow promote TRACE...` drafts one.\n",
    }
}

pub fn render_progress(tried: &Tried) -> String {
    let heading = format!(
        "deeds: {}  {}  {}\n",
        verdict(tried.report.verdict),
        inert(&tried.report.name),
        paint(FAINT, facts(tried.report.facts))
    );
    let doubts = tried.conditions.iter().filter(|checked| checked.verdict != Verdict::Verified);
    heading + &doubts.map(|checked| format!("  {}\n", condition(checked))).collect::<String>()
}

pub fn render_outcome(outcome: &Outcome) -> String {
    let name = command_line(std::slice::from_ref(&outcome.workflow));
    let count = format!("{} of {}", outcome.steps_completed, counted(outcome.steps_total, "step"));
    let hint = outcome
        .steps
        .last()
        .map(|tried| paint(FAINT, format!("   deeds show {}", short_id(&tried.session))))
        .unwrap_or_default();
    let state =
        outcome.stopped_at.as_ref().map_or("completed".into(), |step| format!("stopped at `{}`, after", inert(step)));
    let mut lines = vec![paint(STRONG, format!("deeds: {name} {state} {count}")) + &hint];
    let Lasting { commits, pushes, requests, outside, left_out } = &outcome.not_undone;
    let lasting = [commits, pushes, requests, outside, left_out].into_iter().flatten();
    lines.extend(lasting.map(|what| format!("  {} {}", paint(DOUBTFUL, "not undone:"), inert(what))));
    if let Some(tried) = outcome.steps.last().filter(|_| !outcome.completed) {
        lines.push(match &outcome.rollback_error {
            Some(error) => format!("  {} {}", paint(BAD, "not rolled back:"), inert(error)),
            None => format!(
                "  the files are rolled back, though not .git; `deeds checkout {} --saved` restores them",
                short_id(&tried.session)
            ),
        });
        lines.push(format!("  go on from there with: deeds workflow run {name} --resume"));
    }
    lines.join("\n") + "\n"
}
