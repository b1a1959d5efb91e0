//! What agents work with, by how long it lives.
//!
//! [`Services`] are fixed once a conversation is open. A [`Session`] is the state of the
//! conversation, and a [`Run`] that of one prompt or batch. Each agent has an [`AgentHandle`] for
//! good, and a [`Context`] while it runs.

mod availability;
mod bounds;
mod budget;
mod checkout;
mod context;
mod fallback;
mod handle;
mod hook_state;
mod host;
mod jobs;
mod mailbox;
mod models;
mod questions;
mod registry;
mod requests;
mod role;
mod run;
mod sandboxes;
pub mod servers;
mod services;
mod setup;
mod slot;
mod state;
mod time_limit;
pub mod user_program;
mod waiting;
mod withheld;

pub use bounds::Bounds;
pub use budget::Budget;
pub use checkout::Checkout;
pub use context::{Context, ToolState};
pub use handle::AgentHandle;
pub use hook_state::{Exports, HookState, HookTask};
pub use jobs::{BackgroundCommand, Jobs};
pub use models::{Chosen, ModelChooser};
pub use questions::Questions;
pub use registry::{Registry, StoredAgents};
pub use requests::Unanswered;
pub use role::Role;
pub use run::{Pause, Run, SetupKey};
pub use services::Services;
pub use setup::Setup;
pub use slot::Slot;
pub use state::Session;
pub use time_limit::TimeLimit;
