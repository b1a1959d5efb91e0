//! Claude Code's JSON files: settings, and lists of MCP servers.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use jsonc_parser::ast;
use jsonc_parser::cst::{CstNode, CstObject, CstRootNode};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::HookEvent;
use super::file::Permissions;
use super::json::{self, parse_json, unreadable};
use super::keys::{Keys, is_remark};
use crate::permission::is_slip_of;
use crate::types::error::Error;

/// The keys of `permissions` that take rights away.
const RESTRICTING: [&str; 4] = ["deny", "ask", "defaultMode", "disableBypassPermissionsMode"];

/// A settings file's rules and hooks, and its other keys as they were written.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Settings {
    pub permissions: SettingsPermissions,
    pub hooks: Option<Value>,
    pub disable_all_hooks: bool,
    pub api_key_helper: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SettingsPermissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: Option<String>,
    additional_directories: Vec<String>,
    disable_bypass_permissions_mode: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Settings {
    /// Reads a settings file, unless a restriction in it would be passed over.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let Some(text) = super::read_optional(path)? else { return Ok(Self::default()) };
        Self::parse(path, &text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let settings: Option<Self> = parse_json(text).map_err(|error| unreadable(path, error))?;
        let settings = settings.unwrap_or_default();
        match settings.stray_key().or_else(|| repeated_key(text)) {
            Some(why) => Err(unreadable(path, why)),
            None => Ok(settings),
        }
    }

    pub fn take_other_keys(&mut self) -> Keys {
        let mut keys = std::mem::take(&mut self.others);
        keys.insert("permissions".into(), std::mem::take(&mut self.permissions.others).into());
        Keys::new(keys)
    }

    pub fn forbids_bypass(&self) -> bool {
        let written = self.permissions.disable_bypass_permissions_mode.as_deref();
        written.is_some_and(|written| !matches!(written, "" | "enable" | "allow" | "false"))
    }

    /// What is wrong with a restriction's key that is mistyped or in the wrong place.
    fn stray_key(&self) -> Option<String> {
        let meant = |key: &str, names: &[&'static str]| {
            names.iter().copied().find(|name| is_slip_of(key, name))
        };
        for key in self.others.keys() {
            if let Some(name) = meant(key, &["permissions", "hooks"]) {
                return Some(format!("`{key}` is not a setting; write `{name}`"));
            }
            if let Some(name) = meant(key, &RESTRICTING) {
                return Some(format!(
                    "`{key}` does nothing here; write `{name}` inside `permissions`"
                ));
            }
            if is_slip_of(key, "disallowedTools") || key.starts_with("permissions.") {
                return Some(format!(
                    "`{key}` is not a setting; write `deny` inside `permissions`"
                ));
            }
            if key.starts_with(char::is_uppercase) && HookEvent::meant_by(key).is_some() {
                return Some(format!("`{key}` does nothing here; put it inside `hooks`"));
            }
        }
        for (key, value) in &self.permissions.others {
            let holds_rules = (value.is_array() || value.is_object()) && !is_remark(key);
            if holds_rules || meant(key, &RESTRICTING).is_some() {
                let known = RESTRICTING.join(", ");
                return Some(format!("`permissions` has no key `{key}`; it takes allow, {known}"));
            }
        }
        None
    }
}

/// What is wrong if a restriction or a key of `hooks` is there twice: only the last would count.
fn repeated_key(text: &str) -> Option<String> {
    fn repeated<'a>(value: &'a ast::Value) -> Option<&'a str> {
        if let Some(list) = value.as_array() {
            return list.elements.iter().find_map(repeated);
        }
        let entries = &value.as_object()?.properties;
        let mut seen = HashSet::new();
        let mut keys = entries.iter().map(|entry| entry.name.as_str());
        let own = keys.find(|key| key.starts_with(char::is_alphabetic) && !seen.insert(*key));
        own.or_else(|| entries.iter().find_map(|entry| repeated(&entry.value)))
    }
    let settings =
        jsonc_parser::parse_to_ast(text, &Default::default(), &json::options()).ok()?.value?;
    let settings = settings.as_object()?;
    let count = |key: &str| settings.properties.iter().filter(|it| it.name.as_str() == key).count();
    let mut restricting = super::settings::RESTRICTING.iter().chain(&super::managed::KEYS);
    if let Some(key) = restricting.find(|key| count(key) > 1) {
        return Some(format!("`{key}` is set twice; join the two"));
    }
    ["hooks", "sandbox"].into_iter().find_map(|group| {
        let key = repeated(&settings.get(group)?.value)?;
        Some(format!("`{key}` is set twice in `{group}`; join the two"))
    })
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
    pub disabled_mcpjson_servers: Vec<String>,
    pub disabled_mcp_servers: Vec<String>,
}

