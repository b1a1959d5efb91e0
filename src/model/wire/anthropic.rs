//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::stream::{Decoder, Unfinished};
use super::{Remote, arguments, extend, object, own_parts, parse_arguments, spoken};
use crate::model::{Reply, Request, Stop};
use crate::types::message::{Answer, Image, Message, ToolCall, Usage};
use crate::util::json::{count, list, string};

pub fn body(remote: &Remote, request: &Request) -> Value {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in request.messages {
        let (role, blocks) = blocks(message);
        match turns.last_mut() {
            Some((last, content)) if *last == role => content.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    let turn = |(role, content): (&str, Vec<Value>)| {
        object([("role", role.into()), ("content", content.into())])
    };
    let mut tools: Vec<Value> = (request.tools.iter())
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}))
        .collect();
    if request.web_search {
        tools.push(json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 3}));
    }
    let cached = json!({"type": "ephemeral"});
    let is_vertex = remote.provider.is_vertex();
    object([
        if is_vertex {
            ("anthropic_version", "vertex-2023-10-16".into())
        } else {
            ("model", remote.id.as_str().into())
        },
        ("max_tokens", request.max_output_tokens.into()),
        ("stream", true.into()),
        ("output_config", request.effort.map(|effort| json!({"effort": effort})).into()),
        // This marker follows the history as it grows. The one on the system prompt is the
        // prefix that siblings share.
        ("cache_control", cached.clone()),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
        ("system", json!([{"type": "text", "text": request.system, "cache_control": cached}])),
        ("messages", turns.into_iter().map(turn).collect()),
    ])
}

fn blocks(message: &Message) -> (&'static str, Vec<Value>) {
    let content = |text: &str, images: &[Image]| {
        let image = |image: &Image| json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}});
        let text = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
        text.into_iter().chain(images.iter().map(image)).collect::<Vec<_>>()
    };
    match message {
        Message::User(prompt) => ("user", content(&prompt.text, &prompt.images)),
        Message::Result(result) => {
            let block = object([
                ("type", "tool_result".into()),
                ("tool_use_id", result.call_id.as_str().into()),
                ("content", content(&result.text, &result.images).into()),
                ("is_error", result.is_error.then_some(true).into()),
            ]);
            ("user", vec![block])
        }
        Message::Assistant(answer) => {
            let call = |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments(call)});
            let rebuilt = || {
                let text = content(spoken(answer).unwrap_or_default(), &[]);
                text.into_iter().chain(answer.calls.iter().map(call)).collect()
            };
            ("assistant", own_parts(answer).map_or_else(rebuilt, <[_]>::to_vec))
        }
    }
}

#[derive(Default)]
pub struct Stream {
    /// Each block, with the text of its arguments so far.
    blocks: BTreeMap<u64, (Value, String)>,
    usage: Usage,
    /// The `delta` that holds the stop reason.
    ending: Value,
    done: bool,
    /// The first event held the whole answer: the provider gave it without asking the model.
    is_ready_made: bool,
}

impl Stream {
    fn start_block(&mut self, index: u64, block: &Value, text: &mut dyn FnMut(&str)) {
        if block.is_object() {
            self.blocks.insert(index, (block.clone(), String::new()));
        }
        if let Some(start) = block["text"].as_str().filter(|start| !start.is_empty()) {
            text(start);
        }
    }

    /// Counts are cumulative, and a later event may leave some out.
    fn read_usage(&mut self, usage: &Value) {
        let update = |sum: &mut u64, key: &str| {
            if let stated @ 1.. = count(&usage[key]) {
                *sum = stated;
            }
        };
        update(&mut self.usage.input_tokens, "input_tokens");
        update(&mut self.usage.output_tokens, "output_tokens");
        update(&mut self.usage.cache_read_input_tokens, "cache_read_input_tokens");
        update(&mut self.usage.cache_creation_input_tokens, "cache_creation_input_tokens");
    }
}

impl Decoder for Stream {
    fn read(&mut self, event: Value, text: &mut dyn FnMut(&str)) {
        let index = count(&event["index"]);
        let delta = &event["delta"];
        match string(&event["type"]) {
            "message_start" => {
                // It may hold whole blocks, and the reason for stopping.
                let message = &event["message"];
                self.read_usage(&message["usage"]);
                for (index, block) in (0..).zip(list(&message["content"])) {
                    self.start_block(index, block, text);
                }
                self.ending = json!({"stop_reason": message["stop_reason"]});
                self.is_ready_made =
                    message["stop_reason"].is_string() && message["usage"].is_object();
            }
            "content_block_start" => self.start_block(index, &event["content_block"], text),
            "content_block_delta" => {
                let Some((block, arguments)) = self.blocks.get_mut(&index) else { return };
                match string(&delta["type"]).trim_end_matches("_delta") {
                    "input_json" => arguments.push_str(string(&delta["partial_json"])),
                    "citations" => match block["citations"].as_array_mut() {
                        Some(citations) => citations.push(delta["citation"].clone()),
                        None => block["citations"] = json!([delta["citation"]]),
                    },
                    key @ ("text" | "thinking" | "signature") => {
                        extend(block, key, string(&delta[key]))
                    }
                    _ => {}
                }
                if let Some(more) = delta["text"].as_str() {
                    text(more);
                }
            }
            "message_delta" => {
                self.read_usage(&event["usage"]);
                if delta["stop_reason"].is_string() {
                    self.ending = delta.clone();
                }
            }
            "message_stop" => self.done = true,
            _ => {}
        }
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(self) -> Result<(Reply, Vec<Value>), Unfinished> {
        if !self.done {
            return Err(Unfinished::Cut);
        }
        let stop = match self.ending["stop_reason"].as_str().ok_or(Unfinished::Cut)? {
            "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
            "max_tokens" | "model_context_window_exceeded" => Stop::OutputLimit,
            "pause_turn" => Stop::Paused,
            "refusal" => {
                Stop::Refused(string(&self.ending["stop_details"]["explanation"]).to_owned())
            }
            other => return Err(Unfinished::Reason(other.to_owned())),
        };
        let mut answer = Answer::default();
        let mut parts = Vec::new();
        for (mut block, written) in self.blocks.into_values() {
            if !written.is_empty() {
                block["input"] = parse_arguments(&written);
            }
            if block["type"] == "tool_use" {
                let id = string(&block["id"]).into();
                let name = string(&block["name"]).into();
                let call = ToolCall { id, name, input: block["input"].take() };
                block["input"] = arguments(&call);
                answer.calls.push(call);
            }
            answer.text.push_str(string(&block["text"]));
            // A blank text block is refused when it is sent back.
            if block["type"] != "text" || !string(&block["text"]).trim().is_empty() {
                parts.push(block);
            }
        }
        if parts.iter().all(|part| matches!(string(&part["type"]), "text" | "tool_use")) {
            parts.clear();
        }
        Ok((
            Reply { stop, usage: self.usage, is_usage_exact: self.is_ready_made, ..answer.into() },
            parts,
        ))
    }
}
