//! A file's next content, written beside it, which then takes its place in one step.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};

use super::files::content;

/// Dropping it leaves the file as it is.
pub struct Staged {
    real: PathBuf,
    folder: OwnedFd,
    name: OsString,
    /// `None` if the file is to be deleted.
    draft: Option<String>,
}

impl Staged {
    /// Prepares `text` for the file at `real`, with the mode and owner in `like`. No
    /// link is followed on the way.
    pub fn new(real: &Path, like: Option<&Metadata>, text: Option<&str>) -> io::Result<Self> {
        let (folder, name) =
            real.parent().zip(real.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        if real.symlink_metadata().is_ok_and(|about| about.permissions().readonly()) {
            return Err(io::Error::other("the file is read-only"));
        }
        let folder = open_folder(folder)?;
        let mut staged = Self { real: real.to_owned(), folder, name: name.to_owned(), draft: None };
        let Some(text) = text else { return Ok(staged) };

        let draft = staged.draft.insert(format!(".deputize-{}", uuid::Uuid::new_v4().simple()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(0o666);
        let mut file = File::from(fs::openat(&staged.folder, draft.as_str(), flags, mode)?);
        if let Some(old) = like {
            // Only root can give a file away, and only root's would end up with another owner.
            let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
            file.set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        Ok(staged)
    }

    /// Replaces the file, if it still holds `before`.
    pub fn commit(self, before: Option<&str>) -> io::Result<()> {
        // The sync is slow enough for a save to fall into it.
        if content(&self.real)?.as_deref() != before.map(str::as_bytes) {
            return Err(io::Error::other("it has just changed; read it again"));
        }
        match &self.draft {
            Some(draft) => fs::renameat(&self.folder, draft, &self.folder, &self.name)?,
            None => fs::unlinkat(&self.folder, &self.name, AtFlags::empty())?,
        }
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(draft) = &self.draft {
            // After a commit it is not there.
            let _ = fs::unlinkat(&self.folder, draft, AtFlags::empty());
        }
    }
}

/// Opens an absolute folder one step at a time, making what is missing.
fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlags::RDONLY;
    let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = fs::open("/", flags, Mode::empty())?;
    for name in
        path.components().filter(|part| *part != Component::RootDir).map(Component::as_os_str)
    {
        folder = match fs::openat(&folder, name, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => {
                fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777))?;
                fs::openat(&folder, name, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok(folder)
}
