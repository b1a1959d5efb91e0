//! The sandboxes of one agent, and what each lets its commands touch.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::Context;
use crate::permission::{self, Rules};
use crate::sandbox::{self, Loopback, Overlay, Sandbox, Spec};
use crate::util::disk::remove_folder;
use crate::util::path::{rebase, resolve};

/// The files that deny rules match are looked for again once this many times the length of the last
/// search has passed: before each command if that is quick, and never for much of the time.
const SEARCH_SPACING: u32 = 20;

#[derive(Default)]
pub struct Sandboxes {
    /// Made on first need: one for when it may write, one for when it is read-only.
    made: Mutex<[Option<Made>; 2]>,
    loopback: Arc<Loopback>,
    /// The finished worktrees of its children that its commands have named.
    visited: Mutex<Vec<PathBuf>>,
}

struct Made {
    sandbox: Arc<Sandbox>,
    denied: Denied,
    search_again: Instant,
}

/// The existing paths that deny rules keep from being read, and from being changed.
#[derive(PartialEq)]
struct Denied {
    hidden: Vec<PathBuf>,
    frozen: Vec<PathBuf>,
}

impl Sandboxes {
    /// Has the next command get a new sandbox, which keeps what the old one wrote.
    pub fn renew(&self) {
        *self.made.lock() = Default::default();
    }
}

impl Context {
    /// Lets its commands read and build in each child's finished worktree that `script` names.
    pub fn visit_worktrees_in(&self, script: &str) {
        let mut named = self.tool_state.lock().worktrees.clone();
        named.retain(|path| script.contains(&*path.to_string_lossy()));
        named.retain(|path| !self.sandboxes.visited.lock().contains(path));
        if !named.is_empty() {
            self.sandboxes.visited.lock().extend(named);
            self.sandboxes.renew();
        }
    }

    /// The sandbox of its latest confined command, or else a new one.
    pub fn sandbox(&self) -> Result<Arc<Sandbox>, sandbox::Error> {
        match self.made_sandbox() {
            Some(sandbox) => Ok(sandbox),
            None => self.next_sandbox(),
        }
    }

    /// Its sandbox, if that may show files that are not on the disk at their paths.
    pub fn layered_sandbox(&self) -> Option<Arc<Sandbox>> {
        match &self.bounds.worktree {
            Some(worktree) if !worktree.layers().is_empty() => self.sandbox().ok(),
            _ => self.made_sandbox(),
        }
    }

    fn made_sandbox(&self) -> Option<Arc<Sandbox>> {
        let made = self.sandboxes.made.lock();
        made[usize::from(self.is_read_only())].as_ref().map(|made| made.sandbox.clone())
    }

    /// The sandbox for a command that is about to start. This blocks.
    pub fn next_sandbox(&self) -> Result<Arc<Sandbox>, sandbox::Error> {
        let mut all = self.sandboxes.made.lock();
        let slot = &mut all[usize::from(self.is_read_only())];
        let began = Instant::now();
        if let Some(made) = slot.as_ref().filter(|made| began < made.search_again) {
            return Ok(made.sandbox.clone());
        }
        let denied = self.denied();
        let search_again = began + began.elapsed() * SEARCH_SPACING;
        let sandbox = match slot.take() {
            Some(made) if made.denied == denied => made.sandbox,
            _ => Arc::new(Sandbox::new(self.spec(&denied))?),
        };
        *slot = Some(Made { sandbox: sandbox.clone(), denied, search_again });
        Ok(sandbox)
    }

    /// A sandbox for a check. It shows the files that the user will get, and not what the agent's
    /// commands left in layers that end with it. This blocks.
    pub fn check_sandbox(&self) -> Result<Arc<Sandbox>, sandbox::Error> {
        let mut spec = self.sandbox_spec();
        let scratch = self.scratch().join("check");
        remove_folder(&scratch).map_err(|error| sandbox::Error::in_scratch(&scratch, error))?;
        spec.caches = Some(std::mem::replace(&mut spec.scratch, scratch));
        if let Some(worktree) = &self.bounds.worktree {
            let layers = worktree.ready_for_check(self.services.config.worktree_setup.is_some());
            spec.layers = layers.map_err(sandbox::Error::Worktree)?;
        }
        Sandbox::new(spec).map(Arc::new)
    }

