//! The keys of Claude Code's settings other than rules and hooks, each put into effect.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::keys::{BadKey, Keys};
use super::layers::{Layer, Merge};
use super::{Managed, Tier, managed};
use crate::permission::is_slip_of;
use crate::types::message::Effort;

/// Keys that take something away, so that a slip in one is an error.
pub(super) const RESTRICTING: [&str; 11] = [
    "allowedHttpHookUrls",
    "allowedMcpServers",
    "availableModels",
    "deniedMcpServers",
    "disableAllHooks",
    "disableAutoMode",
    "disableSkillShellExecution",
    "disableWorkflows",
    "disabledMcpjsonServers",
    "httpHookAllowedEnvVars",
    "sandbox",
];
/// Keys that `plugin` reads from the files.
const OF_PLUGINS: [&str; 3] = ["enabledPlugins", "extraKnownMarketplaces", "pluginConfigs"];
/// How the variables begin that steer Claude Code itself, and those of them that steer deputize.
const CLAUDE_VARIABLES: [&str; 6] =
    ["ANTHROPIC_", "BASH_DEFAULT_", "BASH_MAX_", "CLAUDE_", "DISABLE_", "MAX_"];
const OUR_VARIABLES: [&str; 12] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_MODEL",
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_MODEL",
];

/// Choices made for Claude Code. They give way to `config.toml`, and to having no such provider.
#[derive(Clone, Debug, Default)]
pub struct Preferences {
    pub model: Option<String>,
    pub fallback_models: Vec<String>,
    pub tiers: BTreeMap<Tier, String>,
    pub effort: Option<Effort>,
    pub agent: Option<String>,
    pub language: Option<String>,
    pub status_line: Option<StatusLine>,
    /// Globs of instruction files that are not read.
    pub excluded_instructions: Vec<String>,
    pub skills: BTreeMap<String, SkillOverride>,
}

/// A command whose output the chat shows.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusLine {
    pub command: String,
    #[serde(default)]
    pub padding: u8,
    /// In seconds.
    pub refresh_interval: Option<u32>,
}

/// How much of a skill is shown, and to whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkillOverride {
    On,
    NameOnly,
    UserInvocableOnly,
    Off,
}

/// Which commands are confined whatever the agent and the mode, and what they may touch.
#[derive(Clone, Debug, Default)]
pub struct CommandSandbox {
    pub is_on: bool,
    /// No command may ask to run outside.
    pub is_strict: bool,
    /// Where there is no confinement, no command runs.
    pub is_required: bool,
    /// Confinement does not stand in for approval.
    pub still_asks: bool,
    /// Hosts are restricted, which confinement can do only by giving no network.
    pub is_offline: bool,
    /// What stands inside `Bash(…)`.
    pub excluded: Vec<String>,
    /// Absolute paths and globs.
    pub unreadable: Vec<PathBuf>,
    pub unwritable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    pub private_variables: Vec<String>,
}

#[derive(Deserialize)]
struct Credential {
    #[serde(alias = "path")]
    name: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl Merge<'_> {
    pub(super) fn keys(&mut self, mut keys: Keys, layer: &Layer) -> Result<(), BadKey> {
        self.restrictions(&mut keys, layer)?;
        self.sandbox(&mut keys, layer)?;
        self.preferences(&mut keys, layer)?;
        let mut unused = self.environment(&mut keys, layer);
        let read_elsewhere = if layer.is_managed { &managed::KEYS[..] } else { &[] };
        for key in OF_PLUGINS.iter().chain(read_elsewhere) {
            keys.wish::<Value>(key);
        }
        if layer.is_managed {
            keys.wish::<String>("claudeMd");
        }
        for key in keys.unused() {
            let mut known = RESTRICTING.iter().chain(read_elsewhere).chain(&SANDBOX_LIMITS);
            let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
            if let Some(meant) = known.find(|name| is_slip_of(&last(&key), &last(name))) {
                return Err(BadKey { key, why: format!("there is no such key; write `{meant}`") });
            }
            unused.push(key);
        }
        if !unused.is_empty() {
            self.config.unused.push((layer.origin.clone(), unused));
        }
        let warnings = keys.warnings.iter().map(|text| format!("{}: {text}", layer.origin));
        self.config.warnings.extend(warnings);
        Ok(())
    }

