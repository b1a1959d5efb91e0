//! How far each phase of a workflow has come.

use super::{Agent, Spent, State};

/// The agents that a workflow has started under one title.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Phase {
    /// Empty for those that were given none.
    pub title: String,
    /// How many run or are queued.
    pub live: usize,
    /// How many have completed.
    pub completed: usize,
    /// How many have ended in another way.
    pub incomplete: usize,
    /// What they, and all below them, have used.
    pub spent: Spent,
}

impl Phase {
    /// How many there are in all.
    pub fn agents(&self) -> usize {
        self.live + self.completed + self.incomplete
    }

    /// The count that `agent` belongs in.
    pub(super) fn count_of(&mut self, agent: &Agent) -> &mut usize {
        match agent.state() {
            State::Completed => &mut self.completed,
            State::Incomplete => &mut self.incomplete,
            _ => &mut self.live,
        }
    }
}
