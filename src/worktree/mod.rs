//! The git worktrees of isolated agents: listing, reviewing, merging and discarding them.

// Each is a linked worktree of the user's repository. While its agent runs, its `.git` points at
// a private git directory instead (see `private`), and a lock tells other processes to keep off.

mod apply;
mod artifacts;
mod bench;
mod change;
mod checkout;
mod checks;
mod cleanup;
mod create;
mod edits;
mod files;
mod git;
mod holds;
mod import;
mod lifecycle;
mod loans;
mod merge;
mod moved;
mod packages;
mod pinned;
mod private;
#[cfg(test)]
mod properties;
mod queue;
mod rebase;
mod record;
mod review;
mod rivals;
mod submodules;
#[cfg(test)]
mod tests;
mod together;
mod trial;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use tokio::sync::OnceCell;

use crate::config::Places;
use crate::types::error::Error;
use crate::util::secrets::Secrets;
pub(crate) use bench::Bench;
use checkout::{Checkout, Repository};
pub use checks::MergeCheck;
pub(crate) use edits::Edits;
pub(crate) use git::Git;
use holds::Holds;
pub(crate) use holds::{Access, Hold};
pub(crate) use lifecycle::{Ending, NewWorktree, Worktree};
pub(crate) use pinned::Pinned;
pub use queue::{MergeOptions, Work};
pub(crate) use rebase::Rebased;
use record::{Lock, Record, Slot, Stage, Turn};
pub use review::{FileChange, WorktreeInfo};
pub(crate) use trial::Tester;

/// The worktrees that agents have in one repository.
#[derive(Clone)]
pub struct Worktrees {
    root: PathBuf,
    data: PathBuf,
    secrets: Secrets,
    swept: Arc<AtomicBool>,
    tidied: Arc<OnceCell<()>>,
    tester: Option<Arc<dyn Tester>>,
    holds: Arc<Holds>,
    lines: Arc<together::Lines>,
}

// Its state is on disk, in steps that a crash cannot leave half done.
impl std::panic::UnwindSafe for Worktrees {}
impl std::panic::RefUnwindSafe for Worktrees {}

/// How a merge ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// These paths were changed, and the worktree and its branch are gone.
    Applied(Vec<String>),
    /// These paths conflict. Nothing was changed.
    Conflict(Vec<String>),
    /// The agent's check fails on the merged result. Nothing was changed.
    CheckFailed {
        /// The check.
        command: String,
        /// The start and the end of what it printed.
        output: String,
    },
    /// Its branch is gone, and is not known to have been merged.
    Gone,
}

impl Merge {
    /// Why nothing was merged, unless it was.
    pub(crate) fn complaint(&self) -> Option<String> {
        match self {
            Self::Applied(_) => None,
            Self::Conflict(files) => Some(format!("these files conflict: {}.", files.join(", "))),
            Self::CheckFailed { command, output } => {
                Some(format!("`{command}` fails on the merged result:\n{output}\n"))
            }
            Self::Gone => Some("its branch is gone.".into()),
        }
    }
}

impl Worktrees {
    pub(crate) fn new(places: &Places, secrets: &Secrets) -> Self {
        Self {
            root: places.root.clone(),
            data: places.data.clone(),
            secrets: secrets.clone(),
            swept: Arc::default(),
            tidied: Arc::default(),
            tester: None,
            holds: Arc::default(),
            lines: Arc::default(),
        }
    }

    pub(crate) fn tested_by(self, tester: impl Tester + 'static) -> Self {
        Self { tester: Some(Arc::new(tester)), ..self }
    }

    /// Waits until the worktree of `owner` has room: those who read share it, and one who writes
    /// has it alone.
    pub(crate) async fn enter(&self, owner: &str, access: Access) -> Hold {
        self.holds.take([format!("worktree {owner}")], access).await
    }

    /// Waits until nobody else is merging or repairing the work of `owner`.
    pub(crate) async fn begin_merge(&self, owner: &str) -> Hold {
        self.holds.take([format!("merge {owner}")], Access::Sole).await
    }

    /// Waits until these `files` of a checkout are free: merges share them, and a repair does not.
    pub(crate) async fn reserve(&self, checkout: &Path, files: &[String], access: Access) -> Hold {
        let name = |file| format!("file {}", checkout.join(file).display());
        self.holds.take(Vec::from_iter(files.iter().map(name)), access).await
    }

    /// Merges the agent's own change, three-way, into the working files of the checkout at
    /// `into`, and then removes the worktree. The index and the stash are not touched.
    ///
    /// If the agent had a check and those files have changed since it began, the check must first
    /// pass on the merged result, in a worktree of its own.
    ///
    /// A merge that was interrupted is completed by calling this again. One whose agent is still
    /// running is refused.
    pub async fn merge(&self, branch: &str, into: &Path) -> Result<Merge, Error> {
        self.merge_with(Work::Branch(branch.into()), into, &MergeOptions::default()).await
    }

    /// Like [`merge`](Self::merge), for work that has no worktree here: the change from the commit
    /// `base` to the commit `work`, both of which the repository must have.
    pub async fn merge_commits(&self, base: &str, work: &str, into: &Path) -> Result<Merge, Error> {
        let work = Work::Commits { base: base.into(), work: work.into(), checks: Vec::new() };
        self.merge_with(work, into, &MergeOptions::default()).await
    }

    /// Like [`merge`](Self::merge), with options.
    pub async fn merge_with(
        &self,
        work: Work,
        into: &Path,
        options: &MergeOptions,
    ) -> Result<Merge, Error> {
        self.merge_all(&[work], into, options).await.remove(0)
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
            repository.retire(&slot, Stage::Partial, &turn).await?;
            repository.remove_losers(&slot, &turn).await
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
    Box::pin(work).await.map_err(library_error)
}

fn library_error(error: anyhow::Error) -> Error {
    error.downcast().unwrap_or_else(|it| Error::failed(format!("{it:#}")))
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
