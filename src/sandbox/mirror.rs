//! A worktree in the place of the checkout that it was made from.
//!
//! Virtual environments, build caches and scripts remember the checkout's path. With mounts, the
//! worktree is shown there. Without them, the checkout cannot be read at all.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use crate::util::disk::children;
use crate::util::path::rebase_in;

#[derive(Clone, Debug)]
pub struct Mirror {
    pub worktree: PathBuf,
    pub checkout: PathBuf,
    /// A folder of links to what the worktree borrows, such as the repository. That is often in the
    /// checkout, and the links lead there even when it is covered.
    pub links: PathBuf,
}

impl Mirror {
    /// False if the mount would cover the worktree itself.
    pub fn can_be_mounted(&self) -> bool {
        !self.worktree.starts_with(&self.checkout) && self.checkout.is_dir()
    }

    /// Each link, and where it leads.
    pub fn links(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        children(&self.links).filter_map(|link| Some((link.clone(), link.read_link().ok()?)))
    }

    /// The variables that name the checkout, such as an active virtual environment's, with the
    /// worktree in its place.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        std::env::vars_os().filter_map(|(name, value)| {
            let moved = rebase_in(value.as_bytes(), &self.checkout, &self.worktree);
            (moved != value.as_bytes() && name != "HOME").then(|| (name, OsString::from_vec(moved)))
        })
    }
}
