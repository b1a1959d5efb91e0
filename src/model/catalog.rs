//! Sizes, abilities and prices of models: a table that is built in, and a fresher one on disk.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use super::endpoint::download;
use super::facts::Facts;
use super::provider::Provider;
use crate::config::{ModelSettings, Protocol, write_private};
use crate::util::text::{hash, slug};

const BUILT_IN: &str = include_str!("models.toml");
const PUBLIC_CATALOG: &str = "https://models.dev/api.json";
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);

type Table = BTreeMap<String, ModelSettings>;

/// The compiled-in entry for `provider/id`.
pub fn built_in(name: &str) -> Option<ModelSettings> {
    find(BUILT_IN, name)
}

fn find(table: &str, name: &str) -> Option<ModelSettings> {
    // Each entry is one line, and parsing only the wanted one keeps the start quick.
    let entry = |name: &str| {
        let key = format!("\"{name}\" ");
        let line = table.lines().find(|line| line.starts_with(&key))?;
        toml::from_str::<Table>(line).ok()?.into_values().next()
    };
    entry(name).or_else(|| entry(without_date(name)?))
}

/// As in `-20251001`, `@20251001` and `-2025-08-07`.
fn without_date(name: &str) -> Option<&str> {
    let (start, date) = name.rsplit_once("-20").or_else(|| name.rsplit_once("@20"))?;
    let digits = date.replace('-', "");
    (digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(start)
}

/// The sizes and abilities of the model that `id` names at a cloud or a gateway, whose prices may
/// be its own. For a newer one than the table knows, the least that its family has.
pub fn of_family(id: &str) -> Option<ModelSettings> {
    let families = [
        ("claude-", "anthropic", 200_000),
        ("gpt-", "openai", 128_000),
        ("gemini-", "gemini", 200_000),
    ];
    let found = families.into_iter().find_map(|it| Some((&id[id.find(it.0)?..], it.1, it.2)));
    let (id, maker, least_window) = found?;
    if id.starts_with("gpt-oss") {
        return None;
    }
    let id = id.split(':').next()?.trim_end_matches("-v1");
    let known = built_in(&format!("{maker}/{id}"))
        .or_else(|| built_in(&format!("{maker}/{}", id.replace('.', "-"))))
        .unwrap_or_default();
    Some(ModelSettings {
        context_window: known.context_window.or(NonZeroU64::new(least_window)),
        max_output_tokens: known.max_output_tokens.or(NonZeroU64::new(32_000)),
        images: known.images.or(Some(true)),
        effort: known.effort,
        ..ModelSettings::default()
    })
}

/// One provider's table on disk, which is made anew each day that the provider is used.
pub struct Catalog {
    provider: Arc<Provider>,
    file: PathBuf,
    /// Where the catalogue is, if the user says. Empty turns refreshing off.
    chosen_url: Option<String>,
    refreshed: OnceCell<()>,
}

impl Catalog {
    pub fn new(provider: Arc<Provider>, data: &Path, chosen_url: Option<String>) -> Self {
        let address = hash(provider.base_url.as_bytes());
        let file = data.join(format!("catalog/{}-{}.toml", slug(&provider.name), &address[..8]));
        Self { provider, file, chosen_url, refreshed: OnceCell::new() }
    }

    /// What the tables say of `provider/id`.
    pub fn entry(&self, name: &str) -> ModelSettings {
        let saved = std::fs::read_to_string(&self.file).unwrap_or_default();
        find(&saved, name).unwrap_or_default().or(built_in(name).unwrap_or_default())
    }

    /// Brings `facts` up to date behind the run's back, if the table is old.
    pub fn refresh(self: &Arc<Self>, name: &str, facts: &Facts) {
        let url = match self.chosen_url.as_deref() {
            Some("") => return,
            // The catalogue has the prices of keys, and a plan has none.
            _ if self.provider.plan.is_some() => return,
            Some(url) => url,
            None if self.provider.is_hosted() => PUBLIC_CATALOG,
            None => return,
        };
        let url = url.to_owned();
        let catalog = self.clone();
        let name = name.to_owned();
        let facts = facts.clone();
        tokio::spawn(async move {
            catalog.refreshed.get_or_init(|| catalog.renew(&url)).await;
            facts.set_listed(catalog.entry(&name));
        });
    }

    async fn renew(&self, url: &str) {
        let modified = self.file.metadata().and_then(|about| about.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < FRESH_FOR)) {
            return;
        }
        let (listed, catalogued) = tokio::join!(self.ask_provider(), self.ask_catalog(url));
        tracing::debug!(
            provider = self.provider.name,
            listed = listed.as_ref().map(Table::len),
            catalogued = catalogued.as_ref().map(Table::len),
            "facts about models refreshed"
        );
        // What cannot be had today stays as it was, and is asked for again tomorrow.
        let saved = std::fs::read_to_string(&self.file).unwrap_or_default();
        let mut table: Table = toml::from_str(&saved).unwrap_or_default();
        for (id, entry) in listed.into_iter().chain(catalogued).flatten() {
            let known = table.entry(format!("{}/{id}", self.provider.name)).or_default();
            *known = entry.or(*known);
        }
        let line = |(name, entry): (&String, &ModelSettings)| {
            let fields = toml::Table::try_from(entry).ok().filter(|fields| !fields.is_empty())?;
            let entry = toml::Value::Table(fields);
            Some(format!("{} = {entry}\n", Value::from(name.as_str())))
        };
        let text: String = table.iter().filter_map(line).collect();
        if let Err(error) = write_private(&self.file, &text) {
            tracing::debug!(%error, "facts about models not saved");
        }
    }

    async fn ask_provider(&self) -> Option<Table> {
        if self.provider.protocol == Protocol::Ollama {
            return None;
        }
        let list = self.provider.look_up("models", None).await?;
        let entry = |model: &Value| Some((model["id"].as_str()?.to_owned(), from_list(model)));
        Some(list["data"].as_array()?.iter().filter_map(entry).collect())
    }

    async fn ask_catalog(&self, url: &str) -> Option<Table> {
        let client = self.provider.connection(url).ok()?.build().ok()?;
        let body = download(client.get(url)).await?;
        // It has megabytes, of which one provider's part is wanted.
        let providers: BTreeMap<&str, &RawValue> = serde_json::from_slice(&body).ok()?;
        let id = match self.provider.name.as_str() {
            "gemini" => "google",
            "bedrock" => "amazon-bedrock",
            "vertex" if self.provider.is_vertex() => "google-vertex-anthropic",
            "vertex" => "google-vertex",
            // The catalogue's are paid for, and these are not.
            "ollama" => return None,
            name => name,
        };
        let part: Value = serde_json::from_str(providers.get(id)?.get()).ok()?;
        let models = part["models"].as_object()?;
        Some(models.iter().map(|(id, model)| (id.clone(), from_catalog(model))).collect())
    }
}

