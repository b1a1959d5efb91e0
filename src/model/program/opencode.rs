//! OpenCode, as an ACP agent whose own tools are all denied.

use serde_json::{Map, Value, json};

use super::acp::{Acp, Flavour};
use super::fault::Fault;
use super::lending::{LARGEST_RESULT, SERVER};
use super::setup::Launch;
use crate::types::message::Usage;
use crate::util::json::count;

/// It asks for no more than this, and does not say when an answer was cut.
pub const MOST_OUTPUT_TOKENS: u64 = 32_000;

const AGENT: &str = "deputize-model";
const SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

pub async fn start(launch: Launch<'_>) -> Result<Acp, Fault> {
    let mut command = launch.command()?;
    // Its log is the only place where it tells of a limit.
    command.args(["acp", "--print-logs", "--log-level", "ERROR"]);
    command.env(SETTINGS, settings(&launch)?.to_string());
    command.envs([("OPENCODE_DISABLE_PROJECT_CONFIG", "1"), ("OPENCODE_DISABLE_CLAUDE_CODE", "1")]);
    Acp::start(launch, command, Flavour::OpenCode { agent: AGENT }).await
}

/// Ours, on top of any that the user gives it in the same variable.
fn settings(launch: &Launch) -> Result<Value, Fault> {
    let theirs = std::env::var(SETTINGS).unwrap_or_default();
    let mut settings: Map<String, Value> = match theirs.trim() {
        "" => Map::new(),
        text => serde_json::from_str(text)
            .map_err(|error| Fault::Refused(format!("{SETTINGS} is not JSON: {error}")))?,
    };
    let mut permission = json!({"*": "deny"});
    for name in launch.lent.names() {
        permission[format!("{SERVER}_{name}")] = json!("allow");
    }
    // It would fill in a `{file:…}` or `{env:…}` that stood in the prompt itself.
    let prompt = format!("{{file:{}}}", launch.write("system.md", &launch.system())?.display());
    let agent = json!({"mode": "primary", "prompt": prompt, "permission": permission});
    let ours = [
        ("agent", json!({AGENT: agent, "title": {"disable": true}})),
        ("default_agent", json!(AGENT)),
        ("permission", permission),
        ("share", json!("disabled")),
        ("snapshot", json!(false)),
        ("compaction", json!({"auto": false, "prune": false})),
        ("tool_output", json!({"max_lines": LARGEST_RESULT, "max_bytes": LARGEST_RESULT})),
    ];
    settings.extend(ours.map(|(key, value)| (key.to_owned(), value)));
    Ok(settings.into())
}

/// The end of its turn has the tokens of its last request alone.
pub fn last_usage(end: &Value) -> Usage {
    let tokens = |key: &str| count(&end["usage"][key]);
    Usage {
        input_tokens: tokens("inputTokens"),
        output_tokens: tokens("outputTokens").saturating_add(tokens("thoughtTokens")),
        cache_read_input_tokens: tokens("cachedReadTokens"),
        cache_creation_input_tokens: tokens("cachedWriteTokens"),
    }
}
