//! `config.toml`.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::types::error::Error;
use crate::types::options::{Limits, optional_duration};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ConfigFile {
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub catalog_url: Option<String>,
    pub tiers: BTreeMap<Tier, String>,
    pub limits: Limits,
    pub permissions: Permissions,
    pub sandbox: SandboxSettings,
    pub worktree: WorktreeSettings,
    pub search: SearchSettings,
    pub providers: BTreeMap<String, ProviderSettings>,
    pub models: BTreeMap<String, ModelSettings>,
}

/// A size of model that agent files name in place of an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Haiku,
    Sonnet,
    Opus,
    Fable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub default_mode: Option<String>,
    pub additional_directories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SandboxSettings {
    pub readable: Vec<String>,
    pub writable: Vec<String>,
    pub sockets: Vec<String>,
    pub env: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WorktreeSettings {
    pub setup: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SearchSettings {
    pub searxng_url: Option<String>,
}

/// How a provider is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Anthropic,
    Chat,
    Responses,
    Ollama,
}

/// What `protocol` may say: one that is spoken over HTTP, or to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProviderProtocol {
    Anthropic,
    Chat,
    Responses,
    Ollama,
    Acp,
}

impl ProviderSettings {
    pub fn http_protocol(&self) -> Option<Protocol> {
        match self.protocol? {
            ProviderProtocol::Anthropic => Some(Protocol::Anthropic),
            ProviderProtocol::Chat => Some(Protocol::Chat),
            ProviderProtocol::Responses => Some(Protocol::Responses),
            ProviderProtocol::Ollama => Some(Protocol::Ollama),
            ProviderProtocol::Acp => None,
        }
    }
}

/// A new provider, or changes to a built-in one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    pub protocol: Option<ProviderProtocol>,
    /// For a program: how it is started, and where a confined one keeps its own files.
    pub command: Option<Vec<String>>,
    pub state: Vec<String>,
    pub base_url: Option<String>,
    /// For `chatgpt`: where it is signed in to.
    pub auth_url: Option<String>,
    pub api_key_env: Option<String>,
    /// A shell command that prints the key.
    pub api_key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Certificates to trust, beside the system's.
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    pub max_parallel: Option<NonZeroUsize>,
    pub max_retries: Option<usize>,
    #[serde(with = "optional_duration")]
    pub stall_timeout: Option<Duration>,
}

/// A model's size, abilities and prices.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    pub context_window: Option<NonZeroU64>,
    pub max_output_tokens: Option<NonZeroU64>,
    pub images: Option<bool>,
    pub effort: Option<bool>,
    /// It was trained to edit files with `apply_patch`.
    pub apply_patch: Option<bool>,
    pub input_usd_per_mtok: Option<f64>,
    pub output_usd_per_mtok: Option<f64>,
    pub cache_read_usd_per_mtok: Option<f64>,
    pub cache_write_usd_per_mtok: Option<f64>,
    /// Past this many input tokens, a request costs `long_prompt_factor` times as much.
    pub long_prompt_tokens: Option<u64>,
    pub long_prompt_factor: Option<f64>,
}

impl ModelSettings {
    /// These settings, with those of `other` where none is set.
    pub fn or(self, other: Self) -> Self {
        Self {
            context_window: self.context_window.or(other.context_window),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            images: self.images.or(other.images),
            effort: self.effort.or(other.effort),
            apply_patch: self.apply_patch.or(other.apply_patch),
            input_usd_per_mtok: self.input_usd_per_mtok.or(other.input_usd_per_mtok),
            output_usd_per_mtok: self.output_usd_per_mtok.or(other.output_usd_per_mtok),
            cache_read_usd_per_mtok: self.cache_read_usd_per_mtok.or(other.cache_read_usd_per_mtok),
            cache_write_usd_per_mtok: self
                .cache_write_usd_per_mtok
                .or(other.cache_write_usd_per_mtok),
            long_prompt_tokens: self.long_prompt_tokens.or(other.long_prompt_tokens),
            long_prompt_factor: self.long_prompt_factor.or(other.long_prompt_factor),
        }
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        // The parser keeps a `\r` in a string of several lines, where it would break a command.
        let text = super::read_optional(path)?.unwrap_or_default().replace("\r\n", "\n");
        toml::from_str(&text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = crate::util::text::head(&text, start).matches('\n').count() + 1;
            Error::usage(format!(
                "{}:{line}: {}. Fix or remove line {line}.",
                path.display(),
                error.message().trim()
            ))
        })
    }
}
