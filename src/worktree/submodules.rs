//! The submodules of a worktree. Each is checked out from a snapshot of the parent's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::checkout::{Checkout, Hidden, Repository, Snapshot};
use super::git::{Difference, Git, SUBMODULE};
use super::record::{Module, Record, Slot};
use super::{files, loans};

/// A submodule of the parent, as it is now.
pub struct Found {
    pub module: Module,
    pub git: Git,
    /// What its snapshot leaves out, from the root of the outermost repository.
    pub left_out: Vec<PathBuf>,
    nested: Vec<PathBuf>,
}

/// The submodules that are checked out in `parent`, at any depth. Outer ones come first.
pub async fn find(parent: &Checkout, seen: &Snapshot, hidden: Hidden<'_>) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    if let Some((slot, record)) = &parent.agent {
        for module in present(slot, record) {
            let checkout = parent.repository.submodule(slot, record, module).await?;
            let mut one = read(&checkout, &module.path, hidden).await?;
            one.module = Module { tree: one.module.tree, ..module.clone() };
            found.push(one);
        }
        return Ok(found);
    }
    let mut paths = seen.submodules.clone();
    while !paths.is_empty() {
        paths.retain(|path| files::inspect(&parent.root, &path.join(".git")).is_some());
        let open = async |path: &PathBuf| read(&parent.nested(path).await?, path, hidden).await;
        let level = try_join_all(paths.iter().map(open)).await?;
        paths = level.iter().flat_map(|one| one.nested.clone()).collect();
        found.extend(level);
    }
    Ok(found)
}

async fn read(checkout: &Checkout, path: &Path, hidden: Hidden<'_>) -> Result<Found> {
    let seen = checkout.snapshot_without(&[], &|inner| hidden(&path.join(inner))).await;
    let seen = seen.with_context(|| format!("cannot read the submodule {}", path.display()))?;
    let from_root = |paths: &[PathBuf]| paths.iter().map(|inner| path.join(inner)).collect();
    Ok(Found {
        left_out: from_root(&loans::left_out(&seen).await?),
        nested: from_root(&seen.submodules),
        git: checkout.git.clone(),
        module: Module {
            path: path.to_owned(),
            common: checkout.repository.common.clone(),
            head: seen.head,
            tree: seen.tree,
        },
    })
}

/// The submodules of a worktree that its agent has not removed.
pub fn present<'a>(slot: &Slot, record: &'a Record) -> Vec<&'a Module> {
    record.modules.iter().filter(|module| files::is_folder(&slot.path(), &module.path)).collect()
}

/// Writes a submodule's files into the worktree.
pub async fn check_out(slot: &Slot, Found { module, git, .. }: &Found) -> Result<()> {
    let state = slot.module_state(module);
    std::fs::create_dir_all(&state)?;
    if files::make_folder(&slot.path(), &module.path) {
        let git = git.at(&module.common, &slot.path().join(&module.path));
        let git = git.with("GIT_INDEX_FILE", state.join("index"));
        git.bytes(&["read-tree", "--reset", "-u", &module.tree]).await?;
    }
    Ok(())
}

/// The files that the agent may have changed in a submodule, from the worktree's root. What they
/// held at first is put among the slot's originals.
pub async fn changes(
    repository: &Repository,
    slot: &Slot,
    record: &Record,
    module: &Module,
) -> Result<Vec<PathBuf>> {
    let checkout = repository.submodule(slot, record, module).await?;
    let now = checkout.snapshot(&[]).await?;
    let mut changed = now.git.differences(&module.tree, &now.tree).await?;
    let is_link =
        |it: &Difference| it.before.iter().chain(&it.after).any(|it| it.mode == SUBMODULE);
    changed.retain(|it| !is_link(it));

    let originals = slot.originals().join(&module.path);
    let old = changed.iter().filter(|it| it.before.is_some()).map(|it| it.path.clone());
    let unsaved: Vec<_> = old.filter(|path| !files::is_storable(&originals, path)).collect();
    let git = checkout.git.clone().with("GIT_INDEX_FILE", slot.module_state(module).join("index"));
    let prefix = format!("--prefix={}/", originals.display());
    git.for_paths(&["checkout-index", "--force", &prefix], &unsaved).await?;

    let ignored = checkout.ignored_sources(&now.git).await?.into_iter().map(|(path, _)| path);
    let paths = changed.into_iter().map(|it| it.path).chain(ignored);
    let paths = paths.map(|path| module.path.join(path));
    Ok(paths.filter(|path| !record.lends(path)).collect())
}
