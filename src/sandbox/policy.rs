//! A [`Spec`] with its links resolved and the usual paths added: what every level enforces.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::layer::Layer;
use super::{Level, Spec, usual};
use crate::disk::children;
use crate::path::{read_link, resolve, walk};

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
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Policy {
    pub fn new(spec: &Spec, level: Level) -> io::Result<Self> {
        let scratch = spec.scratch.canonicalize()?;
        let (tmp, cache) = (scratch.join("tmp"), scratch.join("cache"));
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
            variables: vec![("TMPDIR", tmp)],
            granted,
            scratch,
            ..Self::default()
        };
        let mut protected: Vec<_> = spec.protected.iter().flat_map(|path| names(path)).collect();
        if level == Level::Namespaces {
            policy.add_layers(spec)?;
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
            policy.variables.push(("COVERAGE_FILE", cache.join("coverage")));
        }
        policy.hide(spec);
        protected.extend(policy.unreadable.iter().cloned());
        protected.retain(|path| within(path, &policy.writable));
        policy.holes = protected;

        let mut movable: Vec<_> = usual::caches(&spec.home).collect();
        movable.retain(|cache| cache.replaceable || !cache.folder.exists());
        movable.extend(usual::shared_build_folder().map(|folder| usual::Cache {
            variable: "CARGO_TARGET_DIR",
            folder,
            replaceable: true,
        }));
        for usual::Cache { variable, folder, .. } in movable {
            if !policy.takes_writes(&resolve(&folder)) {
                policy.variables.push((variable, cache.join(variable.to_lowercase())));
            }
        }
        Ok(policy)
    }

    fn add_layers(&mut self, spec: &Spec) -> io::Result<()> {
        for (source, point) in &spec.layers {
            self.layers.push(Layer::new(&self.scratch, resolve(source), resolve(point), true)?);
        }
        if let Some(checkout) = &self.throwaway {
            self.layers.push(Layer::new(&self.scratch, checkout.clone(), checkout.clone(), true)?);
        }
        let temporary = ["/tmp", SHARED_MEMORY].map(|folder| resolve(Path::new(folder)));
        let sources = self.layers.iter().map(|layer| &layer.source);
        let named = [&spec.home, &self.scratch].into_iter().chain(sources);
        for path in named.chain(&self.granted).chain(&spec.protected).map(|path| resolve(path)) {
            let top =
                path.ancestors().find(|top| temporary.iter().any(|t| top.parent() == Some(t)));
            self.unlayered.extend(top.map(Path::to_owned));
        }
        self.unlayered.sort();
        self.unlayered.dedup();

        let caches = usual::caches(&spec.home).map(|cache| cache.folder);
        for folder in caches.chain(usual::shared_build_folder()).chain(["/tmp".into()]) {
            let folder = resolve(&folder);
            if folder.is_dir() && !self.takes_writes(&folder) {
                self.layers.push(Layer::new(&self.scratch, folder.clone(), folder, false)?);
            }
        }
        Ok(())
    }

    fn hide(&mut self, spec: &Spec) {
        let needed = [&self.writable[..], self.throwaway.as_slice()].concat();
        for path in spec.unreadable.iter().chain(&usual::credential_paths(&spec.home)) {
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

fn nearest<'a>(path: &Path, roots: &'a [PathBuf]) -> Option<&'a PathBuf> {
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
