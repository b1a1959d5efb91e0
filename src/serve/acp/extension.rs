//! The `_deputize/…` requests, for editors that draw the tree and act on it.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ContentBlock, ExtRequest, SessionId};
use deputize::Error;
use deputize::worktree::FileChange;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::input;
use super::project::{self, Draft};
use super::server::Server;

const PREFIX: &str = "_deputize/";
const METHODS: &[&str] = &[
    "agents",
    "problems",
    "create",
    "setup",
    "login",
    "trust",
    "interrupt",
    "stop",
    "send",
    "worktrees",
    "changes",
    "merge",
    "discard",
];
/// A file past this size is named, and its text left out.
const LARGEST_FILE: usize = 2 << 20;

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Call {
    Agents {
        cwd: PathBuf,
    },
    Problems {
        cwd: PathBuf,
    },
    Create {
        cwd: PathBuf,
        agent: Draft,
    },
    Setup {
        session_id: SessionId,
    },
    Login {
        cwd: PathBuf,
        provider: Option<String>,
        key: String,
    },
    Trust {
        cwd: PathBuf,
    },
    Interrupt {
        session_id: SessionId,
    },
    Stop {
        session_id: SessionId,
        agent_id: String,
    },
    Send {
        session_id: SessionId,
        agent_id: String,
        text: String,
        #[serde(default)]
        context: Vec<ContentBlock>,
    },
    Worktrees {
        session_id: SessionId,
    },
    Changes {
        session_id: SessionId,
        branch: String,
    },
    Merge {
        session_id: SessionId,
        branch: String,
    },
    Discard {
        session_id: SessionId,
        branch: String,
    },
}

pub fn knows(method: &str) -> bool {
    method.strip_prefix(PREFIX).is_some_and(|name| METHODS.contains(&name))
}

pub async fn call(server: &Server, request: &ExtRequest) -> Result<Value, Error> {
    let call =
        parse(request).map_err(|error| Error::Usage(format!("{}: {error}", request.method)))?;
    let options = |cwd| project::options_in(&server.options, cwd);
    let conversation = |id| server.session(&id).map(|session| session.conversation.clone());
    Ok(match call {
        Call::Agents { cwd } => project::agents(options(cwd)?).await?,
        Call::Problems { cwd } => project::problems(options(cwd)?).await?,
        Call::Create { cwd, agent } => project::create(options(cwd)?, agent).await?,
        Call::Setup { session_id } => {
            let conversation = conversation(session_id)?;
            let project = project::open(&server.options, conversation.folder().into()).await?;
            project::setup(project, conversation.model().err()).await?
        }
        Call::Login { cwd, provider, key } => {
            project::login(project::open(&server.options, cwd).await?, provider, &key).await?
        }
        Call::Trust { cwd } => {
            project::open(&server.options, cwd).await?.set_trusted(true)?;
            json!({})
        }
        Call::Interrupt { session_id } => {
            json!({"interrupted": conversation(session_id)?.interrupt()})
        }
        Call::Stop { session_id, agent_id } => {
            json!({"stopped": conversation(session_id)?.stop(&agent_id)})
        }
        Call::Send { session_id, agent_id, text, context } => {
            let conversation = conversation(session_id)?;
            let (context, withheld) = input::withhold(context, &conversation);
            let text = [vec![text], input::from_blocks(context)?.attachments].concat().join("\n\n");
            let withheld: Value = withheld.iter().map(|path| path.to_string_lossy()).collect();
            json!({"delivered": conversation.send(&agent_id, &text).await?, "withheld": withheld})
        }
        Call::Worktrees { session_id } => {
            let waiting = conversation(session_id)?.worktrees().list().await?;
            let waiting = serde_json::to_value(waiting);
            json!({"worktrees": waiting.map_err(|error| Error::Failed(error.to_string()))?})
        }
        Call::Changes { session_id, branch } => {
            let changes = conversation(session_id)?.worktrees().changes(&branch).await?;
            json!({"files": changes.iter().map(change).collect::<Value>()})
        }
        Call::Merge { session_id, branch } => {
            json!({"files": conversation(session_id)?.merge_worktree(&branch).await?})
        }
        Call::Discard { session_id, branch } => {
            conversation(session_id)?.worktrees().discard(&branch).await?;
            json!({})
        }
    })
}

fn parse(request: &ExtRequest) -> serde_json::Result<Call> {
    let mut fields: serde_json::Map<String, Value> = serde_json::from_str(request.params.get())?;
    fields.insert("method".into(), request.method.trim_start_matches(PREFIX).into());
    serde_json::from_value(fields.into())
}

fn change(change: &FileChange) -> Value {
    let mut described = json!({
        "path": change.path.to_string_lossy(),
        "before": change.before.as_deref().map(text),
        "after": change.after.as_deref().map(text),
    });
    if let Some([before, after]) = &change.modes {
        described["modes"] = json!({"before": before, "after": after});
    }
    described
}

/// A file's content as text that differs wherever the bytes do.
fn text(bytes: &[u8]) -> String {
    if bytes.len() > LARGEST_FILE || bytes.contains(&0) {
        let hash = Sha256::digest(bytes);
        let hash: String = hash[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        return format!("({} bytes that cannot be shown here; SHA-256 {hash}…)", bytes.len());
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}
