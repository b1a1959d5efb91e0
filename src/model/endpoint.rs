//! A request to a provider: its address, the user's headers, the key and the connection.

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use super::key::KeyError;
use super::provider::Provider;
use crate::config::Protocol;
use crate::types::error::Error;
use crate::util::environment::Environment;
use crate::util::http;

/// Of a list of models, or the like.
const LARGEST_DOCUMENT: usize = 32 << 20;

/// Why no request can be made. Each reads on from the provider's name.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("has no key; set {variable}, or run `deputize login {provider}`")]
    NoKey { variable: String, provider: String },
    #[error("has a key with control characters in it")]
    MalformedKey,
    #[error("has a key command that {0}")]
    KeyCommand(#[from] KeyError),
    #[error(transparent)]
    Plan(#[from] super::plan::PlanError),
    #[error("has the address `{0}`, which must start with http:// or https://")]
    Address(String),
    #[error("has a header `{0}` that is not a valid `Name: value`")]
    Header(String),
    #[error("has a header `{header}` that needs the variable {variable}; set it")]
    UnsetVariable { header: String, variable: String },
    #[error("cannot use the certificates in {0}: {1}")]
    Certificates(String, String),
    #[error("cannot set up its connection: {0}")]
    Client(String),
}

impl Provider {
    /// Whether it can be used as it is set up.
    pub fn check(&self) -> Result<(), SetupError> {
        if let Some(why) = self.plan.as_ref().and_then(|plan| plan.bar.clone()) {
            return Err(why.into());
        }
        if let Some(variable) = &self.key_variable
            && !self.has_key()
        {
            let provider = self.name.clone();
            return Err(SetupError::NoKey { variable: variable.clone(), provider });
        }
        self.url("")?;
        self.extra_headers().map(drop)
    }

    /// Claude on Google's Vertex AI, which has the model in the address.
    pub fn is_vertex(&self) -> bool {
        self.protocol == Protocol::Anthropic && self.base_url.contains("/publishers/anthropic")
    }

    /// The key to send. A command is run again if its last key was `refused`.
    pub async fn current_key(&self, refused: Option<&str>) -> Result<Option<String>, SetupError> {
        if let Some(plan) = &self.plan {
            return Ok(Some(plan.token(refused).await?));
        }
        match &self.key_command {
            Some(command) => Ok(Some(command.key(refused).await?)),
            None => Ok(self.key.clone()),
        }
    }

    /// A request to `path` under the provider's address, carrying `key`.
    pub fn request(
        &self,
        method: Method,
        path: &str,
        key: Option<&str>,
    ) -> Result<RequestBuilder, SetupError> {
        let mut headers = HeaderMap::new();
        if self.protocol == Protocol::Anthropic && !self.is_vertex() {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = key {
            for name in self.key_headers(key) {
                let value = if name == AUTHORIZATION { &format!("Bearer {key}") } else { key };
                headers.insert(name, sensitive(value).ok_or(SetupError::MalformedKey)?);
            }
        }
        headers.extend(self.extra_headers()?);
        Ok(self.client()?.request(method, self.url(path)?).headers(headers))
    }

    fn key_headers(&self, key: &str) -> Vec<HeaderName> {
        // Entra's and Google's access tokens.
        let is_token = key.starts_with("eyJ") || key.starts_with("ya29.");
        let own = HeaderName::from_static("x-api-key");
        if self.protocol != Protocol::Anthropic || self.bearer || is_token || self.is_vertex() {
            vec![AUTHORIZATION]
        } else if self.base_url.contains(".azure.com") {
            vec![own, HeaderName::from_static("api-key")]
        } else if self.key_command.is_some() && !key.starts_with("sk-ant-") {
            // Gateways differ in which they read.
            vec![own, AUTHORIZATION]
        } else {
            vec![own]
        }
    }

    /// A query in the provider's address stays at the end.
    fn url(&self, path: &str) -> Result<Url, SetupError> {
        let url = Url::parse(&self.base_url).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| SetupError::Address(self.base_url.clone()))?;
        let base = url.path().trim_end_matches('/');
        let root = base.trim_end_matches("/v1");
        let whole = match self.protocol {
            Protocol::Anthropic if !self.is_vertex() => format!("{root}/v1/{path}"),
            Protocol::Ollama => format!("{root}/api/{path}"),
            _ => format!("{base}/{path}"),
        };
        url.set_path(&whole);
        Ok(url)
    }

    fn extra_headers(&self) -> Result<HeaderMap, SetupError> {
        let mut headers = HeaderMap::new();
        for (name, written) in &self.headers {
            let value = sensitive(&expand(name, written, &self.env)?);
            let header = HeaderName::try_from(name).ok().zip(value);
            let (name, value) = header.ok_or_else(|| SetupError::Header(name.clone()))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// The values of those headers whose names say that they are secret.
    pub fn header_secrets(&self) -> impl Iterator<Item = String> {
        self.headers.iter().filter_map(|(name, written)| {
            let name = name.to_lowercase();
            let signs = ["auth", "key", "token", "secret", "cookie", "password"];
            if !signs.iter().any(|sign| name.contains(sign)) {
                return None;
            }
            // A scheme, such as `Bearer`, may come first.
            Some(expand(&name, written, &self.env).ok()?.rsplit(' ').next()?.to_owned())
        })
    }

    fn client(&self) -> Result<&reqwest::Client, SetupError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        // A redirect would take the key elsewhere.
        let builder = self.connection(&self.base_url)?.redirect(reqwest::redirect::Policy::none());
        let client = builder.read_timeout(self.stall_timeout).build();
        let client = client.map_err(|error| SetupError::Client(http::root_cause(&error)))?;
        Ok(self.client.get_or_init(|| client))
    }

    /// A client for `url` with the provider's proxy and certificates.
    pub fn connection(&self, url: &str) -> Result<reqwest::ClientBuilder, SetupError> {
        let mut builder = http::client_in(&self.env, url);
        if let Some(file) = &self.ca_file {
            let unusable = |why| SetupError::Certificates(file.display().to_string(), why);
            let certificates = http::certificates(file).map_err(|why| unusable(why.to_string()))?;
            builder = builder.tls_certs_merge(certificates);
        }
        if let Some(proxy) = &self.proxy {
            let proxy = reqwest::Proxy::all(proxy);
            let malformed = |_| SetupError::Client("`proxy` is not an address".into());
            builder = builder.no_proxy().proxy(proxy.map_err(malformed)?);
        }
        Ok(builder)
    }

    /// What the provider says at `path`, for facts that a run can do without.
    pub async fn look_up(&self, path: &str, question: Option<&Value>) -> Option<Value> {
        let key = self.current_key(None).await.ok()?;
        let request = match question {
            Some(body) => self.request(Method::POST, path, key.as_deref()).ok()?.json(body),
            None => self.request(Method::GET, path, key.as_deref()).ok()?,
        };
        serde_json::from_slice(&download(request).await?).ok()
    }

    /// Asks the provider whether it accepts `key`, without spending tokens.
    pub async fn test_key(&self, key: &str) -> Result<(), Error> {
        let name = &self.name;
        let path = match self.protocol {
            // OpenRouter lists its models for anyone.
            _ if name == "openrouter" => "key",
            Protocol::Ollama => "tags",
            _ => "models",
        };
        let request = self.request(Method::GET, path, Some(key)).map_err(|why| match why {
            SetupError::MalformedKey => {
                Error::failed("that is not a key: it holds control characters")
            }
            why => Error::failed(format!("{name} {why}")),
        })?;
        match request.send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Error::failed(format!(
                "{name} answered {status}; copy the key again from its console"
            ))),
            Err(error) => Err(Error::failed(format!(
                "cannot reach {}: {}",
                self.address(),
                http::root_cause(&error)
            ))),
        }
    }

    /// Its address less any password or query.
    pub fn address(&self) -> String {
        http::without_secrets(&self.base_url)
    }
}

