//! Gives the test of a merge what git cannot merge into its worktree: packages, and mounted files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::artifacts::{self, Kind};
use super::checks::Checks;
use super::packages::Relocation;
use super::record::{Record, Slot};
use super::{Worktree, files};
use crate::sandbox::Overlay;

/// Where a merge is tested.
pub struct Bench {
    pub worktree: Worktree,
    /// A private folder that goes with the worktree.
    pub scratch: PathBuf,
    /// What its commands must not read.
    pub hidden: Vec<PathBuf>,
    pub layers: Vec<Overlay>,
}

impl Bench {
    pub(super) fn new(worktree: Worktree, checks: &Checks) -> Self {
        let root = &worktree.path;
        let project = &worktree.record.project;
        let hidden =
            checks.hidden.iter().flat_map(|it| [root.join(it), project.join(it)]).collect();
        let scratch = worktree.slot.state().join("run");
        let layers = worktree.layers();
        Self { worktree, scratch, hidden, layers }
    }

    /// Those of `paths` that lie where a layer will be mounted.
    fn covered<'a>(&self, paths: &'a [PathBuf]) -> impl Iterator<Item = &'a PathBuf> {
        let layers = &self.worktree.record.layers;
        paths.iter().filter(|path| layers.iter().any(|(_, place)| path.starts_with(place)))
    }

    /// Puts on the disk the files of `checkout` that a change to `paths` is to be merged with.
    pub(super) fn before_merge(&self, checkout: &Path, paths: &[PathBuf]) -> Result<()> {
        let root = &self.worktree.path;
        let mut missing = self.covered(paths).filter(|path| !files::is_storable(root, path));
        missing.try_for_each(|path| files::copy(checkout, root, path))
    }

    /// Shows the merged `paths` in its layers.
    pub(super) fn after_merge(&self, paths: &[PathBuf]) -> Result<()> {
        let writes = self.worktree.layer_writes();
        self.covered(paths).try_for_each(|path| files::copy(&self.worktree.path, &writes, path))
    }

    /// A change to a manifest has the user install anew, so it gets the packages that its agent had.
    pub(super) fn install(
        &mut self,
        slot: &Slot,
        record: &Record,
        paths: &[PathBuf],
    ) -> Result<()> {
        let manifests = paths.iter().filter(|path| artifacts::is_manifest(path));
        let beside = |path: &PathBuf| ["node_modules", ".venv"].map(|it| path.with_file_name(it));
        let mut places: BTreeSet<PathBuf> = manifests.flat_map(beside).collect();
        if places.is_empty() {
            return Ok(());
        }
        let is_packages =
            |place: &&PathBuf| artifacts::kind(&record.project, place) == Kind::Packages;
        places.extend(record.lent.iter().filter(is_packages).cloned());
        let theirs = slot.path();
        let ours = &self.worktree.path;
        for place in places.iter().filter(|place| files::is_folder(&theirs, place)) {
            let point = ours.join(place);
            let is_tracked = files::is_folder(ours, place) && !self.worktree.record.lends(place);
            if record.layers.iter().any(|layer| layer.1 == *place) {
                for layer in self.layers.iter_mut().filter(|layer| layer.point == point) {
                    layer.after = Some(slot.layer_writes().join(place));
                }
            } else if !is_tracked && files::make_folder(ours, place) {
                self.layers.retain(|layer| layer.point != point);
                files::remove(&point)?;
                files::make_folder(ours, place);
                let moves = vec![(theirs.clone(), ours.clone())];
                Relocation { moves, shares: false }.copy(&theirs.join(place), &point)?;
            }
        }
        Ok(())
    }
}
