//! Git worktrees for isolated agents.
//!
//! Each is a linked worktree of the user's repository. While its agent runs, its `.git` points at
//! a private git directory instead (see `private`), and a lock tells other processes to keep off.

mod apply;
mod checkout;
mod cleanup;
mod create;
mod files;
mod git;
mod merge;
mod private;
#[cfg(test)]
mod properties;
mod record;
mod review;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use crate::config::Places;
use crate::error::Error;
use crate::secrets::Secrets;
use checkout::{Checkout, Repository};
use git::Difference;
use record::{Lock, Record, Slot, Stage, Turn};
pub use review::{FileChange, WorktreeInfo};

/// Whether agents must not read the file at this path from the root.
type Hidden<'a> = &'a (dyn Fn(&Path) -> bool + Sync);

/// The worktrees that agents have in one repository.
#[derive(Clone)]
pub struct Worktrees {
    root: PathBuf,
    data: PathBuf,
    secrets: Secrets,
    swept: Arc<AtomicBool>,
}

/// A worktree that an agent is working in. It counts as running until it is finished, or until
/// the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Worktree {
    /// The root of its files.
    pub path: PathBuf,
    /// Its branch, `agent/…`.
    pub branch: String,
    slot: Slot,
    record: Arc<Record>,
    claim: Arc<Mutex<Option<Lock>>>,
}

/// What a finished agent left on its branch.
#[derive(Clone, Debug)]
pub struct Kept {
    /// The paths that it changed.
    pub files: Vec<String>,
    /// The command that shows the change.
    pub review: String,
    /// The command that merges it.
    pub merge: String,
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

impl Worktree {
    fn new(slot: Slot, record: Record, claim: Lock) -> Self {
        let (path, claim) = (slot.path(), Arc::new(Mutex::new(Some(claim))));
        let worktree = Self { path, branch: slot.branch(), slot, record: record.into(), claim };
        for (_, place) in &worktree.record.layers {
            files::make_folder(&worktree.path, place);
        }
        worktree
    }

    /// All that the agent needs to write to: its files and its private git directory.
    pub fn writable(&self) -> Vec<PathBuf> {
        vec![self.path.clone(), self.slot.private()]
    }

    /// What lies inside the writable folders and should stay read-only.
    pub fn protected(&self) -> Vec<PathBuf> {
        let submodules =
            self.record.submodules.iter().filter(|it| files::is_folder(&self.path, it));
        let git = private::PROTECTED.iter().map(|name| self.slot.private().join(name));
        git.chain([self.path.join(".git")]).chain(submodules.map(|it| self.path.join(it))).collect()
    }

    /// The dependency folders to mount copy-on-write, each as its source and its mount point.
    pub fn layers(&self) -> Vec<(PathBuf, PathBuf)> {
        (self.record.layers.iter())
            .filter(|(source, place)| source.is_dir() && files::is_folder(&self.path, place))
            .map(|(source, place)| (source.clone(), self.path.join(place)))
            .collect()
    }
}

impl Worktrees {
    pub(crate) fn new(places: &Places, secrets: &Secrets) -> Self {
        let (root, data) = (places.root.clone(), places.data.clone());
        Self { root, data, secrets: secrets.clone(), swept: Arc::default() }
    }

    /// Makes a worktree for the agent `owner` from the files of the checkout at `from`. With
    /// `layered`, its dependency folders are left for the sandbox to mount, and not copied.
    pub(crate) async fn create(
        &self,
        from: &Path,
        task: &str,
        owner: &str,
        layered: bool,
        hidden: Hidden<'_>,
    ) -> Result<Worktree, Error> {
        reported(async {
            let parent = self.open(from).await?;
            if !self.swept.swap(true, Ordering::Relaxed) {
                let turn = parent.repository.shelf.turn().await?;
                parent.repository.sweep(&parent.root, &turn).await;
            }
            create::create(&parent, task, owner, layered, hidden).await
        })
        .await
    }

