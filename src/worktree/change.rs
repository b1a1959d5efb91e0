//! What an agent has changed, as two commits.
//!
//! Some of its work belongs on no branch: edits in submodules and to lent files, and ignored files
//! that are large or personal. Those are added to both commits as plain files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkout::{Repository, Snapshot};
use super::record::{Record, Slot};
use super::{artifacts, files, import, submodules};
use crate::util::disk::blocking;

/// The commits before and after an agent's work.
#[derive(Clone)]
pub struct Change {
    pub base: String,
    pub work: String,
    /// What the user can give to `git merge`.
    pub name: String,
    /// The ref that remembers its merge until that is complete.
    pub journal: String,
}

/// The changed files that belong on no branch.
pub struct Extras {
    /// Those that are in the worktree's folder, or gone from it.
    own: Vec<PathBuf>,
    /// Those that are among the writes to its layers.
    layered: Vec<PathBuf>,
}

impl Change {
    /// All that is in a worktree now, committed or not, or all that was in it before a repair
    /// which has conflicts left. No ref moves.
    pub async fn of(repository: &Repository, slot: &Slot, record: &Record) -> Result<Self> {
        let (now, work) = match &record.moving_to {
            Some(work) => (None, work.clone()),
            None if !slot.path().exists() => (None, import::commits(repository, slot).await?),
            None => {
                let now = repository.worktree(slot, record).snapshot(&[]).await?;
                let work = now.commit(&record.task).await?;
                (Some(now), work)
            }
        };
        let before = record.before_conflicts(&repository.git, &work).await?;
        let (record, work) = before.unwrap_or_else(|| (record.clone(), work));
        match now {
            Some(now) => Self::with_extras(repository, slot, &record, &now, work).await,
            None => Ok(Self::on_branch(slot, &record, work)),
        }
    }

    fn on_branch(slot: &Slot, record: &Record, work: String) -> Self {
        Self { base: record.base.clone(), work, name: slot.branch(), journal: slot.journal() }
    }

    /// The change up to `work`, the commit of the snapshot `now`, whose index this uses up.
    pub async fn with_extras(
        repository: &Repository,
        slot: &Slot,
        record: &Record,
        now: &Snapshot,
        work: String,
    ) -> Result<Self> {
        let change = Self::on_branch(slot, record, work);
        let Extras { own, layered } = Extras::of(repository, slot, record, now).await?;
        let modules: Vec<PathBuf> = record.modules.iter().map(|it| it.path.clone()).collect();
        let moves_a_module = async || {
            let changed = now.git.differences(&change.base, &change.work).await?;
            anyhow::Ok(changed.iter().any(|it| modules.contains(&it.path) && it.after.is_some()))
        };
        if own.is_empty() && layered.is_empty() && (modules.is_empty() || !moves_a_module().await?)
        {
            return Ok(change);
        }
        let extend = async |commit: &str, additions: &[(PathBuf, &[PathBuf])]| {
            now.git.bytes(&["read-tree", commit]).await?;
            now.git.for_paths(&["update-index", "--force-remove"], &modules).await?;
            for (root, paths) in additions {
                let present = paths.iter().filter(|path| files::is_storable(root, path)).cloned();
                let git = now.git.at(&record.git_dir, root);
                git.for_paths(&["update-index", "--add", "--replace"], &Vec::from_iter(present))
                    .await?;
            }
            let tree = now.git.text(&["write-tree"]).await?;
            now.git.commit(&tree, &[commit], "With the files that no branch holds").await
        };
        let base =
            extend(&change.base, &[(slot.originals(), &own), (slot.originals(), &layered)]).await?;
        let work =
            extend(&change.work, &[(slot.path(), &own), (slot.layer_writes(), &layered)]).await?;
        Ok(Self { base, work, ..change })
    }
}

impl Extras {
    pub async fn of(
        repository: &Repository,
        slot: &Slot,
        record: &Record,
        now: &Snapshot,
    ) -> Result<Self> {
        let mut own = BTreeSet::from_iter(now.uncommitted.iter().chain(&record.written).cloned());
        for module in submodules::present(slot, record) {
            own.extend(submodules::changes(repository, slot, record, module).await?);
        }
        let slot = slot.clone();
        let record = record.clone();
        blocking(move || {
            let root = slot.path();
            let originals = slot.originals();
            let writes = slot.layer_writes();
            let mut layered = Vec::new();
            for place in &record.watched {
                if let Some((source, _)) = record.layers.iter().find(|layer| layer.1 == *place) {
                    layered.extend(written_in_layer(&slot, source, place)?);
                } else {
                    own.extend(artifacts::sources(&root, place).into_iter().map(|(path, _)| path));
                    own.extend(files::walk(&originals, place, |_| true).map(|(path, _)| path));
                }
            }
            own.retain(|path| !files::is_same(&originals, &root, path));
            layered.retain(|path| !files::is_same(&originals, &writes, path));
            Ok(Self { own: own.into_iter().collect(), layered })
        })
        .await
    }

    /// Takes these files as they are now for the originals.
    pub fn accept(&self, slot: &Slot) -> Result<()> {
        for (root, paths) in [(slot.path(), &self.own), (slot.layer_writes(), &self.layered)] {
            paths.iter().try_for_each(|path| files::copy(&root, &slot.originals(), path))?;
        }
        Ok(())
    }
}

/// The files that were written or deleted in the layer at `place`. What `source` has under their
/// names is put among the originals, the first time that each is seen.
fn written_in_layer(slot: &Slot, source: &Path, place: &Path) -> Result<Vec<PathBuf>> {
    let writes = slot.layer_writes();
    let originals = slot.originals().join(place);
    let is_work = |path: &Path| artifacts::own_kind(&writes, path) == artifacts::Kind::Source;
    let mut paths = Vec::new();
    for (path, _) in files::walk(&writes, place, is_work).filter(|(_, found)| !found.is_dir()) {
        let inner = path.strip_prefix(place)?;
        // A file that the user has changed since is no original: without one, the merge conflicts.
        let is_as_lent = |found: std::fs::Metadata| found.modified().ok() <= slot.ready_since();
        if !files::is_storable(&originals, inner)
            && files::inspect(source, inner).is_some_and(is_as_lent)
        {
            files::copy(source, &originals, inner)?;
        }
        paths.push(path);
    }
    Ok(paths)
}
