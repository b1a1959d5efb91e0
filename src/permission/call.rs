//! What is judged, and the answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::util::path::{rebase, resolve, tidy};

/// What a tool call would do. Paths are absolute, and not yet resolved.
#[derive(Clone, Debug)]
pub enum Action {
    /// Reads a file, or searches a folder.
    Read(PathBuf),
    Edit(PathBuf),
    Shell(String),
    Fetch(url::Url),
    /// Starts the agent of this name.
    Delegate(String),
    /// Touches nothing outside the conversation.
    Harmless,
    /// Has effects that we cannot see, so it asks unless a rule allows it.
    Other,
}

/// One tool call, and where it is made.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    pub action: &'a Action,
    pub scope: &'a Scope,
}

/// The folders of the agent that makes a call.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub cwd: PathBuf,
    pub home: PathBuf,
    /// The working folders.
    pub folders: Vec<PathBuf>,
    /// Further folders that may be read freely.
    pub readable: Vec<PathBuf>,
    /// So may those of skills and plugins. There can be hundreds, so all calls share one list.
    pub skill_folders: Arc<[PathBuf]>,
    /// Paths that are protected besides the protected names.
    pub protected: Vec<PathBuf>,
    /// A worktree and its project's root. A path in the first is judged as the same in the second.
    pub mirror: Option<(PathBuf, PathBuf)>,
    /// Other worktrees that are judged in the same way.
    pub copies: Vec<(PathBuf, PathBuf)>,
}

/// What the rules say of a call, before the mode and confinement are heard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A deny rule matches.
    Denied(String),
    /// An ask rule matches, or a deny or ask rule cannot be ruled out.
    AskRule(String),
    /// Allow rules cover every part that needs one.
    Allowed,
    /// It needs no rule.
    Routine,
    /// It changes only unprotected files in the working folders.
    LocalEdit,
    /// It changes these protected paths, which no rule can allow.
    Protected(Vec<PathBuf>),
    /// Nothing allows it.
    Open(String),
}

/// A path under both of its names, each as the project would have it.
pub(super) struct Target {
    /// As it was written, less `.` and `..`.
    pub named: PathBuf,
    /// Where it leads.
    pub real: PathBuf,
}

impl Scope {
    pub(super) fn target(&self, path: &Path) -> Target {
        let path = self.cwd.join(path);
        Target { named: self.in_project(&tidy(&path)), real: self.in_project(&resolve(&path)) }
    }

    /// The project's counterpart of a path in the worktree; any other path as it is.
    pub(super) fn in_project(&self, path: &Path) -> PathBuf {
        let mut worktrees = self.mirror.iter().chain(&self.copies);
        let moved = worktrees.find_map(|(worktree, root)| rebase(path, worktree, root));
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// The worktree's counterpart of a path in the project.
    pub(super) fn in_worktree(&self, path: &Path) -> Option<PathBuf> {
        self.mirror.as_ref().and_then(|(worktree, root)| rebase(path, root, worktree))
    }

    pub(super) fn works_in(&self, target: &Target) -> bool {
        self.holds(&self.folders, target)
    }

    pub(super) fn reads_in(&self, target: &Target) -> bool {
        self.works_in(target)
            || self.holds(&self.readable, target)
            || self.holds(&self.skill_folders, target)
    }

    fn holds(&self, folders: &[PathBuf], target: &Target) -> bool {
        folders.iter().any(|folder| target.real.starts_with(self.in_project(&resolve(folder))))
    }
}
