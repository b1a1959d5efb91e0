//! Receipts: what each agent did, folded from its events and not from what its model says.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::best_of::Choice;
use crate::types::message::Usage;
use crate::util::text::one_line;

/// The runtime's record of one agent in one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// Its id in the conversation.
    pub id: String,
    /// The id of the agent that started it.
    pub parent: Option<String>,
    /// The name of its definition.
    pub name: String,
    /// Its task, in a few words.
    pub description: String,
    /// Whether a model or the user chose it.
    pub trigger: Trigger,
    /// Why it was chosen.
    pub reason: String,
    /// How it ended.
    pub status: Status,
    /// Why it did not complete.
    pub error: Option<String>,
    /// Its model, as `provider/id`.
    pub model: String,
    /// What chose that model.
    pub model_source: ModelSource,
    /// Answers from its model.
    pub turns: u32,
    /// Tool calls that it made, refused ones included.
    pub tool_calls: u32,
    /// How long it ran.
    pub duration_ms: u64,
    /// Its own tokens, without its children's.
    pub usage: Usage,
    /// Its own cost. `None` if a price is unknown.
    pub cost_usd: Option<f64>,
    /// Its tokens and cost are partly estimates: the provider gave none, or an answer broke off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub usage_estimated: bool,
    /// Paths from the project root.
    pub files_changed: Vec<String>,
    /// False if a shell command or an MCP tool could have changed more.
    pub files_changed_complete: bool,
    /// Its shell commands.
    pub commands: Vec<CommandRun>,
    /// Its refused calls.
    pub denials: Vec<Denial>,
    /// Fallbacks and the like.
    pub warnings: Vec<String>,
    /// Its check, if one ran.
    pub check: Option<Check>,
    /// The worktree that holds its changes.
    pub worktree: Option<WorktreeRef>,
    /// Its final text, or the last text that it wrote.
    pub report: String,
    /// Its report as JSON, if a schema asked for that and it matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured_output: Option<Value>,
    /// How its attempts came out, if it is the main agent of a best of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_of: Option<Arc<Choice>>,
    /// The number of the run that it belongs to.
    #[serde(skip)]
    pub(crate) run: u32,
    /// The commands that review and merge its worktree.
    #[serde(skip)]
    pub(crate) worktree_commands: Option<[String; 2]>,
    /// Work that its worktree does not keep. A parent is told, since the report may count on it.
    #[serde(skip)]
    pub(crate) not_kept: Vec<String>,
    /// Its worktree was removed, since it held no change.
    #[serde(skip)]
    pub(crate) left_nothing: bool,
}

impl Receipt {
    /// An empty receipt for the agent `id`, to [`apply`](Self::apply) its events to.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), cost_usd: Some(0.0), files_changed_complete: true, ..Self::default() }
    }

    pub(crate) fn add_changes(&mut self, other: &Self) {
        other.files_changed.iter().for_each(|file| push_new(&mut self.files_changed, file));
        self.files_changed_complete &= other.files_changed_complete;
    }

    /// Its changed files in words, unless it is known to have changed none.
    pub(crate) fn changes(&self) -> Option<String> {
        const UNSEEN: &str = "may be incomplete: a command or MCP tool could have changed more";
        match listed(self.files_changed.iter().map(|file| one_line(file, 200))) {
            files if self.files_changed_complete => files,
            files => Some(format!("{} ({UNSEEN})", files.as_deref().unwrap_or("none"))),
        }
    }

    /// Its report as Markdown. Of a structured one, that is its `summary`, or else all of it.
    pub fn for_people(&self) -> String {
        match &self.structured_output {
            Some(value) if let Some(summary) = value["summary"].as_str() => summary.to_owned(),
            Some(value) => format!("```json\n{value:#}\n```"),
            None => self.report.clone(),
        }
    }

    /// The facts that a parent reads under the report, one `key: value` a line.
    pub fn footer(&self) -> String {
        let mut lines = vec![format!("agent_id: {}", self.id), format!("status: {}", self.status)];
        lines.extend(self.error.as_ref().map(|error| format!("error: {}", one_line(error, 600))));
        lines.extend(self.changes().map(|files| format!("files_changed: {files}")));
        let failed = self.commands.iter().filter(|ran| ran.exit_code != 0);
        let failed =
            failed.map(|ran| format!("`{}` (exit {})", one_line(&ran.command, 100), ran.exit_code));
        lines.extend(listed(failed).map(|list| format!("failed_commands: {list}")));
        let refused = self.denials.iter().map(|denial| {
            format!("{} ({})", one_line(&denial.tool_name, 64), one_line(&denial.reason, 160))
        });
        lines.extend(listed(refused).map(|list| format!("refused_calls: {list}")));
        lines.extend(self.check.as_ref().map(|Check { command, exit_code, attempts, .. }| {
            let result = match exit_code {
                Some(0) => format!("passed on attempt {attempts}"),
                Some(code) => format!("failed with exit {code} on attempt {attempts}"),
                None => "did not run".to_owned(),
            };
            format!("check: `{}` {result}", one_line(command, 100))
        }));
        let tests = self.check.iter().flat_map(|check| &check.tests_changed);
        let tests = listed(tests.map(|file| one_line(file, 200)));
        lines.extend(tests.map(|list| format!("tests_changed: {list}")));
        if let Some(WorktreeRef { path, branch }) = &self.worktree {
            lines.push(format!("worktree: {path}\nbranch: {branch}"));
            lines.extend(
                self.worktree_commands
                    .as_ref()
                    .map(|[review, merge]| format!("review: {review}\nmerge: {merge}")),
            );
        }
        lines.extend(
            self.left_nothing.then(|| "worktree: none is left, since it changed nothing".into()),
        );
        lines.extend(self.not_kept.iter().map(|work| format!("not_kept: {}", one_line(work, 600))));
        lines.join("\n")
    }
}

