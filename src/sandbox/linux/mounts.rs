//! The file tree of one command: all read-only, with layers and writable paths grafted on.
//!
//! Each command mounts its own, because an overlay may not notice a later change to its source.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use super::broker::open_real;
use super::launch::{Fault, Step, checked};
use super::{DEVICES, Plan};
use crate::sandbox::layer::Layer;
use crate::sandbox::policy::{SHARED_MEMORY, is_real};

const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

enum Source {
    /// What the host has at the same path, with these restrictions.
    Host(u64),
    /// An overlay of these folders, which are relative to the scratch folder.
    Layer {
        lower: CString,
        upper: CString,
        work: CString,
        requested: bool,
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
    /// Each hidden path, and what covers it.
    masks: Vec<(CString, CString)>,
    scratch: CString,
    cwd: CString,
    pub network: bool,
    /// The contents of `uid_map` and `gid_map`, the widest first.
    pub ids: [[String; 2]; 2],
}

fn c(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

impl Mounts {
    pub fn new(plan: &Plan, cwd: &Path) -> io::Result<Self> {
        let policy = &plan.policy;
        let host = |attributes| move |path: &PathBuf| (path.clone(), Source::Host(attributes));
        let mut grafts: Vec<_> = policy.unlayered.iter().map(host(READ_ONLY)).collect();
        grafts.extend(plan.direct.iter().map(host(WRITABLE)));
        for layer in &policy.layers {
            if layer.source.is_dir() && is_real(&layer.point) {
                grafts.push((layer.point.clone(), overlay(layer, &policy.scratch, &plan.work)?));
            }
        }
        let covered = |hole: &&PathBuf| !policy.unreadable.contains(hole);
        grafts.extend(policy.holes.iter().filter(covered).map(host(READ_ONLY)));
        grafts.extend(DEVICES.map(PathBuf::from).iter().map(host(MOUNT_ATTR_RDONLY)));
        grafts.push(("/dev/pts".into(), Source::Terminals));
        if !policy.unlayered.iter().any(|folder| folder.starts_with(SHARED_MEMORY)) {
            grafts.push((SHARED_MEMORY.into(), Source::SharedMemory));
        }
        grafts.retain(|(point, _)| point.exists() && !point.is_symlink());
        grafts.sort_by_key(|(point, _)| point.components().count());

        let empty = policy.scratch.join("empty");
        fs::create_dir_all(&empty)?;
        // A device on a mount that allows none cannot be opened, even by root.
        let cover = |path: &Path| c(if path.is_dir() { &empty } else { Path::new("/dev/null") });
        let moved = |path: &PathBuf| crate::sandbox::layer::backing(policy, path);
        let hidden = policy.unreadable.iter().map(|path| (path, moved(path)));
        let hidden = hidden.filter(|(_, backing)| backing.exists());
        let graft = |(point, source)| Ok(Graft { point: c(point)?, source, tree: None });
        Ok(Self {
            grafts: grafts.into_iter().map(graft).collect::<io::Result<_>>()?,
            masks: hidden.map(|(at, is)| Ok((c(at)?, cover(&is)?))).collect::<io::Result<_>>()?,
            scratch: c(&policy.scratch)?,
            cwd: c(std::path::absolute(cwd)?)?,
            network: plan.network,
            ids: [
                id_maps("uid_map", rustix::process::geteuid().as_raw()),
                id_maps("gid_map", rustix::process::getegid().as_raw()),
            ],
        })
    }

    /// Rebuilds the tree of the calling process, which is in its new namespaces.
    pub fn apply(&mut self) -> std::result::Result<(), Fault<'_>> {
        let private = mount::MountPropagationFlags::PRIVATE | mount::MountPropagationFlags::REC;
        mount::mount_change(c"/", private).step("detach the mounts of", c"/")?;
        rustix::process::chdir(&*self.scratch).step("enter", &self.scratch)?;
        // All sources are taken first, while nothing is read-only or covered.
        for Graft { point, source, tree } in &mut self.grafts {
            match (source.open(point), &source) {
                (Ok(opened), _) => *tree = Some(opened),
                (Err(errno), Source::Layer { requested: true, .. }) => {
                    Fault { step: "put a private layer over", path: point, errno }.report();
                    *tree = clone_tree(point, READ_ONLY).ok();
                }
                (Err(errno), Source::Host(_)) if !matches!(errno, Errno::NOENT | Errno::LOOP) => {
                    Fault { step: "mount", path: point, errno }.exit();
                }
                (Err(_), _) => {}
            }
        }
        let root = open_real(c"/").step("open", c"/")?;
        restrict(&root, READ_ONLY).step("make read-only", c"/")?;
        for Graft { point, tree, .. } in &self.grafts {
            tree.iter().try_for_each(|tree| attach(tree, point)).step("mount", point)?;
        }
        for (point, cover) in &self.masks {
            let cover = clone_tree(cover, READ_ONLY);
            cover.and_then(|cover| attach(&cover, point)).step("hide", point)?;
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
    fn open(&self, point: &CStr) -> Result<OwnedFd> {
        match self {
            Self::Host(attributes) => clone_tree(point, *attributes),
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
    let (folder, work) = (Path::new("layers").join(&layer.name), work.join(&layer.name));
    fs::create_dir_all(scratch.join(&work))?;
    fs::create_dir_all(&layer.point)?;
    let (lower, upper) = (c(folder.join("lower"))?, c(folder.join("upper"))?);
    Ok(Source::Layer { lower, upper, work: c(work)?, requested: layer.requested })
}

/// Root keeps every id, so that it can still work on other users' files. Others may map only one.
fn id_maps(file: &str, own: u32) -> [String; 2] {
    let ranges = fs::read_to_string(Path::new("/proc/self").join(file)).unwrap_or_default();
    let same = |range: &str| match range.split_whitespace().collect::<Vec<_>>()[..] {
        [first, _, count] => format!("{first} {first} {count}\n"),
        _ => String::new(),
    };
    [ranges.lines().map(same).collect(), format!("{own} {own} 1\n")]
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
    let (tree, flags) = (tree.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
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
