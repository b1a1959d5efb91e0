//! Replaces a file only if it is still the version that was read, though others may write to it.
//!
//! No system call compares and swaps. So the new file and the old trade places in one step, the
//! old one is looked at afterwards, and they trade back if it had changed. Meanwhile it has a name
//! that says which two versions may be thrown away, and [`recover`] goes by that after a kill.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use crate::util::text::{hash, hex};

/// A new file is written under this name. One that a kill left is used up by the next.
const DRAFT: &str = ".deputize-merge";
const ASIDE: &str = ".deputize-swap";
/// How long a program that has the file open for writing is given to close it.
const PAUSES: [Duration; 40] = [Duration::from_millis(5); 40];

/// Stands for what a name holds: its content, its mode and when it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(String);

/// What a name is to hold.
pub enum Content<'a> {
    Nothing,
    Link(&'a Path),
    File(&'a mut dyn Read, Mode),
}

/// How a swap ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Swap {
    /// The name holds this now.
    Done(Option<Version>),
    /// Someone else has written to it, or is writing. It is as they left it.
    Changed,
}

/// A name in an open folder.
pub struct Place {
    folder: OwnedFd,
    name: OsString,
}

impl Place {
    /// `path` under `root`, reached through no link. With `create`, missing folders are made.
    pub fn open(root: &Path, path: &Path, create: bool) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut names = path.iter();
        let name = names.next_back().ok_or(Errno::INVAL)?.to_owned();
        let mut folder = fs::open(root, flags, Mode::empty())?;
        for name in names {
            if create {
                // If it matters that this failed, opening fails too.
                let _ = fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777));
            }
            folder = fs::openat(&folder, name, flags, Mode::empty())?;
        }
        Ok(Self { folder, name })
    }

    /// The same, for an absolute path with no link in it.
    pub fn of(real: &Path) -> io::Result<Self> {
        let (folder, name) = real.parent().zip(real.file_name()).ok_or(Errno::INVAL)?;
        Self::open(folder, name.as_ref(), false)
    }

    /// What it holds now, if anything.
    pub fn version(&self) -> io::Result<Option<Version>> {
        self.version_of(&self.name)
    }

    /// Its permissions, if it is a plain file.
    pub fn mode(&self) -> Option<Mode> {
        let found = fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let is_file = FileType::from_raw_mode(found.st_mode) == FileType::RegularFile;
        is_file.then(|| Mode::from_raw_mode(found.st_mode))
    }

    /// Removes it, if it is an empty folder.
    pub fn remove_folder(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, &self.name, AtFlags::REMOVEDIR)?)
    }

    /// Removes it, if it is a file or a link.
    pub fn remove(&self) {
        self.unlink(&self.name);
    }

    /// Makes it a new file. Nothing may have its name.
    pub fn create(&self, content: &[u8], mode: Mode) -> io::Result<()> {
        self.new_file(&self.name, mode)?.write_all(content)
    }

    /// Gives it the `new` content, provided that it holds the `old`.
    pub fn swap(&self, old: Option<&Version>, new: Content<'_>) -> io::Result<Swap> {
        let swapped = self.draft(new).and_then(|new| match old {
            Some(old) => self.replace(old, new),
            None if new.is_none() => Ok(Swap::Done(None)),
            None => match self.move_if_free(DRAFT.as_ref(), &self.name) {
                Ok(()) => Ok(fs::fsync(&self.folder).map(|()| Swap::Done(new))?),
                Err(Errno::EXIST) => Ok(Swap::Changed),
                Err(error) => Err(error.into()),
            },
        });
        self.unlink(DRAFT.as_ref());
        swapped
    }

    fn new_file(&self, name: &OsStr, mode: Mode) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&self.folder, name, flags, Mode::RUSR | Mode::WUSR)?;
        fs::fchmod(&file, mode)?;
        Ok(file.into())
    }

    fn draft(&self, content: Content<'_>) -> io::Result<Option<Version>> {
        self.unlink(DRAFT.as_ref());
        match content {
            Content::Nothing => {}
            Content::Link(target) => fs::symlinkat(target, &self.folder, DRAFT)?,
            Content::File(source, mode) => {
                let mut draft = self.new_file(DRAFT.as_ref(), mode)?;
                if let Ok(old) = fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
                    // Only root can give a file away, and only root's would change its owner.
                    let _ = std::os::unix::fs::fchown(&draft, Some(old.st_uid), Some(old.st_gid));
                }
                io::copy(source, &mut draft)?;
                draft.sync_all()?;
            }
        }
        self.version_of(DRAFT.as_ref())
    }

    fn replace(&self, old: &Version, new: Option<Version>) -> io::Result<Swap> {
        let folder = &self.folder;
        let name = &*self.name;
        let watch = Watch::on(self.read(name).ok());
        if watch.sees_writer() || self.version()?.as_ref() != Some(old) {
            return Ok(Swap::Changed);
        }
        let new_name = new.as_ref().map_or("", |new| &new.0);
        let aside = OsString::from(format!("{}{}-{new_name}", aside_prefix(name), old.0));
        let moved = match new {
            Some(_) => {
                fs::renameat(folder, DRAFT, folder, &aside)?;
                self.exchange(&aside).inspect_err(|_| self.unlink(&aside))
            }
            None => fs::renameat(folder, name, folder, &aside),
        };
        match moved {
            Err(Errno::NOENT) => return Ok(Swap::Changed),
            moved => moved?,
        }
        let is_intact = || -> io::Result<bool> {
            let displaced = self.version_of(&aside)?;
            Ok(displaced.is_none_or(|it| it == *old) && !watch.sees_writer())
        };
        if is_intact()? {
            fs::fsync(folder)?;
            // This look is for a writer that had found the old file and not yet opened it.
            if is_intact()? {
                self.unlink(&aside);
                return Ok(Swap::Done(new));
            }
        }
        self.put_back(&aside, new.as_ref())?;
        Ok(Swap::Changed)
    }

    /// Returns what was moved `aside` to its name, in place of `ours`. If both have been written
    /// to, both are kept.
    fn put_back(&self, aside: &OsStr, ours: Option<&Version>) -> io::Result<()> {
        match self.move_if_free(aside, &self.name) {
            Err(Errno::EXIST) => {}
            moved => return Ok(moved?),
        }
        let watch = Watch::on(self.read(&self.name).ok());
        if !watch.sees_writer() && self.version()?.as_ref() == ours {
            self.exchange(aside)?;
            let displaced = self.version_of(aside)?;
            if displaced.is_none() || (displaced.as_ref() == ours && !watch.sees_writer()) {
                self.unlink(aside);
                return Ok(());
            }
        }
        let copy = format!("{}.saved-{:.8}", self.name.display(), uuid::Uuid::new_v4().to_string());
        fs::renameat(&self.folder, aside, &self.folder, &copy)?;
        Err(io::Error::other(format!(
            "it was saved both before and after it was replaced, and the other version is {copy}"
        )))
    }

    /// Has `other` and the file trade names.
    fn exchange(&self, other: &OsStr) -> Result<(), Errno> {
        let folder = &self.folder;
        let name = &*self.name;
        match fs::renameat_with(folder, other, folder, name, RenameFlags::EXCHANGE) {
            Err(error) if is_unsupported(error) => {}
            exchanged => return exchanged,
        }
        // A second name keeps the old file, where there can be one.
        let linked = fs::linkat(folder, name, folder, DRAFT, AtFlags::empty());
        if linked == Err(Errno::NOENT) {
            return linked;
        }
        fs::renameat(folder, other, folder, name)?;
        if linked.is_ok() { fs::renameat(folder, DRAFT, folder, other) } else { Ok(()) }
    }

    fn move_if_free(&self, from: &OsStr, to: &OsStr) -> Result<(), Errno> {
        let folder = &self.folder;
        match fs::renameat_with(folder, from, folder, to, RenameFlags::NOREPLACE) {
            Err(error) if is_unsupported(error) => {}
            moved => return moved,
        }
        match fs::linkat(folder, from, folder, to, AtFlags::empty()) {
            Ok(()) => fs::unlinkat(folder, from, AtFlags::empty()),
            Err(_) if fs::statat(folder, to, AtFlags::SYMLINK_NOFOLLOW).is_ok() => {
                Err(Errno::EXIST)
            }
            Err(_) => fs::renameat(folder, from, folder, to),
        }
    }

    fn unlink(&self, name: &OsStr) {
        // It is often not there.
        let _ = fs::unlinkat(&self.folder, name, AtFlags::empty());
    }

    fn read(&self, name: &OsStr) -> Result<File, Errno> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        fs::openat(&self.folder, name, flags, Mode::empty()).map(File::from)
    }

    fn version_of(&self, name: &OsStr) -> io::Result<Option<Version>> {
        let mut hasher = Sha256::new();
        match self.read(name) {
            Err(Errno::NOENT) => return Ok(None),
            Err(error) => {
                let target = fs::readlinkat(&self.folder, name, Vec::new()).map_err(|_| error)?;
                hasher.update(target.as_bytes());
            }
            Ok(mut file) => {
                let about = file.metadata()?;
                hasher.update(format!("\0{} {:?}\0", about.mode(), about.modified()?));
                let mut buffer = [0; 16 << 10];
                while about.is_file()
                    && let count @ 1.. = file.read(&mut buffer)?
                {
                    hasher.update(&buffer[..count]);
                }
            }
        }
        Ok(Some(Version(hex(&hasher.finalize()[..10]))))
    }
}

