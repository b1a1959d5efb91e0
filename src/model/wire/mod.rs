//! Models behind HTTP. Each protocol writes a request and reads its own events; the rest is shared.

mod anthropic;
mod chat;
mod complaint;
mod fault;
mod reset;
mod responses;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::provider::Provider;
use super::{Model, ModelError, Progress, Reply, Request, tokens_in};
use crate::config::Protocol;
use crate::types::message::{Answer, Image, Native, ToolCall, Usage};

/// No real answer comes near this; a server that passes it is not going to stop.
const LARGEST_ANSWER: usize = 128 << 20;

/// Stands for an empty turn, which providers refuse to be sent.
const NO_REPLY: &str = "(no reply)";

pub struct Remote {
    provider: Arc<Provider>,
    id: String,
    /// `provider/id`.
    name: String,
}

/// Reads one protocol's stream of events.
trait Decoder: Default {
    /// Takes one event, and gives any visible text in it to `text`.
    fn read(&mut self, event: Value, text: &dyn Fn(&str));
    /// The counts that the provider has stated so far.
    fn usage(&self) -> Usage {
        Usage::default()
    }
    /// The stream's last event has come.
    fn is_done(&self) -> bool;
    /// The reply, and its parts in the provider's form if they must be sent back so.
    /// `None` if the stream ended before the answer did.
    fn finish(self) -> Option<(Reply, Vec<Value>)>;
}

#[async_trait::async_trait]
impl Model for Remote {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        match self.provider.protocol {
            Protocol::Anthropic => {
                self.exchange::<anthropic::Stream>("messages", anthropic::body, request).await
            }
            Protocol::Chat => {
                self.exchange::<chat::Stream>("chat/completions", chat::body, request).await
            }
            Protocol::Responses => {
                self.exchange::<responses::Stream>("responses", responses::body, request).await
            }
        }
    }
}

impl Remote {
    pub fn new(provider: Arc<Provider>, id: &str) -> Self {
        Self { name: format!("{}/{id}", provider.name), id: id.to_owned(), provider }
    }

    async fn exchange<D: Decoder>(
        &self,
        path: &str,
        body: fn(&Self, &Request) -> Value,
        request: Request<'_>,
    ) -> Result<Reply, ModelError> {
        let post = self.provider.request(reqwest::Method::POST, path, self.provider.key.as_deref());
        let post = post.map_err(ModelError::Fatal)?.json(&body(self, &request));
        let response = post.send().await.map_err(|error| self.transport_fault(&error))?;
        if !response.status().is_success() {
            return Err(self.http_fault(response).await);
        }
        self.expect_stream(&response)?;

        let headers = response.headers().clone();
        let mut received = 0;
        let bytes = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| self.transport_fault(&error))?;
            received += chunk.len();
            let endless = || ModelError::Fatal(format!("{} sent an answer without end", self.name));
            if received > LARGEST_ANSWER { Err(endless()) } else { Ok(chunk) }
        });
        let mut events = std::pin::pin!(sse_stream::SseByteStream::new(bytes));
        let mut decoder = D::default();
        let mut written = 0;
        while !decoder.is_done()
            && let Some(event) = events.next().await
        {
            let data = event.map_err(|error| self.stream_fault(&error))?.data.unwrap_or_default();
            let event = match data.trim() {
                "" => continue,
                "[DONE]" => break,
                data => self.parse_event(data, &headers)?,
            };
            written +=
                bytes_written(&event["delta"]) + bytes_written(&event["choices"][0]["delta"]);
            decoder.read(event, &|text| (request.progress)(Progress::Text(text)));
            let stated = decoder.usage();
            let output_tokens = stated.output_tokens.max(tokens_in(written));
            (request.progress)(Progress::Used(Usage { output_tokens, ..stated }));
        }
        // Only a connection whose body was read to its end is used again.
        let _ = tokio::time::timeout(Duration::from_millis(200), events.next()).await;

        let cut =
            || ModelError::Passing(format!("{}'s stream ended before its answer did", self.name));
        let (mut reply, parts) = decoder.finish().ok_or_else(cut)?;
        reply.answer.native =
            (!parts.is_empty()).then(|| Native { model: self.name.clone(), parts });
        Ok(reply)
    }

    /// The parts of `answer` as this very model wrote them, if they were kept.
    fn own_parts<'a>(&self, answer: &'a Answer) -> Option<&'a [Value]> {
        answer
            .native
            .as_ref()
            .filter(|native| native.model == self.name)
            .map(|native| &*native.parts)
    }
}

/// How much text, thinking and arguments a piece of an answer holds, in any protocol.
fn bytes_written(delta: &Value) -> usize {
    let is_label = |key: &str| matches!(key, "type" | "role" | "id" | "signature" | "data");
    match delta {
        Value::String(text) => text.len(),
        Value::Array(pieces) => pieces.iter().map(bytes_written).sum(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !is_label(key)).map(|(_, it)| bytes_written(it)).sum()
        }
        _ => 0,
    }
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
    let text = if text.trim().is_empty() { "{}" } else { text };
    serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| text.into())
}

/// A call's arguments as an object, since servers refuse a history with any other.
fn arguments(call: &ToolCall) -> Value {
    if call.input.is_object() { call.input.clone() } else { Value::Object(Default::default()) }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// What the provider's support knows a request by.
fn request_id(headers: &HeaderMap) -> Option<&str> {
    let names = ["request-id", "x-request-id", "x-amzn-requestid", "apim-request-id"];
    names.into_iter().find_map(|name| header(headers, name))
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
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
