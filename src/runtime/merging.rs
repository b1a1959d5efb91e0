//! Merging a finished agent's work, for whoever asks within a run, and its one repair.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::plan::Plan;
use super::spawn::spawn;
use super::worktrees::{self, owner_of};
use crate::acceptance::Acceptance;
use crate::agent::notes;
use crate::permission::{self, Action};
use crate::session::{AgentHandle, Context, Run};
use crate::types::error::Error;
use crate::types::event::{Recheck, Start};
use crate::types::message::Prompt;
use crate::types::receipt::{Status, listed};
use crate::worktree::{Access, Hold, Merge, MergeCheck, MergeOptions, Rebased, Worktrees};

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
    /// A change that conflicts or fails the test goes back to its agent, once in a run. That agent
    /// keeps its report, and [`AgentHandle::call_receipt`] still gives its first receipt.
    ///
    /// Make any number of calls at once: changes that wait together are tested together. An agent
    /// that changed nothing gives no files, and one that is merged already gives the same result
    /// again, in any later process too.
    pub async fn merge(self, id: &str) -> Result<Merge, Error> {
        let owner = owner_of(&self.run.session, id)?;
        let _one_merge = self.worktrees().begin_merge(&owner.full_id()).await;
        // A repair from before a crash is not to be overtaken either.
        let mut resumed = None;
        if let Some(first) = owner.before_repair() {
            self.release_slot();
            let files = &first.files_changed;
            resumed = Some(self.worktrees().reserve(self.checkout(), files, Access::Sole).await);
        }
        self.await_end(&owner).await?;
        let (worktree, mut files) =
            owner.read(|it| (it.worktree.clone(), it.files_changed.clone()));
        let Some(branch) = worktree.map(|worktree| worktree.branch) else {
            return Ok(Merge::Applied(Vec::new()));
        };
        let merged = {
            let _seat = self.seat(&owner).await;
            let _files = match resumed {
                Some(held) => held,
                None => self.worktrees().reserve(self.checkout(), &files, Access::Shared).await,
            };
            self.merge_branch(&branch).await?
        };
        match &merged {
            _ if !self.may_repair(&owner) => return Ok(merged),
            Merge::Conflict(conflicts) => files.extend_from_slice(conflicts),
            Merge::CheckFailed { .. } => {}
            Merge::Applied(_) | Merge::Gone => return Ok(merged),
        }
        // It has one try, so no other change to these files may overtake it.
        let _files = self.worktrees().reserve(self.checkout(), &files, Access::Sole).await;
        self.repair(&owner, &branch, merged).await
    }

    /// Merges a branch with no repair, as for an agent of another conversation.
    pub async fn merge_branch(self, branch: &str) -> Result<Merge, Error> {
        let options = MergeOptions {
            onto: self.onto.map(Into::into),
            stop: self.run.session.suspended.clone(),
            edits: self.by.map(|_| worktrees::new_edits()),
            ..MergeOptions::default()
        };
        let merged = self.worktrees().merge_in_turn(branch, self.checkout(), &options).await?;
        match (&merged, self.by) {
            (Merge::Applied(_), Some(cx)) => {
                worktrees::record_edits(&cx.handle, self.call_id, self.checkout(), &options);
            }
            // A crash may have cut a repair short.
            (Merge::Conflict(_), _) => drop(self.worktrees().undo_rebase(branch).await?),
            _ => {}
        }
        Ok(merged)
    }

    /// Waits until the agent has ended. A repair that was interrupted goes on first.
    async fn await_end(self, owner: &Arc<AgentHandle>) -> Result<(), Error> {
        let start = owner.start();
        if start.repair.is_some() && owner.is_interrupted() && self.is_parent_of(owner) {
            let start = Start { resumed: true, ..Start::clone(&start) };
            self.continue_agent(owner, start, Vec::new()).await?;
        }
        self.release_slot();
        owner.ended().await;
        if owner.is_interrupted() && self.run.interrupted.is_cancelled() {
            return Err(Error::failed("the merge was interrupted"));
        }
        Ok(())
    }

    fn may_repair(self, owner: &AgentHandle) -> bool {
        let run = self.run;
        let start = owner.start();
        let is_due = if start.run >= run.first {
            start.repair.is_none()
        } else {
            // A strict agent starts only in a run where the user names it.
            run.catalog.get(&start.name).is_none_or(|definition| run.admits(&definition))
        };
        is_due
            && owner.status() == Status::Completed
            && self.is_parent_of(owner)
            && !run.interrupted.is_cancelled()
    }

    /// Has the agent mend its change on the files as they are now, and merges that.
    async fn repair(
        self,
        owner: &Arc<AgentHandle>,
        branch: &str,
        failure: Merge,
    ) -> Result<Merge, Error> {
        let session = &self.run.session;
        let seat = self.seat(owner).await;
        let hidden = |path: &Path| session.hides(&session.services.places.root.join(path));
        let is_conflict = matches!(failure, Merge::Conflict(_));
        let rebased =
            self.worktrees().rebase(branch, self.checkout(), &hidden, is_conflict).await?;
        let Some(Rebased { files, conflicts, base, checks }) = rebased else { return Ok(failure) };
        let recheck =
            |check: MergeCheck| Recheck { command: check.command, network: check.network };
        let start = Start {
            repair: Some(checks.into_iter().map(recheck).collect()),
            background: false,
            resumed: false,
            relays: None,
            ..Start::clone(&owner.start())
        };
        let why = failure.complaint().unwrap_or_default();
        let note = notes::repair(&why, &base, &conflicts);
        if let Err(error) = self.continue_agent(owner, start, vec![note]).await {
            owner.warn(format!("it could not be sent back to repair its change: {error}"));
            self.worktrees().undo_rebase(branch).await?;
            return Ok(failure);
        }
        drop(seat);
        owner.ended().await;
        match owner.status() {
            Status::Completed => {}
            Status::Unfinished => return Err(Error::failed("the merge was interrupted")),
            _ => return Ok(failure),
        }
        let _seat = self.seat(owner).await;
        self.check_new_files(owner, &files)?;
        self.merge_branch(branch).await
    }

    /// Has `owner` go on, unless something else has had it do so meanwhile.
    async fn continue_agent(
        self,
        owner: &Arc<AgentHandle>,
        start: Start,
        mail: Vec<Prompt>,
    ) -> Result<(), Error> {
        let plan = match self.by {
            Some(parent) => Plan::for_child(parent, owner, start).await?,
            None => {
                let definition = self.run.find(&start.name).await?;
                Plan::new(self.run, None, definition, start, Acceptance::default())?
            }
        };
        let _doors = (self.by.map(|parent| parent.handle.door.lock()), owner.door.lock());
        if owner.is_running() {
            mail.into_iter().for_each(|note| owner.tell(note));
        } else {
            spawn(Plan { agent: Some(owner.clone()), mail, ..plan })?;
        }
        Ok(())
    }

    /// What let the merge begin does not cover a file that only the repair has changed.
    fn check_new_files(self, owner: &AgentHandle, approved: &[String]) -> Result<(), Error> {
        let Some(cx) = self.by else { return Ok(()) };
        let is_guarded = |file: &String| {
            let rule = |path| cx.rule_on("MergeWorktree", &Value::Null, &Action::Edit(path));
            let path = self.checkout().join(file);
            let is_protected = permission::is_protected(&path, &cx.scope());
            match rule(path).map(|permit| permit.approval) {
                Ok(approval) => approval.is_some_and(|it| it.firm || is_protected),
                Err(_) => true,
            }
        };
        let mut files = owner.read(|receipt| receipt.files_changed.clone());
        files.retain(|file| !approved.contains(file) && is_guarded(file));
        let Some(files) = listed(files.into_iter()) else { return Ok(()) };
        Err(Error::failed(format!(
            "nothing was changed, since a repair of the work also changed {files}, which the rules \
             must judge again. Merge it again"
        )))
    }

    /// The agent that it waits for may need that slot.
    fn release_slot(self) {
        if let Some(cx) = self.by {
            cx.slot.release();
        }
    }

    fn is_parent_of(self, agent: &AgentHandle) -> bool {
        agent.start().parent.as_ref() == self.by.map(|cx| &cx.handle.id)
    }

    async fn seat(self, owner: &AgentHandle) -> Hold {
        self.worktrees().enter(&owner.full_id(), Access::Sole).await
    }

    fn checkout(self) -> &'a Path {
        self.by.map_or(&self.run.session.services.places.root, |cx| &cx.bounds.checkout)
    }

    fn worktrees(self) -> &'a Worktrees {
        &self.run.session.services.worktrees
    }
}