/// The body of a successful answer to `request`.
pub async fn download(request: RequestBuilder) -> Option<Vec<u8>> {
    let request = request.timeout(std::time::Duration::from_secs(30));
    let mut response = request.send().await.ok()?.error_for_status().ok()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()? {
        body.extend(chunk);
        if body.len() > LARGEST_DOCUMENT {
            return None;
        }
    }
    Some(body)
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// A header's value, with each `${VARIABLE}` filled in.
fn expand(header: &str, mut rest: &str, env: &Environment) -> Result<String, SetupError> {
    let mut value = String::new();
    while let Some((before, after)) = rest.split_once("${")
        && let Some((variable, after)) = after.split_once('}')
    {
        let unset =
            || SetupError::UnsetVariable { header: header.into(), variable: variable.into() };
        value.push_str(before);
        value.push_str(env.get(variable).ok_or_else(unset)?.trim());
        rest = after;
    }
    Ok(value + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(protocol: Protocol, base_url: &str, path: &str, key: &str) -> reqwest::Request {
        let provider = Provider::new("cloud", protocol, base_url);
        provider.request(Method::POST, path, Some(key)).unwrap().build().unwrap()
    }

    #[test]
    fn each_cloud_gets_the_key_where_it_looks_for_it() {
        let azure = "https://shop.services.ai.azure.com/anthropic";
        let with_key = request(Protocol::Anthropic, azure, "messages", "k");
        assert_eq!(with_key.url().as_str(), format!("{azure}/v1/messages"));
        assert_eq!(with_key.headers()["api-key"], "k");
        let with_token = request(Protocol::Anthropic, azure, "messages", "eyJ0");
        assert_eq!(with_token.headers()["authorization"], "Bearer eyJ0");
        assert!(!with_token.headers().contains_key("x-api-key"));

        let bedrock = "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic";
        assert_eq!(
            request(Protocol::Anthropic, bedrock, "messages", "k").headers()["x-api-key"],
            "k"
        );

        let versioned = "https://shop.openai.azure.com/openai/v1/?api-version=preview";
        let sent = request(Protocol::Responses, versioned, "responses", "k");
        assert_eq!(sent.url().path(), "/openai/v1/responses");
        assert_eq!(sent.url().query(), Some("api-version=preview"));
        assert_eq!(sent.headers()["authorization"], "Bearer k");
    }
}
