//! Moves a finished worktree onto newer files, so that its agent can repair a change that does not
//! merge, and moves it back if conflicts are left.
//!
//! The record names the commit to go to before any file changes. So a move that is killed is
//! completed by whoever takes the worktree next. While conflicts are left, the branch stays where
//! it was, so that nobody can merge their markers.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, Hidden, Repository};
use super::checks::{Checks, MergeCheck};
use super::git::{Difference, Git, SUBMODULE};
use super::merge::merge_trees;
use super::record::{Lock, Record, Slot, Stage};
use super::{Worktrees, claim, find, private, reported};
use crate::types::error::Error;

/// A move that left conflicts in the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflicted {
    /// The commit that has them.
    commit: String,
    paths: Vec<String>,
    /// The ids that their markers carry.
    labels: [String; 2],
    /// Where the worktree was before.
    from: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Position {
    base: String,
    before_setup: Option<String>,
    tip: String,
}

/// A worktree that stands on the newer files.
pub struct Rebased {
    /// The paths that its change had before.
    pub files: Vec<String>,
    /// Those whose conflicts are left in them.
    pub conflicts: Vec<String>,
    /// The commit that holds the newer files.
    pub base: String,
    /// What its merge is tested with.
    pub checks: Vec<MergeCheck>,
}

/// A worktree that this process has to itself, with all its files in the commit `tip`.
struct Held {
    repository: Repository,
    slot: Slot,
    record: Record,
    tip: String,
    _claim: Lock,
}

impl Worktrees {
    /// Merges the files of the checkout at `onto` into the worktree of `branch`, and makes them its
    /// base. `None`, with nothing changed, where that cannot help: if it `expects_conflicts` and
    /// they lie outside the branch, or if the newer files differ in what a worktree only borrows.
    pub(crate) async fn rebase(
        &self,
        branch: &str,
        onto: &Path,
        hidden: Hidden<'_>,
        expects_conflicts: bool,
    ) -> Result<Option<Rebased>, Error> {
        reported(async {
            let target = self.open(onto).await?;
            let held = Held::take(&target.repository, branch).await?;
            let Held { repository: Repository { git, .. }, slot, record, tip, .. } = &held;
            let (base, before_setup) = new_base(&target, record, hidden).await?;
            let is_borrowed = |it: &Difference| {
                let mut entries = it.before.iter().chain(&it.after);
                record.lends(&it.path) || entries.any(|entry| entry.mode == SUBMODULE)
            };
            if git.differences(&record.base, &base).await?.iter().any(is_borrowed) {
                return Ok(None);
            }
            let labels = sides(git, &record.base, [tip, &base]).await?;
            let (tree, conflicts) = merge_trees(git, &labels[0], &labels[1]).await?;
            if expects_conflicts && conflicts.is_empty() {
                return Ok(None);
            }
            let conflicts = Vec::from_iter(conflicts);
            let files = git.differences(&record.base, tip).await?;
            let commit = git.commit(&tree, &[tip, &base], "Take in the newer files").await?;
            let conflicted = (!conflicts.is_empty()).then(|| Conflicted {
                commit: commit.clone(),
                paths: conflicts.clone(),
                labels,
                from: Position {
                    base: record.base.clone(),
                    before_setup: record.before_setup.clone(),
                    tip: tip.clone(),
                },
            });
            let checks = Checks::update(slot, |kept| kept.revisited = true)?.commands;
            held.move_to(Position { base: base.clone(), before_setup, tip: commit }, conflicted)
                .await?;
            let files = files.iter().map(Difference::name).collect();
            Ok(Some(Rebased { files, conflicts, base, checks }))
        })
        .await
    }

    /// Takes the last [`rebase`](Self::rebase) back if some of its conflicts are unresolved, so
    /// that no markers stay in the files. Gives the commit that holds the try.
    pub(crate) async fn undo_rebase(&self, branch: &str) -> Result<Option<String>, Error> {
        reported(async {
            let repository = self.open(&self.root).await?.repository;
            let Some(conflicted) = find(&repository, branch, &[Stage::Ready])?.1.conflicted else {
                return Ok(None);
            };
            let held = Held::take(&repository, branch).await?;
            if !conflicted.is_unresolved(&repository.git, &held.tip).await? {
                return Ok(None);
            }
            held.move_to(conflicted.from, None).await?;
            Ok(Some(held.tip))
        })
        .await
    }
}

