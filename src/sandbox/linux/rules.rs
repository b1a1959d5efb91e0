//! The Landlock rules of one command.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::FileType;

use super::broker::open_real;
use super::{DEVICES, Plan};
use crate::sandbox::policy::{SHARED_MEMORY, all_but, within};

/// The first version that can forbid truncation: Linux 6.2.
const OLDEST: ABI = ABI::V3;

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub fn scopes_signals() -> bool {
    strict().scope(Scope::Signal).is_ok()
}

pub fn build(plan: &Plan) -> io::Result<OwnedFd> {
    let ruleset = ruleset(plan).map_err(io::Error::other)?;
    ruleset.ok_or_else(|| io::Error::other("Landlock is turned off"))
}

fn ruleset(plan: &Plan) -> Result<Option<OwnedFd>, RulesetError> {
    let read = BitFlags::from(AccessFs::ReadFile);
    let write = AccessFs::from_write(OLDEST);
    let mut ruleset = strict().handle_access(read | write)?;
    if plan.kernel.signals {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    let mut ruleset = ruleset.create()?;

    // Rules can only allow, so a file is hidden by allowing everything around it.
    let mut hidden: Vec<PathBuf> = plan.policy.unreadable.clone();
    hidden.retain(|path| path.exists());
    // Among the devices are disks and the user's terminals.
    let screens = &plan.policy.screens;
    let closed = [&screens.folders[..], &["/dev".into()]].concat();
    let kept = screens.kept.iter().map(PathBuf::as_path);
    let mut readable = Vec::new();
    for root in ["/", SHARED_MEMORY].map(Path::new).into_iter().chain(kept) {
        if !within(root, &hidden) {
            readable.extend(all_but(root, &[&hidden[..], &closed].concat()));
        }
    }

    let write = read | (write & !(AccessFs::MakeChar | AccessFs::MakeBlock));
    let writable = plan.direct.iter().map(PathBuf::as_path).chain(DEVICES.map(Path::new));
    let grants = readable.iter().map(|path| (path.as_path(), read));
    for (path, mut access) in grants.chain(writable.map(|path| (path, write))) {
        let Ok(file) = open_real(path) else { continue };
        let kind = rustix::fs::fstat(&file).map(|stat| FileType::from_raw_mode(stat.st_mode));
        if kind != Ok(FileType::Directory) {
            access &= AccessFs::from_file(OLDEST);
        }
        ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(ruleset.into())
}
