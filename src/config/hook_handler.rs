//! What a hook does when its moment comes.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::hooks::HookError;
use crate::permission::plain;
use crate::util::http::without_secrets;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Handler {
    /// Text for `sh`, or for Bash if it asks for that.
    Script { text: String, needs_bash: bool },
    /// A program and its arguments.
    Program(Vec<String>),
    /// A POST of the hook's input. Only the `allowed` variables are filled into its headers.
    Http { url: String, headers: BTreeMap<String, String>, allowed: Vec<String> },
    /// A question for a model, or for a subagent that can look around first.
    Judge { prompt: String, model: Option<String>, is_agent: bool },
}

/// One entry of a `hooks` list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Written {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    shell: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    allowed_env_vars: Vec<String>,
    prompt: Option<String>,
    model: Option<String>,
    #[serde(rename = "if")]
    pub only_if: Option<String>,
    #[serde(default)]
    pub timeout: Value,
    #[serde(default, rename = "async")]
    pub detached: bool,
    #[serde(default)]
    pub async_rewake: bool,
    pub rewake_message: Option<String>,
    pub rewake_summary: Option<String>,
    pub status_message: Option<String>,
    #[serde(default)]
    pub once: bool,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl Written {
    pub fn handler(&self) -> Result<Handler, HookError> {
        let kind = self.kind.as_deref().map(|kind| kind.trim().to_lowercase());
        match kind.as_deref() {
            Some("http") => {
                let url = self.url.as_deref().unwrap_or_default().trim();
                if !url.starts_with("http://") && !url.starts_with("https://") {
                    return Err(HookError::NoUrl);
                }
                let headers = self.headers.clone();
                Ok(Handler::Http {
                    url: url.into(),
                    headers,
                    allowed: self.allowed_env_vars.clone(),
                })
            }
            Some(kind @ ("prompt" | "agent")) => {
                let prompt = self.prompt.clone().filter(|prompt| !prompt.trim().is_empty());
                let prompt = prompt.ok_or(HookError::NoPrompt)?;
                Ok(Handler::Judge { prompt, model: self.model.clone(), is_agent: kind == "agent" })
            }
            _ => {
                let text = self.command.clone().ok_or(HookError::NoCommand)?;
                match &self.args {
                    Some(args) => Ok(Handler::Program([&[text], &args[..]].concat())),
                    None if has_odd_blank(&text) => Err(HookError::OddBlank),
                    None => {
                        let needs_bash = self.shell.as_deref() == Some("bash");
                        Ok(Handler::Script { text, needs_bash })
                    }
                }
            }
        }
    }

    /// Why it cannot run here, though nothing is wrong with it.
    pub fn unsupported(&self) -> Option<String> {
        match (self.kind.as_deref(), self.shell.as_deref()) {
            (Some("mcp_tool"), _) => Some("deputize has no hooks of the type `mcp_tool`".into()),
            (_, None | Some("bash" | "sh")) => None,
            (_, Some(shell)) => Some(format!("its shell is `{shell}`, and only sh and bash run")),
        }
    }

    /// The keys that ask for something and have no effect.
    pub fn unused_keys(&self) -> impl Iterator<Item = &String> {
        let is_label = |key: &str| {
            !key.starts_with(char::is_alphabetic)
                || ["matcher", "description", "comment", "name"].contains(&key)
        };
        self.others.keys().filter(move |key| !is_label(key))
    }
}

/// Whether, outside quotes, it has what looks like a blank or like nothing, and is not to a shell.
fn has_odd_blank(command: &str) -> bool {
    let unquoted = command.split(['\'', '"']).step_by(2);
    unquoted.flat_map(str::chars).any(|c| !c.is_ascii() && plain(&c.to_string()).trim().is_empty())
}

impl fmt::Display for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Script { text, .. } => write!(f, "{text}"),
            Self::Program(words) => write!(f, "{}", words.join(" ")),
            Self::Http { url, .. } => write!(f, "POST {}", without_secrets(url)),
            Self::Judge { prompt, is_agent: false, .. } => write!(f, "prompt: {prompt}"),
            Self::Judge { prompt, is_agent: true, .. } => write!(f, "agent: {prompt}"),
        }
    }
}
