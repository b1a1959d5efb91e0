//! One running agent, as its tools see it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::fallback::Fallback;
use super::sandboxes::Sandboxes;
use super::{AgentHandle, Bounds, Budget, Role, Run, Services, Session, Slot, TimeLimit};
use crate::config::Hook;
use crate::definition::{Definition, Memory};
use crate::model::ModelClient;
use crate::permission::{Rule, Scope};
use crate::sandbox;
use crate::types::event::{EventKind, MAIN, Restart, Todo};
use crate::types::message::Effort;
use crate::types::mode::Mode;
use crate::util::path::{resolve, resolve_all};

pub struct Context {
    pub services: Arc<Services>,
    pub session: Arc<Session>,
    pub run: Arc<Run>,
    pub handle: Arc<AgentHandle>,
    pub definition: Arc<Definition>,
    pub role: Role,

    // What its children inherit.
    pub bounds: Bounds,
    /// The folder that it started in.
    pub folder: PathBuf,
    pub planned_model: Arc<ModelClient>,
    pub budget: Arc<Budget>,
    pub time_limit: Option<Arc<TimeLimit>>,
    /// Cancelled to stop it and all below it.
    pub stop: CancellationToken,
    /// 0 with no parent.
    pub depth: usize,
    /// How many subagents there are under its root.
    pub started: Arc<AtomicUsize>,
    /// How many there may be.
    pub most_agents: usize,

    pub slot: Slot,
    pub fallback: Mutex<Fallback>,
    /// The model that a skill has moved it to.
    pub skill_model: OnceLock<Arc<ModelClient>>,
    /// Has the main agent drop what it is doing, while its background agents go on.
    pub interruption: Notify,
    /// Cancelled when the agent ends, which ends its background commands.
    pub ended: CancellationToken,
    pub tool_state: Mutex<ToolState>,
    pub sandboxes: Sandboxes,
}

/// What an agent's tools remember between calls.
#[derive(Default)]
pub struct ToolState {
    pub cwd: PathBuf,
    /// The hash of each file as this agent last read or wrote it.
    pub seen: HashMap<PathBuf, String>,
    /// Nested instruction files that it has been shown.
    pub instructed: HashSet<PathBuf>,
    /// Calls that its skills have approved in advance.
    pub granted: Vec<Rule>,
    /// Calls that its skills disallow.
    pub withdrawn: Vec<Rule>,
    pub skill_hooks: Vec<Hook>,
    pub skill_effort: Option<Effort>,
    pub todos: Vec<Todo>,
    /// The finished worktrees of its children.
    pub worktrees: Vec<PathBuf>,
}

impl ToolState {
    pub fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::Moved(folder) => self.cwd = folder.into(),
            EventKind::FileRead(path, hash) => drop(self.seen.insert(path.into(), hash.clone())),
            EventKind::Todos(todos) => self.todos.clone_from(todos),
            EventKind::OutputDropped(_) => self.instructed.clear(),
            EventKind::Restarted(reason, _) => {
                self.instructed.clear();
                if *reason != Restart::Compacted {
                    self.todos.clear();
                }
            }
            _ => {}
        }
    }
}

impl Context {
    pub fn emit(&self, event: EventKind) {
        self.tool_state.lock().apply(&event);
        self.handle.emit(event);
    }

    pub fn is_main(&self) -> bool {
        self.handle.id == MAIN
    }

    /// The agent above it, if that is at work.
    pub fn parent(&self) -> Option<Arc<Self>> {
        self.session.agents.parent_of(&self.handle)?.at_work()
    }

    /// Whether its role has this tool, and no deny rule takes it away.
    pub fn has_tool(&self, name: &str) -> bool {
        self.role.has(name)
            && !self.session.rules.read().deny.iter().any(|rule| rule.is_bare() && rule.names(name))
    }

    pub fn cwd(&self) -> PathBuf {
        self.tool_state.lock().cwd.clone()
    }

    pub fn mode(&self) -> Mode {
        self.bounds.mode(*self.session.mode.lock())
    }

    pub fn is_read_only(&self) -> bool {
        self.bounds.read_only || self.mode() == Mode::Plan
    }

    /// Whether every command of its is confined, whatever the mode and the rules.
    pub fn is_confined(&self) -> bool {
        self.is_read_only() || self.bounds.is_narrowed()
    }

    /// The most bytes that one result may put into its context.
    pub fn result_room(&self) -> usize {
        self.model().facts.context_window().min(100_000) as usize
    }

