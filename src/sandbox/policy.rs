//! A [`Spec`] with its links resolved and the usual paths added: what every level enforces.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;

use super::layer::{Layer, Overlay, name_of};
use super::screen::Screens;
use super::{Level, Loopback, Mirror, Spec, cache_home, home, usual};
use crate::util::disk::children;
use crate::util::path::{read_link, rebase, resolve, walk};
use crate::util::secrets::Secrets;

pub const SHARED_MEMORY: &str = "/dev/shm";

/// Links are resolved once, here, so that a command cannot widen a path by making it a link.
#[derive(Debug, Default)]
pub struct Policy {
    pub scratch: PathBuf,
    /// The writable paths that the caller named.
    pub granted: Vec<PathBuf>,
    /// Those, the scratch space, and build output where there are no layers.
    pub writable: Vec<PathBuf>,
    /// The protected and unreadable paths that lie in a writable one.
    pub holes: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub throwaway: Option<PathBuf>,
    pub layers: Vec<Layer>,
    /// Folders in `/tmp` that hold the user's files. A write there must fail, not seem to succeed.
    pub unlayered: Vec<PathBuf>,
    pub variables: Vec<(OsString, OsString)>,
    pub screens: Screens,
    /// Set if the worktree is mounted over the checkout.
    pub mirror: Option<Mirror>,
    pub keeps_own_path: bool,
    /// Copies of tools' settings without their tokens, each with the path of the real file.
    pub redacted: Mutex<Option<Vec<(PathBuf, PathBuf)>>>,
    /// False if the command only gets the view: it is then kept from nothing.
    pub restricted: bool,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub loopback: Arc<Loopback>,
}

impl Policy {
    pub fn new(spec: &Spec, level: Level) -> io::Result<Self> {
        let scratch = spec.scratch.canonicalize()?;
        let caches = spec.caches.as_deref().map_or(scratch.clone(), resolve);
        let tmp = scratch.join("tmp");
        let cache = caches.join("cache");
        fs::create_dir_all(&tmp)?;
        fs::create_dir_all(&cache)?;
        let granted: Vec<_> = spec.writable.iter().map(|path| resolve(path)).collect();
        let mut policy = Self {
            writable: [&granted[..], &[tmp.clone(), cache.clone()]].concat(),
            sockets: spec.sockets.iter().map(|path| resolve(path)).collect(),
            throwaway: spec
                .throwaway
                .as_deref()
                .map(resolve)
                .filter(|path| !granted.contains(path)),
            variables: vec![("TMPDIR".into(), tmp.into())],
            restricted: true,
            loopback: spec.loopback.clone(),
            granted,
            scratch,
            ..Self::default()
        };
        policy.place_worktree(spec, level);
        let mut protected: Vec<_> = spec.protected.iter().flat_map(|path| names(path)).collect();
        if level == Level::Namespaces {
            policy.add_layers(spec, &caches)?;
        } else if !spec.layers.is_empty() {
            return Err(io::Error::other("copy-on-write layers need namespaces"));
        } else if let Some(checkout) = &policy.throwaway {
            for output in usual::ignored_build_output(checkout) {
                // Cargo would make it under another name first, which is not writable.
                if output.ends_with("target") && output.with_file_name("Cargo.lock").exists() {
                    let _ = fs::create_dir(&output);
                }
                policy.writable.push(output);
            }
            protected.push(checkout.clone());
            // Python's coverage would make files with random names beside its own.
            policy.variables.push(("COVERAGE_FILE".into(), cache.join("coverage").into()));
        }
        policy.hide(spec);
        protected.extend(policy.unreadable.iter().cloned());
        protected.retain(|path| within(path, &policy.writable));
        policy.holes = protected;
        policy.screen(spec);
        policy.lend_cache_home(spec, &caches)?;

        let mut movable: Vec<_> = usual::caches(&spec.home).collect();
        movable.retain(|cache| cache.replaceable || !cache.folder.exists());
        movable.extend(usual::shared_build_folder().map(|folder| usual::Cache {
            variable: "CARGO_TARGET_DIR",
            folder,
            replaceable: true,
        }));
        for usual::Cache { variable, folder, .. } in movable {
            if !policy.takes_writes(&policy.outside(&resolve(&folder))) {
                policy
                    .variables
                    .push((variable.into(), cache.join(variable.to_lowercase()).into()));
            }
        }
        Ok(policy)
    }

    /// Only the view of `spec`'s worktree, for a program that is not confined.
    pub fn of_view(spec: &Spec) -> io::Result<Self> {
        let scratch = spec.scratch.canonicalize()?;
        let layer = |overlay| Layer::new(&scratch, overlay, true);
        let layers = spec.layers.iter().map(layer).collect::<io::Result<_>>()?;
        let loopback = spec.loopback.clone();
        let mut policy = Self { layers, scratch, loopback, ..Self::default() };
        policy.place_worktree(spec, Level::Namespaces);
        // The links must make way for mounts.
        policy.screens.folders.extend(policy.mirror.iter().map(|it| it.links.clone()));
        Ok(policy)
    }

