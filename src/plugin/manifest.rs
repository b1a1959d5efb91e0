//! What a plugin consists of, by its `plugin.json` and its marketplace's entry.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{BadFile, Plugin, read_object};

/// Parts that have no effect here: their key, their usual place, and their name.
const UNUSED: [(&str, &str, &str); 5] = [
    ("hooks", "hooks/hooks.json", "hooks"),
    ("mcpServers", ".mcp.json", "MCP servers"),
    ("lspServers", ".lsp.json", "language servers"),
    ("outputStyles", "output-styles", "output styles"),
    ("bin", "bin", "programs in bin"),
];

pub(super) struct Manifest {
    name: String,
    pub root: PathBuf,
    own: Value,
    entry: Value,
}

impl Manifest {
    /// `plugin.json` is optional, and `name` is the one that it was installed under.
    pub fn read(name: &str, root: &Path, entry: Value) -> Result<Self, BadFile> {
        let root = root.canonicalize().map_err(|error| BadFile {
            path: root.to_owned(),
            why: format!("{error}; install it again"),
        })?;
        let own = read_object(&root.join(".claude-plugin/plugin.json"))?;
        let name = crate::util::text::one_line(own["name"].as_str().unwrap_or(name), 100);
        Ok(Self { name, root, own, entry })
    }

    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        [&self.entry, &self.own].into_iter().filter_map(move |source| source.get(key))
    }

    pub fn is_on_by_default(&self) -> bool {
        self.values("defaultEnabled").find_map(Value::as_bool).unwrap_or(true)
    }

    /// `options` are the user's answers to its `userConfig`. A secret one is not filled in.
    pub fn variables(&self, project: &Path, data: &Path, options: &Value) -> Vec<(String, String)> {
        let folders =
            [("PLUGIN_ROOT", &*self.root), ("PLUGIN_DATA", data), ("PROJECT_DIR", project)];
        let mut variables: Vec<_> =
            folders.map(|(name, it)| (format!("CLAUDE_{name}"), it.display().to_string())).into();
        for (key, about) in self.values("userConfig").filter_map(Value::as_object).flatten() {
            let value = match options.get(key).or(about.get("default")) {
                _ if about["sensitive"] == true => continue,
                None => continue,
                Some(Value::String(text)) => text.clone(),
                Some(other) => other.to_string(),
            };
            variables.push((format!("user_config.{key}"), value));
        }
        variables
    }

    pub fn into_plugin(
        self,
        variables: Vec<(String, String)>,
        warnings: &mut Vec<String>,
    ) -> Plugin {
        let has = |key: &str, usual: &str| {
            self.values(key).next().is_some() || self.root.join(usual).exists()
        };
        let unused = UNUSED.into_iter().filter(|(key, usual, _)| has(key, usual));
        let unused = unused.map(|(.., what)| what).collect();
        let agents = self.places_of("agents", warnings);
        let commands = self.places_of("commands", warnings);
        let mut skills = self.places_of("skills", warnings);
        if !self.root.join("skills").is_dir() && self.root.join("SKILL.md").is_file() {
            skills.push(self.root.clone());
        }
        let workflows = self.places_of("workflows", warnings);
        let Self { name, root, .. } = self;
        Plugin { name, root, agents, commands, skills, workflows, variables, unused }
    }

    /// Where the parts of one kind are. Listed agents and commands replace the usual folder, and
    /// listed skills add to it, unless the entry is the whole definition.
    fn places_of(&self, key: &str, warnings: &mut Vec<String>) -> Vec<PathBuf> {
        let replaces = if self.entry["strict"] == false {
            self.entry.get(key).is_some()
        } else {
            key != "skills" && self.own.get(key).is_some()
        };
        let mut places = if replaces { Vec::new() } else { vec![self.root.join(key)] };
        for value in self.values(key) {
            for written in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let real = written.as_str().map(|path| self.root.join(path).canonicalize());
                let why = match real {
                    Some(Ok(real)) if real.starts_with(&self.root) => {
                        places.push(real);
                        continue;
                    }
                    Some(Ok(_)) => "leads out of the plugin",
                    Some(Err(_)) => "is not there",
                    None => "is not a path",
                };
                let written = crate::util::text::one_line(&written.to_string(), 100);
                warnings.push(format!("the plugin {}: {written} in `{key}` {why}", self.name));
            }
        }
        places
    }
}
