//! The file calls that mounts and Landlock rules cannot judge alone.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use libc::*;
use rustix::fs::{
    self, Access, AtFlags, FileType, Mode, OFlags, RenameFlags, Timespec, Timestamps,
};
use rustix::io::{Errno, Result};

use super::{Answer, Caller, Plan, errno, open_real, path_of};
use crate::sandbox::policy::within;

/// The flags of an `open` that can change a file.
pub const WRITING: c_int = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
const SYS_FCHMODAT2: c_long = 452;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Opens a file; `flags` is the index of that argument.
    Open { flags: usize },
    /// Makes, moves or removes a name, or empties a file.
    Entry,
    /// Sets a mode, an owner or times, which Landlock does not restrict.
    Metadata,
    /// Asks whether a file may be written, which a read-only mount would deny.
    Probe { mode: usize },
}

pub const CALLS: &[(c_long, Kind)] = &[
    (SYS_openat, Kind::Open { flags: 2 }),
    (SYS_mkdirat, Kind::Entry),
    (SYS_mknodat, Kind::Entry),
    (SYS_unlinkat, Kind::Entry),
    (SYS_RENAMEAT, Kind::Entry),
    (SYS_renameat2, Kind::Entry),
    (SYS_linkat, Kind::Entry),
    (SYS_symlinkat, Kind::Entry),
    (SYS_truncate, Kind::Entry),
    (SYS_fchmod, Kind::Metadata),
    (SYS_fchmodat, Kind::Metadata),
    (SYS_FCHMODAT2, Kind::Metadata),
    (SYS_fchown, Kind::Metadata),
    (SYS_fchownat, Kind::Metadata),
    (SYS_utimensat, Kind::Metadata),
    (SYS_faccessat, Kind::Probe { mode: 2 }),
    (SYS_faccessat2, Kind::Probe { mode: 2 }),
];
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The older forms, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
pub const OLDER_CALLS: &[(c_long, Kind)] = &[
    (SYS_open, Kind::Open { flags: 1 }),
    (SYS_creat, Kind::Entry),
    (SYS_mkdir, Kind::Entry),
    (SYS_mknod, Kind::Entry),
    (SYS_unlink, Kind::Entry),
    (SYS_rmdir, Kind::Entry),
    (SYS_rename, Kind::Entry),
    (SYS_link, Kind::Entry),
    (SYS_symlink, Kind::Entry),
    (SYS_chmod, Kind::Metadata),
    (SYS_chown, Kind::Metadata),
    (SYS_lchown, Kind::Metadata),
    (SYS_utime, Kind::Metadata),
    (SYS_utimes, Kind::Metadata),
    (SYS_futimesat, Kind::Metadata),
    (SYS_access, Kind::Probe { mode: 1 }),
];
#[cfg(not(target_arch = "x86_64"))]
pub const OLDER_CALLS: &[(c_long, Kind)] = &[];

/// A path in a call: the open folder that it starts from, and the index of its argument.
type Named = (c_int, usize);

struct Call<'a> {
    plan: &'a Plan,
    caller: &'a Caller,
}

#[allow(non_upper_case_globals)]
pub(super) fn answer(plan: &Plan, caller: &Caller) -> Result<Answer> {
    let call = Call { plan, caller };
    let int = |argument| caller.int(argument);
    let at = |folder: usize| (int(folder), folder + 1);
    match caller.number {
        SYS_openat => call.open(at(0), int(2), int(3)),
        SYS_mkdirat => call.make_folder(at(0), int(2)),
        SYS_mknodat => call.make_pipe(at(0), int(2)),
        SYS_unlinkat => call.remove(at(0), int(2)),
        SYS_RENAMEAT => call.rename(at(0), at(2), 0),
        SYS_renameat2 => call.rename(at(0), at(2), int(4)),
        SYS_linkat => call.link(at(0), at(2), int(4)),
        SYS_symlinkat => call.symlink(at(1)),
        SYS_truncate => call.truncate(),
        SYS_fchmod => call.chmod(call.opened(), int(1)),
        SYS_fchmodat => call.chmod(call.named(at(0), 0), int(2)),
        SYS_FCHMODAT2 => call.chmod(call.named(at(0), int(3)), int(2)),
        SYS_fchown => call.chown(call.opened(), 1),
        SYS_fchownat => call.chown(call.named(at(0), int(4)), 2),
        SYS_utimensat if caller.arguments[1] == 0 => call.set_times(call.opened(), 2, Some(1)),
        SYS_utimensat => call.set_times(call.named(at(0), int(3)), 2, Some(1)),
        SYS_faccessat | SYS_faccessat2 => call.probe(at(0), int(2)),
        _ => call.older(),
    }
}

