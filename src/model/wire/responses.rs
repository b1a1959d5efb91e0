//! OpenAI's Responses API, with nothing stored on its side.

use serde_json::{Value, json};

use super::{
    Decoder, Remote, arguments, chat, count, data_url, list, object, parse_arguments, spoken,
    string,
};
use crate::model::{Reply, Request, Stop};
use crate::types::message::{Answer, Image, Message, ToolCall};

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
        ("input", request.messages.iter().flat_map(|message| items(remote, message)).collect()),
    ])
}

fn items(remote: &Remote, message: &Message) -> Vec<Value> {
    let content = |text: &str, images: &[Image]| -> Value {
        if images.is_empty() {
            return text.into();
        }
        let images =
            images.iter().map(|image| json!({"type": "input_image", "image_url": data_url(image)}));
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
            let text = spoken(answer).map(|text| json!({"role": "assistant", "content": text}));
            let rebuilt = || text.into_iter().chain(answer.calls.iter().map(call)).collect();
            remote.own_parts(answer).map_or_else(rebuilt, <[_]>::to_vec)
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
    fn read(&mut self, mut event: Value, text: &dyn Fn(&str)) {
        match string(&event["type"]) {
            "response.output_text.delta" => text(string(&event["delta"])),
            "response.output_item.done" => self.items.push(event["item"].take()),
            "response.completed" | "response.incomplete" => {
                self.response = Some(event["response"].take())
            }
            _ => {}
        }
    }

    fn is_done(&self) -> bool {
        self.response.is_some()
    }

    fn finish(self) -> Option<(Reply, Vec<Value>)> {
        let response = self.response?;
        let mut items =
            if self.items.is_empty() { list(&response["output"]).to_vec() } else { self.items };
        let mut stop = match response["incomplete_details"]["reason"].as_str() {
            None => Stop::Finished,
            Some("content_filter") => Stop::Refused(String::new()),
            Some(_) => Stop::OutputLimit,
        };
        let mut answer = Answer::default();
        for item in &items {
            if item["type"] == "function_call" {
                let (id, name) = (string(&item["call_id"]).into(), string(&item["name"]).into());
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
        let (input, output) = (count(&counts["input_tokens"]), count(&counts["output_tokens"]));
        let usage = chat::usage(input, output, &counts["input_tokens_details"]);
        Some((Reply { answer, stop, usage, cost_usd: None }, items))
    }
}
