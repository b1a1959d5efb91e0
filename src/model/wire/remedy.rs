//! Ways to change a request that a provider has refused.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::NO_REPLY;
use super::draft::{Draft, is_remote};
use crate::config::Protocol;
use crate::types::message::{Answer, Image, Message, Native};
use crate::util::json::list;

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    /// Leave out this optional field of the body.
    DropField(&'static str),
    /// Call the output limit by its other name.
    RenameOutputLimit,
    LowerOutputLimit(u64),
    /// Put the cache's marker on the last block, for a provider that does not move it itself.
    MarkLastBlock,
    NoCacheMarks,
    NoImages,
    /// Leave out the images with these fingerprints.
    DropImages(Vec<u64>),
    NoThinking,
    /// Leave out the thinking with these fingerprints.
    DropThinking(Vec<u64>),
    /// Give each turn with calls a `reasoning_content`, if only an empty one.
    EmptyReasoning,
    DropTool(String),
    /// Cut the schemas of MCP tools down to the keywords that every provider knows.
    PlainSchemas,
    NoSystemRole,
    /// Give calls ids of nine letters and digits, as Mistral wants.
    ShortIds,
    /// Put a turn of the model between a tool's result and the user's next message.
    AnswerResults,
    Speak(Protocol),
}

pub fn image_fingerprint(image: &Image) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(&image.data)
}

pub fn native_fingerprint(native: &Native) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(&native.parts)
}

impl Remedy {
    /// Changes what the body is written from. True if that made a difference.
    pub fn change_draft(&self, draft: &mut Draft) -> bool {
        match self {
            Self::LowerOutputLimit(most) => {
                let is_above = draft.max_output_tokens > *most;
                draft.max_output_tokens = draft.max_output_tokens.min(*most);
                is_above
            }
            Self::NoImages => draft.drop_images(|_| Some("this model takes none")),
            Self::DropImages(fingerprints) => draft.drop_images(|image| {
                fingerprints
                    .contains(&image_fingerprint(image))
                    .then_some("the provider refused it")
            }),
            Self::NoThinking => draft.drop_native(|_| true),
            Self::DropThinking(fingerprints) => {
                draft.drop_native(|native| fingerprints.contains(&native_fingerprint(native)))
            }
            Self::DropTool(name) => {
                let place = draft.tools.iter().position(|tool| tool.name == *name);
                place.map(|place| draft.tools.to_mut().remove(place)).is_some()
            }
            Self::PlainSchemas if draft.tools.iter().any(is_remote) => {
                for tool in draft.tools.to_mut().iter_mut().filter(|tool| is_remote(tool)) {
                    tool.schema = plain(&tool.schema);
                }
                true
            }
            Self::ShortIds => draft.rename_calls(|_| false, 9),
            Self::AnswerResults => {
                let count = draft.messages.len();
                for at in (1..count).rev() {
                    if let Message::Result(_) = &*draft.messages[at - 1]
                        && let Message::User(_) = &*draft.messages[at]
                    {
                        let answer = Message::Assistant(Answer::new(NO_REPLY, Vec::new()));
                        draft.messages.insert(at, answer.into());
                    }
                }
                draft.messages.len() > count
            }
            Self::Speak(protocol) => std::mem::replace(&mut draft.protocol, *protocol) != *protocol,
            _ => false,
        }
    }

    /// Changes the body itself. True if that made a difference.
    pub fn change_body(&self, body: &mut Value) -> bool {
        match self {
            Self::DropField(name) => take(body, name).is_some(),
            Self::RenameOutputLimit => {
                let names = ["max_tokens", "max_completion_tokens"];
                let Some(at) = names.iter().position(|name| body.get(name).is_some()) else {
                    return false;
                };
                body[names[1 - at]] = take(body, names[at]).into();
                true
            }
            Self::MarkLastBlock => {
                let marker = take(body, "cache_control");
                let turn = items(body, "messages").last_mut();
                let block = turn.and_then(|turn| items(turn, "content").last_mut());
                let Some((block, marker)) = block.zip(marker) else { return false };
                block["cache_control"] = marker;
                true
            }
            Self::NoCacheMarks => {
                take(body, "cache_control");
                for block in items(body, "system") {
                    take(block, "cache_control");
                }
                for block in items(body, "messages").iter_mut().flat_map(|it| items(it, "content"))
                {
                    take(block, "cache_control");
                }
                true
            }
            Self::EmptyReasoning => {
                for message in items(body, "messages") {
                    if message["role"] == "assistant" && message["reasoning_content"].is_null() {
                        message["reasoning_content"] = "".into();
                    }
                }
                true
            }
            Self::NoSystemRole => {
                let Some(messages) = body.get_mut("messages").and_then(Value::as_array_mut) else {
                    return false;
                };
                messages[0]["role"] = "user".into();
                messages.insert(1, json!({"role": "assistant", "content": "Understood."}));
                true
            }
            _ => false,
        }
    }

    /// What the user loses by it, if anything.
    pub fn loss(&self) -> Option<String> {
        Some(match self {
            Self::DropField(name) => format!("`{name}` is not sent"),
            Self::LowerOutputLimit(most) => format!("answers are held to {most} tokens"),
            Self::NoCacheMarks => "prompts are not cached".into(),
            Self::NoImages => "images are not sent".into(),
            Self::DropImages(_) => "an image is not sent".into(),
            Self::NoThinking | Self::DropThinking(_) => "earlier thinking is not sent".into(),
            Self::DropTool(name) => format!("the tool {name} is left out"),
            Self::PlainSchemas => "the schemas of MCP tools are simplified".into(),
            Self::NoSystemRole => "the system prompt goes as a user's message".into(),
            Self::RenameOutputLimit
            | Self::MarkLastBlock
            | Self::EmptyReasoning
            | Self::ShortIds
            | Self::AnswerResults
            | Self::Speak(_) => return None,
        })
    }
}

fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(key)
}

fn items<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    object.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// `schema` with one type for each value, and no keyword but those for its shape and its words.
fn plain(schema: &Value) -> Value {
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| list(&schema[key]));
    let mut shapes = [schema].into_iter().chain(branches);
    let shape = shapes.find(|it| !it["type"].is_null() && it["type"] != "null").unwrap_or(schema);
    let mut kinds =
        [&shape["type"]].into_iter().chain(list(&shape["type"])).filter_map(Value::as_str);
    // What a `$ref` names is most often an object.
    let fallback = if schema.get("$ref").is_some() { "object" } else { "string" };
    let kind = kinds.find(|kind| *kind != "null").unwrap_or(fallback);

    let mut simple = json!({"type": kind});
    if schema["description"].is_string() {
        simple["description"] = schema["description"].clone();
    }
    match kind {
        "array" => simple["items"] = plain(&shape["items"]),
        "string" if shape["enum"].as_array().is_some_and(|it| it.iter().all(Value::is_string)) => {
            simple["enum"] = shape["enum"].clone();
        }
        "object" => {
            let properties = shape["properties"].as_object().into_iter().flatten();
            simple["properties"] =
                Value::Object(properties.map(|(name, it)| (name.clone(), plain(it))).collect());
            let is_there = |name: &&Value| {
                name.as_str().is_some_and(|it| shape["properties"].get(it).is_some())
            };
            simple["required"] =
                list(&shape["required"]).iter().filter(is_there).cloned().collect();
        }
        _ => {}
    }
    simple
}
