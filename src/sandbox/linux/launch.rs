//! What runs between fork and exec. Another thread may have held any lock at the fork, so nothing
//! here allocates or locks.
//!
//! Three processes come of it. The *leader* is the one that the caller waits for and kills. Its
//! child, the *keeper*, adopts every orphan, and ends them all when the command or the leader
//! ends. The keeper's child is the command.

use std::ffi::CStr;
use std::io::{self, IoSlice, Write};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use libc::{c_int, c_long, sock_filter};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions, WaitStatus};
use rustix::thread::{self, CapabilitySet};

use super::loopback::Namespaces;
use super::mounts::Mounts;

/// Starts each line that reports a fault.
pub const PREFIX: &str = "deputize sandbox: ";
/// What shells return for a command that they found and could not run.
const CANNOT_RUN: c_int = 126;

pub enum Walls {
    Mounts(Mounts),
    Rules(OwnedFd),
}

pub struct Launch {
    pub walls: Walls,
    pub filter: Vec<sock_filter>,
    /// Where to send the filter's listener.
    pub broker: Option<OwnedFd>,
}

/// A step that failed. Only an error number could travel back through `spawn`, so it is told on
/// the command's standard error.
pub struct Fault<'a> {
    pub step: &'static str,
    pub path: &'a CStr,
    pub errno: Errno,
}

impl Fault<'_> {
    pub fn report(&self) {
        let step = self.step;
        let path = self.path.to_str().unwrap_or("a path");
        let gap = if path.is_empty() { "" } else { " " };
        let number = self.errno.raw_os_error();
        let mut line = io::Cursor::new([0; 1024]);
        let kind = self.errno.kind();
        let _ = writeln!(line, "{PREFIX}cannot {step}{gap}{path}: {kind} (os error {number})");
        let _ = rustix::io::write(io::stderr(), &line.get_ref()[..line.position() as usize]);
    }

    pub fn exit(&self) -> ! {
        self.report();
        exit(CANNOT_RUN)
    }
}

pub trait Step<T> {
    fn step<'a>(self, step: &'static str, path: &'a CStr) -> std::result::Result<T, Fault<'a>>;
}

impl<T> Step<T> for Result<T> {
    fn step<'a>(self, step: &'static str, path: &'a CStr) -> std::result::Result<T, Fault<'a>> {
        self.map_err(|errno| Fault { step, path, errno })
    }
}

fn must<T>(step: &'static str, result: Result<T>) -> T {
    result.step(step, c"").unwrap_or_else(|fault| fault.exit())
}

/// The outcome of a raw system call.
pub fn checked(returned: impl Into<c_long>) -> Result<c_long> {
    match returned.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

impl Launch {
    /// Returns only in the command's process, confined.
    pub fn enter(&mut self) -> io::Result<()> {
        // The caller's signal handlers must not run in its copies.
        set_blocked_signals(libc::sigfillset);
        match &mut self.walls {
            Walls::Mounts(mounts) => enter_namespaces(mounts),
            Walls::Rules(_) => enter_keeper(),
        }
        if let Some(command) = must("fork", fork(0)) {
            keep(command, matches!(self.walls, Walls::Rules(_)));
        }
        must("start a session", process::setsid());
        must("drop privileges", drop_privileges());
        if let Walls::Rules(rules) = &self.walls {
            // SAFETY: the call takes no pointer.
            let done =
                unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) };
            must("apply Landlock rules", checked(done));
        }
        must("close inherited files", close_from(3, libc::CLOSE_RANGE_CLOEXEC));
        if !self.filter.is_empty() {
            must("apply a seccomp filter", self.apply_filter());
        }
        set_blocked_signals(libc::sigemptyset);
        Ok(())
    }

    fn apply_filter(&self) -> Result<()> {
        let len = self.filter.len() as u16;
        let filter = self.filter.as_ptr().cast_mut();
        let program = libc::sock_fprog { len, filter };
        // SAFETY: the kernel only reads `program`, which points at `len` instructions.
        let apply = |flags: libc::c_ulong| unsafe {
            checked(libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &program,
            ))
        };
        let Some(broker) = &self.broker else { return apply(0).map(drop) };
        // The second flag, from Linux 5.19, keeps a signal from repeating a call that is under way.
        let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let patient = listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let listener = apply(patient).or_else(|_| apply(listen))?;
        // SAFETY: the call returned a new descriptor.
        let listener = unsafe { OwnedFd::from_raw_fd(listener as c_int) };

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let files = [listener.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&files));
        let keeper = Pid::as_raw(process::getppid()).to_ne_bytes();
        net::sendmsg(broker, &[IoSlice::new(&keeper)], &mut control, SendFlags::NOSIGNAL).map(drop)
    }
}