    /// What its commands may touch now.
    pub fn sandbox_spec(&self) -> Spec {
        self.spec(&self.denied())
    }

    fn denied(&self) -> Denied {
        let scope = self.scope();
        let hidden = self.hiding_rules().hidden_paths(&scope);
        let obeys_edit_rules = self.bounds.worktree.is_none() || self.bounds.write_paths.is_some();
        let mut denied = Denied { hidden, frozen: Vec::new() };
        if obeys_edit_rules && !self.is_read_only() {
            denied.frozen = self.session.rules.read().frozen_paths(&scope);
        }
        let settings = &self.services.config.command_sandbox;
        let denying = |tool: &str, paths: &[PathBuf]| {
            let rule = |path: &PathBuf| self.services.rule(&format!("{tool}(/{})", path.display()));
            Rules { deny: paths.iter().flat_map(rule).collect(), ..Rules::default() }
        };
        let reopened: Vec<PathBuf> = settings.readable.iter().map(|path| resolve(path)).collect();
        for path in denying("Read", &settings.unreadable).hidden_paths(&scope) {
            let mut inside = reopened.clone();
            inside.retain(|kept| *kept != path);
            denied.hidden.extend(sandbox::all_but(&path, &inside));
        }
        denied.frozen.extend(denying("Edit", &settings.unwritable).frozen_paths(&scope));
        denied
    }

    fn spec(&self, denied: &Denied) -> Spec {
        let bounds = &self.bounds;
        let scope = self.scope();
        let read_only = self.is_read_only();
        let mut spec = Spec::new(&self.services.places, &self.services.config);
        spec.scratch = self.scratch().join(if read_only { "ro" } else { "rw" });
        spec.loopback = self.sandboxes.loopback.clone();
        spec.readable.extend(scope.folders.iter().chain(&scope.readable).cloned());
        spec.readable.extend_from_slice(&scope.skill_folders);
        spec.readable.extend(self.session.exported_folders());
        spec.unreadable.extend_from_slice(&denied.hidden);
        let settings = &self.services.config.command_sandbox;
        spec.readable.extend_from_slice(&settings.readable);
        if !self.is_confined() {
            spec.writable.extend_from_slice(&settings.writable);
            spec.sockets.extend_from_slice(&settings.sockets);
        }
        if let Some(worktree) = &bounds.worktree {
            worktree.show(&mut spec);
        }
        if read_only {
            spec.throwaway = Some(bounds.checkout.clone());
            spec.layers.iter_mut().for_each(Overlay::keep_writes_apart);
        } else if let (Some(worktree), None) = (&bounds.worktree, &bounds.write_paths) {
            worktree.confine(&mut spec);
        } else {
            let mut places = bounds.write_paths.clone().unwrap_or(scope.folders.clone());
            places.retain(|place| !permission::is_protected(place, &scope));
            places.retain(|place| !denied.frozen.iter().any(|path| place.starts_with(path)));
            spec.writable.extend(places);
            spec.protected = permission::guarded_paths(&scope, &self.services.places.cwd);
            spec.protected.extend_from_slice(&denied.frozen);
            for folder in &scope.folders {
                spec.protected.extend(sandbox::submodule_git_paths(folder));
            }
            if bounds.worktree.is_none() {
                spec.protected.extend(scope.protected);
            }
        }
        for worktree in self.sandboxes.visited.lock().iter().filter(|path| path.is_dir()) {
            spec.readable.push(worktree.clone());
            let own_copy = |path: &PathBuf| rebase(path, &bounds.checkout, worktree);
            spec.unreadable.extend(denied.hidden.iter().filter_map(own_copy));
            if sandbox::level() == Ok(sandbox::Level::Namespaces) {
                spec.layers.push(Overlay::in_place(worktree.clone()));
            }
        }
        spec
    }
}
