//! Where an agent may write. Children inherit this, and can only narrow it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::servers::Servers;
use crate::definition::Definition;
use crate::types::mode::Mode;
use crate::util::path::resolve;
use crate::worktree::Worktree;

#[derive(Clone, Default)]
pub struct Bounds {
    /// The root of the files that it works on: the project, or a worktree.
    pub checkout: PathBuf,
    pub read_only: bool,
    pub worktree: Option<Arc<Worktree>>,
    /// The MCP servers that work on that worktree.
    pub servers: Arc<Servers>,
    /// Absolute, with links resolved.
    pub write_paths: Option<Vec<PathBuf>>,
    /// The modes that its definition and those above it ask for, from the top down.
    modes: Vec<Mode>,
}

impl Bounds {
    pub fn of_project(root: &Path) -> Self {
        Self { checkout: root.to_owned(), ..Self::default() }
    }

    /// The bounds of an agent with this definition, started from within these.
    pub fn narrowed(&self, definition: &Definition) -> Self {
        let mut bounds = self.clone();
        bounds.read_only |= definition.read_only || definition.permission_mode == Some(Mode::Plan);
        bounds.modes.extend(definition.permission_mode.filter(|mode| *mode != Mode::Plan));
        if let Some(written) = &definition.write_paths {
            // A link in the checkout must not lead a relative path out of it.
            let place = |path: &PathBuf| {
                let real = resolve(&self.checkout.join(path));
                let may_leave =
                    self.worktree.is_none() && (path.is_absolute() || path.starts_with(".."));
                (may_leave || real.starts_with(&self.checkout)).then_some(real)
            };
            let own: Vec<PathBuf> = written.iter().filter_map(place).collect();
            bounds.write_paths =
                Some(self.write_paths.as_ref().map_or(own.clone(), |above| overlap(above, &own)));
        }
        bounds
    }

    /// The same bounds, on a worktree's copy of the checkout.
    pub fn in_worktree(self, worktree: Worktree) -> Self {
        let moved = |paths: &Vec<PathBuf>| {
            let inside = paths.iter().filter_map(|path| path.strip_prefix(&self.checkout).ok());
            inside.map(|path| worktree.path.join(path)).collect()
        };
        let write_paths = self.write_paths.as_ref().map(moved);
        Self {
            checkout: worktree.path.clone(),
            write_paths,
            servers: Arc::new(Servers::of_worktree(worktree.is_untouched)),
            worktree: Some(Arc::new(worktree)),
            ..self
        }
    }

    pub fn is_narrowed(&self) -> bool {
        self.read_only || self.worktree.is_some() || self.write_paths.is_some()
    }

    /// The mode in force here while the user's is `user`.
    pub fn mode(&self, user: Mode) -> Mode {
        self.modes.iter().fold(user, |mode, &wanted| {
            let is_allowed_raise = mode == Mode::Default && wanted == Mode::AcceptEdits;
            if wanted.is_within(mode) || is_allowed_raise { wanted } else { mode }
        })
    }

    /// The only places that it may write, if it is held to some. Read-only is not considered.
    pub fn writable(&self) -> Option<Vec<PathBuf>> {
        self.write_paths
            .clone()
            .or_else(|| self.worktree.as_ref().map(|worktree| vec![worktree.path.clone()]))
    }
}

/// The places that lie in both lists.
fn overlap(left: &[PathBuf], right: &[PathBuf]) -> Vec<PathBuf> {
    let inside = |paths: &[PathBuf], others: &[PathBuf]| -> Vec<PathBuf> {
        paths
            .iter()
            .filter(|path| others.iter().any(|other| path.starts_with(other)))
            .cloned()
            .collect()
    };
    let mut both = [inside(left, right), inside(right, left)].concat();
    both.sort();
    both.dedup();
    both
}
