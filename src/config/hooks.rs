//! Hook settings in Claude Code's shape, from a settings file or an agent's frontmatter.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::hook_handler::{Handler, Written};
use crate::permission::{is_slip_of, plain, tool_meant};
use crate::util::json::one_or_many;

/// A moment at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PermissionRequest,
    UserPromptSubmit,
    Stop,
    SubagentStart,
    SubagentStop,
    SessionStart,
    SessionEnd,
    PreCompact,
    PostCompact,
    UserPromptExpansion,
    Notification,
    StopFailure,
}

impl HookEvent {
    #[rustfmt::skip]
    const ALL: [Self; 15] = [
        Self::PreToolUse, Self::PostToolUse, Self::PostToolUseFailure, Self::PermissionRequest,
        Self::UserPromptSubmit, Self::Stop, Self::SubagentStart, Self::SubagentStop,
        Self::SessionStart, Self::SessionEnd, Self::PreCompact, Self::PostCompact,
        Self::UserPromptExpansion, Self::Notification, Self::StopFailure,
    ];

    /// The event of this name, or the one that it misses by a slip.
    pub(super) fn meant_by(written: &str) -> Option<Self> {
        let named = |is: &dyn Fn(&str) -> bool| {
            Self::ALL.into_iter().find(|event| is(&format!("{event:?}")))
        };
        named(&|name| name == written).or_else(|| named(&|name| is_slip_of(written, name)))
    }

    /// Whether its hooks can keep something from happening.
    fn guards(self) -> bool {
        self.can_block() || self == Self::PermissionRequest
    }

    /// Whether exit code 2 has a meaning here, beyond being a failure.
    pub fn can_block(self) -> bool {
        !matches!(
            self,
            Self::PermissionRequest
                | Self::SubagentStart
                | Self::SessionStart
                | Self::SessionEnd
                | Self::PostCompact
                | Self::Notification
                | Self::StopFailure
        )
    }

    pub fn is_about_a_call(self) -> bool {
        matches!(
            self,
            Self::PreToolUse
                | Self::PostToolUse
                | Self::PostToolUseFailure
                | Self::PermissionRequest
        )
    }
}

/// One handler, and when it runs.
#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    /// What the event's subject (a tool, an agent) must match. `None` matches all.
    pub matcher: Option<fancy_regex::Regex>,
    /// The matcher as it was written.
    pub written_matcher: String,
    /// The settings file that it is in, if it is in one.
    pub origin: Option<String>,
    pub handler: Handler,
    /// A permission rule that the tool call must match.
    pub only_if: Option<String>,
    pub timeout: Duration,
    /// Nothing waits for it, and its output is unused.
    pub detached: bool,
    /// The folder whose settings it is in, from the project's root. It runs there.
    pub folder: PathBuf,
    /// Set if it runs in the background, and exit code 2 is passed on to the agent.
    pub rewake: Option<Rewake>,
    /// What the user sees while it runs.
    pub status: Option<String>,
    /// It runs once in a conversation.
    pub once: bool,
    pub plugin: Option<String>,
    /// What its plugin adds to its environment.
    pub variables: Vec<(String, String)>,
}

/// What is said when a background hook has found something.
#[derive(Clone, Debug)]
pub struct Rewake {
    /// For the agent, before the hook's output.
    pub message: Option<String>,
    /// For the user.
    pub summary: Option<String>,
}

impl Hook {
    /// What two hooks have in common if they do the same thing.
    pub fn identity(&self) -> String {
        format!("{:?}", (self.event, &self.handler, &self.only_if, &self.folder, &self.plugin))
    }
}

/// What is wrong with some hooks.
#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error("`hooks` must map events, such as PreToolUse, to lists")]
    NoEvents,
    #[error("`hooks` is inside `hooks`; write it once")]
    Nested,
    #[error("a `{0}` hook cannot be read: {1}")]
    Guard(String, Box<HookError>),
    #[error("{0}; {SHAPE}")]
    Shape(#[from] serde_json::Error),
    #[error("it has no `command`; {SHAPE}")]
    NoCommand,
    #[error("it needs a `url` that starts with http:// or https://")]
    NoUrl,
    #[error("it has no `prompt`")]
    NoPrompt,
    #[error("a `prompt` or `agent` hook can only object, so it cannot be `async` or on this event")]
    NothingToJudge,
    #[error("its `command` has a no-break or invisible space; type it again")]
    OddBlank,
    #[error("its `matcher` must be text")]
    MatcherNotText,
    #[error("its matcher `{0}` must name tools; put one rule in `if`")]
    MatcherHasRules(String),
    #[error("its matcher `{0}` is not a regular expression")]
    MatcherNotRegex(String),
    #[error("its `if` is about a tool call, and this event has none")]
    NoCall,
    #[error("its `timeout` must be a number of seconds above 0")]
    Timeout,
}

const SHAPE: &str = "write a list of {matcher, hooks: [{type, command}]}";

