//! Worktrees that start from fixed files and are thrown away, as those of an evaluation are.

use std::path::Path;

use anyhow::Context;

use super::record::Stage;
use super::{Worktrees, claim, reported};
use crate::types::error::Error;

/// Files that worktrees can start from, whatever becomes of the checkout.
pub struct Pinned {
    pub commit: String,
    pub tree: String,
}

impl Worktrees {
    /// The files of `revision`, or else the working files, less the one at `without`.
    pub(crate) async fn pin(
        &self,
        revision: Option<&str>,
        without: Option<&Path>,
    ) -> Result<Pinned, Error> {
        reported(async {
            let checkout = self.open(&self.root).await?;
            let mut files = checkout.snapshot_without(&[], &|path| Some(path) == without).await?;
            let git = &files.git;
            if let Some(revision) = revision {
                let found = git.resolve(&format!("{revision}^{{commit}}")).await?;
                files.head =
                    found.with_context(|| format!("this repository has no commit {revision}"))?;
                git.bytes(&["read-tree", &files.head]).await?;
            }
            let without = Vec::from_iter(without.map(Path::to_owned));
            git.for_paths(&["update-index", "--force-remove"], &without).await?;
            files.tree = git.text(&["write-tree"]).await?;
            Ok(Pinned { commit: files.commit("The working files").await?, tree: files.tree })
        })
        .await
    }

    /// Removes the worktrees of all agents of a conversation that has ended.
    pub(crate) async fn discard_all_of(&self, conversation: &str) -> Result<(), Error> {
        reported(async {
            let repository = self.open(&self.root).await?.repository;
            let turn = repository.shelf.turn().await?;
            let prefix = format!("{conversation}/");
            for slot in repository.shelf.slots() {
                if slot.read()?.is_some_and(|record| record.owner.starts_with(&prefix)) {
                    let _claim = claim(&slot, &turn)?;
                    repository.remove(&slot, Stage::Partial, &turn).await?;
                }
            }
            Ok(())
        })
        .await
    }
}
