//! The git worktrees of isolated agents: listing, reviewing, merging and discarding them.

// Each is a linked worktree of the user's repository. While its agent runs, its `.git` points at
// a private git directory instead (see `private`), and a lock tells other processes to keep off.

mod apply;
mod artifacts;
mod change;
mod checkout;
mod cleanup;
mod create;
mod files;
mod git;
mod import;
mod loans;
mod merge;
mod moved;
mod packages;
mod private;
#[cfg(test)]
mod properties;
mod record;
mod review;
mod submodules;
mod tenancy;
#[cfg(test)]
mod tests;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, ensure};
use tokio::sync::OnceCell;

use crate::config::Places;
use crate::error::Error;
use crate::secrets::Secrets;
use checkout::{Checkout, Repository};
use record::{Lock, Record, Slot, Stage, Turn};
pub use review::{FileChange, WorktreeInfo};
pub(crate) use tenancy::{Ending, Order, Worktree};

/// The worktrees that agents have in one repository.
#[derive(Clone)]
pub struct Worktrees {
    root: PathBuf,
    data: PathBuf,
    secrets: Secrets,
    swept: Arc<AtomicBool>,
    tidied: Arc<OnceCell<()>>,
}

/// How a merge ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// These paths were changed, and the worktree and its branch are gone.
    Applied(Vec<String>),
    /// These paths conflict. Nothing was changed.
    Conflict(Vec<String>),
}

impl Worktrees {
    pub(crate) fn new(places: &Places, secrets: &Secrets) -> Self {
        let (root, data) = (places.root.clone(), places.data.clone());
        Self { root, data, secrets: secrets.clone(), swept: Arc::default(), tidied: Arc::default() }
    }

    /// Merges the agent's own change, three-way, into the working files of the checkout at
    /// `into`, and then removes the worktree. The index and the stash are not touched.
    ///
    /// A merge that was interrupted is completed by calling this again. One whose agent is still
    /// running is refused.
    pub async fn merge(&self, branch: &str, into: &Path) -> Result<Merge, Error> {
        reported(async {
            let target = self.open(into).await?;
            let repository = &target.repository;
            let turn = repository.shelf.turn().await?;
            let (slot, record) = find(repository, branch, &[Stage::Ready, Stage::Merged])?;
            let _claim = claim(&slot, &turn)?;
            ensure!(
                slot.path() != target.root,
                Error::usage(
                    "that is this worktree; merge it from the checkout that should get it"
                )
            );
            let mut outcome = Merge::Applied(Vec::new());
            if record.stage == Stage::Ready {
                private::take_back(repository, &slot, &record).await?;
                let change = merge::Change::of(repository, &slot, &record).await?;
                outcome = merge::merge(&target, &change).await?;
            }
            if let Merge::Applied(_) = outcome {
                let removed = repository.retire(&slot, Stage::Merged, &turn).await;
                removed.context("the change is merged, but its worktree is not removed")?;
            }
            Ok(outcome)
        })
        .await
    }

    /// Like [`merge`](Self::merge), for work that has no worktree here: the change from the commit
    /// `base` to the commit `work`, both of which the repository must have.
    pub async fn merge_commits(&self, base: &str, work: &str, into: &Path) -> Result<Merge, Error> {
        reported(async {
            let target = self.open(into).await?;
            let Repository { git, shelf, .. } = &target.repository;
            let commit = async |name: &str| {
                let found = git.resolve(&format!("{name}^{{commit}}")).await?;
                found.with_context(|| format!("this repository has no commit {name}; fetch it"))
            };
            let (base, work) = (commit(base).await?, commit(work).await?);
            let journal = format!("refs/deputize/merging/{work}");
            let change = merge::Change { base, name: work.clone(), work, journal };
            let _turn = shelf.turn().await?;
            let outcome = merge::merge(&target, &change).await?;
            if let Merge::Applied(_) = outcome {
                git.bytes(&["update-ref", "-d", &change.journal]).await?;
            }
            Ok(outcome)
        })
        .await
    }

    /// Deletes a worktree and its branch, merged or not, unless its agent is still running.
    pub async fn discard(&self, branch: &str) -> Result<(), Error> {
        reported(async {
            let checkout = self.open(&self.root).await?;
            let repository = &checkout.repository;
            let turn = repository.shelf.turn().await?;
            let (slot, _) =
                find(repository, branch, &[Stage::Partial, Stage::Ready, Stage::Merged])?;
            let _claim = claim(&slot, &turn)?;
            merge::recover(&checkout, &slot.journal()).await?;
            repository.retire(&slot, Stage::Partial, &turn).await
        })
        .await
    }

    async fn open(&self, folder: &Path) -> anyhow::Result<Checkout> {
        let home = self.data.join("worktrees");
        // Its real path is how a worktree is told from the user's own checkouts.
        let real = crate::config::private_folder(&home).and_then(|()| home.canonicalize());
        let home = real.with_context(|| format!("cannot make {}", home.display()))?;
        let checkout = Checkout::open(&home, folder, &self.secrets).await?;
        let tidy = async || {
            checkout.repository.shelf.clear_scratch();
            checkout.repository.adopt(&home).await
        };
        self.tidied.get_or_try_init(tidy).await?;
        Ok(checkout)
    }
}

/// Turns this module's errors into the library's.
async fn reported<T>(work: impl Future<Output = anyhow::Result<T>>) -> Result<T, Error> {
    let outcome = Box::pin(work).await;
    outcome.map_err(|error| error.downcast().unwrap_or_else(|it| Error::failed(format!("{it:#}"))))
}

/// The worktree of `branch`, which must be at one of `stages`.
fn find(repository: &Repository, branch: &str, stages: &[Stage]) -> anyhow::Result<(Slot, Record)> {
    let slot = repository.shelf.slot(branch);
    let record = slot.as_ref().map(Slot::read).transpose()?.flatten();
    let why = match (slot, record.filter(|it| stages.contains(&it.stage))) {
        (Some(slot), Some(record)) => return Ok((slot, record)),
        (Some(slot), None) if slot.is_retired() => {
            format!("{} is already merged or discarded", slot.branch())
        }
        _ => format!("no worktree has the branch {branch}"),
    };
    Err(Error::usage(format!("{why}; see `deputize worktrees list`")).into())
}

fn claim(slot: &Slot, turn: &Turn) -> anyhow::Result<Lock> {
    let busy =
        || format!("the agent on {} is still running; wait for it or stop it", slot.branch());
    slot.claim(turn)?.with_context(busy)
}
