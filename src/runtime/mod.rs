//! The tree of agents: starting, queueing, stopping and resuming them, and the API over it.

mod attach;
mod batch;
mod builder;
mod choice;
mod conversation;
mod delegation;
pub mod inspect;
mod lead;
mod leg;
pub mod map;
mod mention;
mod node;
mod outcome;
mod parent;
mod prepare;
mod project;
mod prompting;
mod rewind;
pub mod runs;
mod tree;
mod worktrees;

pub use batch::{Batch, Delegation, Task};
pub use builder::{Builder, Resume};
pub use conversation::Conversation;
pub use outcome::Outcome;
pub use project::Project;
pub use prompting::Input;
pub use rewind::Rewind;
