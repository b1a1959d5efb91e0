//! File operations on folders that an agent has written to, where any name may be a link.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};

use crate::disk::remove_folder;

/// What is at `path` under `root`, unless the way there leads through a link.
pub fn inspect(root: &Path, path: &Path) -> Option<Metadata> {
    let is_folder = |folder| root.join(folder).symlink_metadata().is_ok_and(|it| it.is_dir());
    let direct = path.ancestors().skip(1).all(is_folder);
    direct.then(|| root.join(path).symlink_metadata().ok())?
}

/// Whether `path` under `root` is something that git can store: a file or a link.
pub fn is_storable(root: &Path, path: &Path) -> bool {
    inspect(root, path).is_some_and(|found| found.is_file() || found.is_symlink())
}

/// Whether `path` under `root` is a real folder.
pub fn is_folder(root: &Path, path: &Path) -> bool {
    inspect(root, path).is_some_and(|found| found.is_dir())
}

/// Makes the folder `path` under `root`, and says whether it is a real one now.
pub fn make_folder(root: &Path, path: &Path) -> bool {
    let mut folder = root.to_owned();
    path.components().all(|name| {
        folder.push(name);
        fs::create_dir(&folder).is_ok() || folder.symlink_metadata().is_ok_and(|it| it.is_dir())
    })
}

/// The start of a text file. A link or a pipe in its place gives nothing.
pub fn read_plain(path: &Path, limit: u64) -> Option<String> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Copies an index with its time, by which git knows which entries it cannot take on trust.
pub fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let mut source = match File::open(from) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened.with_context(|| format!("cannot read {}", from.display()))?,
    };
    let mut copy = File::create(to)?;
    io::copy(&mut source, &mut copy)?;
    Ok(copy.set_modified(source.metadata()?.modified()?)?)
}

/// Copies a file, link or folder, less any `.git`. Links are copied and not followed.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let failed = || format!("cannot copy {}", from.display());
    let found = from.symlink_metadata().with_context(failed)?;
    if found.is_symlink() {
        symlink(from.read_link()?, to).with_context(failed)?;
    } else if found.is_file() {
        fs::copy(from, to).with_context(failed)?;
        // Build tools compare times; one that cannot be kept only costs a rebuild.
        let _ = File::open(to).and_then(|copy| copy.set_modified(found.modified()?));
    } else if found.is_dir() {
        fs::create_dir_all(to).with_context(failed)?;
        for entry in from.read_dir().with_context(failed)? {
            let name = entry?.file_name();
            if name != ".git" {
                copy(&from.join(&name), &to.join(&name))?;
            }
        }
    }
    Ok(())
}

/// Gives the owner access to all under `root`, and returns what git must not meet there:
/// anything named `.git`, and pipes and sockets.
pub fn open_up(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut pending, mut hazards) = (vec![root.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        let failed = || format!("cannot read {}", path.display());
        let found = path.symlink_metadata().with_context(failed)?;
        let (mode, needed) =
            (found.permissions().mode(), if found.is_dir() { 0o700 } else { 0o400 });
        if mode & needed != needed && !found.is_symlink() {
            fs::set_permissions(&path, Permissions::from_mode(mode | needed))?;
        }
        if found.is_dir() {
            for entry in path.read_dir().with_context(failed)? {
                pending.push(entry?.path());
            }
        }
        let is_special = !(found.is_dir() || found.is_file() || found.is_symlink());
        if is_special || path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git")) {
            hazards.push(path);
        }
    }
    // The deepest first, so that each is still there when its turn comes.
    hazards.reverse();
    Ok(hazards)
}

pub fn remove(folder: &Path) -> Result<()> {
    remove_folder(folder).with_context(|| format!("cannot remove {}", folder.display()))
}
