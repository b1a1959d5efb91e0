//! The totals of a map.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::Serialize;

use super::{ItemResult, ItemStatus, MapLine};
use crate::types::message::Usage;
use crate::types::receipt::Status;

/// How far a map has come. It displays as one line.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename = "result")]
#[non_exhaustive]
pub struct Tally {
    /// The number of items.
    pub items: usize,
    /// How many have ended with each status, those of earlier runs included.
    pub statuses: BTreeMap<String, usize>,
    /// How many an earlier run had completed.
    pub skipped: usize,
    /// How many changes this run has merged.
    pub merged: usize,
    /// The [complaint](MapLine::complaint) of each item whose change could not be merged.
    pub conflicts: Vec<String>,
    /// Why items were not started, if some were not.
    pub stopped: Option<String>,
    /// Why it gave up waiting for a provider, if it did. The items that are left have no line.
    pub paused: Option<String>,
    /// When that provider takes requests again, if it has said.
    #[serde(skip)]
    pub resume_at: Option<SystemTime>,
    /// This run's tokens.
    pub usage: Usage,
    /// This run's cost, unless a price is unknown.
    pub total_cost_usd: Option<f64>,
}

impl Tally {
    pub(super) fn new(items: usize) -> Self {
        Self { items, total_cost_usd: Some(0.0), ..Self::default() }
    }

    /// How many items have a line.
    pub fn ended(&self) -> usize {
        self.statuses.values().sum()
    }

    /// Whether every item completed.
    pub fn is_completed(&self) -> bool {
        self.statuses.get(&Status::Completed.to_string()).unwrap_or(&0) == &self.items
    }

    /// Whether every item has had its try, and no merge is left to try again.
    pub(super) fn is_settled(&self) -> bool {
        let has_unmerged = self.statuses.contains_key(&ItemStatus::Unmerged.to_string());
        self.ended() == self.items && self.stopped.is_none() && !has_unmerged
    }

    pub(super) fn spend(&mut self, result: &ItemResult) {
        self.usage += result.usage;
        self.total_cost_usd = self.total_cost_usd.zip(result.cost_usd).map(|(sum, it)| sum + it);
    }

    pub(super) fn count_earlier(&mut self, line: &MapLine) {
        self.skipped += usize::from(line.is_completed());
        self.count(line);
    }

    pub(super) fn count(&mut self, line: &MapLine) {
        *self.statuses.entry(line.status.to_string()).or_default() += 1;
        match (line.status, line.complaint()) {
            (ItemStatus::Conflict | ItemStatus::Unmerged, said) => self.conflicts.extend(said),
            (_, None) if !line.is_completed() => self.stopped.clone_from(&line.receipt.error),
            _ => {}
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} of {} items", self.ended(), self.items)?;
        let statuses = self.statuses.iter().map(|(status, count)| (*count, status.as_str()));
        let others = [(self.skipped, "from earlier runs"), (self.merged, "merged")];
        for (count, what) in statuses.chain(others).filter(|(count, _)| *count > 0) {
            write!(to, ", {count} {what}")?;
        }
        write!(to, "; {} tokens, ", self.usage.total())?;
        match self.total_cost_usd {
            Some(dollars) => write!(to, "${dollars:.4}"),
            None => write!(to, "cost unknown"),
        }
    }
}
