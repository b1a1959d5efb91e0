//! Plugins in Claude Code's format: finding and reading them, and installing them in our own folder.
//! What lies under `~/.claude` is only ever read.
//!
//! To load them, `installed` finds those that are on, and `manifest`, `parts` and `options` read
//! each. To change them, a [`Store`] fetches from a `source` and records the result in the `ledger`.

mod catalogue;
mod claude;
mod copy;
mod git;
mod install;
mod installed;
mod ledger;
mod manifest;
mod marketplace;
mod options;
mod parts;
mod policy;
mod scope;
mod settings;
mod source;
mod store;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use catalogue::Catalogue;
pub use install::{Prepared, Staged};
pub use installed::{Installed, Origin, State, survey};
pub use manifest::{Manifest, is_plugin};
pub use marketplace::Market;
pub use options::Declared;
pub use scope::PluginScope;
use serde_json::Value;
pub use store::{Progress, Store};

use crate::config::{Config, Hook, McpServer, Places, parse_json, private_folder};
use crate::util::disk::is_visible_file;
use crate::util::parallel::map_in_parallel;
use crate::util::text::one_line;

/// The plugins that are switched on here.
#[derive(Debug, Default)]
pub struct Plugins {
    pub enabled: Vec<Plugin>,
    /// The ids of those that wait for the folder to be trusted.
    pub held_back: Vec<String>,
    pub warnings: Vec<String>,
    hooks_held_back: bool,
    /// The ids of those that stay on until the project that switches them off is trusted.
    spared: Vec<String>,
    /// Only the administrator's hooks run.
    keeps_to_managed_hooks: bool,
}

/// One plugin, and where its parts are.
#[derive(Debug, Default)]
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
    pub hooks: Vec<Hook>,
    /// The entries of its MCP servers.
    pub servers: BTreeMap<String, Value>,
    /// Programs that commands can call by name.
    pub bin: Option<PathBuf>,
    pub options: Vec<Declared>,
    /// What each `${NAME}` in its texts stands for. No secret is among them.
    pub variables: Vec<(String, String)>,
    /// What its programs get in their environment.
    environment: Vec<(String, String)>,
    /// Where it keeps what outlasts an update.
    data: PathBuf,
    /// The administrator switches it on, and so vouches for its hooks.
    is_managed: bool,
    /// The kinds of part that it has and that have no effect here.
    pub unused: Vec<&'static str>,
    pub remarks: Vec<Remark>,
}

/// Something that is wrong in one of a plugin's files.
#[derive(Debug)]
pub struct Remark {
    pub path: PathBuf,
    pub message: String,
    /// The file is at fault. If not, it asks for something that deputize does not do.
    pub is_error: bool,
}

/// Why a file about plugins is of no use.
#[derive(Debug, thiserror::Error)]
#[error("{}: {why}", path.display())]
pub struct BadFile {
    pub path: PathBuf,
    pub why: String,
}

impl Plugins {
    /// A plugin that cannot be read is a warning, and hides no other.
    pub fn load(places: &Places, trusted: bool) -> Self {
        let survey = survey(places, trusted);
        let mut plugins =
            Self { warnings: survey.warnings, spared: survey.spared, ..Self::default() };
        let managed = &places.managed;
        plugins.keeps_to_managed_hooks =
            managed.is_on("allowManagedHooksOnly") && !managed.is_on("disableAllHooks");
        let read = |(installed, state): &(Installed, State)| {
            let State::On(manifest) = state else { return None };
            let mut plugin = manifest.plugin();
            plugin.is_managed = installed.is_forced;
            plugin.configure(installed, places, &survey.answers);
            Some(plugin)
        };
        plugins.enabled.extend(map_in_parallel(&survey.found, read).into_iter().flatten());
        let mut needs = Vec::new();
        for (installed, state) in survey.found {
            let id = &installed.id;
            match state {
                State::Off(why) => tracing::debug!(plugin = id, "skipped: {why}"),
                State::Broken(why) => {
                    plugins.warnings.push(format!("the plugin {id} is not loaded: {why}"));
                }
                State::Held(manifest) => {
                    tracing::debug!(plugin = id, "skipped: the project is not trusted");
                    plugins.hooks_held_back |= !manifest.plugin().hooks.is_empty();
                    plugins.held_back.push(installed.id);
                }
                State::On(manifest) => {
                    tracing::debug!(plugin = id, root = ?manifest.root, "loaded");
                    needs.extend(manifest.dependencies().into_iter().map(|it| (id.clone(), it)));
                }
            }
        }
        for plugin in &plugins.enabled {
            let said = |it: &Remark| format!("the plugin {}: {}", plugin.name, it.message);
            plugins.warnings.extend(plugin.remarks.iter().map(said));
        }
        for (id, needed) in needs {
            let name = needed.split('@').next().unwrap_or_default();
            if plugins.enabled.iter().all(|plugin| plugin.name != name) {
                plugins.warnings.push(format!("the plugin {id} needs {needed}, which is not on"));
            }
        }
        let with_unused = plugins.enabled.iter().filter(|plugin| !plugin.unused.is_empty());
        let unused: Vec<String> =
            with_unused.map(|it| format!("{} ({})", it.name, it.unused.join(", "))).collect();
        if !unused.is_empty() {
            let unused = unused.join(", ");
            plugins.warnings.push(format!("these parts of plugins are not used: {unused}"));
        }
        plugins.warnings.iter_mut().for_each(|warning| *warning = one_line(warning, 2000));
        plugins
    }

