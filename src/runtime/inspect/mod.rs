//! The agents of a project, and its health, as the user sees them.

mod agents;
mod health;
mod new_agent;

pub use agents::{AgentList, ListedAgent};
pub use health::{Finding, Health};
pub use new_agent::NewAgent;

pub use crate::definition::{Level, Problem};
