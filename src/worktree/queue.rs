//! Merges changes in order. Those that wait together are tested together, and split if that fails.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::checkout::{Checkout, Repository};
use super::checks::{Checks, MergeCheck};
use super::edits::Edits;
use super::merge::{self, Change};
use super::record::{Lock, Record, Slot, Stage};
use super::trial::{self, Verdict};
use super::{Merge, Worktrees, claim, find, library_error, private, reported, submodules};
use crate::types::error::Error;

/// Each change of a group holds a file open.
const LARGEST_GROUP: usize = 64;
/// An edit during the last test is like one made just after the merge.
const MOST_TRIALS: usize = 3;

/// Something to merge.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Work {
    /// The worktree of this branch, which has its agent's checks.
    Branch(String),
    /// Work that has no worktree here. The repository must have both commits.
    Commits {
        /// The commit that it began from.
        base: String,
        /// The commit that it ended with.
        work: String,
        /// What it has passed, and the merged result must pass too.
        checks: Vec<MergeCheck>,
    },
}

/// How to merge.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// Merge only while the checkout is on this [branch](Worktrees::current_branch).
    pub onto: Option<String>,
    /// Run no check.
    pub untested: bool,
    /// Ends a test. A merge that has begun to change files goes on.
    pub(crate) stop: CancellationToken,
    pub(crate) edits: Option<Arc<Edits>>,
}

/// One of the merges of a group.
#[derive(Clone)]
pub(super) struct Request {
    pub work: Work,
    pub edits: Option<Arc<Edits>>,
    /// A branch that is merged or discarded already gives a result, and not an error.
    pub may_be_gone: bool,
}

/// A change that waits.
pub(super) struct Waiting {
    /// Its place among the results.
    place: usize,
    pub change: Change,
    pub checks: Checks,
    pub worktree: Option<(Slot, Record)>,
    edits: Option<Arc<Edits>>,
    _claim: Option<Lock>,
}

enum Admission {
    Waits(Box<Waiting>),
    /// Nothing is left to merge.
    Settled(Merge),
}

/// What is to be done with a group.
enum Step {
    Apply(Vec<Option<Merge>>),
    Fail(Merge),
}

type Results = Vec<Result<Merge, Error>>;

impl Worktrees {
    /// The branch that the user's checkout is on, or `HEAD` if it is on none.
    pub async fn current_branch(&self) -> Result<String, Error> {
        reported(async { branch_of(&self.open(&self.root).await?).await }).await
    }

    /// Like [`merge`](Self::merge), for several changes in order, with a result for each. They are
    /// tested together, and apart only if that fails.
    pub async fn merge_all(&self, work: &[Work], into: &Path, options: &MergeOptions) -> Results {
        let request = |work: &Work| Request {
            work: work.clone(),
            edits: options.edits.clone(),
            may_be_gone: false,
        };
        self.merge_requests(&Vec::from_iter(work.iter().map(request)), into, options).await
    }

    pub(super) async fn merge_requests(
        &self,
        requests: &[Request],
        into: &Path,
        options: &MergeOptions,
    ) -> Results {
        let mut results = Vec::new();
        for group in requests.chunks(LARGEST_GROUP) {
            match reported(self.merge_group(group, into, options)).await {
                Ok(some) => results.extend(some),
                Err(error) => results.extend(group.iter().map(|_| Err(error.clone()))),
            }
        }
        results
    }

    async fn merge_group(
        &self,
        requests: &[Request],
        into: &Path,
        options: &MergeOptions,
    ) -> Result<Results> {
        let target = self.open(into).await?;
        let _alone = target.repository.shelf.merging(&target.root).await?;
        trial::clear(&target).await?;
        let mut results = vec![Ok(Merge::Applied(Vec::new())); requests.len()];
        let mut waiting = Vec::new();
        for (place, request) in requests.iter().enumerate() {
            match admit(&target, place, request).await {
                Ok(Admission::Waits(admitted)) => waiting.push(*admitted),
                Ok(Admission::Settled(outcome)) => results[place] = Ok(outcome),
                Err(error) => results[place] = Err(library_error(error)),
            }
        }
        let mut groups = vec![waiting];
        while let Some(mut group) = groups.pop() {
            match self.judge(&target, &group, options).await.map_err(library_error) {
                Err(error) => group.iter().for_each(|it| results[it.place] = Err(error.clone())),
                Ok(Step::Fail(failure)) if group.len() == 1 => {
                    results[group[0].place] = Ok(failure)
                }
                Ok(Step::Fail(_)) => {
                    let later = group.split_off(group.len() / 2);
                    groups.extend([later, group]);
                }
                Ok(Step::Apply(conflicts)) => {
                    let mut rest = group.into_iter();
                    for (conflict, waiting) in conflicts.into_iter().zip(rest.by_ref()) {
                        let result = &mut results[waiting.place];
                        if let Some(conflict) = conflict {
                            *result = Ok(conflict);
                            continue;
                        }
                        *result = apply(&target, &waiting, options).await.map_err(library_error);
                        if !matches!(result, Ok(Merge::Applied(_))) {
                            break;
                        }
                    }
                    // These were tested with a change that is now missing.
                    if rest.len() > 0 {
                        groups.push(rest.collect());
                    }
                }
            }
        }
        Ok(results)
    }

