//! The tree's worktrees: whose they are, closing them, and merging them on the record.

use std::path::Path;
use std::sync::Arc;

use super::Conversation;
use super::node::Node;
use super::tree::Tree;
use crate::journal::Recorder;
use crate::tool::files;
use crate::types::error::Error;
use crate::types::event::{EventKind, MAIN};
use crate::types::receipt::{NOT_KEPT, listed};
use crate::worktree::{Edits, Ending, Merge, MergeOptions, Work, Worktree, Worktrees};

impl Conversation {
    /// The worktrees that agents have left in this repository.
    pub fn worktrees(&self) -> &Worktrees {
        &self.tree.worktrees
    }

    /// Merges a worktree into the user's files as [`Worktrees::merge`] does, and records the
    /// change, so that it is in the diff and can be taken back. Returns the files that it changed.
    /// A conflict is an error that names the files, or the check that fails.
    pub async fn merge_worktree(&self, branch: &str) -> Result<Vec<String>, Error> {
        let (tree, main) = (&self.tree, self.tree.main());
        // A conversation with no run has no prompt to go back to.
        let by = tree.last_run.lock().is_some().then_some((&*main.recorder, ""));
        let files = tree.merge(branch, &tree.commons.places.root, by).await?;
        tree.commons.journal.store.flush(true).await?;
        Ok(files)
    }
}

impl Tree {
    /// The name that an agent's worktree is kept under, which no other agent ever has.
    pub fn owner(&self, node: &Node) -> String {
        format!("{}/{}", self.commons.journal.conversation, node.id())
    }

    /// Commits what an agent left in its worktree. Suspending leaves it as it is, to go on in.
    pub async fn close_worktree(&self, node: &Node, worktree: &Worktree) -> Result<(), Error> {
        if !self.suspended.is_cancelled() {
            let (start, written) = (node.start(), node.recorder.receipt().files_changed);
            // What cannot be told must not keep the rest from being committed.
            let unkept = self.worktrees.unkept(worktree, &written).await.unwrap_or_default();
            if let Some(lost) = listed(unkept.into_iter()) {
                node.recorder.warn(format!("{NOT_KEPT}{lost}"));
            }
            // The items of a map are many, and are merged or read as diffs.
            let furnished = start.parent.is_some() || node.id() == MAIN;
            let message = format!("{}: {}", start.name, start.description);
            let ending = Ending { written: &written, furnished };
            let kept = self.worktrees.finish(worktree, &message, ending).await?;
            let (files, commands) =
                kept.map(|kept| (kept.files, [kept.review, kept.merge])).unzip();
            node.recorder.emit(EventKind::WorktreeClosed(files.unwrap_or_default(), commands));
        }
        Ok(())
    }

    /// Merges `branch` into a checkout, and records its edits as those of an agent's call.
    pub async fn merge(
        &self,
        branch: &str,
        checkout: &Path,
        by: Option<(&Recorder, &str)>,
    ) -> Result<Vec<String>, Error> {
        let edits = Arc::new(Edits::new(files::content));
        let options = MergeOptions { edits: by.map(|_| edits.clone()), ..MergeOptions::default() };
        let why =
            match self.worktrees.merge_with(Work::Branch(branch.into()), checkout, &options).await?
            {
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
}
