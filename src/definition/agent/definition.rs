//! An agent's definition, whichever format it was written in.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::memory::Memory;
use crate::config::{Hook, McpServer};
use crate::definition::format::guidance::{Guidance, Policy};
use crate::definition::format::keys::Key;
use crate::definition::format::problem::Problem;
use crate::definition::format::products::Format;
use crate::definition::format::text;
use crate::types::message::Effort;
use crate::types::mode::Mode;
use crate::types::workflow::Overrides;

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
    pub(crate) when_to_use: Vec<String>,
    pub(crate) when_not_to_use: Vec<String>,
    pub(crate) file: FileNotes,
}

/// What a file said that matters only to loading, listing and checking it.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileNotes {
    pub lines: Vec<(Key, usize)>,
    /// The warnings, each with its place.
    pub problems: Vec<Problem>,
    pub memory: Option<String>,
    pub provider: Option<String>,
    /// Servers of which it may use only these tools.
    pub server_tools: Vec<(String, Vec<String>)>,
    pub held_back: Vec<String>,
    pub has_policy: bool,
    /// `tools` names every tool, and exists only to limit some of them to patterns.
    pub tools_implied: bool,
    pub primary: bool,
    pub hidden: bool,
    pub disabled: bool,
    /// Why its file did not load. It holds its name, so that no wider agent runs in its place.
    pub fault: Option<Problem>,
}

impl Definition {
    /// An agent with every tool and its parent's model. Set its fields to narrow it.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        prompt: impl Into<String>,
    ) -> Self {
        let mut agent = Self {
            name: name.into(),
            description: description.into(),
            prompt: prompt.into(),
            ..Self::default()
        };
        agent.read_guidance(1);
        agent
    }

    /// What follows `@` to mention it: its name, unless that has spaces or signs.
    pub fn handle(&self) -> String {
        let is_plain = self.name.chars().all(|c| c.is_alphanumeric() || "-_:/.".contains(c));
        let slug = text::slug(&self.name);
        if is_plain || slug.is_empty() { self.name.clone() } else { slug }
    }

    /// Whether it can be a subagent. One with `mode: primary` runs only as the main agent.
    pub fn is_delegable(&self) -> bool {
        !self.file.primary
    }

    /// Whether pickers and completions leave it out. A model can still choose it.
    pub fn is_hidden(&self) -> bool {
        self.file.hidden
    }

    pub(crate) fn is_gate(&self) -> bool {
        self.pass_if.is_some() || self.fail_if.is_some()
    }

    /// Whether its lists leave it any use of the tool of this name.
    pub(crate) fn has_tool(&self, tool: &str) -> bool {
        let names_it = |rule: &String| rule.split('(').next() == Some(tool);
        !self.disallowed_tools.iter().any(|rule| rule == tool)
            && self.tools.as_ref().is_none_or(|tools| tools.iter().any(names_it))
    }

    /// Takes in what its prompt, which starts at `first_line` of its file, tells the parent.
    pub(super) fn read_guidance(&mut self, first_line: usize) {
        let guidance = Guidance::read(&self.name, &self.prompt);
        for (policy, line) in guidance.policies {
            self.set_policy(policy, first_line + line);
        }
        self.when_to_use = guidance.when_to_use;
        self.when_not_to_use = guidance.when_not_to_use;
    }

    /// Once strict, an agent stays so.
    pub(super) fn set_policy(&mut self, policy: Policy, line: usize) {
        self.file.has_policy = true;
        if policy == Policy::Unreadable {
            self.warn_at(
                line,
                "the invocation policy cannot be read, so it is strict; write `strict` or \
                 `flexible`, as in `Invocation policy (flexible):`",
            );
        }
        if policy != Policy::Flexible {
            self.invocation = Invocation::Strict;
        }
    }

    /// The same agent, as a workflow asks for it.
    pub(crate) fn with(&self, overrides: &Overrides) -> Self {
        let mut agent = self.clone();
        if let Some(model) = &overrides.model {
            agent.models = vec![model.clone()];
        }
        agent.effort = overrides.effort.or(agent.effort);
        agent.disallowed_tools.extend_from_slice(&overrides.disallowed_tools);
        agent.infer_read_only();
        agent
    }

    /// An agent that may not edit must not write through the shell either.
    pub(crate) fn infer_read_only(&mut self) {
        let is_denied = |tool| self.disallowed_tools.iter().any(|rule| rule == tool);
        self.read_only |=
            (is_denied("Edit") && is_denied("Write")) || self.permission_mode == Some(Mode::Plan);
    }

    /// `line`, if it has a file for that to be in.
    pub(super) fn line_in_file(&self, line: usize) -> Option<usize> {
        self.path.is_some().then_some(line)
    }

    /// Its file, or else where it came from.
    pub(crate) fn origin(&self) -> PathBuf {
        let label = if self.source == Source::Builtin { "built-in" } else { "--agents" };
        self.path.clone().unwrap_or_else(|| label.into())
    }

    /// A warning placed at the line where `key` was written.
    pub(crate) fn problem(&self, key: Key, message: impl Into<String>) -> Problem {
        let line = self.file.lines.iter().find(|(written, _)| *written == key);
        Problem::warning(self.origin(), message).at(line.map(|(_, line)| *line))
    }

    pub(super) fn warn(&mut self, key: Key, message: impl Into<String>) {
        self.note(self.problem(key, message));
    }

    pub(super) fn warn_at(&mut self, line: usize, message: impl Into<String>) {
        self.note(Problem::warning(self.origin(), message).at(self.line_in_file(line)));
    }

    fn note(&mut self, problem: Problem) {
        // Past this many, a file is noise and more warnings help nobody.
        if self.warnings.len() < 100 && !self.warnings.contains(&problem.message) {
            self.warnings.push(problem.message.clone());
            self.file.problems.push(problem);
        }
    }
}

/// The object that `deputize agents list --json` prints.
impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tools = if self.file.tools_implied { None } else { self.tools.as_ref() };
        json!({
            "name": self.name,
            "description": self.description,
            "source": self.source,
            "path": self.path.as_ref().map(|path| path.to_string_lossy()),
            "format": self.format,
            "tools": tools,
            "disallowed_tools": self.disallowed_tools,
            "model": self.models.first(),
            "invocation": self.invocation,
            "read_only": self.read_only,
            "warnings": self.warnings,
        })
        .serialize(serializer)
    }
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
    /// A plugin that Claude Code has installed. Its agents have its name before their own.
    Plugin,
}
