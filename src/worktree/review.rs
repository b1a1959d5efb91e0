//! Looking at what agents have left in their worktrees.

use std::path::PathBuf;

use serde::Serialize;

use super::change::Change;
use super::checkout::{Checkout, Repository};
use super::git::{Difference, Entry, Git, SUBMODULE};
use super::record::{Record, Slot, Stage};
use super::{Worktrees, find, reported};
use crate::types::error::Error;

/// A worktree that has been neither merged nor discarded.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorktreeInfo {
    /// Its branch, `agent/…`.
    pub branch: String,
    /// The root of its files.
    pub path: PathBuf,
    /// What its agent was asked to do.
    pub task: String,
    /// The commit that its agent started from.
    pub base: String,
    /// When it was made, in RFC 3339 form.
    pub created: String,
    /// Whether its agent is still at work.
    pub running: bool,
    /// The paths that differ from `base`, committed or not.
    pub files: Vec<String>,
    /// Why its files cannot be read, if they cannot.
    pub error: Option<String>,
    /// Its agent's conversation and id.
    #[serde(skip)]
    pub(crate) owner: String,
}

/// One file that an agent changed. A rename is a removal and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// The path from the repository's root.
    pub path: PathBuf,
    /// What it held, unless it is new.
    pub before: Option<Vec<u8>>,
    /// What it holds, unless it was removed.
    pub after: Option<Vec<u8>>,
    /// Git's modes for it before and after, such as `100755`, if they differ.
    pub modes: Option<[String; 2]>,
}

impl Worktrees {
    /// This repository's worktrees, by branch. Those that were merged with git are removed first.
    pub async fn list(&self) -> Result<Vec<WorktreeInfo>, Error> {
        reported(async {
            let Checkout { repository, root, .. } = self.open(&self.root).await?;
            let turn = repository.shelf.turn().await?;
            repository.sweep(&root, &turn).await;
            let mut found = Vec::new();
            for slot in repository.shelf.slots() {
                if let Some(record) = slot.read()?.filter(|it| it.stage == Stage::Ready) {
                    found.push(describe(&repository, slot.claim(&turn)?.is_none(), slot, record));
                }
            }
            drop(turn);
            Ok(futures::future::join_all(found).await)
        })
        .await
    }

    /// The agent's own change, as a patch.
    pub async fn diff(&self, branch: &str) -> Result<String, Error> {
        self.diff_without(branch, &[]).await
    }

    /// The same, less these paths.
    pub(crate) async fn diff_without(
        &self,
        branch: &str,
        paths: &[String],
    ) -> Result<String, Error> {
        reported(async {
            let (repository, base, work) = self.span(branch).await?;
            let mut arguments = Vec::from(
                ["diff-tree", "-p", "-M", "--textconv", &base, &work, "--"].map(String::from),
            );
            arguments.extend(paths.iter().map(|path| format!(":(exclude,literal){path}")));
            let patch = repository.git.pipe(&arguments, b"").await?;
            Ok(String::from_utf8_lossy(&patch).into_owned())
        })
        .await
    }

    /// Each file that the agent changed, with its content before and after.
    pub async fn changes(&self, branch: &str) -> Result<Vec<FileChange>, Error> {
        reported(async {
            let (Repository { git, .. }, base, work) = self.span(branch).await?;
            let mut changes = Vec::new();
            for Difference { path, before, after } in git.differences(&base, &work).await? {
                let modes = match (&before, &after) {
                    (Some(old), Some(new)) if old.mode != new.mode => {
                        Some([old.mode.clone(), new.mode.clone()])
                    }
                    _ => None,
                };
                let (before, after) =
                    tokio::try_join!(content(&git, before), content(&git, after))?;
                changes.push(FileChange { path, before, after, modes });
            }
            Ok(changes)
        })
        .await
    }

    /// The commits before and after the work on `branch`.
    async fn span(&self, branch: &str) -> anyhow::Result<(Repository, String, String)> {
        let repository = self.open(&self.root).await?.repository;
        let (slot, record) = find(&repository, branch, &[Stage::Ready])?;
        let Change { base, work, .. } = Change::of(&repository, &slot, &record).await?;
        Ok((repository, base, work))
    }
}

async fn describe(
    repository: &Repository,
    running: bool,
    slot: Slot,
    record: Record,
) -> WorktreeInfo {
    let changed = async {
        let Change { base, work, .. } = Change::of(repository, &slot, &record).await?;
        repository.git.differences(&base, &work).await
    };
    let (files, error) = match changed.await {
        Ok(changed) => (changed.iter().map(Difference::name).collect(), None),
        Err(error) => (Vec::new(), Some(format!("{error:#}"))),
    };
    let Record { task, base, created, owner, .. } = record;
    WorktreeInfo {
        branch: slot.branch(),
        path: slot.path(),
        task,
        base,
        created,
        running,
        files,
        error,
        owner,
    }
}

async fn content(git: &Git, entry: Option<Entry>) -> anyhow::Result<Option<Vec<u8>>> {
    Ok(match entry {
        None => None,
        Some(Entry { mode, id }) if mode == SUBMODULE => Some(id.into_bytes()),
        Some(Entry { id, .. }) => Some(git.bytes(&["cat-file", "blob", &id]).await?),
    })
}
