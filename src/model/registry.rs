//! From what a user writes (`sonnet`, `gpt-5`, `lab/small`) to a model that can be asked.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::catalog::{self, Catalog};
use super::facts::{self, Facts};
use super::plan::{self, Plan, PlanError};
use super::program::{CLAUDE_CODE, Driven, Program, ProgramInfo};
use super::provider::{Provider, ProviderInfo};
use super::wire::Remote;
use super::{Model, ModelClient};
use crate::config::{Config, ModelSettings, Places, Protocol, Tier};
use crate::types::error::Error;
use crate::util::secrets::Secrets;

const NO_PROVIDER: &str = "no model is set up. Choose one:
  a hosted model    set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY,
                    or run `deputize login`
  a coding agent    --model claude-code, codex or opencode, under its own sign-in
  a ChatGPT plan    run `deputize login chatgpt`
  Ollama            --model ollama/NAME
  the embedded one  --model local (small; downloads 6.2 GB on first use)";

pub const KEY_VARIABLES: [&str; 6] = [
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
];

/// Why a name gives no model.
#[derive(Debug, thiserror::Error)]
pub enum Unresolved {
    #[error("{0}")]
    UnknownProvider(String),
    #[error("{0}")]
    NotSetUp(String),
}

/// A provider, and what its models share.
struct Service {
    provider: Arc<Provider>,
    queue: Option<Arc<Semaphore>>,
    catalog: Arc<Catalog>,
}

/// Every model that this process can reach. Agents on one model share its queue and its pauses.
pub struct Models {
    services: Vec<Service>,
    programs: Vec<Arc<Program>>,
    custom: BTreeMap<String, Arc<dyn Model>>,
    tiers: BTreeMap<Tier, String>,
    /// Which of Anthropic's models each tier is, where Claude Code's variables say.
    claude_tiers: BTreeMap<Tier, String>,
    /// The only models that may be used, if the settings list them.
    available: Option<Vec<String>>,
    settings: BTreeMap<String, ModelSettings>,
    #[cfg_attr(not(feature = "local"), allow(dead_code))]
    folder: PathBuf,
    made: Mutex<HashMap<String, Arc<ModelClient>>>,
}

fn tier(name: &str) -> Option<Tier> {
    Tier::deserialize(serde_json::Value::from(name.to_lowercase())).ok()
}

/// Claude Code marks a long context with a suffix that is no part of the id.
fn plain_id(name: &str) -> &str {
    name.trim().trim_end_matches("[1m]")
}

impl ModelClient {
    /// The model itself, with no queue and no retries.
    pub fn unqueued(&self) -> &dyn Model {
        &*self.model
    }
}

impl Models {
    pub fn new(
        config: &Config,
        places: &Places,
        custom: BTreeMap<String, Arc<dyn Model>>,
    ) -> Result<Self, Error> {
        let service = |provider: Provider| {
            let slots = provider.max_parallel.map(|most| most.min(Semaphore::MAX_PERMITS));
            let queue = slots.map(|slots| Arc::new(Semaphore::new(slots)));
            let provider = Arc::new(provider);
            let catalog = Catalog::new(provider.clone(), &places.data, config.catalog_url.clone());
            Service { provider, queue, catalog: Arc::new(catalog) }
        };
        let of_anthropic =
            |(tier, id): (&Tier, &String)| (*tier, format!("anthropic/{}", plain_id(id)));
        Ok(Self {
            programs: Program::all(config, places)?.into_iter().map(Arc::new).collect(),
            services: Provider::all(config, places)?.into_iter().map(service).collect(),
            custom,
            tiers: config.tiers.clone(),
            claude_tiers: config.preferences.tiers.iter().map(of_anthropic).collect(),
            available: config.available_models.clone(),
            settings: config.models.clone(),
            folder: places.data.join("models"),
            made: Mutex::default(),
        })
    }

    fn each_provider(&self) -> impl Iterator<Item = &Provider> {
        self.services.iter().map(|service| &*service.provider)
    }

    pub fn providers(&self) -> Vec<ProviderInfo> {
        self.each_provider().map(Provider::info).collect()
    }

    pub fn programs(&self) -> Vec<ProgramInfo> {
        self.programs.iter().map(|program| program.info()).collect()
    }

