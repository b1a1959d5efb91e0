//! What a plugin consists of, by its `plugin.json` and its marketplace's entry.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{BadFile, Declared, Plugin, Remark, is_name, read_object};
use crate::util::json::one_or_many;
use crate::util::text::one_line;

pub(super) const FILE: &str = ".claude-plugin/plugin.json";

/// The keys that say where parts are.
const PARTS: [&str; 6] = ["agents", "commands", "skills", "workflows", "hooks", "mcpServers"];

/// Parts that have no effect here: their key, their usual place, and their name.
const UNUSED: [(&str, &str, &str); 6] = [
    ("lspServers", ".lsp.json", "language servers"),
    ("outputStyles", "output-styles", "output styles"),
    ("monitors", "monitors", "monitors"),
    ("themes", "themes", "themes"),
    ("channels", "channels.json", "channels"),
    ("settings", "settings.json", "settings"),
];

/// The other keys of a manifest.
const OTHER_KEYS: &str = "$schema name displayName version description author homepage repository \
    license keywords category tags metadata defaultEnabled dependencies userConfig";

pub struct Manifest {
    pub name: String,
    pub root: PathBuf,
    own: Value,
    entry: Value,
}

/// Whether a folder has a manifest, or any part in its usual place.
pub fn is_plugin(folder: &Path) -> bool {
    let signs =
        [FILE, "agents", "commands", "skills", "SKILL.md", "workflows", "hooks", ".mcp.json"];
    signs.iter().any(|sign| folder.join(sign).exists())
}

impl Manifest {
    /// `plugin.json` is optional, and `name` is the one that it was installed under.
    pub fn read(name: &str, root: &Path, entry: Value) -> Result<Self, BadFile> {
        let root = root.canonicalize().map_err(|error| BadFile {
            path: root.to_owned(),
            why: format!("{error}; install it again"),
        })?;
        let own = read_object(&root.join(FILE))?;
        let name = one_line(own["name"].as_str().unwrap_or(name), 100);
        Ok(Self { name, root, own, entry })
    }

    /// The entry's value and the manifest's.
    pub(super) fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        [&self.entry, &self.own].into_iter().filter_map(move |source| source.get(key))
    }

    /// A label, such as `version`. The manifest's wins.
    pub fn label(&self, key: &str) -> Option<String> {
        let value = [&self.own, &self.entry].into_iter().find_map(|source| source.get(key))?;
        Some(one_line(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 1000))
    }

    pub fn is_on_by_default(&self) -> bool {
        self.values("defaultEnabled").find_map(Value::as_bool).unwrap_or(true)
    }

    /// The plugins that it needs, each as `name` or `name@marketplace`.
    pub fn dependencies(&self) -> Vec<String> {
        let id = |needed: &Value| {
            let name = needed.as_str().or(needed["name"].as_str())?;
            let market = needed["marketplace"].as_str().map(|market| format!("@{market}"));
            Some(format!("{name}{}", market.unwrap_or_default()))
        };
        self.values("dependencies").flat_map(one_or_many).filter_map(id).collect()
    }

    /// Its parts as they are written, with no variable filled in.
    pub fn plugin(&self) -> Plugin {
        let mut plugin =
            Plugin { name: self.name.clone(), root: self.root.clone(), ..Plugin::default() };
        // One look at the folder saves one for each part that a plugin could have.
        let entries = self.root.read_dir().into_iter().flatten().flatten();
        let present: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        let has = |usual: &str| present.iter().any(|name| name == usual);
        let unused =
            UNUSED.iter().filter(|(key, usual, _)| has(usual) || self.values(key).next().is_some());
        plugin.unused = unused.map(|(.., what)| *what).collect();
        plugin.agents = self.places_of("agents", has("agents"), &mut plugin);
        plugin.commands = self.places_of("commands", has("commands"), &mut plugin);
        plugin.skills = self.places_of("skills", has("skills"), &mut plugin);
        plugin.workflows = self.places_of("workflows", has("workflows"), &mut plugin);
        if !has("skills") && has("SKILL.md") {
            plugin.skills.push(self.root.clone());
        }
        plugin.bin = has("bin").then(|| self.root.join("bin")).filter(|bin| bin.is_dir());
        self.read_hooks(has("hooks"), &mut plugin);
        self.read_servers(has(".mcp.json"), &mut plugin);
        let declared = self.values("userConfig").filter_map(Value::as_object).flatten();
        plugin.options = declared.map(|(key, about)| Declared::new(key, about)).collect();
        plugin
    }

    /// Where the parts of one kind are. Listed agents and commands replace the usual folder, and
    /// listed skills add to it, unless the entry is the whole definition.
    fn places_of(&self, key: &str, has_usual: bool, plugin: &mut Plugin) -> Vec<PathBuf> {
        let replaces = if self.entry["strict"] == false {
            self.entry.get(key).is_some()
        } else {
            key != "skills" && self.own.get(key).is_some()
        };
        let mut places = Vec::from_iter((has_usual && !replaces).then(|| self.root.join(key)));
        for written in self.values(key).flat_map(one_or_many) {
            places.extend(self.locate(key, written, plugin));
        }
        places
    }

    /// The file or folder that a key names, if that is in the plugin.
    pub(super) fn locate(
        &self,
        key: &str,
        written: &Value,
        plugin: &mut Plugin,
    ) -> Option<PathBuf> {
        let path = written.as_str().map(|path| path.trim().replace('\\', "/"));
        let path = path.map(|path| path.replace("${CLAUDE_PLUGIN_ROOT}", "."));
        let why = match path.map(|path| self.root.join(path).canonicalize()) {
            Some(Ok(real)) if real.starts_with(&self.root) => return Some(real),
            Some(Ok(_)) => "leads out of the plugin",
            Some(Err(_)) => "is not there",
            None => "is not a path",
        };
        let written = one_line(&written.to_string(), 100);
        plugin.remark(&self.root.join(FILE), format!("{written} in `{key}` {why}"), true);
        None
    }

    /// What its author should know, and what does not keep it from loading.
    pub fn lint(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();
        let mut remark = |message: String, is_error| {
            remarks.push(Remark { path: self.root.join(FILE), message, is_error });
        };
        if self.root.join(FILE).is_file() && !self.own["name"].is_string() {
            remark("it has no `name`".into(), true);
        } else if !is_name(&self.name) {
            let name = &self.name;
            remark(
                format!("the name `{name}` may have only letters, digits, `-`, `_` and `.`"),
                true,
            );
        }
        for key in self.own.as_object().into_iter().flat_map(|own| own.keys()) {
            let is_part = PARTS.contains(&key.as_str());
            let is_unused = UNUSED.iter().any(|(unused, ..)| unused == key);
            if !is_part && !is_unused && !OTHER_KEYS.split(' ').any(|known| known == key) {
                remark(format!("`{key}` has no effect"), false);
            }
            if is_part && self.entry["strict"] == false {
                let why = "its marketplace's entry has `strict: false`, and so must list all parts";
                remark(format!("`{key}` cannot be here: {why}"), true);
            }
        }
        if self.values("dependencies").flat_map(one_or_many).any(|it| it.get("version").is_some()) {
            remark("the `version` of a dependency is not checked".into(), false);
        }
        remarks
    }
}
