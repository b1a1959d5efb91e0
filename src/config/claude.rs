//! Claude Code's JSON files: settings, and lists of MCP servers.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::file::Permissions;
use crate::error::Error;

/// The keys of a settings file that concern us. The rest are Claude Code's own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Settings {
    pub permissions: SettingsPermissions,
    pub hooks: Option<Value>,
    pub disable_all_hooks: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SettingsPermissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: Option<String>,
    additional_directories: Vec<String>,
    pub disable_bypass_permissions_mode: Option<String>,
}

impl From<SettingsPermissions> for Permissions {
    fn from(from: SettingsPermissions) -> Self {
        let SettingsPermissions { allow, ask, deny, default_mode, additional_directories, .. } =
            from;
        Self { allow, ask, deny, default_mode, additional_directories }
    }
}

/// `.mcp.json`, or `~/.claude.json` with its servers for single projects.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ServerList {
    pub mcp_servers: BTreeMap<String, Value>,
    pub projects: BTreeMap<String, ServerList>,
}

/// Reads a JSON file. One that is missing or blank holds the defaults.
pub(super) fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Error> {
    match super::read_optional(path)? {
        Some(text) if !text.trim().is_empty() => serde_json::from_str(&text).map_err(|error| {
            Error::usage(format!("{}: {error}. Mend the file or move it away.", path.display()))
        }),
        _ => Ok(T::default()),
    }
}

/// Adds allow rules to the project's `.claude/settings.local.json`, keeping all else in it.
pub fn save_allow_rules(root: &Path, rules: &[String]) -> Result<(), Error> {
    let path = root.join(".claude/settings.local.json");
    let mut settings: serde_json::Map<String, Value> = read_json(&path)?;
    let permissions = settings.entry("permissions").or_insert(json!({})).as_object_mut();
    let allow = permissions.and_then(|map| map.entry("allow").or_insert(json!([])).as_array_mut());
    let allow = allow.ok_or_else(|| {
        Error::usage(format!("{}: `permissions.allow` is no list", path.display()))
    })?;
    for rule in rules.iter().map(|rule| json!(rule)) {
        if !allow.contains(&rule) {
            allow.push(rule);
        }
    }
    super::write_private(&path, &format!("{:#}\n", Value::from(settings)))
}
