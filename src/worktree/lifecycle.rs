//! A worktree while its agent has it: making it, handing it over, and taking it back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use parking_lot::Mutex;

use super::change::{Change, Extras};
use super::checkout::{Checkout, Hidden};
use super::checks::Checks;
use super::git::{Difference, Git};
use super::record::{Lock, Record, Slot, Stage};
use super::{Worktrees, artifacts, claim, create, files, import, loans, private, rebase, reported};
use crate::types::error::Error;
use crate::util::disk::blocking;

/// What a new worktree is for.
#[derive(Clone, Copy)]
pub struct NewWorktree<'a> {
    pub task: &'a str,
    /// A name for its agent that no other agent ever has.
    pub owner: &'a str,
    /// Its dependency folders are left for the sandbox to mount, and not copied.
    pub layered: bool,
    /// A command will prepare it before its agent starts.
    pub has_setup: bool,
    pub hidden: Hidden<'a>,
    /// The commit that it starts from in place of the parent's files. It sees no later one.
    pub at: Option<&'a str>,
}

/// A worktree that an agent is working in. It counts as running until it is finished, or until
/// the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Worktree {
    /// The root of its files.
    pub path: PathBuf,
    /// Its branch, `agent/…`.
    pub branch: String,
    /// It is new, and has only files that the user has.
    pub is_untouched: bool,
    pub(super) slot: Slot,
    pub(super) record: Arc<Record>,
    pub(super) claim: Arc<Mutex<Option<Lock>>>,
}

/// How to leave a worktree whose agent has ended.
#[derive(Clone, Copy, Default)]
pub struct Ending<'a> {
    /// The files that it made with Edit and Write, which count as work whatever their names.
    pub written: &'a [String],
    /// Whether someone may work in the folder next, and so needs its packages on the disk.
    pub furnished: bool,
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

impl Worktree {
    pub(super) fn new(slot: Slot, record: Record, claim: Lock) -> Self {
        let path = slot.path();
        let claim = Arc::new(Mutex::new(Some(claim)));
        let branch = slot.branch();
        let record = record.into();
        let worktree = Self { path, branch, is_untouched: false, slot, record, claim };
        for (_, place) in &worktree.record.layers {
            files::make_folder(&worktree.path, place);
        }
        worktree
    }

    pub fn awaits_setup(&self) -> bool {
        self.record.awaits_setup
    }
}

impl Worktrees {
    /// Makes a worktree from the files of the checkout at `from`.
    pub(crate) async fn create(
        &self,
        from: &Path,
        new: NewWorktree<'_>,
    ) -> Result<Worktree, Error> {
        reported(async {
            let parent = self.open(from).await?;
            if !self.swept.swap(true, Ordering::Relaxed) {
                let turn = parent.repository.shelf.turn().await?;
                parent.repository.sweep(&parent.root, &turn).await;
            }
            create::create(&parent, new).await
        })
        .await
    }

    /// The folder of the worktree of `owner`, and the commit that it began with, unless it is gone.
    pub(crate) async fn left_by(&self, owner: &str) -> Result<Option<(PathBuf, String)>, Error> {
        reported(async {
            let found = self.open(&self.root).await?.repository.shelf.owned_by(owner);
            Ok(found.map(|(slot, record)| (slot.path(), record.base)).filter(|it| it.0.exists()))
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
            let record = Record { moving_to: None, ..record };
            let place = slot.clone();
            let facts = record.clone();
            blocking(move || loans::unfurnish(&place, &facts)).await?;
            let tip = record.head(import::commits(&repository, &slot).await?);
            let refs = private::refs(&repository.git).await?;
            private::hand_over(&repository, &slot, &record, &tip, &refs).await?;
            Ok(Some(Worktree::new(slot, record, claim)))
        })
        .await
    }

    /// Makes the files as they are now the agent's starting point, so that what prepared them
    /// does not count as its change.
    pub(crate) async fn start_from_here(&self, worktree: &Worktree) -> Result<(), Error> {
        reported(async {
            let checkout = self.open(&worktree.path).await?;
            let slot = &worktree.slot;
            let git = &checkout.git;
            let repository = &checkout.repository;
            let now = checkout.snapshot(&[]).await?;
            let base = now.commit("What worktree.setup changed").await?;
            Extras::of(repository, slot, &worktree.record, &now).await?.accept(slot)?;
            slot.mark_ready()?;
            let record = Record { awaits_setup: false, ..Record::clone(&worktree.record) };
            if base == record.base {
                return slot.write(&record);
            }
            let before_setup = Some(record.base.clone());
            let record = Record { base, before_setup, clean: false, ..record };
            private::take_back(repository, slot, &record).await?;
            git.bytes(&["read-tree", "--reset", &record.base]).await?;
            repository.git.bytes(&["update-ref", &slot.reference(), &record.base]).await?;
            slot.write(&record)?;
            let refs = private::refs(&repository.git).await?;
            private::hand_over(repository, slot, &record, &record.base, &refs).await
        })
        .await
    }

