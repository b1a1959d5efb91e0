//! How an item ended.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tally;
use crate::runtime::{Outcome, Task};
use crate::types::error::Error;
use crate::types::message::Usage;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;
use crate::worktree::Merge;

const LOST_SUBAGENT: &str = "the subagent ";

/// What came of an item's task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemResult {
    /// The receipt of its agent.
    pub receipt: Receipt,
    /// The tokens of its agent and all below it.
    pub usage: Usage,
    /// Their cost, unless a price is unknown.
    pub cost_usd: Option<f64>,
}

impl ItemResult {
    /// Subagents that did not complete are named in the warnings, and may fail the item.
    pub fn of(outcome: Outcome, fail_on_subagent: bool) -> Self {
        let usage = outcome.usage();
        let cost_usd = outcome.cost_usd();
        let mut receipt = outcome.main;
        for Receipt { name, id, status, .. } in &outcome.subagents {
            if *status != Status::Completed {
                let warning = format!("{LOST_SUBAGENT}{name} ({id}) did not complete: {status}");
                if fail_on_subagent && receipt.status == Status::Completed {
                    receipt.status = Status::CheckFailed;
                    receipt.error = Some(warning.clone());
                }
                receipt.warnings.push(warning);
            }
        }
        Self { receipt, usage, cost_usd }
    }

    /// The result of a task that no agent finished. Its receipt has an empty id.
    pub fn without_agent(task: Task, status: Status, error: String) -> Self {
        let name = task.agent;
        let description = task.description;
        let error = Some(error);
        let receipt = Receipt { name, description, status, error, ..Receipt::new("") };
        Self { receipt, usage: Usage::default(), cost_usd: Some(0.0) }
    }
}

/// How an item ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemStatus {
    /// Its agent completed, but its change conflicts with the working files, or fails its check
    /// together with them.
    Conflict,
    /// Its agent completed, but the merge met an error. The next run tries the merge again.
    Unmerged,
    /// As its agent did.
    #[serde(untagged)]
    Agent(Status),
}

impl fmt::Display for ItemStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A line of the out file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MapLine {
    /// The item's text.
    pub item: String,
    /// How it ended.
    pub status: ItemStatus,
    /// Its agent's report.
    pub report: String,
    /// The report as JSON, if a schema asked for that and it matched.
    pub structured_output: Option<Value>,
    /// Its agent's receipt, which names no worktree once that is merged.
    pub receipt: Receipt,
    /// A hash of the agent's name and the prompt.
    pub job: String,
}

impl MapLine {
    pub(super) fn new(item: String, receipt: Receipt, job: String) -> Self {
        let report = receipt.report.clone();
        let structured_output = receipt.structured_output.clone();
        let status = ItemStatus::Agent(receipt.status);
        Self { item, status, report, structured_output, receipt, job }
    }

    /// Whether its agent completed and, if a merge was asked for, that did too.
    pub fn is_completed(&self) -> bool {
        self.status == ItemStatus::Agent(Status::Completed)
    }

    /// What went wrong, as one line with no control characters. Items that a limit kept from
    /// starting have none, since there can be thousands alike.
    pub fn complaint(&self) -> Option<String> {
        let Receipt { id, status, error, worktree, .. } = &self.receipt;
        if self.is_completed() || (id.is_empty() && *status != Status::Failed) {
            return None;
        }
        let item = one_line(&self.item, 100);
        let error = error.as_deref().unwrap_or_default();
        let kept = worktree.as_ref().map(|kept| format!(" (kept on {})", kept.branch));
        let error = one_line(error, 300);
        let kept = kept.unwrap_or_default();
        let text = format!("{}: {item}: {error}{kept}", self.status);
        Some(text.replace(char::is_control, "\u{fffd}"))
    }

    pub(super) fn awaits_merge(&self) -> bool {
        (self.is_completed() || self.status == ItemStatus::Unmerged)
            && self.receipt.worktree.is_some()
    }

    pub(super) fn lost_a_subagent(&self) -> bool {
        self.receipt.warnings.iter().any(|warning| warning.starts_with(LOST_SUBAGENT))
    }

    /// Whether the user's files are known to hold nothing of its work.
    pub(super) fn can_be_repeated(&self) -> bool {
        let Receipt { worktree, files_changed, files_changed_complete, .. } = &self.receipt;
        worktree.is_some() || (files_changed.is_empty() && *files_changed_complete)
    }

    pub(super) fn settle(&mut self, merged: Result<Merge, Error>, tally: &mut Tally) {
        let (status, error) = match merged {
            Ok(Merge::Applied(files)) => {
                tally.merged += usize::from(!files.is_empty());
                self.receipt.worktree = None;
                (ItemStatus::Agent(Status::Completed), None)
            }
            Ok(Merge::Conflict(files)) => (
                ItemStatus::Conflict,
                Some(format!("its change conflicts in {}", files.join(", "))),
            ),
            Ok(Merge::CheckFailed { command, output }) => (
                ItemStatus::Conflict,
                Some(format!("`{command}` fails on the merged result: {output}")),
            ),
            Ok(Merge::Gone) => {
                let branch =
                    self.receipt.worktree.take().map(|kept| kept.branch).unwrap_or_default();
                let why =
                    format!("its branch {branch} is gone, and is not known to have been merged");
                (ItemStatus::Agent(Status::Failed), Some(why))
            }
            Err(error) => (ItemStatus::Unmerged, Some(error.to_string())),
        };
        self.status = status;
        self.receipt.error = error;
    }
}
