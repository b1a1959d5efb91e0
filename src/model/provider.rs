//! Providers: the built-in ones, and those that the configuration adds or changes.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::config::{Config, Protocol, ProviderSettings};
use crate::types::error::Error;
use crate::util::http;

/// An address that serves models.
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub base_url: String,
    /// The variable that its key comes from, if it needs a key.
    pub key_variable: Option<String>,
    pub key: Option<String>,
    /// The key goes in `Authorization`, although the protocol is Anthropic's.
    pub bearer: bool,
    /// The model to use when the user names none.
    pub default_model: Option<&'static str>,
    pub max_parallel: Option<usize>,
    pub max_retries: usize,
    pub stall_timeout: Duration,
    pub(super) successes: Arc<AtomicU64>,
    client: OnceLock<Result<reqwest::Client, String>>,
}

/// What a user may know of a provider.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProviderInfo {
    /// What stands before the slash in `provider/id`.
    pub name: String,
    /// Where its requests go.
    pub base_url: String,
    /// The variable that its key comes from, if it needs a key.
    pub key_variable: Option<String>,
    /// Whether a key was found, there or among those saved by `deputize login`.
    pub has_key: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Provider {
    fn new(name: &str, protocol: Protocol, base_url: &str) -> Self {
        Self {
            name: name.to_owned(),
            protocol,
            base_url: base_url.to_owned(),
            key_variable: None,
            key: None,
            bearer: false,
            default_model: None,
            max_parallel: None,
            max_retries: 8,
            stall_timeout: Duration::from_secs(300),
            successes: Arc::default(),
            client: OnceLock::new(),
        }
    }

    fn hosted(self, key_variable: &str, default_model: &'static str) -> Self {
        Self {
            key_variable: Some(key_variable.to_owned()),
            default_model: Some(default_model),
            ..self
        }
    }

    /// In the order in which they are tried when no model is named.
    fn built_in() -> Vec<Self> {
        let url = variable("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());
        let bearer =
            variable("ANTHROPIC_API_KEY").is_none() && variable("ANTHROPIC_AUTH_TOKEN").is_some();
        let key_variable = if bearer { "ANTHROPIC_AUTH_TOKEN" } else { "ANTHROPIC_API_KEY" };
        let anthropic = Self { bearer, ..Self::new("anthropic", Protocol::Anthropic, &url) };
        let openai = match variable("OPENAI_BASE_URL") {
            Some(url) => Self::new("openai", Protocol::Chat, &url),
            None => Self::new("openai", Protocol::Responses, "https://api.openai.com/v1"),
        };
        let gemini = "https://generativelanguage.googleapis.com/v1beta/openai";
        let ollama = ollama_url(variable("OLLAMA_HOST").as_deref().unwrap_or("127.0.0.1"));
        vec![
            anthropic.hosted(key_variable, "claude-sonnet-5-5"),
            openai.hosted("OPENAI_API_KEY", "gpt-6.1-sol"),
            Self::new("gemini", Protocol::Chat, gemini)
                .hosted("GEMINI_API_KEY", "gemini-3.8-flash"),
            Self::new("openrouter", Protocol::Chat, "https://openrouter.ai/api/v1")
                .hosted("OPENROUTER_API_KEY", "anthropic/claude-sonnet-5.5"),
            Self { max_parallel: Some(1), ..Self::new("ollama", Protocol::Chat, &ollama) },
        ]
    }

    pub fn all(config: &Config) -> Result<Vec<Self>, Error> {
        let mut providers = Self::built_in();
        for (name, settings) in &config.providers {
            if !providers.iter().any(|provider| provider.name == *name) {
                let (Some(protocol), Some(url)) = (settings.protocol, &settings.base_url) else {
                    return Err(Error::usage(format!(
                        "[providers.{name}] in config.toml needs `base_url` and `protocol` \
                         (\"chat\", \"anthropic\" or \"responses\")"
                    )));
                };
                providers.push(Self::new(name, protocol, url));
            }
        }
        for provider in &mut providers {
            if let Some(settings) = config.providers.get(&provider.name) {
                provider.apply(settings.clone());
            }
            let in_environment = provider.key_variable.as_deref().and_then(variable);
            provider.key = in_environment.or_else(|| config.keys.get(&provider.name).cloned());
        }
        Ok(providers)
    }

    fn apply(&mut self, settings: ProviderSettings) {
        self.protocol = settings.protocol.unwrap_or(self.protocol);
        self.base_url = settings.base_url.unwrap_or(std::mem::take(&mut self.base_url));
        self.key_variable = settings.api_key_env.or(self.key_variable.take());
        self.max_parallel = settings.max_parallel.map(NonZeroUsize::get).or(self.max_parallel);
        self.max_retries = settings.max_retries.unwrap_or(self.max_retries);
        self.stall_timeout = settings.stall_timeout.unwrap_or(self.stall_timeout);
    }

    pub fn info(&self) -> ProviderInfo {
        ProviderInfo {
            name: self.name.clone(),
            base_url: self.base_url.clone(),
            key_variable: self.key_variable.clone(),
            has_key: self.key.is_some(),
        }
    }

    /// Why it cannot be used as it is set up, if it cannot.
    pub fn unusable(&self) -> Option<String> {
        let name = &self.name;
        if let (Some(variable), None) = (&self.key_variable, &self.key) {
            return Some(format!(
                "{name} has no key; set {variable}, or run `deputize login {name}`"
            ));
        }
        let is_web =
            url::Url::parse(&self.base_url).is_ok_and(|url| url.scheme().starts_with("http"));
        (!is_web).then(|| {
            format!("{name}'s address `{}` must start with http:// or https://", self.base_url)
        })
    }

    /// A request to `path` under the provider's address, carrying `key`.
    pub fn request(
        &self,
        method: reqwest::Method,
        path: &str,
        key: Option<&str>,
    ) -> Result<reqwest::RequestBuilder, String> {
        let client = self.client.get_or_init(|| {
            // A redirect would take the key elsewhere.
            let builder =
                http::client_for(&self.base_url).redirect(reqwest::redirect::Policy::none());
            builder
                .read_timeout(self.stall_timeout)
                .build()
                .map_err(|error| http::root_cause(&error))
        });
        let client = client.as_ref().map_err(|why| format!("cannot set up HTTPS: {why}"))?;
        let base = self.base_url.trim_end_matches('/');
        let request = match self.protocol {
            Protocol::Anthropic => client
                .request(method, format!("{}/v1/{path}", base.trim_end_matches("/v1")))
                .header("anthropic-version", "2023-06-01"),
            _ => client.request(method, format!("{base}/{path}")),
        };
        Ok(match key {
            Some(key) if self.protocol == Protocol::Anthropic && !self.bearer => {
                request.header("x-api-key", key)
            }
            Some(key) => request.bearer_auth(key),
            None => request,
        })
    }

    /// Asks the provider whether it accepts `key`, without spending tokens.
    pub async fn test_key(&self, key: &str) -> Result<(), String> {
        // OpenRouter lists its models for anyone.
        let path = if self.name == "openrouter" { "key" } else { "models" };
        let response = self.request(reqwest::Method::GET, path, Some(key))?.send().await;
        match response.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => {
                Err(format!("{} answered {status}; copy the key again from its console", self.name))
            }
            Err(error) if error.is_builder() => {
                Err("that is not a key: it holds control characters".into())
            }
            Err(error) => {
                Err(format!("cannot reach {}: {}", self.base_url, http::root_cause(&error)))
            }
        }
    }
}

/// `OLLAMA_HOST` may leave out the scheme and the port.
fn ollama_url(host: &str) -> String {
    let host = host.trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match (host.contains("://"), has_port) {
        (true, _) => format!("{host}/v1"),
        (false, true) => format!("http://{host}/v1"),
        (false, false) => format!("http://{host}:11434/v1"),
    }
}
