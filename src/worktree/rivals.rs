//! Attempts that lost to another. Each is removed once the winner is merged or discarded, unless
//! someone has changed it since.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::checkout::Repository;
use super::record::{Record, Slot, Stage, Turn};
use super::{Worktrees, reported};
use crate::types::error::Error;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Defeat {
    /// The winner's branch.
    to: String,
    /// The loser's files at that time.
    tree: String,
}

impl Worktrees {
    /// Notes that the branches `losers` have lost to `winner`.
    pub(crate) async fn rank_above(&self, winner: &str, losers: &[&str]) -> Result<(), Error> {
        reported(async {
            let repository = self.open(&self.root).await?.repository;
            let turn = repository.shelf.turn().await?;
            for branch in losers.iter().chain([&winner]) {
                let Some(slot) = repository.shelf.slot(branch) else { continue };
                let Some(record) = slot.read()?.filter(|it| it.stage == Stage::Ready) else {
                    continue;
                };
                let Some(_claim) = slot.claim(&turn)? else { continue };
                let mut defeat = None;
                if *branch != winner {
                    let tree = files(&repository, &slot, &record).await?;
                    defeat = Some(Defeat { to: winner.into(), tree });
                }
                slot.write(&Record { defeat, ..record })?;
            }
            Ok(())
        })
        .await
    }

    /// The branches that have lost to `winner` in a best of several, and go with it.
    pub async fn losers(&self, winner: &str) -> Result<Vec<String>, Error> {
        reported(async {
            let shelf = self.open(&self.root).await?.repository.shelf;
            let Some(winner) = shelf.slot(winner) else { return Ok(Vec::new()) };
            let losers = shelf.slots().into_iter().filter(|slot| lost_to(slot, &winner).is_some());
            Ok(losers.map(|slot| slot.branch()).collect())
        })
        .await
    }
}

/// The record of `slot`, if it has lost to `winner`.
fn lost_to(slot: &Slot, winner: &Slot) -> Option<Record> {
    let record = slot.read().ok()??;
    (record.defeat.as_ref()?.to == winner.branch()).then_some(record)
}

impl Repository {
    /// Removes those that lost to `winner`, which is gone. A sweep removes what a kill leaves.
    pub async fn remove_losers(&self, winner: &Slot, turn: &Turn) -> Result<()> {
        for slot in self.shelf.slots() {
            if let Some(record) = lost_to(&slot, winner)
                && let Some(_claim) = slot.claim(turn)?
                && self.is_outdone(&slot, &record).await?
            {
                self.retire(&slot, Stage::Partial, turn).await?;
            }
        }
        Ok(())
    }

    /// Whether it is as it was when it lost, to a branch that is gone now.
    pub async fn is_outdone(&self, slot: &Slot, record: &Record) -> Result<bool> {
        let Some(Defeat { to, tree }) = &record.defeat else { return Ok(false) };
        let is_decided = self.shelf.slot(to).is_some_and(|winner| winner.is_retired());
        Ok(is_decided && files(self, slot, record).await? == *tree)
    }
}

async fn files(repository: &Repository, slot: &Slot, record: &Record) -> Result<String> {
    repository.git.tree_of(&Change::of(repository, slot, record).await?.work).await
}
