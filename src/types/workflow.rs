//! What is stored of a workflow: which script runs, what it asks of an agent, and what it was told.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::Effort;

/// A script and its arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub origin: Origin,
    pub args: Option<Value>,
    /// The user chose it and has trusted its place, so what it says counts as their word.
    pub trusted: bool,
}

/// Where a script's text is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Among the saved workflows, under the launch's name.
    Saved,
    File(PathBuf),
    /// In the store under this hash, as it was when a model asked for it.
    Stored(String),
    /// Built in, under the launch's name, even if a saved one has that too.
    Builtin,
}

/// What a script asks of one agent, over what that agent's definition says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub disallowed_tools: Vec<String>,
    /// A check that the user wrote.
    pub check: Option<String>,
}

/// A call of a script has had its result. These come in the order in which the script got them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answered {
    /// Made of the call's arguments.
    pub key: String,
    /// The result, unless an agent's receipt holds it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
    /// The output tokens, and all tokens, that the run had used by then.
    pub spent: (u64, u64),
}
