//! The tree's worktrees: whose they are, closing them, and merging them on the record.

use std::path::Path;
use std::sync::Arc;

use super::Conversation;
use crate::session::{AgentHandle, Context, Services, Session};
use crate::tool::files;
use crate::types::error::Error;
use crate::types::event::{EventKind, MAIN};
use crate::types::receipt::listed;
use crate::worktree::{Edits, Ending, Merge, MergeOptions, Work, Worktree, Worktrees};

impl Conversation {
    /// The worktrees that agents have left in this repository.
    pub fn worktrees(&self) -> &Worktrees {
        &self.session.services.worktrees
    }

    /// Merges a worktree into the user's files as [`Worktrees::merge`] does, and records the
    /// change, so that it is in the diff and can be taken back. Returns the files that it changed.
    /// A conflict is an error that names the files, or the check that fails.
    pub async fn merge_worktree(&self, branch: &str) -> Result<Vec<String>, Error> {
        let session = &self.session;
        let main = session.agents.main();
        // A conversation with no run has no prompt to go back to.
        let by = session.last_run.lock().is_some().then_some((&*main, ""));
        let files = merge(&session.services, branch, &session.services.places.root, by).await?;
        session.journal.flush(true).await?;
        Ok(files)
    }
}

/// Closes the worktree that an ending agent asked for, and lets its parent look at what is left.
pub async fn close_own(cx: &Context) -> Result<(), Error> {
    let (Some(worktree), true) = (&cx.bounds.worktree, cx.handle.start().worktree) else {
        return Ok(());
    };
    close(&cx.session, &cx.handle, worktree).await?;
    let parent = cx.session.agents.parent_of(&cx.handle);
    if let Some(parent) = parent.and_then(|parent| parent.context.lock().upgrade())
        && worktree.path.exists()
    {
        parent.tool_state.lock().worktrees.push(worktree.path.clone());
    }
    Ok(())
}

/// Closes the worktree of an agent that was interrupted and does not go on, if it has one.
pub async fn close_left_open(session: &Session, agent: &AgentHandle) {
    if !agent.start().worktree {
        return;
    }
    let closed = match session.services.worktrees.reopen(&agent.full_id()).await {
        Ok(Some(worktree)) => close(session, agent, &worktree).await,
        other => other.map(drop),
    };
    closed.unwrap_or_else(|error| agent.warn(error.to_string()));
}

/// Commits what an agent left in its worktree. Suspending leaves it as it is, to go on in.
async fn close(session: &Session, agent: &AgentHandle, worktree: &Worktree) -> Result<(), Error> {
    if session.suspended.is_cancelled() {
        return Ok(());
    }
    let worktrees = &session.services.worktrees;
    let start = agent.start();
    let written = agent.receipt().files_changed;
    // What cannot be told must not keep the rest from being committed.
    let unkept = worktrees.unkept(worktree, &written).await.unwrap_or_default();
    if let Some(lost) = listed(unkept.into_iter()) {
        agent.warn(format!("its worktree does not keep {lost}"));
        agent.emit(EventKind::NotKept(lost));
    }
    // The items of a map are many, and are merged or read as diffs.
    let furnished = start.parent.is_some() || agent.id == MAIN;
    let message = format!("{}: {}", start.name, start.description);
    let kept =
        worktrees.finish(worktree, &message, Ending { written: &written, furnished }).await?;
    let (files, commands) = kept.map(|kept| (kept.files, [kept.review, kept.merge])).unzip();
    agent.emit(EventKind::WorktreeClosed(files.unwrap_or_default(), commands));
    Ok(())
}

/// Merges `branch` into a checkout, and records its edits as those of an agent's call.
pub async fn merge(
    services: &Services,
    branch: &str,
    checkout: &Path,
    by: Option<(&AgentHandle, &str)>,
) -> Result<Vec<String>, Error> {
    let edits = Arc::new(Edits::new(files::content));
    let options = MergeOptions { edits: by.map(|_| edits.clone()), ..MergeOptions::default() };
    let work = Work::Branch(branch.into());
    let why = match services.worktrees.merge_with(work, checkout, &options).await? {
        Merge::Applied(merged) => {
            let Some((agent, call_id)) = by else { return Ok(merged) };
            for (path, before, after) in edits.take() {
                let shown = path.to_string_lossy();
                files::record(agent, call_id, &checkout.join(&path), &shown, before, after);
            }
            return Ok(merged);
        }
        Merge::Conflict(files) => format!("these files conflict: {}.", files.join(", ")),
        Merge::CheckFailed { command, output } => {
            format!("`{command}` fails on the merged result:\n{output}\n")
        }
        Merge::Gone => return Err(Error::failed(format!("{branch} is gone"))),
    };
    Err(Error::failed(format!("nothing was changed, since {why} The work stays on {branch}")))
}
