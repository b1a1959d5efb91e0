//! What a map shows while it runs, and when it ends.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::IsTerminal;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::{exit, note, paused, say, timestamp, wait_news};
use crate::map::{MapFormat, MapLine, Tally};
use crate::tree::WaitNews;
use crate::types::error::Error;
use crate::types::receipt::Denial;

/// How many different warnings are shown. The receipts hold them all.
const MOST_WARNINGS: usize = 50;

/// A map's progress on stderr, and its lines and summary on stdout.
pub struct MapProgress {
    bar: ProgressBar,
    format: MapFormat,
    said: RefCell<HashSet<String>>,
}

impl MapProgress {
    /// Begins at what earlier runs have done.
    pub fn new(tally: &Tally, format: MapFormat) -> Self {
        let style = ProgressStyle::with_template("{bar:20} {eta:>3} left  {wide_msg}");
        let bar = ProgressBar::new((tally.items - tally.ended()) as u64)
            .with_style(style.unwrap_or(ProgressStyle::default_bar()))
            .with_message(tally.to_string());
        Self { bar, format, said: RefCell::default() }
    }

    /// Says it once, though a thousand items meet it.
    pub fn once(&self, text: String) {
        let mut said = self.said.borrow_mut();
        if said.len() < MOST_WARNINGS && said.insert(text.clone()) {
            self.bar.suspend(|| note(&text));
        }
    }

    /// Shows a warning, once.
    pub fn warn(&self, text: &str) {
        self.once(format!("warning: {text}"));
    }

    /// Shows that items wait for a provider, or no longer do.
    pub fn waiting(&self, news: &WaitNews) {
        self.bar.suspend(|| note(&wait_news(news)));
    }

    /// Shows why a call was refused, once.
    pub fn refused(&self, denial: &Denial) {
        self.once(format!("refused {}: {}", denial.tool_name, denial.reason));
    }

    /// Counts an item that has ended.
    pub fn advance(&self, line: &MapLine, tally: &Tally) {
        line.receipt.warnings.iter().for_each(|warning| self.warn(warning));
        line.receipt.denials.iter().for_each(|denial| self.refused(denial));
        if let Some(complaint) = line.complaint() {
            self.bar.suspend(|| note(&complaint));
        }
        if self.format == MapFormat::StreamJson {
            self.bar.suspend(|| say(&json!(line).to_string()));
        }
        self.bar.inc(1);
        self.bar.set_message(tally.to_string());
        // A log gets a line for each tenth in place of the bar.
        let is_tenth = tally.ended().is_multiple_of(tally.items.div_ceil(10));
        if is_tenth && tally.ended() < tally.items && !std::io::stderr().is_terminal() {
            note(&tally.to_string());
        }
    }

    /// Prints how a map ended, given its totals and whether a signal interrupted it.
    pub fn conclude(format: MapFormat, ended: Result<(Tally, bool), Error>) -> Result<u8, Error> {
        let (tally, interrupted) = ended.inspect_err(|error| {
            if format != MapFormat::Text {
                let error = error.to_string();
                say(&json!({"type": "result", "is_error": true, "result": error}).to_string());
            }
        })?;
        if format == MapFormat::Text {
            say(&summary(&tally));
        } else {
            let mut object = json!(tally);
            object["resume_at"] = tally.resume_at.map(timestamp).into();
            object["is_error"] = (!tally.is_completed()).into();
            say(&object.to_string());
            pause(&tally).iter().for_each(|text| note(text));
        }
        Ok(match (tally.is_completed(), interrupted) {
            (true, _) => exit::COMPLETED,
            (false, true) => exit::INTERRUPTED,
            (false, false) => exit::STOPPED,
        })
    }
}

/// Conflicts, totals, and what to do next.
fn summary(tally: &Tally) -> String {
    let mut lines = tally.conflicts.clone();
    lines.extend(tally.stopped.iter().map(|why| format!("Some items did not start: {why}")));
    lines.push(tally.to_string());
    if let Some(text) = pause(tally) {
        lines.push(text);
    } else if !tally.is_completed() {
        lines.push("The same command again runs the items that did not complete.".into());
    }
    lines.join("\n")
}

fn pause(tally: &Tally) -> Option<String> {
    Some(paused(tally.paused.as_ref()?, tally.resume_at, "run the same command again"))
}
