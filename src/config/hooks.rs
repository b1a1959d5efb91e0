//! Hook settings in Claude Code's shape, from a settings file or an agent's frontmatter.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

/// A moment at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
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
}

impl HookEvent {
    /// Whether exit code 2 has a meaning here, beyond being a failure.
    pub fn can_block(self) -> bool {
        !matches!(
            self,
            Self::PermissionRequest | Self::SubagentStart | Self::SessionStart | Self::SessionEnd
        )
    }

    fn is_about_a_call(self) -> bool {
        matches!(
            self,
            Self::PreToolUse
                | Self::PostToolUse
                | Self::PostToolUseFailure
                | Self::PermissionRequest
        )
    }
}

/// One command, and when it runs.
#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    /// What the event's subject (a tool, an agent) must match. `None` matches all.
    pub matcher: Option<fancy_regex::Regex>,
    pub command: String,
    /// With these, `command` is a program and not shell text.
    pub args: Option<Vec<String>>,
    /// A permission rule that the tool call must match.
    pub only_if: Option<String>,
    pub timeout: Duration,
    /// Nothing waits for it, and its output is unused.
    pub detached: bool,
}

#[derive(Deserialize)]
struct MatcherGroup {
    #[serde(default)]
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

#[derive(Deserialize)]
struct Handler {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    #[serde(rename = "if")]
    only_if: Option<String>,
    timeout: Option<f64>,
    #[serde(default, rename = "async")]
    detached: bool,
}

/// Reads the value of a `hooks` key. Whatever will not run is named in `warnings`.
pub fn parse_hooks(value: &Value, warnings: &mut Vec<String>) -> Vec<Hook> {
    let Some(events) = value.as_object() else {
        warnings
            .push("`hooks` is not run: it must map events, such as PreToolUse, to lists".into());
        return Vec::new();
    };
    let mut hooks = Vec::new();
    for (name, groups) in events {
        let mut skip = |why: String| warnings.push(format!("a `{name}` hook is not run: {why}"));
        let Ok(event) = HookEvent::deserialize(Value::from(name.as_str())) else {
            skip("deputize has no such event".into());
            continue;
        };
        let groups = Vec::<MatcherGroup>::deserialize(groups).unwrap_or_else(|error| {
            skip(format!("{error}; write a list of {{matcher, hooks: [{{type, command}}]}}"));
            Vec::new()
        });
        for group in groups {
            for handler in group.hooks {
                match hook(event, group.matcher.as_deref().unwrap_or_default(), handler) {
                    Ok(hook) => hooks.push(hook),
                    Err(why) => skip(why),
                }
            }
        }
    }
    hooks
}

fn hook(event: HookEvent, matcher: &str, handler: Handler) -> Result<Hook, String> {
    if let Some(kind) = handler.kind.filter(|kind| kind != "command") {
        return Err(format!("its type is `{kind}`, and only `command` hooks run"));
    }
    if handler.only_if.is_some() && !event.is_about_a_call() {
        return Err("its `if` is about a tool call, and this event has none".into());
    }
    let seconds = handler.timeout.unwrap_or(match event {
        HookEvent::UserPromptSubmit => 30.0,
        HookEvent::SessionEnd => 1.5,
        _ => 600.0,
    });
    Ok(Hook {
        event,
        matcher: parse_matcher(matcher)?,
        command: handler.command.ok_or("it has no `command`")?,
        args: handler.args,
        only_if: handler.only_if,
        timeout: Duration::try_from_secs_f64(seconds)
            .map_err(|_| "its `timeout` is not a number of seconds")?,
        detached: handler.detached,
    })
}

fn parse_matcher(text: &str) -> Result<Option<fancy_regex::Regex>, String> {
    let is_list = text.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
    let pattern = match text.trim() {
        "" | "*" => return Ok(None),
        list if is_list => {
            let names = list.split([',', '|']).map(str::trim);
            let names = names.map(|name| if name == "Task" { "Agent" } else { name });
            format!("^(?:{})$", names.collect::<Vec<_>>().join("|"))
        }
        pattern => pattern.to_owned(),
    };
    let regex = fancy_regex::Regex::new(&pattern);
    regex.map(Some).map_err(|_| format!("its matcher `{text}` is not a regular expression"))
}
