//! Removes worktrees, and finds those that hold nothing that could be lost.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::change::Change;
use super::checkout::Repository;
use super::record::{Record, Slot, Stage, Turn};
use super::{files, git, private};
use crate::util::disk;
use crate::util::path::resolve;

impl Repository {
    /// Removes a worktree and its branch. `stage` tells the next process why, if this one dies.
    pub async fn remove(&self, slot: &Slot, stage: Stage, _: &Turn) -> Result<()> {
        let path = slot.path();
        let state = slot.state();
        if let Some(record) = slot.read()? {
            slot.write(&Record { stage, ..record })?;
            let folder = path.clone();
            disk::blocking(move || files::remove(&folder)).await?;
            self.forget(&path)?;
            for reference in [slot.journal(), slot.reference()] {
                let _ = std::fs::remove_file(self.common.join(format!("{reference}.lock")));
            }
            if self.git.resolve(&slot.journal()).await?.is_some() {
                self.git.bytes(&["update-ref", "-d", &slot.journal()]).await?;
            }
            if self.git.resolve(&slot.reference()).await?.is_some() {
                self.git.bytes(&["branch", "--quiet", "-D", &slot.branch()]).await?;
            }
        }
        disk::blocking(move || files::remove(&state)).await
    }

    /// Takes a worktree off git's list. `git worktree remove` cannot, if it was only half added.
    fn forget(&self, path: &Path) -> Result<()> {
        let is_its = |entry: &PathBuf| {
            let pointer = std::fs::read(entry.join("gitdir")).unwrap_or_default();
            resolve(&entry.join(git::path(pointer.trim_ascii_end()))) == path.join(".git")
        };
        let mut entries = disk::children(&self.common.join("worktrees")).filter(is_its);
        entries.try_for_each(|entry| files::remove(&entry))
    }

    /// Removes a worktree whose work is merged or discarded, for good.
    pub async fn retire(&self, slot: &Slot, stage: Stage, turn: &Turn) -> Result<()> {
        slot.retire(stage)?;
        self.remove(slot, stage, turn).await
    }

    /// Takes back the worktrees of agents that died, and removes what is merged or half made.
    pub async fn sweep(&self, spare: &Path, turn: &Turn) {
        for slot in self.shelf.slots().iter().filter(|slot| slot.path() != spare) {
            // One that cannot be judged stays; using it by name reports the cause.
            let _ = self.sweep_one(slot, turn).await;
        }
    }

    async fn sweep_one(&self, slot: &Slot, turn: &Turn) -> Result<()> {
        let Some(_claim) = slot.claim(turn)? else { return Ok(()) };
        let record = match slot.read()? {
            Some(record) if record.stage == Stage::Ready => record,
            other => {
                return self.remove(slot, other.map_or(Stage::Partial, |it| it.stage), turn).await;
            }
        };
        private::take_back(self, slot, &record).await?;
        if self.is_outdone(slot, &record).await? {
            return self.retire(slot, Stage::Partial, turn).await;
        }
        let spent = match self.git.resolve(&slot.reference()).await? {
            None if slot.path().exists() => false,
            None => return self.retire(slot, Stage::Partial, turn).await,
            // Its agent was interrupted before it committed, and may be resumed.
            Some(tip) if tip == record.base => false,
            Some(tip) => {
                let unmerged = ["rev-list", "-1", &tip, "--not", "--exclude=agent/*", "--branches"];
                self.git.text(&unmerged).await?.is_empty()
                    && Change::of(self, slot, &record).await?.work == tip
            }
        };
        if spent { self.retire(slot, Stage::Merged, turn).await } else { Ok(()) }
    }
}
