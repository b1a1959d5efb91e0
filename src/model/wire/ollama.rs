//! Ollama's own API. Unlike its imitation of OpenAI's, it lets us set the size of the context, and
//! forbid dropping what does not fit.

use std::num::NonZeroU64;

use serde_json::{Value, json};

use super::stream::{Decoder, Unfinished};
use super::{Remote, arguments, chat, object, parse_arguments, spoken};
use crate::config::ModelSettings;
use crate::model::{Reply, Request, Stop};
use crate::types::message::{Answer, Effort, Image, Message, ToolCall, Usage};
use crate::util::json::{count, list, string};

/// Finds the model's abilities, and the context to ask for: what is assumed or, if more, what the
/// model is set up or loaded with, and at most what it was trained for.
pub async fn learn(remote: &Remote) -> Option<()> {
    let provider = &remote.provider;
    let shown = provider.look_up("show", Some(&json!({"model": remote.id}))).await?;
    let running = provider.look_up("ps", None).await.unwrap_or_default();

    let about = &shown["model_info"];
    let trained =
        about[format!("{}.context_length", string(&about["general.architecture"]))].as_u64();
    let mut parameters = string(&shown["parameters"]).lines();
    let set_up = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let is_it = |model: &&Value| {
        string(&model["name"]).trim_end_matches(":latest") == remote.id.trim_end_matches(":latest")
    };
    let loaded = list(&running["models"]).iter().find(is_it).map(|it| count(&it["context_length"]));
    let wanted = remote.facts.context_window().max(set_up.max(loaded).unwrap_or(0));
    let window = match trained {
        Some(trained) if remote.id.ends_with("cloud") => trained,
        Some(trained) => wanted.min(trained),
        None => wanted,
    };
    let can =
        |ability: &str| Some(shown["capabilities"].as_array()?.iter().any(|it| it == ability));
    remote.facts.observe(ModelSettings {
        context_window: NonZeroU64::new(window),
        images: can("vision"),
        effort: can("thinking"),
        ..ModelSettings::default()
    });
    Some(())
}

pub fn body(remote: &Remote, request: &Request) -> Value {
    let images = |images: &[Image]| -> Value {
        let data = images.iter().map(|image| image.data.as_str());
        (!images.is_empty()).then(|| data.collect::<Value>()).into()
    };
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    let mut calls: &[ToolCall] = &[];
    for message in request.messages {
        messages.push(match &**message {
            Message::User(prompt) => object([
                ("role", "user".into()),
                ("content", prompt.text.as_str().into()),
                ("images", images(&prompt.images)),
            ]),
            Message::Result(result) => {
                let call = calls.iter().find(|call| call.id == result.call_id);
                object([
                    ("role", "tool".into()),
                    ("tool_call_id", result.call_id.as_str().into()),
                    ("tool_name", call.map(|call| call.name.as_str()).into()),
                    ("content", result.text.as_str().into()),
                    ("images", images(&result.images)),
                ])
            }
            Message::Assistant(answer) => {
                calls = &answer.calls;
                assistant(answer)
            }
        });
    }
    let think = request.effort.map(|effort| effort.min(Effort::High));
    let window = remote.facts.context_window();
    object([
        ("model", remote.id.as_str().into()),
        ("stream", true.into()),
        ("truncate", false.into()),
        ("shift", false.into()),
        ("think", if remote.facts.takes_effort() { json!(think) } else { Value::Null }),
        ("options", json!({"num_ctx": window, "num_predict": request.max_output_tokens})),
        ("tools", chat::tools(request)),
        ("messages", messages.into()),
    ])
}

fn assistant(answer: &Answer) -> Value {
    let call = |call: &ToolCall| json!({"id": call.id, "function": {"name": call.name, "arguments": arguments(call)}});
    let kept = super::own_parts(answer).and_then(<[_]>::first);
    object([
        ("role", "assistant".into()),
        ("content", spoken(answer).unwrap_or_default().into()),
        ("thinking", kept.map(|kept| kept["thinking"].clone()).into()),
        ("tool_calls", answer.calls.iter().map(call).collect()),
    ])
}

#[derive(Default)]
pub struct Stream {
    answer: Answer,
    thinking: String,
    /// The last event, with the counts.
    ending: Option<Value>,
}

impl Decoder for Stream {
    const IS_JSON_LINES: bool = true;

    fn read(&mut self, event: Value, text: &mut dyn FnMut(&str)) {
        let message = &event["message"];
        let more = string(&message["content"]);
        if !more.is_empty() {
            self.answer.text.push_str(more);
            text(more);
        }
        self.thinking.push_str(string(&message["thinking"]));
        for call in list(&message["tool_calls"]) {
            self.answer.calls.push(ToolCall {
                id: string(&call["id"]).into(),
                name: string(&call["function"]["name"]).into(),
                input: parse_arguments(&call["function"]["arguments"].to_string()),
            });
        }
        if event["done"] == true {
            self.ending = Some(event);
        }
    }

    fn is_done(&self) -> bool {
        self.ending.is_some()
    }

    fn finish(self) -> Result<(Reply, Vec<Value>), Unfinished> {
        let ending = self.ending.ok_or(Unfinished::Cut)?;
        let stop = match string(&ending["done_reason"]) {
            "stop" => Stop::Finished,
            "length" => Stop::OutputLimit,
            other => return Err(Unfinished::Reason(other.to_owned())),
        };
        let usage = Usage {
            input_tokens: count(&ending["prompt_eval_count"]),
            output_tokens: count(&ending["eval_count"]),
            ..Usage::default()
        };
        let mut parts = Vec::new();
        if !self.thinking.is_empty() {
            parts.push(json!({"thinking": self.thinking}));
        }
        Ok((Reply { stop, usage, ..self.answer.into() }, parts))
    }
}
