//! The tools with which an agent looks at, merges and discards what its children left in worktrees.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::agent_tools::child;
use super::merging::Merger;
use super::worktrees::{merged_files, owner_of, visible_diff};
use crate::permission::Action;
use crate::session::{AgentHandle, Context};
use crate::tool::{Builtin, Fault, Job, Order, Output};

/// A finished worktree.
struct Left {
    /// The agent that it was made for.
    owner: Arc<AgentHandle>,
    branch: String,
    /// What all who worked there have changed.
    files: BTreeSet<String>,
}

impl Left {
    fn by(cx: &Context, id: &str) -> Result<Self, Fault> {
        let child = child(cx, id)?;
        let owner = owner_of(&cx.session, &child.id).map_err(|error| error.to_string())?;
        let mut files = BTreeSet::new();
        for other in writers(cx, &owner) {
            // A repair sends no report, and a merge waits for it.
            if other.is_running() && other.before_repair().is_none() {
                return Err(format!("{} is still running. Wait for its report.", other.id).into());
            }
            files.extend(other.receipt().files_changed);
        }
        let worktree = owner.receipt().worktree;
        let branch = worktree.ok_or_else(|| format!("{} left no worktree.", owner.id))?.branch;
        Ok(Self { owner, branch, files })
    }
}

/// Those of the children of `cx` that may change the worktree of `owner`.
pub fn writers(cx: &Context, owner: &AgentHandle) -> Vec<Arc<AgentHandle>> {
    let only_reads = |name: &str| cx.run.catalog.get(name).is_some_and(|it| it.read_only);
    let mut agents = cx.handle.children();
    agents.retain(|agent| {
        let start = agent.start();
        agent.id == owner.id || (start.host.as_ref() == Some(&owner.id) && !only_reads(&start.name))
    });
    agents
}

pub struct MergeWorktree;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeInput {
    agent_id: String,
}

impl Builtin for MergeWorktree {
    type Input = MergeInput;
    const NAME: &str = "MergeWorktree";
    const DESCRIPTION: &str = "Apply a finished worktree subagent's changes to your files. On a conflict nothing changes.";
    const ORDER: Order = Order::Writes;

    /// An edit of whichever of its files the rules are strictest about.
    fn judged_as(&self, input: &MergeInput, cx: &Context) -> Result<Action, Fault> {
        let edits = Left::by(cx, &input.agent_id)?
            .files
            .into_iter()
            .map(|file| Action::Edit(cx.bounds.checkout.join(file)));
        let strictness = |edit: &Action| match cx.rule_on(Self::NAME, &Value::Null, edit) {
            Ok(permit) => permit.approval.map_or(0, |approval| 1 + u8::from(approval.firm)),
            Err(_) => 3,
        };
        Ok(edits.max_by_key(strictness).unwrap_or(Action::Edit(cx.bounds.checkout.clone())))
    }

    async fn diff(&self, input: MergeInput, cx: &Context) -> Option<String> {
        cx.services.worktrees.diff(&Left::by(cx, &input.agent_id).ok()?.branch).await.ok()
    }

    async fn run(&self, input: MergeInput, Job { cx, call, .. }: Job<'_>) -> Result<Output, Fault> {
        let Left { owner, branch, .. } = Left::by(cx, &input.agent_id)?;
        let is_there = owner.read(|it| it.worktree.iter().any(|it| Path::new(&it.path).exists()));
        let merged = Merger { call_id: &call.id, ..Merger::of(cx) }.merge(&owner.id).await;
        let files = merged.and_then(|merged| merged_files(merged, &branch));
        let files = files.map_err(|error| error.to_string())?;
        let note = if is_there { "" } else { " (already merged)" };
        Ok(format!("Merged {branch}{note}: {}", files.join(", ")).into())
    }
}

pub struct Worktree;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorktreeInput {
    agent_id: String,
    action: Verb,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Diff,
    Discard,
}

impl Builtin for Worktree {
    type Input = WorktreeInput;
    const NAME: &str = "Worktree";
    const DESCRIPTION: &str = "Show or delete a finished worktree subagent's changes.";
    const ORDER: Order = Order::Writes;

    fn judged_as(&self, input: &WorktreeInput, cx: &Context) -> Result<Action, Fault> {
        Left::by(cx, &input.agent_id)?;
        Ok(match input.action {
            Verb::Diff => Action::Harmless,
            Verb::Discard => Action::Edit(cx.bounds.checkout.clone()),
        })
    }

    async fn run(&self, input: WorktreeInput, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let Left { branch, files, .. } = Left::by(cx, &input.agent_id)?;
        let worktrees = &cx.services.worktrees;
        if let Verb::Discard = input.action {
            worktrees.discard(&branch).await.map_err(|error| error.to_string())?;
            return Ok(format!("Discarded {branch}.").into());
        }
        let diff = visible_diff(&cx.session, &branch, &Vec::from_iter(files)).await;
        Ok(diff.map_err(|error| error.to_string())?.into())
    }
}