    /// The absolute form of a path that the model wrote.
    pub fn absolute(&self, path: &str) -> PathBuf {
        self.in_worktree(match path.strip_prefix("~/") {
            Some(rest) => self.services.places.home.join(rest),
            None => self.cwd().join(path).components().collect(),
        })
    }

    /// For an agent in a worktree, a path in the user's checkout names its own copy.
    pub fn in_worktree(&self, path: PathBuf) -> PathBuf {
        match &self.bounds.worktree {
            Some(worktree) if !path.starts_with(&self.services.places.data) => {
                worktree.own_copy(&path).unwrap_or(path)
            }
            _ => path,
        }
    }

    /// Where the file that the model calls `path` is, as its shell sees it.
    pub fn locate(&self, path: &str) -> PathBuf {
        let path = self.absolute(path);
        match self.layered_sandbox() {
            Some(sandbox) => sandbox.view(&path),
            None => path,
        }
    }

    /// A path from the checkout's root, if it is inside.
    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.bounds.checkout).unwrap_or(path).display().to_string()
    }

    /// Its private folder, under the name that the store knows to clean up.
    pub fn scratch(&self) -> PathBuf {
        crate::store::scratch_of(&self.services.places.data, &self.session.journal.conversation)
            .join(&self.handle.id)
    }

    /// Whether `real` is in its scratch space or memory folder, which need no approval.
    pub fn owns(&self, real: &Path) -> bool {
        let is_memory = match &self.definition.memory {
            Some(Memory::Folder(folder)) => real.starts_with(resolve(folder)),
            _ => false,
        };
        let is_scratch =
            ["rw/tmp", "ro/tmp"].iter().any(|folder| real.starts_with(self.scratch().join(folder)));
        is_scratch || (is_memory && !self.is_read_only())
    }

    /// Why its bounds forbid writing `real`, a path with links resolved, if they do.
    pub fn bars_writing(&self, real: &Path) -> Option<String> {
        let within = |places: &[PathBuf]| places.iter().any(|place| real.starts_with(place));
        if self.owns(real) {
            return None;
        }
        if self.is_read_only() {
            return Some("this agent is read-only".into());
        }
        let layers = self.bounds.worktree.iter().flat_map(|worktree| worktree.layers());
        if within(&layers.map(|layer| layer.point).collect::<Vec<_>>()) {
            return Some(
                "that folder is a copy-on-write view of the user's, which only Bash can change"
                    .into(),
            );
        }
        let writable = self.bounds.writable()?;
        let is_gits =
            self.bounds.worktree.is_some() && real.starts_with(self.bounds.checkout.join(".git"));
        (is_gits || !within(&writable)).then(|| {
            let places: Vec<String> =
                writable.iter().map(|place| place.display().to_string()).collect();
            format!("this agent may write only in: {}", places.join(", "))
        })
    }

    /// Files that no rule lets it read: our keys and store, other coding agents' sign-ins, and for
    /// a confined agent the usual credentials.
    fn secret_paths(&self, confined: bool) -> Vec<PathBuf> {
        let places = &self.services.places;
        let usual = if confined { sandbox::credential_paths } else { sandbox::sign_in_paths };
        let mut paths = usual(&places.home);
        paths.extend(crate::store::files_of(&places.data));
        paths.extend(places.credential_files());
        paths
    }

    /// Where those files really are now, for the file tools to keep off.
    pub fn real_secret_paths(&self) -> Vec<PathBuf> {
        resolve_all(&self.secret_paths(self.is_confined()), &self.services.places.home)
    }

    pub fn scope(&self) -> Scope {
        let places = &self.services.places;
        let mut readable = vec![places.root.clone(), self.session.reports_folder(), self.scratch()];
        readable.extend(self.bounds.worktree.iter().map(|worktree| worktree.layer_writes()));
        if let Some(Memory::Folder(folder)) = &self.definition.memory {
            readable.push(folder.clone());
        }
        let copies = self.tool_state.lock().worktrees.clone();
        Scope {
            copies: copies.into_iter().map(|worktree| (worktree, places.root.clone())).collect(),
            cwd: self.cwd(),
            home: places.home.clone(),
            folders: [vec![self.bounds.checkout.clone()], self.session.extra_folders()].concat(),
            readable,
            skill_folders: self.run.skill_folders.clone(),
            protected: vec![places.config.clone(), places.data.clone()],
            mirror: self
                .bounds
                .worktree
                .as_ref()
                .map(|worktree| (worktree.path.clone(), places.root.clone())),
        }
    }
}
