//! Which plugins are installed, where, and whether the settings switch them on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::manifest::Manifest;
use super::{BadFile, Plugins, read_object};
use crate::config::Places;

pub(super) fn find(places: &Places, trusted: bool, plugins: &mut Plugins) -> Result<(), BadFile> {
    let store = places.home.join(".claude/plugins");
    let installed = read_object(&store.join("installed_plugins.json"))?;
    let Some(installed) = installed["plugins"].as_object() else { return Ok(()) };
    let settings = Settings::read(places)?;
    let mut marketplaces = Marketplaces::read(&store, &mut plugins.warnings);

    for (id, records) in installed {
        let Some(record) = record_for(records, places) else { continue };
        let users_choice = settings.user["enabledPlugins"][id].as_bool();
        let projects_choice = settings.projects_choice(id);
        if projects_choice.or(users_choice) == Some(false) {
            tracing::debug!(plugin = id, "skipped: the settings switch it off");
            continue;
        }
        let (name, market) = id.rsplit_once('@').unwrap_or((id, ""));
        let listing = marketplaces.listing(market, name, &mut plugins.warnings);
        let copy = record["installPath"].as_str().unwrap_or_default();
        let root = listing.source.unwrap_or_else(|| copy.into());
        let manifest = match Manifest::read(name, &root, listing.entry) {
            Ok(manifest) => manifest,
            Err(error) => {
                plugins.warnings.push(format!("the plugin {id} is not loaded: {error}"));
                continue;
            }
        };
        let is_on_for_user = users_choice.unwrap_or(manifest.is_on_by_default());
        if !projects_choice.unwrap_or(is_on_for_user) {
            tracing::debug!(plugin = id, "skipped: it is off by default");
            continue;
        }
        // In the home folder, what lies below is the user's own.
        let lies_in_project =
            manifest.root.starts_with(&places.root) && !store.starts_with(&places.root);
        let is_projects = !is_on_for_user || lies_in_project || record["projectPath"].is_string();
        if is_projects && !trusted {
            tracing::debug!(plugin = id, "skipped: it is the project's, which is not trusted");
            plugins.held_back.push(id.clone());
            continue;
        }
        tracing::debug!(plugin = id, root = ?manifest.root, "loaded");
        let data = store.join("data").join(id.replace(|c: char| !is_plain(c), "-"));
        let options = &settings.user["pluginConfigs"][id]["options"];
        let variables = manifest.variables(&places.root, &data, options);
        plugins.enabled.push(manifest.into_plugin(variables, &mut plugins.warnings));
    }
    Ok(())
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The installation that is this project's, or else the user's. The list's first format had one.
fn record_for<'a>(records: &'a Value, places: &Places) -> Option<&'a Value> {
    let records = records.as_array().map_or(std::slice::from_ref(records), Vec::as_slice);
    let is_here = |record: &&Value| {
        let project = record["projectPath"].as_str().map(Path::new);
        let project = project.and_then(|project| project.canonicalize().ok());
        project.is_some_and(|it| it.starts_with(&places.root) && places.cwd.starts_with(it))
    };
    let is_users = |record: &&Value| !record["projectPath"].is_string();
    records.iter().find(is_here).or_else(|| records.iter().find(is_users))
}

struct Settings {
    user: Value,
    /// The strongest first.
    project: Vec<Value>,
}

impl Settings {
    fn read(places: &Places) -> Result<Self, BadFile> {
        let mut project = Vec::new();
        for folder in places.cwd.ancestors().take_while(|it| it.starts_with(&places.root)) {
            project.push(read_object(&folder.join(".claude/settings.local.json"))?);
            if folder != places.home {
                project.push(read_object(&folder.join(".claude/settings.json"))?);
            }
        }
        Ok(Self { user: read_object(&places.home.join(".claude/settings.json"))?, project })
    }

    fn projects_choice(&self, id: &str) -> Option<bool> {
        self.project.iter().find_map(|settings| settings["enabledPlugins"][id].as_bool())
    }
}

/// The marketplaces' lists, each read when it is first needed.
struct Marketplaces {
    known: Value,
    lists: HashMap<String, Value>,
}

/// What a marketplace says of one plugin.
#[derive(Default)]
struct Listing {
    entry: Value,
    /// Its folder, if it is used where it lies and not as a copy.
    source: Option<PathBuf>,
}

impl Marketplaces {
    fn read(store: &Path, warnings: &mut Vec<String>) -> Self {
        let known = read_or_warn(&store.join("known_marketplaces.json"), warnings);
        Self { known, lists: HashMap::new() }
    }

    fn listing(&mut self, market: &str, name: &str, warnings: &mut Vec<String>) -> Listing {
        let known = &self.known[market];
        let Some(location) = known["installLocation"].as_str().map(Path::new) else {
            return Listing::default();
        };
        let list = self.lists.entry(market.to_owned()).or_insert_with(|| {
            let inside = location.join(".claude-plugin/marketplace.json");
            read_or_warn(if location.is_file() { location } else { &inside }, warnings)
        });
        let mut entries = list["plugins"].as_array().into_iter().flatten();
        let entry = entries.find(|entry| entry["name"] == name).cloned().unwrap_or_default();
        let mut source = None;
        if let Some(path) = entry["source"].as_str()
            && known["source"]["source"] == "directory"
        {
            let base = list["metadata"]["pluginRoot"].as_str().unwrap_or_default();
            source = Some(location.join(if path.starts_with('.') { "" } else { base }).join(path));
        }
        Listing { entry, source }
    }
}

fn read_or_warn(path: &Path, warnings: &mut Vec<String>) -> Value {
    read_object(path).unwrap_or_else(|error| {
        warnings.push(format!("plugins are loaded without {error}"));
        Value::Null
    })
}