    /// Sees to it that paths which name the user's checkout lead to the worktree, where it can.
    fn place_worktree(&mut self, spec: &Spec, level: Level) {
        let Some(mirror) = &spec.mirror else { return };
        if level == Level::Namespaces && mirror.can_be_mounted() {
            self.mirror = Some(mirror.clone());
            self.keeps_own_path = spec.keeps_own_path;
        } else {
            self.variables.extend(mirror.variables());
        }
    }

    /// Hides the home and our own data, less what the command needs.
    fn screen(&mut self, spec: &Spec) {
        let mut folders: Vec<_> =
            [&spec.home].into_iter().chain(&spec.data).map(|it| resolve(it)).collect();
        let mut needed = home::toolchains(&spec.home, &spec.project);
        needed.extend(usual::caches(&spec.home).map(|cache| cache.folder));
        needed.retain(|path| path.exists());
        // Where it is the home or holds it, this opens the home.
        let mut named = [&spec.readable[..], &self.writable, &self.sockets].concat();
        named.extend(self.layers.iter().filter(|it| it.requested).map(|it| it.point.clone()));
        named.extend(self.throwaway.clone());
        needed.extend(usual::shared_build_folder());
        if let Some(mirror @ Mirror { checkout, worktree, links }) = &spec.mirror {
            // What remembers the checkout's path must fail, and not judge the user's files.
            needed.retain(|path| !path.starts_with(checkout));
            named.retain(|path| path != checkout);
            named.push(worktree.clone());
            if self.mirror.is_some() {
                folders.push(links.clone());
            } else {
                folders.push(checkout.clone());
                named.extend(mirror.links().map(|(link, _)| link));
            }
        }
        let is_opened = |folder: &Path| named.iter().any(|path| folder.starts_with(resolve(path)));
        if is_opened(&folders[0]) {
            folders.remove(0);
        }
        // It is often a link to another disk.
        let cache_home = resolve(&spec.home.join(".cache"));
        if !within(&cache_home, &folders) && !is_opened(&cache_home) {
            folders.push(cache_home);
        }
        folders.retain(|folder| folder.is_dir());
        self.screens = Screens::new(folders, &[needed, named].concat());
    }

    /// Gives commands a `~/.cache` that they can write, with no more of the user's than they need.
    fn lend_cache_home(&mut self, spec: &Spec, caches: &Path) -> io::Result<()> {
        let folder = resolve(&usual::cache_home(&spec.home));
        let layer = self.layers.iter_mut().find(|layer| layer.point == folder);
        if let Some(layer) = layer
            && !self.screens.shows(&folder)
        {
            let others = children(&folder).filter(|it| !cache_home::is_needed(it, &self.screens));
            if layer.leave_out(others).is_ok() {
                self.screens.keep(&folder);
            } else {
                self.layers.retain(|layer| layer.point != folder);
            }
        }
        if !self.takes_writes(&self.outside(&folder)) {
            let private = caches.join("cache/xdg_cache_home");
            cache_home::stand_in(&folder, &private, &self.scratch, &self.screens)?;
            self.variables.push(("XDG_CACHE_HOME".into(), private.into()));
        }
        Ok(())
    }

    /// Writes the copies for `redacted`, the first time.
    pub fn redact(&self, secrets: &Secrets) -> io::Result<()> {
        let mut redacted = self.redacted.lock();
        if redacted.is_none() && self.restricted {
            let mut copies = Vec::new();
            for (path, text) in secrets.redacted_settings() {
                let copy = self.scratch.join(name_of([path]));
                let path = resolve(path);
                let is_credential = within(&path, &self.unreadable) && !path.ends_with(".npmrc");
                if self.screens.shows(&path)
                    && !is_credential
                    && self.writable_root(&path).is_none()
                {
                    fs::write(&copy, text)?;
                    copies.push((copy, path));
                }
            }
            *redacted = Some(copies);
        }
        Ok(())
    }

