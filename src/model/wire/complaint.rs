//! An error as a provider words it, and the kind of trouble that the words mean.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::reset::{self, Period};
use super::{header, request_id};
use crate::util::json::string;
use crate::util::text::one_line;

/// A provider that asks for a longer pause has reached a usage limit, whatever it calls it.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(600);

const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "input is too long",
    "context_length_exceeded",
    "exceed_context_size",
    "available context size",
    "maximum context length",
    "maximum prompt length",
    "greater than the context length",
    "loaded with context length",
    "exceeds the context length",
    "exceeded model token limit",
    "exceed context limit",
    "context window",
    "exceeds the maximum number of tokens",
    "request_too_large",
];
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_error",
    "credit balance is too low",
    "insufficient balance",
    "insufficient credits",
];
const MONTHLY_LIMIT: &[&str] = &[
    "enforced_spend_limit_reached",
    "specified api usage limits",
    "organization_usage_limit_exceeded",
    "_spend_limit_exceeded",
];
const KEY_LIMIT: &[&str] = &["key limit exceeded"];
const USAGE_LIMIT: &[&str] = &["usage_limit_reached", "usage_limit_exceeded", "usage limit"];
const WRONG_KEY: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "api key not valid",
    "incorrect api key",
    "valid api key",
    "api key expired",
    "authentication_error",
    "authentication failed",
    "key has been disabled",
    "key has been revoked",
    "key was reported as leaked",
    "organization has been disabled",
    "account_deactivated",
    "token has expired",
    "token included in the request",
];

pub enum Kind {
    /// The provider's safety checks stopped the request, and forbid another try.
    Policy,
    Limit(Option<Timestamp>),
    NoCredit,
    RateLimit,
    Overflow,
    WrongKey,
    Forbidden,
    NoSuchModel,
    /// Another try may well succeed.
    Passing,
    Refused,
}

pub struct Complaint {
    pub status: u16,
    pub pause: Option<Duration>,
    pub forbids_retry: bool,
    /// The provider's own sentence.
    pub message: String,
    /// The whole error in lower case, to look for signs in.
    whole: String,
    resets_at: Option<Timestamp>,
    request_id: Option<String>,
    at: Timestamp,
}

impl Complaint {
    /// `body` is that of a response, or an event of a stream.
    pub fn new(status: u16, headers: &HeaderMap, body: &Value, at: Timestamp) -> Self {
        // Gemini wraps its error in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let id = request_id(headers).or(body["request_id"].as_str());
        Self {
            status,
            pause: reset::pause(headers, error, at),
            forbids_retry: header(headers, "x-should-retry") == Some("false"),
            message: message(error),
            whole: without_echoes(error).to_string().to_lowercase(),
            resets_at: reset::stated(headers, error, at),
            request_id: id.map(|id| one_line(id, 100)),
            at,
        }
    }

    /// All that it says, in lower case.
    pub fn words(&self) -> &str {
        &self.whole
    }

    pub fn has(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.whole.contains(sign))
    }

    pub fn kind(&self) -> Kind {
        if self.has(&["misalignment_policy_violation"]) {
            return Kind::Policy;
        }
        if let Some(limit) = self.limit() {
            return limit;
        }
        match self.status {
            402 => Kind::NoCredit,
            _ if self.has(NO_CREDIT) => Kind::NoCredit,
            429 => Kind::RateLimit,
            413 => Kind::Overflow,
            // Local servers and gateways report this with any status.
            _ if self.has(OVERFLOW) => Kind::Overflow,
            401 => Kind::WrongKey,
            400 | 403 if self.has(WRONG_KEY) => Kind::WrongKey,
            403 => Kind::Forbidden,
            404 => Kind::NoSuchModel,
            400 if self.has(&["model_not_found", "model not found"]) => Kind::NoSuchModel,
            // Groq checks the model's call itself, and the next one may be right.
            _ if self.has(&["tool_use_failed"]) => Kind::Passing,
            _ if self.has(&["requires --jinja"]) => Kind::Refused,
            501 => Kind::Refused,
            408 | 409 | 500.. => Kind::Passing,
            _ => Kind::Refused,
        }
    }

    fn limit(&self) -> Option<Kind> {
        let after_pause = self.pause.and_then(|pause| self.at.checked_add(pause).ok());
        let next = |period: Period| self.resets_at.or(period.next_start(self.at));
        let is_long = self.pause.is_some_and(|pause| pause > LONGEST_RATE_LIMIT);
        let resets_at = if self.has(MONTHLY_LIMIT) {
            next(Period::Month)
        } else if self.has(KEY_LIMIT) {
            match Period::named(&self.whole) {
                Some(period) => next(period),
                None => return Some(Kind::NoCredit),
            }
        } else if self.status == 429 && self.has(&["quotaid"]) && self.has(&["perday"]) {
            // Its `retryDelay` is a few seconds all the same.
            next(Period::PacificDay)
        } else if self.status == 429 && self.has(&["-per-day"]) {
            next(Period::Day)
        } else if self.has(USAGE_LIMIT) || (is_long && matches!(self.status, 429 | 500..)) {
            self.resets_at.or(after_pause)
        } else {
            return None;
        };
        Some(Kind::Limit(resets_at))
    }
}

/// `error` less what it quotes of the request or of the model's words, which is no sign of anything.
fn without_echoes(error: &Value) -> Value {
    match error {
        Value::Array(items) => items.iter().map(without_echoes).collect(),
        Value::Object(fields) => {
            let own = fields
                .iter()
                .filter(|(key, _)| !["failed_generation", "input"].contains(&key.as_str()));
            own.map(|(key, value)| (key, without_echoes(value))).collect()
        }
        other => other.clone(),
    }
}

fn message(error: &Value) -> String {
    let places = [error, &error["message"], &error["error"], &error["detail"]];
    let Some(said) = places.into_iter().map(string).find(|said| !said.trim().is_empty()) else {
        return one_line(&without_echoes(error).to_string(), 400);
    };
    // OpenRouter says little itself, and passes on the words of the provider behind it.
    match &error["metadata"]["raw"] {
        Value::Null => one_line(said, 400),
        Value::String(raw) => one_line(&format!("{said}: {raw}"), 600),
        raw => one_line(&format!("{said}: {raw}"), 600),
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}: {}", self.status, self.message)?;
        if let Some(id) = &self.request_id {
            write!(f, "; request {id}")?;
        }
        write!(f, ")")
    }
}

#[cfg(test)]
mod tests;
