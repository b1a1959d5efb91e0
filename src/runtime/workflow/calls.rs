//! What a script can send, and those of its calls that start no agent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::agents::Options;
use crate::baseline::quote;
use crate::policy::gate;
use crate::runtime::command::{run_command, show_result};
use crate::runtime::merging::Merger;
use crate::runtime::worktree_tools::{MergeWorktree, writers};
use crate::runtime::worktrees::owner_of;
use crate::session::Context;
use crate::tool::{Builtin, Output};
use crate::types::message::ToolCall;
use crate::types::receipt::{Receipt, Status};
use crate::worktree::Merge;

/// What every message has.
#[derive(Deserialize)]
pub struct Envelope {
    /// Set if the script waits for a result.
    pub id: Option<u64>,
    /// The place in the script that it comes from.
    pub at: Option<String>,
    pub op: String,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Message {
    Agent {
        prompt: String,
        options: Options,
    },
    Delegate {
        prompt: String,
        options: Options,
    },
    Sh {
        command: Command,
        options: ShellOptions,
    },
    Merge {
        of: Host,
    },
    Sleep {
        ms: f64,
    },
    Load {
        name: Option<String>,
        path: Option<String>,
    },
    Phase {
        text: String,
    },
    Log {
        text: String,
    },
    Warn {
        text: String,
    },
    Fail {
        text: String,
    },
    /// `parallel` or `pipeline` has made null of the error of this kind of call.
    Dropped {
        text: String,
    },
    Return {
        value: Option<Value>,
    },
    Throw {
        text: String,
    },
}

/// A finished agent, as a script names one. It is another once it has been tried again.
#[derive(Clone, Deserialize, Serialize)]
pub struct Host {
    pub id: String,
    status: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Command {
    Text(String),
    Words(Vec<String>),
}

impl Command {
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Words(words) => {
                words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
            }
        }
    }
}

#[derive(Deserialize)]
pub struct ShellOptions {
    pub r#in: Option<Host>,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

pub async fn sh(cx: &Arc<Context>, command: String, host: Option<Host>) -> Result<Value, String> {
    let ran = run_command(cx, &command, host.as_ref().map(|host| &*host.id)).await;
    let ran = ran.map_err(|error| error.to_string())?;
    Ok(json!({"exitCode": ran.exit_code, "output": ran.output}))
}

/// It passes the gate as a MergeWorktree call.
pub async fn merge(cx: &Arc<Context>, of: Host) -> Result<Value, String> {
    let owner = owner_of(&cx.session, &of.id).map_err(|error| error.to_string())?;
    // The rules must see every file that it will have.
    let writers = writers(cx, &owner);
    for writer in &writers {
        writer.ended().await;
    }
    let last = writers.last().and_then(|writer| writer.answer_to_call());
    if let Some(Receipt { id, status, .. }) = last.filter(|it| it.status != Status::Completed) {
        let error = format!("{id} did not complete: {status}");
        return Ok(json!({"status": "conflict", "files": [], "error": error}));
    }
    if owner.read(|receipt| receipt.worktree.is_none()) {
        return Ok(json!({"status": "merged", "files": []}));
    }
    let mut call = ToolCall::new(MergeWorktree::NAME, json!({"agent_id": of.id}));
    let mut result = Value::Null;
    let work = async |_| {
        let merged = Merger::of(cx).merge(&of.id).await.map_err(|error| error.to_string())?;
        let why = merged.complaint();
        result = match merged {
            Merge::Applied(files) => json!({"status": "merged", "files": files}),
            Merge::Conflict(files) => json!({"status": "conflict", "files": files, "error": why}),
            Merge::Gone => return Err(format!("the worktree of {} is discarded", of.id).into()),
            _ => json!({"status": "conflict", "files": [], "error": why}),
        };
        Ok(Output { is_error: why.is_some(), ..result.to_string().into() })
    };
    match gate::pass_with(cx, &MergeWorktree, &mut call, work).await {
        Ok(output) => {
            show_result(cx, &call, &output.text, output.is_error);
            Ok(result)
        }
        Err(fault) => Err(gate::record(cx, &call, fault)),
    }
}
