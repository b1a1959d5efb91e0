//! What agents and models say to each other.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::util::text::one_line;

/// About what a picture costs, in bytes of text.
const IMAGE_SIZE: usize = 4500;

/// One entry of an agent's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A prompt, a brief, a background report or a note from the runtime.
    User(Prompt),
    /// One turn of the model.
    Assistant(Answer),
    /// The result of one call of the preceding turn.
    Result(ToolResult),
}

impl Message {
    /// A user message of text alone.
    pub(crate) fn user(text: impl Into<String>) -> Self {
        Self::User(Prompt::from(text.into()))
    }

    /// Its bytes in a request, roughly.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::User(Prompt { text, images, .. })
            | Self::Result(ToolResult { text, images, .. }) => {
                text.len() + images.len() * IMAGE_SIZE
            }
            Self::Assistant(answer) => answer.size(),
        }
    }
}

/// What is said to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prompt {
    /// The text.
    pub text: String,
    /// Attached pictures.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "PromptKind::is_plain")]
    pub(crate) kind: PromptKind,
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// What a prompt is to the runtime, which never reads its text to find that out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PromptKind {
    /// A task, a report, or anything else that only the model acts on.
    #[default]
    Plain,
    FromUser,
    FromParent,
    CarryOn,
    /// Asks for the rest of an answer that the output limit cut.
    Continue,
    LastTurn,
    PlanModeOn,
    PlanModeOff,
    EmptyReport,
    BareVerdict,
    BadReport,
    /// The project's instructions, where they are no longer those of the system prompt.
    Instructions,
}

impl PromptKind {
    fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    /// Whether it is a message that steers an agent, and so adds to its task.
    pub fn is_message(self) -> bool {
        matches!(self, Self::FromUser | Self::FromParent)
    }

    pub fn saying(self, text: impl Into<String>) -> Prompt {
        Prompt { text: text.into(), images: Vec::new(), kind: self }
    }
}

/// What a model said in one turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The visible text.
    pub text: String,
    /// The tools that it called.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) native: Option<Native>,
}

impl Answer {
    /// An answer of text, calls or both.
    pub fn new(text: impl Into<String>, calls: Vec<ToolCall>) -> Self {
        Self { text: text.into(), calls, native: None }
    }

    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.calls.iter().map(|call| call.input.to_string().len()).sum::<usize>()
    }
}

/// A turn in its provider's own form, kept when it holds thinking or signatures to send back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Native {
    /// `provider/id` of the model that wrote it. No other model can read it.
    pub model: String,
    pub parts: Vec<Value>,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// An object of arguments, or the raw text if the model did not write valid JSON.
    pub input: Value,
}

impl ToolCall {
    /// A call with a fresh id.
    pub fn new(name: impl Into<String>, input: Value) -> Self {
        Self { id: format!("call_{}", uuid::Uuid::new_v4().simple()), name: name.into(), input }
    }

    /// The argument that says most about the call, on one short line.
    pub fn summary(&self) -> String {
        const TELLING: [&str; 11] = [
            "command",
            "pattern",
            "file_path",
            "url",
            "query",
            "description",
            "skill",
            "to",
            "task_id",
            "agent_id",
            "name",
        ];
        if let ("apply_patch", Some(patch)) = (self.name.as_str(), self.input["input"].as_str()) {
            let file = |line| str::strip_prefix(line, "*** ")?.split_once(" File:");
            let paths: Vec<_> =
                patch.lines().filter_map(file).map(|(_, path)| path.trim()).collect();
            return one_line(&paths.join(", "), 200);
        }
        if let ("CallTool", Some(tool)) = (self.name.as_str(), self.input["name"].as_str()) {
            return one_line(tool, 200);
        }
        let telling = TELLING.iter().find_map(|key| self.input.get(key)?.as_str());
        one_line(telling.unwrap_or_default(), 200)
    }
}

/// What a tool call gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// What the model reads.
    pub text: String,
    /// Pictures that go with the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Whether the call failed or was refused.
    pub is_error: bool,
}

impl ToolResult {
    /// A result of text alone.
    pub(crate) fn new(call_id: impl Into<String>, text: impl Into<String>, is_error: bool) -> Self {
        Self { call_id: call_id.into(), text: text.into(), images: Vec::new(), is_error }
    }
}

/// A picture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in base64.
    pub data: String,
}

impl Image {
    /// A picture from its media type and its bytes in base64.
    pub fn new(media_type: impl Into<String>, data: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), data: data.into() }
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Letters, digits, `_` and `-`; 64 at most.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

impl ToolSpec {
    /// A tool's name, description and argument schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), schema }
    }
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from nor written to a cache.
    pub input_tokens: u64,
    /// Output, thinking included.
    pub output_tokens: u64,
    /// Input read from a cache.
    pub cache_read_input_tokens: u64,
    /// Input written to a cache.
    pub cache_creation_input_tokens: u64,
}

impl Usage {
    /// All input, cached or not.
    pub fn input(&self) -> u64 {
        let cached = self.cache_read_input_tokens.saturating_add(self.cache_creation_input_tokens);
        self.input_tokens.saturating_add(cached)
    }

    /// All input and output.
    pub fn total(&self) -> u64 {
        self.input().saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // The counts come from servers, so they can be anything.
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.cache_read_input_tokens, other.cache_read_input_tokens);
        add(&mut self.cache_creation_input_tokens, other.cache_creation_input_tokens);
    }
}

/// How hard a model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}
