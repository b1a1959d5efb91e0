//! OpenAI's Responses API, with nothing stored on its side.

use serde_json::{Value, json};

use super::stream::{Decoder, Unfinished};
use super::{Remote, arguments, chat, object, own_parts, parse_arguments, spoken};
use crate::model::{Reply, Request, Stop};
use crate::types::message::{Answer, Image, Message, ToolCall};
use crate::util::json::{count, list, string};

pub fn body(remote: &Remote, request: &Request) -> Value {
    let mut tools: Vec<Value> = (request.tools.iter())
        .map(|tool| {
            // Strict is the default here, and would make every argument required.
            json!({"type": "function", "name": tool.name, "description": tool.description,
                "parameters": tool.schema, "strict": false})
        })
        .collect();
    if request.web_search {
        tools.push(json!({"type": "web_search"}));
    }
    // Models that do not reason refuse to be asked for their reasoning.
    let reasons = !remote.id.starts_with("gpt-4");
    object([
        ("model", remote.id.as_str().into()),
        ("max_output_tokens", request.max_output_tokens.into()),
        ("stream", true.into()),
        ("store", false.into()),
        ("include", reasons.then(|| json!(["reasoning.encrypted_content"])).into()),
        ("reasoning", request.effort.map(|effort| json!({"effort": effort})).into()),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
        ("instructions", request.system.into()),
        ("input", request.messages.iter().flat_map(|message| items(message)).collect()),
    ])
}

fn items(message: &Message) -> Vec<Value> {
    let content = |text: &str, images: &[Image]| -> Value {
        if images.is_empty() {
            return text.into();
        }
        let images = images
            .iter()
            .map(|image| json!({"type": "input_image", "image_url": image.data_url()}));
        [json!({"type": "input_text", "text": text})].into_iter().chain(images).collect()
    };
    match message {
        Message::User(prompt) => {
            vec![object([
                ("role", "user".into()),
                ("content", content(&prompt.text, &prompt.images)),
            ])]
        }
        Message::Result(result) => vec![object([
            ("type", "function_call_output".into()),
            ("call_id", result.call_id.as_str().into()),
            ("output", content(&result.text, &result.images)),
        ])],
        Message::Assistant(answer) => {
            let call = |call: &ToolCall| {
                json!({"type": "function_call", "call_id": call.id, "name": call.name,
                    "arguments": arguments(call).to_string()})
            };
            // llama.cpp refuses an answer that has no `type`.
            let text = spoken(answer)
                .map(|text| json!({"type": "message", "role": "assistant", "content": text}));
            let rebuilt = || text.into_iter().chain(answer.calls.iter().map(call)).collect();
            own_parts(answer).map_or_else(rebuilt, <[_]>::to_vec)
        }
    }
}

#[derive(Default)]
pub struct Stream {
    /// From the `done` events, since `added` ones can be partial.
    items: Vec<Value>,
    response: Option<Value>,
}

impl Decoder for Stream {
    fn read(&mut self, mut event: Value, text: &mut dyn FnMut(&str)) {
        match string(&event["type"]) {
            "response.output_text.delta" => text(string(&event["delta"])),
            "response.output_item.done" => self.items.push(event["item"].take()),
            "response.completed" | "response.incomplete" | "response.failed" => {
                let mut response = event["response"].take();
                // The event's own name says enough, where the status is missing.
                if response.is_object() && response["status"].is_null() {
                    response["status"] =
                        string(&event["type"]).trim_start_matches("response.").into();
                }
                self.response = Some(response);
            }
            _ => {}
        }
    }

    fn is_done(&self) -> bool {
        self.response.is_some()
    }

    fn finish(self) -> Result<(Reply, Vec<Value>), Unfinished> {
        let response = self.response.filter(Value::is_object).ok_or(Unfinished::Cut)?;
        let mut items =
            if self.items.is_empty() { list(&response["output"]).to_vec() } else { self.items };
        let reason = response["incomplete_details"]["reason"].as_str().filter(|it| !it.is_empty());
        let mut stop = match reason.unwrap_or(string(&response["status"])) {
            "completed" => Stop::Finished,
            "max_output_tokens" | "max_tokens" | "length" | "incomplete" => Stop::OutputLimit,
            "content_filter" => Stop::Refused("content_filter".into()),
            other => return Err(Unfinished::Reason(other.to_owned())),
        };
        let mut answer = Answer::default();
        for item in &items {
            if item["type"] == "function_call" {
                let id = string(&item["call_id"]).into();
                let name = string(&item["name"]).into();
                answer.calls.push(ToolCall {
                    id,
                    name,
                    input: parse_arguments(string(&item["arguments"])),
                });
            } else if item["type"] == "message" {
                if !answer.text.is_empty() {
                    answer.text.push_str("\n\n");
                }
                for part in list(&item["content"]) {
                    answer.text.push_str(string(&part["text"]));
                    if let Some(refusal) = part["refusal"].as_str() {
                        stop = Stop::Refused(refusal.to_owned());
                    }
                }
            }
        }
        let is_plain = |item: &Value| {
            matches!(string(&item["type"]), "message" | "function_call") && item["phase"].is_null()
        };
        if items.iter().all(is_plain) {
            items.clear();
        }
        let counts = &response["usage"];
        let input = count(&counts["input_tokens"]);
        let output = count(&counts["output_tokens"]);
        let usage = chat::usage(input, output, &counts["input_tokens_details"]);
        Ok((Reply { stop, usage, cost_usd: chat::cost(counts), ..answer.into() }, items))
    }
}
