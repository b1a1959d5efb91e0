//! The Bash tool in daily work, and what it shares with the other tools.

mod arguments;
mod background;
mod editing;
mod output;
mod patches;
mod pipes;
mod search;
mod secrets;

use crate::permissions::{BYPASS, Tried, attempt, read};
use crate::support::*;

/// Has the main agent run each command, with nothing asking.
fn run_each(project: &Project, commands: &[&str]) -> Tried {
    let calls: Vec<Reply> = commands.iter().map(|command| Reply::bash(command)).collect();
    attempt(project.offline(), BYPASS, &calls)
}

/// The path that follows `label` in a result.
fn path_after<'a>(label: &str, text: &'a str) -> &'a str {
    let (_, rest) = text.split_once(label).unwrap_or_else(|| panic!("no {label:?} in {text}"));
    rest.split(['\n', ']']).next().unwrap()
}
