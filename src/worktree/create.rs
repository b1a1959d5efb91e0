//! Makes a worktree that holds what the parent sees.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::checkout::{Checkout, Repository, Snapshot, is_dependency};
use super::record::{Record, Slot, Stage, VERSION};
use super::{Order, Worktree, files, git, private};
use crate::disk;

const INCLUDE: &str = ".worktreeinclude";

/// A new worktree. If that fails, nothing of it is left.
pub async fn create(parent: &Checkout, order: Order<'_>) -> Result<Worktree> {
    let Order { task, owner, layered, has_setup, hidden } = order;
    let repository = &parent.repository;
    let seen = parent.snapshot_without(&[], hidden).await?;
    let base = seen.commit("Uncommitted work that the agent started from").await?;
    let Loans { layers, copies } = loans(parent, &seen, layered).await?;
    let lent = layers.iter().chain(&copies).map(|(_, path)| path.clone());
    let mut record = Record {
        version: VERSION,
        stage: Stage::Partial,
        task: task.into(),
        owner: owner.into(),
        created: format!("{:.0}", jiff::Timestamp::now()),
        clean: base == seen.head && parent.agent.is_none(),
        base,
        awaits_setup: has_setup,
        project: repository.project.clone(),
        common: repository.common.clone(),
        git_dir: PathBuf::new(),
        lent: lent.filter(|path| !seen.submodules.contains(path)).collect(),
        layers,
        submodules: seen.submodules,
    };

    let turn = repository.shelf.turn().await?;
    let refs = private::refs(&repository.git).await?;
    ensure!(
        !refs.contains(" refs/heads/agent\n"),
        "a branch named `agent` leaves no room for `agent/…`; rename it with `git branch -m`"
    );
    let slot = repository.shelf.free_slot(task, &refs);
    let claim = slot.claim(&turn)?.context("another process took the worktree's name")?;
    let registered = register(repository, &slot, &mut record).await;
    drop(turn);
    let made = async {
        registered?;
        fill(repository, &slot, &mut record, copies, &refs).await
    };
    if let Err(error) = made.await {
        // If this fails too, the record says that the next sweep may remove the rest.
        let _ = repository.remove(&slot, Stage::Partial, &repository.shelf.turn().await?).await;
        return Err(error.context("cannot make a worktree"));
    }
    Ok(Worktree::new(slot, record, claim))
}

/// Adds the branch and an empty worktree. Git cannot do two of these at once.
async fn register(repository: &Repository, slot: &Slot, record: &mut Record) -> Result<()> {
    slot.write(record)?;
    let (branch, path) = (slot.branch(), slot.path());
    let options = ["worktree", "add", "--quiet", "--no-checkout", "-b", &branch].map(OsStr::new);
    let arguments = [&options[..], &[path.as_os_str(), record.base.as_ref()]].concat();
    repository.git.pipe(&arguments, b"").await?;
    let pointer = std::fs::read(path.join(".git"))?;
    let git_dir = pointer.trim_ascii_end().strip_prefix(b"gitdir: ");
    record.git_dir =
        path.join(git::path(git_dir.context("git made no worktree")?)).canonicalize()?;
    Ok(())
}

async fn fill(
    repository: &Repository,
    slot: &Slot,
    record: &mut Record,
    copies: Vec<(PathBuf, PathBuf)>,
    refs: &str,
) -> Result<()> {
    let git = repository.worktree(slot, record).git;
    git.bytes(&["read-tree", "--reset", "-u", &record.base]).await?;
    record.stage = Stage::Ready;
    let (slot, record, refs) = (slot.clone(), record.clone(), refs.to_owned());
    disk::blocking(move || {
        let root = slot.path();
        for (source, path) in copies {
            let is_free = files::inspect(&root, &path).is_none_or(|found| found.is_dir());
            if is_free && files::make_folder(&root, path.parent().unwrap_or(&path)) {
                files::copy(&source, &root.join(path))?;
            }
        }
        private::hand_over(&git, &slot, &record, &record.base, &refs)?;
        slot.write(&record)
    })
    .await
}

/// What the agent needs and no commit holds, each as its source and its place in the worktree.
#[derive(Default)]
struct Loans {
    layers: Vec<(PathBuf, PathBuf)>,
    copies: Vec<(PathBuf, PathBuf)>,
}

async fn loans(parent: &Checkout, seen: &Snapshot, layered: bool) -> Result<Loans> {
    let mut loans = Loans::default();
    let outside = seen.git.paths(&["ls-files", "-z", "--others", "--directory"]).await?;
    let dependencies: Vec<PathBuf> = (outside.iter().filter(|path| is_dependency(path)))
        .map(|path| path.components().collect())
        .collect();
    for path in &dependencies {
        let here = parent.root.join(path);
        let users = match &parent.agent {
            None => here.canonicalize().ok().filter(|source| source.is_dir()),
            Some((_, record)) => {
                record.layers.iter().find(|it| it.1 == *path).map(|it| it.0.clone())
            }
        };
        match users {
            Some(source) if layered => loans.layers.push((source, path.clone())),
            Some(source) => loans.copies.push((source, path.clone())),
            // An agent's own folder is never mounted: it could swap it for a link.
            None if files::is_folder(&parent.root, path) => loans.copies.push((here, path.clone())),
            None => {}
        }
    }
    let mut wanted = seen.submodules.clone();
    wanted.retain(|path| files::is_folder(&parent.root, path));
    if files::inspect(&parent.root, Path::new(INCLUDE)).is_some_and(|found| found.is_file()) {
        // What the snapshot lacks is ignored, so these are both named and ignored.
        let question = ["ls-files", "-z", "--others", "--ignored", "--exclude-from", INCLUDE];
        let named = seen.git.paths(&question).await?.into_iter();
        wanted.extend(named.filter(|path| !dependencies.iter().any(|it| path.starts_with(it))));
    }
    loans.copies.extend(wanted.into_iter().map(|path| (parent.root.join(&path), path)));
    Ok(loans)
}