/// Finishes the swaps that a kill interrupted, of these files of one folder under `root`.
pub fn recover(root: &Path, paths: &[&Path]) -> io::Result<()> {
    let Some(Ok(first)) = paths.first().map(|path| Place::open(root, path, false)) else {
        return Ok(());
    };
    first.unlink(DRAFT.as_ref());
    for entry in Dir::read_from(&first.folder)? {
        let entry = entry?;
        let aside = entry.file_name().to_string_lossy();
        if !aside.starts_with(ASIDE) {
            continue;
        }
        for path in paths {
            let prefix = aside_prefix(path.file_name().unwrap_or_default());
            let versions = aside.strip_prefix(&prefix).and_then(|rest| rest.split_once('-'));
            let Some((old, new)) = versions else { continue };
            let place = Place::open(root, path, false)?;
            let aside = OsStr::new(&*aside);
            let is_known = place.version_of(aside)?.is_none_or(|it| it.0 == old || it.0 == new);
            if is_known && !Watch::on(place.read(aside).ok()).sees_writer() {
                place.unlink(aside);
            } else {
                place.put_back(aside, Some(&Version(new.into())))?;
            }
        }
    }
    Ok(())
}

/// Whether `path` is a file that a swap keeps for a moment.
pub fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name == DRAFT.as_bytes() || name.starts_with(ASIDE.as_bytes())
}

