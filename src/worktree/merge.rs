//! Merges an agent's change into working files.
//!
//! The whole result is worked out in git's object store before a file is touched. A journal ref
//! then holds the files as they were and as they will be, so a merge that is killed half way
//! has lost nothing, and the next one can tell which files it had reached. A merge that meets a
//! file which was saved meanwhile goes on in the same way, with a new plan.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use super::change::Change;
use super::checkout::{Checkout, Repository, Snapshot};
use super::edits::Edits;
use super::git::{self, Difference, Git, SUBMODULE};
use super::{Merge, apply, files};
use crate::util::disk;
use crate::util::disk::swap::{Swap, Version};

/// How many plans may be overtaken by saves before those count as a conflict.
const MOST_PLANS: usize = 6;
/// How often the files are read again because one went away as git was reading it.
const MOST_READINGS: usize = 5;

/// A merge that is worked out and in the journal, but not yet in the files.
pub struct Plan {
    /// What is left to do.
    pub steps: Vec<Difference>,
    /// The folder that holds the new files.
    staged: PathBuf,
    /// The files as they were before git read them.
    seen: HashMap<PathBuf, Version>,
    /// What the steps come to. For a conflict, they take back what an earlier plan did.
    outcome: Merge,
    _snapshot: Option<Snapshot>,
}

/// Where a merge stands when it plans.
#[derive(Clone)]
pub enum Course {
    /// It has changed nothing.
    Start,
    /// It has changed some files, and found another one saved.
    Again,
    /// These files keep being saved, so it is to take back what it changed.
    Retreat(Vec<String>),
}

/// Applies `change` to `target`, or changes nothing.
pub async fn merge(target: &Checkout, change: &Change, edits: Option<Arc<Edits>>) -> Result<Merge> {
    let mut course = Course::Start;
    for number in 1..=2 * MOST_PLANS {
        let plan = plan(target, change, &course).await?;
        let root = target.root.clone();
        let edits = edits.clone();
        let (plan, applied) = disk::blocking(move || {
            let applied = plan.apply(&root, plan.steps.len(), edits.as_deref());
            (plan, applied)
        })
        .await;
        let overtaken = match applied? {
            Applied::Until(name) => vec![name],
            Applied::All(saved_since) => reverted(target, &plan, &saved_since).await?,
        };
        if overtaken.is_empty() {
            if number > 1 && matches!(plan.outcome, Merge::Conflict(_)) {
                target.repository.git.bytes(&["update-ref", "-d", &change.journal]).await?;
            }
            return Ok(plan.outcome);
        }
        if number < MOST_PLANS {
            course = Course::Again;
        } else if number == MOST_PLANS {
            course = Course::Retreat(overtaken);
        }
    }
    bail!("the files keep changing, so {} is only partly merged; merge it again", change.name)
}

/// How far a plan came.
pub enum Applied {
    /// This file had been saved since it was read, and so it stopped there.
    Until(String),
    /// To its end. These steps' files have been saved since.
    All(Vec<Difference>),
}

impl Plan {
    /// Takes the first `count` steps.
    pub fn apply(&self, root: &Path, count: usize, edits: Option<&Edits>) -> Result<Applied> {
        let mut written = Vec::new();
        for step in &self.steps[..count] {
            let edit = edits.and_then(|edits| edits.foresee(root, &self.staged, &step.path));
            match apply::step(root, &self.staged, step, self.seen.get(&step.path))? {
                Swap::Done(version) => written.push((step, version)),
                Swap::Changed => return Ok(Applied::Until(step.name())),
            }
            if let (Some(edits), Some(edit)) = (edits, edit) {
                edits.add(edit);
            }
        }
        written.retain(|(step, version)| apply::version(root, &step.path) != *version);
        Ok(Applied::All(written.into_iter().map(|(step, _)| step.clone()).collect()))
    }
}

/// Those of the files `saved` after their merge that are more like the old version than the new.
/// An editor that had one open has written over the agent's change.
async fn reverted(target: &Checkout, plan: &Plan, saved: &[Difference]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if let Merge::Conflict(_) = plan.outcome {
        return Ok(names);
    }
    for step in saved {
        let read = |folder: &Path| files::read_plain(&folder.join(&step.path), u64::MAX);
        let (Some(before), Some(now), Some(new)) =
            (&step.before, read(&target.root), read(&plan.staged))
        else {
            continue;
        };
        let old = target.repository.git.bytes(&["cat-file", "blob", &before.id]).await?;
        let likeness = |other: &str| {
            let mut diff = similar::TextDiff::configure();
            diff.timeout(Duration::from_secs(1)).diff_lines(other, &now).ratio()
        };
        if likeness(&String::from_utf8_lossy(&old)) > likeness(&new) {
            names.push(step.name());
        }
    }
    Ok(names)
}

