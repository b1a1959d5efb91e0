//! Tests a merge in a throwaway worktree, before any of the user's files change.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::bench::Bench;
use super::checkout::Checkout;
use super::checks::{Checks, MergeCheck};
use super::merge::{self, Change};
use super::queue::Waiting;
use super::record::{Record, Stage};
use super::{Merge, NewWorktree, Worktrees, create};
use crate::baseline::{Baseline, Site};
use crate::sandbox::{self, Level};
use crate::util::disk::blocking;

/// The owner of each throwaway worktree. No agent has this name.
const OWNER: &str = "merge";

/// Runs a command as an agent's check is run.
#[async_trait]
pub trait Tester: Send + Sync {
    /// The `worktree.setup` in force.
    fn setup(&self) -> Option<&str>;

    /// The output of `check`, if it fails.
    async fn run(&self, bench: &Bench, check: &MergeCheck) -> Result<Option<String>>;
}

/// What a test of some changes found.
pub struct Verdict {
    /// For each change, the conflict that kept it out of the test.
    pub conflicts: Vec<Option<Merge>>,
    /// The check that the rest failed together.
    pub failure: Option<Merge>,
}

impl Worktrees {
    /// Merges `group` into a copy of `target`, and runs `checks` there.
    pub(super) async fn trial(
        &self,
        target: &Checkout,
        group: &[Waiting],
        checks: &Checks,
        stop: &CancellationToken,
    ) -> Result<Verdict> {
        let repository = &target.repository;
        let new = NewWorktree {
            at: None,
            task: "merge test",
            owner: OWNER,
            layered: sandbox::level() == Ok(Level::Namespaces),
            has_setup: false,
            hidden: &|path| checks.hides(path),
        };
        let worktree = create::create(target, new).await?;
        let test = async {
            // At this stage it is not listed, and a sweep removes what a kill leaves.
            let record = Record { stage: Stage::Partial, ..Record::clone(&worktree.record) };
            worktree.slot.write(&record)?;
            let bench = Bench::new(worktree.clone(), checks);
            self.test(target, bench, group, checks, stop).await
        };
        let verdict = test.await;
        repository.remove(&worktree.slot, Stage::Partial, &repository.shelf.turn().await?).await?;
        verdict
    }

    async fn test(
        &self,
        target: &Checkout,
        mut bench: Bench,
        group: &[Waiting],
        checks: &Checks,
        stop: &CancellationToken,
    ) -> Result<Verdict> {
        let slot = bench.worktree.slot.clone();
        let git = &target.repository.git;
        let copy = target.repository.worktree(&slot, &bench.worktree.record);
        let site = site(&copy, checks);
        let mut baseline = Baseline::default();
        for MergeCheck { command, folder, .. } in &checks.commands {
            baseline.note_scripts(&site, folder, command);
        }
        let mut conflicts = Vec::new();
        for Waiting { change, worktree, .. } in group {
            let changed = git.differences(&change.base, &change.work).await?;
            let paths: Vec<PathBuf> = changed.into_iter().map(|it| it.path).collect();
            bench.before_merge(&target.root, &paths)?;
            let change = Change { journal: slot.journal(), ..change.clone() };
            let outcome = merge::merge(&copy, &change, None).await?;
            git.bytes(&["update-ref", "-d", &change.journal]).await?;
            if let Merge::Conflict(_) = outcome {
                conflicts.push(Some(outcome));
                continue;
            }
            conflicts.push(None);
            bench.after_merge(&paths)?;
            if let Some((slot, record)) = worktree.clone() {
                let install = move || bench.install(&slot, &record, &paths).map(|()| bench);
                bench = blocking(install).await?;
            }
        }
        if conflicts.iter().all(Option::is_some) {
            return Ok(Verdict { conflicts, failure: None });
        }
        tokio::select! {
            failure = self.run_checks(&bench, checks, baseline, &site) => {
                Ok(Verdict { conflicts, failure: failure? })
            }
            () = stop.cancelled() => bail!("it was interrupted"),
        }
    }

    async fn run_checks(
        &self,
        bench: &Bench,
        checks: &Checks,
        mut baseline: Baseline,
        site: &Site,
    ) -> Result<Option<Merge>> {
        let tester = self.tester.as_ref().context("there is nothing to run a check with")?;
        if let Some(setup) = tester.setup().or(checks.setup.as_deref())
            && let Some(output) = tester.run(bench, &MergeCheck::new(setup, "", true)).await?
        {
            return Ok(Some(Merge::CheckFailed { command: setup.into(), output }));
        }
        for check in &checks.commands {
            // It must pass with the user's scripts, and with those that the user will have.
            let restated = baseline.restate(site, &check.folder, &check.command)?;
            let mut output = None;
            if restated.command != check.command {
                let original = MergeCheck { command: restated.command.clone(), ..check.clone() };
                output = tester.run(bench, &original).await?;
            }
            drop(restated);
            if output.is_none() {
                output = tester.run(bench, check).await?;
            }
            if let Some(output) = output {
                return Ok(Some(Merge::CheckFailed { command: check.command.clone(), output }));
            }
        }
        Ok(None)
    }
}

/// Removes the throwaway worktrees of merges that were killed.
pub async fn clear(target: &Checkout) -> Result<()> {
    let repository = &target.repository;
    let turn = repository.shelf.turn().await?;
    for slot in repository.shelf.slots() {
        if slot.read().is_ok_and(|record| record.is_some_and(|it| it.owner == OWNER))
            && let Some(_claim) = slot.claim(&turn)?
        {
            repository.remove(&slot, Stage::Partial, &turn).await?;
        }
    }
    Ok(())
}

fn site(copy: &Checkout, checks: &Checks) -> Site {
    let root = copy.root.clone();
    let rules = checks.clone();
    let may_read = move |real: &Path| real.strip_prefix(&root).is_ok_and(|it| !rules.hides(it));
    Site {
        root: copy.root.clone(),
        project: copy.repository.project.clone(),
        task: checks.assigned.iter().map(|path| format!("Change {path}\n")).collect(),
        owner: OWNER.into(),
        may_read: Box::new(may_read),
    }
}
