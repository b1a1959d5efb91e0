//! Which MCP servers may run, wherever they are defined.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{McpServer, McpTransport};

#[derive(Clone, Debug, Default)]
pub struct McpPolicy {
    pub(super) denied: Vec<ServerPattern>,
    /// `None` allows all.
    pub(super) allowed: Option<Vec<ServerPattern>>,
    /// The administrator's servers, if there may be no others.
    pub(super) only: Option<BTreeMap<String, McpServer>>,
    /// Names in `.mcp.json`.
    pub(super) disabled_in_project: BTreeSet<String>,
    /// Those that the user has switched off for this project, in Claude Code.
    pub(super) switched_off: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) enum ServerPattern {
    Name(String),
    Command(Vec<String>),
    Url(String),
}

impl TryFrom<Value> for ServerPattern {
    type Error = &'static str;

    /// Other keys are remarks.
    fn try_from(entry: Value) -> Result<Self, Self::Error> {
        match [&entry["serverName"], &entry["serverUrl"], &entry["serverCommand"]] {
            [Value::String(name), Value::Null, Value::Null] => Some(Self::Name(name.trim().into())),
            [Value::Null, Value::String(url), Value::Null] => Some(Self::Url(url.trim().into())),
            [Value::Null, Value::Null, words] => Vec::deserialize(words).ok().map(Self::Command),
            _ => None,
        }
        .ok_or(r#"write each entry as {"serverName": "…"}, {"serverUrl": "…"} or {"serverCommand": […]}"#)
    }
}

impl McpPolicy {
    /// Whether the user chose to do without it, so that its absence needs no warning.
    pub fn is_switched_off(&self, name: &str) -> bool {
        self.switched_off.contains(name)
    }

    /// Why a server may not run. `transport` is its own with the variables filled in, and `fill`
    /// does that for a pattern.
    pub fn objection(
        &self,
        name: &str,
        server: &McpServer,
        transport: &McpTransport,
        fill: &dyn Fn(&str) -> String,
    ) -> Option<&'static str> {
        let is_url = matches!(transport, McpTransport::Http { .. });
        let matches = |pattern: &ServerPattern| match (pattern, transport) {
            (ServerPattern::Name(listed), _) => listed == name,
            (ServerPattern::Url(listed), McpTransport::Http { url, .. }) => {
                url_matches(&fill(listed), url)
            }
            (ServerPattern::Command(listed), McpTransport::Stdio { command, args, .. }) => {
                let words = std::iter::once(command).chain(args).cloned();
                listed.iter().map(|word| fill(word)).eq(words)
            }
            _ => false,
        };
        if self.only.as_ref().is_some_and(|only| only.get(name) != Some(server)) {
            return Some("only those of managed-mcp.json may run");
        }
        if self.denied.iter().any(matches) {
            return Some("deniedMcpServers lists it");
        }
        // Anyone can choose a name, so that counts only where no address is listed.
        let is_address = |pattern: &&ServerPattern| match pattern {
            ServerPattern::Name(_) => false,
            ServerPattern::Command(_) => !is_url,
            ServerPattern::Url(_) => is_url,
        };
        let allowed = self.allowed.as_ref()?;
        let mut addresses = allowed.iter().filter(is_address).peekable();
        let is_allowed = match addresses.peek() {
            Some(_) => addresses.any(matches),
            None => allowed.iter().any(matches),
        };
        (!is_allowed).then_some("allowedMcpServers does not list it")
    }
}

/// Whether `url` matches a pattern with `*`. Each part is matched by itself, so that a wildcard in
/// the host cannot be met by a path or a user name.
pub fn url_matches(pattern: &str, url: &str) -> bool {
    let Ok(url) = url::Url::parse(url) else { return false };
    let (scheme, rest) = pattern.split_once("://").unwrap_or(("*", pattern));
    let (authority, path) = rest.find('/').map_or((rest, "*"), |at| rest.split_at(at));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    let plain = |host: &str| host.trim_end_matches('.').to_lowercase();
    let has_port = match (port, url.port_or_known_default()) {
        (Some(port), Some(real)) => wildcard(port, &real.to_string()),
        _ => url.port().is_none() || host.ends_with('*'),
    };
    let with_query = &url[url::Position::BeforePath..url::Position::AfterQuery];
    has_port
        && wildcard(&scheme.to_lowercase(), url.scheme())
        && wildcard(&plain(host), &plain(url.host_str().unwrap_or_default()))
        && (wildcard(path, url.path()) || wildcard(path, with_query))
}

fn wildcard(pattern: &str, text: &str) -> bool {
    let parts: Vec<String> = pattern.split('*').map(regex::escape).collect();
    regex::Regex::new(&format!("^{}$", parts.join(".*"))).is_ok_and(|it| it.is_match(text))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wildcard_stays_in_its_part_of_an_address() {
        for (pattern, url, wanted) in [
            ("https://mcp.example.com", "https://MCP.example.com./a?b", true),
            ("https://*.example.com/*", "https://a.b.example.com:443/", true),
            ("*://Example.com/mcp", "http://example.com/mcp?key=1", true),
            ("http://localhost:*", "http://localhost:8080/hook", true),
            ("*", "http://localhost:8080/hook", true),
            ("https://*.example.com/*", "https://other.test/.example.com/", false),
            ("https://example.com/*", "https://example.com@other.test/", false),
            ("http://localhost:*", "http://localhost:80@other.test/", false),
            ("https://example.com/a/*", "https://example.com/a/../b", false),
            ("https://example.com/*", "https://example.com:8443/", false),
        ] {
            assert_eq!(super::url_matches(pattern, url), wanted, "{pattern} {url}");
        }
    }
}
