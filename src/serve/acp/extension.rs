//! The `_deputize/…` requests, for editors that draw the tree and act on it.

use agent_client_protocol::v1::schema::{ExtRequest, SessionId};
use deputize::{Error, FileChange};
use serde::Deserialize;
use serde_json::{Value, json};

use super::server::Server;
use super::{blocking, commands};

const PREFIX: &str = "_deputize/";
const METHODS: [&str; 6] = ["agents", "stop", "send", "worktrees", "changes", "merge"];
/// A file past this size is named, and its text left out.
const LARGEST_FILE: usize = 2 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call {
    session_id: SessionId,
    #[serde(flatten)]
    method: Method,
}

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Method {
    Agents,
    Stop { agent_id: String },
    Send { agent_id: String, text: String },
    Worktrees,
    Changes { branch: String },
    Merge { branch: String },
}

pub fn knows(method: &str) -> bool {
    method.strip_prefix(PREFIX).is_some_and(|name| METHODS.contains(&name))
}

pub async fn call(server: &Server, request: &ExtRequest) -> Result<Value, Error> {
    let Call { session_id, method } =
        parse(request).map_err(|error| Error::Usage(format!("{}: {error}", request.method)))?;
    let conversation = server.session(&session_id)?.conversation.clone();
    Ok(match method {
        Method::Agents => {
            let all = blocking(move || conversation.agents()).await?;
            let offered = all.iter().filter(|agent| agent.is_delegable() && !agent.is_hidden());
            let described = offered.map(|agent| {
                json!({
                    "name": agent.name,
                    "handle": agent.handle(),
                    "description": agent.description,
                    "source": agent.source,
                    "path": agent.path.as_ref().map(|path| path.to_string_lossy()),
                })
            });
            json!({"agents": described.collect::<Value>()})
        }
        Method::Stop { agent_id } => json!({"stopped": conversation.stop(&agent_id)}),
        Method::Send { agent_id, text } => {
            json!({"delivered": conversation.send(&agent_id, &text).await?})
        }
        Method::Worktrees => {
            let worktrees = serde_json::to_value(conversation.worktrees().list().await?);
            json!({"worktrees": worktrees.map_err(|error| Error::Failed(error.to_string()))?})
        }
        Method::Changes { branch } => {
            let changes = conversation.worktrees().changes(&branch).await?;
            json!({"files": changes.iter().map(change).collect::<Value>()})
        }
        Method::Merge { branch } => {
            json!({"files": commands::merge_branch(&conversation, &branch).await?})
        }
    })
}

fn parse(request: &ExtRequest) -> serde_json::Result<Call> {
    let mut fields: serde_json::Map<String, Value> = serde_json::from_str(request.params.get())?;
    fields.insert("method".into(), request.method.trim_start_matches(PREFIX).into());
    serde_json::from_value(fields.into())
}

fn change(change: &FileChange) -> Value {
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) if text.len() <= LARGEST_FILE => text.to_owned(),
        _ => format!("({} bytes that cannot be shown here)", bytes.len()),
    };
    json!({
        "path": change.path.to_string_lossy(),
        "before": change.before.as_deref().map(text),
        "after": change.after.as_deref().map(text),
    })
}
