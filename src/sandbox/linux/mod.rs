//! Confinement on Linux.
//!
//! Mounts, or else Landlock rules, decide what a command can write. A seccomp filter refuses the
//! calls that would get around them, and hands to the broker those that neither can judge.

mod broker;
mod filter;
mod launch;
mod loopback;
mod mounts;
mod rules;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{fs, io};

use rustix::process::{PidfdFlags, PidfdGetfdFlags};

use super::policy::{Policy, within};
use super::{Level, Spec, Unavailable};
use crate::util::secrets::Secrets;
use broker::open_real;
pub use loopback::Loopback;

/// The devices that a command can use.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What this kernel lets us use.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub namespaces: bool,
    /// Whether there can be a broker. A process has at most one, and WSL may have taken the place.
    pub broker: bool,
    /// Whether the broker can borrow a command's socket. Docker forbids it by default.
    pub sockets: bool,
    /// Whether Landlock keeps signals in, as it does from Linux 6.12.
    pub signals: bool,
}

impl Kernel {
    /// Runs a command at each level in turn, and takes the first that holds.
    pub fn find(namespaces: bool) -> Result<Self, Unavailable> {
        let sockets = can_borrow_sockets();
        let signals = rules::scopes_signals();
        let best = Self { namespaces: true, broker: true, sockets, signals };
        let mut first = String::new();
        if namespaces {
            let unbrokered = Self { broker: false, sockets: false, ..best };
            match best.trial().or_else(|_| unbrokered.trial()) {
                Ok(kernel) => return Ok(kernel),
                Err(why) => first = format!("namespaces: {why}; "),
            }
        }
        Self { namespaces: false, ..best }.trial().map_err(|why| Unavailable::Unsupported {
            reasons: format!("{first}Landlock: {why}"),
            fix: "allow unprivileged user namespaces, or use Linux 6.2 or later with Landlock \
                   turned on",
        })
    }

    fn trial(self) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let outcome = self.try_in(folder.path());
        let _ = crate::util::disk::remove_folder(folder.path());
        outcome.map(|()| self)
    }

    fn try_in(self, folder: &Path) -> io::Result<()> {
        let scratch = folder.join("scratch");
        let project = folder.join("project");
        fs::create_dir(&scratch)?;
        fs::create_dir(&project)?;
        let throwaway = self.namespaces.then(|| project.clone());
        // Only the broker can make a writable path that is not there yet.
        let writable = vec![folder.join("allowed")];
        let home = folder.join("home");
        let spec = Spec { home, scratch, throwaway, writable, ..Spec::default() };
        let policy = Arc::new(Policy::new(&spec, self.level())?);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "true > layered; true > ../escaped; true > ../allowed; exit 0"]);
        shell.env_clear().stdin(Stdio::null());
        self.confine(shell.current_dir(&project), &policy, &project, false)?;
        let output = shell.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        if let Some(fault) = said.lines().find_map(|line| line.strip_prefix(launch::PREFIX)) {
            return Err(io::Error::other(fault));
        }
        let written =
            ["allowed", "escaped", "project/layered"].map(|path| folder.join(path).exists());
        if !output.status.success() || written != [self.broker, false, false] {
            return Err(io::Error::other(format!("a trial went wrong, with {}", output.status)));
        }
        Ok(())
    }

    pub fn level(self) -> Level {
        if self.namespaces { Level::Namespaces } else { Level::Landlock }
    }

    pub fn command(
        self,
        policy: &Arc<Policy>,
        program: &Path,
        cwd: &Path,
        network: bool,
        secrets: &Secrets,
    ) -> io::Result<tokio::process::Command> {
        let mut command = crate::util::process::command(program, secrets)?;
        self.confine(command.as_std_mut(), policy, cwd, network)?;
        Ok(command)
    }

    fn confine(
        self,
        command: &mut Command,
        policy: &Arc<Policy>,
        cwd: &Path,
        network: bool,
    ) -> io::Result<()> {
        let plan = Plan::new(self, policy.clone(), network);
        let walls = if self.namespaces {
            launch::Walls::Mounts(mounts::Mounts::new(&plan, cwd)?)
        } else {
            launch::Walls::Rules(rules::build(&plan)?)
        };
        let mut filter = Vec::new();
        let mut broker = None;
        if policy.restricted {
            filter = filter::build(&plan);
            broker = self.broker.then(|| broker::start(plan)).transpose()?;
        }
        let mut launch = launch::Launch { walls, filter, broker };
        // SAFETY: `enter` only makes system calls, on memory that was prepared here.
        unsafe { command.pre_exec(move || launch.enter()) };
        Ok(())
    }
}

fn can_borrow_sockets() -> bool {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let borrowed = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())
        .and_then(|own| {
            let number = std::os::fd::AsRawFd::as_raw_fd(&own);
            rustix::process::pidfd_getfd(&own, number, PidfdGetfdFlags::empty())
        });
    borrowed.is_ok() && !matches!(scope.trim(), "2" | "3")
}

/// How one command's policy is shared out between the kernel and the broker, given the files that
/// exist as it starts.
struct Plan {
    kernel: Kernel,
    policy: Arc<Policy>,
    network: bool,
    /// The writable paths that the kernel lets the command write.
    direct: Vec<PathBuf>,
    /// Those that the kernel keeps read-only, and in which the broker writes for it.
    brokered: Vec<PathBuf>,
    /// Where in the scratch folder its overlays keep their work. No two mounts can share that.
    work: PathBuf,
}

impl Plan {
    fn new(kernel: Kernel, policy: Arc<Policy>, network: bool) -> Self {
        // A Landlock rule cannot leave a part out. A mount can, but not a link, a name that is not
        // there, or one in a folder that could be moved.
        let is_direct = |root: &PathBuf| {
            let mountable = |hole: &PathBuf| {
                kernel.namespaces
                    && hole.parent() == Some(root)
                    && hole.exists()
                    && !hole.is_symlink()
            };
            let mut holes = policy.holes.iter().filter(|hole| hole.starts_with(root));
            !kernel.broker || (open_real(root).is_ok() && holes.all(mountable))
        };
        let usable = |root: &&PathBuf| policy.writable_root(root).is_some();
        let (direct, brokered) =
            policy.writable.iter().filter(usable).cloned().partition(is_direct);
        let work = Path::new("work").join(uuid::Uuid::new_v4().to_string());
        Self { kernel, policy, network, direct, brokered, work }
    }

    /// Whether the broker must see reads too. Beside a hidden file, Landlock allows only those it was shown.
    fn watches_reads(&self) -> bool {
        let hidden = |path: &PathBuf| within(path, &self.brokered) && path.exists();
        !self.kernel.namespaces && self.policy.unreadable.iter().any(hidden)
    }
}
