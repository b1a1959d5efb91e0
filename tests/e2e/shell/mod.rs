//! The Bash tool in daily work, and what it shares with the other tools.

mod pipes;

use crate::permissions::{BYPASS, Tried, attempt};
use crate::support::*;

/// Has the main agent run each command, with nothing asking.
fn run_each(project: &Project, commands: &[&str]) -> Tried {
    let calls: Vec<Reply> = commands.iter().map(|command| Reply::bash(command)).collect();
    attempt(project.offline(), BYPASS, &calls)
}
