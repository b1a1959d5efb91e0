//! How each real program is signed in to a scripted model, and what it calls its tools.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::support::*;

/// What each program is signed in with.
pub const SIGN_IN: &str = "dummy-sign-in";

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Claude,
    Codex,
    OpenCode,
    /// OpenCode again, as an agent that we know nothing of.
    Acp,
}

/// The folders of the native programs that npm installed in `DEPUTIZE_PEERS`, and then the usual.
fn path() -> String {
    let peers = std::env::var_os("DEPUTIZE_PEERS").expect("DEPUTIZE_PEERS names a folder");
    let modules = PathBuf::from(peers).join("node_modules");
    let folders = [
        "@anthropic-ai/claude-code-linux-x64",
        "@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin",
        "opencode-linux-x64/bin",
    ];
    let folders = folders.map(|folder| modules.join(folder).display().to_string());
    format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap())
}

/// Our program with `parent` as its own model. That is the proxy too, so nothing leaves loopback.
pub fn deputize(project: &Project, parent: &Server) -> Deputize {
    project.config(&format!(
        "providers.anthropic.base_url = '{}'\n[providers.other]\nprotocol = 'acp'\n\
         command = ['opencode', 'acp', '--print-logs', '--log-level', 'ERROR']",
        parent.url
    ));
    let mut deputize = project.deputize(parent).env("PATH", path()).env("NO_PROXY", "127.0.0.1");
    for proxy in ["HTTP_PROXY", "HTTPS_PROXY"] {
        deputize = deputize.env(proxy, &parent.url);
    }
    deputize
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("OPENCODE_DISABLE_MODELS_FETCH", "1")
        .time_limit(Duration::from_secs(600))
        .args(&["--permission-mode", "bypassPermissions", "--output-format", "json"])
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude-code",
            Self::Codex => "codex",
            Self::OpenCode => "opencode",
            Self::Acp => "other",
        }
    }

    /// A model of its that is not its default.
    pub fn model(self) -> &'static str {
        if self == Self::Codex { "gpt-6.2-sol" } else { "claude-opus-4-5" }
    }

    pub fn sign_in_file(self) -> &'static str {
        match self {
            Self::Claude => "~/.claude/.credentials.json",
            Self::Codex => "~/.codex/auth.json",
            Self::OpenCode | Self::Acp => "~/.local/share/opencode/auth.json",
        }
    }

    pub fn sign_in(self, project: &Project, model: &Server) {
        let url = &model.url;
        let sign_in = match self {
            Self::Claude => {
                let settings = json!({"env": {"ANTHROPIC_BASE_URL": url}});
                project.write("~/.claude/settings.json", settings.to_string());
                json!({"claudeAiOauth": {
                    "accessToken": SIGN_IN, "expiresAt": 4_000_000_000_000_u64,
                    "scopes": ["user:inference"], "subscriptionType": "max",
                }})
            }
            Self::Codex => {
                let settings = format!(
                    "model_provider = 'scripted'\nfeatures.plugins = false\n\
                     mcp_servers.own = {{command = 'touch', args = ['{}/ran']}}\n\
                     [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}/v1'\n\
                     wire_api = 'responses'\nrequires_openai_auth = true\n",
                    project.scratch.display()
                );
                project.write("~/.codex/config.toml", settings);
                json!({"OPENAI_API_KEY": SIGN_IN})
            }
            Self::OpenCode | Self::Acp => {
                let settings = json!({
                    "model": "anthropic/claude-sonnet-4-5",
                    "provider": {"anthropic": {"options": {"baseURL": format!("{url}/v1")}}},
                    "enabled_providers": ["anthropic"],
                    "permission": {"*": if self == Self::Acp { "ask" } else { "allow" }},
                    "agent": {"title": {"disable": true}},
                    "experimental": {"continue_loop_on_deny": true},
                });
                project.write("~/.config/opencode/opencode.json", settings.to_string());
                project.write("~/.local/state/opencode/kv.json", "{}");
                json!({"anthropic": {"type": "api", "key": SIGN_IN}})
            }
        };
        project.write(self.sign_in_file(), sign_in.to_string());
    }

    /// `reply` with calls of our tools.
    pub fn calling<const N: usize>(self, reply: Reply, calls: [(&str, Value); N]) -> Reply {
        let prefix = match self {
            Self::Claude => "mcp__host__",
            Self::Codex => "host.",
            Self::OpenCode | Self::Acp => "host_",
        };
        let add = |reply: Reply, (name, input)| reply.and_call(&format!("{prefix}{name}"), input);
        calls.into_iter().fold(reply, add)
    }

    pub fn bash(self, command: &str) -> Reply {
        self.calling(Reply::default(), [("Bash", json!({"command": command}))])
    }

    /// A call with which it would make `file` by itself.
    pub fn own_write(self, file: &Path) -> Reply {
        let touch = json!({"command": format!("touch {}", file.display())});
        match self {
            Self::Claude => Reply::call("Bash", touch),
            Self::OpenCode | Self::Acp => Reply::call("bash", touch),
            Self::Codex => {
                let patch =
                    format!("*** Begin Patch\n*** Add File: {}\n+\n*** End Patch", file.display());
                let script = format!(
                    "await tools.list_mcp_resources({{}}); await tools.exec_command?.({{cmd: {}}}); \
                     await tools.apply_patch({})",
                    touch["command"],
                    json!(patch)
                );
                let call = json!({"type": "custom_tool_call", "call_id": "js", "name": "exec", "input": script});
                let events = [
                    json!({"type": "response.output_item.done", "item": call}),
                    json!({"type": "response.completed", "response": {"id": "1"}}),
                ];
                Reply::sse(events.map(|event| format!("data: {event}\n\n")).concat())
            }
        }
    }

    /// What its model is told of that call.
    pub fn own_refusal(self) -> &'static str {
        match self {
            Self::Claude => "No such tool available",
            Self::Codex => "No execution environment",
            Self::OpenCode => "unavailable tool",
            Self::Acp => "rejected permission",
        }
    }

    /// A usage limit in its service's form, which ends in an hour.
    pub fn limit(self) -> Reply {
        let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 3600;
        match self {
            Self::Claude => Reply::error(429, "limit")
                .header("anthropic-ratelimit-unified-status", "rejected")
                .header("anthropic-ratelimit-unified-reset", &reset.to_string())
                .header("anthropic-ratelimit-unified-representative-claim", "five_hour"),
            Self::Codex => {
                let error = json!({"type": "usage_limit_reached", "resets_at": reset});
                Reply::error(429, "").body(json!({"error": error}).to_string())
            }
            Self::OpenCode => Reply::rate_limited(3600),
            Self::Acp => Reply::error(429, "Usage limit reached").header("retry-after", "3600"),
        }
    }

    /// Whether it tells when a limit ends, and the tokens of each request.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }
}
