//! OpenAI's Chat Completions, as it and the servers that imitate it speak it.

use serde_json::{Value, json};

use super::stream::{Decoder, Unfinished};
use super::{Remote, arguments, extend, object, own_parts, parse_arguments, spoken};
use crate::model::{Reply, Request, Stop};
use crate::types::message::{Answer, Image, Message, ToolCall, Usage};
use crate::util::json::{count, list, string};

pub fn body(remote: &Remote, request: &Request) -> Value {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    // Some chat templates insist that roles alternate, and no tool message may hold a picture,
    // so all that the user's side adds between two answers goes into one message.
    let mut texts: Vec<&str> = Vec::new();
    let mut images: Vec<&Image> = Vec::new();
    for message in request.messages {
        match &**message {
            Message::User(prompt) => {
                texts.push(&prompt.text);
                images.extend(&prompt.images);
            }
            Message::Result(result) => {
                messages.push(
                    json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text}),
                );
                images.extend(&result.images);
            }
            Message::Assistant(answer) => {
                messages.extend(user(std::mem::take(&mut texts), std::mem::take(&mut images)));
                messages.push(assistant(remote, answer));
            }
        }
    }
    messages.extend(user(texts, images));

    // OpenAI's newer models refuse the old name, and Ollama ignores the new one.
    let is_openai = remote.id.starts_with("gpt-") && !remote.id.starts_with("gpt-oss")
        || remote.provider.base_url.contains("api.openai.com");
    let caches_on_request = remote.name.starts_with("openrouter/anthropic/");
    object([
        ("model", remote.id.as_str().into()),
        (
            if is_openai { "max_completion_tokens" } else { "max_tokens" },
            request.max_output_tokens.into(),
        ),
        ("stream", true.into()),
        ("stream_options", json!({"include_usage": true})),
        ("reasoning_effort", json!(request.effort)),
        ("cache_control", caches_on_request.then(|| json!({"type": "ephemeral"})).into()),
        ("tools", tools(request)),
        ("messages", messages.into()),
    ])
}

/// Null if there are none.
pub fn tools(request: &Request) -> Value {
    let tools = request.tools.iter().map(|tool| {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        object([("type", "function".into()), ("function", function)])
    });
    (!request.tools.is_empty()).then(|| tools.collect::<Value>()).into()
}

fn user(texts: Vec<&str>, images: Vec<&Image>) -> Option<Value> {
    let text = (!texts.is_empty()).then(|| texts.join("\n\n"));
    let content = if images.is_empty() {
        text?.into()
    } else {
        let images = images
            .iter()
            .map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        text.map(|text| json!({"type": "text", "text": text})).into_iter().chain(images).collect()
    };
    Some(object([("role", "user".into()), ("content", content)]))
}

/// Kept parts are the message's extra fields, and then each call's.
fn assistant(remote: &Remote, answer: &Answer) -> Value {
    let parts = own_parts(answer).unwrap_or_default();
    let provider = &remote.provider;
    let is_gemini = provider.name == "gemini" || provider.base_url.contains(".googleapis.com");
    let with_extras = |mut base: Value, index: usize| {
        for (key, value) in parts.get(index).and_then(Value::as_object).into_iter().flatten() {
            base[key] = value.clone();
        }
        base
    };
    let call = |(index, call): (usize, &ToolCall)| {
        let function = json!({"name": call.name, "arguments": arguments(call).to_string()});
        let mut call = json!({"id": call.id, "type": "function", "function": function});
        // Gemini refuses a call that it did not sign, unless told that another model made it.
        if index == 0 && is_gemini {
            call["extra_content"] =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        }
        with_extras(call, index + 1)
    };
    let mut message = json!({"role": "assistant", "content": spoken(answer).unwrap_or_default()});
    if !answer.calls.is_empty() {
        message["tool_calls"] = answer.calls.iter().enumerate().map(call).collect();
    }
    with_extras(message, 0)
}

#[derive(Default)]
pub struct Stream {
    text: String,
    refusal: String,
    /// Reasoning, under whichever keys the server uses.
    extras: serde_json::Map<String, Value>,
    calls: Vec<PartialCall>,
    finish_reason: Option<String>,
    usage: Value,
    /// `[DONE]` has come.
    is_closed: bool,
}

#[derive(Default)]
struct PartialCall {
    index: u64,
    id: String,
    name: String,
    arguments: String,
    extras: serde_json::Map<String, Value>,
}

impl Stream {
    fn read_call(&mut self, piece: &Value) {
        let index = count(&piece["index"]);
        let id = string(&piece["id"]);
        let name = string(&piece["function"]["name"]);
        // Some servers give every call the index 0, and only a new id and name tell them apart.
        let known = self.calls.iter().rposition(|call| call.index == index).filter(|&at| {
            let known = &self.calls[at].id;
            id.is_empty() || name.is_empty() || known.is_empty() || known == id
        });
        let at = known.unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value.to_owned();
            }
        }
        match &piece["function"]["arguments"] {
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            more => call.arguments.push_str(string(more)),
        }
        for (key, value) in piece.as_object().into_iter().flatten() {
            if !["index", "id", "type", "function"].contains(&key.as_str()) && !value.is_null() {
                call.extras.insert(key.clone(), value.clone());
            }
        }
    }

    /// OpenRouter streams a reasoning block in pieces, and its signature covers the whole.
    fn read_detail(&mut self, piece: &Value) {
        let Value::Array(details) = self.extras.entry("reasoning_details").or_insert(json!([]))
        else {
            return;
        };
        let key =
            ["text", "summary"].into_iter().find(|key| piece["type"] == format!("reasoning.{key}"));
        let same = details
            .last_mut()
            .filter(|last| last["type"] == piece["type"] && last["index"] == piece["index"]);
        match (same, key) {
            (Some(last), Some(key)) => {
                extend(last, key, string(&piece[key]));
                if !string(&piece["signature"]).is_empty() {
                    last["signature"] = piece["signature"].clone();
                }
            }
            _ => details.push(piece.clone()),
        }
    }
}

