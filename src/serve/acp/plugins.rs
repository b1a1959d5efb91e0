//! Browsing and installing plugins from an editor.

use deputize::Error;
use deputize::project::{PluginInfo, PluginStore};
use serde_json::{Value, json};

use super::{Editor, ask};
use crate::shared::plugins::{contents, preview};

/// What is installed, and what else the marketplaces offer.
pub fn list(store: &PluginStore) -> Result<Value, Error> {
    let (installed, mut warnings) = store.list();
    let mut offers = Vec::new();
    for market in store.marketplaces()? {
        warnings.extend(market.error.map(|why| format!("{}: {why}", market.name)));
        offers.extend(market.plugins);
    }
    offers.retain(|offer| installed.iter().all(|plugin| plugin.id != offer.id));
    let installed: Value = installed.iter().map(describe).collect();
    Ok(json!({"installed": installed, "offers": offers, "warnings": warnings}))
}

/// Nothing is installed before the user has seen what it would run.
pub async fn install(
    editor: &Editor,
    store: PluginStore,
    name: String,
    is_update: bool,
) -> Result<Value, Error> {
    let fetched = match is_update {
        true => store.update(&[name], &|_| {}).await?,
        false => store.install(&[name], &|_| {}).await?,
    };
    let mut plugins: Vec<Value> = fetched.plugins.iter().map(describe).collect();
    let unchanged = fetched.unchanged.clone();
    if !plugins.is_empty() {
        match ask(editor, "confirmInstall", json!({"plugins": plugins})).await?["confirmed"] {
            Value::Bool(true) => fetched.commit()?,
            _ => plugins.clear(),
        }
    }
    Ok(json!({"installed": plugins, "unchanged": unchanged}))
}

fn describe(plugin: &PluginInfo) -> Value {
    let mut lines = preview(plugin);
    lines.extend(plugin.problems.iter().map(ToString::to_string));
    json!({
        "id": plugin.id,
        "description": plugin.description,
        "contents": contents(plugin),
        "preview": lines.join("\n"),
        "whyOff": plugin.why_off,
        "isOurs": plugin.installed_by == "deputize",
        "options": plugin.options,
    })
}