    /// Adds their hooks and MCP servers to those of the settings.
    pub fn join(&self, config: &mut Config) {
        config.hooks_held_back |= self.hooks_held_back;
        let spared = self.spared.iter().map(|id| format!("switching off the plugin {id}"));
        config.held_back.extend(spared);
        for plugin in &self.enabled {
            if plugin.is_managed && self.keeps_to_managed_hooks {
                config.managed_hooks.extend_from_slice(&plugin.hooks);
            } else {
                config.hooks.extend_from_slice(&plugin.hooks);
            }
            for (name, entry) in &plugin.servers {
                // Those that cannot be read have been reported.
                let Ok(server) = McpServer::parse(entry) else { continue };
                let name = plugin.server_name(name);
                config
                    .mcp_origins
                    .entry(name.clone())
                    .or_insert(format!("the plugin {}", plugin.name));
                config.mcp_servers.entry(name).or_insert(server);
            }
        }
    }

    /// Makes the data folders of those that have programs to write there.
    pub fn make_data_folders(&mut self) {
        for plugin in &self.enabled {
            let has_programs = !plugin.hooks.is_empty() || !plugin.servers.is_empty();
            if has_programs && let Err(error) = private_folder(&plugin.data) {
                self.warnings.push(format!("cannot make {}: {error}", plugin.data.display()));
            }
        }
    }

    /// Each workflow script, with the name of its plugin.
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

    pub fn server_name(&self, name: &str) -> String {
        format!("plugin:{}:{name}", self.name)
    }

    /// Its `.js` files, by name.
    pub fn workflow_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for place in &self.workflows {
            match place.read_dir() {
                Ok(entries) => files.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => files.push(place.clone()),
            }
        }
        files.retain(|file| is_visible_file(file, "js"));
        files.sort();
        files.dedup();
        files
    }

    /// `text` with its variables filled in.
    pub fn fill(&self, text: &str) -> String {
        fill(text, &self.variables)
    }

    fn remark(&mut self, path: &Path, message: impl Into<String>, is_error: bool) {
        self.remarks.push(Remark { path: path.to_owned(), message: message.into(), is_error });
    }
}

/// `text` with each `${NAME}` that is among `variables` replaced. A value is not searched in turn.
pub fn fill(text: &str, variables: &[(String, String)]) -> String {
    if !text.contains('$') {
        return text.to_owned();
    }
    let mut parts = text.split("${");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = part.split_once('}').and_then(|(name, rest)| {
            let (_, value) = variables.iter().find(|(known, _)| known == name)?;
            Some([value.as_str(), rest])
        });
        filled.extend(known.unwrap_or(["${", part]));
    }
    filled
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

/// Whether a plugin or a marketplace may be called this. `@` and `:` join names.
fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    name.starts_with(char::is_alphanumeric) && name.len() <= 128 && name.chars().all(is_allowed)
}

/// An id as a folder's name.
fn folder_name(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "-")
}
