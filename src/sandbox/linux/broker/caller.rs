//! A thread that waits for the broker: its arguments, memory and view of the files.

use std::ffi::OsString;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::errno;
use crate::util::path::walk;

pub struct Caller {
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    thread: i32,
}

/// A number from a process's `status` file.
pub fn status(process: i32, key: &str, radix: u32) -> Result<i32> {
    let text = fs::read(format!("/proc/{process}/status")).map_err(errno)?;
    let text = String::from_utf8_lossy(&text);
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    value.and_then(|value| i32::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::SRCH)
}

impl Caller {
    pub fn new(call: &libc::seccomp_notif) -> Self {
        Self { number: call.data.nr.into(), arguments: call.data.args, thread: call.pid as i32 }
    }

    pub fn int(&self, argument: usize) -> i32 {
        self.arguments[argument] as i32
    }

    fn entry(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.thread.to_string()).join(name)
    }

    /// Up to `length` bytes from where an argument points; fewer if its memory ends.
    pub fn bytes(&self, argument: usize, length: usize) -> Result<Vec<u8>> {
        let memory = fs::File::open(self.entry("mem")).map_err(errno)?;
        let mut bytes = vec![0; length];
        let read =
            memory.read_at(&mut bytes, self.arguments[argument]).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn text(&self, argument: usize) -> Result<PathBuf> {
        let mut bytes = self.bytes(argument, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// The real path that the caller means by `path`, from its open `folder` or `AT_FDCWD`.
    pub fn locate(&self, folder: i32, path: &Path, follow: bool) -> Result<PathBuf> {
        let start = match folder {
            _ if path.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => self.entry("cwd").read_link().map_err(errno)?,
            _ => self.entry(format!("fd/{folder}")).read_link().map_err(|_| Errno::BADF)?,
        };
        let root = self.entry("root");
        let read_link = |link: &Path| {
            let own = ["/proc/self", "/proc/thread-self"].map(|own| link.strip_prefix(own).ok());
            match own.into_iter().flatten().next() {
                Some(name) => self.entry(name).read_link().ok(),
                None => root.join(link.strip_prefix("/").ok()?).read_link().ok(),
            }
        };
        walk(start, path, follow, read_link).ok_or(Errno::LOOP)
    }

    /// A handle on what a link in its `/proc` folder leads to, such as `root` or `fd/3`.
    pub fn handle(&self, name: &str) -> Result<OwnedFd> {
        rustix::fs::open(self.entry(name), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
    }

    /// The very socket that the first argument names.
    pub fn socket(&self) -> Result<OwnedFd> {
        let id = Pid::from_raw(status(self.thread, "Tgid", 10)?).ok_or(Errno::SRCH)?;
        let owner = process::pidfd_open(id, PidfdFlags::empty())?;
        process::pidfd_getfd(owner, self.int(0), PidfdGetfdFlags::empty())
    }

    /// The mode of a file that the caller creates with `mode`.
    pub fn masked(&self, mode: i32) -> Result<Mode> {
        Ok(Mode::from_raw_mode((mode & !status(self.thread, "Umask", 8)?) as u32))
    }
}
