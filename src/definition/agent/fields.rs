//! What each key of an agent file does. One reader serves every format, since their keys differ.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::definition::{Definition, Invocation};
use super::opencode::{BadEntry, Permissions};
use crate::config::{HookError, McpServer, Tier, parse_hooks, parse_json};
use crate::definition::format::frontmatter::{Field, flag_of, list_of, text_of};
use crate::definition::format::guidance::Policy;
use crate::definition::format::keys::Key;
use crate::definition::format::problem::Problem;
use crate::definition::format::text;
use crate::types::message::Effort;
use crate::types::mode::Mode;

/// What is wrong with a value. It reads on from the key's name.
#[derive(Debug, thiserror::Error)]
enum BadValue {
    #[error("must be {0}")]
    Shape(&'static str),
    #[error("must be {expected}, not `{written}`")]
    Amount { expected: &'static str, written: String },
    #[error("is over 256 characters; shorten it")]
    LongName,
    #[error("cannot be `{0}`; write `worktree` or remove it")]
    Isolation(String),
    #[error("is `remote`, and deputize runs only local agents")]
    Remote,
    #[error("takes files and folders, and `{0}` is a pattern; name its folder")]
    Pattern(String),
    #[error("is wrong: {0}")]
    Hooks(HookError),
    #[error(transparent)]
    Permission(#[from] BadEntry),
}

/// Sets `agent` from `fields`. A limit that cannot be read is an error: the agent must not run
/// without it.
pub fn apply(agent: &mut Definition, fields: &[Field]) -> Result<(), Problem> {
    let mut permissions = Permissions::default();
    let mut unused = Vec::new();
    for field in fields {
        let Some(key) = identify(agent, field, &mut unused) else { continue };
        let is_repeat = agent.file.lines.iter().any(|(seen, _)| *seen == key);
        if is_repeat && key.is_limit() {
            let why = format!("`{}` is set twice; keep one", field.key);
            return Err(Problem::error(agent.origin(), why).at(field.line));
        } else if is_repeat {
            let outcome = if key.is_restriction() { "both apply" } else { "the first counts" };
            agent.warn_at(
                field.line,
                format!("`{}` is set twice and {outcome}; keep one", field.key),
            );
        } else if agent.path.is_some() {
            agent.file.lines.push((key, field.line));
        }
        if !is_repeat || key.is_restriction() {
            set(agent, key, field, &mut permissions).map_err(|why| {
                let line = agent.line_in_file(field.line);
                Problem::error(agent.origin(), format!("`{}` {why}", field.key)).at(line)
            })?;
        }
    }
    permissions.apply(agent);
    set_provider(agent);
    if let Some(first) = unused.first() {
        let keys = text::quoted(&unused.iter().map(|field| &field.key).collect::<Vec<_>>());
        agent.warn_at(first.line, format!("deputize does not act on {keys}"));
    }
    Ok(())
}

fn identify<'a>(
    agent: &mut Definition,
    field: &'a Field,
    unused: &mut Vec<&'a Field>,
) -> Option<Key> {
    let written = &field.key;
    let known = Key::find(written, agent.format);
    if known.is_some() {
        return known;
    }
    match Key::nearest(written) {
        Some((spelling, key)) if key.is_guard() => {
            agent.warn_at(
                field.line,
                format!("unknown key `{written}` is read as `{spelling}`; rename it"),
            );
            return Some(key);
        }
        Some((spelling, _)) => {
            agent.warn_at(
                field.line,
                format!("unknown key `{written}`; did you mean `{spelling}`?"),
            );
        }
        None => unused.push(field),
    }
    None
}

fn set(
    agent: &mut Definition,
    key: Key,
    field: &Field,
    permissions: &mut Permissions,
) -> Result<(), BadValue> {
    let value = &field.value;
    let text = text_of(value);
    if text.is_empty() && !value.is_array() {
        match key {
            Key::Tools => agent
                .warn(key, "`tools` is blank, which gives every tool; for none write `tools: []`"),
            Key::WritePaths => agent.write_paths = Some(Vec::new()),
            _ => {}
        }
        return Ok(());
    }
    // A switch that cannot be read takes the value that allows least.
    let flag = |agent: &mut Definition, otherwise: bool| {
        flag_of(value).unwrap_or_else(|| {
            agent.warn(
                key,
                format!("`{}` must be true or false; it is read as {otherwise}", field.key),
            );
            otherwise
        })
    };
    match key {
        Key::Name if text.chars().count() > 256 => return Err(BadValue::LongName),
        Key::Name => agent.name = text::one_line(&text),
        Key::Description => agent.description = text.replace("\\n", "\n").trim().to_owned(),
        Key::Prompt => agent.prompt = [text.as_str(), &agent.prompt].join("\n\n").trim().to_owned(),
        Key::Tools if value.is_object() => permissions.read_switches(value)?,
        Key::Tools => set_tools(agent, value),
        Key::DisallowedTools if !(value.is_string() || value.is_array()) => {
            return Err(BadValue::Shape("a list of tools, such as `Edit, Write`"));
        }
        Key::DisallowedTools => agent.disallowed_tools.extend(list_of(value)),
        Key::Permission => permissions.read(value)?,
        Key::Agents => permissions.allow_only_agents(list_of(value)),
        Key::PermissionMode => set_mode(agent, &text),
        Key::ReadOnly => agent.read_only |= flag(agent, true),
        Key::SandboxMode => set_sandbox(agent, &text),
        Key::Model => set_models(agent, value),
        Key::Provider => agent.file.provider = Some(text::one_line(&text)),
        Key::Effort => set_effort(agent, key, &text),
        Key::McpServers => set_servers(agent, value),
        Key::Hooks => {
            let mut warnings = Vec::new();
            agent.hooks = parse_hooks(value, &mut warnings).map_err(BadValue::Hooks)?;
            warnings.into_iter().for_each(|warning| agent.warn(key, warning));
        }
        Key::Skills if value.is_object() => {
            agent.warn(key, "`skills` is not used; write a list of names")
        }
        Key::Skills => agent.skills = list_of(value),
        Key::Memory if flag_of(value) == Some(false) || text == "none" => {}
        Key::Memory => agent.file.memory = Some(text),
        Key::Background => agent.background = flag(agent, false),
        Key::Isolation => match text.to_lowercase().as_str() {
            "worktree" => agent.worktree = true,
            "none" | "false" => {}
            _ => return Err(BadValue::Isolation(text)),
        },
        Key::Color => set_color(agent, &text),
        Key::InitialPrompt => agent.initial_prompt = Some(text),
        Key::OmitInstructions => agent.skips_instructions = flag(agent, false),
        Key::Invocation => agent.set_policy(Policy::read(&text), field.line),
        Key::DisableModelInvocation | Key::Infer => {
            let strict_when = key == Key::DisableModelInvocation;
            if flag(agent, strict_when) == strict_when {
                agent.invocation = Invocation::Strict;
            }
        }
        Key::UserInvocable => agent.file.hidden |= !flag(agent, true),
        Key::Hidden => agent.file.hidden |= flag(agent, false),
        Key::Disabled => agent.file.disabled = flag(agent, true),
        Key::Mode => set_role(agent, &text),
        Key::Kind if text == "remote" => return Err(BadValue::Remote),
        Key::Kind if text == "local" => {}
        Key::Kind => agent.warn(key, "deputize does not act on `kind`"),
        Key::Check if value.is_array() || value.is_object() => {
            return Err(BadValue::Shape("one shell command; put it in quotes"));
        }
        Key::Check => agent.check = Some(text),
        Key::WritePaths => set_write_paths(agent, value)?,
        Key::OutputSchema => agent.output_schema = Some(schema(value)?),
        Key::PassIf | Key::FailIf if value.is_array() || value.is_object() => {
            return Err(BadValue::Shape("one word or phrase; put it in quotes"));
        }
        Key::PassIf => agent.pass_if = Some(verdict(&text)),
        Key::FailIf => agent.fail_if = Some(verdict(&text)),
        Key::MaxTurns => agent.max_turns = Some(count(&text)?.try_into().unwrap_or(u32::MAX)),
        Key::MaxTokens => agent.max_tokens = Some(count(&text)?),
        Key::MaxCostUsd => {
            let dollars = amount(text.trim_start_matches('$'));
            agent.max_cost_usd =
                Some(dollars.ok_or(BadValue::Shape("a number of dollars, such as 0.50"))?);
        }
        Key::Timeout => agent.timeout = Some(duration(&text, 1.0)?),
        Key::TimeoutMins => agent.timeout = Some(duration(&text, 60.0)?),
    }
    Ok(())
}

/// To YAML, curly quotes are part of the text.
fn verdict(text: &str) -> String {
    text.trim_matches(['“', '”', '‘', '’', '\u{200b}']).replace('\u{a0}', " ")
}

fn set_tools(agent: &mut Definition, value: &Value) {
    let listed = list_of(value);
    if !listed.iter().any(|tool| tool == "*") {
        narrow(&mut agent.tools, listed);
    }
}

fn narrow<T: PartialEq>(allowed: &mut Option<Vec<T>>, listed: Vec<T>) {
    match allowed {
        Some(earlier) => earlier.retain(|item| listed.contains(item)),
        None => *allowed = Some(listed),
    }
}

fn set_mode(agent: &mut Definition, text: &str) {
    let mode = text.parse().unwrap_or_else(|why| {
        agent.warn(Key::PermissionMode, format!("{why}. Until then the agent is read-only"));
        Mode::Plan
    });
    if text == "auto" {
        agent.warn(Key::PermissionMode, "`permissionMode: auto` is read as `acceptEdits`");
    }
    agent.read_only |= mode == Mode::Plan;
    let narrower = agent.permission_mode.filter(|earlier| earlier.is_within(mode));
    agent.permission_mode = narrower.or(Some(mode));
}

/// OpenCode's `mode`.
fn set_role(agent: &mut Definition, text: &str) {
    match text {
        "primary" => agent.file.primary = true,
        "subagent" | "all" => {}
        _ => {
            let fix = "use primary, subagent or all, or did you mean `model` or `permissionMode`?";
            agent.warn(Key::Mode, format!("`mode: {text}` has no effect; {fix}"));
        }
    }
}

fn set_sandbox(agent: &mut Definition, text: &str) {
    match text {
        "read-only" => agent.read_only = true,
        "workspace-write" => {}
        "danger-full-access" => agent.warn(
            Key::SandboxMode,
            "`sandbox_mode` cannot widen what an agent may do; your permission mode applies",
        ),
        _ => {
            agent.read_only = true;
            let fix = "write read-only or workspace-write";
            agent.warn(
                Key::SandboxMode,
                format!("`{text}` is not a sandbox mode, so the agent is read-only; {fix}"),
            );
        }
    }
}

/// Also takes the effort out of Cursor's `id[effort=high]` and OpenCode's `id#high`.
fn set_models(agent: &mut Definition, value: &Value) {
    let written = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for written in written.iter().map(text_of) {
        let (model, options) = written.split_once(['[', '#']).unwrap_or((&written, ""));
        for option in options.trim_end_matches(']').split(',').filter(|option| !option.is_empty()) {
            match option.trim().split_once('=') {
                Some(("effort", effort)) => set_effort(agent, Key::Model, effort),
                None if written.contains('#') => set_effort(agent, Key::Model, option),
                _ => agent.warn(
                    Key::Model,
                    format!("deputize does not act on the model option `{option}`"),
                ),
            }
        }
        match model.trim() {
            "" => {}
            model if model.eq_ignore_ascii_case("inherit") => break,
            model => agent.models.push(text::one_line(model)),
        }
    }
}

/// Puts a provider that has a key of its own before each model's id.
fn set_provider(agent: &mut Definition) {
    let Some(provider) = agent.file.provider.take() else { return };
    let is_id = |model: &&mut String| Tier::deserialize(Value::from(model.as_str())).is_err();
    let prefix = format!("{provider}/");
    let mut is_used = false;
    for id in agent.models.iter_mut().filter(is_id) {
        *id = format!("{prefix}{}", id.trim_start_matches(&prefix));
        is_used = true;
    }
    if !is_used {
        agent.warn(Key::Provider, "a provider has no effect unless `model` is an id there");
    }
}

fn set_effort(agent: &mut Definition, key: Key, text: &str) {
    let text = text.to_lowercase();
    let level = if matches!(text.as_str(), "none" | "minimal") { "low" } else { &text };
    match Effort::deserialize(Value::from(level)) {
        Ok(effort) => agent.effort = Some(effort),
        Err(_) => agent
            .warn(key, format!("`{text}` is not an effort; use low, medium, high, xhigh or max")),
    }
}

fn set_servers(agent: &mut Definition, value: &Value) {
    match value {
        Value::Array(entries) => entries.iter().for_each(|entry| set_servers(agent, entry)),
        Value::Object(servers) => {
            servers.iter().for_each(|(name, settings)| add_server(agent, name, settings))
        }
        names => agent.mcp_servers.extend(list_of(names).into_iter().map(|name| (name, None))),
    }
}

fn add_server(agent: &mut Definition, name: &str, settings: &Value) {
    let list = |keys: &[&str]| keys.iter().find_map(|key| settings.get(key)).map(list_of);
    if settings.get("enabled").is_some_and(|enabled| flag_of(enabled) != Some(true)) {
        return agent.disallowed_tools.push(format!("mcp__{name}"));
    }
    let denied = list(&["disabled_tools", "exclude_tools", "excludeTools"]).unwrap_or_default();
    agent.disallowed_tools.extend(denied.iter().map(|tool| format!("mcp__{name}__{tool}")));
    let only = list(&["tools", "enabled_tools", "include_tools", "includeTools"]);
    if let Some(only) = only.filter(|tools| !tools.iter().any(|tool| tool == "*")) {
        agent.file.server_tools.push((name.to_owned(), only));
    }
    if settings.is_null() {
        return agent.mcp_servers.push((name.to_owned(), None));
    }
    match McpServer::parse(settings) {
        Ok(server) => agent.mcp_servers.push((name.to_owned(), Some(server))),
        Err(why) => {
            agent.warn(Key::McpServers, format!("the MCP server `{name}` is not started: {why}"))
        }
    }
}

fn set_color(agent: &mut Definition, text: &str) {
    const COLORS: [(&str, u32); 8] = [
        ("red", 0xe03030),
        ("blue", 0x3060e0),
        ("green", 0x30b040),
        ("yellow", 0xf0e030),
        ("purple", 0x9040c0),
        ("orange", 0xf09020),
        ("pink", 0xf070b0),
        ("cyan", 0x30c0c0),
    ];
    let digits = text.strip_prefix('#').filter(|digits| digits.len() == 6);
    let found = match digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
        Some(rgb) => COLORS.iter().min_by_key(|(_, other)| {
            let channels = rgb.to_be_bytes().into_iter().zip(other.to_be_bytes());
            channels.map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>()
        }),
        None => COLORS.iter().find(|(name, _)| text::words(text).any(|word| word == *name)),
    };
    agent.color = found.map(|(name, _)| (*name).to_owned());
    if found.is_none() {
        let names = COLORS.map(|(name, _)| name).join(", ");
        agent.warn(Key::Color, format!("the color `{text}` is not used; choose from {names}"));
    }
}

fn set_write_paths(agent: &mut Definition, value: &Value) -> Result<(), BadValue> {
    let path = |written: &String| {
        let path = written.trim_end_matches("/**/*").trim_end_matches("/**");
        if path.contains(['*', '{']) {
            return Err(BadValue::Pattern(written.clone()));
        }
        Ok(PathBuf::from(path))
    };
    let paths = list_of(value).iter().map(path).collect::<Result<_, _>>()?;
    narrow(&mut agent.write_paths, paths);
    Ok(())
}

fn schema(value: &Value) -> Result<Value, BadValue> {
    let schema = match value {
        Value::String(text) => parse_json(text).unwrap_or_default(),
        other => other.clone(),
    };
    if !schema.is_object() {
        return Err(BadValue::Shape("a JSON Schema, such as {type: object}"));
    }
    Ok(schema)
}

fn count(text: &str) -> Result<u64, BadValue> {
    let number =
        text.trim_end_matches(".0").replace('_', "").parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| BadValue::Amount {
        expected: "a whole number above 0",
        written: text.into(),
    })
}

fn amount(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

fn duration(text: &str, unit_seconds: f64) -> Result<Duration, BadValue> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = match amount(text) {
        Some(number) => Duration::try_from_secs_f64(number * unit_seconds).ok(),
        None => humantime::parse_duration(text).ok(),
    };
    let duration =
        duration.filter(|duration| !duration.is_zero()).map(|duration| duration.min(YEAR));
    duration.ok_or_else(|| BadValue::Amount {
        expected: "a length of time such as 90s or 10m",
        written: text.into(),
    })
}
