//! What a user can choose for a run. The same struct is the command line's flags.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::mode::Mode;

// clap would make a plain doc comment the description of each command that has these flags.
#[doc = concat!("The settings of a run. What is not set comes from the configuration files.")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// The folder to work in, if not the current one.
    #[arg(skip)]
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// A folder to take as the user's home, for settings, agents and the store.
    #[arg(skip)]
    #[serde(skip)]
    pub home: Option<PathBuf>,

    /// Run this agent as the main agent
    #[arg(long, value_name = "NAME", help_heading = "Agents")]
    pub agent: Option<String>,
    /// Define agents: {"name": {"description": "…", "prompt": "…"}}
    #[arg(long, value_name = "JSON", help_heading = "Agents")]
    pub agents: Option<String>,
    /// The model of every agent: provider/id, an id, a tier or `local`
    #[arg(long, value_name = "M", help_heading = "Agents")]
    pub model: Option<String>,
    /// The model of the main agent alone
    #[arg(long, value_name = "M", help_heading = "Agents")]
    pub main_model: Option<String>,
    /// Move agents to this model while theirs is down or at its limit
    #[arg(long, value_name = "M", help_heading = "Agents")]
    pub fallback_model: Option<String>,
    /// Add to the main agent's system prompt
    #[arg(long, value_name = "TEXT", help_heading = "Agents", allow_hyphen_values = true)]
    pub append_system_prompt: Option<String>,
    /// Add MCP servers from a JSON file, or from JSON text
    #[arg(long, value_name = "FILE", help_heading = "Agents")]
    pub mcp_config: Vec<String>,
    /// Load the plugin in this folder, or those in its subfolders, for this conversation
    #[arg(long, value_name = "DIR", help_heading = "Agents")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plugin_dir: Vec<PathBuf>,
    /// Run the agent of --agent in a git worktree of its own
    #[arg(long, value_name = "worktree", hide_possible_values = true, help_heading = "Agents")]
    pub isolation: Option<Isolation>,

    /// default, acceptEdits, plan, dontAsk or bypassPermissions
    #[arg(long, value_name = "MODE", help_heading = "Permissions")]
    pub permission_mode: Option<String>,
    /// Allow calls without asking, such as "Edit,Bash(cargo test *)"
    #[arg(long = "allowedTools", alias = "allowed-tools", value_name = "RULES")]
    #[arg(help_heading = "Permissions")]
    pub allowed_tools: Vec<String>,
    /// Refuse calls, for every agent
    #[arg(long = "disallowedTools", alias = "disallowed-tools", value_name = "RULES")]
    #[arg(help_heading = "Permissions")]
    pub disallowed_tools: Vec<String>,
    /// Let agents work in this folder too
    #[arg(long, value_name = "DIR", help_heading = "Permissions")]
    pub add_dir: Vec<PathBuf>,
    /// Trust this project's hooks, servers and settings for this run
    #[arg(long, help_heading = "Permissions")]
    pub trust: bool,

    /// A shell command that must pass before the agent counts as completed
    #[arg(long, value_name = "CMD", help_heading = "Results")]
    pub check: Option<String>,
    /// A JSON Schema, or its file, that the report must match
    #[arg(long, value_name = "SCHEMA", help_heading = "Results")]
    pub json_schema: Option<String>,
    /// Succeed only if the report's last line is this
    #[arg(long, value_name = "TEXT", help_heading = "Results")]
    pub pass_if: Option<String>,
    /// Fail if the report holds this
    #[arg(long, value_name = "TEXT", help_heading = "Results")]
    pub fail_if: Option<String>,
    /// A subagent that does not complete fails the run. This is only kept with the run, for the
    /// program that judges its outcome.
    #[arg(skip)]
    pub fail_on_subagent: bool,

    /// How much may be spent.
    #[command(flatten)]
    pub limits: Limits,
}

/// Where an agent works, if not in its parent's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Isolation {
    /// In a git worktree of its own.
    Worktree,
}

#[doc = concat!("Limits on a run. They are also the `limits` table of the configuration.")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Limits")]
#[non_exhaustive]
pub struct Limits {
    /// Subagents that run at once; the rest queue [default: 16]
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroUsize>)]
    pub max_parallel: Option<NonZeroUsize>,
    /// Levels of subagents [default: 3]
    #[arg(long, value_name = "N")]
    pub max_depth: Option<usize>,
    /// Subagents in one run [default: 200]
    #[arg(long, value_name = "N")]
    pub max_agents: Option<usize>,
    /// Model requests of the main agent
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroU32>)]
    pub max_turns: Option<NonZeroU32>,
    /// Tokens, in and out, over all agents
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroU64>)]
    pub max_tokens: Option<NonZeroU64>,
    /// Dollars over all agents
    #[arg(long, value_name = "USD")]
    pub max_budget_usd: Option<f64>,
    /// Time for the run, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    #[serde(with = "optional_duration")]
    pub timeout: Option<Duration>,
    /// Wait this long for a provider, then pause the run [default: 6h; 15m in CI; no end in the chat]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    #[serde(with = "optional_duration", skip_serializing_if = "Option::is_none")]
    pub max_wait: Option<Duration>,
}

impl Limits {
    pub(crate) fn parallel(&self) -> usize {
        self.max_parallel.map_or(16, NonZeroUsize::get)
    }

