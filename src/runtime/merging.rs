//! Merging a finished agent's work, for whoever asks within a run.

use std::sync::Arc;

use super::worktrees::{self, owner_of};
use crate::session::{Context, Run};
use crate::types::error::Error;
use crate::worktree::{Access, Merge, MergeOptions};

/// Who merges, and so into which files.
#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub run: &'a Arc<Run>,
    /// The agent whose checkout gets the work, and whose edits those are. A batch has none.
    pub by: Option<&'a Arc<Context>>,
    /// The call that the edits are recorded under, if there is one.
    pub call_id: &'a str,
    /// Merge only while the checkout is on this branch.
    pub onto: Option<&'a str>,
}

impl<'a> Merger<'a> {
    /// Merges into the files of the agent `cx`.
    pub fn of(cx: &'a Arc<Context>) -> Self {
        Self { run: &cx.run, by: Some(cx), call_id: "", onto: None }
    }

    /// Merges all that is in the worktree where the agent `id` has worked, after a test if it had
    /// a check. It waits for those who are in that worktree. No rule is asked.
    ///
    /// Make any number of calls at once: changes that wait together are tested together. An agent
    /// that changed nothing gives no files, and one that is merged already gives the same result
    /// again, in any later process too.
    pub async fn merge(self, id: &str) -> Result<Merge, Error> {
        let session = &self.run.session;
        let owner = owner_of(session, id)?;
        owner.ended().await;
        let _alone = session.services.worktrees.enter(&owner.full_id(), Access::Sole).await;
        match owner.read(|receipt| receipt.worktree.clone()) {
            Some(worktree) => self.merge_branch(&worktree.branch).await,
            None => Ok(Merge::Applied(Vec::new())),
        }
    }

    /// The same for a branch whose agent is of another conversation.
    pub async fn merge_branch(self, branch: &str) -> Result<Merge, Error> {
        let session = &self.run.session;
        let services = &session.services;
        let checkout = self.by.map_or(&services.places.root, |cx| &cx.bounds.checkout);
        let options = MergeOptions {
            onto: self.onto.map(Into::into),
            stop: session.suspended.clone(),
            edits: self.by.map(|_| worktrees::new_edits()),
            ..MergeOptions::default()
        };
        let merged = services.worktrees.merge_in_turn(branch, checkout, &options).await?;
        if let (Some(cx), Merge::Applied(_)) = (self.by, &merged) {
            worktrees::record_edits(&cx.handle, self.call_id, checkout, &options);
        }
        Ok(merged)
    }
}