    async fn judge(
        &self,
        target: &Checkout,
        group: &[Waiting],
        options: &MergeOptions,
    ) -> Result<Step> {
        let mut checks = Checks::default();
        group.iter().for_each(|it| checks.join(&it.checks));
        let mut step = Step::Apply(vec![None; group.len()]);
        if options.untested || checks.commands.is_empty() {
            return Ok(step);
        }
        ensure!(!options.stop.is_cancelled(), "the merge was interrupted");
        keep_to_branch(target, options).await?;
        let mut files = trees(target).await?;
        if let [alone] = group
            && !alone.checks.ran_originals
            && !alone.checks.revisited
            && alone.first_trees(target).await? == files
        {
            return Ok(step);
        }
        for _ in 0..MOST_TRIALS {
            let tested = self.trial(target, group, &checks, &options.stop).await;
            let Verdict { conflicts, failure } = tested.context("the merge could not be tested")?;
            step = failure.map_or(Step::Apply(conflicts), Step::Fail);
            keep_to_branch(target, options).await?;
            let before = std::mem::replace(&mut files, trees(target).await?);
            if before == files {
                break;
            }
        }
        Ok(step)
    }
}

impl Waiting {
    /// The [`trees`] that it began from.
    async fn first_trees(&self, target: &Checkout) -> Result<Vec<String>> {
        let record = self.worktree.as_ref().map(|(_, record)| record);
        let base = record.map_or(&self.change.base, |record| &record.base);
        let mut trees = vec![target.repository.git.tree_of(base).await?];
        trees.extend(record.iter().flat_map(|it| &it.modules).map(|module| module.tree.clone()));
        Ok(trees)
    }
}

/// The files of a checkout, and then those of each submodule.
async fn trees(checkout: &Checkout) -> Result<Vec<String>> {
    let now = checkout.snapshot(&[]).await?;
    let modules = submodules::find(checkout, &now, &|_| false).await?;
    Ok([now.tree].into_iter().chain(modules.into_iter().map(|it| it.module.tree)).collect())
}

/// Takes hold of the work that is asked for.
async fn admit(target: &Checkout, place: usize, request: &Request) -> Result<Admission> {
    let repository = &target.repository;
    let waits = |change, checks, worktree, claim| {
        let edits = request.edits.clone();
        Admission::Waits(Waiting { place, change, checks, worktree, edits, _claim: claim }.into())
    };
    let branch = match &request.work {
        Work::Branch(branch) => branch,
        Work::Commits { base, work, checks } => {
            let commit = async |name: &str| {
                let found = repository.git.resolve(&format!("{name}^{{commit}}")).await?;
                found.with_context(|| format!("this repository has no commit {name}; fetch it"))
            };
            let base = commit(base).await?;
            let work = commit(work).await?;
            let journal = format!("refs/deputize/merging/{work}");
            let change = Change { base, name: work.clone(), work, journal };
            let checks = Checks { commands: checks.clone(), ..Checks::default() };
            return Ok(waits(change, checks, None, None));
        }
    };
    let turn = repository.shelf.turn().await?;
    if request.may_be_gone
        && let Some(fate) = fate(repository, branch).await?
    {
        return Ok(Admission::Settled(fate));
    }
    let (slot, record) = find(repository, branch, &[Stage::Ready, Stage::Merged])?;
    let claim = claim(&slot, &turn)?;
    ensure!(
        slot.path() != target.root,
        Error::usage("that is this worktree; merge it from the checkout that should get it")
    );
    if record.stage == Stage::Merged {
        repository.retire(&slot, Stage::Merged, &turn).await?;
        return Ok(Admission::Settled(Merge::Applied(slot.merged_files())));
    }
    private::take_back(repository, &slot, &record).await?;
    let record = Record { moving_to: None, ..record };
    let change = Change::of(repository, &slot, &record).await?;
    let checks = Checks::of(&slot)?;
    Ok(waits(change, checks, Some((slot, record)), Some(claim)))
}

/// What became of `branch`, if it has no worktree any more.
async fn fate(repository: &Repository, branch: &str) -> Result<Option<Merge>> {
    Ok(match repository.shelf.slot(branch) {
        Some(slot) if slot.read()?.is_some_and(|it| it.stage != Stage::Partial) => None,
        Some(slot) if slot.was_merged() => Some(Merge::Applied(slot.merged_files())),
        Some(slot) if repository.git.resolve(&slot.reference()).await?.is_some() => None,
        _ => Some(Merge::Gone),
    })
}

async fn apply(target: &Checkout, waiting: &Waiting, options: &MergeOptions) -> Result<Merge> {
    let repository = &target.repository;
    let change = &waiting.change;
    let turn = repository.shelf.turn().await?;
    keep_to_branch(target, options).await?;
    let outcome = merge::merge(target, change, waiting.edits.clone()).await?;
    match (&outcome, &waiting.worktree) {
        (Merge::Applied(files), Some((slot, record))) => {
            // It may have been edited while its merge was tested.
            let now = Change::of(repository, slot, record).await?.work;
            ensure!(
                repository.git.differences(&change.work, &now).await?.is_empty(),
                "{} is merged as it was, but has been edited since; merge it again",
                change.name
            );
            slot.note_merged_files(files)?;
            let removed = repository.retire(slot, Stage::Merged, &turn).await;
            removed.context("the change is merged, but its worktree is not removed")?;
            // The next sweep tries again.
            let _ = repository.remove_losers(slot, &turn).await;
        }
        (Merge::Applied(_), None) => {
            repository.git.bytes(&["update-ref", "-d", &change.journal]).await?;
        }
        _ => {}
    }
    Ok(outcome)
}

async fn branch_of(checkout: &Checkout) -> Result<String> {
    let name = checkout.git.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
    Ok(name.as_deref().map_or("HEAD", |it| it.trim_start_matches("refs/heads/")).into())
}

async fn keep_to_branch(target: &Checkout, options: &MergeOptions) -> Result<()> {
    let Some(onto) = &options.onto else { return Ok(()) };
    let now = branch_of(target).await?;
    ensure!(now == *onto, "the checkout has gone from {onto} to {now}; switch back to merge");
    Ok(())
}
