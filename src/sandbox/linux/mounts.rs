//! The file tree of one command: all read-only, with layers and writable paths grafted on.
//!
//! Each command mounts its own, because an overlay may not notice a later change to its source.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::broker::open_real;
use super::launch::{Fault, Step, checked};
use super::loopback::Namespaces;
use super::{DEVICES, Plan};
use crate::sandbox::Mirror;
use crate::sandbox::layer::Layer;
use crate::sandbox::policy::{SHARED_MEMORY, is_real};

const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

enum Source {
    /// What the host has at this path, with these restrictions.
    Host(CString, u64),
    /// An overlay of these folders, which are relative to the scratch folder.
    Layer {
        lower: CString,
        upper: CString,
        work: CString,
        requested: bool,
        is_partial: bool,
    },
    Terminals,
    SharedMemory,
}

struct Graft {
    point: CString,
    source: Source,
    tree: Option<OwnedFd>,
}

/// Everything is allocated here, since [`Mounts::apply`] runs between fork and exec.
pub struct Mounts {
    grafts: Vec<Graft>,
    /// A worktree, and the checkout whose place it takes.
    mirror: Option<[CString; 2]>,
    restricted: bool,
    scratch: CString,
    cwd: CString,
    pub network: bool,
    pub namespaces: Arc<Namespaces>,
}

fn c(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

/// Sources, each with its mount point.
type Grafts = Vec<(PathBuf, Source)>;

fn in_place<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, limits: u64) -> io::Result<Grafts> {
    let there = paths.into_iter().filter(|path| path.exists() && !path.is_symlink());
    there.map(|path| Ok((path.clone(), Source::Host(c(path)?, limits)))).collect()
}

impl Mounts {
    pub fn new(plan: &Plan, cwd: &Path) -> io::Result<Self> {
        let policy = &plan.policy;
        let mut grafts = in_place(&policy.unlayered, READ_ONLY)?;
        grafts.extend(screens(plan)?);
        grafts.extend(in_place(&plan.direct, WRITABLE)?);
        for layer in &policy.layers {
            if layer.source.is_dir() && is_real(&layer.point) {
                grafts.push((layer.point.clone(), overlay(layer, &policy.scratch, &plan.work)?));
            }
        }
        let is_bare =
            |hole: &&PathBuf| policy.screens.shows(hole) && !policy.unreadable.contains(hole);
        grafts.extend(in_place(policy.holes.iter().filter(is_bare), READ_ONLY)?);
        if policy.restricted {
            grafts.extend(in_place(&DEVICES.map(PathBuf::from), MOUNT_ATTR_RDONLY)?);
            if Path::new("/dev/pts").is_dir() {
                grafts.push(("/dev/pts".into(), Source::Terminals));
            }
            let is_needed = policy.unlayered.iter().any(|folder| folder.starts_with(SHARED_MEMORY));
            if !is_needed && is_real(Path::new(SHARED_MEMORY)) {
                grafts.push((SHARED_MEMORY.into(), Source::SharedMemory));
            }
        }
        grafts.sort_by_key(|(point, _)| point.components().count());
        grafts.extend(covers(plan)?);

        let cwd = std::path::absolute(cwd)?;
        let graft = |(point, source)| Ok(Graft { point: c(point)?, source, tree: None });
        let pair = |it: &Mirror| io::Result::Ok([c(&it.worktree)?, c(&it.checkout)?]);
        Ok(Self {
            grafts: grafts.into_iter().map(graft).collect::<io::Result<_>>()?,
            mirror: policy.mirror.as_ref().map(pair).transpose()?,
            restricted: policy.restricted,
            scratch: c(&policy.scratch)?,
            cwd: c(if policy.keeps_own_path { cwd } else { policy.inside(&cwd) })?,
            network: plan.network,
            namespaces: policy.loopback.namespaces()?,
        })
    }

    /// Rebuilds the tree of the calling process, which is in its new namespaces.
    pub fn apply(&mut self) -> std::result::Result<(), Fault<'_>> {
        let private = mount::MountPropagationFlags::PRIVATE | mount::MountPropagationFlags::REC;
        mount::mount_change(c"/", private).step("detach the mounts of", c"/")?;
        rustix::process::chdir(&*self.scratch).step("enter", &self.scratch)?;
        // All sources are taken first, while nothing is read-only or covered.
        for Graft { point, source, tree } in &mut self.grafts {
            match (source.open(), &source) {
                (Ok(opened), _) => *tree = Some(opened),
                (Err(errno), Source::Layer { requested, is_partial, .. }) => {
                    if *requested {
                        Fault { step: "put a private layer over", path: point, errno }.report();
                    }
                    if !*is_partial {
                        *tree = clone_tree(point, READ_ONLY).ok();
                    }
                }
                (Err(errno), Source::Host(..)) if !matches!(errno, Errno::NOENT | Errno::LOOP) => {
                    Fault { step: "mount", path: point, errno }.exit();
                }
                (Err(_), _) => {}
            }
        }
        if self.restricted {
            let root = open_real(c"/").step("open", c"/")?;
            restrict(&root, READ_ONLY).step("make read-only", c"/")?;
        }
        for Graft { point, tree, .. } in &self.grafts {
            tree.iter().try_for_each(|tree| attach(tree, point)).step("mount", point)?;
        }
        if let Some([worktree, checkout]) = &self.mirror {
            let tree = clone_tree(worktree, 0);
            tree.and_then(|tree| attach(&tree, checkout)).step("show the worktree at", checkout)?;
        }
        // Often a link to the former already.
        let _ = clone_tree(c"/dev/pts/ptmx", 0).and_then(|tree| attach(&tree, c"/dev/ptmx"));
        // Read-only, because root could set the host's kernel parameters through it.
        use mount::MountFlags as Flags;
        let flags = Flags::RDONLY | Flags::NOSUID | Flags::NODEV | Flags::NOEXEC;
        mount::mount(c"proc", c"/proc", c"proc", flags, None).step("mount", c"/proc")?;
        rustix::process::chdir(&*self.cwd).step("enter", &self.cwd)
    }
}