fn aside_prefix(name: &OsStr) -> String {
    format!("{ASIDE}-{:.12}-", hash(name.as_bytes()))
}

fn is_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&error)
}

/// Tells whether a program has a file open for writing, and holds up one that tries to open it.
/// What it writes would go to the old file, wherever that has been moved.
enum Watch {
    Leased(File),
    Busy,
    /// Only Linux can tell, and only the file's owner.
    Blind,
}

impl Watch {
    fn on(file: Option<File>) -> Self {
        let Some(file) = file else { return Self::Blind };
        for pause in PAUSES {
            match lease::take(&file) {
                Ok(()) => return Self::Leased(file),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(pause)
                }
                Err(_) => return Self::Blind,
            }
        }
        Self::Busy
    }

    fn sees_writer(&self) -> bool {
        match self {
            Self::Leased(file) => lease::is_wanted(file),
            Self::Busy => true,
            Self::Blind => false,
        }
    }
}

#[cfg(target_os = "linux")]
mod lease {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;

    use libc::c_int;

    const F_SETSIG: c_int = 10;

    fn fcntl(file: &File, command: c_int, argument: c_int) -> io::Result<c_int> {
        // SAFETY: the file is open, and these commands take a number.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
            -1 => Err(io::Error::last_os_error()),
            answer => Ok(answer),
        }
    }

    pub fn take(file: &File) -> io::Result<()> {
        // A writer is announced by a signal. The usual one would end this process.
        fcntl(file, F_SETSIG, libc::SIGURG)?;
        fcntl(file, libc::F_SETLEASE, libc::F_RDLCK).map(drop)
    }

    pub fn is_wanted(file: &File) -> bool {
        fcntl(file, libc::F_GETLEASE, 0).is_ok_and(|lease| lease != libc::F_RDLCK)
    }
}

#[cfg(not(target_os = "linux"))]
mod lease {
    use std::fs::File;
    use std::io;

    pub fn take(_: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_wanted(_: &File) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A folder with the file `a`, and the version that it has.
    fn start() -> (tempfile::TempDir, Place, Version) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a"), "old").unwrap();
        let place = Place::open(folder.path(), "a".as_ref(), false).unwrap();
        let old = place.version().unwrap().unwrap();
        (folder, place, old)
    }

    fn contents(folder: &Path) -> Vec<String> {
        let mut paths: Vec<_> = crate::util::disk::children(folder).collect();
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_that_is_open_for_writing_is_not_replaced() {
        let (folder, place, old) = start();
        let mut writer = File::options().append(true).open(folder.path().join("a")).unwrap();
        assert_eq!(place.swap(Some(&old), Content::Nothing).unwrap(), Swap::Changed);
        writer.write_all(b" and more").unwrap();
        assert_eq!(contents(folder.path()), ["old and more"]);
    }

    #[test]
    fn a_save_that_a_killed_swap_had_displaced_is_put_back() {
        for (before, after, expected) in [
            (None, None, &["new"][..]),
            (Some("saved"), None, &["saved"]),
            (Some("saved"), Some("again"), &["again", "saved"]),
        ] {
            let (folder, place, old) = start();
            let save = |text| fs::write(folder.path().join("a"), text).unwrap();
            let new = place.draft(Content::File(&mut &b"new"[..], Mode::RWXU)).unwrap().unwrap();
            let aside = format!("{}{}-{}", aside_prefix("a".as_ref()), old.0, new.0);
            fs::rename(folder.path().join(DRAFT), folder.path().join(&aside)).unwrap();
            before.map(save);
            place.exchange(aside.as_ref()).unwrap();
            after.map(save);

            let recovered = recover(folder.path(), &["a".as_ref()]);

            assert_eq!(contents(folder.path()), expected);
            assert_eq!(recovered.is_err(), after.is_some());
        }
    }
}
