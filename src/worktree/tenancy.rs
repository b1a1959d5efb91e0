//! A worktree while its agent has it: making it, handing it over, and taking it back.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use parking_lot::Mutex;

use super::checkout::{Checkout, Hidden};
use super::git::Difference;
use super::record::{Lock, Record, Slot, Stage};
use super::{Worktrees, claim, create, files, private, reported};
use crate::error::Error;
use crate::sandbox::Spec;

/// What a new worktree is for.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub task: &'a str,
    /// A name for its agent that no other agent ever has.
    pub owner: &'a str,
    /// Its dependency folders are left for the sandbox to mount, and not copied.
    pub layered: bool,
    /// A command will prepare it before its agent starts.
    pub has_setup: bool,
    pub hidden: Hidden<'a>,
}

/// A worktree that an agent is working in. It counts as running until it is finished, or until
/// the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Worktree {
    /// The root of its files.
    pub path: PathBuf,
    /// Its branch, `agent/…`.
    pub branch: String,
    pub(super) slot: Slot,
    pub(super) record: Arc<Record>,
    pub(super) claim: Arc<Mutex<Option<Lock>>>,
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
        let (path, claim) = (slot.path(), Arc::new(Mutex::new(Some(claim))));
        let worktree = Self { path, branch: slot.branch(), slot, record: record.into(), claim };
        for (_, place) in &worktree.record.layers {
            files::make_folder(&worktree.path, place);
        }
        worktree
    }

    pub fn awaits_setup(&self) -> bool {
        self.record.awaits_setup
    }

    /// Lets the commands of a sandbox work here, and write nowhere else in the repository.
    pub fn confine(&self, spec: &mut Spec) {
        spec.layers = self.layers();
        spec.writable.extend(self.writable());
        spec.protected.extend(self.protected());
        spec.protected.push(self.record.project.clone());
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
    /// Makes a worktree from the files of the checkout at `from`.
    pub(crate) async fn create(&self, from: &Path, order: Order<'_>) -> Result<Worktree, Error> {
        reported(async {
            let parent = self.open(from).await?;
            if !self.swept.swap(true, Ordering::Relaxed) {
                let turn = parent.repository.shelf.turn().await?;
                parent.repository.sweep(&parent.root, &turn).await;
            }
            create::create(&parent, order).await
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

    /// Makes the files as they are now the agent's starting point, so that what prepared them
    /// does not count as its change.
    pub(crate) async fn start_from_here(&self, worktree: &Worktree) -> Result<(), Error> {
        reported(async {
            let (checkout, slot) = (self.open(&worktree.path).await?, &worktree.slot);
            let (git, repository) = (&checkout.git, &checkout.repository);
            let base = checkout.snapshot(&[]).await?.commit("What worktree.setup changed").await?;
            let record = Record { awaits_setup: false, ..Record::clone(&worktree.record) };
            if base == record.base {
                return slot.write(&record);
            }
            let record = Record { base, clean: false, ..record };
            private::take_back(repository, slot, &record).await?;
            git.bytes(&["read-tree", "--reset", &record.base]).await?;
            repository.git.bytes(&["update-ref", &slot.reference(), &record.base]).await?;
            slot.write(&record)?;
            let refs = private::refs(&repository.git).await?;
            private::hand_over(&repository.git, slot, &record, &record.base, &refs)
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
            let described = branches.into_iter().map(|(name, commit)| match commit {
                Some(commit) => format!("its branch {name} (commit {commit:.12})"),
                None => format!("its branch {name}"),
            });
            let mut lost: Vec<_> = described.collect();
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
        let Worktree { slot, branch, path, .. } = worktree;
        let commit = async {
            let checkout = self.open(path).await?;
            let (git, repository) = (&checkout.git, &checkout.repository);
            let (_, record) = checkout.agent.as_ref().context("it is not a worktree")?;
            private::take_back(repository, slot, record).await?;
            let tip = checkout.snapshot(&[]).await?.commit(message).await?;
            if tip == record.base || record.awaits_setup {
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
}