/// The first of `items`, and a count of the rest.
pub(crate) fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    const MOST: usize = 20;
    let mut items: Vec<String> = items.collect();
    if items.len() > MOST {
        let rest = items.split_off(MOST).len();
        items.push(format!("and {rest} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}

pub(super) fn push_new(list: &mut Vec<String>, item: &String) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}

/// How an agent ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has not ended: it runs, or its process was killed. Never in a run's result.
    #[default]
    Unfinished,
    /// It gave a report, and met its check, schema and gate.
    Completed,
    /// Its model, the provider or its setup failed.
    Failed,
    /// Its check, schema or gate was not met.
    CheckFailed,
    /// It used all its turns.
    TurnLimit,
    /// A token or dollar limit was reached.
    Budget,
    /// A time limit was reached.
    Timeout,
    /// It kept making the same call with the same result.
    Looping,
    /// It was stopped.
    Cancelled,
}

/// Who chose an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// A model.
    Auto,
    /// The user.
    #[default]
    Manual,
}

/// What chose an agent's model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelSource {
    /// `DEPUTIZE_MODEL` or `CLAUDE_MODEL`.
    Env,
    /// `--model`, `--main-model` or `/model`.
    Flag,
    /// The agent's `model` field.
    Definition,
    /// It runs on its parent's.
    Parent,
    /// The configuration, or the first provider that has a key.
    #[default]
    Default,
    /// Its own could not be used, so it runs on its parent's or on the fallback model.
    Fallback,
    /// The `model` of the Agent call that started it.
    Call,
}

macro_rules! display_as_in_json {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}
display_as_in_json!(Status, Trigger, ModelSource);

/// A shell command that ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandRun {
    /// Its text.
    pub command: String,
    /// As a shell reports it: 128 plus the signal if it was killed, 124 if it timed out.
    pub exit_code: i32,
}

/// A refused call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// The tool.
    pub tool_name: String,
    /// The call's id.
    pub tool_use_id: String,
    /// The call's arguments.
    pub tool_input: Value,
    /// Why it was refused.
    pub reason: String,
    /// It was refused only since nobody could be asked.
    #[serde(skip)]
    pub(crate) lacked_approval: bool,
}

/// The last run of an agent's check.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The command.
    pub command: String,
    /// `None` if it was refused or could not start.
    pub exit_code: Option<i32>,
    /// How many times it was tried.
    pub attempts: u32,
    /// The tests, test settings and scripts of the check that were there when the agent began, and
    /// have been changed or deleted since.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests_changed: Vec<String>,
}

/// Where an isolated agent works.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorktreeRef {
    /// The worktree's folder.
    pub path: String,
    /// Its branch.
    pub branch: String,
}

impl WorktreeRef {
    /// Work that is kept on a branch alone. Its `path` is empty.
    pub fn on_branch(branch: impl Into<String>) -> Self {
        Self { path: String::new(), branch: branch.into() }
    }
}
