//! A coding agent that delegates to subagents and vouches for their results.
//!
#![doc = include_str!("../docs/library.md")]

mod agent;
mod config;
mod definition;
mod disk;
mod error;
mod event;
mod http;
mod journal;
mod mcp;
mod message;
mod mode;
mod model;
mod options;
mod path;
mod permission;
mod process;
mod receipt;
mod runtime;
mod sandbox;
mod secrets;
mod store;
mod text;
mod tool;
mod worktree;

pub use async_trait::async_trait;
pub use definition::{BUILTIN_TOOLS, Definition, Format, Invocation, Source};
pub use error::Error;
pub use event::{
    Activity, Ask, CallStart, Decision, Edit, Event, EventKind, MAIN, Mail, Question, Restart,
    RunStart, Start, Todo, TodoStatus,
};
pub use journal::Events;
pub use message::{Answer, Effort, Image, Message, Prompt, ToolCall, ToolResult, ToolSpec, Usage};
pub use mode::Mode;
pub use model::{Model, ModelError, Progress, ProviderInfo, Reply, Request, Stop};
pub use options::{Limits, Options};
pub use receipt::{Check, CommandRun, Denial, ModelSource, Receipt, Status, Trigger, WorktreeRef};
pub use runtime::inspect::{AgentList, Finding, Health, Level, ListedAgent, NewAgent, Problem};
pub use runtime::map::{
    Item, ItemResult, ItemStatus, LocalMap, MapArgs, MapBook, MapFormat, MapLine, Tally,
};
pub use runtime::runs::{
    AgentStats, Archive, ConversationInfo, ConversationSummary, StoredRun, TranscriptEntry,
};
pub use runtime::{
    Batch, Builder, Conversation, Delegation, Input, Outcome, Project, Resume, Rewind, Task,
};
pub use tool::Tool;
pub use worktree::{FileChange, Merge, WorktreeInfo, Worktrees};
