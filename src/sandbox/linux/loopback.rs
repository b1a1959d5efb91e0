//! The loopback that one agent's commands share, so that each can reach the others' servers.

use std::fs::{self, File};
use std::io;
use std::mem::zeroed;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Result;
use rustix::net;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::launch::{checked, exit, fork, set_blocked_signals};

#[derive(Debug, Default)]
pub struct Loopback {
    namespaces: Mutex<Option<Arc<Namespaces>>>,
    /// Where it is the host's: the addresses that they listen on, each with its command's keeper.
    pub(super) listening: Mutex<Vec<(i32, SocketAddr)>>,
}

/// They last for as long as these files are open.
#[derive(Debug)]
pub struct Namespaces {
    pub user: OwnedFd,
    pub network: OwnedFd,
}

impl Loopback {
    pub(super) fn namespaces(&self) -> io::Result<Arc<Namespaces>> {
        let mut made = self.namespaces.lock();
        if let Some(namespaces) = &*made {
            return Ok(namespaces.clone());
        }
        let failed = |error| io::Error::other(format!("cannot create namespaces: {error}"));
        Ok(made.insert(Arc::new(create().map_err(failed)?)).clone())
    }
}

/// Only a new process can have new namespaces, so one is made for a moment.
fn create() -> io::Result<Namespaces> {
    let (mut ready, tell) = io::pipe()?;
    let Some(child) = fork(libc::CLONE_NEWUSER | libc::CLONE_NEWNET)? else {
        // Another thread may have held any lock at the fork, so nothing here allocates or locks.
        set_blocked_signals(libc::sigfillset);
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        let fault = bring_up_loopback().err().map_or(0, |errno| errno.raw_os_error());
        // With its parent dead, the pipe has no other reader.
        drop(ready);
        if rustix::io::write(&tell, &fault.to_ne_bytes()).is_ok() {
            // SAFETY: the call takes nothing.
            unsafe { libc::pause() };
        }
        exit(0)
    };
    drop(tell);
    let mut take = || {
        let mut fault = [0; 4];
        io::Read::read_exact(&mut ready, &mut fault)?;
        if fault != [0; 4] {
            return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(fault)));
        }
        map_ids(child)?;
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", child.as_raw_pid()));
        Ok(Namespaces { user: open("user")?.into(), network: open("net")?.into() })
    };
    let namespaces = take();
    process::kill_process(child, Signal::KILL)?;
    rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()))?;
    namespaces
}

/// Root keeps every id, so that it can still work on other users' files. Others may map only one.
fn map_ids(child: Pid) -> io::Result<()> {
    let write =
        |file, text: String| fs::write(format!("/proc/{}/{file}", child.as_raw_pid()), text);
    let same = |range: &str| match range.split_whitespace().collect::<Vec<_>>()[..] {
        [first, _, count] => format!("{first} {first} {count}\n"),
        _ => String::new(),
    };
    write("setgroups", "deny".into())?;
    let own_ids =
        [("uid_map", process::geteuid().as_raw()), ("gid_map", process::getegid().as_raw())];
    for (file, own) in own_ids {
        let all = fs::read_to_string(format!("/proc/self/{file}"))?.lines().map(same).collect();
        write(file, all).or_else(|_| write(file, format!("{own} {own} 1\n")))?;
    }
    Ok(())
}

fn bring_up_loopback() -> Result<()> {
    let socket = net::socket(net::AddressFamily::INET, net::SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`, and it is what this request reads.
    unsafe {
        let mut request: libc::ifreq = zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
