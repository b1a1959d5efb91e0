//! The plugins that Claude Code has installed. Their files are only ever read.

mod installed;
mod manifest;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::{Places, parse_json};

/// The plugins that are switched on here.
#[derive(Debug, Default)]
pub struct Plugins {
    pub enabled: Vec<Plugin>,
    /// The ids of those that wait for the folder to be trusted.
    pub held_back: Vec<String>,
    pub warnings: Vec<String>,
}

/// One plugin, and where its parts are.
#[derive(Debug)]
pub struct Plugin {
    /// What comes before the colon in the names of its parts.
    pub name: String,
    pub root: PathBuf,
    /// Files, and folders to search.
    pub agents: Vec<PathBuf>,
    pub commands: Vec<PathBuf>,
    /// Skills' folders, and folders of those.
    pub skills: Vec<PathBuf>,
    /// Scripts, and folders of those.
    workflows: Vec<PathBuf>,
    /// What each `${NAME}` in its texts stands for.
    pub variables: Vec<(String, String)>,
    /// The kinds of part that it has and that have no effect here.
    unused: Vec<&'static str>,
}

/// Why a file about plugins is of no use.
#[derive(Debug, thiserror::Error)]
#[error("{}: {why}", path.display())]
struct BadFile {
    path: PathBuf,
    why: String,
}

impl Plugins {
    /// A plugin that cannot be read is a warning, and hides no other.
    pub fn load(places: &Places, trusted: bool) -> Self {
        let mut plugins = Self::default();
        if let Err(error) = installed::find(places, trusted, &mut plugins) {
            plugins.warnings.push(format!("no plugins are loaded: {error}"));
        }
        let with_unused = plugins.enabled.iter().filter(|plugin| !plugin.unused.is_empty());
        let unused: Vec<String> =
            with_unused.map(|it| format!("{} ({})", it.name, it.unused.join(", "))).collect();
        if !unused.is_empty() {
            plugins
                .warnings
                .push(format!("these parts of plugins are not used: {}", unused.join(", ")));
        }
        plugins
    }

    /// Each workflow script, with the name of its plugin.
    #[allow(dead_code)]
    pub fn workflow_files(&self) -> Vec<(String, PathBuf)> {
        let of_plugin = |plugin: &Plugin| {
            let name = plugin.name.clone();
            plugin.workflow_files().into_iter().map(move |file| (name.clone(), file))
        };
        self.enabled.iter().flat_map(of_plugin).collect()
    }
}

impl Plugin {
    /// `plugin:subfolder:name`, for a part whose `file` was found by searching `top`.
    pub fn qualify(&self, top: &Path, file: &Path, name: &str) -> String {
        let subfolders = file.strip_prefix(top).ok().and_then(Path::parent).unwrap_or("".as_ref());
        let subfolders = subfolders.iter().map(|folder| format!("{}:", folder.display()));
        format!("{}:{}{name}", self.name, subfolders.collect::<String>())
    }

    /// Its `.js` files, by name.
    fn workflow_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for place in &self.workflows {
            match place.read_dir() {
                Ok(entries) => files.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => files.push(place.clone()),
            }
        }
        files.retain(|file| file.extension().is_some_and(|it| it == "js") && file.is_file());
        files.sort();
        files.dedup();
        files
    }

    /// `text` with its variables filled in.
    pub fn fill(&self, text: &str) -> String {
        fill(text, &self.variables)
    }
}

/// `text` with each `${NAME}` that is among `variables` replaced.
pub fn fill(text: &str, variables: &[(String, String)]) -> String {
    let mut text = text.to_owned();
    for (name, value) in variables {
        text = text.replace(&format!("${{{name}}}"), value);
    }
    text
}

/// The object in a file, or null if there is no file.
fn read_object(path: &Path) -> Result<Value, BadFile> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    let bad = |why: String| BadFile { path: path.to_owned(), why };
    let text = crate::util::text::read_file(path).map_err(|error| bad(error.to_string()))?;
    match parse_json(&text).map_err(|error| bad(error.to_string()))? {
        value @ (Value::Object(_) | Value::Null) => Ok(value),
        _ => Err(bad("it is not a JSON object".into())),
    }
}