/// Returns in the keeper, which is process 1 of new namespaces: they end when it does.
fn enter_namespaces(mounts: &mut Mounts) {
    let Namespaces { user, network } = &*mounts.namespaces;
    must("join namespaces", thread::move_into_link_name_space(user.as_fd(), None));
    if !mounts.network {
        must("join namespaces", thread::move_into_link_name_space(network.as_fd(), None));
    }
    let kinds = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
    let (wait, go) = must("make a pipe", rustix::pipe::pipe());
    if let Some(keeper) = must("create namespaces", fork(kinds)) {
        must("start the keeper", rustix::io::write(&go, b"."));
        lead(keeper);
    }
    drop(go);
    must("follow the leader", process::set_parent_process_death_signal(Some(Signal::KILL)));
    if rustix::io::read(&wait, &mut [0; 1]) != Ok(1) {
        exit(CANNOT_RUN);
    }
    // The keeper is a copy of the caller, provider keys and all, and the command can see it.
    must("hide the keeper", process::set_dumpable_behavior(DumpableBehavior::NotDumpable));
    if let Err(fault) = mounts.apply() {
        fault.exit();
    }
    must("reopen /dev/null", reopen_null());
}

/// Returns in the keeper, which leaves the leader's group so as to outlive it and clean up.
fn enter_keeper() {
    let leader = process::getpid();
    if let Some(keeper) = must("fork", fork(0)) {
        lead(keeper);
    }
    must("start a session", process::setsid());
    must("adopt orphans", process::set_child_subreaper(Some(process::getpid())));
    must("follow the leader", process::set_parent_process_death_signal(Some(Signal::TERM)));
    if process::getppid() != Some(leader) {
        exit(CANNOT_RUN);
    }
}

fn lead(keeper: Pid) -> ! {
    // `spawn` returns only when every copy of its pipe is closed.
    let _ = close_from(0, 0);
    match process::waitpid(Some(keeper), WaitOptions::empty()) {
        Ok(Some((_, status))) => exit(code(status)),
        _ => exit(CANNOT_RUN),
    }
}

fn keep(command: Pid, sweep: bool) -> ! {
    let _ = close_from(0, 0);
    let mut outcome = None;
    while outcome.is_none() && next_signal() != libc::SIGTERM {
        while let Ok(Some((ended, status))) = process::wait(WaitOptions::NOHANG) {
            outcome = outcome.or((ended == command).then_some(code(status)));
        }
    }
    if sweep {
        let _ = process::kill_process_group(command, Signal::KILL);
        // Each death hands the keeper that process's children.
        while kill_children().is_ok() && process::wait(WaitOptions::empty()).is_ok() {}
    }
    exit(outcome.unwrap_or(128 + libc::SIGKILL))
}

fn kill_children() -> Result<()> {
    let list = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty())?;
    let mut text = [0; 4096];
    let length = rustix::io::read(list, &mut text)?;
    // A space ends each id, so one that was cut short is left out.
    let ids = str::from_utf8(&text[..length]).unwrap_or_default().split_inclusive(' ');
    for child in ids.filter_map(|id| Pid::from_raw(id.strip_suffix(' ')?.parse().ok()?)) {
        let _ = process::kill_process(child, Signal::KILL);
    }
    Ok(())
}

fn code(status: WaitStatus) -> c_int {
    status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0))
}

/// The caller's `/dev/null` is on a writable mount, where root could change its mode.
fn reopen_null() -> Result<()> {
    let null = rustix::fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    let device = rustix::fs::fstat(&null)?.st_rdev;
    for number in 0..3 {
        // SAFETY: the standard streams are open, and nothing else in this process uses them.
        let stream = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
        let stat = rustix::fs::fstat(stream)?;
        if FileType::from_raw_mode(stat.st_mode).is_char_device() && stat.st_rdev == device {
            // SAFETY: as above.
            checked(unsafe { libc::dup2(null.as_raw_fd(), number) })?;
        }
    }
    Ok(())
}

/// Root keeps only its say over the files of other users, in the places that it may write.
fn drop_privileges() -> Result<()> {
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let mut sets = thread::capabilities(None)?;
    sets.permitted &= kept;
    sets.effective &= kept;
    sets.inheritable = CapabilitySet::empty();
    thread::set_capabilities(None, sets)?;
    thread::set_no_new_privs(true)
}

/// Unlike libc's, this fork runs no handlers, which could wait for a lock.
pub fn fork(namespaces: c_int) -> Result<Option<Pid>> {
    let flags = c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: without a new stack or shared memory, `clone` is a plain fork.
    let child =
        checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(child as i32))
}

fn close_from(first: u32, flags: u32) -> Result<c_long> {
    // SAFETY: the callers never use those descriptors again.
    checked(unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, flags) })
}

pub fn set_blocked_signals(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) {
    // SAFETY: `fill` initialises the set.
    unsafe {
        let mut set = zeroed();
        fill(&mut set);
        libc::sigprocmask(libc::SIG_SETMASK, &set, null_mut());
    }
}

fn next_signal() -> c_int {
    // SAFETY: `sigfillset` initialises the set.
    unsafe {
        let mut set = zeroed();
        libc::sigfillset(&mut set);
        libc::sigwaitinfo(&set, null_mut())
    }
}

pub fn exit(code: c_int) -> ! {
    // SAFETY: `_exit` runs nothing of the caller's.
    unsafe { libc::_exit(code) }
}
