//! An agent's definition, whichever format it was written in.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::config::{Hook, McpServer};
use crate::message::Effort;
use crate::mode::Mode;

/// What an agent is: its prompt, tools, model and limits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Definition {
    /// Its identity.
    pub name: String,
    /// What a parent reads to decide whether to delegate to it.
    pub description: String,
    /// Its system prompt.
    pub prompt: String,
    /// The tools it gets, as rules such as `Read` or `Bash(git diff:*)`. `None` means all.
    pub tools: Option<Vec<String>>,
    /// A bare name removes that tool; a rule refuses the calls that it matches.
    pub disallowed_tools: Vec<String>,
    /// Models in order of preference. None means the parent's.
    pub models: Vec<String>,
    /// Narrows the user's mode, or raises `default` to `acceptEdits`.
    pub permission_mode: Option<Mode>,
    /// The kernel keeps it from changing the user's files.
    pub read_only: bool,
    /// Whether a model may start it unasked.
    pub invocation: Invocation,
    /// The most model requests that it may make.
    pub max_turns: Option<u32>,
    /// The most tokens that it and all below it may use.
    pub max_tokens: Option<u64>,
    /// The most dollars that it and all below it may spend.
    pub max_cost_usd: Option<f64>,
    /// The longest that it may run.
    pub timeout: Option<Duration>,
    /// How hard its model thinks.
    pub effort: Option<Effort>,
    /// Skills whose text joins its prompt.
    pub skills: Vec<String>,
    /// It always runs in the background.
    pub background: bool,
    /// It works in a git worktree of its own.
    pub worktree: bool,
    /// Its colour in views: red, blue, green, yellow, purple, orange, pink or cyan.
    pub color: Option<String>,
    /// A shell command that must pass before it counts as completed.
    pub check: Option<String>,
    /// The only files and folders that it may write, from the project root.
    pub write_paths: Option<Vec<PathBuf>>,
    /// The JSON Schema that its report must match.
    pub output_schema: Option<Value>,
    /// The verdict that its report must end on.
    pub pass_if: Option<String>,
    /// Text that its report must not hold.
    pub fail_if: Option<String>,
    /// Where it came from.
    pub source: Source,
    /// The format of its file.
    pub format: Format,
    /// Its file.
    pub path: Option<PathBuf>,
    /// What was dropped, guessed or held back while reading it.
    pub warnings: Vec<String>,
    /// Rules for calls that ask even where the mode would allow them.
    pub(crate) ask_tools: Vec<String>,
    /// Servers by name. One with settings is private to the agent and lives as long as it does.
    pub(crate) mcp_servers: Vec<(String, Option<McpServer>)>,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) memory: Option<Memory>,
    /// Its first user turn when it is the main agent.
    pub(crate) initial_prompt: Option<String>,
    pub(crate) skips_instructions: bool,
    /// The folder that it starts in, if not its parent's.
    pub(crate) folder: Option<PathBuf>,
    /// It is from a project that the user has not trusted, so its `check` is judged like a call.
    pub(crate) untrusted: bool,
    /// It has hooks that wait for trust.
    pub(crate) hooks_held_back: bool,
}

/// What an agent remembers between runs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Memory {
    /// A folder that the agent keeps up itself, around a `MEMORY.md`.
    Folder(PathBuf),
    /// A file whose text joins the prompt.
    File(PathBuf),
}

/// Who may start an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Invocation {
    /// A model may choose it.
    #[default]
    Flexible,
    /// It starts only if the user named it in this run.
    Strict,
}

/// Where a definition came from. On a clash the earlier wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// `--agents`, or the program that uses the library.
    #[default]
    Flag,
    /// The project.
    Project,
    /// The user's home.
    User,
    /// Compiled in.
    Builtin,
}

/// The product whose format a definition is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Format {
    #[default]
    Deputize,
    Claude,
    Verdent,
    Codex,
    OpenCode,
    Gemini,
    Copilot,
    Cursor,
    #[serde(rename = "agents.md")]
    AgentsMd,
}
