//! What a run that was cut off leaves behind: the worktrees of the items that it was on.

use std::collections::HashSet;

use super::{Item, MapArgs, MapBook};
use crate::runtime::Conversation;
use crate::types::error::Error;
use crate::worktree::WorktreeInfo;

/// The tries that hold some work. Each stays until its item has been completed.
pub struct Leftovers(Vec<WorktreeInfo>);

impl Leftovers {
    /// Picks them from the `found` worktrees, removes all else that the run left, and notes that
    /// this run has begun.
    pub async fn gather(
        conversation: &Conversation,
        book: &mut MapBook,
        found: Vec<WorktreeInfo>,
        (args, left): (&MapArgs, &[Item]),
    ) -> Result<Self, Error> {
        let last = book.notes.conversation.replace(conversation.id().to_owned());
        let last = last.filter(|id| uuid::Uuid::try_parse(id).is_ok());
        let mut tasks = HashSet::new();
        if found.iter().any(is_empty) {
            tasks.extend(left.iter().map(|item| args.task(item).description));
        }
        let mut kept = Vec::new();
        for worktree in found.into_iter().filter(|it| !it.running) {
            let is_of_last = last.as_ref().is_some_and(|id| worktree.owner.starts_with(id));
            if book.named.contains(&worktree.branch) {
                continue;
            }
            if is_empty(&worktree) && (is_of_last || tasks.contains(&worktree.task)) {
                conversation.worktrees().discard(&worktree.branch).await?;
            } else if is_of_last || book.notes.leftovers.contains(&worktree.branch) {
                kept.push(worktree);
            }
        }
        // The agents that go on in the same conversation still need their scratch space.
        if let Some(id) = last
            && id != conversation.id()
        {
            let scratch = crate::store::scratch_of(&conversation.session.services.places.data, &id);
            crate::util::disk::blocking(move || _ = crate::util::disk::remove_folder(&scratch))
                .await;
        }
        let leftovers = Self(kept);
        leftovers.note(book)?;
        Ok(leftovers)
    }

    pub fn has(&self, task: &str) -> bool {
        self.0.iter().any(|it| it.task == task)
    }

    /// Removes those of the `completed` tasks, or all if the whole map is.
    pub async fn clear(
        self,
        conversation: &Conversation,
        book: &mut MapBook,
        completed: &HashSet<String>,
    ) -> Result<(), Error> {
        let mut kept = Vec::new();
        for worktree in self.0 {
            let is_replaced = book.tally().is_completed() || completed.contains(&worktree.task);
            // One that cannot be removed now is tried again by the next run.
            if !is_replaced || conversation.worktrees().discard(&worktree.branch).await.is_err() {
                kept.push(worktree);
            }
        }
        Self(kept).note(book)
    }

    fn note(&self, book: &mut MapBook) -> Result<(), Error> {
        book.notes.leftovers = self.0.iter().map(|it| it.branch.clone()).collect();
        book.write_notes()
    }
}

fn is_empty(worktree: &WorktreeInfo) -> bool {
    worktree.files.is_empty() && worktree.error.is_none()
}
