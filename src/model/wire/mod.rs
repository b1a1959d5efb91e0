//! Models behind HTTP. Each protocol writes a request and reads its own events; the rest is shared.
//!
//! `exchange` makes a `draft` of a request and sends it. A refusal is parsed as a `complaint`, for
//! which `diagnosis` picks a `remedy` to try; if there is none, `fault` words the error.

mod anthropic;
mod chat;
mod complaint;
mod diagnosis;
mod draft;
mod exchange;
mod fault;
pub mod markup;
mod ollama;
mod prefix;
mod remedy;
mod reset;
mod responses;
mod stream;

use std::sync::{Arc, Once};

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::exchange::Lesson;
use self::prefix::Prefixes;
use super::catalog::Catalog;
use super::facts::Facts;
use super::provider::Provider;
use crate::config::Protocol;
use crate::types::message::{Answer, ToolCall};

/// Stands for an empty turn, which providers refuse to be sent.
const NO_REPLY: &str = "(no reply)";

pub struct Remote {
    provider: Arc<Provider>,
    id: String,
    /// `provider/id`.
    name: String,
    protocol: Protocol,
    facts: Facts,
    catalog: Arc<Catalog>,
    /// The catalogue is refreshed after the first answer has begun.
    refreshed: Once,
    /// Ollama has been asked about the model.
    studied: OnceCell<()>,
    /// The changes that its requests have turned out to need.
    lessons: Mutex<Vec<Lesson>>,
    prefixes: Prefixes,
}

impl Remote {
    pub fn new(provider: Arc<Provider>, id: &str, facts: Facts, catalog: Arc<Catalog>) -> Self {
        Self {
            name: format!("{}/{id}", provider.name),
            id: id.to_owned(),
            protocol: provider.protocol_for(id),
            provider,
            facts,
            catalog,
            refreshed: Once::new(),
            studied: OnceCell::new(),
            lessons: Mutex::default(),
            prefixes: Prefixes::default(),
        }
    }
}

/// The parts of `answer` as the model wrote them, if they were kept.
fn own_parts(answer: &Answer) -> Option<&[Value]> {
    answer.native.as_ref().map(|native| &*native.parts)
}

/// The text to send back for a turn: never blank, unless it has calls.
fn spoken(answer: &Answer) -> Option<&str> {
    match answer.text.trim() {
        "" => answer.calls.is_empty().then_some(NO_REPLY),
        _ => Some(&answer.text),
    }
}

/// Arguments that are no JSON object stay as text, for the gate to refuse with a reason.
fn parse_arguments(text: &str) -> Value {
    let text = if matches!(text.trim(), "" | "null") { "{}" } else { text };
    serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| text.into())
}

/// A call's arguments as an object, since servers refuse a history with any other.
fn arguments(call: &ToolCall) -> Value {
    if call.input.is_object() { call.input.clone() } else { Value::Object(Default::default()) }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// What the provider's support knows a request by.
fn request_id(headers: &HeaderMap) -> Option<&str> {
    let names = ["request-id", "x-request-id", "x-amzn-requestid", "apim-request-id"];
    names.into_iter().find_map(|name| header(headers, name))
}

/// Adds `more` to the string at `key` of an object.
fn extend(object: &mut Value, key: &str, more: &str) {
    match object.as_object_mut().map(|object| object.entry(key).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(more),
        Some(other) => *other = more.into(),
        None => {}
    }
}

/// A JSON object that takes its values; `json!` would copy them.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
