//! What a failed exchange means: worth retrying or not, and what the user can do about it.

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Remote;
use super::complaint::{Complaint, Kind};
use super::reset::Period;
use crate::config::Protocol;
use crate::model::ModelError;
use crate::model::plan::USAGE_PAGE;
use crate::util::http::root_cause;
use crate::util::text::one_line;

/// Why one try gave no reply.
pub enum Failure {
    /// The provider said why, and a changed request may do better.
    Complaint(Box<Complaint>),
    Error(ModelError),
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::Error(error)
    }
}

impl Failure {
    fn complaint(status: u16, headers: &HeaderMap, body: &Value) -> Self {
        Self::Complaint(Box::new(Complaint::new(status, headers, body, Timestamp::now())))
    }
}

impl Remote {
    pub(super) fn transport_fault(&self, error: &reqwest::Error) -> ModelError {
        let provider = &self.provider;
        let cause = root_cause(error);
        if error.is_builder() {
            ModelError::Fatal(format!("{}'s key or address is malformed: {cause}", provider.name))
        } else if error.is_connect() && cause.contains("certificate") {
            ModelError::Fatal(format!(
                "cannot trust {} at {}: {cause}. If your company signs its traffic, name its \
                 certificate in NODE_EXTRA_CA_CERTS, or in the provider's `ca_file`",
                provider.name,
                provider.address()
            ))
        } else if error.is_connect() {
            ModelError::Unreachable(format!(
                "cannot reach {} at {}: {cause}. Check that address, and that the server is running",
                provider.name,
                provider.address()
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

    /// `response` if it begins an answer, or else what it says.
    pub(super) async fn expect_stream(
        &self,
        mut response: reqwest::Response,
        protocol: Protocol,
    ) -> Result<reqwest::Response, Failure> {
        let status = response.status();
        let kind = super::header(response.headers(), "content-type").unwrap_or_default().to_owned();
        let is_json = kind.contains("application/json") && protocol != Protocol::Ollama;
        if status.is_success() && !is_json && !kind.contains("html") {
            return Ok(response);
        }
        let mut body = Vec::new();
        while body.len() < 64 << 10
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        let body = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
        if !status.is_success() {
            return Err(Failure::complaint(status.as_u16(), response.headers(), &body));
        }
        if let Some(error) = error_in(&body) {
            return Err(Failure::complaint(status_of(error), response.headers(), error));
        }
        Err(Failure::Error(ModelError::Fatal(format!(
            "{} answered with {kind} and not a stream of events. Check the provider's address and protocol",
            self.provider.address()
        ))))
    }

    /// One event of the stream, unless it reports an error.
    pub(super) fn parse_event(
        &self,
        label: Option<&str>,
        data: &str,
        headers: &HeaderMap,
    ) -> Result<Value, Failure> {
        let event: Value = serde_json::from_str(data).map_err(|_| {
            let data = one_line(data, 200);
            ModelError::Passing(format!("{} sent an event that is not JSON: {data}", self.name))
        })?;
        let labelled = (label == Some("error")).then_some(&event);
        match error_in(&event).or(labelled) {
            Some(error) => Err(Failure::complaint(status_of(error), headers, error)),
            None => Ok(event),
        }
    }

    /// OpenRouter words a key's cap as it does spent credit, but a cap may reset.
    pub(super) async fn key_limit(&self, said: &str) -> Option<ModelError> {
        if self.provider.name != "openrouter" {
            return None;
        }
        let key = &self.provider.look_up("key", None).await?["data"];
        if key["limit_remaining"].as_f64()? > 0.0 {
            return None;
        }
        let period = Period::named(key["limit_reset"].as_str()?)?;
        let said = &said[said.find('(')?..=said.rfind(')')?];
        Some(ModelError::LimitReached {
            message: format!("the openrouter key has reached its own limit {said}"),
            resets_at: period.next_start(Timestamp::now()).and_then(|time| time.try_into().ok()),
        })
    }

    pub(super) fn explain(&self, said: &Complaint) -> ModelError {
        let name = &self.name;
        let provider = &self.provider.name;
        let is_plan = self.provider.plan.is_some();
        match said.kind() {
            Kind::Limit(resets_at) if is_plan => ModelError::LimitReached {
                message: format!(
                    "your ChatGPT plan has reached a usage limit. Manage usage: {USAGE_PAGE} {said}"
                ),
                resets_at: resets_at.and_then(|time| time.try_into().ok()),
            },
            Kind::WrongKey if is_plan => ModelError::KeyRefused(format!(
                "{provider} did not accept your sign-in {said}; run `deputize login {provider}`"
            )),
            Kind::Forbidden if is_plan => ModelError::Fatal(format!(
                "your ChatGPT plan may not be used for {name} {said}. It needs Plus or Pro"
            )),
            Kind::Policy => {
                ModelError::Fatal(format!("{provider}'s safety checks stopped {name} {said}"))
            }
            Kind::Limit(resets_at) => ModelError::LimitReached {
                message: match said.status {
                    500.. => format!("{name} will be unavailable for a while {said}"),
                    _ => format!("{name} has reached a usage limit {said}"),
                },
                resets_at: resets_at.and_then(|time| time.try_into().ok()),
            },
            Kind::NoCredit => ModelError::NoCredit(format!(
                "the {provider} account has no credit left {said}. Add some, or choose another model"
            )),
            Kind::Overflow => {
                ModelError::Overflow(format!("the request does not fit {name}'s context {said}"))
            }
            Kind::WrongKey if self.provider.key_command.is_some() => {
                ModelError::KeyRefused(format!(
                    "{provider} did not accept the key {said}. Check what its key command prints"
                ))
            }
            Kind::WrongKey => ModelError::KeyRefused(format!(
                "{provider} did not accept the key {said}. Check {}, or run `deputize login {provider}`",
                self.provider.key_variable.as_deref().unwrap_or("api_key_env in config.toml")
            )),
            Kind::Forbidden => ModelError::Fatal(format!(
                "{provider} forbids the request {said}. Check the key, and that it may use `{}`",
                self.id
            )),
            Kind::NoSuchModel if self.protocol == Protocol::Ollama => ModelError::Fatal(format!(
                "{provider} has no model `{0}` at {1} {said}. Run `ollama pull {0}`; if that \
                 address is not Ollama's own, set `protocol = \"chat\"`",
                self.id,
                self.provider.address()
            )),
            Kind::NoSuchModel => ModelError::Fatal(format!(
                "{provider} has no model `{}` at {} {said}. Check the model's name, and that address: most end in /v1, but Anthropic's does not",
                self.id,
                self.provider.address()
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

fn error_in(event: &Value) -> Option<&Value> {
    let places = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
    let nested = places.into_iter().find(|error| !error.is_null());
    nested.or((event["type"] == "error").then_some(event))
}

/// The status that an error would have had, had it come before the stream began.
fn status_of(error: &Value) -> u16 {
    let stated = [&error["code"], &error["status_code"]].into_iter().find_map(Value::as_u64);
    let kind = format!("{} {}", error["type"], error["code"]);
    match stated {
        Some(status @ 400..600) => status as u16,
        _ if kind.contains("rate_limit") || kind.contains("slow_down") => 429,
        _ if kind.contains("invalid") || kind.contains("context_length") => 400,
        _ if kind.contains("overloaded") => 529,
        _ => 500,
    }
}
