//! Puts merged files in place, each in one step and never through a link.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::files;
use super::git::Difference;

/// A file is written under this name and then renamed. The name is fixed, so that one left by a
/// killed merge is used up by the next.
pub const DRAFT: &str = ".deputize-merge";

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

/// Makes one path under `root` what it is under `staged`.
pub fn step(root: &Path, staged: &Path, step: &Difference) -> Result<()> {
    let done = match step.after {
        Some(_) => write(root, &step.path, &staged.join(&step.path)),
        None => remove(root, &step.path),
    };
    done.with_context(|| format!("cannot change {}; mend that and merge again", step.name()))
}

/// Opens the folder that holds `path`, name by name, and refuses links on the way.
fn enter<'a>(root: &Path, path: &'a Path, create: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut names = path.iter();
    let last = names.next_back().ok_or(Errno::INVAL)?;
    let mut folder = fs::open(root, flags, Mode::empty())?;
    for name in names {
        if create {
            // If it matters that this failed, opening fails too.
            let _ = fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777));
        }
        folder = fs::openat(&folder, name, flags, Mode::empty())?;
    }
    Ok((folder, last))
}

fn write(root: &Path, path: &Path, source: &Path) -> io::Result<()> {
    let (folder, name) = enter(root, path, true)?;
    let old = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let old = old.map(|it| (FileType::from_raw_mode(it.st_mode), Mode::from_raw_mode(it.st_mode)));
    let _ = fs::unlinkat(&folder, DRAFT, AtFlags::empty());
    let new = source.symlink_metadata()?;
    if new.is_symlink() {
        fs::symlinkat(source.read_link()?, &folder, DRAFT)?;
    } else {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut draft = File::from(fs::openat(&folder, DRAFT, flags, Mode::RUSR | Mode::WUSR)?);
        io::copy(&mut File::open(source)?, &mut draft)?;
        let mode = new.permissions().mode();
        match old {
            Some((FileType::RegularFile, old)) => fs::fchmod(&draft, kept(old, mode & 0o100 != 0))?,
            _ => draft.set_permissions(Permissions::from_mode(mode))?,
        }
        draft.sync_all()?;
    }
    if matches!(old, Some((FileType::Directory, _))) {
        remove_empty(root, path)?;
    }
    fs::renameat(&folder, DRAFT, &folder, name)?;
    Ok(fs::fsync(&folder)?)
}

/// Git knows only whether a file can be run, so the rest of its permissions stay.
fn kept(old: Mode, executable: bool) -> Mode {
    match (old.contains(Mode::XUSR), executable) {
        (false, true) => old | Mode::from_raw_mode((old.as_raw_mode() & 0o444) >> 2),
        (true, false) => old - (Mode::XUSR | Mode::XGRP | Mode::XOTH),
        _ => old,
    }
}

fn unlink(root: &Path, path: &Path, flags: AtFlags) -> io::Result<()> {
    let (folder, name) = enter(root, path, false)?;
    Ok(fs::unlinkat(&folder, name, flags)?)
}

/// Removes a folder that holds only empty folders.
fn remove_empty(root: &Path, path: &Path) -> io::Result<()> {
    if files::is_folder(root, path) {
        for entry in root.join(path).read_dir()? {
            remove_empty(root, &path.join(entry?.file_name()))?;
        }
    }
    unlink(root, path, AtFlags::REMOVEDIR)
}

fn remove(root: &Path, path: &Path) -> io::Result<()> {
    match unlink(root, path, AtFlags::empty()) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    // Like git, leave no empty folder behind.
    let _ = path.ancestors().skip(1).try_for_each(|it| unlink(root, it, AtFlags::REMOVEDIR));
    Ok(())
}
