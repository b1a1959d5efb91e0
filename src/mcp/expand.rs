//! `${VAR}` and `${VAR:-default}` in a server's settings.

use std::collections::BTreeMap;

use crate::config::McpTransport;
use crate::util::secrets::Secrets;

/// Fills in variables from the environment, but never with a provider key.
pub struct Expander<'a> {
    secrets: &'a Secrets,
    /// Names each variable that was left as it was written.
    pub warnings: Vec<String>,
}

impl<'a> Expander<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, warnings: Vec::new() }
    }

    pub fn transport(&mut self, written: &McpTransport) -> McpTransport {
        match written {
            McpTransport::Stdio { command, args, env } => McpTransport::Stdio {
                command: self.text(command),
                args: args.iter().map(|argument| self.text(argument)).collect(),
                env: self.values(env),
            },
            McpTransport::Http { url, headers } => {
                McpTransport::Http { url: self.text(url), headers: self.values(headers) }
            }
        }
    }

    fn values(&mut self, map: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        map.iter().map(|(name, value)| (name.clone(), self.text(value))).collect()
    }

    pub fn text(&mut self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            text.push_str(before);
            text.push_str(&self.value(inside).unwrap_or_else(|| format!("${{{inside}}}")));
            rest = after;
        }
        text + rest
    }

    fn value(&mut self, inside: &str) -> Option<String> {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
        let problem = match self.secrets.environment().get(name) {
            _ if self.secrets.variables().iter().any(|secret| secret == name) => {
                "holds a provider key, which no server is given; use a key of its own"
            }
            Some(value) if !value.is_empty() || default.is_none() => return Some(value),
            _ if default.is_some() => return default.map(str::to_owned),
            _ => "is not set",
        };
        let warning = format!("the variable {name} {problem}");
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
        default.map(str::to_owned)
    }
}
