//! For programs that run agents in a terminal: output, figures in words, exit codes and the log.

pub mod exit;
mod log;
mod map_progress;
mod waiting;

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

pub use log::start_log;
pub use map_progress::MapProgress;
pub use waiting::{clock_time, paused, timestamp, wait_news};

use crate::tree::{Doing, Phase};
use crate::types::event::{Activity, Ask};
use crate::types::receipt::Receipt;

/// The first error in writing to stdout.
static LOST_OUTPUT: OnceLock<io::Error> = OnceLock::new();

/// `text` with its control characters made visible, so that it cannot command a terminal.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_harmful = |c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c);
    if !text.contains(is_harmful) {
        return text.into();
    }
    let picture = |c: char| match char::from_u32(0x2400 + c as u32) {
        Some(picture) if c < ' ' => picture,
        _ => '\u{fffd}',
    };
    text.replace("\r\n", "\n").chars().map(|c| if is_harmful(c) { picture(c) } else { c }).collect()
}

/// Writes a line to stdout. A terminal gets it made harmless; a pipe gets it as it is.
pub fn say(text: &str) {
    let mut stdout = std::io::stdout().lock();
    let text = if stdout.is_terminal() { harmless(text) } else { text.into() };
    check_output(writeln!(stdout, "{text}"));
}

/// Takes the result of a write to stdout, for [`report_lost_output`].
pub fn check_output(written: io::Result<()>) {
    // A reader that has gone, such as `head`, is no error of ours.
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        LOST_OUTPUT.get_or_init(|| error);
    }
}

/// Says so if stdout did not take all that was written. True if it did not.
pub fn report_lost_output() -> bool {
    check_output(io::stdout().flush());
    let Some(error) = LOST_OUTPUT.get() else { return false };
    note(&format!("error: cannot write to standard output: {error}"));
    true
}

/// Writes a line to stderr, made harmless.
pub fn note(text: &str) {
    let _ = std::io::stderr().write_all(format!("{}\n", harmless(text)).as_bytes());
}

/// `950ms`, `12.3s`, `4m05s`.
pub fn duration(milliseconds: u64) -> String {
    match (milliseconds, milliseconds / 1000) {
        (..1000, _) => format!("{milliseconds}ms"),
        (_, ..60) => format!("{:.1}s", milliseconds as f64 / 1000.0),
        (_, seconds @ ..3600) => format!("{}m{:02}s", seconds / 60, seconds % 60),
        (_, seconds) => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A moment as the user's clock showed it.
pub fn moment(milliseconds: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
}

/// `950`, `12.3k`, `1.2M`.
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// `$0.0042`, `$1.23`, or `$?` where a price is unknown.
pub fn cost(dollars: Option<f64>) -> String {
    match dollars {
        None => "$?".into(),
        Some(dollars) if dollars > 0.0 && dollars < 0.1 => format!("${dollars:.4}"),
        Some(dollars) => format!("${dollars:.2}"),
    }
}

/// `text` as one word of a command that the user is to run.
pub fn shell_word(text: &str) -> String {
    crate::baseline::quote(text)
}

/// `1 turn`, `2 turns`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What an agent used, on one line.
pub fn spending(receipt: &Receipt) -> String {
    let Receipt { duration_ms, tool_calls, usage, cost_usd, .. } = receipt;
    let calls = count(*tool_calls as usize, "tool call");
    let estimated = if receipt.usage_estimated { ", estimated" } else { "" };
    format!(
        "{}, {calls}, {} tokens, {}{estimated}",
        duration(*duration_ms),
        tokens(usage.total()),
        cost(*cost_usd)
    )
}

/// How far a phase of a workflow has come, on one line.
pub fn phase(phase: &Phase) -> String {
    let title = if phase.title.is_empty() { "Agents" } else { &phase.title };
    let mut line = format!("{title}: {} of {} completed", phase.completed, phase.agents());
    if phase.incomplete > 0 {
        line += &format!(", {} incomplete", phase.incomplete);
    }
    format!("{line}, {} tokens, {}", tokens(phase.spent.usage.total()), cost(phase.spent.cost_usd))
}

/// What an agent does, or how it ended, in a few words.
pub fn doing(doing: Doing<'_>) -> String {
    match doing {
        Doing::Ended(status) => status.to_string().replace('_', " "),
        Doing::Interrupted => "interrupted".into(),
        Doing::Asking(Ask::Choice { .. }) => "waiting for your answer".into(),
        Doing::Asking(_) => "waiting for your approval".into(),
        Doing::Calling(call) => format!("{} {}", call.tool, call.summary),
        Doing::Delegating => "waiting for its subagents".into(),
        Doing::Busy(busy) => activity(busy),
    }
}

/// What an agent is busy with, in a few words.
pub fn activity(activity: &Activity) -> String {
    match activity {
        Activity::Queued => "queued".into(),
        Activity::Waiting => "waiting for background work".into(),
        Activity::Compacting => "compacting its history".into(),
        Activity::Checking => "running its check".into(),
        Activity::Retrying { error, delay } => {
            format!("retrying in {}: {error}", duration(delay.as_millis() as u64))
        }
        Activity::Preparing { what, done, total } => {
            format!("{what}: {}%", done.saturating_mul(100) / total.max(&1))
        }
        Activity::AwaitingProvider { provider, reason, until } => {
            waiting::awaiting(provider, reason, *until)
        }
        Activity::Interrupted => "interrupted, and waiting for your message".into(),
        Activity::Hook(status) => status.clone(),
        Activity::Thinking => "thinking".into(),
    }
}