/// Works out the merge.
pub async fn plan(target: &Checkout, change: &Change, course: &Course) -> Result<Plan> {
    // A merge driver may be a script of the project's, so git merges in the user's checkout.
    let Repository { git, common, .. } = &target.repository;
    let interrupted = recover(target, &change.journal).await?;
    // A file that git ignores is the user's too. Each one in the way is read, and then counts.
    let changed = git.differences(&change.base, &change.work).await?;
    let mut watched: BTreeSet<PathBuf> =
        interrupted.iter().chain(&changed).map(|it| it.path.clone()).collect();
    let mut course = course.clone();
    loop {
        let (now, seen) = read(target, &watched).await?;
        let base = newest_base(git, &change.base, &now.head, &change.work).await?;
        let before = undo(git, &now, change, &interrupted).await?;
        let ours = git.commit(&before, &[&base], "The files before the merge").await?;
        let theirs = git.commit(&git.tree_of(&change.work).await?, &[&base], &change.name).await?;
        let merged = match &course {
            Course::Retreat(names) => Err(names.clone()),
            _ => three_way(git, &ours, &theirs).await?,
        };
        if let (Course::Start, Err(conflicts)) = (&course, &merged) {
            return Ok(Plan::conflict(conflicts.clone()));
        }
        let goal = merged.as_ref().unwrap_or(&before);
        let steps = git.differences(&now.tree, goal).await?;
        let count = watched.len();
        watched.extend(steps.iter().map(|step| step.path.clone()));
        if watched.len() > count {
            continue;
        }
        let is_submodule = |step: &&Difference| {
            step.before.iter().chain(&step.after).any(|it| it.mode == SUBMODULE)
        };
        if let Some(step) = steps.iter().find(is_submodule) {
            let name = step.name();
            let branch = &change.name;
            bail!("{branch} changes the submodule {name}; merge it with `git merge {branch}`");
        }
        let blocked = apply::blocked(&target.root, &steps);
        if !blocked.is_empty() {
            let Course::Again = course else { return Ok(Plan::conflict(blocked)) };
            course = Course::Retreat(blocked);
            continue;
        }
        let staged = stage(&now, goal, &steps).await?;
        let outcome = match merged {
            Err(conflicts) => Merge::Conflict(conflicts),
            Ok(merged) => {
                let journal = git.commit(&merged, &[&ours], "The files after the merge").await?;
                let _ = std::fs::remove_file(common.join(format!("{}.lock", change.journal)));
                git.bytes(&["update-ref", &change.journal, &journal]).await?;
                let changed = git.differences(&before, &merged).await?;
                Merge::Applied(changed.iter().map(Difference::name).collect())
            }
        };
        let steps = apply::ordered(steps);
        return Ok(Plan { steps, staged, seen, outcome, _snapshot: Some(now) });
    }
}

impl Plan {
    fn conflict(names: Vec<String>) -> Self {
        Self {
            steps: Vec::new(),
            staged: PathBuf::new(),
            seen: HashMap::new(),
            outcome: Merge::Conflict(names),
            _snapshot: None,
        }
    }
}

/// The steps of the unfinished merge in `journal`, if any. A file that it was killed at is made
/// whole.
pub async fn recover(target: &Checkout, journal: &str) -> Result<Vec<Difference>> {
    let git = &target.repository.git;
    let Some(journal) = git.resolve(journal).await? else { return Ok(Vec::new()) };
    let steps = git.differences(&format!("{journal}^"), &journal).await?;
    let root = target.root.clone();
    disk::blocking(move || apply::recover(&root, &steps).map(|()| steps)).await
}

/// The files of `target`, and the versions that the `watched` ones had just before.
async fn read(
    target: &Checkout,
    watched: &BTreeSet<PathBuf>,
) -> Result<(Snapshot, HashMap<PathBuf, Version>)> {
    let paths = Vec::from_iter(watched.iter().cloned());
    let mut readings = 0;
    loop {
        let root = target.root.clone();
        let wanted = paths.clone();
        let version = move |path: PathBuf| apply::version(&root, &path).map(|it| (path, it));
        let seen = disk::blocking(move || wanted.into_iter().filter_map(version).collect()).await;
        readings += 1;
        match target.snapshot(&paths).await {
            Ok(now) => return Ok((now, seen)),
            Err(error) => ensure!(readings < MOST_READINGS, error),
        }
    }
}

