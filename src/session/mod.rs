//! What agents work with: the state that they share, and each one's own.

mod bounds;
mod commons;
mod context;
mod requests;
mod role;
mod sandboxes;
pub mod servers;
pub mod user_program;
mod withheld;

pub use bounds::Bounds;
pub use commons::{Commons, Knowledge};
pub use context::{Context, Workplace};
pub use requests::Unanswered;
pub use role::Role;
