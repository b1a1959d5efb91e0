//! What an agent has changed, as two commits.

use anyhow::Result;

use super::checkout::Repository;
use super::record::{Record, Slot};

/// The commits before and after an agent's work.
pub struct Change {
    pub base: String,
    pub work: String,
    /// What the user can give to `git merge`.
    pub name: String,
    /// The ref that remembers its merge until that is complete.
    pub journal: String,
}

impl Change {
    /// All that is in a worktree now.
    pub async fn of(repository: &Repository, slot: &Slot, record: &Record) -> Result<Self> {
        let work = repository.work(slot, record).await?;
        Ok(Self { base: record.base.clone(), work, name: slot.branch(), journal: slot.journal() })
    }
}
