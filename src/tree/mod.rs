//! Every agent of a conversation as it is now, folded from live or stored events.
//!
//! ```no_run
//! # async fn follow(conversation: deputize::Conversation) {
//! let mut tree = deputize::tree::Tree::default();
//! let mut events = conversation.events();
//! while let Some(event) = events.next().await {
//!     tree.apply(&event);
//!     for agent in tree.subagents() {
//!         println!("{}{}: {:?}", "  ".repeat(agent.depth), agent.start.name, agent.state());
//!     }
//! }
//! # }
//! ```

mod agent;
mod phase;
mod spent;
mod waits;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use agent::{Agent, Doing, State};
pub use phase::Phase;
pub use spent::Spent;
pub use waits::{Wait, WaitNews, Waits};

use crate::types::event::{Event, EventKind, MAIN, RunStart, Start};

/// The agents that some events tell of. Each is here once, however often it was continued.
#[derive(Debug, Default)]
pub struct Tree {
    agents: Vec<Agent>,
    places: HashMap<String, usize>,
    /// The places of the agents that have no parent here.
    roots: Vec<usize>,
    prompts: BTreeMap<u32, Arc<RunStart>>,
    spent: Spent,
}

impl Tree {
    /// Takes the next event.
    pub fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::RunStarted(run) => _ = self.prompts.insert(run.number, run.clone()),
            EventKind::Started(start) if !self.places.contains_key(&event.agent) => {
                self.add(&event.agent, start);
            }
            EventKind::Spent(usage, cost) => self.spent += Spent { usage: *usage, cost_usd: *cost },
            _ => {}
        }
        let Some(&place) = self.places.get(&event.agent) else { return };
        self.change(place, |agent| agent.apply(&event.kind));
        if let (EventKind::Spent(usage, cost), Some((workflow, phase))) =
            (&event.kind, self.agents[place].phase)
        {
            self.agents[workflow].phases[phase].spent += Spent { usage: *usage, cost_usd: *cost };
        }
    }

    /// Changes an agent, and keeps the counts of its phase true.
    fn change(&mut self, place: usize, change: impl FnOnce(&mut Agent)) {
        let (above, from_it) = self.agents.split_at_mut(place);
        let agent = &mut from_it[0];
        let Some((workflow, phase)) = agent.phase.filter(|_| agent.is_called_by_script) else {
            return change(agent);
        };
        let phase = &mut above[workflow].phases[phase];
        *phase.count_of(agent) -= 1;
        change(agent);
        *phase.count_of(agent) += 1;
    }

    /// Says that the events so far were stored ones: an agent that has not ended was interrupted.
    pub fn end_replay(&mut self) {
        (0..self.agents.len()).for_each(|place| self.change(place, Agent::halt));
    }

    /// The agent with this id.
    pub fn get(&self, id: &str) -> Option<&Agent> {
        self.places.get(id).map(|&place| &self.agents[place])
    }

    /// The main agent. A batch has none.
    pub fn main(&self) -> Option<&Agent> {
        self.get(MAIN)
    }

    /// The agent that `agent` reports to.
    pub fn parent(&self, agent: &Agent) -> Option<&Agent> {
        self.get(agent.start.parent.as_ref()?)
    }

    /// The phase of the workflow that `agent` works for.
    pub fn phase(&self, agent: &Agent) -> Option<&Phase> {
        agent.phase.map(|(workflow, phase)| &self.agents[workflow].phases[phase])
    }

    /// Every agent, in the order in which they first started.
    pub fn agents(&self) -> &[Agent] {
        &self.agents
    }

    /// Every agent, each followed by all that are below it.
    pub fn walk(&self) -> impl Iterator<Item = &Agent> {
        let mut pending: Vec<usize> = self.roots.iter().rev().copied().collect();
        std::iter::from_fn(move || {
            let agent = &self.agents[pending.pop()?];
            pending.extend(agent.children.iter().rev());
            Some(agent)
        })
    }

    /// The same without the main agent.
    pub fn subagents(&self) -> impl Iterator<Item = &Agent> {
        self.walk().filter(|agent| agent.id() != MAIN)
    }

    /// The subagents that work, or worked, in the main agent's latest run.
    pub fn latest_subagents(&self) -> impl Iterator<Item = &Agent> {
        let run = self.main().map(|main| main.start.run);
        self.subagents().filter(move |agent| Some(agent.start.run) == run)
    }

    /// Whether any subagent is at work in the background, where an interrupt leaves it.
    pub fn has_background_work(&self) -> bool {
        self.agents.iter().any(|agent| agent.is_live() && agent.start.background)
    }

    /// The prompts that began runs, the earliest first.
    pub fn prompts(&self) -> impl Iterator<Item = &RunStart> {
        self.prompts.values().map(|run| &**run)
    }

    /// What all agents have used, in all runs.
    pub fn spent(&self) -> Spent {
        self.spent
    }

    fn add(&mut self, id: &str, start: &Arc<Start>) {
        let place = self.agents.len();
        let mut agent = Agent::new(id, start.clone(), usize::from(id != MAIN));
        match start.parent.as_ref().and_then(|parent| self.places.get(parent)) {
            Some(&above) => {
                let parent = &mut self.agents[above];
                parent.children.push(place);
                agent.depth = parent.depth + 1;
                agent.phase = parent.phase;
                if parent.start.is_workflow() {
                    let phase = parent.phase_called(start.phase.as_deref().unwrap_or_default());
                    *parent.phases[phase].count_of(&agent) += 1;
                    agent.phase = Some((above, phase));
                    agent.is_called_by_script = true;
                }
            }
            None => self.roots.push(place),
        }
        self.places.insert(id.to_owned(), place);
        self.agents.push(agent);
    }
}
