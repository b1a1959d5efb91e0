//! The providers that agents wait for.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::types::event::{Activity, Event, EventKind};
use crate::types::message::Message;

/// Providers count down in whole seconds, so two answers about one limit differ a little.
const SAME_TIME: Duration = Duration::from_secs(3);

/// A provider's trouble, which some agents wait out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    /// The provider's name.
    pub provider: String,
    /// What it said.
    pub reason: String,
    /// When its limit resets, if it has said.
    pub until: Option<SystemTime>,
}

impl Wait {
    /// Whether `other` is for the same provider, and ends at about the same time.
    pub fn is_same(&self, other: &Self) -> bool {
        let ends_alike = match (self.until, other.until) {
            (Some(one), Some(other)) => {
                one.duration_since(other).unwrap_or_else(|it| it.duration()) < SAME_TIME
            }
            (one, other) => one == other,
        };
        self.provider == other.provider && ends_alike
    }
}

/// What to tell the user, once for all the agents that wait.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitNews {
    /// A wait has begun, or has a new end.
    Began(Wait),
    /// The provider of this name answers again.
    Over(String),
}

/// A fold of events that, unlike a [`Tree`](super::Tree), keeps only the agents that wait.
#[derive(Debug, Default)]
pub struct Waits(Vec<(Wait, HashSet<String>)>);

impl Waits {
    /// Takes the next event.
    pub fn apply(&mut self, event: &Event) -> Option<WaitNews> {
        match &event.kind {
            EventKind::Activity(Activity::AwaitingProvider { provider, reason, until }) => {
                let wait =
                    Wait { provider: provider.clone(), reason: reason.clone(), until: *until };
                self.join(&event.agent, wait)
            }
            // A request that only tests the provider ends no wait. A whole answer does.
            EventKind::Message(message) if matches!(**message, Message::Assistant(_)) => {
                let place = self.0.iter().position(|(_, agents)| agents.contains(&event.agent))?;
                Some(WaitNews::Over(self.0.remove(place).0.provider))
            }
            EventKind::FellBack(_)
            | EventKind::Finished(_)
            | EventKind::Activity(Activity::Interrupted) => {
                self.0.iter_mut().for_each(|(_, agents)| _ = agents.remove(&event.agent));
                None
            }
            _ => None,
        }
    }

    /// Each wait, with the number of agents in it.
    pub fn iter(&self) -> impl Iterator<Item = (&Wait, usize)> {
        self.0.iter().map(|(wait, agents)| (wait, agents.len())).filter(|(_, count)| *count > 0)
    }

    fn join(&mut self, agent: &str, wait: Wait) -> Option<WaitNews> {
        match self.0.iter_mut().find(|(known, _)| known.provider == wait.provider) {
            Some((known, agents)) => {
                let is_known = known.is_same(&wait) && (wait.until.is_some() || !agents.is_empty());
                agents.insert(agent.to_owned());
                if is_known {
                    return None;
                }
                *known = wait.clone();
            }
            None => self.0.push((wait.clone(), HashSet::from([agent.to_owned()]))),
        }
        Some(WaitNews::Began(wait))
    }
}
