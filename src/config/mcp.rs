//! How to reach an MCP server, in the shape that `.mcp.json` and its relatives use.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// An MCP server's settings, with `${VAR}` not yet expanded.
#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub transport: McpTransport,
    /// The longest that a tool call may take.
    pub timeout: Option<Duration>,
    /// It speaks the older HTTP transport, with one stream of events.
    pub is_sse: bool,
    /// A shell command that prints more headers.
    pub headers_helper: Option<String>,
    pub oauth: OauthSettings,
    /// Its tools go whole into the first request, which waits for them.
    pub always_load: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

/// What signing in cannot find out from the server.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OauthSettings {
    pub client_id: Option<String>,
    #[serde(deserialize_with = "whole_number")]
    pub callback_port: Option<u16>,
    /// Separated by spaces.
    pub scopes: Option<String>,
    pub auth_server_metadata_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<Value>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    #[serde(alias = "httpUrl", alias = "http_url")]
    url: Option<String>,
    #[serde(default, alias = "http_headers")]
    headers: BTreeMap<String, Value>,
    #[serde(default, deserialize_with = "whole_number")]
    timeout: Option<u64>,
    headers_helper: Option<String>,
    #[serde(default)]
    oauth: Value,
    #[serde(default)]
    always_load: bool,
}

/// Also takes `"8080"` and `8080.0`.
fn whole_number<'de, D: Deserializer<'de>, T: std::str::FromStr>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(from)? else { return Ok(None) };
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let number = text.trim().trim_end_matches(".0").parse().map(Some);
    number.map_err(|_| D::Error::custom(format!("{value} is not a whole number of the right size")))
}

/// What is wrong with a server's entry.
#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
    #[error("give it a `command` (type stdio) or a `url` (type http)")]
    NoAddress,
    #[error("type `{0}` is not supported; use stdio, http or sse")]
    Kind(String),
}

impl McpServer {
    /// Reads one server's entry, or says what is wrong with it.
    pub fn parse(value: &Value) -> Result<Self, EntryError> {
        let written = Written::deserialize(value)?;
        // YAML makes numbers and booleans of values such as `8080` and `true`.
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let texts = |map: BTreeMap<_, _>| map.into_iter().map(|(k, v)| (k, text(v))).collect();
        let transport = match (written.kind.as_deref(), written.command, written.url) {
            (None | Some("stdio" | "local"), Some(command), _) => {
                let args = written.args.into_iter().map(text).collect();
                McpTransport::Stdio { command, args, env: texts(written.env) }
            }
            (None | Some("http" | "streamable-http" | "sse"), _, Some(url)) => {
                McpTransport::Http { url, headers: texts(written.headers) }
            }
            (None | Some("stdio" | "local" | "http" | "streamable-http" | "sse"), ..) => {
                return Err(EntryError::NoAddress);
            }
            (Some(kind), ..) => {
                return Err(EntryError::Kind(kind.to_owned()));
            }
        };
        // Other products write `oauth: false`, or a list of scopes.
        let mut oauth = if written.oauth.is_object() { written.oauth } else { Value::Null };
        if let Some(scopes) = oauth["scopes"].as_array() {
            oauth["scopes"] = scopes.iter().cloned().map(text).collect::<Vec<_>>().join(" ").into();
        }
        Ok(Self {
            transport,
            timeout: written.timeout.map(Duration::from_millis),
            is_sse: written.kind.as_deref() == Some("sse"),
            headers_helper: written.headers_helper,
            oauth: Option::deserialize(oauth)?.unwrap_or_default(),
            always_load: written.always_load,
        })
    }
}
