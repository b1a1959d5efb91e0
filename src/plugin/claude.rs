//! Claude Code's records of the plugins and marketplaces that it has installed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::source::Source;
use super::{BadFile, Catalogue, Installed, Origin, read_object};
use crate::config::Places;
use crate::util::json::one_or_many;

fn folder(places: &Places) -> PathBuf {
    places.home.join(".claude/plugins")
}

/// Each marketplace's `source` and `installLocation`, by name.
pub(super) fn marketplaces(places: &Places) -> Result<Value, BadFile> {
    read_object(&folder(places).join("known_marketplaces.json"))
}

pub(super) fn installed(places: &Places, warnings: &mut Vec<String>) -> Vec<Installed> {
    let list =
        read_object(&folder(places).join("installed_plugins.json")).unwrap_or_else(|error| {
            warnings.push(format!("Claude Code's plugins are not loaded: {error}"));
            Value::Null
        });
    let Some(list) = list["plugins"].as_object() else { return Vec::new() };
    let mut warn = |error| warnings.push(format!("plugins are loaded without {error}"));
    let known = marketplaces(places).map_err(&mut warn).unwrap_or_default();
    let mut catalogues = HashMap::new();
    let mut found = Vec::new();
    for (id, records) in list {
        let Some(record) = record_for(records, places) else { continue };
        let (name, market) = id.rsplit_once('@').unwrap_or((id, ""));
        let catalogue = catalogues.entry(market).or_insert_with(|| {
            let location = Path::new(known[market]["installLocation"].as_str()?);
            location.exists().then(|| Catalogue::read(location).map_err(&mut warn).ok())?
        });
        let entry = catalogue.as_ref().and_then(|catalogue| catalogue.entry(name));
        // The plugins of a marketplace in a folder are used where they lie.
        let in_place =
            catalogue.as_ref().filter(|_| known[market]["source"]["source"] == "directory");
        let source = in_place.zip(entry).and_then(|(catalogue, entry)| catalogue.folder_of(entry));
        found.push(Installed {
            id: id.clone(),
            root: source
                .unwrap_or_else(|| record["installPath"].as_str().unwrap_or_default().into()),
            entry: entry.cloned().unwrap_or_default(),
            commit: record["gitCommitSha"].as_str().map(str::to_owned),
            origin: Origin::Claude,
            source: Source::of_marketplace(&known[market]["source"], &places.root).ok(),
            is_for_project: record["projectPath"].is_string(),
            ..Installed::default()
        });
    }
    found
}

/// The installation that is this project's, or else the user's. The list's first format had one.
fn record_for<'a>(records: &'a Value, places: &Places) -> Option<&'a Value> {
    let is_here = |record: &&Value| {
        let project = record["projectPath"].as_str().map(Path::new);
        let project = project.and_then(|project| project.canonicalize().ok());
        project.is_some_and(|it| it.starts_with(&places.root) && places.cwd.starts_with(it))
    };
    let is_users = |record: &&Value| !record["projectPath"].is_string();
    let records = one_or_many(records);
    records.iter().find(is_here).or_else(|| records.iter().find(is_users))
}