    /// Gives the names of the variables that reach only child processes, although they are meant
    /// for the agent itself.
    fn environment(&mut self, keys: &mut Keys, layer: &Layer) -> Vec<String> {
        let written: BTreeMap<String, Value> = keys.wish("env").unwrap_or_default();
        let is_unheard = |name: &&String| {
            CLAUDE_VARIABLES.iter().any(|start| name.starts_with(start))
                && !OUR_VARIABLES.contains(&name.as_str())
        };
        let unheard = written.keys().filter(is_unheard).map(|name| format!("env.{name}")).collect();
        if !self.admits(layer.trusted, !written.is_empty(), "environment variables") {
            return unheard;
        }
        for (name, value) in written {
            let text = match value {
                Value::String(text) => Some(text),
                Value::Null => Some(String::new()),
                Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
                _ => None,
            };
            let is_name = !name.is_empty() && !name.contains(['=', '\0']);
            match text.filter(|text| is_name && !text.contains('\0')) {
                Some(text) => drop(self.config.env.set.insert(name, text)),
                None => keys.warnings.push(format!("`env.{name}` must be a name with a text")),
            }
        }
        unheard
    }

    fn preferences(&mut self, keys: &mut Keys, layer: &Layer) -> Result<(), BadKey> {
        let fallback = keys.wish("fallbackModel").map(|written| match written {
            OneOrMore::One(name) => vec![name],
            OneOrMore::More(names) => names,
        });
        let model: Option<String> = keys.wish("model");
        let effort = keys.wish("effortLevel");
        let agent: Option<String> = keys.wish("agent");
        let has_models = model.is_some() || fallback.is_some() || effort.is_some();
        if self.admits(layer.trusted, has_models, "provider and model settings") {
            let chosen = &mut self.config.preferences;
            chosen.model = model.or(chosen.model.take());
            chosen.effort = effort.or(chosen.effort);
            if let Some(names) = fallback {
                chosen.fallback_models = names;
            }
        }
        if self.admits(layer.trusted, agent.is_some(), "a main agent") {
            self.config.preferences.agent = agent.filter(|name| !name.is_empty());
        }
        let status_line = keys.wish("statusLine");
        let may_run = layer.is_managed || !self.places.managed.is_on("allowManagedHooksOnly");
        if self.admits(layer.trusted, status_line.is_some() && may_run, "a status line") {
            self.config.preferences.status_line = status_line;
        }
        let excluded: Vec<String> = keys.wish("claudeMdExcludes").unwrap_or_default();
        // These could leave out the user's own instructions.
        if self.admits(layer.trusted, !excluded.is_empty(), "excluded instructions") {
            self.config.preferences.excluded_instructions.extend(excluded);
        }
        let chosen = &mut self.config.preferences;
        chosen.language = keys.wish("language").or(chosen.language.take());
        let skills: Option<BTreeMap<String, _>> = keys.restriction("skillOverrides")?;
        for (name, wanted) in skills.unwrap_or_default() {
            let shown = chosen.skills.entry(name).or_insert(wanted);
            *shown = if layer.trusted { wanted } else { wanted.max(*shown) };
        }
        Ok(())
    }

    fn restrictions(&mut self, keys: &mut Keys, layer: &Layer) -> Result<(), BadKey> {
        let config = &mut self.config;
        for key in ["disableAutoMode", "permissions.disableAutoMode"] {
            config.auto_forbidden |= keys.restriction::<Value>(key)?.is_some_and(|it| it != false);
        }
        config.skill_commands_disabled |=
            keys.restriction("disableSkillShellExecution")? == Some(true);
        config.workflows_disabled |= keys.restriction("disableWorkflows")? == Some(true);
        config.workflows_disabled |= keys.restriction("enableWorkflows")? == Some(false);
        config.mcp_policy.disabled_in_project.extend(keys.list("disabledMcpjsonServers")?);
        config.mcp_policy.denied.extend(keys.list("deniedMcpServers")?);

        let managed = &self.places.managed;
        if layer.is_managed && managed.is_on("availableModels") {
            config.available_models = None;
        }
        let mut lists = AllowLists { keys, layer, managed };
        lists.widen("allowedMcpServers", &mut config.mcp_policy.allowed)?;
        lists.widen("allowedHttpHookUrls", &mut config.http_hook_urls)?;
        lists.widen("httpHookAllowedEnvVars", &mut config.http_hook_variables)?;
        lists.widen("availableModels", &mut config.available_models)?;
        // The default model is always held to the list.
        keys.wish::<bool>("enforceAvailableModels");
        Ok(())
    }

