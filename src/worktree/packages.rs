//! Copies of installed packages that work in their new place.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::files;
use crate::util::path::{rebase, rebase_in};

const LONGEST_SCRIPT: u64 = 1 << 20;

/// Copies packages from a checkout to a worktree.
pub struct Relocation {
    /// Folders whose paths the packages may remember, each with the one that takes its place.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// Whether files may be shared by hard links, which is safe only if no agent writes there.
    pub shares: bool,
}

impl Relocation {
    /// Adds what is in the folder `from` to the folder `to`. `from` may be an overlay's writes.
    pub fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        let is_new = to.read_dir().map_or(true, |mut entries| entries.next().is_none());
        for (path, found) in files::walk(from, Path::new(""), |_| true) {
            let source = from.join(&path);
            let copy = to.join(&path);
            let copy_one = || {
                if !is_new {
                    make_room(&source, &copy)?;
                }
                self.copy_one(&source, &copy, &found)
            };
            files::or_unavailable(copy_one())
                .with_context(|| format!("cannot copy {}", source.display()))?;
        }
        Ok(())
    }

    /// Undoes what was written in `to`, a copy of `from`, after the moment `since`.
    pub fn restore(&self, from: &Path, to: &Path, since: SystemTime) -> Result<()> {
        let is_needed = |path: &Path| !path.ends_with("__pycache__") && !path.ends_with(".cache");
        for (path, found) in files::walk(to, Path::new(""), is_needed) {
            // An installer may give a file any time of change, but not any time of status.
            let changed = Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
            if !found.is_dir() && SystemTime::UNIX_EPOCH + changed > since {
                fs::remove_file(to.join(&path))?;
                if let Some(original) = files::inspect(from, &path) {
                    self.copy_one(&from.join(&path), &to.join(&path), &original)?;
                }
            }
        }
        Ok(())
    }

    fn copy_one(&self, from: &Path, to: &Path, found: &Metadata) -> io::Result<()> {
        if found.is_dir() {
            fs::create_dir_all(to)
        } else if found.is_symlink() {
            let target = from.read_link()?;
            let moved = self.moves.iter().find_map(|(old, new)| rebase(&target, old, new));
            symlink(moved.unwrap_or(target), to)
        } else if !found.is_file() {
            Ok(())
        } else if let Some(text) = self.rewritten(from, found) {
            fs::write(to, text)?;
            fs::set_permissions(to, found.permissions())
        } else if self.shares && fs::hard_link(from, to).is_ok() {
            Ok(())
        } else {
            files::copy_file(from, to, found)
        }
    }

    /// The new text of a file that remembers a path: a launcher, an editable install's pointer, or
    /// the notes by which a package manager tells that all is installed.
    fn rewritten(&self, file: &Path, found: &Metadata) -> Option<Vec<u8>> {
        if !may_remember_paths(file) || found.len() > LONGEST_SCRIPT {
            return None;
        }
        let old = fs::read(file).ok().filter(|bytes| !bytes.contains(&0))?;
        let new =
            self.moves.iter().fold(old.clone(), |text, (from, to)| rebase_in(&text, from, to));
        (new != old).then_some(new)
    }
}

fn may_remember_paths(file: &Path) -> bool {
    let folder = file.parent().unwrap_or(file);
    ["bin", ".bin", "site-packages", "node_modules"].iter().any(|name| folder.ends_with(name))
        || ["pyvenv.cfg", "direct_url.json"].iter().any(|name| file.ends_with(name))
}

/// Removes what `source` replaces, or marks as deleted.
fn make_room(source: &Path, copy: &Path) -> io::Result<()> {
    let Ok(old) = copy.symlink_metadata() else { return Ok(()) };
    if !old.is_dir() {
        fs::remove_file(copy)
    } else if crate::sandbox::hides_lower(source) {
        crate::util::disk::remove_folder(copy)
    } else {
        Ok(())
    }
}
