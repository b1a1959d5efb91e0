//! What a failed exchange means: worth retrying or not, and what the user can do about it.

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Remote;
use super::complaint::{Complaint, Kind};
use crate::model::ModelError;
use crate::util::http::root_cause;
use crate::util::text::one_line;

impl Remote {
    pub(super) fn transport_fault(&self, error: &reqwest::Error) -> ModelError {
        let (provider, cause) = (&self.provider, root_cause(error));
        if error.is_builder() {
            ModelError::Fatal(format!("{}'s key or address is malformed: {cause}", provider.name))
        } else if error.is_connect() {
            ModelError::Unreachable(format!(
                "cannot reach {} at {}: {cause}. Check that address, and that the server is running",
                provider.name, provider.base_url
            ))
        } else if error.is_timeout() {
            let silence = humantime::format_duration(provider.stall_timeout);
            ModelError::Passing(format!("{} was silent for {silence} (stall_timeout)", self.name))
        } else {
            ModelError::Passing(format!("the connection to {} broke: {cause}", self.name))
        }
    }

    pub(super) fn stream_fault(&self, error: &sse_stream::Error) -> ModelError {
        let ours = match error {
            sse_stream::Error::Body(cause) => cause.downcast_ref::<ModelError>().cloned(),
            _ => None,
        };
        ours.unwrap_or_else(|| {
            ModelError::Passing(format!("{} sent a broken stream: {error}", self.name))
        })
    }

    pub(super) fn expect_stream(&self, response: &reqwest::Response) -> Result<(), ModelError> {
        let kind = response.headers().get("content-type").and_then(|kind| kind.to_str().ok());
        match kind.filter(|kind| kind.contains("html") || kind.contains("application/json")) {
            None => Ok(()),
            Some(kind) => Err(ModelError::Fatal(format!(
                "{} answered with {kind} and not a stream of events. Check the provider's address and protocol",
                self.provider.base_url
            ))),
        }
    }

    pub(super) async fn http_fault(&self, mut response: reqwest::Response) -> ModelError {
        let mut body = Vec::new();
        while body.len() < 64 << 10
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        let body = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
        let status = response.status().as_u16();
        self.explain(&Complaint::new(status, response.headers(), &body, Timestamp::now()))
    }

    /// One event of the stream, unless it reports an error.
    pub(super) fn parse_event(&self, data: &str, headers: &HeaderMap) -> Result<Value, ModelError> {
        let event: Value = serde_json::from_str(data).map_err(|_| {
            ModelError::Passing(format!(
                "{} sent an event that is not JSON: {}",
                self.name,
                one_line(data, 80)
            ))
        })?;
        let own = (event["type"] == "error").then_some(&event);
        let nested = [&event["error"], &event["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null());
        let Some(error) = nested.or(own) else { return Ok(event) };
        let kind = format!("{} {}", error["type"], error["code"]);
        let status = match error["code"].as_u64().and_then(|code| code.try_into().ok()) {
            Some(status) => status,
            None if kind.contains("rate_limit") || kind.contains("slow_down") => 429,
            None if kind.contains("invalid") || kind.contains("context_length") => 400,
            None if kind.contains("overloaded") => 529,
            None => 500,
        };
        Err(self.explain(&Complaint::new(status, headers, error, Timestamp::now())))
    }

    fn explain(&self, said: &Complaint) -> ModelError {
        let name = &self.name;
        let provider = &self.provider.name;
        match said.kind() {
            Kind::Policy => {
                ModelError::Fatal(format!("{provider}'s safety checks stopped {name} {said}"))
            }
            Kind::Limit(resets_at) => ModelError::LimitReached {
                message: format!("{name} has reached a usage limit {said}"),
                resets_at: resets_at.and_then(|time| time.try_into().ok()),
            },
            Kind::NoCredit => ModelError::NoCredit(format!(
                "the {provider} account has no credit left {said}. Add some, or choose another model"
            )),
            Kind::Overflow => {
                ModelError::Overflow(format!("the request does not fit {name}'s context {said}"))
            }
            Kind::WrongKey => ModelError::KeyRefused(format!(
                "{provider} did not accept the key {said}. Check {}, or run `deputize login {provider}`",
                self.provider.key_variable.as_deref().unwrap_or("api_key_env in config.toml")
            )),
            Kind::Forbidden => ModelError::Fatal(format!(
                "{provider} forbids the request {said}. Check the key, and that it may use `{}`",
                self.id
            )),
            Kind::NoSuchModel => ModelError::Fatal(format!(
                "{provider} has no model `{}` at {} {said}. Check the model's name, and that address: most end in /v1, but Anthropic's does not",
                self.id, self.provider.base_url
            )),
            Kind::RateLimit | Kind::Passing if said.forbids_retry => {
                ModelError::Fatal(format!("{name} failed {said}"))
            }
            Kind::RateLimit => {
                ModelError::RateLimited(format!("{name} is rate-limited {said}"), said.pause)
            }
            Kind::Passing if said.pause.is_some() => {
                ModelError::RateLimited(format!("{name} is busy {said}"), said.pause)
            }
            Kind::Passing => ModelError::Passing(format!("{name} failed {said}")),
            Kind::Refused => ModelError::Fatal(format!("{name} refused the request {said}")),
        }
    }
}
