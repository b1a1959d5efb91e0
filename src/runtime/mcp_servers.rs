//! What the user does with MCP servers: their state, their prompts, and attaching their resources.

use super::Conversation;
use crate::agent::Halt;
use crate::mcp::{McpServerInfo, McpState};
use crate::permission::valid_tool_name;
use crate::session::{Context, servers};
use crate::util::text::clip;

impl Conversation {
    /// Starts the MCP servers ahead of their need, and anew those that have failed. It waits for none.
    pub fn start_mcp_servers(&self) {
        let services = &self.session.services;
        services.servers.started.forget_dead();
        for name in services.config.mcp_servers.keys() {
            if !servers::is_caught(&self.session.rules.read().deny, name) {
                services.servers.started.shared(name, services.mcp_host());
            }
        }
    }

    /// Waits until each MCP server that is starting has answered or failed.
    pub async fn wait_for_mcp_servers(&self) {
        self.session.services.servers.started.settled().await;
    }

    /// The MCP servers of the settings, as they are now.
    pub fn mcp_servers(&self) -> Vec<McpServerInfo> {
        let services = &self.session.services;
        services.servers.started.describe(services.mcp_host())
    }

    pub(super) fn mcp_prompts(&self) -> impl Iterator<Item = (String, String)> {
        self.mcp_servers().into_iter().flat_map(|server| match server.state {
            McpState::Connected { prompts, .. } => prompts,
            _ => Vec::new(),
        })
    }
}

/// Adds to the user's prompt the text of `/mcp__server__prompt`, and of each `@server:uri`.
pub async fn use_typed(cx: &Context) -> Result<(), Halt> {
    let services = &cx.services;
    let typed = cx.run.typed.trim();
    let command =
        typed.strip_prefix('/').map(|it| it.split_once(char::is_whitespace).unwrap_or((it, "")));
    let connect = async |name: &str| {
        let is_open = !servers::is_denied(cx, name);
        let server = is_open.then(|| services.servers.started.shared(name, services.mcp_host()));
        let server =
            server.flatten().ok_or(format!("the settings take MCP server `{name}` away"))?;
        server.started().await.map_err(|why| why.to_string())
    };
    for name in services.config.mcp_servers.keys() {
        if let Some((command, arguments)) = command
            && command.starts_with(&valid_tool_name(&format!("mcp__{name}__")))
        {
            let failed = |why: String| Halt::failed(format!("/{command}: {why}"));
            let connection = connect(name).await.map_err(failed)?;
            let text = connection.prompt(command, arguments).await;
            cx.handle.tell(text.map_err(|why| failed(why.to_string()))?);
        }
        let mention = format!("@{name}:");
        let uris: Vec<&str> =
            typed.split_whitespace().filter_map(|it| it.strip_prefix(&mention)).collect();
        for uri in uris {
            let uri = uri.trim_end_matches(['.', ',', ';', '?', '!', ')']);
            // Without a scheme it is a plugin's agent, or a line of a file.
            if url::Url::parse(uri).is_err() {
                continue;
            }
            let read = async {
                connect(name).await?.read_resource(uri).await.map_err(|why| why.to_string())
            };
            match read.await {
                Ok((text, images)) => {
                    if !images.is_empty() {
                        cx.handle.warn(format!("the pictures of {mention}{uri} are not attached"));
                    }
                    let text = clip(&text, cx.result_room());
                    cx.handle.tell(format!("<resource server={name:?}>\n{text}\n</resource>"));
                }
                Err(why) => cx.handle.warn(format!("{mention}{uri} is not attached: {why}")),
            }
        }
    }
    Ok(())
}
