//! A marketplace's list of plugins: `marketplace.json`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::source::Source;
use super::{BadFile, Remark, is_name, read_object};
use crate::util::json::one_or_many;

pub(super) const FILE: &str = ".claude-plugin/marketplace.json";

pub struct Catalogue {
    pub file: PathBuf,
    /// What its entries' paths start from.
    pub root: PathBuf,
    list: Value,
}

impl Catalogue {
    /// Whether `location` is a marketplace's folder or file.
    pub fn is_at(location: &Path) -> bool {
        location.join(FILE).is_file() || (location.is_file() && !location.ends_with("plugin.json"))
    }

    pub fn read(location: &Path) -> Result<Self, BadFile> {
        let file = if location.is_file() { location.to_owned() } else { location.join(FILE) };
        let above = if file.ends_with(FILE) { 2 } else { 1 };
        let root = file.ancestors().nth(above).unwrap_or(location).to_owned();
        let list = read_object(&file)?;
        let why = if !file.is_file() {
            "there is no such file"
        } else if !list["plugins"].is_array() {
            "it has no list of `plugins`"
        } else {
            return Ok(Self { file, root, list });
        };
        Err(BadFile { path: file, why: why.into() })
    }

    pub fn name(&self) -> Result<&str, BadFile> {
        let name = self.list["name"].as_str().filter(|name| is_name(name));
        name.ok_or_else(|| BadFile {
            path: self.file.clone(),
            why: "it needs a `name` of letters, digits, `-`, `_` and `.`".into(),
        })
    }

    /// Each plugin's name and entry.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let named = one_or_many(&self.list["plugins"]).iter();
        let named = named.filter_map(|entry| Some((entry["name"].as_str()?, entry)));
        named.filter(|(name, _)| is_name(name))
    }

    pub fn entry(&self, name: &str) -> Option<&Value> {
        one_or_many(&self.list["plugins"]).iter().find(|entry| entry["name"] == name)
    }

    /// What the plugin that had this name is called now.
    pub(super) fn new_name_of(&self, name: &str) -> Option<&str> {
        self.list["renames"][name].as_str()
    }

    /// The folder of a plugin whose source is a path. It may be missing, or lead anywhere.
    pub fn folder_of(&self, entry: &Value) -> Option<PathBuf> {
        let path = entry["source"].as_str()?.trim().replace('\\', "/");
        let base = self.list["metadata"]["pluginRoot"].as_str().unwrap_or_default();
        Some(self.root.join(if path.starts_with('.') { "" } else { base }).join(path))
    }

    /// What is wrong with the list itself.
    pub fn lint(&self) -> Vec<Remark> {
        let mut faults = Vec::from_iter(self.name().err().map(|error| (error.why, true)));
        let entries = one_or_many(&self.list["plugins"]);
        for (number, entry) in entries.iter().enumerate() {
            let Some(name) = entry["name"].as_str().filter(|name| is_name(name)) else {
                let rule = "a `name` of letters, digits, `-`, `_` and `.`";
                faults.push((format!("entry {} of `plugins` needs {rule}", number + 1), true));
                continue;
            };
            if entries[..number].iter().any(|earlier| earlier["name"] == name) {
                faults.push((format!("{name} is listed twice"), true));
            }
            let fault = match self.folder_of(entry) {
                Some(folder) => super::source::within(&self.root, &folder).err(),
                None => Source::of_plugin(&entry["source"]).err(),
            };
            faults.extend(fault.map(|why| (format!("{name}: {why}"), !why.is_unsupported())));
        }
        let remark = |(message, is_error)| Remark { path: self.file.clone(), message, is_error };
        faults.into_iter().map(remark).collect()
    }
}
