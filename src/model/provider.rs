//! Providers: the built-in ones, and those that the configuration adds or changes.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::key::KeyCommand;
use super::plan::{self, Plan};
use super::program::is_program;
use crate::config::{Config, Places, Protocol, ProviderSettings};
use crate::types::error::Error;
use crate::util::environment::Environment;
use crate::util::http;

/// An address that serves models.
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    /// Nobody has said which of OpenAI's protocols its address speaks.
    is_protocol_open: bool,
    pub base_url: String,
    /// The variable that its key comes from, if it needs a key.
    pub key_variable: Option<String>,
    pub key: Option<String>,
    pub key_command: Option<KeyCommand>,
    /// Its tokens come from a sign-in.
    pub plan: Option<Plan>,
    /// Names and values as the user wrote them. A later one replaces an earlier.
    pub headers: Vec<(String, String)>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    /// The key goes in `Authorization`, although the protocol is Anthropic's.
    pub bearer: bool,
    /// The model to use when the user names none.
    pub default_model: Option<&'static str>,
    pub max_parallel: Option<usize>,
    pub max_retries: usize,
    pub stall_timeout: Duration,
    pub(super) env: Environment,
    pub(super) successes: Arc<AtomicU64>,
    pub(super) client: OnceLock<reqwest::Client>,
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
    /// Whether a key was found, there or among those saved by `deputize login`, or a command gives one.
    pub has_key: bool,
    /// The id of the model that it is asked for when none is named.
    pub default_model: Option<String>,
}

impl Provider {
    pub(super) fn new(name: &str, protocol: Protocol, base_url: &str) -> Self {
        Self {
            name: name.to_owned(),
            protocol,
            base_url: base_url.to_owned(),
            key_variable: None,
            is_protocol_open: false,
            key: None,
            key_command: None,
            plan: None,
            headers: Vec::new(),
            ca_file: None,
            proxy: None,
            bearer: false,
            default_model: None,
            max_parallel: None,
            max_retries: 8,
            stall_timeout: Duration::from_secs(300),
            env: Environment::default(),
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
    fn built_in(env: &Environment) -> Vec<Self> {
        let variable = |name| env.stated(name);
        let url = variable("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());
        let bearer =
            variable("ANTHROPIC_API_KEY").is_none() && variable("ANTHROPIC_AUTH_TOKEN").is_some();
        let key_variable = if bearer { "ANTHROPIC_AUTH_TOKEN" } else { "ANTHROPIC_API_KEY" };
        let headers = header_lines(&variable("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default());
        let anthropic =
            Self { bearer, headers, ..Self::new("anthropic", Protocol::Anthropic, &url) };
        let openai = match variable("OPENAI_BASE_URL") {
            Some(url) => {
                Self { is_protocol_open: true, ..Self::new("openai", Protocol::Chat, &url) }
            }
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
            Self { max_parallel: Some(1), ..Self::new("ollama", Protocol::Ollama, &ollama) },
        ]
    }

    pub fn all(config: &Config, places: &Places) -> Result<Vec<Self>, Error> {
        let mut providers = Self::built_in(&config.env);
        providers.extend(plan::provider(config, places));
        for (name, settings) in &config.providers {
            if is_program(name, settings) {
                providers.retain(|provider| provider.name != *name);
                continue;
            }
            if settings.command.is_some() || !settings.state.is_empty() {
                return Err(Error::usage(format!(
                    "[providers.{name}] in config.toml needs `protocol = \"acp\"` to be a program"
                )));
            }
            if settings.auth_url.is_some() && (name != plan::NAME || settings.protocol.is_some()) {
                return Err(Error::usage(format!(
                    "[providers.{name}] in config.toml has `auth_url`, which is only for the \
                     built-in provider `chatgpt`"
                )));
            }
            if !providers.iter().any(|provider| provider.name == *name) {
                let (Some(protocol), Some(url)) = (settings.http_protocol(), &settings.base_url)
                else {
                    return Err(Error::usage(format!(
                        "[providers.{name}] in config.toml needs `base_url` and `protocol` \
                         (\"chat\", \"responses\", \"anthropic\" or \"ollama\")"
                    )));
                };
                providers.push(Self::new(name, protocol, url));
            }
        }
        for provider in &mut providers {
            let settings = config.providers.get(&provider.name).cloned().unwrap_or_default();
            let mut command = settings.api_key_command.clone();
            provider.apply(settings);
            provider.env = config.env.clone();
            let in_environment =
                provider.key_variable.as_ref().and_then(|it| config.env.stated(it));
            provider.key = in_environment.or_else(|| config.keys.get(&provider.name).cloned());
            if provider.name == "anthropic" && provider.key.is_none() {
                command = command.or(config.api_key_helper.clone());
            }
            provider.key_command =
                command.map(|script| KeyCommand::new(script, places.home.clone(), &config.env));
        }
        Ok(providers)
    }

    fn apply(&mut self, settings: ProviderSettings) {
        self.is_protocol_open &= settings.protocol.is_none();
        self.protocol = settings.http_protocol().unwrap_or(self.protocol);
        self.headers.extend(settings.headers);
        self.ca_file = settings.ca_file;
        self.proxy = settings.proxy;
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
            has_key: self.has_key(),
            default_model: self.default_model.map(str::to_owned),
        }
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
            || self.key_command.is_some()
            || self.plan.as_ref().is_some_and(Plan::is_signed_in)
    }

    /// It is a service elsewhere, and not a server of the user's own.
    pub fn is_hosted(&self) -> bool {
        self.base_url.starts_with("https://") && !http::is_loopback(&self.base_url)
    }

    /// How to speak to the model `id`. From 5.6 on, GPT models refuse tools over Chat Completions.
    pub fn protocol_for(&self, id: &str) -> Protocol {
        let version = id.strip_prefix("gpt-").and_then(|rest| rest.split('-').next());
        let numbers = version.unwrap_or_default().split('.').map_while(|it| it.parse::<u8>().ok());
        // Azure writes 3.5 as 35.
        let is_recent = (vec![5, 6]..vec![35]).contains(&numbers.collect::<Vec<_>>());
        if self.is_protocol_open && is_recent { Protocol::Responses } else { self.protocol }
    }
}

/// One `Name: value` a line. A line that is not becomes a header that is refused when it is used.
fn header_lines(text: &str) -> Vec<(String, String)> {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let header = |line: &str| match line.split_once(':') {
        Some((name, value)) => (name.trim().to_owned(), value.trim().to_owned()),
        None => ("in ANTHROPIC_CUSTOM_HEADERS".to_owned(), String::new()),
    };
    lines.map(header).collect()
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
