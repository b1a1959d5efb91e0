//! Merges an agent's change into working files.
//!
//! The whole result is worked out in git's object store before a file is touched. A journal ref
//! then holds the files as they were and as they will be, so a merge that is killed half way
//! has lost nothing, and the next one can tell which files it had reached.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, bail};

pub use super::change::Change;
use super::checkout::{Checkout, Repository, Snapshot};
use super::git::{self, Difference, Git, SUBMODULE};
use super::{Merge, apply, files};
use crate::disk;

/// A merge that is worked out and in the journal, but not yet in the files.
pub struct Plan {
    /// What is left to do.
    pub steps: Vec<Difference>,
    /// The folder that holds the new files.
    pub staged: PathBuf,
    /// Every path that the merge changes, those of an interrupted attempt included.
    names: Vec<String>,
    _snapshot: Snapshot,
}

/// Applies `change` to `target`, or changes nothing.
pub async fn merge(target: &Checkout, change: &Change) -> Result<Merge> {
    let plan = match plan(target, change).await? {
        Ok(plan) => plan,
        Err(conflicts) => return Ok(Merge::Conflict(conflicts)),
    };
    let root = target.root.clone();
    disk::blocking(move || {
        let plan = plan;
        plan.steps.iter().try_for_each(|step| apply::step(&root, &plan.staged, step))?;
        Ok(Merge::Applied(plan.names))
    })
    .await
}

/// Works out the merge, or names the files that conflict.
pub async fn plan(target: &Checkout, change: &Change) -> Result<Result<Plan, Vec<String>>> {
    // A merge driver may be a script of the project's, so git merges in the user's checkout.
    let Repository { git, common, .. } = &target.repository;
    let interrupted = match git.resolve(&change.journal).await? {
        Some(journal) => git.differences(&format!("{journal}^"), &journal).await?,
        None => Vec::new(),
    };
    // A file that git ignores is the user's too. Each one in the way is read, and then counts.
    let changed = git.differences(&change.base, &change.work).await?;
    let mut watched: BTreeSet<PathBuf> =
        interrupted.iter().chain(&changed).map(|it| it.path.clone()).collect();
    loop {
        let now = target.snapshot(&Vec::from_iter(watched.iter().cloned())).await?;
        let base = newest_base(git, &change.base, &now.head, &change.work).await?;
        let before = undo(&now, change, &interrupted).await?;
        let ours = git.commit(&before, &[&base], "The files before the merge").await?;
        let theirs = git.commit(&git.tree_of(&change.work).await?, &[&base], &change.name).await?;
        let merged = match three_way(git, &ours, &theirs).await? {
            Ok(tree) => tree,
            Err(conflicts) => return Ok(Err(conflicts)),
        };
        let steps = git.differences(&now.tree, &merged).await?;
        let unread = steps.iter().filter(|step| step.before.is_none());
        let unread = unread.filter(|step| files::is_storable(&target.root, &step.path));
        let count = watched.len();
        watched.extend(unread.map(|step| step.path.clone()));
        if watched.len() > count {
            continue;
        }
        let is_submodule = |step: &&Difference| {
            step.before.iter().chain(&step.after).any(|it| it.mode == SUBMODULE)
        };
        if let Some(step) = steps.iter().find(is_submodule) {
            let (name, branch) = (step.name(), &change.name);
            bail!("{branch} changes the submodule {name}; merge it with `git merge {branch}`");
        }
        let blocked = apply::blocked(&target.root, &steps);
        if !blocked.is_empty() {
            return Ok(Err(blocked));
        }
        let staged = stage(&now, &merged, &steps).await?;
        let journal = git.commit(&merged, &[&ours], "The files after the merge").await?;
        let _ = std::fs::remove_file(common.join(format!("{}.lock", change.journal)));
        git.bytes(&["update-ref", &change.journal, &journal]).await?;
        let names = git.differences(&before, &merged).await?.iter().map(Difference::name).collect();
        return Ok(Ok(Plan { steps: apply::ordered(steps), staged, names, _snapshot: now }));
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
async fn undo(now: &Snapshot, change: &Change, steps: &[Difference]) -> Result<String> {
    if steps.is_empty() {
        return Ok(now.tree.clone());
    }
    let unlike = now.git.differences(&now.tree, &change.journal).await?;
    let unlike: BTreeSet<&PathBuf> = unlike.iter().map(|it| &it.path).collect();
    let mut input = Vec::new();
    for step in steps.iter().filter(|step| !unlike.contains(&step.path)) {
        // Mode 0 removes the path.
        let (mode, id) = step.before.as_ref().map_or(("0", &now.tree), |it| (&it.mode, &it.id));
        input.extend(format!("{mode} {id}\t").bytes());
        input.extend(step.path.as_os_str().as_bytes());
        input.push(0);
    }
    now.git.pipe(&["update-index", "-z", "--index-info"], &input).await?;
    now.git.text(&["write-tree"]).await
}

/// The merged tree, or the files that conflict.
async fn three_way(git: &Git, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
    let arguments = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
    let output = git.output(&[&arguments[..], &[ours, theirs]].concat(), b"").await?;
    let mut fields = git::fields(&output.stdout).map(git::line);
    match (output.status.code(), fields.next()) {
        (Some(0), Some(tree)) => Ok(Ok(tree)),
        (Some(1), Some(_)) => {
            // Where a file meets a folder, git adds the side's name to the file's.
            let plain = |name: String| {
                name.replace(&format!("~{ours}"), "").replace(&format!("~{theirs}"), "")
            };
            Ok(Err(fields.map(plain).collect::<BTreeSet<_>>().into_iter().collect()))
        }
        _ => bail!("cannot merge (it takes git 2.38 or later): {}", git::line(&output.stderr)),
    }
}

/// Writes the new files to a scratch folder, with the line ends and filters of a checkout.
async fn stage(now: &Snapshot, merged: &str, steps: &[Difference]) -> Result<PathBuf> {
    let staged = now.scratch.path().join("files");
    let written = steps.iter().filter(|step| step.after.is_some());
    let written: Vec<PathBuf> = written.map(|step| step.path.clone()).collect();
    now.git.bytes(&["read-tree", merged]).await?;
    let prefix = format!("--prefix={}/", staged.display());
    now.git.for_paths(&["checkout-index", &prefix], &written).await?;
    Ok(staged)
}
