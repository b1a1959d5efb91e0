//! Confinement on macOS, through `sandbox-exec`. It has not yet been run there.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::Level;
use super::policy::Policy;
use crate::util::secrets::Secrets;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// In a profile, the last rule that matches decides.
const BASE: &str = r#"(version 1)
(deny default)
(allow file-read* process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

/// Commands have no loopback of their own here.
#[derive(Debug, Default)]
#[cfg_attr(target_os = "linux", allow(dead_code))]
pub struct Loopback;

/// Proof that `sandbox-exec` works here.
#[derive(Clone, Copy)]
pub struct Kernel;

#[cfg_attr(target_os = "linux", allow(dead_code))]
impl Kernel {
    pub fn find(_namespaces: bool) -> Result<Self, super::Unavailable> {
        let mut trial = std::process::Command::new(SANDBOX_EXEC);
        trial.args(arguments(&Policy::default(), true)).arg("/usr/bin/true").stdin(Stdio::null());
        let why = match trial.output() {
            Ok(output) if output.status.success() => return Ok(Self),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(super::Unavailable::Unsupported {
            reasons: format!("{SANDBOX_EXEC}: {why}"),
            fix: "run outside other sandboxes, or on Linux",
        })
    }

    pub fn level(self) -> Level {
        Level::Seatbelt
    }

    pub fn command(
        self,
        policy: &Policy,
        program: &Path,
        _cwd: &Path,
        network: bool,
        secrets: &Secrets,
    ) -> io::Result<tokio::process::Command> {
        let mut command = crate::util::process::command(SANDBOX_EXEC, secrets)?;
        command.args(arguments(policy, network)).arg(program);
        Ok(command)
    }
}

/// The options of `sandbox-exec`. Paths go in as parameters, so they need no quoting.
fn arguments(policy: &Policy, network: bool) -> Vec<OsString> {
    let mut rules: Vec<(&str, &str, &PathBuf)> = Vec::new();
    rules.extend(policy.writable.iter().map(|path| ("allow file-write*", "subpath", path)));
    rules.extend(policy.holes.iter().map(|path| ("deny file-write*", "subpath", path)));
    rules.sort_by_key(|(.., path)| path.components().count());
    // Moving a folder would take the hole in it out from under its rule.
    let above = policy.holes.iter().flat_map(|hole| hole.ancestors().skip(1).map(Path::to_owned));
    let above: Vec<_> = above.filter(|folder| policy.writable_root(folder).is_some()).collect();
    rules.extend(above.iter().map(|path| ("deny file-write-unlink", "literal", path)));
    let screens = &policy.screens;
    let closed = screens.folders.iter().map(|path| ("deny file-read-data", "subpath", path));
    let kept = screens.kept.iter().map(|path| ("allow file-read-data", "subpath", path));
    let mut reads: Vec<_> = closed.chain(kept).collect();
    reads.sort_by_key(|(.., path)| path.components().count());
    rules.extend(reads);
    rules.extend(policy.unreadable.iter().map(|path| ("deny file-read-data", "subpath", path)));
    let sockets = policy.sockets.iter().chain([&policy.scratch]);
    rules.extend(sockets.map(|path| ("allow network-bind network-outbound", "subpath", path)));

    let mut profile = [BASE, if network { NETWORK } else { "" }].concat();
    let mut arguments = Vec::new();
    for (index, (verdict, scope, path)) in rules.into_iter().enumerate() {
        profile += &format!("({verdict} ({scope} (param \"P{index}\")))\n");
        let mut parameter = OsString::from(format!("-DP{index}="));
        parameter.push(path);
        arguments.push(parameter);
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_out_of_the_profile_and_the_longer_one_decides() {
        let policy = Policy {
            writable: vec!["/p\")/.git/own".into(), "/p\")".into()],
            holes: vec!["/p\")/.git".into()],
            ..Policy::default()
        };
        let arguments = arguments(&policy, false);
        assert_eq!(arguments[..3], ["-DP0=/p\")", "-DP1=/p\")/.git", "-DP2=/p\")/.git/own"]);
        let profile = arguments[arguments.len() - 2].to_string_lossy();
        assert!(
            profile.contains("(deny file-write* (subpath (param \"P1\")))\n(allow file-write*")
        );
        assert!(!profile.contains("/p\"") && !profile.contains("remote ip"));
    }
}
