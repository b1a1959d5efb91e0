//! Which MCP servers an agent talks to, and starting them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::user_program::{Hold, Program};
use super::{Context, Services};
use crate::config::{McpServer, McpTransport};
use crate::definition::Source;
use crate::mcp::{self, Host, Launch, Server};
use crate::permission::{Rule, valid_tool_name};

/// The configured servers of one checkout.
#[derive(Default)]
pub struct Servers {
    pub started: mcp::Servers,
    /// The checkout is a worktree that no agent has written to yet.
    is_untouched: AtomicBool,
}

impl Servers {
    pub fn of_worktree(is_untouched: bool) -> Self {
        Self { is_untouched: is_untouched.into(), ..Self::default() }
    }
}

impl Services {
    pub fn mcp_host(&self) -> Host<'_> {
        Host { places: &self.places, config: &self.config, secrets: &self.secrets }
    }
}

/// Starts the agent's own servers, and the shared ones whose tools it could use.
pub fn start_for(cx: &Context) -> Vec<Arc<Server>> {
    let Context { services, definition, .. } = cx;
    let is_untouched = cx.bounds.servers.is_untouched.swap(false, Ordering::Relaxed);
    let hold = if is_untouched { Hold::Shown } else { Hold::Server };
    let may_have_own =
        !services.places.managed.keeps_to_plugins("mcp") || definition.source == Source::Plugin;
    let find = |name: &String| {
        let own = definition.mcp_servers.iter().find(|(own, _)| own == name);
        let own = own.and_then(|(_, server)| server.as_ref());
        let absent = |why: &str| Some(Server::absent(name, format!("MCP server `{name}` {why}")));
        match (own, services.config.mcp_servers.get(name)) {
            (Some(server), _) if may_have_own => Some(start(cx, name, server, hold)),
            (Some(_), _) => absent("is blocked: only those of plugins may run"),
            (None, Some(_)) if services.config.mcp_policy.is_switched_off(name) => None,
            // A program works on the folder that it starts in, so each worktree has its own.
            (None, Some(server @ McpServer { transport: McpTransport::Stdio { .. }, .. }))
                if cx.bounds.worktree.is_some() =>
            {
                Some(cx.bounds.servers.started.get(name, || start(cx, name, server, hold)))
            }
            (None, Some(_)) => services.servers.started.shared(name, services.mcp_host()),
            (None, None) => {
                absent("is not in .mcp.json, ~/.claude.json or --mcp-config, or waits for trust")
            }
        }
    };
    let shared = services.config.mcp_servers.keys().filter(|name| could_use(cx, name));
    let names: BTreeSet<&String> =
        shared.chain(definition.mcp_servers.iter().map(|(name, _)| name)).collect();
    names.into_iter().filter_map(find).collect()
}

fn start(cx: &Context, name: &str, server: &McpServer, hold: Hold) -> Arc<Server> {
    let folder = &cx.services.places.cwd;
    let command = |launch: Launch| match &cx.bounds.worktree {
        None => launch.in_folder(folder, &cx.services.secrets),
        Some(worktree) => {
            let words = [vec![launch.program], launch.arguments].concat();
            let variables = launch.variables.into_iter().collect();
            Program { words, is_script: false, variables, folder }.on(worktree, cx, hold)
        }
    };
    Server::start(name, server, cx.services.mcp_host(), &command)
}

/// Whether the agent could have some tool of the server. If not, that need not be started.
fn could_use(cx: &Context, server: &str) -> bool {
    let start = valid_tool_name(&format!("mcp__{server}"));
    let may_name = |rule: &String| match rule.split_once('*') {
        Some((head, _)) if start.starts_with(head) => true,
        _ => valid_tool_name(rule).starts_with(&start) || rule.contains("McpResource"),
    };
    !is_denied(cx, server) && cx.definition.tools.as_ref().is_none_or(|it| it.iter().any(may_name))
}

/// Whether a rule takes the whole server away, and so its resources and prompts too.
pub fn is_denied(cx: &Context, server: &str) -> bool {
    is_caught(&cx.session.rules.read().deny, server) || cx.role.removes(&any_tool(server))
}

pub fn is_caught(rules: &[Rule], server: &str) -> bool {
    rules.iter().any(|rule| rule.is_bare() && rule.names(&any_tool(server)))
}

/// A name that only a rule about the whole server matches.
fn any_tool(server: &str) -> String {
    valid_tool_name(&format!("mcp__{server}__"))
}
