//! Which sockets a command may connect to: its agent's own, and those that the user named.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, sockopt};

use super::{Answer, Broker, Caller, checked, errno, open_real, path_of};
use crate::sandbox::policy::within;

/// The time by the clock that stamps files, which lags the exact one.
pub fn file_time() -> SystemTime {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &mut now) };
    SystemTime::UNIX_EPOCH + Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

impl Broker {
    pub(super) fn connect(&self, caller: &Caller) -> Result<Answer> {
        let socket = caller.socket()?;
        let length = usize::try_from(caller.int(2)).map_err(|_| Errno::INVAL)?;
        let address = caller.bytes(1, length.min(size_of::<libc::sockaddr_storage>()))?;
        let private = self.plan.kernel.namespaces;
        let network = self.plan.network;
        let allowed = match (sockopt::socket_domain(&socket)?, address.get(2..)) {
            // An abstract name belongs to a network namespace.
            (AddressFamily::UNIX, Some([0, ..])) => private && !network,
            (AddressFamily::UNIX, Some(name)) => {
                let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
                let file = self.socket_file(caller, Path::new(OsStr::from_bytes(name)))?;
                net::connect(&socket, &SocketAddrUnix::new(path_of(&file))?)?;
                return Ok(Answer::Done);
            }
            _ if private || network => true,
            _ => internet(&address).is_some_and(|address| self.is_listening(address)),
        };
        if !allowed {
            return Err(Errno::CONNREFUSED);
        }
        let start = address.as_ptr().cast();
        let length = address.len() as libc::socklen_t;
        // SAFETY: the kernel copies `length` bytes from `start`, and checks them.
        checked(unsafe { libc::connect(socket.as_raw_fd(), start, length) }).map(|_| Answer::Done)
    }

    fn socket_file(&self, caller: &Caller, path: &Path) -> Result<OwnedFd> {
        let policy = &self.plan.policy;
        let path = caller.locate(libc::AT_FDCWD, path, true)?;
        if within(&path, &policy.sockets) {
            return open_real(&path);
        }
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let file = rustix::fs::openat2(caller.handle("root")?, &path, flags, Mode::empty(), how)?;
        let found = std::fs::metadata(path_of(&file)).map_err(errno)?;
        let made = found.created().or_else(|_| found.modified()).map_err(errno)?;
        let is_recent = made >= self.started || path.starts_with(&policy.scratch);
        let own = is_recent && policy.takes_writes(&policy.outside(&path));
        if own { Ok(file) } else { Err(Errno::ACCESS) }
    }

    /// Without a network namespace, keeps a server on loopback and notes its address.
    pub(super) fn listen(&self, caller: &Caller) -> Result<Answer> {
        let socket = caller.socket()?;
        if sockopt::socket_domain(&socket)? == AddressFamily::UNIX {
            return net::listen(&socket, caller.int(1)).map(|()| Answer::Done);
        }
        let bound = || SocketAddr::try_from(net::getsockname(&socket)?);
        if !bound()?.ip().to_canonical().is_loopback() {
            let level = libc::SOL_SOCKET;
            let option = libc::SO_BINDTODEVICE;
            // SAFETY: the name is two bytes long.
            checked(unsafe {
                libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2)
            })?;
        }
        net::listen(&socket, caller.int(1))?;
        let address = bound()?;
        let mut listening = self.plan.policy.loopback.listening.lock();
        listening.push((self.keeper, SocketAddr::new(address.ip().to_canonical(), address.port())));
        if address.ip() == Ipv6Addr::UNSPECIFIED && !sockopt::ipv6_v6only(&socket)? {
            listening.push((self.keeper, (Ipv4Addr::UNSPECIFIED, address.port()).into()));
        }
        Ok(Answer::Done)
    }

    fn is_listening(&self, to: SocketAddr) -> bool {
        let local = to.ip().is_loopback() || to.ip().is_unspecified();
        let serves = |(_, own): &(i32, SocketAddr)| {
            let any = own.ip().is_unspecified() && own.is_ipv4() == to.is_ipv4();
            own.port() == to.port() && (any || own.ip() == to.ip())
        };
        let listening = self.plan.policy.loopback.listening.lock();
        local && listening.iter().any(serves)
    }
}

/// Reads a `sockaddr_in` or `sockaddr_in6`.
fn internet(address: &[u8]) -> Option<SocketAddr> {
    let ip = match u16::from_ne_bytes(*address.first_chunk()?).into() {
        libc::AF_INET => IpAddr::from(*address.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*address.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*address.get(2..)?.first_chunk()?)))
}