    /// The program that `name` is, alone or as `program/id`, and that id.
    fn program<'a>(&self, name: &'a str) -> Option<(&Arc<Program>, Option<&'a str>)> {
        let (start, id) = name.split_once('/').map_or((name, None), |(it, id)| (it, Some(id)));
        Some((self.programs.iter().find(|program| program.name == start)?, id))
    }

    pub fn is_program(&self, name: &str) -> bool {
        self.program(name).is_some()
    }

    pub fn secrets(&self, config: &Config) -> Secrets {
        let mut names = KEY_VARIABLES.to_vec();
        names.extend(self.each_provider().filter_map(|provider| provider.key_variable.as_deref()));
        let in_headers = self.each_provider().flat_map(Provider::header_secrets);
        let secrets = Secrets::within(
            &config.env,
            &names,
            config.keys.values().chain(&config.tokens).cloned().chain(in_headers),
        )
        .sharing(&config.sandbox_env)
        .withholding(&config.command_sandbox.private_variables);
        if let Some(plan) = self.plan() {
            plan.secrets.get_or_init(|| secrets.clone());
        }
        secrets
    }

    fn plan(&self) -> Option<&Plan> {
        self.each_provider().find_map(|provider| provider.plan.as_ref())
    }

    pub async fn test_key(&self, provider: &str, key: &str) -> Result<(), Error> {
        let found = self.each_provider().find(|known| known.name == provider);
        let found = found.ok_or_else(|| Error::usage(self.unknown_provider(provider)))?;
        found.test_key(key).await
    }

    fn unknown_provider(&self, name: &str) -> Unresolved {
        if name == plan::NAME {
            return Unresolved::NotSetUp(format!("{name} {}", PlanError::SignedOut));
        }
        let mut known: Vec<&str> = self.each_provider().map(|provider| &*provider.name).collect();
        known.extend(self.programs.iter().map(|program| &*program.name));
        Unresolved::UnknownProvider(format!(
            "there is no provider `{name}`. Use one of {}, or add [providers.{name}] to config.toml",
            known.join(", ")
        ))
    }

    fn first_with_key(&self) -> Result<(&str, &str), Unresolved> {
        let usable = self.each_provider().filter(|provider| provider.has_key());
        let mut defaults =
            usable.filter_map(|provider| Some((&*provider.name, provider.default_model?)));
        let on_plan = self.plan().filter(|plan| plan.is_signed_in());
        let on_plan = on_plan.map(|plan| (plan::NAME, &*plan.default_model));
        defaults.next().or(on_plan).ok_or_else(|| Unresolved::NotSetUp(NO_PROVIDER.into()))
    }

    /// The model to use when the user names none.
    pub fn default(&self) -> Result<Arc<ModelClient>, Unresolved> {
        let (provider, id) = self.first_with_key()?;
        self.resolve(&format!("{provider}/{id}"), None).or_else(|why| {
            let mut listed = self.available.iter().flatten();
            listed.find_map(|name| self.as_in_claude_code(name).ok()).ok_or(why)
        })
    }

    /// The model that a name in Claude Code's settings stands for.
    pub fn as_in_claude_code(&self, name: &str) -> Result<Arc<ModelClient>, Unresolved> {
        let name = match plain_id(name) {
            "opusplan" | "default" => "sonnet",
            "best" => "opus",
            name => name,
        };
        match self.resolve(name, Some("anthropic")) {
            // A gateway's own ids have slashes.
            Err(Unresolved::UnknownProvider(_)) => self.resolve(&format!("anthropic/{name}"), None),
            found => found,
        }
    }

    /// Whether `availableModels` lists the model `name`, by its id, its family or its tier.
    fn is_available(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let id = name.split_once('/').map_or(&*name, |(_, id)| id);
        let lists = |entry: &String| {
            let entry = plain_id(entry).to_lowercase();
            let pinned = tier(&entry).and_then(|tier| self.claude_tiers.get(&tier));
            let begins = |name: &str| name == entry || name.starts_with(&format!("{entry}-"));
            begins(&name)
                || begins(id)
                || (tier(&entry).is_some() && id.contains("claude") && id.contains(&entry))
                || pinned.is_some_and(|pinned| pinned.eq_ignore_ascii_case(&name))
        };
        self.available.as_ref().is_none_or(|entries| entries.iter().any(lists))
    }

    /// The model that a tier means for an agent whose parent runs on `parent`, in a tree whose
    /// main agent runs on `main`. `None` if `name` is no tier.
    pub fn for_tier(
        &self,
        name: &str,
        parent: &Arc<ModelClient>,
        main: &ModelClient,
    ) -> Option<Result<Arc<ModelClient>, Unresolved>> {
        let is_set = self.tiers.contains_key(&tier(name)?);
        if !is_set && parent.provider == CLAUDE_CODE && self.is_program(CLAUDE_CODE) {
            return Some(self.resolve(&format!("{CLAUDE_CODE}/{}", name.to_lowercase()), None));
        }
        let is_parents =
            parent.provider == "anthropic" && parent.name.contains(&name.to_lowercase());
        let is_offered = is_set || (main.provider == "anthropic" && !is_parents);
        Some(if is_offered { self.resolve(name, None) } else { Ok(parent.clone()) })
    }

    /// The model that `name` stands for. A bare id that implies no provider goes to `provider`,
    /// or else to the first that has a key.
    pub fn resolve(
        &self,
        name: &str,
        provider: Option<&str>,
    ) -> Result<Arc<ModelClient>, Unresolved> {
        let model = self.find(name, provider)?;
        if !self.is_available(&model.name) {
            return Err(Unresolved::NotSetUp(format!(
                "{} is not among your settings' availableModels: {}",
                model.name,
                self.available.as_deref().unwrap_or_default().join(", ")
            )));
        }
        Ok(model)
    }

    fn find(&self, name: &str, provider: Option<&str>) -> Result<Arc<ModelClient>, Unresolved> {
        let set = |tier| self.tiers.get(&tier).or(self.claude_tiers.get(&tier));
        let name = match tier(name).map(|tier| (set(tier), tier)) {
            None => name.trim(),
            Some(_) if self.custom.contains_key(name) => name,
            Some((Some(configured), _)) => configured,
            Some((None, Tier::Haiku)) => "claude-haiku-5-5",
            Some((None, Tier::Sonnet)) => "claude-sonnet-5-5",
            Some((None, Tier::Opus)) => "claude-opus-5-5",
            Some((None, Tier::Fable)) => "claude-fable-5-2",
        };
        if let Some(model) = self.custom.get(name) {
            let make = || {
                ModelClient::new(
                    name,
                    name,
                    model.clone(),
                    self.facts(
                        name,
                        catalog::built_in(name).unwrap_or_default(),
                        ModelSettings::default(),
                    ),
                )
            };
            return Ok(self.made(name, make));
        }
        if name == plan::NAME {
            return self.remote(name, self.plan().map_or("", |plan| &plan.default_model));
        }
        if name == "local" {
            return self.local();
        }
        if let Some((program, id)) = self.program(name) {
            return self.driven(program, id);
        }
        if name == "claude" && provider.is_none() {
            return Err(Unresolved::NotSetUp(format!(
                "`claude` names no model. Use {CLAUDE_CODE} for your Claude Code program, or sonnet with a key"
            )));
        }
        let (provider, id) = match (Self::split(name), provider) {
            (Some(named), _) => named,
            (None, Some(provider)) => (provider, name),
            (None, None) => (self.first_with_key()?.0, name),
        };
        match self.program(provider) {
            Some((program, _)) => self.driven(program, Some(id)),
            None => self.remote(provider, id),
        }
    }

    /// The provider that a name states or implies, and the id there.
    pub fn split(name: &str) -> Option<(&str, &str)> {
        let implied = [("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "gemini")];
        let implied = || Some((implied.iter().find(|(start, _)| name.starts_with(start))?.1, name));
        name.split_once('/').or_else(implied)
    }

    /// The id of a known model whose label, such as `Claude Sonnet 4.6`, this is.
    pub fn id_of_label(label: &str) -> Option<String> {
        let id = label.split('(').next()?.trim().to_lowercase().replace(' ', "-");
        let is_known = |id: &String| {
            Self::split(id).is_some_and(|(provider, id)| {
                catalog::built_in(&format!("{provider}/{id}")).is_some()
            })
        };
        [id.replace('.', "-"), id].into_iter().find(is_known)
    }

    fn made(&self, name: &str, make: impl FnOnce() -> ModelClient) -> Arc<ModelClient> {
        self.made.lock().entry(name.to_owned()).or_insert_with(|| Arc::new(make())).clone()
    }

    fn facts(&self, name: &str, listed: ModelSettings, mut assumed: ModelSettings) -> Facts {
        assumed.apply_patch = Some(facts::is_trained_on_apply_patch(name));
        let configured = self.settings.get(name).copied().unwrap_or_default();
        Facts::new(configured, listed, assumed)
    }

    fn remote(&self, provider: &str, id: &str) -> Result<Arc<ModelClient>, Unresolved> {
        let found = self.services.iter().find(|service| service.provider.name == provider);
        let Service { provider, queue, catalog } =
            found.ok_or_else(|| self.unknown_provider(provider))?;
        let name = format!("{}/{id}", provider.name);
        if id.is_empty() {
            return Err(Unresolved::NotSetUp(format!("`{name}` names no model; write {name}ID")));
        }
        provider.check().map_err(|why| Unresolved::NotSetUp(format!("{} {why}", provider.name)))?;
        Ok(self.made(&name, || {
            let facts = self.facts(&name, catalog.entry(&name), assumed(provider, id));
            let model = Arc::new(Remote::new(provider.clone(), id, facts.clone(), catalog.clone()));
            ModelClient {
                queue: queue.clone(),
                successes: provider.successes.clone(),
                max_retries: provider.max_retries,
                searches: provider.default_model.is_some() && provider.protocol != Protocol::Chat,
                states_cost: provider.name == "openrouter",
                ..ModelClient::new(&name, &provider.name, model, facts)
            }
        }))
    }

    fn driven(
        &self,
        program: &Arc<Program>,
        id: Option<&str>,
    ) -> Result<Arc<ModelClient>, Unresolved> {
        program.check().map_err(Unresolved::NotSetUp)?;
        let id = id.filter(|id| !id.is_empty()).map(str::to_owned);
        let name = id.as_ref().map_or(program.name.clone(), |id| format!("{}/{id}", program.name));
        Ok(self.made(&name, || {
            let assumed = ModelSettings {
                context_window: program.context_window().and_then(NonZeroU64::new),
                max_output_tokens: NonZeroU64::new(32_000),
                images: Some(true),
                ..ModelSettings::default()
            };
            let facts = self.facts(&name, ModelSettings::default(), assumed);
            let model = Arc::new(Driven { program: program.clone(), id, name: name.clone() });
            ModelClient {
                processes: Some(program.processes.clone()),
                successes: program.successes.clone(),
                max_retries: program.max_retries,
                ..ModelClient::new(&name, &program.name, model, facts)
            }
        }))
    }

    #[cfg(feature = "local")]
    fn local(&self) -> Result<Arc<ModelClient>, Unresolved> {
        let assumed = ModelSettings {
            context_window: NonZeroU64::new(super::local::CONTEXT_WINDOW),
            effort: Some(false),
            input_usd_per_mtok: Some(0.0),
            output_usd_per_mtok: Some(0.0),
            ..ModelSettings::default()
        };
        Ok(self.made("local", || {
            let model = Arc::new(super::local::Local::new(self.folder.clone()));
            let handle = ModelClient::new(
                "local",
                "local",
                model,
                self.facts("local", ModelSettings::default(), assumed),
            );
            ModelClient { queue: Some(Arc::new(Semaphore::new(1))), ..handle }
        }))
    }

    #[cfg(not(feature = "local"))]
    fn local(&self) -> Result<Arc<ModelClient>, Unresolved> {
        Err(Unresolved::NotSetUp(
            "this build has no embedded model; build it with the `local` feature".into(),
        ))
    }

    /// What the embedded model has yet to download. `None` in a build without it.
    pub fn local_download_bytes(&self) -> Option<u64> {
        #[cfg(feature = "local")]
        return Some(super::local::download_bytes_needed(&self.folder));
        #[cfg(not(feature = "local"))]
        None
    }
}

/// What is taken to be true of a model where nothing says otherwise.
fn assumed(provider: &Provider, id: &str) -> ModelSettings {
    if provider.name != "ollama" && provider.protocol != Protocol::Ollama {
        let takes_images = provider.default_model.is_some() || provider.protocol != Protocol::Chat;
        let usual = ModelSettings { images: Some(takes_images), ..ModelSettings::default() };
        return catalog::of_family(id).unwrap_or_default().or(usual);
    }
    let window = provider.env.get("OLLAMA_CONTEXT_LENGTH").and_then(|text| text.parse().ok());
    // Its cloud models are billed by plan, at a price that we cannot know.
    let price = (!id.ends_with("cloud")).then_some(0.0);
    ModelSettings {
        context_window: window.or(NonZeroU64::new(32_768)),
        input_usd_per_mtok: price,
        output_usd_per_mtok: price,
        ..ModelSettings::default()
    }
}
