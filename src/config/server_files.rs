//! Adding MCP servers to their files, and taking them out, with all else kept as it was written.

use std::path::PathBuf;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::json::{self, unreadable};
use super::{Places, read_optional, write_private, write_shared};
use crate::types::error::Error;

/// Whom an MCP server is set up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum McpScope {
    /// You, in this project
    Local,
    /// Everyone in this project, through .mcp.json
    Project,
    /// You, in every project
    User,
}

/// The servers of one scope, open for changes.
pub struct ServerFile {
    pub path: PathBuf,
    scope: McpScope,
    whole: CstRootNode,
    servers: CstObject,
}

impl ServerFile {
    pub fn open(places: &Places, scope: McpScope) -> Result<Self, Error> {
        let root = places.root.to_string_lossy();
        let (path, steps) = match scope {
            McpScope::Local => (places.servers_file(), &["projects", &root, "mcpServers"][..]),
            McpScope::User => (places.servers_file(), &["mcpServers"][..]),
            McpScope::Project => (places.root.join(".mcp.json"), &["mcpServers"][..]),
        };
        let text = read_optional(&path)?.unwrap_or("{}\n".into());
        let whole = CstRootNode::parse(text.trim_start_matches('\u{feff}'), &json::options());
        let whole = whole.map_err(|why| unreadable(&path, why))?;
        let step = |object: CstObject, key: &&str| object.object_value_or_create(key);
        let servers =
            whole.object_value_or_create().and_then(|top| steps.iter().try_fold(top, step));
        let servers = servers.ok_or_else(|| unreadable(&path, "`mcpServers` is no object"))?;
        Ok(Self { path, scope, whole, servers })
    }

    pub fn has(&self, name: &str) -> bool {
        self.servers.get(name).is_some()
    }

    pub fn add(&self, name: &str, entry: &Value) -> Result<(), Error> {
        self.servers.append(name, input(entry));
        self.save()
    }

    pub fn remove(&self, name: &str) -> Result<(), Error> {
        while let Some(entry) = self.servers.get(name) {
            entry.remove();
        }
        self.save()
    }

    fn save(&self) -> Result<(), Error> {
        // The user's file may be a link into their dotfiles. A project's link could lead anywhere.
        if self.scope != McpScope::Project {
            return write_private(&crate::util::path::resolve(&self.path), &self.whole.to_string());
        }
        write_shared(&self.path, &self.whole.to_string())
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(keys) => {
            CstInputValue::Object(keys.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
