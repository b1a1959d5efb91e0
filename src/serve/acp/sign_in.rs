//! Signing in: the protocol's own ways, and those of an editor that shows the pages itself.

use agent_client_protocol::v1::schema::{AuthMethod, AuthMethodAgent, AuthMethodTerminal};
use deputize::console::note;
use deputize::project::{McpServerInfo, McpState, Project};
use deputize::{Conversation, Error, Options};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Editor, ask, blocking};
use crate::shared::browser;

pub const CHATGPT: &str = "chatgpt";

pub fn ways(has_terminal: bool) -> Vec<AuthMethod> {
    let key = AuthMethodTerminal::new("login", "Paste an API key").args(vec!["--login".into()]);
    let plan = AuthMethodAgent::new(CHATGPT, "Sign in with ChatGPT")
        .description("Uses your Plus or Pro plan".to_owned());
    let key = has_terminal.then_some(AuthMethod::Terminal(key));
    key.into_iter().chain([AuthMethod::Agent(plan)]).collect()
}

/// The protocol's `authenticate`, which leaves the browser to us.
pub async fn authenticate(options: Options, way: String) -> Result<Value, Error> {
    if way != CHATGPT {
        return Err(Error::Usage(format!(
            "`authenticate` takes `{CHATGPT}`, not `{way}`. For a key, run `deputize login`"
        )));
    }
    let login = blocking(move || Project::open(&options)).await??.chatgpt_login(false).await?;
    note(&format!("Continue with ChatGPT on this page: {}", login.url()));
    browser::open(login.url());
    login.finish(std::future::pending()).await?;
    Ok(json!({}))
}

/// Signs in to an MCP `server`, or else with ChatGPT. False if the user gave up.
pub async fn through(
    editor: &Editor,
    project: Project,
    server: Option<&str>,
) -> Result<bool, Error> {
    let (paste, pasted) = oneshot::channel();
    let pasted = async { pasted.await.unwrap_or_default() };
    let consent = async |url: String| {
        let answer = ask(editor, "consent", json!({"url": url})).await?;
        let Some(address) = answer["address"].as_str() else { return Ok(false) };
        let _ = paste.send(address.to_owned());
        std::future::pending().await
    };
    match server {
        Some(name) => {
            let login = project.mcp_login(name).await?;
            race(consent(login.url().into()), login.finish(pasted)).await
        }
        None => {
            let login = project.chatgpt_login(false).await?;
            race(consent(login.url().into()), login.finish(pasted)).await
        }
    }
}

/// The editor's question is withdrawn once the browser has come back.
async fn race<T>(
    consent: impl Future<Output = Result<bool, Error>>,
    finish: impl Future<Output = Result<T, Error>>,
) -> Result<bool, Error> {
    tokio::select! {
        given_up = consent => given_up,
        finished = finish => finished.map(|_| true),
    }
}

pub fn servers(conversation: &Conversation) -> Value {
    let describe = |McpServerInfo { name, origin, address, state, .. }| {
        let kind = match state {
            McpState::Starting => "starting",
            McpState::Connected { .. } => "connected",
            McpState::NeedsSignIn => "needsSignIn",
            McpState::Failed(_) => "failed",
            _ => "off",
        };
        let text = state.to_string();
        json!({"name": name, "origin": origin, "address": address, "state": kind, "text": text})
    };
    conversation.mcp_servers().into_iter().map(describe).collect()
}