    /// What [`finish`](Self::finish) will not keep, in words: the agent's other branches, and
    /// those of the files that it has `written` which are among installed packages.
    pub(crate) async fn unkept(
        &self,
        worktree: &Worktree,
        written: &[String],
    ) -> Result<Vec<String>, Error> {
        reported(async {
            let Checkout { git, repository, .. } = self.open(&worktree.path).await?;
            let branches = import::side_branches(&repository, &worktree.slot).await?;
            let described = branches.into_iter().map(|(name, commit)| match commit {
                Some(commit) => format!("its branch {name} (commit {commit:.12})"),
                None => format!("its branch {name}"),
            });
            let mut lost: Vec<_> = described.collect();
            let mut installed = inside(written);
            installed.retain(|path| path.ancestors().any(artifacts::is_dependency));
            let untracked = untracked(&git, installed).await?;
            lost.extend(untracked.iter().map(|it| format!("the installed file {}", it.display())));
            Ok(lost)
        })
        .await
    }

    /// Commits what the agent left. If it changed nothing, removes the worktree and its branch.
    pub(crate) async fn finish(
        &self,
        worktree: &Worktree,
        message: &str,
        Ending { written, furnished }: Ending<'_>,
    ) -> Result<Option<Kept>, Error> {
        let _claim = worktree.claim.lock().take();
        let Worktree { slot, branch, path, .. } = worktree;
        let commit = async {
            let checkout = self.open(path).await?;
            let git = &checkout.git;
            let repository = &checkout.repository;
            let (_, record) = checkout.agent.as_ref().context("it is not a worktree")?;
            private::take_back(repository, slot, record).await?;
            let mut now = checkout.snapshot(&[]).await?;
            now.head = record.head(now.head);
            let tip = now.commit(message).await?;
            let record = note_written(slot, record, &now.git, written).await?;
            let record = &rebase::note_resolved(git, slot, record, &tip).await?;
            let change = Change::with_extras(repository, slot, record, &now, tip.clone()).await?;
            if change.work == record.base || record.awaits_setup {
                let turn = slot.shelf.turn().await?;
                if Checks::of(slot)?.revisited {
                    // Its owner's receipt still names the branch.
                    repository.retire(slot, Stage::Merged, &turn).await?;
                } else {
                    repository.remove(slot, Stage::Partial, &turn).await?;
                }
                return Ok(None);
            }
            git.bytes(&["read-tree", "--reset", &tip]).await?;
            rebase::advance(&repository.git, slot, record, &tip).await?;
            if furnished {
                let slot = slot.clone();
                let record = record.clone();
                blocking(move || loans::furnish(&slot, &record)).await?;
            }
            let files = git.differences(&change.base, &change.work).await?;
            // Plain git would not test the merge.
            let is_checked = !Checks::of(slot)?.commands.is_empty();
            let (review, merge) = if record.clean && change.work == tip && !is_checked {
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
}

/// Those of `paths` that are given from the worktree's root.
fn inside(paths: &[String]) -> Vec<PathBuf> {
    paths.iter().map(PathBuf::from).filter(|path| path.is_relative()).collect()
}

/// Those of `paths` that the index of `git` lacks.
async fn untracked(git: &Git, mut paths: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    if !paths.is_empty() {
        let tracked: HashSet<PathBuf> = git.paths(&["ls-files", "-z"]).await?.into_iter().collect();
        paths.retain(|path| !tracked.contains(path));
    }
    Ok(paths)
}

/// Records the `written` files that would otherwise pass for build output or a cache.
async fn note_written(
    slot: &Slot,
    record: &Record,
    git: &Git,
    written: &[String],
) -> anyhow::Result<Record> {
    let root = slot.path();
    let mut record = record.clone();
    let mut paths = inside(written);
    paths.retain(|path| {
        artifacts::kind(&root, path) != artifacts::Kind::Source
            && files::is_storable(&root, path)
            && !path.ancestors().any(artifacts::is_dependency)
            && !record.submodules.iter().any(|module| path.starts_with(module))
            && !record.written.contains(path)
    });
    let paths = untracked(git, paths).await?;
    for path in paths.iter().filter(|path| record.lends(path)) {
        // One that the user has changed since is no original: without one, the merge conflicts.
        let found = files::inspect(&record.project, path);
        if found.is_some_and(|found| found.modified().ok() <= slot.ready_since()) {
            files::copy(&record.project, &slot.originals(), path)?;
        }
    }
    if !paths.is_empty() {
        record.written.extend(paths);
        slot.write(&record)?;
    }
    Ok(record)
}
