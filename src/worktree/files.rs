//! File operations on folders that an agent has written to, where any name may be a link.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};

use crate::util::disk::remove_folder;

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

/// Opens a file to read. A link in its place gives nothing, and a pipe does not block.
pub fn open_plain(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}

/// The start of a text file.
pub fn read_plain(path: &Path, limit: u64) -> Option<String> {
    let mut bytes = Vec::new();
    open_plain(path)?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// `path` under `root` and all in it, less any `.git` and what is not `wanted`. A folder comes
/// before what it holds, and no link is followed.
pub fn walk(
    root: &Path,
    path: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let mut pending = Vec::from_iter(inspect(root, path).map(|found| (path.to_owned(), found)));
    std::iter::from_fn(move || {
        let (path, found) = pending.pop()?;
        if found.is_dir() {
            for entry in root.join(&path).read_dir().into_iter().flatten().flatten() {
                let inner = path.join(entry.file_name());
                if !entry.file_name().eq_ignore_ascii_case(".git") && wanted(&inner) {
                    pending.extend(entry.metadata().ok().map(|found| (inner, found)));
                }
            }
        }
        Some((path, found))
    })
}

/// Whether `path` is the same file or link under both roots, or is one under neither.
pub fn is_same(left: &Path, right: &Path, path: &Path) -> bool {
    let facts = |root: &Path| {
        let found = inspect(root, path).filter(|it| it.is_file() || it.is_symlink())?;
        Some((found.len(), found.permissions().mode() & 0o100, root.join(path).read_link().ok()))
    };
    let content = |root: &Path| {
        let mut bytes = Vec::new();
        open_plain(&root.join(path))?.read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let one = facts(left);
    let other = facts(right);
    one == other && (one.is_none() || content(left) == content(right))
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

/// Makes `path` under `to` the file or link that it is under `from`, or absent if it is none there.
pub fn copy(from: &Path, to: &Path, path: &Path) -> Result<()> {
    let source = from.join(path);
    let copy = to.join(path);
    if is_storable(to, path) {
        fs::remove_file(&copy)?;
    }
    let Some(found) = inspect(from, path).filter(|it| it.is_file() || it.is_symlink()) else {
        return Ok(());
    };
    fs::create_dir_all(to)?;
    if !make_folder(to, path.parent().unwrap_or(path)) {
        return Ok(());
    }
    let copied = match source.read_link() {
        Ok(target) => symlink(target, &copy),
        Err(_) => copy_file(&source, &copy, &found),
    };
    or_unavailable(copied).with_context(|| format!("cannot copy {}", source.display()))
}

pub fn copy_file(from: &Path, to: &Path, found: &Metadata) -> io::Result<()> {
    fs::copy(from, to)?;
    // Build tools compare times; one that cannot be kept only costs a rebuild.
    let _ = File::open(to).and_then(|copy| copy.set_modified(found.modified()?));
    Ok(())
}

/// Passes over a file that has gone since it was listed, or that is another user's.
pub fn or_unavailable(copied: io::Result<()>) -> io::Result<()> {
    match copied.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => Ok(()),
        _ => copied,
    }
}

/// Gives the owner access to all under `root`, and returns what git must not meet there:
/// anything named `.git`, and pipes and sockets.
pub fn open_up(root: &Path) -> Result<Vec<PathBuf>> {
    let mut pending = vec![root.to_owned()];
    let mut hazards = Vec::new();
    while let Some(path) = pending.pop() {
        let failed = || format!("cannot read {}", path.display());
        let found = path.symlink_metadata().with_context(failed)?;
        let mode = found.permissions().mode();
        let needed = if found.is_dir() { 0o700 } else { 0o400 };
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
