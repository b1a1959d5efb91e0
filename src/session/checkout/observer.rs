//! Recording what changes in the user's files while a command runs.
//!
//! Who made a change cannot be seen. One between commands is taken for the user's, and one during
//! a command is recorded as a kind of its own, which is undone only if the user agrees.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::git::InertGit;
use super::snapshot::{Change, Kept, Listing, MOST_FILES, Snapshot};
use crate::session::{AgentHandle, Context, Session};
use crate::types::event::{Edit, EventKind, Observed};
use crate::util::disk::blocking;
use crate::util::text::one_line;

/// More than this is an install or a checkout, and no edit.
const MOST_CHANGES: usize = 5000;

#[derive(Default)]
pub struct Observer(Mutex<State>);

#[derive(Default)]
struct State {
    has_begun: bool,
    /// `None` once it has begun, if the files cannot be watched.
    snapshot: Option<Snapshot>,
    git: Option<InertGit>,
    running: Vec<Arc<Command>>,
}

struct Command {
    session: Arc<Session>,
    agent: Arc<AgentHandle>,
    text: String,
}

/// The time in which a command runs. If this is dropped, the last look is made in the background.
pub struct Observation(Option<Arc<Command>>);

impl Context {
    /// Call it before a command that may write.
    pub async fn observe(&self, command: &str) -> Observation {
        let is_watched = self.session.checkout.observer.is_some() && self.bounds.worktree.is_none();
        let command = is_watched.then(|| Command {
            session: self.session.clone(),
            agent: self.handle.clone(),
            text: one_line(&self.services.secrets.mask(command), 120),
        });
        let observation = Observation(command.map(Arc::new));
        if let Some(command) = observation.0.clone() {
            // A task of its own, since a look must not be dropped halfway.
            let _ = tokio::spawn(command.pass(true)).await;
        }
        observation
    }
}

impl Observation {
    pub async fn end(mut self) {
        if let Some(command) = self.0.take() {
            let _ = tokio::spawn(command.pass(false)).await;
        }
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        if let (Some(command), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(command.pass(false));
        }
    }
}

impl Observer {
    /// Waits until the looks that are due have been recorded.
    pub async fn settled(&self) {
        drop(self.0.lock().await);
    }
}

impl Command {
    /// Looks at the files, as the command begins or ends.
    async fn pass(self: Arc<Self>, begins: bool) {
        let Some(observer) = &self.session.checkout.observer else { return };
        let mut state = observer.0.lock().await;
        let changes = state.look(&self).await;
        let suspect = if begins { state.running.first() } else { Some(&self) };
        if let Some(command) = suspect {
            state.record(command, changes).await;
        }
        state.running.retain(|other| !Arc::ptr_eq(other, &self));
        state.running.extend(begins.then(|| self.clone()));
    }
}

impl State {
    async fn look(&mut self, command: &Command) -> Vec<Change> {
        let services = &command.session.services;
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if !is_first && self.snapshot.is_none() {
            return Vec::new();
        }
        let earlier = self.snapshot.take();
        let places = services.places.clone();
        let listing = blocking(move || Listing::of(&places.root, &places.data)).await;
        let give_up = |why: String| {
            command.agent.warn(format!("/diff and /rewind do not see what commands change: {why}"));
            Vec::new()
        };
        let Some(listing) = listing else {
            return give_up(format!("this folder has over {MOST_FILES} files"));
        };
        if let Some(mut snapshot) = earlier {
            let (changes, snapshot) = blocking(move || (snapshot.update(listing), snapshot)).await;
            self.snapshot = Some(snapshot);
            return changes;
        }
        let copies = match tempfile::tempfile_in(&services.places.data) {
            Ok(copies) => copies,
            Err(error) => return give_up(format!("no copies can be kept: {error}")),
        };
        self.git = InertGit::at(&services.places.root, &services.secrets).await;
        let tracked = match &self.git {
            Some(git) => git.tracked().await.unwrap_or_default(),
            None => Default::default(),
        };
        self.snapshot = Some(blocking(move || Snapshot::new(listing, tracked, copies)).await);
        Vec::new()
    }

    async fn record(&self, command: &Command, mut changes: Vec<Change>) {
        let Command { session, agent, text } = command;
        let Some(snapshot) = &self.snapshot else { return };
        if changes.len() > MOST_CHANGES {
            let count = changes.len();
            return agent
                .warn(format!("`{text}` changed {count} files, too many for /diff and /rewind"));
        }
        changes.retain(|change| !session.hides(&change.path) && change.path.to_str().is_some());
        let ids = changes.iter().filter_map(|change| match &change.before {
            Kept::Blob(id) => Some(id.as_str()),
            _ => None,
        });
        let blobs = match &self.git {
            Some(git) => git.blobs(&ids.collect::<Vec<_>>()).await,
            None => Default::default(),
        };
        // `None` if it is not known, and `Some(None)` if there is no file.
        let content = |kept: &Kept| match kept {
            Kept::Absent => Some(None),
            Kept::Blob(id) => blobs.get(id).cloned().map(Some),
            other => snapshot.read(other).map(Some),
        };
        let root = &session.services.places.root;
        let _step = session.journal.step();
        for Change { path, before, after, mode } in &changes {
            let contents = content(before).zip(content(after));
            if contents.as_ref().is_some_and(|(before, after)| before == after) {
                continue;
            }
            let is_kept = contents.is_some();
            let (before, after) = contents.unwrap_or_default();
            let edit = Edit {
                call_id: String::new(),
                path: path.display().to_string(),
                shown: path.strip_prefix(root).unwrap_or(path).display().to_string(),
                diff: String::new(),
                before: before.map(|content| session.journal.keep(content)),
                after: after.map(|content| session.journal.keep(content)),
                mode: *mode,
            };
            let observed = Observed { command: text.clone(), edit: Arc::new(edit), is_kept };
            agent.emit(EventKind::Observed(Arc::new(observed)));
        }
    }
}
