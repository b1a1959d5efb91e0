//! A model request, in one shape for every protocol.

use std::collections::BTreeSet;
use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Anthropic,
    Chat,
    Responses,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::Chat, Self::Responses];

    /// Its name in a config file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Chat => "chat",
            Self::Responses => "responses",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON, unless a test scripted something else.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    /// Only the Anthropic protocol carries this.
    pub is_error: bool,
}

/// Tool results are in user messages, whatever the protocol calls them.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub results: Vec<ToolResult>,
}

pub struct Request {
    pub protocol: Protocol,
    pub model: String,
    /// All system text before the first other message.
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub messages: Vec<Message>,
    /// How many times the model has answered in this history.
    pub turn: usize,
    /// All user text before the first answer: the prompt, or a subagent's brief.
    pub first_user_text: String,
    /// All user text since the last answer.
    pub last_user_text: String,
    /// The tool results since the last answer.
    pub results: Vec<ToolResult>,
    pub body: Value,
    pub raw: Vec<u8>,
    pub headers: HeaderMap,
    pub arrived: Instant,
}

impl Request {
    pub(super) fn new(protocol: Protocol, headers: HeaderMap, raw: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(raw).expect("a request is JSON");
        let (system, items) = match protocol {
            Protocol::Anthropic => (&body["system"], &body["messages"]),
            Protocol::Chat => (&Value::Null, &body["messages"]),
            Protocol::Responses => (&body["instructions"], &body["input"]),
        };
        if protocol == Protocol::Responses {
            let is_untyped = |item: &Value| item["role"] == "assistant" && item["type"].is_null();
            assert!(
                !list(items).iter().any(is_untyped),
                "llama.cpp refuses an answer with no type"
            );
        }
        let (mut system, mut messages) = (text_of(system), Vec::<Message>::new());
        for message in list(items).iter().filter_map(message) {
            match (message.role, messages.last_mut()) {
                (Role::System, None) => system = join([&system, &message.text]),
                (Role::Assistant, Some(last)) if last.role == Role::Assistant => {
                    last.text = join([&last.text, &message.text]);
                    last.calls.extend(message.calls);
                }
                _ => messages.push(message),
            }
        }
        let between_answers: Vec<_> = messages.split(|it| it.role == Role::Assistant).collect();
        let (first, last) = (between_answers[0], between_answers[between_answers.len() - 1]);
        let name = |tool: &Value| string(&tool.get("function").unwrap_or(tool)["name"]);
        Self {
            protocol,
            model: string(&body["model"]),
            system,
            tools: list(&body["tools"]).iter().map(name).collect(),
            turn: between_answers.len() - 1,
            first_user_text: join(first.iter().map(|it| &it.text)),
            last_user_text: join(last.iter().map(|it| &it.text)),
            results: last.iter().flat_map(|it| it.results.clone()).collect(),
            messages,
            body,
            raw: raw.into(),
            headers,
            arrived: Instant::now(),
        }
    }

    /// Whether the prompt or brief holds `text`: the usual way to tell agents apart.
    pub fn asks(&self, text: &str) -> bool {
        self.first_user_text.contains(text)
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool == name)
    }

    /// The one tool result since the last answer.
    #[track_caller]
    pub fn result(&self) -> &ToolResult {
        assert_eq!(self.results.len(), 1, "expected one tool result: {:?}", self.results);
        &self.results[0]
    }

    /// Every tool result in the history.
    pub fn all_results(&self) -> Vec<&ToolResult> {
        self.messages.iter().flat_map(|message| &message.results).collect()
    }

    /// The system text, and every message's text, call arguments and results.
    pub fn all_text(&self) -> String {
        let parts = self.messages.iter().flat_map(|message| {
            let results = message.results.iter().map(|result| &result.text);
            results.chain([&message.text]).chain(message.calls.iter().map(|call| &call.arguments))
        });
        join([&self.system].into_iter().chain(parts))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Panics on a history that the real services refuse. Responses takes a result anywhere after
    /// its call; the others want it straight after.
    pub(super) fn assert_paired(&self) {
        let mut waiting = BTreeSet::new();
        for message in &self.messages {
            for ToolResult { id, .. } in &message.results {
                assert!(waiting.remove(id), "the tool result {id} has no call waiting for it");
            }
            let moved_on = !message.text.is_empty() || message.role == Role::Assistant;
            if moved_on && !waiting.is_empty() && self.protocol != Protocol::Responses {
                break;
            }
            waiting.extend(message.calls.iter().map(|call| &call.id));
        }
        assert!(waiting.is_empty(), "tool calls without a result: {waiting:?}");
    }
}

impl ToolResult {
    /// The id in the footer of an Agent call's result.
    #[track_caller]
    pub fn agent_id(&self) -> &str {
        let id = self.text.lines().rev().find_map(|line| line.strip_prefix("agent_id: "));
        id.unwrap_or_else(|| panic!("no agent_id in:\n{}", self.text)).trim()
    }
}

/// One item of any protocol's history; their field names do not clash.
fn message(item: &Value) -> Option<Message> {
    let call = |id: &Value, name: &Value, arguments| ToolCall {
        id: string(id),
        name: string(name),
        arguments,
    };
    let result = |id: &Value, content| ToolResult {
        id: string(id),
        text: text_of(content),
        is_error: false,
    };
    let mut message =
        Message { role: Role::User, text: String::new(), calls: vec![], results: vec![] };
    match item["role"].as_str().or(item["type"].as_str())? {
        "tool" => message.results.push(result(&item["tool_call_id"], &item["content"])),
        "function_call_output" => message.results.push(result(&item["call_id"], &item["output"])),
        "function_call" => {
            message.role = Role::Assistant;
            message.calls.push(call(&item["call_id"], &item["name"], string(&item["arguments"])));
        }
        "reasoning" => message.role = Role::Assistant,
        role => {
            message.text = text_of(&item["content"]);
            message.role = match role {
                "system" | "developer" => Role::System,
                "assistant" => Role::Assistant,
                _ => Role::User,
            };
        }
    }
    for block in list(&item["content"]).iter().chain(list(&item["tool_calls"])) {
        match block["type"].as_str() {
            Some("tool_use") => {
                message.calls.push(call(&block["id"], &block["name"], block["input"].to_string()));
            }
            Some("function") => {
                let (name, arguments) =
                    (&block["function"]["name"], &block["function"]["arguments"]);
                message.calls.push(call(&block["id"], name, string(arguments)));
            }
            Some("tool_result") => message.results.push(ToolResult {
                is_error: block["is_error"] == true,
                ..result(&block["tool_use_id"], &block["content"])
            }),
            _ => {}
        }
    }
    Some(message)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// The text of a string or of a list of content blocks.
fn text_of(content: &Value) -> String {
    let blocks = list(content).iter().map(|block| &block["text"]);
    join(blocks.chain([content]).filter_map(Value::as_str))
}

fn join(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let parts = parts.into_iter().map(|part| part.as_ref().to_owned());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
