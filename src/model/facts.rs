//! What is known of a model: its size, abilities and prices.

use std::num::NonZeroU64;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::ModelSettings;
use crate::types::message::Usage;

/// OpenAI trains its models on `apply_patch` since GPT-4.1, whoever serves them.
pub fn is_trained_on_apply_patch(name: &str) -> bool {
    let version = name.split_once("gpt-").map_or("", |(_, version)| version);
    let major = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    // Azure writes 3.5 as 35.
    let is_recent = matches!(major.parse(), Ok(5..35_u32));
    is_recent || version.starts_with("4.1") || version.starts_with("oss") || name.contains("codex")
}

/// Clones share what is learned while the model is used.
#[derive(Clone, Debug)]
pub struct Facts(Arc<Mutex<Sources>>);

/// The one that counts most comes first.
#[derive(Debug, Default)]
struct Sources {
    configured: ModelSettings,
    /// What the model's server has shown.
    observed: ModelSettings,
    listed: ModelSettings,
    assumed: ModelSettings,
}

impl Facts {
    pub(super) fn new(
        configured: ModelSettings,
        listed: ModelSettings,
        assumed: ModelSettings,
    ) -> Self {
        Self(Arc::new(Mutex::new(Sources { configured, listed, assumed, ..Sources::default() })))
    }

    pub(super) fn observe(&self, seen: ModelSettings) {
        let mut sources = self.0.lock();
        sources.observed = seen.or(sources.observed);
    }

    pub(super) fn set_listed(&self, listed: ModelSettings) {
        self.0.lock().listed = listed;
    }

    fn best(&self) -> ModelSettings {
        let sources = self.0.lock();
        sources.configured.or(sources.observed).or(sources.listed).or(sources.assumed)
    }

    /// Whether its window is stated anywhere.
    pub fn is_window_known(&self) -> bool {
        self.best().context_window.is_some()
    }

    pub fn context_window(&self) -> u64 {
        self.best().context_window.map_or(128_000, NonZeroU64::get)
    }

    /// The output limit to ask for. Some servers count it against the window.
    pub fn max_output_tokens(&self) -> u64 {
        let most = self.best().max_output_tokens.map_or(8_192, NonZeroU64::get);
        most.min(32_000).min(self.context_window().div_ceil(4))
    }

    pub fn takes_images(&self) -> bool {
        self.best().images.unwrap_or(false)
    }

    pub fn takes_effort(&self) -> bool {
        self.best().effort.unwrap_or(true)
    }

    /// It edits files best with `apply_patch`.
    pub fn apply_patch(&self) -> bool {
        self.best().apply_patch.unwrap_or(false)
    }

    /// Dollars for a million tokens in and a million out, to compare models by.
    pub fn list_price(&self) -> Option<f64> {
        Some(self.best().input_usd_per_mtok? + self.best().output_usd_per_mtok?)
    }

    pub fn cost_usd(&self, usage: Usage) -> Option<f64> {
        let prices = self.best();
        let input = prices.input_usd_per_mtok?;
        let dollars = [
            (usage.input_tokens, input),
            (usage.output_tokens, prices.output_usd_per_mtok?),
            (usage.cache_read_input_tokens, prices.cache_read_usd_per_mtok.unwrap_or(input)),
            (usage.cache_creation_input_tokens, prices.cache_write_usd_per_mtok.unwrap_or(input)),
        ];
        let is_long = prices.long_prompt_tokens.is_some_and(|tokens| usage.input() > tokens);
        let factor = if is_long { prices.long_prompt_factor.unwrap_or(1.0) } else { 1.0 };
        Some(
            dollars.iter().map(|&(tokens, price)| tokens as f64 * price).sum::<f64>() * factor
                / 1e6,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn openai_models_know_apply_patch_at_any_provider() {
        for name in ["openai/gpt-6.2-sol", "openrouter/openai/gpt-4.1", "ollama/gpt-oss:20b"] {
            assert!(is_trained_on_apply_patch(name), "{name}");
        }
        for name in ["openai/gpt-4o", "azure/gpt-35-turbo", "anthropic/claude-opus-5"] {
            assert!(!is_trained_on_apply_patch(name), "{name}");
        }
    }

    #[test]
    fn long_prompts_cost_more_where_the_provider_says_so() {
        let listed = crate::model::catalog::built_in("anthropic/claude-haiku-5-5").unwrap();
        let haiku = Facts::new(ModelSettings::default(), listed, ModelSettings::default());
        let cost =
            |input_tokens| haiku.cost_usd(Usage { input_tokens, ..Usage::default() }).unwrap();
        assert!((cost(100_000) - 0.01).abs() < 1e-9);
        assert!((cost(200_000) - 0.1).abs() < 1e-9);
    }
}
