//! Reading an answer from a stream of events, in any protocol.

use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;

use super::fault::Failure;
use super::markup::{self, Visible};
use super::{Remote, request_id};
use crate::model::{ModelError, Progress, Reply, Request, Stop, tokens_in};
use crate::types::message::{Native, Usage};
use crate::util::text::one_line;

/// No real answer comes near this; a server that passes it is not going to stop.
const LARGEST_ANSWER: usize = 128 << 20;

/// Reads one protocol's events.
pub trait Decoder: Default {
    /// Its events are lines of JSON, and not server-sent events.
    const IS_JSON_LINES: bool = false;

    /// Takes one event, and gives any visible text in it to `text`.
    fn read(&mut self, event: Value, text: &mut dyn FnMut(&str));
    /// Takes `[DONE]`.
    fn close(&mut self) {}
    /// The counts that the provider has stated so far.
    fn usage(&self) -> Usage {
        Usage::default()
    }
    /// The stream's last event has come.
    fn is_done(&self) -> bool;
    /// The reply, and its parts in the provider's form if they must be sent back so.
    fn finish(self) -> Result<(Reply, Vec<Value>), Unfinished>;
}

/// Why a stream holds no answer.
pub enum Unfinished {
    Cut,
    /// The provider ended it for this reason, which is a failure or is unknown.
    Reason(String),
}

impl Remote {
    pub(super) async fn read_stream<D: Decoder>(
        &self,
        response: reqwest::Response,
        request: &Request<'_>,
    ) -> Result<Reply, Failure> {
        let headers = response.headers().clone();
        let mut received = 0;
        let bytes = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| self.transport_fault(&error))?;
            let is_first = received == 0;
            received += chunk.len();
            if received > LARGEST_ANSWER {
                return Err(ModelError::Fatal(format!("{} sent an answer without end", self.name)));
            }
            Ok(if D::IS_JSON_LINES { as_events(&chunk, is_first).into() } else { chunk })
        });
        // Not every server ends its last event with a blank line.
        let bytes = bytes.chain(futures::stream::iter([Ok("\n\n".into())]));
        let mut events = std::pin::pin!(sse_stream::SseByteStream::new(bytes));
        let mut decoder = D::default();
        let mut visible = Visible::default();
        let mut written = 0;
        // If the answer breaks off, an event that we do not know may say why.
        let mut last_words = String::new();
        while !decoder.is_done()
            && let Some(event) = events.next().await
        {
            let event = event.map_err(|error| self.stream_fault(&error))?;
            let data = event.data.unwrap_or_default();
            let parsed = match data.trim() {
                "" => continue,
                "[DONE]" => {
                    decoder.close();
                    break;
                }
                data => self.parse_event(event.event.as_deref(), data, &headers),
            };
            let event = match parsed {
                // What has begun to answer was not refused, and no change to it would help.
                Err(Failure::Complaint(said)) if written > 0 => {
                    return Err(self.explain(&said).into());
                }
                other => other?,
            };
            let deltas = [&event["delta"], &event["choices"][0]["delta"]];
            let mut more: usize = deltas.into_iter().map(bytes_written).sum();
            if D::IS_JSON_LINES {
                more += bytes_written(&event["message"]);
            }
            written += more;
            last_words = if more == 0 { data } else { String::new() };
            let show = |text: &str| (request.progress)(Progress::Text(text));
            decoder.read(event, &mut |text| visible.push(text, show));
            let stated = decoder.usage();
            let output_tokens = stated.output_tokens.max(tokens_in(written));
            (request.progress)(Progress::Used(Usage { output_tokens, ..stated }));
        }
        // Only a connection whose body was read to its end is used again.
        let _ = tokio::time::timeout(Duration::from_millis(200), events.next()).await;

        let id = request_id(&headers).map(|id| one_line(id, 100));
        let (mut reply, parts) =
            decoder.finish().map_err(|why| self.unfinished(why, &last_words, id.as_deref()))?;
        self.tidy(&mut reply, parts, request);
        tracing::debug!(
            model = self.name,
            request_id = id,
            stop = ?reply.stop,
            calls = reply.answer.calls.len(),
            usage = ?reply.usage,
            "answer"
        );
        Ok(reply)
    }

    fn tidy(&self, reply: &mut Reply, mut parts: Vec<Value>, request: &Request) {
        let answer = &mut reply.answer;
        let had_thinking = markup::strip_thinking(&mut answer.text);
        let had_calls = reply.stop == Stop::Finished && markup::take_calls(answer, request.tools);
        // Typed parts hold the text as it was.
        if (had_thinking || had_calls) && parts.iter().any(|part| part.get("type").is_some()) {
            parts.clear();
        }
        if !parts.is_empty() {
            answer.native = Some(Native { model: self.name.clone(), parts });
        }
    }

    fn unfinished(&self, why: Unfinished, last_words: &str, id: Option<&str>) -> ModelError {
        let name = &self.name;
        let mut text = match why {
            Unfinished::Reason(reason) => {
                format!("{name} broke off its answer with `{}`", one_line(&reason, 200))
            }
            Unfinished::Cut if last_words.is_empty() => {
                format!("{name}'s stream ended before its answer did")
            }
            Unfinished::Cut => format!(
                "{name}'s stream ended before its answer did, with {}",
                one_line(last_words, 300)
            ),
        };
        if let Some(id) = id {
            text.push_str(&format!(" (request {id})"));
        }
        ModelError::Passing(text)
    }
}

/// A piece of a stream of lines, framed so that each line is a server-sent event.
fn as_events(chunk: &[u8], is_first: bool) -> Vec<u8> {
    let start: &[u8] = if is_first { b"data: " } else { b"" };
    let lines: Vec<&[u8]> = chunk.split(|byte| *byte == b'\n').collect();
    [start, &lines.join(&b"\n\ndata: "[..])].concat()
}

/// How much text, thinking and arguments a piece of an answer holds.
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
