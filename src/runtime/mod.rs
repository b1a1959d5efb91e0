//! The tree of agents: starting, queueing, stopping and resuming them, and the API over it.
//!
//! Every agent starts in the same two steps, whoever wants it: a [`plan::Plan`] is made, which may
//! fail and changes nothing, and [`spawn::spawn`] carries it out.

mod agent_tools;
mod attach;
mod batch;
mod best_of;
pub mod builder;
mod carry_on;
mod clone;
mod command;
mod controls;
mod conversation;
mod equip;
mod evidence;
mod hook_agent;
mod lead;
mod mcp_call;
mod mcp_servers;
mod mention;
mod merging;
mod outcome;
mod picking;
mod place;
mod plan;
mod prompt_hooks;
mod refusals;
mod requested;
mod resume;
mod rewind;
mod rules;
mod skills;
mod slash;
mod spawn;
mod start_run;
mod status_line;
mod workflow;
mod worktree_tools;
mod worktrees;

pub use batch::{Batch, Delegation, Task};
pub(crate) use builder::Purpose;
pub use builder::{Builder, Resume};
pub use conversation::Conversation;
pub use outcome::Outcome;
pub(crate) use picking::Pick;
pub use rewind::Rewind;
pub use rules::{Effect, HookInfo, RuleInfo};
pub use start_run::Input;
pub use status_line::StatusLine;
