//! A coding agent that delegates to subagents and vouches for their results.
//!
#![doc = include_str!("../docs/library.md")]

mod acceptance;
mod agent;
mod baseline;
mod config;
#[cfg(feature = "console")]
pub mod console;
mod definition;
pub mod eval;
mod hooks;
mod journal;
pub mod map;
mod mcp;
pub mod model;
mod oauth;
mod permission;
mod plugin;
mod policy;
pub mod project;
mod runtime;
mod sandbox;
mod session;
mod shell;
#[cfg(test)]
mod simulation;
mod store;
mod tool;
pub mod tree;
mod types;
mod util;
pub mod workflow;
pub mod worktree;

pub use async_trait::async_trait;
pub use definition::{BUILTIN_TOOLS, Definition, Format, Invocation, Source};
pub use journal::Events;
pub use runtime::{Batch, Builder, Conversation, Delegation, Input, Outcome, Resume, Rewind, Task};
pub use runtime::{Effect, HookInfo, RuleInfo, StatusLine};
pub use session::{BackgroundCommand, Pause};
pub use types::best_of::{BestOf, Choice};
pub use types::error::Error;
pub use types::mode::Mode;
pub use types::options::{Isolation, Limits, Options};
pub use types::tool::Tool;
pub use types::{event, message, receipt};