fn size(value: &Value) -> Option<NonZeroU64> {
    NonZeroU64::new(value.as_u64()?)
}

fn has(list: &Value, word: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|item| item == word || item["type"] == word))
}

/// An entry of models.dev.
fn from_catalog(model: &Value) -> ModelSettings {
    let price = |value: &Value| value.as_f64().filter(|price| *price >= 0.0);
    let limit = &model["limit"];
    let cost = &model["cost"];
    let mut entry = ModelSettings {
        context_window: size(&limit["input"]).or(size(&limit["context"])),
        max_output_tokens: size(&limit["output"]),
        images: has(&model["modalities"]["input"], "image"),
        input_usd_per_mtok: price(&cost["input"]),
        output_usd_per_mtok: price(&cost["output"]),
        cache_read_usd_per_mtok: price(&cost["cache_read"]),
        cache_write_usd_per_mtok: price(&cost["cache_write"]),
        ..ModelSettings::default()
    };
    if model["reasoning"] == false {
        entry.effort = Some(false);
    }
    let pricier = &cost["tiers"][0];
    if let Some(start) = size(&pricier["tier"]["size"]) {
        let factor = |key| Some(price(&pricier[key])? / price(&cost[key])?);
        match factor("input").zip(factor("output")) {
            Some((input, output)) if (input - output).abs() < 0.01 => {
                entry.long_prompt_tokens = Some(start.get());
                entry.long_prompt_factor = Some(input);
            }
            // No one factor gives the price there, so the window stops short of it.
            _ => entry.context_window = Some(entry.context_window.unwrap_or(start).min(start)),
        }
    }
    entry
}

