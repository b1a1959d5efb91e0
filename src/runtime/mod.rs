//! The tree of agents: starting, queueing, stopping and resuming them, and the API over it.

mod attach;
mod batch;
pub mod builder;
mod child_worktrees;
pub mod choice;
mod conversation;
mod delegation;
mod evidence;
mod lead;
mod leg;
mod mention;
mod node;
mod outcome;
mod outside;
mod parent;
mod past;
mod place;
mod prepare;
mod prompting;
mod refusals;
mod rewind;
mod sequel;
mod tree;
mod worktrees;

pub use batch::{Batch, Delegation, Task};
pub use builder::{Builder, Resume};
pub use conversation::Conversation;
pub use outcome::Outcome;
pub use prompting::Input;
pub use rewind::Rewind;