/// The project's file of the user's own settings.
pub const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

/// Adds allow rules to the project's local settings.
pub fn save_allow_rules(root: &Path, rules: &[String]) -> Result<(), Error> {
    save_rules(root, "allow", rules, &[])
}

/// Adds and removes rules in one list of the project's local settings.
pub fn save_rules(
    root: &Path,
    list: &str,
    added: &[String],
    removed: &[String],
) -> Result<(), Error> {
    edit_settings(&root.join(LOCAL_SETTINGS), "permissions", |permissions| {
        let list = permissions.array_value_or_create(list).ok_or("its rules are no list")?;
        let text = |entry: &CstNode| entry.as_string_lit()?.decoded_value().ok();
        let is_removed = |entry: &CstNode| text(entry).is_some_and(|it| removed.contains(&it));
        list.elements().into_iter().filter(is_removed).for_each(CstNode::remove);
        for rule in added {
            if list.elements().iter().all(|entry| text(entry).as_ref() != Some(rule)) {
                list.append(rule.as_str().into());
            }
        }
        Ok(())
    })
}

/// Switches a plugin in a project's settings file, or with `None` takes its entry out.
pub fn save_plugin_choice(path: &Path, id: &str, choice: Option<bool>) -> Result<(), Error> {
    edit_settings(path, "enabledPlugins", |choices| {
        match (choices.get(id), choice) {
            (Some(entry), Some(choice)) => entry.set_value(choice.into()),
            (Some(entry), None) => entry.remove(),
            (None, Some(choice)) => _ = choices.append(id, choice.into()),
            (None, None) => {}
        }
        Ok(())
    })
}

/// Changes the object under `key` in a settings file, and keeps all else as it was written.
fn edit_settings(
    path: &Path,
    key: &str,
    edit: impl FnOnce(&CstObject) -> Result<(), &'static str>,
) -> Result<(), Error> {
    let text = super::read_optional(path)?.unwrap_or_default();
    let file = CstRootNode::parse(text.trim_start_matches('\u{feff}'), &json::options());
    let file = file.map_err(|why| unreadable(path, why))?;
    let object = file.object_value_or_create().and_then(|top| top.object_value_or_create(key));
    let object = object.ok_or_else(|| unreadable(path, format!("`{key}` is no object")))?;
    edit(&object).map_err(|why| unreadable(path, why))?;
    match path.ends_with(LOCAL_SETTINGS) {
        true => super::write_private(path, &file.to_string()),
        false => super::write_shared(path, &file.to_string()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_saved_rule_joins_the_file_as_it_was_written() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join(".claude/settings.local.json");
        let rules = ["Read".to_owned(), r#"Bash(echo "\*")"#.to_owned()];
        super::save_allow_rules(root.path(), &rules).unwrap();
        assert_eq!(super::Settings::read(&path).unwrap().permissions.allow, rules);

        let before =
            "// mine\n{\n  \"permissions\": {\n    \"allow\": [\n      \"Read\", // safe\n";
        std::fs::write(&path, format!("{before}    ],\n  }},\n}}\n")).unwrap();
        super::save_allow_rules(root.path(), &rules).unwrap();
        assert!(std::fs::read_to_string(&path).unwrap().starts_with(before));
        assert_eq!(super::Settings::read(&path).unwrap().permissions.allow, rules);
    }
}
