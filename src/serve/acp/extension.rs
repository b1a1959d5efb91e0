//! The `_deputize/…` requests, for editors that draw the tree and act on it.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ContentBlock, ExtRequest, SessionId};
use deputize::Error;
use deputize::project::ExportFormat;
use deputize::worktree::FileChange;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::project::{self, Draft};
use super::server::Server;
use super::{Editor, blocking, input, plugins, sign_in};
use crate::shared::plugins::switched;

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
    "logins",
    "signIn",
    "signOut",
    "servers",
    "plugins",
    "installPlugin",
    "updatePlugin",
    "uninstallPlugin",
    "switchPlugin",
    "configurePlugin",
    "addMarketplace",
    "export",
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
    Logins {
        cwd: PathBuf,
    },
    SignIn {
        cwd: PathBuf,
        server: Option<String>,
    },
    SignOut {
        cwd: PathBuf,
        provider: String,
    },
    Servers {
        session_id: SessionId,
        #[serde(default)]
        connect: bool,
    },
    Plugins {
        cwd: PathBuf,
    },
    InstallPlugin {
        cwd: PathBuf,
        plugin: String,
    },
    UpdatePlugin {
        cwd: PathBuf,
        plugin: String,
    },
    UninstallPlugin {
        cwd: PathBuf,
        plugin: String,
    },
    SwitchPlugin {
        cwd: PathBuf,
        plugin: String,
        enabled: bool,
    },
    ConfigurePlugin {
        cwd: PathBuf,
        plugin: String,
        key: String,
        value: String,
    },
    AddMarketplace {
        cwd: PathBuf,
        source: String,
    },
    Export {
        session_id: SessionId,
        name: PathBuf,
    },
}

pub fn knows(method: &str) -> bool {
    method.strip_prefix(PREFIX).is_some_and(|name| METHODS.contains(&name))
}

pub async fn call(server: &Server, request: &ExtRequest, editor: &Editor) -> Result<Value, Error> {
    let call =
        parse(request).map_err(|error| Error::Usage(format!("{}: {error}", request.method)))?;
    let options = |cwd| project::options_in(&server.options, cwd);
    let open = |cwd| project::open(&server.options, cwd);
    let conversation = |id| server.session(&id).map(|session| session.conversation.clone());
    Ok(match call {
        Call::Agents { cwd } => project::agents(options(cwd)?).await?,
        Call::Problems { cwd } => project::problems(options(cwd)?).await?,
        Call::Create { cwd, agent } => project::create(options(cwd)?, agent).await?,
        Call::Setup { session_id } => {
            let conversation = conversation(session_id)?;
            let project = open(conversation.folder().into()).await?;
            project::setup(project, conversation.model().err()).await?
        }
        Call::Login { cwd, provider, key } => {
            project::login(open(cwd).await?, provider, &key).await?
        }
        Call::Trust { cwd } => {
            open(cwd).await?.set_trusted(true)?;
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
        Call::Logins { cwd } => json!({"logins": open(cwd).await?.logins()}),
        Call::SignIn { cwd, server } => {
            json!({"signedIn": sign_in::through(editor, open(cwd).await?, server.as_deref()).await?})
        }
        Call::SignOut { cwd, provider } => {
            json!({"revoked": open(cwd).await?.logout(&provider).await?})
        }
        Call::Servers { session_id, connect } => {
            let conversation = conversation(session_id)?;
            if connect {
                conversation.start_mcp_servers();
            }
            json!({"servers": sign_in::servers(&conversation)})
        }
        Call::Plugins { cwd } => {
            let store = open(cwd).await?.plugins();
            blocking(move || plugins::list(&store)).await??
        }
        Call::InstallPlugin { cwd, plugin } => {
            plugins::install(editor, open(cwd).await?.plugins(), plugin, false).await?
        }
        Call::UpdatePlugin { cwd, plugin } => {
            plugins::install(editor, open(cwd).await?.plugins(), plugin, true).await?
        }
        Call::UninstallPlugin { cwd, plugin } => {
            json!({"id": open(cwd).await?.plugins().uninstall(&plugin)?})
        }
        Call::SwitchPlugin { cwd, plugin, enabled } => {
            let plugin = open(cwd).await?.plugins().set_enabled(&plugin, enabled)?;
            json!({"text": switched(&plugin, enabled)})
        }
        Call::ConfigurePlugin { cwd, plugin, key, value } => {
            open(cwd).await?.plugins().configure(&plugin, &key, &value)?;
            json!({})
        }
        Call::AddMarketplace { cwd, source } => {
            let store = open(cwd).await?.plugins();
            json!({"name": store.add_marketplace(&source, &|_| {}).await?})
        }
        Call::Export { session_id, name } => {
            let conversation = conversation(session_id)?;
            let project = open(conversation.folder().into()).await?;
            json!({"text": project.export(conversation.id(), ExportFormat::of_file(&name)).await?})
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