    /// Hands a worktree to its agent again, after a crash or a finish, unless it is gone.
    pub(crate) async fn reopen(&self, owner: &str) -> Result<Option<Worktree>, Error> {
        reported(async {
            let repository = self.open(&self.root).await?.repository;
            let turn = repository.shelf.turn().await?;
            let found = repository.shelf.owned_by(owner).filter(|it| it.0.path().exists());
            let Some((slot, record)) = found else { return Ok(None) };
            let claim = claim(&slot, &turn)?;
            drop(turn);
            private::take_back(&repository, &slot, &record).await?;
            let tip = private::import(&repository, &slot).await?;
            let refs = private::refs(&repository.git).await?;
            private::hand_over(&repository.git, &slot, &record, &tip, &refs)?;
            Ok(Some(Worktree::new(slot, record, claim)))
        })
        .await
    }

    /// What [`finish`](Self::finish) will not keep, in words: the agent's other branches, and
    /// those of the files that it has `written` which git ignores.
    pub(crate) async fn unkept(
        &self,
        worktree: &Worktree,
        written: &[String],
    ) -> Result<Vec<String>, Error> {
        reported(async {
            let Checkout { git, repository, .. } = self.open(&worktree.path).await?;
            let branches = private::side_branches(&repository, &worktree.slot).await?;
            let mut lost: Vec<_> = branches.iter().map(|it| format!("its branch {it}")).collect();
            let inside: Vec<_> = written.iter().filter(|it| !it.starts_with('/')).collect();
            for some in inside.chunks(200) {
                let question =
                    "--literal-pathspecs ls-files -z --others --ignored --exclude-standard --";
                let question = question.split(' ').chain(some.iter().map(|it| it.as_str()));
                let ignored = git.paths(&question.collect::<Vec<_>>()).await?;
                lost.extend(ignored.iter().map(|it| format!("the ignored file {}", it.display())));
            }
            Ok(lost)
        })
        .await
    }

    /// Commits what the agent left. If it changed nothing, removes the worktree and its branch.
    pub(crate) async fn finish(
        &self,
        worktree: &Worktree,
        message: &str,
    ) -> Result<Option<Kept>, Error> {
        let _claim = worktree.claim.lock().take();
        let Worktree { slot, record, branch, path, .. } = worktree;
        let commit = async {
            let checkout = self.open(path).await?;
            let (git, repository) = (&checkout.git, &checkout.repository);
            private::take_back(repository, slot, record).await?;
            let tip = checkout.snapshot(&[]).await?.commit(message).await?;
            if tip == record.base {
                repository.remove(slot, Stage::Partial, &slot.shelf.turn().await?).await?;
                return Ok(None);
            }
            git.bytes(&["read-tree", "--reset", &tip]).await?;
            repository.git.bytes(&["update-ref", &slot.reference(), &tip]).await?;
            let files = git.differences(&record.base, &tip).await?;
            let (review, merge) = if record.clean {
                (format!("git diff {:.12}..{branch}", record.base), format!("git merge {branch}"))
            } else {
                let ours = |verb| format!("deputize worktrees {verb} {branch}");
                (ours("diff"), ours("merge"))
            };
            anyhow::Ok(Some(Kept {
                files: files.iter().map(Difference::name).collect(),
                review,
                merge,
            }))
        };
        let failed =
            || format!("cannot commit the agent's work, which is still in {}", path.display());
        reported(async { commit.await.with_context(failed) }).await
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
            let repository = self.open(&self.root).await?.repository;
            let turn = repository.shelf.turn().await?;
            let (slot, _) =
                find(&repository, branch, &[Stage::Partial, Stage::Ready, Stage::Merged])?;
            let _claim = claim(&slot, &turn)?;
            repository.retire(&slot, Stage::Partial, &turn).await
        })
        .await
    }

    async fn open(&self, folder: &Path) -> anyhow::Result<Checkout> {
        let home = self.data.join("worktrees");
        // Its real path is how a worktree is told from the user's own checkouts.
        let real = crate::config::private_folder(&home).and_then(|()| home.canonicalize());
        let home = real.with_context(|| format!("cannot make {}", home.display()))?;
        Checkout::open(&home, folder, &self.secrets).await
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
