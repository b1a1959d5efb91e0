//! How a sandbox shows a worktree.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::artifacts::{self, Kind};
use super::{Worktree, files, loans, private};
use crate::sandbox::{Mirror, Overlay, Spec};
use crate::util::path::rebase;

impl Worktree {
    /// Makes this the project that the commands of a sandbox see.
    pub fn show(&self, spec: &mut Spec) {
        let checkout = self.record.project.clone();
        let links = self.slot.links();
        spec.layers = self.layers();
        spec.readable.push(self.slot.private());
        if spec.home.starts_with(&checkout) {
            // The toolchains are in there too, so it cannot be covered or closed.
            spec.readable.extend(crate::util::disk::children(&links));
        } else {
            spec.mirror = Some(Mirror { worktree: self.path.clone(), checkout, links });
        }
    }

    /// Also lets them work here, and write nowhere else in the repository.
    pub fn confine(&self, spec: &mut Spec) {
        self.show(spec);
        let git = self.slot.private();
        spec.protected.extend(private::PROTECTED.iter().map(|name| git.join(name)));
        spec.protected.extend([self.path.join(".git"), self.record.project.clone()]);
        spec.writable.extend([self.path.clone(), git]);
    }

    /// Its counterpart of a path in the user's checkout.
    pub fn own_copy(&self, path: &Path) -> Option<PathBuf> {
        rebase(path, &self.record.project, &self.path)
    }

    /// Where what its agents write in layers is kept.
    pub fn layer_writes(&self) -> PathBuf {
        self.slot.layer_writes()
    }

    /// The user's folders that are mounted here, copy-on-write.
    pub fn layers(&self) -> Vec<Overlay> {
        let mut layers = Vec::new();
        for (source, place) in &self.record.layers {
            if source.is_dir() && files::is_folder(&self.path, place) {
                let writes = Some(self.slot.layer_writes().join(place));
                let point = self.path.join(place);
                layers.push(Overlay { source: source.clone(), point, writes, after: None });
            }
        }
        layers
    }

    /// Makes sure that a check builds the agent's changes, and returns the layers for it.
    ///
    /// What the agent did to installed packages is never merged. So the check gets the user's own,
    /// unless the change, or `worktree.setup`, is such that the user would install anew.
    pub fn ready_for_check(&self, has_setup: bool) -> anyhow::Result<Vec<Overlay>> {
        let changed = self.changed_files();
        // The user may have built since, under the same paths, and builds go by time.
        for file in changed.iter().filter_map(|path| files::open_plain(path)) {
            let _ = file.set_modified(SystemTime::now());
        }
        let installs = has_setup || changed.iter().any(|path| artifacts::is_manifest(path));
        if !installs {
            loans::restore_packages(&self.slot, &self.record)?;
        }
        let mut layers = self.layers();
        for layer in &mut layers {
            let place = layer.point.strip_prefix(&self.path).unwrap_or(&layer.point);
            if artifacts::kind(&self.record.project, place) != Kind::Packages {
                continue;
            } else if installs {
                layer.keep_writes_apart();
            } else {
                layer.writes = None;
            }
        }
        Ok(layers)
    }

    /// The files that have been written since it was made, less those that git ignores.
    fn changed_files(&self) -> Vec<PathBuf> {
        let since = self.slot.ready_since();
        let mut walk = ignore::WalkBuilder::new(&self.path);
        walk.hidden(false).parents(false).git_exclude(false).require_git(false);
        walk.filter_entry(|entry| {
            !artifacts::is_dependency(entry.path()) && entry.file_name() != ".git"
        });
        let is_changed = |entry: &ignore::DirEntry| {
            entry.metadata().is_ok_and(|found| found.is_file() && found.modified().ok() > since)
        };
        walk.build().flatten().filter(is_changed).map(ignore::DirEntry::into_path).collect()
    }
}
