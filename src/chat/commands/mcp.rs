//! `/mcp`: the state of each server, and signing in.

use deputize::project::McpState;
use ratatui::style::Stylize;

use crate::chat::draw::{Block, row};
use crate::chat::state::Chat;

impl Chat {
    pub(super) fn mcp(&mut self, words: &str) {
        match words.split_whitespace().collect::<Vec<_>>()[..] {
            [] => self.list_servers(),
            ["reconnect"] => self.reconnect(),
            ["login", name] => self.sign_in(name.to_owned()),
            _ => self.note("/mcp takes `login NAME`, `reconnect`, or nothing."),
        }
    }

    fn reconnect(&mut self) {
        self.conversation.start_mcp_servers();
        let mut starting = self.conversation.mcp_servers();
        starting.retain(|server| server.state == McpState::Starting);
        if !starting.is_empty() {
            let names: Vec<_> = starting.into_iter().map(|server| server.name).collect();
            self.note(format!("Connecting to {}…", names.join(", ")));
        }
        self.spawn(async |it| it.wait_for_mcp_servers().await, |chat, ()| chat.list_servers());
    }

    fn list_servers(&mut self) {
        let servers = self.conversation.mcp_servers();
        if servers.is_empty() {
            return self.note("No MCP server is set up. `deputize mcp add` adds one.");
        }
        for server in servers {
            let title = row![server.name.clone().bold(), format!(" · {}", server.address).dim()];
            self.transcript.push(Block::single(title).lead("  "));
            let fix = match server.state {
                McpState::NeedsSignIn => format!(": /mcp login {}", server.name),
                McpState::Failed(_) => "\n/mcp reconnect tries again".into(),
                _ => String::new(),
            };
            let mut lines: Vec<String> =
                format!("{}{fix}", server.state).lines().map(str::to_owned).collect();
            if let McpState::Connected { prompts, .. } = server.state {
                lines.extend(prompts.iter().map(|(name, about)| format!("/{name} {about}")));
            }
            lines.into_iter().for_each(|line| self.transcript.push(Block::text(line).lead("    ")));
        }
    }

    fn sign_in(&mut self, name: String) {
        let project = self.project();
        let done = format!("You are signed in to {name}.");
        self.attempt(
            async move |_| project?.mcp_login(&name).await,
            |chat, login| {
                let url = login.url().to_owned();
                chat.await_consent(
                    &url,
                    async |pasted| login.finish(pasted).await,
                    |chat, is_in| {
                        if is_in {
                            chat.note(done);
                            chat.reconnect();
                        }
                    },
                );
            },
        );
    }
}