impl Source {
    fn open(&self) -> Result<OwnedFd> {
        match self {
            Self::Host(path, attributes) => clone_tree(path, *attributes),
            Self::Terminals => new_tree(c"devpts", &[(c"ptmxmode", c"0666")], &[]),
            Self::SharedMemory => new_tree(c"tmpfs", &[], &[]),
            Self::Layer { lower, upper, work, .. } => {
                let folders = [(c"lowerdir", &**lower), (c"upperdir", upper), (c"workdir", work)];
                // Unless it is volatile, the end of an overlay waits for the whole disk to sync.
                let tree = new_tree(c"overlay", &folders, &[c"userxattr", c"volatile"])?;
                restrict(&tree, WRITABLE).map(|()| tree)
            }
        }
    }
}

fn overlay(layer: &Layer, scratch: &Path, work: &Path) -> io::Result<Source> {
    let folder = Path::new("layers").join(&layer.name);
    let work = work.join(&layer.name);
    fs::create_dir_all(scratch.join(&work))?;
    fs::create_dir_all(&layer.point)?;
    let lower = layer.lower_folders(&folder);
    let upper = c(folder.join("upper"))?;
    Ok(Source::Layer {
        lower: c(lower)?,
        upper,
        work: c(work)?,
        requested: layer.requested,
        is_partial: layer.is_partial,
    })
}

/// Covers each screened folder with a skeleton of itself, and puts back what is kept.
fn screens(plan: &Plan) -> io::Result<Grafts> {
    let policy = &plan.policy;
    let screens = &plan.policy.screens;
    let skeleton = policy.scratch.join("skeleton");
    let bone = |path: &Path| skeleton.join(path.strip_prefix("/").unwrap_or(path));
    let mut grafts = Grafts::new();
    for folder in &screens.folders {
        fs::create_dir_all(bone(folder))?;
        grafts.push((folder.clone(), Source::Host(c(bone(folder))?, READ_ONLY)));
    }
    let is_mounted = |path: &PathBuf| {
        plan.direct.contains(path) || policy.layers.iter().any(|layer| layer.point == *path)
    };
    for (path, source) in in_place(&screens.kept, READ_ONLY)? {
        make_point(&bone(&path), path.is_dir())?;
        if !is_mounted(&path) {
            grafts.push((path, source));
        }
    }
    for link in screens.links.iter().filter(|link| !bone(link).is_symlink()) {
        fs::create_dir_all(bone(link.parent().unwrap_or(link)))?;
        // Another command may have made it since, or the user removed it.
        let _ = link.read_link().and_then(|target| symlink(target, bone(link)));
    }
    if let Some(mirror) = &policy.mirror {
        make_point(&bone(&mirror.checkout), true)?;
        for (link, target) in mirror.links() {
            make_point(&bone(&link), target.is_dir())?;
            grafts.push((link, Source::Host(c(target)?, READ_ONLY)));
        }
    }
    Ok(grafts)
}

fn make_point(path: &Path, is_folder: bool) -> io::Result<()> {
    if path.exists() {
        Ok(())
    } else if is_folder {
        fs::create_dir_all(path)
    } else {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(path, "")
    }
}

/// What goes over each hidden path, and over each settings file that holds a token.
fn covers(plan: &Plan) -> io::Result<Grafts> {
    let policy = &plan.policy;
    let empty = policy.scratch.join("empty");
    let mut grafts = Grafts::new();
    for path in policy.unreadable.iter().filter(|path| policy.screens.shows(path)) {
        let backing = crate::sandbox::layer::backing(policy, path);
        if backing.is_dir() {
            fs::create_dir_all(&empty)?;
            grafts.push((path.clone(), Source::Host(c(&empty)?, READ_ONLY)));
        } else if backing.exists() {
            // A device on a mount that allows none cannot be opened, even by root.
            grafts.push((path.clone(), Source::Host(c("/dev/null")?, READ_ONLY)));
        }
    }
    for (copy, path) in policy.redacted.lock().iter().flatten() {
        // A command that was given the network may have to log in to a mirror.
        if !plan.network || policy.unreadable.contains(path) {
            grafts.push((path.clone(), Source::Host(c(copy)?, READ_ONLY)));
        }
    }
    Ok(grafts)
}

fn clone_tree(path: &CStr, attributes: u64) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let flags = flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = mount::open_tree(open_real(path)?, c"", flags)?;
    restrict(&tree, attributes).map(|()| tree)
}

fn new_tree(kind: &CStr, options: &[(&CStr, &CStr)], flags: &[&CStr]) -> Result<OwnedFd> {
    let config = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options
        .iter()
        .try_for_each(|(key, value)| mount::fsconfig_set_string(&config, *key, *value))?;
    flags.iter().try_for_each(|flag| mount::fsconfig_set_flag(&config, *flag))?;
    mount::fsconfig_create(&config)?;
    mount::fsmount(&config, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
}

fn restrict(tree: &OwnedFd, attr_set: u64) -> Result<()> {
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let tree = tree.as_raw_fd();
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&change);
    // SAFETY: the pointers outlive the call, and `size` is that of `change`.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &change, size)
    })
    .map(drop)
}

fn attach(tree: &OwnedFd, point: &CStr) -> Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    match open_real(point) {
        // The agent has deleted it in a layer.
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(()),
        point => mount::move_mount(tree, c"", point?, c"", flags),
    }
}