    fn sandbox(&mut self, keys: &mut Keys, layer: &Layer) -> Result<(), BadKey> {
        let places = self.places;
        let paths = |written: Vec<String>| -> Vec<PathBuf> {
            let absolute = |text: String| {
                let text = text.strip_suffix("/**").unwrap_or(&text);
                let path = match text.strip_prefix("~/").or((text == "~").then_some("")) {
                    Some(rest) => places.home.join(rest),
                    None => layer.anchor.join(text),
                };
                crate::util::path::tidy(&path)
            };
            written.into_iter().map(absolute).collect()
        };
        let names = |all: Vec<Credential>| all.into_iter().map(|it| it.name).collect::<Vec<_>>();
        // An untrusted project can only tighten.
        let switch = |is_tight: &mut bool, wanted: Option<bool>| {
            *is_tight = wanted.filter(|tight| *tight || layer.trusted).unwrap_or(*is_tight);
        };
        let not = |wanted: Option<bool>| wanted.map(|it| !it);

        let sandbox = &mut self.config.command_sandbox;
        let enabled = keys.restriction("sandbox.enabled")?;
        sandbox.still_asks |= enabled == Some(true) && !sandbox.is_on && !layer.trusted;
        switch(&mut sandbox.is_on, enabled);
        switch(&mut sandbox.is_required, keys.restriction("sandbox.failIfUnavailable")?);
        switch(&mut sandbox.is_strict, not(keys.restriction("sandbox.allowUnsandboxedCommands")?));
        switch(&mut sandbox.still_asks, not(keys.restriction("sandbox.autoAllowBashIfSandboxed")?));
        sandbox.unreadable.extend(paths(keys.list("sandbox.filesystem.denyRead")?));
        sandbox.unreadable.extend(paths(names(keys.list("sandbox.credentials.files")?)));
        sandbox.unwritable.extend(paths(keys.list("sandbox.filesystem.denyWrite")?));
        sandbox.private_variables.extend(names(keys.list("sandbox.credentials.envVars")?));
        sandbox.is_offline |= !keys.list::<String>("sandbox.network.deniedDomains")?.is_empty();
        for key in ["sandbox.network.strictAllowlist", "sandbox.network.allowManagedDomainsOnly"] {
            sandbox.is_offline |= keys.restriction(key)? == Some(true);
        }
        if keys.restriction("sandbox.filesystem.allowManagedReadPathsOnly")? == Some(true) {
            sandbox.readable.clear();
        }

        let excluded: Vec<String> = keys.wish("sandbox.excludedCommands").unwrap_or_default();
        let [readable, writable, sockets] = [
            "sandbox.filesystem.allowRead",
            "sandbox.filesystem.allowWrite",
            "sandbox.network.allowUnixSockets",
        ]
        .map(|key| paths(keys.wish(key).unwrap_or_default()));
        let count = excluded.len() + readable.len() + writable.len() + sockets.len();
        if self.admits(layer.trusted, count > 0, "sandbox settings") {
            let sandbox = &mut self.config.command_sandbox;
            sandbox.excluded.extend(excluded);
            sandbox.readable.extend(readable);
            sandbox.writable.extend(writable);
            sandbox.sockets.extend(sockets);
        }
        Ok(())
    }

    /// What Claude Code takes from variables, once every file has set its own.
    pub(super) fn variables(&mut self) {
        let config = &mut self.config;
        let chosen = &mut config.preferences;
        chosen.model = config.env.stated("ANTHROPIC_MODEL").or(chosen.model.take());
        for tier in [Tier::Haiku, Tier::Sonnet, Tier::Opus, Tier::Fable] {
            let variable = format!("ANTHROPIC_DEFAULT_{tier:?}_MODEL").to_uppercase();
            chosen.tiers.extend(config.env.stated(&variable).map(|id| (tier, id)));
        }
    }
}

const SANDBOX_LIMITS: [&str; 5] = [
    "sandbox.allowUnsandboxedCommands",
    "sandbox.enabled",
    "sandbox.filesystem.denyRead",
    "sandbox.filesystem.denyWrite",
    "sandbox.network.deniedDomains",
];

/// The lists of what alone is allowed, in one file.
struct AllowLists<'a> {
    keys: &'a mut Keys,
    layer: &'a Layer<'a>,
    managed: &'a Managed,
}

impl AllowLists<'_> {
    /// Lists add up, but an untrusted project can only set one where nobody else does.
    fn widen<T: DeserializeOwned>(
        &mut self,
        key: &str,
        allowed: &mut Option<Vec<T>>,
    ) -> Result<(), BadKey> {
        let is_first = allowed.is_none() && !self.managed.is_on(key);
        if let Some(more) = self.keys.restriction::<Vec<T>>(key)?
            && (self.layer.trusted || is_first)
        {
            allowed.get_or_insert_default().extend(more);
        }
        Ok(())
    }
}
