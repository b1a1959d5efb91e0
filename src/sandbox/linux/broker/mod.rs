//! A thread for each command, which answers the calls that its seccomp filter hands over.
//!
//! A command can change a call's arguments after they were judged. So the broker makes the call
//! itself, on its own copy of them, and lets one go on only where the kernel judges it again.

mod caller;
pub mod files;
mod sockets;

use std::io::{self, IoSliceMut};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use super::Plan;
use super::filter::SIGNALLING;
use super::launch::checked;
use caller::Caller;

/// How a call that the broker does not refuse ends.
enum Answer {
    /// The kernel takes it from here.
    Proceed,
    Done,
    /// It returns this file, which is closed on exec if the flag says so.
    Opened(OwnedFd, bool),
}

struct Broker {
    plan: Plan,
    listener: OwnedFd,
    /// The ancestor of all the command's processes, where there is no PID namespace.
    keeper: i32,
    /// A socket file that is older than this is not the command's own.
    started: SystemTime,
}

/// Starts a broker, which ends with its command. Returns the socket on which it expects the
/// filter's listener.
pub fn start(plan: Plan) -> io::Result<OwnedFd> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let started = sockets::file_time();
    thread::Builder::new().name("sandbox broker".into()).spawn(move || {
        let work = plan.policy.scratch.join(&plan.work);
        if let Some((listener, keeper)) = receive(ours.into()) {
            let loopback = plan.policy.loopback.clone();
            Arc::new(Broker { plan, listener, keeper, started }).serve();
            loopback.listening.lock().retain(|(owner, _)| *owner != keeper);
        }
        // Here nobody waits for it: this takes milliseconds.
        let _ = crate::util::disk::remove_folder(&work);
    })?;
    Ok(theirs.into())
}

fn receive(socket: OwnedFd) -> Option<(OwnedFd, i32)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut keeper = [0; 4];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let read = || net::recvmsg(&socket, &mut [IoSliceMut::new(&mut keeper)], &mut control, flags);
    rustix::io::retry_on_intr(read).ok()?;
    let RecvAncillaryMessage::ScmRights(mut files) = control.drain().next()? else { return None };
    Some((files.next()?, i32::from_ne_bytes(keeper)))
}

/// A handle on `path`, which must hold no link.
pub fn open_real(path: impl rustix::path::Arg) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    rustix::fs::openat2(rustix::fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A path that leads to the open `file`, whatever has become of its name.
fn path_of(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::PERM)
}

impl Broker {
    fn serve(self: Arc<Self>) {
        // From Linux 6.6, this switches between caller and broker without waking another core.
        const SET_FLAGS: u32 = 0x4008_2104;
        // SAFETY: the request takes a number.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), SET_FLAGS as _, 1usize) };
        while let Some(call) = self.next() {
            let id = call.id;
            let caller = Caller::new(&call);
            match caller.number {
                // It can take minutes, during which other calls must be served.
                libc::SYS_connect => {
                    let broker = self.clone();
                    let connect = move || broker.reply(id, broker.connect(&caller));
                    if thread::Builder::new().spawn(connect).is_err() {
                        self.reply(id, Err(Errno::AGAIN));
                    }
                }
                libc::SYS_listen => self.reply(id, self.listen(&caller)),
                number if SIGNALLING.contains(&number) => self.reply(id, self.signal(&caller)),
                _ => self.reply(id, files::answer(&self.plan, &caller)),
            }
        }
    }

    /// The next call, until the command's last process has ended.
    fn next(&self) -> Option<libc::seccomp_notif> {
        loop {
            let mut poll =
                libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: there is one `pollfd`, and all zeros is a valid `seccomp_notif`.
            let (polled, mut call) = unsafe { (checked(libc::poll(&mut poll, 1, -1)), zeroed()) };
            if polled.is_ok() && poll.revents & libc::POLLIN == 0 {
                return None;
            }
            match polled.and_then(|_| self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)) {
                Ok(_) => return Some(call),
                Err(Errno::INTR | Errno::NOENT) => {}
                Err(_) => return None,
            }
        }
    }

    fn reply(&self, id: u64, answer: Result<Answer>) {
        let outcome = answer.and_then(|answer| match answer {
            Answer::Proceed => Ok((0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)),
            Answer::Done => Ok((0, 0)),
            Answer::Opened(file, close_on_exec) => {
                let newfd_flags = if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
                let srcfd = file.as_raw_fd() as u32;
                let mut gift =
                    libc::seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags };
                let give = || self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift);
                Ok((rustix::io::retry_on_intr(give)?, 0))
            }
        });
        let (val, flags) = outcome.unwrap_or_default();
        let error = outcome.err().map_or(0, |errno| -errno.raw_os_error());
        let mut response = libc::seccomp_notif_resp { id, val, error, flags };
        // It fails when the caller was killed meanwhile.
        let _ = rustix::io::retry_on_intr(|| {
            self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response)
        });
    }

    fn request<T>(&self, request: libc::Ioctl, data: &mut T) -> Result<i64> {
        // SAFETY: each caller passes the structure that belongs to its request.
        checked(unsafe {
            libc::ioctl(self.listener.as_raw_fd(), request, std::ptr::from_mut(data))
        })
    }

    /// Allows a signal to the command's own processes and groups. The target is a number, not a
    /// pointer, so it cannot change afterwards.
    fn signal(&self, caller: &Caller) -> Result<Answer> {
        let mut process = match caller.int(0) {
            0 => return Ok(Answer::Proceed),
            -1 => return Err(Errno::PERM),
            target => target.saturating_abs(),
        };
        while process > 1 {
            process = caller::status(process, "PPid", 10).map_err(|_| Errno::SRCH)?;
            if process == self.keeper {
                return Ok(Answer::Proceed);
            }
        }
        Err(Errno::PERM)
    }
}