    pub(crate) fn depth(&self) -> usize {
        self.max_depth.unwrap_or(3)
    }

    pub(crate) fn agents(&self) -> usize {
        self.max_agents.unwrap_or(200)
    }

    /// The longest wait for a provider. A user who watches can end one, and so needs no bound.
    pub(crate) fn wait(&self, is_watched: bool) -> Option<Duration> {
        if self.max_wait.is_some() || is_watched {
            return self.max_wait;
        }
        let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        Some(if is_ci { Duration::from_mins(15) } else { Duration::from_hours(6) })
    }

    /// These limits, with those of `other` where none is set.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            max_parallel: self.max_parallel.or(other.max_parallel),
            max_depth: self.max_depth.or(other.max_depth),
            max_agents: self.max_agents.or(other.max_agents),
            max_turns: self.max_turns.or(other.max_turns),
            max_tokens: self.max_tokens.or(other.max_tokens),
            max_budget_usd: self.max_budget_usd.or(other.max_budget_usd),
            timeout: self.timeout.or(other.timeout),
            max_wait: self.max_wait.or(other.max_wait),
        }
    }

    /// Those of these limits that are no higher than `ceiling`'s.
    pub(crate) fn within(self, ceiling: Self) -> Self {
        fn under<T: PartialOrd>(limit: Option<T>, ceiling: Option<T>) -> Option<T> {
            limit.filter(|limit| ceiling.is_none_or(|ceiling| *limit <= ceiling))
        }
        Self {
            max_parallel: under(self.max_parallel, NonZeroUsize::new(ceiling.parallel())),
            max_depth: under(self.max_depth, Some(ceiling.depth())),
            max_agents: under(self.max_agents, Some(ceiling.agents())),
            max_turns: under(self.max_turns, ceiling.max_turns),
            max_tokens: under(self.max_tokens, ceiling.max_tokens),
            max_budget_usd: under(self.max_budget_usd, ceiling.max_budget_usd),
            timeout: under(self.timeout, ceiling.timeout),
            max_wait: under(self.max_wait, ceiling.max_wait),
        }
    }
}

impl Options {
    /// The form in which a run stores them. A folder whose name is not UTF-8 cannot be kept.
    pub(crate) fn into_stored(mut self) -> serde_json::Value {
        self.add_dir.retain(|folder| folder.to_str().is_some());
        self.plugin_dir.retain(|folder| folder.to_str().is_some());
        serde_json::json!(self)
    }

    /// These options, with what made an `earlier` run's main agent itself where none is set.
    pub(crate) fn with_identity_of(self, earlier: &Self) -> Self {
        let mut earlier = earlier.clone();
        if self.model.is_some() || self.main_model.is_some() {
            earlier.model = None;
            earlier.main_model = None;
        }
        // One that has gone since must not keep the conversation from opening.
        earlier.plugin_dir.retain(|folder| folder.is_dir() && self.plugin_dir.is_empty());
        Self {
            plugin_dir: [self.plugin_dir, earlier.plugin_dir].concat(),
            agent: self.agent.or(earlier.agent),
            agents: self.agents.or(earlier.agents),
            isolation: self.isolation.or(earlier.isolation),
            append_system_prompt: self.append_system_prompt.or(earlier.append_system_prompt),
            model: self.model.or(earlier.model),
            main_model: self.main_model.or(earlier.main_model),
            ..self
        }
    }

    /// These options, in an `earlier` run's mode if none is set and that one was no bypass.
    pub(crate) fn in_mode_of(mut self, earlier: Self) -> Self {
        let mode = earlier.permission_mode.as_deref().map(str::parse);
        if self.permission_mode.is_none() && !matches!(mode, Some(Ok(Mode::BypassPermissions))) {
            self.permission_mode = earlier.permission_mode;
        }
        self
    }

    /// These options, with all of an `earlier` run's where none is set, to carry that run on.
    pub(crate) fn carrying_on(self, earlier: Self) -> Self {
        let this = self.with_identity_of(&earlier);
        Self {
            permission_mode: this.permission_mode.or(earlier.permission_mode),
            mcp_config: [earlier.mcp_config, this.mcp_config].concat(),
            allowed_tools: [earlier.allowed_tools, this.allowed_tools].concat(),
            disallowed_tools: [earlier.disallowed_tools, this.disallowed_tools].concat(),
            add_dir: [earlier.add_dir, this.add_dir].concat(),
            trust: this.trust || earlier.trust,
            check: this.check.or(earlier.check),
            json_schema: this.json_schema.or(earlier.json_schema),
            pass_if: this.pass_if.or(earlier.pass_if),
            fail_if: this.fail_if.or(earlier.fail_if),
            fail_on_subagent: this.fail_on_subagent || earlier.fail_on_subagent,
            fallback_model: this.fallback_model.or(earlier.fallback_model),
            limits: this.limits.or(earlier.limits),
            ..this
        }
    }
}

fn positive<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "give a whole number above 0")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give a time with its unit, such as 90s or 10m")
}

/// Durations as people write them: `90s`, `10m`.
pub(crate) mod optional_duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(value: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        value.map(|value| humantime::format_duration(value).to_string()).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Duration>, D::Error> {
        let parse = |text: String| super::duration(&text).map_err(Error::custom);
        Option::deserialize(from)?.map(parse).transpose()
    }
}