impl Conflicted {
    /// Whether a path in the commit `work` is as the conflict left it, or still has a marker.
    async fn is_unresolved(&self, git: &Git, work: &str) -> Result<bool> {
        let changed = git.differences(&self.commit, work).await?;
        for path in &self.paths {
            let is_open = match changed.iter().find(|it| it.name() == *path) {
                None => true,
                Some(Difference { after: None, .. }) => false,
                Some(Difference { after: Some(entry), .. }) => {
                    let content = git.bytes(&["cat-file", "blob", &entry.id]).await?;
                    let text = String::from_utf8_lossy(&content);
                    self.labels.iter().any(|label| text.contains(label))
                }
            };
            if is_open {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Record {
    /// The record and the tip from before its last move, if the commit `work` has conflicts of
    /// that move left.
    pub async fn before_conflicts(&self, git: &Git, work: &str) -> Result<Option<(Self, String)>> {
        let Some(conflicted) = &self.conflicted else { return Ok(None) };
        let Position { base, before_setup, tip } = conflicted.from.clone();
        let before = Self { base, before_setup, conflicted: None, moving_to: None, ..self.clone() };
        Ok(conflicted.is_unresolved(git, work).await?.then_some((before, tip)))
    }

    /// The commit that an agent goes on from, whose branch is at `tip`.
    pub fn head(&self, tip: String) -> String {
        let held_back = self.conflicted.as_ref().filter(|it| it.from.tip == tip);
        held_back.map_or(tip, |it| it.commit.clone())
    }
}

/// Forgets the conflicts of the last move, if `tip` has none left.
pub async fn note_resolved(
    git: &Git,
    slot: &Slot,
    mut record: Record,
    tip: &str,
) -> Result<Record> {
    if record.conflicted.is_some() && record.before_conflicts(git, tip).await?.is_none() {
        record.conflicted = None;
        slot.write(&record)?;
    }
    Ok(record)
}

/// Moves the branch to `tip`, unless conflicts are left in that.
pub async fn advance(git: &Git, slot: &Slot, record: &Record, tip: &str) -> Result<()> {
    let before = record.before_conflicts(git, tip).await?;
    let tip = before.as_ref().map_or(tip, |(_, tip)| tip);
    git.bytes(&["update-ref", &slot.reference(), tip]).await.map(drop)
}

impl Held {
    async fn take(repository: &Repository, branch: &str) -> Result<Self> {
        let turn = repository.shelf.turn().await?;
        let (slot, record) = find(repository, branch, &[Stage::Ready])?;
        let claim = claim(&slot, &turn)?;
        drop(turn);
        private::take_back(repository, &slot, &record).await?;
        let now = repository.worktree(&slot, &record).snapshot(&[]).await?;
        let tip = now.commit(&record.task).await?;
        Ok(Self { repository: repository.clone(), slot, record, tip, _claim: claim })
    }

    async fn move_to(&self, to: Position, conflicted: Option<Conflicted>) -> Result<()> {
        let Self { repository, slot, .. } = self;
        // Git removes only the files that its index has.
        let git = repository.worktree(slot, &self.record).git;
        git.bytes(&["read-tree", "--reset", &self.tip]).await?;
        let record = Record {
            base: to.base,
            before_setup: to.before_setup,
            moving_to: Some(to.tip),
            clean: false,
            conflicted,
            ..self.record.clone()
        };
        slot.write(&record)?;
        complete(repository, slot, &record).await
    }
}

/// Completes the move that `record` announces, if any. The caller holds the claim.
pub async fn complete(repository: &Repository, slot: &Slot, record: &Record) -> Result<()> {
    let Some(tip) = &record.moving_to else { return Ok(()) };
    private::remove_locks(slot, record);
    advance(&repository.git, slot, record, tip).await?;
    if slot.path().exists() {
        let git = repository.worktree(slot, record).git;
        git.bytes(&["read-tree", "--reset", "-u", tip]).await?;
    }
    slot.write(&Record { moving_to: None, ..record.clone() })
}

/// The files of `target` with what `worktree.setup` had changed, and if it had, without that too.
async fn new_base(
    target: &Checkout,
    record: &Record,
    hidden: Hidden<'_>,
) -> Result<(String, Option<String>)> {
    let git = &target.repository.git;
    let now = target.snapshot_without(&[], hidden).await?;
    let now = now.commit("Newer work that the agent was moved onto").await?;
    let Some(before_setup) = &record.before_setup else { return Ok((now, None)) };
    let [ours, theirs] = sides(git, before_setup, [&record.base, &now]).await?;
    let (tree, conflicts) = merge_trees(git, &ours, &theirs).await?;
    if !conflicts.is_empty() {
        return Ok((now, None));
    }
    Ok((git.commit(&tree, &[&now], "What worktree.setup changed").await?, Some(now)))
}

/// Commits with the files of these two, whose only common ancestor is `base`.
async fn sides(git: &Git, base: &str, [ours, theirs]: [&str; 2]) -> Result<[String; 2]> {
    let ours = git.commit(&git.tree_of(ours).await?, &[base], "The agent's files").await?;
    let theirs = git.commit(&git.tree_of(theirs).await?, &[base], "The newer files").await?;
    Ok([ours, theirs])
}