impl Call<'_> {
    #[cfg(target_arch = "x86_64")]
    #[allow(non_upper_case_globals)]
    fn older(&self) -> Result<Answer> {
        let first = (AT_FDCWD, 0);
        let second = (AT_FDCWD, 1);
        let int = |argument| self.caller.int(argument);
        match self.caller.number {
            SYS_open => self.open(first, int(1), int(2)),
            SYS_creat => self.open(first, O_WRONLY | O_CREAT | O_TRUNC, int(1)),
            SYS_mkdir => self.make_folder(first, int(1)),
            SYS_mknod => self.make_pipe(first, int(1)),
            SYS_unlink => self.remove(first, 0),
            SYS_rmdir => self.remove(first, AT_REMOVEDIR),
            SYS_rename => self.rename(first, second, 0),
            SYS_link => self.link(first, second, 0),
            SYS_symlink => self.symlink(second),
            SYS_chmod => self.chmod(self.named(first, 0), int(1)),
            SYS_chown => self.chown(self.named(first, 0), 1),
            SYS_lchown => self.chown(self.named(first, AT_SYMLINK_NOFOLLOW), 1),
            SYS_utime => self.set_times(self.named(first, 0), 1, None),
            SYS_utimes => self.set_times(self.named(first, 0), 1, Some(1000)),
            SYS_futimesat => self.set_times(self.named((int(0), 1), 0), 2, Some(1000)),
            SYS_access => self.probe(first, int(1)),
            _ => Err(Errno::NOSYS),
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn older(&self) -> Result<Answer> {
        Err(Errno::NOSYS)
    }

    fn locate(&self, (folder, argument): Named, follow: bool) -> Result<PathBuf> {
        match self.caller.text(argument)? {
            path if path.as_os_str().is_empty() => Err(Errno::NOENT),
            path => Ok(self.plan.policy.outside(&self.caller.locate(folder, &path, follow)?)),
        }
    }

    /// Whether the broker is the one to write `path`. An error if nobody may.
    fn is_ours(&self, path: &Path) -> Result<bool> {
        let policy = &self.plan.policy;
        match policy.writable_root(path) {
            Some(root) => Ok(self.plan.brokered.contains(root) && policy.layer_of(path).is_none()),
            None if within(path, &policy.holes) && !policy.takes_writes(path) => Err(Errno::ACCESS),
            None => Ok(false),
        }
    }

    /// The same, for a name that is to be moved or to become a link. That must not carry a hole
    /// away, nor make a writable path lead elsewhere.
    fn is_ours_to_move(&self, path: &Path) -> Result<bool> {
        let policy = &self.plan.policy;
        let fixed = policy.holes.iter().chain(&policy.writable).any(|own| own.starts_with(path));
        if fixed && policy.writable_root(path).is_some() {
            return Err(Errno::ACCESS);
        }
        self.is_ours(path)
    }

    fn open(&self, named: Named, flags: c_int, mode: c_int) -> Result<Answer> {
        let exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let path = self.locate(named, flags & O_NOFOLLOW == 0 && !exclusive)?;
        let ours = if flags & WRITING == 0 {
            self.is_ours(&path) == Ok(true)
        } else {
            self.is_ours(&path)?
        };
        // To open a pipe is to wait, and a folder would lead out of the command's own mounts.
        let plain = || path.symlink_metadata().map_or(true, |found| found.is_file());
        if !ours || flags & O_PATH != 0 || !plain() {
            return Ok(Answer::Proceed);
        }
        let (folder, name) = split(&path)?;
        let how = OFlags::from_bits_retain((flags | O_NOFOLLOW | O_CLOEXEC) as u32);
        let mode = if flags & O_CREAT == 0 { Mode::empty() } else { self.caller.masked(mode)? };
        Ok(Answer::Opened(fs::openat(folder, name, how, mode)?, flags & O_CLOEXEC != 0))
    }

    fn make_folder(&self, named: Named, mode: c_int) -> Result<Answer> {
        let path = self.locate(named, false)?;
        if path.symlink_metadata().is_ok() {
            return Ok(Answer::Proceed);
        }
        let leads_there = self.plan.brokered.iter().any(|root| root.starts_with(&path));
        let make = |folder, name: &OsStr| fs::mkdirat(folder, name, self.caller.masked(mode)?);
        perform(leads_there || self.is_ours(&path)?, &path, make)
    }

    fn make_pipe(&self, named: Named, mode: c_int) -> Result<Answer> {
        let path = self.locate(named, false)?;
        perform(self.is_ours(&path)? && mode as u32 & S_IFMT == S_IFIFO, &path, |folder, name| {
            fs::mknodat(folder, name, FileType::Fifo, self.caller.masked(mode)?, 0)
        })
    }

    fn remove(&self, named: Named, flags: c_int) -> Result<Answer> {
        let path = self.locate(named, false)?;
        let flags = AtFlags::from_bits_retain(flags as u32);
        perform(self.is_ours(&path)?, &path, |folder, name| fs::unlinkat(folder, name, flags))
    }

    fn symlink(&self, named: Named) -> Result<Answer> {
        let path = self.locate(named, false)?;
        let target = self.caller.text(0)?;
        perform(self.is_ours_to_move(&path)?, &path, |folder, name| {
            fs::symlinkat(target, folder, name)
        })
    }

    /// Whether the broker is the one to give `from` the name `to`.
    fn is_our_pair(&self, from: &Path, to: &Path) -> Result<bool> {
        let either = self.is_ours_to_move(from)? | self.is_ours_to_move(to)?;
        let policy = &self.plan.policy;
        let inside = |path| policy.writable_root(path).is_some() && policy.layer_of(path).is_none();
        Ok(either && inside(from) && inside(to))
    }

    fn rename(&self, from: Named, to: Named, flags: c_int) -> Result<Answer> {
        let from = self.locate(from, false)?;
        let to = self.locate(to, false)?;
        perform(self.is_our_pair(&from, &to)?, &from, |folder, name| {
            let (new_folder, new_name) = split(&to)?;
            let flags = RenameFlags::from_bits_retain(flags as u32);
            fs::renameat_with(folder, name, new_folder, new_name, flags)
        })
    }

    fn link(&self, from: Named, to: Named, flags: c_int) -> Result<Answer> {
        let from = self.locate(from, flags & AT_SYMLINK_FOLLOW != 0)?;
        let to = self.locate(to, false)?;
        perform(self.is_our_pair(&from, &to)?, &from, |folder, name| {
            let (new_folder, new_name) = split(&to)?;
            fs::linkat(folder, name, new_folder, new_name, AtFlags::empty())
        })
    }

    fn truncate(&self) -> Result<Answer> {
        let path = self.locate((AT_FDCWD, 0), true)?;
        perform(self.is_ours(&path)?, &path, |folder, name| {
            let how = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            fs::ftruncate(fs::openat(folder, name, how, Mode::empty())?, self.caller.arguments[1])
        })
    }

    fn probe(&self, named: Named, mode: c_int) -> Result<Answer> {
        let path = self.locate(named, true)?;
        let mode = Access::from_bits_retain(mode as u32);
        perform(self.is_ours(&path)?, &path, |folder, name| {
            fs::accessat(folder, name, mode, AtFlags::empty())
        })
    }

    /// The file that the first argument has open, or `None` if its mount is to decide.
    fn opened(&self) -> Result<Option<OwnedFd>> {
        let file =
            self.caller.handle(&format!("fd/{}", self.caller.int(0))).map_err(|_| Errno::BADF)?;
        let path = std::fs::read_link(path_of(&file)).map_err(errno)?;
        self.changeable(&self.plan.policy.outside(&path), || Ok(file))
    }

    /// The same, for a file given by name.
    fn named(&self, named: Named, flags: c_int) -> Result<Option<OwnedFd>> {
        if flags & AT_EMPTY_PATH != 0 && self.caller.text(named.1)?.as_os_str().is_empty() {
            return self.opened();
        }
        let path = self.locate(named, flags & AT_SYMLINK_NOFOLLOW == 0)?;
        self.changeable(&path, || {
            let (folder, name) = split(&path)?;
            fs::openat(
                folder,
                name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )
        })
    }

    fn changeable(
        &self,
        path: &Path,
        open: impl FnOnce() -> Result<OwnedFd>,
    ) -> Result<Option<OwnedFd>> {
        if self.plan.kernel.namespaces {
            self.is_ours(path)?.then(open).transpose()
        } else {
            let file = open()?;
            self.plan.policy.writable_root(path).map(|_| Some(file)).ok_or(Errno::ACCESS)
        }
    }

    fn chmod(&self, file: Result<Option<OwnedFd>>, mode: c_int) -> Result<Answer> {
        let Some(file) = file? else { return Ok(Answer::Proceed) };
        fs::chmod(path_of(&file), Mode::from_raw_mode(mode as u32)).map(|()| Answer::Done)
    }

    fn chown(&self, file: Result<Option<OwnedFd>>, argument: usize) -> Result<Answer> {
        let Some(file) = file? else { return Ok(Answer::Proceed) };
        let id = |argument| u32::try_from(self.caller.int(argument)).ok();
        std::os::unix::fs::chown(path_of(&file), id(argument), id(argument + 1)).map_err(errno)?;
        Ok(Answer::Done)
    }

    /// `argument` points at two times: seconds, each followed by units of so many nanoseconds.
    fn set_times(
        &self,
        file: Result<Option<OwnedFd>>,
        argument: usize,
        unit: Option<i64>,
    ) -> Result<Answer> {
        let Some(file) = file? else { return Ok(Answer::Proceed) };
        let mut times = [Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW }; 2];
        if self.caller.arguments[argument] != 0 {
            let bytes = self.caller.bytes(argument, size_of_val(&times))?;
            let mut words = bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word));
            let mut next = || words.next().ok_or(Errno::FAULT);
            for time in &mut times {
                time.tv_sec = next()?;
                time.tv_nsec = unit.map_or(Ok(0), |unit| next().map(|n| n.saturating_mul(unit)))?;
            }
        }
        let times = Timestamps { last_access: times[0], last_modification: times[1] };
        fs::utimensat(fs::CWD, path_of(&file), &times, AtFlags::empty()).map(|()| Answer::Done)
    }
}

/// The folder that holds `path`, opened without following a link that appeared since, and its name.
fn split(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::ACCESS)?;
    Ok((open_real(folder)?, name))
}

fn perform(
    ours: bool,
    path: &Path,
    act: impl FnOnce(OwnedFd, &OsStr) -> Result<()>,
) -> Result<Answer> {
    if !ours {
        return Ok(Answer::Proceed);
    }
    let (folder, name) = split(path)?;
    act(folder, name).map(|()| Answer::Done)
}
