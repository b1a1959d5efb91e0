//! The MCP tools that one agent may use, as their servers come up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures::future::join_all;

use super::Callable;
use super::external::External;
use crate::mcp::{McpError, Server};
use crate::session::{Context, servers};
use crate::util::text::{clip, fair_share};

/// The bytes of names, descriptions and schemas that go whole into every request.
const USUAL_ROOM: usize = 8_000;
/// The bytes in which the other tools are named.
const NAMES_ROOM: usize = 6_000;
/// The bytes that all servers' instructions share.
const INSTRUCTIONS_ROOM: usize = 6_000;

pub struct Remote(Vec<Source>);

pub struct Source {
    pub server: Arc<Server>,
    /// Set once its start has ended.
    tools: OnceLock<Vec<External>>,
    /// The agent has been given its instructions.
    is_explained: AtomicBool,
}

/// How an agent learns of its MCP tools.
#[derive(Default)]
pub struct Offer {
    pub whole: Vec<External>,
    /// A line for each server whose tools must be fetched.
    pub named: Vec<String>,
}

impl Source {
    fn tools(&self) -> &[External] {
        self.tools.get().map_or(&[], Vec::as_slice)
    }

    fn size(&self) -> usize {
        self.tools().iter().map(|tool| serde_json::json!(tool.spec()).to_string().len()).sum()
    }

    /// The names of its tools, or why they are not known. `None` if it will have none.
    fn names(&self, cx: &Context) -> Option<Vec<String>> {
        let names: Vec<String> = match (self.tools.get(), self.server.now()) {
            (Some(_), Some(Err(McpError::SignIn(_)))) => vec!["(the user must sign in)".into()],
            (Some(tools), _) => tools.iter().map(|tool| tool.name().to_owned()).collect(),
            (None, _) => {
                let mut known = self.server.remembered.clone().unwrap_or_default();
                known.retain(|name| cx.has_tool(name));
                if known.is_empty() { vec!["(starting)".into()] } else { known }
            }
        };
        (!names.is_empty()).then_some(names)
    }
}

impl Remote {
    pub fn start(cx: &Context) -> Self {
        let source = |server| Source { server, tools: OnceLock::new(), is_explained: false.into() };
        Self(servers::start_for(cx).into_iter().map(source).collect())
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.0.iter().map(|source| &*source.server)
    }

    pub fn tools(&self) -> impl Iterator<Item = &External> {
        self.0.iter().flat_map(Source::tools)
    }

    /// What servers with a `wanted` tool say of their use, if the agent has not been told yet.
    pub fn instructions(&self, wanted: impl Fn(&External) -> bool) -> String {
        let mut untold = Vec::new();
        for source in self.0.iter().filter(|source| source.tools().iter().any(&wanted)) {
            if let Some(Ok(connection)) = source.server.now()
                && !connection.instructions().is_empty()
                && !source.is_explained.swap(true, Ordering::Relaxed)
            {
                untold.push((&source.server.name, connection));
            }
        }
        let lengths = untold.iter().map(|(_, connection)| connection.instructions().len());
        let share = fair_share(lengths, INSTRUCTIONS_ROOM);
        let sections = untold.iter().map(|(name, connection)| {
            format!("# From the MCP server {name}\n{}\n\n", clip(connection.instructions(), share))
        });
        sections.collect()
    }

    /// Takes in the servers whose start has ended, and warns of what went wrong.
    pub fn catch_up(&self, cx: &Context) {
        for source in self.0.iter().filter(|source| source.tools.get().is_none()) {
            let mut tools = Vec::new();
            match source.server.now() {
                None => continue,
                Some(Err(why)) => cx.handle.warn(why.to_string()),
                Some(Ok(connection)) => {
                    connection.warnings().iter().for_each(|warning| cx.handle.warn(warning));
                    let all = connection.tools().iter().filter(|tool| cx.has_tool(&tool.spec.name));
                    tools.extend(all.map(|tool| External::Mcp(connection.clone(), tool.clone())));
                    tools.retain(|tool| !cx.bounds.read_only || tool.suits_read_only(cx));
                }
            }
            source.tools.get_or_init(|| tools);
        }
    }

    /// Waits for the `wanted` servers to start, or to fail.
    pub async fn wait_for(&self, cx: &Context, wanted: impl Fn(&Server) -> bool) {
        let waits: Vec<_> = self.servers().filter(|it| wanted(it)).map(Server::started).collect();
        join_all(waits).await;
        self.catch_up(cx);
    }

    /// Gives whole the tools of as many servers as fit, the smallest first, and names the others.
    pub async fn offer(&self, cx: &Context) -> Offer {
        let mut room = room(cx);
        if room == usize::MAX {
            self.wait_for(cx, |_| true).await;
        }
        join_all(self.servers().map(Server::wait_briefly)).await;
        self.catch_up(cx);
        let mut sources: Vec<(usize, &Source)> = self.0.iter().map(|it| (it.size(), it)).collect();
        sources.sort_by_key(|(size, _)| *size);
        let mut offer = Offer::default();
        let mut lists = Vec::new();
        for (size, source) in sources {
            if size > 0 && (source.server.always_load || size <= room) {
                room = room.saturating_sub(size);
                offer.whole.extend_from_slice(source.tools());
            } else {
                lists.extend(source.names(cx).map(|names| (&source.server.name, names)));
            }
        }
        let length = |names: &[String]| names.iter().map(|name| name.len() + 1).sum();
        let share = fair_share(lists.iter().map(|(_, names)| length(names)), NAMES_ROOM);
        for (server, names) in lists {
            let mut used = 0;
            let fits = |name: &&String| {
                used += name.len() + 1;
                used <= share
            };
            let shown = names.iter().take_while(fits).count();
            let rest = match names.len() - shown {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            offer.named.push(format!("{server}: {}{rest}", names[..shown].join(" ")));
        }
        offer
    }
}

/// `usize::MAX` if the user wants no tool to be fetched.
fn room(cx: &Context) -> usize {
    let is_denied = cx.session.rules.read().deny.iter().any(|rule| rule.names("ToolSearch"));
    let setting = cx.services.config.env.stated("ENABLE_TOOL_SEARCH").unwrap_or_default();
    let percent = |percent: usize| {
        let window = cx.model().facts.context_window() as usize;
        (window / 100).saturating_mul(percent.min(100) * 4)
    };
    match setting.as_str() {
        _ if is_denied || cx.role.removes("ToolSearch") => usize::MAX,
        "false" | "0" => usize::MAX,
        "true" | "1" => 0,
        "auto" => percent(10),
        other => {
            other.strip_prefix("auto:").and_then(|it| it.parse().ok()).map_or(USUAL_ROOM, percent)
        }
    }
}
