//! What is known of a model: its size, abilities and prices.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use crate::config::ModelSettings;
use crate::types::message::Usage;

/// The compiled-in entry for `provider/id`.
pub fn known(name: &str) -> Option<ModelSettings> {
    // Each entry is one line, and parsing only the wanted one keeps the start quick.
    let entry = |name: &str| {
        let key = format!("\"{name}\" ");
        let line = include_str!("models.toml").lines().find(|line| line.starts_with(&key))?;
        toml::from_str::<BTreeMap<String, ModelSettings>>(line).ok()?.into_values().next()
    };
    let is_date = |tail: &str| tail.len() == 8 && tail.bytes().all(|byte| byte.is_ascii_digit());
    entry(name).or_else(|| entry(name.rsplit_once('-').filter(|(_, tail)| is_date(tail))?.0))
}

/// OpenAI trains its models on `apply_patch` since GPT-4.1, whoever serves them.
pub fn is_trained_on_apply_patch(name: &str) -> bool {
    let version = name.split_once("gpt-").map_or("", |(_, version)| version);
    let major = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    // Azure writes 3.5 as 35.
    let is_recent = matches!(major.parse(), Ok(5..35_u32));
    is_recent || version.starts_with("4.1") || version.starts_with("oss") || name.contains("codex")
}

#[derive(Clone, Copy, Debug)]
pub struct Facts(pub(super) ModelSettings);

impl Facts {
    pub fn context_window(&self) -> u64 {
        self.0.context_window.map_or(128_000, NonZeroU64::get)
    }

    /// The output limit to ask for. Some servers count it against the window.
    pub fn max_output_tokens(&self) -> u64 {
        let most = self.0.max_output_tokens.map_or(8_192, NonZeroU64::get);
        most.min(32_000).min(self.context_window().div_ceil(4))
    }

    pub fn takes_images(&self) -> bool {
        self.0.images.unwrap_or(false)
    }

    pub fn takes_effort(&self) -> bool {
        self.0.effort.unwrap_or(true)
    }

    /// It edits files best with `apply_patch`.
    pub fn apply_patch(&self) -> bool {
        self.0.apply_patch.unwrap_or(false)
    }

    /// Dollars for a million tokens in and a million out, to compare models by.
    pub fn list_price(&self) -> Option<f64> {
        Some(self.0.input_usd_per_mtok? + self.0.output_usd_per_mtok?)
    }

    pub fn cost_usd(&self, usage: Usage) -> Option<f64> {
        let prices = &self.0;
        let input = prices.input_usd_per_mtok?;
        let dollars = [
            (usage.input_tokens, input),
            (usage.output_tokens, prices.output_usd_per_mtok?),
            (usage.cache_read_input_tokens, prices.cache_read_usd_per_mtok.unwrap_or(input)),
            (usage.cache_creation_input_tokens, prices.cache_write_usd_per_mtok.unwrap_or(input)),
        ];
        let is_long = prices.long_prompt_tokens.is_some_and(|tokens| usage.input() > tokens);
        let factor = prices.long_prompt_factor.filter(|_| is_long).unwrap_or(1.0);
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
    fn every_entry_of_the_data_file_is_found_with_a_price() {
        let all: BTreeMap<String, ModelSettings> =
            toml::from_str(include_str!("models.toml")).unwrap();
        assert!(all.len() > 20);
        for name in all.keys() {
            assert!(Facts(known(name).unwrap()).list_price().unwrap() > 0.0, "{name}");
        }
    }

    #[test]
    fn a_dated_id_has_its_family_price_and_a_newer_version_has_none() {
        assert!(known("anthropic/claude-haiku-4-5-20251001").is_some());
        assert!(known("anthropic/claude-sonnet-5-6").is_none());
    }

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
        let haiku = Facts(known("anthropic/claude-haiku-5-5").unwrap());
        let cost =
            |input_tokens| haiku.cost_usd(Usage { input_tokens, ..Usage::default() }).unwrap();
        assert!((cost(100_000) - 0.01).abs() < 1e-9);
        assert!((cost(200_000) - 0.1).abs() < 1e-9);
    }
}
