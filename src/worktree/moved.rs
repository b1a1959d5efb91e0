//! Finds the worktrees of a repository whose folder has been moved or renamed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checkout::Repository;
use super::record::{Record, Slot};
use super::{git, private};
use crate::util::disk::children;
use crate::util::path::{rebase, resolve};

impl Repository {
    /// Moves to this repository's shelf each worktree under `home` that git lists for it, and whose
    /// record names a place where it no longer is.
    pub async fn adopt(&self, home: &Path) -> Result<()> {
        for git_dir in children(&self.common.join("worktrees")) {
            let pointer = fs::read(git_dir.join("gitdir")).unwrap_or_default();
            let old = Slot::around(home, &git::path(pointer.trim_ascii_end()));
            let Some((old, new)) =
                old.and_then(|old| Some((old.clone(), self.shelf.slot(&old.name)?)))
            else {
                continue;
            };
            if old.path() != new.path() {
                let turn = self.shelf.turn().await?;
                // A move that was killed has left the record on the new shelf.
                let holder = if old.state().exists() { &old } else { &new };
                let Ok(Some(record)) = holder.read() else { continue };
                // A link may lead from the old place to the new.
                let is_ours =
                    !record.git_dir.exists() || resolve(&record.git_dir) == resolve(&git_dir);
                if is_ours && let Some(_claim) = holder.claim(&turn)? {
                    self.rehouse(&old, &new, record, git_dir)
                        .with_context(|| format!("cannot move {}", old.path().display()))?;
                }
            }
        }
        Ok(())
    }

    fn rehouse(&self, old: &Slot, new: &Slot, mut record: Record, git_dir: PathBuf) -> Result<()> {
        for (from, to) in [(old.path(), new.path()), (old.state(), new.state())] {
            if from.exists() {
                fs::rename(from, to)?;
            }
        }
        let moves =
            [(record.common.clone(), &self.common), (record.project.clone(), &self.project)];
        let loans = record.layers.iter_mut().chain(&mut record.links).chain(&mut record.packages);
        let sources = loans.map(|(source, _)| source);
        for path in sources.chain(record.modules.iter_mut().map(|module| &mut module.common)) {
            if let Some(moved) = moves.iter().find_map(|(from, to)| rebase(path, from, to)) {
                *path = moved;
            }
        }
        let project = self.project.clone();
        let common = self.common.clone();
        let record = Record { project, common, git_dir, ..record };
        new.write(&record)?;
        for (source, place) in &record.links {
            let link = new.link(place, source)?;
            let point = new.path().join(place);
            if super::files::inspect(&new.path(), place).is_some_and(|it| it.is_symlink()) {
                fs::remove_file(&point)?;
                std::os::unix::fs::symlink(link, point)?;
            }
        }
        let pointer = new.path().join(".git");
        if pointer.is_file() {
            new.replace(&pointer, &private::line("gitdir: ", &record.git_dir))?;
        }
        Ok(fs::write(record.git_dir.join("gitdir"), private::line("", &pointer))?)
    }
}
