//! Every agent of a conversation, by id.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::AgentHandle;
use super::handle::State;
use crate::journal::Journal;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, MAIN, RunStart};

pub struct Registry {
    journal: Arc<Journal>,
    agents: Mutex<HashMap<String, Arc<AgentHandle>>>,
    next_rank: AtomicUsize,
}

/// The agents and runs of a stored conversation, folded from its events.
#[derive(Default)]
pub struct StoredAgents {
    /// Each with its rank.
    agents: HashMap<String, (usize, State)>,
    pub last_run: Option<Arc<RunStart>>,
    pub run_count: u32,
}

impl StoredAgents {
    pub fn is_interrupted(&self) -> bool {
        self.agents.get(MAIN).is_some_and(|(_, main)| main.is_unfinished())
    }

    pub fn apply(&mut self, Event { agent, kind }: Event) {
        let rank = self.agents.len();
        let (_, state) = self.agents.entry(agent).or_insert_with_key(|id| (rank, State::new(id)));
        state.apply(&kind, false);
        match kind {
            EventKind::RunStarted(run) | EventKind::RunResumed(run) => self.last_run = Some(run),
            EventKind::ModeSet(mode) => {
                let run = self.last_run.as_mut().map(Arc::make_mut);
                if let Some(options) = run.and_then(|run| run.options.as_object_mut()) {
                    options.insert("permission_mode".into(), mode.into());
                }
            }
            EventKind::Started(start) => self.run_count = self.run_count.max(start.run),
            _ => {}
        }
    }
}

impl Registry {
    pub fn new(journal: &Arc<Journal>, stored: StoredAgents) -> Self {
        let mut agents = HashMap::new();
        for (id, (rank, state)) in stored.agents {
            agents.insert(id, AgentHandle::new(journal, rank, state));
        }
        for child in agents.values() {
            let start = child.start();
            if let Some(parent) = start.parent.as_ref().and_then(|id| agents.get(id)) {
                parent.adopt(child, start.call_id.as_deref());
            }
        }
        let next_rank = AtomicUsize::new(agents.len() + 1);
        Self { journal: journal.clone(), agents: Mutex::new(agents), next_rank }
    }

    pub fn get(&self, id: &str) -> Option<Arc<AgentHandle>> {
        self.agents.lock().get(id).cloned()
    }

    /// The same, for an id that the user or a script gave.
    pub fn find(&self, id: &str) -> Result<Arc<AgentHandle>, Error> {
        self.get(id).ok_or_else(|| Error::usage(format!("there is no agent `{id}`")))
    }

    pub fn parent_of(&self, agent: &AgentHandle) -> Option<Arc<AgentHandle>> {
        self.get(agent.start().parent.as_ref()?)
    }

    pub fn main(&self) -> Arc<AgentHandle> {
        let new = || AgentHandle::new(&self.journal, 0, State::new(MAIN));
        self.agents.lock().entry(MAIN.to_owned()).or_insert_with(new).clone()
    }

    pub fn add(&self) -> Arc<AgentHandle> {
        let rank = self.next_rank.fetch_add(1, Ordering::Relaxed);
        let agent = AgentHandle::new(&self.journal, rank, State::new(&format!("agent-{rank}")));
        self.agents.lock().insert(agent.id.clone(), agent.clone());
        agent
    }

    /// Whether it has ever had a subagent, or a stored agent of any kind.
    pub fn is_used(&self) -> bool {
        self.next_rank.load(Ordering::Relaxed) > 1
    }

    /// Drops an agent and all below it.
    pub fn forget(&self, agent: &Arc<AgentHandle>) {
        for member in agent.family() {
            self.agents.lock().remove(&member.id);
        }
    }
}
