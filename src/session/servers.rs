//! Which MCP servers an agent talks to, and starting them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Context;
use super::user_program::{Hold, Program};
use crate::config::{McpServer, McpTransport};
use crate::mcp::{Connection, Launch};
use crate::permission::valid_tool_name;

type Started = Result<Arc<Connection>, String>;

/// The configured servers of one checkout, each started when an agent first needs it.
#[derive(Default)]
pub struct Servers {
    started: Mutex<BTreeMap<String, Arc<OnceCell<Started>>>>,
    /// The checkout is a worktree that no agent has written to yet.
    is_untouched: AtomicBool,
}

impl Servers {
    pub fn of_worktree(is_untouched: bool) -> Self {
        Self { is_untouched: is_untouched.into(), ..Self::default() }
    }

    async fn get(&self, name: &str, start: impl Future<Output = Started>) -> Started {
        let cell = self.started.lock().entry(name.to_owned()).or_default().clone();
        cell.get_or_init(|| start).await.clone()
    }
}

/// The agent's own servers, and the shared ones whose tools it could use.
pub async fn connections(cx: &Context) -> Vec<Arc<Connection>> {
    let Context { services, definition, .. } = cx;
    let is_untouched = cx.bounds.servers.is_untouched.swap(false, Ordering::Relaxed);
    let hold = if is_untouched { Hold::Shown } else { Hold::Server };
    let connect = async |name: &String| {
        let own = definition.mcp_servers.iter().find(|(own, _)| own == name);
        let own = own.and_then(|(_, server)| server.as_ref());
        let result = match (own, services.config.mcp_servers.get(name)) {
            (Some(_), _)
                if services.places.managed.keeps_to_plugins("mcp")
                    && definition.source != crate::definition::Source::Plugin =>
            {
                Err(format!("MCP server `{name}` is blocked: only those of plugins may run"))
            }
            (Some(server), _) => start(cx, name, server, hold).await,
            (None, Some(server)) => {
                // A program works on the folder that it starts in, so each worktree has its own.
                let is_program = matches!(server.transport, McpTransport::Stdio { .. });
                let is_own = is_program && cx.bounds.worktree.is_some();
                let servers = if is_own { &cx.bounds.servers } else { &services.servers };
                servers.get(name, start(cx, name, server, hold)).await
            }
            (None, None) => Err(format!(
                "MCP server `{name}` is not in .mcp.json, ~/.claude.json or --mcp-config, \
                 or waits for trust"
            )),
        };
        let warnings = result.as_ref().map_or_else(std::slice::from_ref, |it| it.warnings());
        warnings.iter().for_each(|warning| cx.handle.warn(warning));
        result.ok()
    };
    let shared =
        services.config.mcp_servers.keys().filter(|name| {
            could_use(cx, name) && !services.config.mcp_policy.is_switched_off(name)
        });
    let names: BTreeSet<&String> =
        shared.chain(definition.mcp_servers.iter().map(|(name, _)| name)).collect();
    let mut connecting = Vec::new();
    for name in names {
        connecting.push(connect(name));
    }
    futures::future::join_all(connecting).await.into_iter().flatten().collect()
}

async fn start(cx: &Context, name: &str, server: &McpServer, hold: Hold) -> Started {
    let folder = &cx.services.places.cwd;
    let secrets = &cx.services.secrets;
    if let Some(why) = crate::mcp::objection(name, server, &cx.services.config.mcp_policy, secrets)
    {
        return Err(format!("MCP server `{name}` is blocked: {why}"));
    }
    let command = |launch: Launch| match &cx.bounds.worktree {
        None => launch.in_folder(folder, secrets),
        Some(worktree) => {
            let words = [vec![launch.program], launch.arguments].concat();
            let variables = launch.variables.into_iter().collect();
            Program { words, is_script: false, variables, folder }.on(worktree, cx, hold)
        }
    };
    Connection::open(name, server, command, secrets)
        .await
        .map(Arc::new)
        .map_err(|error| error.to_string())
}

/// Whether the agent could have some tool of the server. If not, that need not be started.
fn could_use(cx: &Context, server: &str) -> bool {
    let start = valid_tool_name(&format!("mcp__{server}"));
    let may_name = |rule: &String| match rule.split_once('*') {
        Some((head, _)) if start.starts_with(head) => true,
        _ => valid_tool_name(rule).starts_with(&start),
    };
    cx.definition.tools.as_ref().is_none_or(|tools| tools.iter().any(may_name))
}
