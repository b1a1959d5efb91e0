//! Makes a worktree that holds what the parent sees.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;

use super::checkout::{Checkout, Repository};
use super::loans::{self, Loans};
use super::record::{Record, Slot, Stage, VERSION};
use super::{NewWorktree, Worktree, git, private, submodules};
use crate::util::disk;

/// A new worktree. If that fails, nothing of it is left.
pub async fn create(parent: &Checkout, new: NewWorktree<'_>) -> Result<Worktree> {
    let NewWorktree { task, owner, layered, has_setup, hidden, at } = new;
    let repository = &parent.repository;
    let seen = parent.snapshot_without(&[], hidden).await?;
    let (base, mut left_out, modules) = tokio::try_join!(
        seen.commit("Uncommitted work that the agent started from"),
        loans::left_out(&seen),
        submodules::find(parent, &seen, hidden)
    )?;
    let base = at.map_or(base, str::to_owned);
    left_out.extend(modules.iter().flat_map(|found| found.left_out.clone()));
    let loans = Loans::plan(parent, &seen, left_out, layered, hidden).await?;
    let mut record = Record {
        version: VERSION,
        stage: Stage::Partial,
        task: task.into(),
        owner: owner.into(),
        created: format!("{:.0}", jiff::Timestamp::now()),
        clean: base == seen.head && parent.agent.is_none(),
        base,
        awaits_setup: has_setup,
        before_setup: None,
        moving_to: None,
        conflicted: None,
        defeat: None,
        project: repository.project.clone(),
        common: repository.common.clone(),
        git_dir: PathBuf::new(),
        layers: loans.layers.clone(),
        lent: loans.lent.clone(),
        watched: loans.watched.clone(),
        links: loans.links.clone(),
        packages: loans.packages.clone(),
        written: Vec::new(),
        submodules: seen.submodules,
        modules: modules.iter().map(|found| found.module.clone()).collect(),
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
        fill(parent, &slot, &record, &modules, loans).await?;
        record.stage = Stage::Ready;
        let refs = if at.is_some() { "" } else { &refs };
        private::hand_over(repository, &slot, &record, &record.base, refs).await?;
        slot.mark_ready()?;
        slot.write(&record)
    };
    if let Err(error) = made.await {
        // If this fails too, the record says that the next sweep may remove the rest.
        let _ = repository.remove(&slot, Stage::Partial, &repository.shelf.turn().await?).await;
        return Err(error.context("cannot make a worktree"));
    }
    Ok(Worktree { is_untouched: parent.agent.is_none(), ..Worktree::new(slot, record, claim) })
}

/// Adds the branch and an empty worktree. Git cannot do two of these at once.
async fn register(repository: &Repository, slot: &Slot, record: &mut Record) -> Result<()> {
    slot.write(record)?;
    let branch = slot.branch();
    let path = slot.path();
    let options = ["worktree", "add", "--quiet", "--no-checkout", "-b", &branch].map(OsStr::new);
    let arguments = [&options[..], &[path.as_os_str(), record.base.as_ref()]].concat();
    repository.git.pipe(&arguments, b"").await?;
    let pointer = std::fs::read(path.join(".git"))?;
    let git_dir = pointer.trim_ascii_end().strip_prefix(b"gitdir: ");
    record.git_dir =
        path.join(git::path(git_dir.context("git made no worktree")?)).canonicalize()?;
    Ok(())
}

/// Writes the files: the repository's, then the submodules', then those that are lent.
async fn fill(
    parent: &Checkout,
    slot: &Slot,
    record: &Record,
    modules: &[submodules::Found],
    loans: Loans,
) -> Result<()> {
    let git = parent.repository.worktree(slot, record).git;
    git.bytes(&["read-tree", "--reset", "-u", &record.base]).await?;
    try_join_all(modules.iter().map(|found| submodules::check_out(slot, found))).await?;
    let root = parent.root.clone();
    let slot = slot.clone();
    let record = record.clone();
    let above = parent.agent.as_ref().map(|(above, _)| above.clone());
    disk::blocking(move || {
        loans.place(&root, &slot, &record)?;
        above.map_or(Ok(()), |above| loans::inherit_installs(&above, &slot, &record))
    })
    .await
}