/// `base`, or the later commit of the agent's that `head` has through a plain `git merge`.
async fn newest_base(git: &Git, base: &str, head: &str, work: &str) -> Result<String> {
    if let Some(shared) = git.ask(&["merge-base", head, work]).await?
        && git.ask(&["merge-base", "--is-ancestor", base, &shared]).await?.is_some()
    {
        return Ok(shared);
    }
    Ok(base.into())
}

/// The tree of `now` without the steps that an interrupted merge got to.
async fn undo(git: &Git, now: &Snapshot, change: &Change, steps: &[Difference]) -> Result<String> {
    if steps.is_empty() {
        return Ok(now.tree.clone());
    }
    let unlike = now.git.differences(&now.tree, &change.journal).await?;
    let unlike: BTreeSet<&PathBuf> = unlike.iter().map(|it| &it.path).collect();
    let mut saved = BTreeSet::new();
    let mut undone = Vec::new();
    for step in steps {
        if !unlike.contains(&step.path) {
            undone.push(step);
        } else if step.before.is_some() && step.after.is_some() {
            saved.insert(&step.path);
        }
    }
    let within_saves = steps_within(git, now, &change.journal, &saved).await?;
    let mut input = Vec::new();
    for step in undone.into_iter().chain(&within_saves) {
        // Mode 0 removes the path.
        let (mode, id) = step.before.as_ref().map_or(("0", &now.tree), |it| (&it.mode, &it.id));
        input.extend(format!("{mode} {id}\t").bytes());
        input.extend(step.path.as_os_str().as_bytes());
        input.push(0);
    }
    now.git.pipe(&["update-index", "-z", "--index-info"], &input).await?;
    now.git.text(&["write-tree"]).await
}

/// What the merge in `journal` has put into files that were `saved` since, where that can be told
/// from the user's own lines.
async fn steps_within(
    git: &Git,
    now: &Snapshot,
    journal: &str,
    saved: &BTreeSet<&PathBuf>,
) -> Result<Vec<Difference>> {
    if saved.is_empty() {
        return Ok(Vec::new());
    }
    let before = git.tree_of(&format!("{journal}^")).await?;
    let ours = git.commit(&now.tree, &[journal], "The files as they are").await?;
    let theirs = git.commit(&before, &[journal], "The merge taken back").await?;
    let (without, conflicts) = merge_trees(git, &ours, &theirs).await?;
    let mut steps = git.differences(&without, &now.tree).await?;
    steps.retain(|step| {
        let is_edit = step.before.is_some() && step.after.is_some();
        is_edit && saved.contains(&step.path) && !conflicts.contains(&step.name())
    });
    Ok(steps)
}

/// The merged tree, or the files that conflict.
async fn three_way(git: &Git, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
    let (tree, conflicts) = merge_trees(git, ours, theirs).await?;
    Ok(if conflicts.is_empty() { Ok(tree) } else { Err(conflicts.into_iter().collect()) })
}

/// The merged tree, and the files in it that conflict.
pub async fn merge_trees(
    git: &Git,
    ours: &str,
    theirs: &str,
) -> Result<(String, BTreeSet<String>)> {
    let arguments = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
    let output = git.output(&[&arguments[..], &[ours, theirs]].concat(), b"").await?;
    let mut fields = git::fields(&output.stdout).map(git::line);
    match (output.status.code(), fields.next()) {
        (Some(0), Some(tree)) => Ok((tree, BTreeSet::new())),
        (Some(1), Some(tree)) => {
            // Where a file meets a folder, git adds the side's name to the file's.
            let plain = |name: String| {
                name.replace(&format!("~{ours}"), "").replace(&format!("~{theirs}"), "")
            };
            let mut conflicts: BTreeSet<String> = fields.map(plain).collect();
            if conflicts.is_empty() {
                // Git names no file for a folder that was renamed in two ways.
                conflicts.insert(".".into());
            }
            Ok((tree, conflicts))
        }
        _ => bail!("cannot merge (it takes git 2.38 or later): {}", git::line(&output.stderr)),
    }
}

/// Writes the new files to a scratch folder, with the line ends and filters of a checkout.
pub async fn stage(now: &Snapshot, merged: &str, steps: &[Difference]) -> Result<PathBuf> {
    let staged = now.scratch.path().join("files");
    let written = steps.iter().filter(|step| step.after.is_some());
    let written: Vec<PathBuf> = written.map(|step| step.path.clone()).collect();
    now.git.bytes(&["read-tree", merged]).await?;
    let prefix = format!("--prefix={}/", staged.display());
    now.git.for_paths(&["checkout-index", &prefix], &written).await?;
    Ok(staged)
}