impl Decoder for Stream {
    fn read(&mut self, event: Value, text: &mut dyn FnMut(&str)) {
        let is_first = |choice: &&Value| count(&choice["index"]) == 0;
        let choice = list(&event["choices"]).iter().find(is_first).unwrap_or(&Value::Null);
        let places = [&event["usage"], &choice["usage"], &event["x_groq"]["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            self.usage = usage.clone();
        }
        let delta = &choice["delta"];
        // Mistral sends a list of typed parts.
        let parts = list(&delta["content"]).iter().filter(|part| part["type"] == "text");
        for more in parts.map(|part| &part["text"]).chain([&delta["content"]]).map(string) {
            if !more.is_empty() {
                self.text.push_str(more);
                text(more);
            }
        }
        self.refusal.push_str(string(&delta["refusal"]));
        for key in ["reasoning", "reasoning_content"] {
            // DeepSeek wants its field back even if it is empty.
            if let Some(more) = delta[key].as_str()
                && (key == "reasoning_content" || !more.is_empty())
                && let Value::String(reasoning) = self.extras.entry(key).or_insert("".into())
            {
                reasoning.push_str(more);
            }
        }
        list(&delta["reasoning_details"]).iter().for_each(|piece| self.read_detail(piece));
        list(&delta["tool_calls"]).iter().for_each(|piece| self.read_call(piece));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            // OpenRouter can call it a stop, and give the failure beside that.
            let native = string(&choice["native_finish_reason"]);
            let is_failure = native.starts_with("MALFORMED") || is_filter(&native.to_lowercase());
            self.finish_reason = Some(if is_failure { native } else { reason }.to_owned());
        }
    }

    fn close(&mut self) {
        self.is_closed = true;
    }

    fn usage(&self) -> Usage {
        let counts = &self.usage;
        let input = count(&counts["prompt_tokens"]);
        // Gemini bills thinking as output, but counts it only in the total.
        let output = count(&counts["completion_tokens"])
            .max(count(&counts["total_tokens"]).saturating_sub(input));
        let details = &counts["prompt_tokens_details"];
        usage(input, output, if details.is_object() { details } else { counts })
    }

    /// Usage follows the finish, so only `[DONE]` ends the stream.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(self) -> Result<(Reply, Vec<Value>), Unfinished> {
        let usage = self.usage();
        let reason = match &self.finish_reason {
            Some(reason) => reason,
            // Snowflake gives none, but counts the tokens of an answer that it has ended.
            None if self.is_closed && usage.output_tokens > 0 => "stop",
            None => return Err(Unfinished::Cut),
        };
        let stop = match reason.to_lowercase().as_str() {
            "length" | "model_length" | "max_tokens" => Stop::OutputLimit,
            _ if !self.refusal.is_empty() => Stop::Refused(self.refusal),
            known if is_filter(known) => Stop::Refused(reason.to_owned()),
            "stop" | "tool_calls" | "function_call" | "tool_use" | "end_turn" | "eos"
            | "eos_token" | "stop_sequence" => Stop::Finished,
            _ => return Err(Unfinished::Reason(reason.to_owned())),
        };
        let mut calls = Vec::new();
        let mut parts = vec![self.extras];
        for PartialCall { id, name, arguments, extras, .. } in self.calls {
            calls.push(ToolCall { id, name, input: parse_arguments(&arguments) });
            parts.push(extras);
        }
        if parts.iter().all(serde_json::Map::is_empty) {
            parts.clear();
        }
        let answer = Answer::new(self.text, calls);
        let reply = Reply { stop, usage, cost_usd: cost(&self.usage), ..answer.into() };
        Ok((reply, parts.into_iter().map(Value::Object).collect()))
    }
}

/// Whether a reason for stopping, in lower case, says that a filter withheld the answer.
fn is_filter(reason: &str) -> bool {
    let signs = [
        "content_filter",
        "safety",
        "recitation",
        "prohibited",
        "blocklist",
        "spii",
        "refusal",
        "sensitive",
    ];
    signs.iter().any(|sign| reason.contains(sign))
}

/// The price that OpenRouter states. With the user's own key, that is only its fee.
pub(super) fn cost(counts: &Value) -> Option<f64> {
    let mut cost = counts["cost"].as_f64()?;
    if counts["is_byok"] == true {
        cost += counts["cost_details"]["upstream_inference_cost"].as_f64().unwrap_or_default();
    }
    (cost >= 0.0).then_some(cost)
}

/// OpenAI's count of input includes the cached tokens; ours does not.
pub(super) fn usage(input: u64, output_tokens: u64, details: &Value) -> Usage {
    let either = |one: &str, other: &str| count(&details[one]).max(count(&details[other]));
    let read = either("cached_tokens", "prompt_cache_hit_tokens");
    let written = either("cache_write_tokens", "cache_creation_tokens");
    Usage {
        input_tokens: input.saturating_sub(read).saturating_sub(written),
        output_tokens,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: written,
    }
}
