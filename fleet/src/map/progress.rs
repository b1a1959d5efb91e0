//! What a map shows while it runs.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};

use deputize::{MapFormat, MapLine, Tally};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::note;

/// How many different warnings are shown. The receipts hold them all.
const MOST_WARNINGS: usize = 50;

pub struct Progress {
    bar: ProgressBar,
    format: MapFormat,
    warned: HashSet<String>,
}

impl Progress {
    pub fn new(tally: &Tally, format: MapFormat) -> Self {
        let style = ProgressStyle::with_template("{bar:20} {eta:>3} left  {wide_msg}");
        let bar = ProgressBar::new((tally.items - tally.ended()) as u64)
            .with_style(style.unwrap_or(ProgressStyle::default_bar()))
            .with_message(tally.to_string());
        Self { bar, format, warned: HashSet::new() }
    }

    /// Says it once, though a thousand items meet it.
    pub fn warn(&mut self, text: &str) {
        if self.warned.len() < MOST_WARNINGS && self.warned.insert(text.into()) {
            self.bar.suspend(|| note(&format!("warning: {text}")));
        }
    }

    pub fn advance(&mut self, line: &MapLine, tally: &Tally) {
        line.receipt.warnings.iter().for_each(|warning| self.warn(warning));
        for denial in &line.receipt.denials {
            self.warn(&format!("refused {}: {}", denial.tool_name, denial.reason));
        }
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
}

/// Writes a line to stdout. A reader that has gone, such as `head`, is no error of ours.
pub fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}
