//! The provider `chatgpt`: OpenAI's Responses API on the user's plan, within that plan's terms.

use std::sync::OnceLock;

use serde_json::{Value, json};

use super::provider::Provider;
use crate::config::{Audience, Config, Places, Protocol};
use crate::oauth::{self, chatgpt::Service};
use crate::util::secrets::Secrets;

pub const NAME: &str = "chatgpt";
pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";
const API: &str = "https://api.openai.com/v1";
const ISSUER: &str = "https://auth.openai.com";
/// Taken where the plan listed no model.
const USUAL_MODEL: &str = "gpt-6.1-sol";
const NAMESPACE: &str = "deputize";

#[derive(Clone, Debug, thiserror::Error)]
pub enum PlanError {
    #[error("has no sign-in; run `deputize login chatgpt`")]
    SignedOut,
    #[error(
        "needs your consent before it works unattended; give it with \
         `deputize login chatgpt --unattended`"
    )]
    NoConsent,
    #[error("may not serve other tools or a fleet, by OpenAI's terms; use a provider with a key")]
    ForOthers,
    #[error("cannot be reached: {0}")]
    Renewal(String),
}

pub struct Plan {
    pub service: Service,
    pub default_model: String,
    /// Why it may not be used.
    pub bar: Option<PlanError>,
    /// Those of the conversation, which are told of each new token.
    pub secrets: OnceLock<Secrets>,
}

/// `None` if the user has a provider of their own by this name.
pub fn service(config: &Config, places: &Places) -> Option<Service> {
    let settings = config.providers.get(NAME).cloned().unwrap_or_default();
    let address = |set: Option<String>, usual: &str| {
        set.as_deref().unwrap_or(usual).trim_end_matches('/').to_owned()
    };
    let api = address(settings.base_url, API);
    let issuer = address(settings.auth_url, ISSUER);
    // Other addresses have a sign-in of their own, so no setting can send the tokens elsewhere.
    let file = places.sign_in(&format!("{NAME} {issuer} {api}"));
    settings.protocol.is_none().then_some(Service { issuer, api, file })
}

/// The provider, if the user has signed in or has settings for it.
pub fn provider(config: &Config, places: &Places) -> Option<Provider> {
    let service = service(config, places)?;
    let saved = service.file.read().unwrap_or_default();
    let bar = match config.audience {
        _ if saved.access_token.is_none() => {
            config.providers.get(NAME)?;
            Some(PlanError::SignedOut)
        }
        Audience::Others => Some(PlanError::ForOthers),
        Audience::Absent if !saved.unattended => Some(PlanError::NoConsent),
        _ => None,
    };
    let mut provider = Provider::new(NAME, Protocol::Responses, &service.api);
    let default_model = saved.default_model.unwrap_or(USUAL_MODEL.into());
    provider.plan = Some(Plan { service, default_model, bar, secrets: OnceLock::new() });
    Some(provider)
}

impl Plan {
    pub fn is_signed_in(&self) -> bool {
        !matches!(self.bar, Some(PlanError::SignedOut))
    }

    pub async fn token(&self, refused: Option<&str>) -> Result<String, PlanError> {
        let secrets = self.secrets.get().cloned().unwrap_or_default();
        let token = oauth::access_token(&self.service.file, refused, &secrets).await;
        token.map_err(|why| PlanError::Renewal(why.to_string()))?.ok_or(PlanError::SignedOut)
    }
}

/// Changes a Responses request to what a plan takes: no output limit, and tools in a namespace.
pub fn conform(body: &mut Value) {
    let Some(fields) = body.as_object_mut() else { return };
    fields.remove("max_output_tokens");
    if let Some(tools) = fields.get_mut("tools") {
        *tools = json!([{"type": "namespace", "name": NAMESPACE,
            "description": "The tools of this agent.", "tools": tools.take()}]);
    }
    for item in body["input"].as_array_mut().into_iter().flatten() {
        if item["type"] == "function_call" && item["namespace"].is_null() {
            item["namespace"] = NAMESPACE.into();
        }
    }
}