    /// The path at which a command sees the host's `path`.
    pub fn inside(&self, path: &Path) -> PathBuf {
        let moved = self.mirror.as_ref().and_then(|it| rebase(path, &it.worktree, &it.checkout));
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// The host's name for what a command sees at `path`.
    pub fn outside(&self, path: &Path) -> PathBuf {
        let moved = self.mirror.as_ref().and_then(|it| rebase(path, &it.checkout, &it.worktree));
        moved.unwrap_or_else(|| path.to_owned())
    }

    fn add_layers(&mut self, spec: &Spec, caches: &Path) -> io::Result<()> {
        let project = self.throwaway.clone().map(Overlay::in_place);
        for overlay in spec.layers.iter().chain(&project) {
            self.layers.push(Layer::new(&self.scratch, overlay, true)?);
        }
        let temporary = ["/tmp", SHARED_MEMORY].map(|folder| resolve(Path::new(folder)));
        let sources = self.layers.iter().map(|layer| &layer.source);
        let named = [&spec.home, &self.scratch].into_iter().chain(sources).chain(&spec.readable);
        for path in named.chain(&self.granted).chain(&spec.protected).map(|path| resolve(path)) {
            let top =
                path.ancestors().find(|top| temporary.iter().any(|t| top.parent() == Some(t)));
            self.unlayered.extend(top.map(Path::to_owned));
        }
        self.unlayered.sort();
        self.unlayered.dedup();

        let packages = usual::caches(&spec.home).map(|cache| cache.folder);
        let shared = [usual::cache_home(&spec.home)].into_iter().chain(packages);
        let shared = shared.map(|folder| (folder, caches));
        let scratch = self.scratch.clone();
        let own = usual::shared_build_folder().into_iter().chain(["/tmp".into()]);
        for (folder, store) in shared.chain(own.map(|folder| (folder, &*scratch))) {
            let folder = resolve(&folder);
            if folder.is_dir() && !self.takes_writes(&self.outside(&folder)) {
                let writes = Some(store.join("writes").join(name_of([&folder])));
                let overlay = Overlay { writes, ..Overlay::in_place(folder) };
                self.layers.push(Layer::new(&scratch, &overlay, false)?);
            }
        }
        Ok(())
    }

    fn hide(&mut self, spec: &Spec) {
        let needed = [&self.writable[..], self.throwaway.as_slice()].concat();
        let mut credentials = usual::credential_paths(&spec.home);
        credentials.retain(|path| !within(path, &spec.own_state));
        for path in spec.unreadable.iter().chain(&credentials) {
            let path = resolve(path);
            let inside = |kept: &&PathBuf| kept.starts_with(&path) && **kept != path;
            let kept: Vec<_> = needed.iter().filter(inside).cloned().collect();
            let moved = self.layers.iter().filter(|layer| layer.source != layer.point);
            let shown =
                |layer: &Layer| Some(layer.point.join(path.strip_prefix(&layer.source).ok()?));
            self.unreadable.extend(moved.filter_map(shown));
            self.unreadable.extend(all_but(&path, &kept));
        }
    }

    /// The writable path that covers `path`, unless a hole is nearer.
    pub fn writable_root(&self, path: &Path) -> Option<&PathBuf> {
        let root = nearest(path, &self.writable)?;
        nearest(path, &self.holes).is_none_or(|hole| !hole.starts_with(root)).then_some(root)
    }

    /// The layer that takes a write to `path`.
    pub fn layer_of(&self, path: &Path) -> Option<&Layer> {
        let covering = self.layers.iter().filter(|layer| path.starts_with(&layer.point));
        let layer = covering.max_by_key(|layer| layer.point.as_os_str().len())?;
        let below = |other: Option<&PathBuf>| {
            other.is_some_and(|other| other.starts_with(&layer.point) && *other != layer.point)
        };
        let covered = below(nearest(path, &self.writable)) || below(nearest(path, &self.unlayered));
        (!covered).then_some(layer)
    }

    /// Whether a write to `path` succeeds, for real or in a layer.
    pub fn takes_writes(&self, path: &Path) -> bool {
        self.writable_root(path).is_some() || self.layer_of(path).is_some()
    }
}

pub fn within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

pub fn nearest<'a>(path: &Path, roots: &'a [PathBuf]) -> Option<&'a PathBuf> {
    roots.iter().filter(|root| path.starts_with(root)).max_by_key(|root| root.as_os_str().len())
}

/// The fewest existing paths that cover all of `root` but `exceptions`.
pub fn all_but(root: &Path, exceptions: &[PathBuf]) -> Vec<PathBuf> {
    let inside: Vec<_> = exceptions.iter().filter(|path| path.starts_with(root)).cloned().collect();
    if inside.is_empty() {
        return vec![root.to_owned()];
    }
    if inside.iter().any(|path| path == root) {
        return Vec::new();
    }
    let unlinked = children(root).filter(|child| !child.is_symlink());
    unlinked.flat_map(|child| all_but(&child, &inside)).collect()
}

pub fn is_real(path: &Path) -> bool {
    resolve(path) == path
}

/// What `path` leads to and, if it is a link, the link itself.
fn names(path: &Path) -> Vec<PathBuf> {
    let link = walk("/".into(), path, false, read_link);
    link.filter(|link| link.is_symlink()).into_iter().chain([resolve(path)]).collect()
}
