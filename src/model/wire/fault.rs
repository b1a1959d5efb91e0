//! What a failed exchange means: worth retrying or not, and what the user can do about it.

use std::time::Duration;

use serde_json::Value;

use super::{Remote, string};
use crate::model::ModelError;
use crate::util::http::root_cause;
use crate::util::text::one_line;

const OVERFLOW_SIGNS: [&str; 8] = [
    "prompt is too long",
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "exceed context limit",
    "context window",
    "exceeds the maximum number of tokens",
    "request_too_large",
];
const NO_CREDIT_SIGNS: [&str; 4] = [
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "credit_balance_exhausted",
    "billing_error",
];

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
        let header = |name| response.headers().get(name)?.to_str().ok();
        let seconds = |name, scale| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * scale).ok()
        };
        let date = || {
            let then = jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?.timestamp();
            then.duration_since(jiff::Timestamp::now()).try_into().ok()
        };
        let pause = seconds("retry-after-ms", 0.001).or(seconds("retry-after", 1.0)).or_else(date);
        let forbids_retry = header("x-should-retry") == Some("false");

        let mut body = Vec::new();
        while body.len() < 64 << 10
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        let body = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
        // Gemini wraps its error in a list.
        let body: &Value = body.get(0).unwrap_or(&body);
        match self.classify(response.status().as_u16(), body.get("error").unwrap_or(body), pause) {
            ModelError::Passing(text) | ModelError::RateLimited(text, _) if forbids_retry => {
                ModelError::Fatal(text)
            }
            fault => fault,
        }
    }

    /// One event of the stream, unless it reports an error.
    pub(super) fn parse_event(&self, data: &str) -> Result<Value, ModelError> {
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
        Err(self.classify(status, error, None))
    }

    fn classify(&self, status: u16, error: &Value, pause: Option<Duration>) -> ModelError {
        let (provider, whole) = (&self.provider, error.to_string().to_lowercase());
        let has = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
        let message = one_line(error.as_str().unwrap_or(string(&error["message"])), 400);
        let said = format!(
            "({status}: {})",
            if message.is_empty() { one_line(&whole, 200) } else { message }
        );
        let name = &self.name;
        match status {
            _ if status == 402 || has(&NO_CREDIT_SIGNS) => ModelError::Fatal(format!(
                "the {} account has no credit left {said}. Add some, or choose another model",
                provider.name
            )),
            429 => ModelError::RateLimited(format!("{name} is rate-limited {said}"), pause),
            400..500 if status == 413 || has(&OVERFLOW_SIGNS) => {
                ModelError::Overflow(format!("the request does not fit {name}'s context {said}"))
            }
            401 | 403 => ModelError::Fatal(format!(
                "{} did not accept the key {said}. Check {}, or run `deputize login {0}`",
                provider.name,
                provider.key_variable.as_deref().unwrap_or("api_key_env in config.toml")
            )),
            404 => ModelError::Fatal(format!(
                "{} has no model `{}` at {} {said}. Check the model's name, and that address: most end in /v1, but Anthropic's does not",
                provider.name, self.id, provider.base_url
            )),
            408 | 409 | 500.. if pause.is_some() => {
                ModelError::RateLimited(format!("{name} is busy {said}"), pause)
            }
            408 | 409 | 500.. => ModelError::Passing(format!("{name} failed {said}")),
            _ => ModelError::Fatal(format!("{name} refused the request {said}")),
        }
    }
}
