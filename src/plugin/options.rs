//! A plugin's `userConfig`, and the variables that its texts and programs get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Installed, Plugin, folder_name, ledger, manifest};
use crate::config::Places;
use crate::util::json::one_or_many;
use crate::util::text::one_line;

/// An option that a plugin asks for.
#[derive(Clone, Debug)]
pub struct Declared {
    pub key: String,
    pub description: String,
    pub is_sensitive: bool,
    pub is_required: bool,
    about: Value,
}

/// The user's values. A project has no say in them.
#[derive(Default)]
pub struct Answers {
    /// Ours, by plugin.
    pub(super) own: BTreeMap<String, BTreeMap<String, Value>>,
    /// Claude Code's `pluginConfigs`.
    pub(super) claudes: Value,
    pub(super) keys: BTreeMap<String, String>,
}

/// The name under which a sensitive value is kept among the keys.
pub(super) fn key_name(id: &str, key: &str) -> String {
    format!("plugin:{id}:{key}")
}

impl Answers {
    pub fn get(&self, id: &str, option: &Declared) -> Option<String> {
        let key = &option.key;
        let saved = self.keys.get(&key_name(id, key)).filter(|_| option.is_sensitive);
        let own = self.own.get(id).and_then(|own| own.get(key));
        let value = own.or(self.claudes[id]["options"].get(key)).or(option.about.get("default"));
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        let joined = |value| one_or_many(value).iter().map(text).collect::<Vec<_>>().join(",");
        saved.cloned().or(value.map(joined))
    }
}

impl Declared {
    pub(super) fn new(key: &str, about: &Value) -> Self {
        let description = about["description"].as_str().or(about["title"].as_str());
        Self {
            key: key.to_owned(),
            description: one_line(description.unwrap_or_default(), 300),
            is_sensitive: about["sensitive"] == true,
            is_required: about["required"] == true,
            about: about.clone(),
        }
    }

    pub fn has_default(&self) -> bool {
        self.about.get("default").is_some()
    }

    /// What the user typed as a value of its type, or what that type is.
    pub(super) fn parse(&self, typed: &str, cwd: &Path) -> Result<Value, &'static str> {
        let one = |typed: &str| {
            let json = serde_json::from_str::<Value>(typed).ok();
            let path = |is_right: fn(&Path) -> bool| {
                let path = cwd.join(typed).canonicalize().ok().filter(|path| is_right(path));
                path.map(|path| path.to_string_lossy().into())
            };
            match self.about["type"].as_str() {
                Some("number") => json.filter(Value::is_number).ok_or("a number"),
                Some("boolean") => json.filter(Value::is_boolean).ok_or("true or false"),
                Some("directory") => path(Path::is_dir).ok_or("a folder that exists"),
                Some("file") => path(Path::is_file).ok_or("a file that exists"),
                _ => Ok(typed.into()),
            }
        };
        if self.about["multiple"] == true {
            return typed.split(',').map(str::trim).map(one).collect();
        }
        one(typed)
    }
}

impl Plugin {
    /// Gives it its folders and the user's values.
    pub(super) fn configure(&mut self, installed: &Installed, places: &Places, answers: &Answers) {
        let id = &installed.id;
        self.data = data_folder(id, places);
        let folders = [
            ("PLUGIN_ROOT", &self.root),
            ("PLUGIN_DATA", &self.data),
            ("PROJECT_DIR", &places.root),
        ];
        self.variables =
            folders.map(|(name, it)| (format!("CLAUDE_{name}"), it.display().to_string())).into();
        self.environment = self.variables.clone();
        let mut values = self.variables.clone();
        for option in self.options.clone() {
            let key = &option.key;
            let value = match answers.get(id, &option) {
                Some(value) => value,
                None if option.is_required => {
                    let fix = format!("deputize plugin configure {id} {key}");
                    let message = format!("what needs the option `{key}` is off; run `{fix}`");
                    self.remark(&self.root.join(manifest::FILE), message, false);
                    continue;
                }
                None => String::new(),
            };
            let name = folder_name(key).replace('-', "_").to_uppercase();
            self.environment.push((format!("CLAUDE_PLUGIN_OPTION_{name}"), value.clone()));
            let variable = (format!("user_config.{key}"), value);
            self.variables.extend((!option.is_sensitive).then(|| variable.clone()));
            values.push(variable);
        }
        self.fill_programs(&values);
    }
}

/// Ours, unless the plugin has only ever kept data with Claude Code.
fn data_folder(id: &str, places: &Places) -> PathBuf {
    let claudes = places.home.join(".claude/plugins/data").join(folder_name(id));
    let ours = ledger::folder(places).join("data").join(folder_name(id));
    if claudes.is_dir() && !ours.is_dir() { claudes } else { ours }
}
