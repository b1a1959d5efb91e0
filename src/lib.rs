//! A coding agent that delegates to subagents and vouches for their results.
//!
#![doc = include_str!("../docs/library.md")]

mod agent;
mod baseline;
mod config;
mod definition;
mod disk;
mod error;
pub mod event;
mod http;
mod journal;
mod mcp;
pub mod message;
mod mode;
pub mod model;
mod options;
mod path;
mod permission;
mod process;
pub mod receipt;
mod runtime;
mod sandbox;
mod secrets;
mod store;
mod text;
mod tool;
pub mod worktree;

pub use async_trait::async_trait;
pub use definition::{BUILTIN_TOOLS, Definition, Format, Invocation, Source};
pub use error::Error;
pub use journal::Events;
pub use mode::Mode;
pub use options::{Isolation, Limits, Options};
pub use runtime::{
    Batch, Builder, Conversation, Delegation, Input, Outcome, Resume, Rewind, Task, map, project,
};
pub use tool::Tool;