/// Reads the value of a `hooks` key. A guard that cannot be read is an error, and whatever else
/// will not run is named in `warnings`.
pub fn parse_hooks(value: &Value, warnings: &mut Vec<String>) -> Result<Vec<Hook>, HookError> {
    let Some(events) = value.as_object() else {
        let why = HookError::NoEvents;
        if names_a_guard(value) {
            return Err(why);
        }
        warnings.push(format!("no hook is run: {why}"));
        return Ok(Vec::new());
    };
    let mut hooks = Vec::new();
    for (name, groups) in events {
        let Some(event) = HookEvent::meant_by(name) else {
            if name == "hooks" && names_a_guard(groups) {
                return Err(HookError::Nested);
            }
            warnings.push(format!("a `{name}` hook is not run: deputize has no such event"));
            continue;
        };
        for group in one_or_many(groups) {
            // A handler is often written in its group's place.
            for handler in group.get("hooks").map_or(std::slice::from_ref(group), one_or_many) {
                let written = Written::deserialize(handler);
                if let Some(why) = written.as_ref().ok().and_then(Written::unsupported) {
                    warnings.push(format!("a `{name}` hook is not run: {why}"));
                    continue;
                }
                for key in written.iter().flat_map(Written::unused_keys) {
                    warnings.push(format!("`{key}` in a `{name}` hook has no effect"));
                }
                let written = written.map_err(HookError::from);
                match written.and_then(|written| hook(event, &group["matcher"], written)) {
                    Ok(hook) => hooks.push(hook),
                    Err(why) if event.guards() && !matches!(why, HookError::NothingToJudge) => {
                        return Err(HookError::Guard(name.clone(), why.into()));
                    }
                    Err(why) => warnings.push(format!("a `{name}` hook is not run: {why}")),
                }
            }
        }
    }
    Ok(hooks)
}

fn names_a_guard(value: &Value) -> bool {
    let text = value.to_string();
    HookEvent::ALL.iter().any(|event| event.guards() && text.contains(&format!("{event:?}")))
}

fn hook(event: HookEvent, matcher: &Value, written: Written) -> Result<Hook, HookError> {
    let handler = written.handler()?;
    let is_heeded = event.guards() && !written.detached && !written.async_rewake;
    if matches!(handler, Handler::Judge { .. }) && !is_heeded {
        return Err(HookError::NothingToJudge);
    }
    let names: Option<Vec<&str>> = one_or_many(matcher).iter().map(Value::as_str).collect();
    let mut matcher = plain(&names.ok_or(HookError::MatcherNotText)?.join("|"));
    let mut only_if = written.only_if;
    if only_if.is_some() && !event.is_about_a_call() {
        return Err(HookError::NoCall);
    }
    if let Some(tool) = tool_of_rule(&matcher)
        && event.is_about_a_call()
    {
        if only_if.is_some() || matcher.contains(")|") {
            return Err(HookError::MatcherHasRules(matcher));
        }
        only_if = Some(std::mem::replace(&mut matcher, tool.to_owned()));
    }
    let rewake = Rewake { message: written.rewake_message, summary: written.rewake_summary };
    Ok(Hook {
        event,
        matcher: parse_matcher(matcher.trim(), event)?,
        written_matcher: matcher.trim().to_owned(),
        origin: None,
        only_if,
        timeout: timeout(&written.timeout, event, &handler).ok_or(HookError::Timeout)?,
        handler,
        detached: written.detached,
        folder: PathBuf::new(),
        rewake: written.async_rewake.then_some(rewake),
        status: written.status_message,
        once: written.once,
        plugin: None,
        variables: Vec::new(),
    })
}

fn timeout(written: &Value, event: HookEvent, handler: &Handler) -> Option<Duration> {
    let seconds = match (written, event) {
        (Value::Null, _) if matches!(handler, Handler::Judge { is_agent: true, .. }) => 60.0,
        (Value::Null, _) if matches!(handler, Handler::Judge { .. }) => 30.0,
        (Value::Null, HookEvent::UserPromptSubmit) => 30.0,
        (Value::Null, HookEvent::SessionEnd) => 1.5,
        (Value::Null, _) => 600.0,
        (Value::String(text), _) => match text.trim().parse() {
            Ok(seconds) => seconds,
            Err(_) => humantime::parse_duration(text.trim()).ok()?.as_secs_f64(),
        },
        (number, _) => number.as_f64()?,
    };
    Duration::try_from_secs_f64(seconds).ok().filter(|length| !length.is_zero())
}

/// The tool of a matcher that is a permission rule, such as `Bash(git push:*)`.
fn tool_of_rule(matcher: &str) -> Option<&'static str> {
    let (name, inside) = matcher.trim().strip_suffix(')')?.split_once('(')?;
    let is_group = inside.starts_with(['?', '|'])
        || inside.ends_with('|')
        || !name.chars().all(char::is_alphabetic);
    if is_group { None } else { tool_meant(name) }
}

fn parse_matcher(text: &str, event: HookEvent) -> Result<Option<fancy_regex::Regex>, HookError> {
    let is_list = text.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
    let pattern = match text {
        "" | "*" => return Ok(None),
        list if is_list && event.is_about_a_call() => {
            let names = list.split([',', '|', ' ']).filter(|name| !name.is_empty());
            let spellings = names.flat_map(|name| [Some(name), tool_meant(name)]).flatten();
            // An MCP server's name stands for its tools.
            format!("^(?:{})(?:$|__)", spellings.collect::<Vec<_>>().join("|"))
        }
        list if is_list => {
            format!(
                "(?i)^(?:{})$",
                list.split([',', '|']).map(str::trim).collect::<Vec<_>>().join("|")
            )
        }
        pattern => pattern.to_owned(),
    };
    let regex = fancy_regex::Regex::new(&pattern);
    regex.map(Some).map_err(|_| HookError::MatcherNotRegex(text.to_owned()))
}
