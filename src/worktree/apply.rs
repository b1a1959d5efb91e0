//! Puts merged files in place: each in one step, never through a link, and never over a save that
//! the merge has not read.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Mode;

use super::files;
use super::git::Difference;
use crate::util::disk::swap::{self, Content, Place, Swap, Version};

/// Whether `path` is a file that a merge or a check keeps for a while, and so nobody's work.
pub fn is_temporary(path: &Path) -> bool {
    swap::is_temporary(path) || crate::baseline::is_copy(path)
}

/// The paths that cannot be written without destroying something that the merge has not read.
pub fn blocked(root: &Path, steps: &[Difference]) -> Vec<String> {
    let removed = steps.iter().filter(|step| step.after.is_none());
    let removed: HashSet<PathBuf> = removed.map(|step| root.join(&step.path)).collect();
    let is_blocked = |step: &&Difference| {
        let above = step.path.ancestors().skip(1).any(|folder| {
            let found = files::inspect(root, folder);
            found.is_some_and(|it| !it.is_dir()) && !removed.contains(&root.join(folder))
        });
        let is_foreign = files::inspect(root, &step.path).is_some()
            && !files::is_storable(root, &step.path)
            && !empties(&root.join(&step.path), &removed);
        step.after.is_some() && (above || is_foreign)
    };
    steps.iter().filter(is_blocked).map(Difference::name).collect()
}

/// Whether `path` is to be removed, or is a folder with nothing but such paths and folders.
fn empties(path: &Path, removed: &HashSet<PathBuf>) -> bool {
    let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let all = |mut entries: std::fs::ReadDir| {
        entries.all(|entry| entry.is_ok_and(|entry| empties(&entry.path(), removed)))
    };
    removed.contains(path) || (is_folder && path.read_dir().is_ok_and(all))
}

/// Removals go last, so that a renamed file is never missing, unless they make room for a file.
pub fn ordered(mut steps: Vec<Difference>) -> Vec<Difference> {
    // Some file systems ignore case.
    let folded = |step: &Difference| PathBuf::from(step.name().to_lowercase());
    let written: HashSet<PathBuf> =
        steps.iter().filter(|step| step.after.is_some()).map(folded).collect();
    let needed: HashSet<&Path> = written.iter().flat_map(|path| path.ancestors()).collect();
    steps.sort_by_cached_key(|step| {
        let path = folded(step);
        match step.after {
            Some(_) => 1,
            None if needed.contains(&*path) || path.ancestors().any(|it| written.contains(it)) => 0,
            None => 2,
        }
    });
    steps
}

/// The version of the file or link at `path` under `root`, if there is one that can be read.
pub fn version(root: &Path, path: &Path) -> Option<Version> {
    if !files::is_storable(root, path) {
        return None;
    }
    Place::open(root, path, false).ok()?.version().ok()?
}

/// Makes one path under `root` what it is under `staged`, provided that it still is as `seen`.
pub fn step(root: &Path, staged: &Path, step: &Difference, seen: Option<&Version>) -> Result<Swap> {
    let done = match step.after {
        Some(_) => write(root, &step.path, &staged.join(&step.path), seen),
        None => remove(root, &step.path, seen),
    };
    use io::ErrorKind::{DirectoryNotEmpty, NotADirectory, NotFound};
    match done {
        // The folders on its way have changed.
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | DirectoryNotEmpty) => {
            Ok(Swap::Changed)
        }
        _ => {
            done.with_context(|| format!("cannot change {}; fix that and merge again", step.name()))
        }
    }
}

/// Finishes whichever of `steps` a kill cut short.
pub fn recover(root: &Path, steps: &[Difference]) -> Result<()> {
    let mut folders: BTreeMap<Option<&Path>, Vec<&Path>> = BTreeMap::new();
    for step in steps {
        folders.entry(step.path.parent()).or_default().push(&step.path);
    }
    let recovered = folders.values().try_for_each(|paths| swap::recover(root, paths));
    recovered.context("an earlier merge was killed at a file")
}

fn write(root: &Path, path: &Path, source: &Path, seen: Option<&Version>) -> io::Result<Swap> {
    if files::is_folder(root, path) {
        remove_empty(root, path)?;
    }
    let place = Place::open(root, path, true)?;
    if source.is_symlink() {
        return place.swap(seen, Content::Link(&source.read_link()?));
    }
    let mut source = File::open(source)?;
    let new = Mode::from_raw_mode(rustix::fs::fstat(&source)?.st_mode);
    let mode = place.mode().map_or(new, |old| kept(old, new.contains(Mode::XUSR)));
    place.swap(seen, Content::File(&mut source, mode))
}

/// Git knows only whether a file can be run, so the rest of its permissions stay.
fn kept(old: Mode, executable: bool) -> Mode {
    match (old.contains(Mode::XUSR), executable) {
        (false, true) => old | Mode::from_raw_mode((old.as_raw_mode() & 0o444) >> 2),
        (true, false) => old - (Mode::XUSR | Mode::XGRP | Mode::XOTH),
        _ => old,
    }
}

/// Removes a folder that holds only empty folders.
fn remove_empty(root: &Path, path: &Path) -> io::Result<()> {
    if files::is_folder(root, path) {
        for entry in root.join(path).read_dir()? {
            remove_empty(root, &path.join(entry?.file_name()))?;
        }
    }
    Place::open(root, path, false)?.remove_folder()
}

fn remove(root: &Path, path: &Path, seen: Option<&Version>) -> io::Result<Swap> {
    let swapped = Place::open(root, path, false)?.swap(seen, Content::Nothing)?;
    // Like git, leave no empty folder behind.
    let _ =
        path.ancestors().skip(1).try_for_each(|it| Place::open(root, it, false)?.remove_folder());
    Ok(swapped)
}