/// An entry of a provider's own list, under the names that Anthropic, OpenRouter, Groq, Mistral
/// and vLLM use.
fn from_list(model: &Value) -> ModelSettings {
    let first = |paths: &[&str]| paths.iter().find_map(|path| size(model.pointer(path)?));
    let price = |key: &str| {
        let for_one: f64 = model["pricing"][key].as_str()?.parse().ok()?;
        (for_one >= 0.0 && for_one.is_finite()).then_some(for_one * 1e6)
    };
    ModelSettings {
        context_window: first(&[
            "/max_input_tokens",
            "/context_length",
            "/context_window",
            "/max_context_length",
            "/max_model_len",
        ]),
        max_output_tokens: first(&[
            "/max_output_tokens",
            "/max_tokens",
            "/max_completion_tokens",
            "/top_provider/max_completion_tokens",
        ]),
        images: has(&model["architecture"]["input_modalities"], "image"),
        input_usd_per_mtok: price("prompt"),
        output_usd_per_mtok: price("completion"),
        cache_read_usd_per_mtok: price("input_cache_read"),
        cache_write_usd_per_mtok: price("input_cache_write"),
        ..ModelSettings::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_entry_of_the_data_file_is_found_with_a_price() {
        let all: Table = toml::from_str(BUILT_IN).unwrap();
        assert!(all.len() > 20);
        for name in all.keys() {
            assert!(built_in(name).unwrap().output_usd_per_mtok.unwrap() > 0.0, "{name}");
        }
    }

    #[test]
    fn a_dated_id_has_its_family_price_and_a_newer_version_has_none() {
        assert!(built_in("anthropic/claude-haiku-4-5-20251001").is_some());
        assert!(built_in("openai/gpt-5-2025-08-07").is_some());
        assert!(built_in("anthropic/claude-sonnet-5-99").is_none());
    }

    #[test]
    fn a_model_keeps_its_sizes_but_not_its_prices_under_a_clouds_name() {
        for id in [
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "claude-haiku-4-5@20251001",
            "anthropic/claude-haiku-4.5",
        ] {
            let family = of_family(id).unwrap();
            assert_eq!(family.max_output_tokens, NonZeroU64::new(64_000), "{id}");
            assert_eq!(family.input_usd_per_mtok, None);
        }
        assert_eq!(of_family("claude-next").unwrap().max_output_tokens, NonZeroU64::new(32_000));
        assert!(of_family("qwen3:8b").is_none());
    }

    #[test]
    fn a_dearer_tier_becomes_a_factor_or_ends_the_window() {
        let with_tier = |output: f64| {
            let tier = json!({"tier": {"size": 200}, "input": 2, "output": output});
            let cost = json!({"input": 1, "output": 4, "tiers": [tier]});
            from_catalog(&json!({"limit": {"context": 1000}, "cost": cost}))
        };
        assert_eq!(with_tier(8.0).long_prompt_factor, Some(2.0));
        assert_eq!(with_tier(8.0).context_window, NonZeroU64::new(1000));
        assert_eq!(with_tier(6.0).context_window, NonZeroU64::new(200));
    }
}
