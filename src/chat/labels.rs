//! An agent's name and what it does, in their colours.

use deputize::console;
use deputize::event::{Activity, Ask};
use deputize::receipt::Status;
use deputize::tree::{Agent, Doing, State};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::draw::{GREEN, RED, YELLOW, color_of};

/// `text` in the agent's colour.
pub fn colored(agent: &Agent, text: impl Into<String>) -> Span<'static> {
    text.into().fg(color_of(&agent.start.name, agent.start.color.as_deref()))
}

pub fn name(agent: &Agent) -> Span<'static> {
    colored(agent, &agent.start.name).bold()
}

/// What it is doing, or how it ended. Some words are shorter than elsewhere, to fit a column.
pub fn doing(agent: &Agent) -> Span<'static> {
    let doing = agent.doing();
    let words = match doing {
        Doing::Asking(Ask::Choice { .. }) => "needs an answer".into(),
        Doing::Asking(_) => "needs approval".into(),
        Doing::Delegating if let Some(news) = &agent.news => news.replace('\n', " "),
        Doing::Delegating | Doing::Busy(Activity::Waiting) => "awaits reports".into(),
        Doing::Busy(Activity::Compacting) => "compacting".into(),
        Doing::Busy(Activity::Checking) => "checking".into(),
        Doing::Busy(Activity::Thinking) => "running".into(),
        Doing::Busy(Activity::AwaitingProvider { provider, .. }) => format!("awaits {provider}"),
        _ => console::doing(doing),
    };
    match (agent.state(), doing) {
        (State::Running, _) => words.into(),
        (State::Queued, _) => words.dim(),
        (State::Completed, _) => words.fg(GREEN),
        (State::Asking, _) => words.fg(YELLOW).bold(),
        (_, Doing::Ended(status)) if status != Status::Cancelled => words.fg(RED),
        _ => words.fg(YELLOW),
    }
}
