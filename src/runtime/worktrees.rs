//! The tree's worktrees: whose they are, closing them, and merging them on the record.

use std::path::Path;
use std::sync::Arc;

use super::Conversation;
use crate::session::{AgentHandle, Context, Session};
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
        let edits = session.last_run.lock().is_some().then(new_edits);
        let options = MergeOptions { edits, ..MergeOptions::default() };
        let root = &session.services.places.root;
        let merged =
            self.worktrees().merge_with(Work::Branch(branch.into()), root, &options).await?;
        let files = merged_files(merged, branch)?;
        record_edits(&main, "", root, &options);
        session.journal.flush(true).await?;
        Ok(files)
    }
}

/// The agent for which the worktree was made that the agent `id` has worked in.
pub fn owner_of(session: &Session, id: &str) -> Result<Arc<AgentHandle>, Error> {
    let agent = session.agents.find(id)?;
    let start = agent.start();
    match &start.host {
        Some(host) => session.agents.find(host),
        None if start.worktree => Ok(agent),
        None => Err(Error::usage(format!("{id} did not work in a worktree of its own"))),
    }
}

/// Why nobody can go into the worktree of `owner`, which is not there.
pub fn gone(owner: &AgentHandle) -> Error {
    let id = &owner.id;
    Error::failed(match owner.read(|receipt| receipt.worktree.is_some()) {
        true => format!("the worktree of {id} is merged or discarded"),
        false => format!("{id} changed nothing, and so left no worktree"),
    })
}

/// Opens the finished worktree of `owner` for more changes, which its checks have not seen.
pub async fn revisit(session: &Session, owner: &AgentHandle) -> Result<Worktree, Error> {
    let worktree = session.services.worktrees.reopen(&owner.full_id()).await?;
    let worktree = worktree.ok_or_else(|| gone(owner))?;
    worktree.update_checks(|kept| kept.revisited = true)?;
    Ok(worktree)
}

/// Closes the worktree that an ending agent asked for, and lets its parent look at what is left.
pub async fn close_own(cx: &Context) -> Result<(), Error> {
    let (Some(worktree), true) = (&cx.bounds.worktree, cx.handle.start().worktree) else {
        return Ok(());
    };
    close(&cx.session, &cx.handle, worktree).await?;
    if let Some(parent) = cx.parent()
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
    let mut kept =
        worktrees.finish(worktree, &message, Ending { written: &written, furnished }).await?;
    if let (Some(kept), Some(earlier)) = (&mut kept, agent.before_repair())
        && let Some(commit) = worktrees.undo_rebase(&worktree.branch).await?
    {
        agent.warn(format!(
            "its repair left conflicts, and was taken back; see commit {commit:.12}"
        ));
        kept.files.clone_from(&earlier.files_changed);
    }
    let (files, commands) = kept.map(|kept| (kept.files, [kept.review, kept.merge])).unzip();
    agent.emit(EventKind::WorktreeClosed(files.unwrap_or_default(), commands));
    Ok(())
}

/// The files that a merge changed, or else why it changed none.
pub fn merged_files(merged: Merge, branch: &str) -> Result<Vec<String>, Error> {
    let why = match merged {
        Merge::Applied(files) => return Ok(files),
        Merge::Gone => return Err(Error::failed(format!("{branch} is discarded"))),
        failure => failure.complaint().unwrap_or_default(),
    };
    Err(Error::failed(format!("nothing was changed, since {why} The work stays on {branch}")))
}

/// The change on `branch`, less those of its `files` that agents must not read.
pub async fn visible_diff(
    session: &Session,
    branch: &str,
    files: &[String],
) -> Result<String, Error> {
    let services = &session.services;
    let mut hidden = files.to_vec();
    hidden.retain(|file| session.hides(&services.places.root.join(file)));
    let mut text = services.worktrees.diff_without(branch, &hidden).await?;
    if !hidden.is_empty() {
        text += &format!("Left out by a deny rule: {}", hidden.join(", "));
    }
    Ok(text)
}

pub fn new_edits() -> Arc<Edits> {
    Arc::new(Edits::new(files::content))
}

/// Records what a merge with these `options` did to `checkout`, as the edits of an agent's call.
pub fn record_edits(agent: &AgentHandle, call_id: &str, checkout: &Path, options: &MergeOptions) {
    for (path, before, after) in options.edits.iter().flat_map(|edits| edits.take()) {
        let shown = path.to_string_lossy();
        files::record(agent, call_id, &checkout.join(&path), &shown, before, after);
    }
}
