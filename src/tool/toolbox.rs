//! The tools that one agent has.

use std::sync::Arc;

use super::external::External;
use super::{
    Callable, Context, ask_user, bash, edit, glob, grep, read, skill, todo, web_fetch, web_search,
    write,
};
use crate::config::McpServer;
use crate::mcp::Connection;
use crate::message::ToolSpec;
use crate::permission::valid_tool_name;

/// Dropping it ends the MCP servers that were started for this agent alone.
pub struct Toolbox(Vec<Box<dyn Callable>>);

impl Toolbox {
    /// Every tool with something behind it, `delegation` among them, that the agent may have.
    pub async fn assemble(cx: &Context, delegation: Vec<Box<dyn Callable>>) -> Self {
        let mut tools: Vec<Box<dyn Callable>> = vec![
            Box::new(read::Read),
            Box::new(write::Write),
            Box::new(edit::Edit),
            Box::new(glob::Glob),
            Box::new(grep::Grep),
            Box::new(bash::Bash),
            Box::new(web_fetch::WebFetch),
        ];
        if web_search::WebSearch::is_available(cx) {
            tools.push(Box::new(web_search::WebSearch));
        }
        tools.push(Box::new(todo::TodoWrite));
        if cx.knowledge.skills.iter().any(|skill| skill.model_invocable) {
            tools.push(Box::new(skill::UseSkill));
        }
        if cx.is_main() && cx.commons.questions.is_some() {
            tools.push(Box::new(ask_user::AskUserQuestion));
        }
        tools.extend(delegation);

        let custom =
            cx.commons.custom_tools.iter().map(|tool| External::Custom(tool.clone(), tool.spec()));
        let connections = connections(cx).await;
        let remote = connections.iter().flat_map(|server| {
            server.tools().iter().map(|tool| External::Mcp(server.clone(), tool.clone()))
        });
        for tool in
            custom.chain(remote).filter(|tool| !cx.bounds.read_only || tool.suits_read_only(cx))
        {
            // Providers refuse two tools of one name, so a program's own replaces ours.
            tools.retain(|other| other.name() != tool.name());
            tools.push(Box::new(tool));
        }

        tools.retain(|tool| cx.has_tool(tool.name()));
        Self(tools)
    }

    pub fn get(&self, name: &str) -> Option<&dyn Callable> {
        // `Task` is what Claude Code once called it.
        let name = if name == "Task" { "Agent" } else { name };
        self.0.iter().map(Box::as_ref).find(|tool| tool.name() == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|tool| tool.name()).collect()
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.0.iter().map(|tool| tool.spec()).collect()
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|tool| keep(tool.name()));
    }
}

/// The agent's own servers, and the shared ones whose tools it could use.
async fn connections(cx: &Context) -> Vec<Arc<Connection>> {
    let (commons, definition) = (&cx.commons, &cx.definition);
    let open = async |name: &str, server: &McpServer| {
        Connection::open(name, server, &commons.places.cwd, &commons.secrets).await.map(Arc::new)
    };
    let connect = async |name: &String| {
        let own = definition
            .mcp_servers
            .iter()
            .find(|(own, _)| own == name)
            .and_then(|(_, server)| server.as_ref());
        let shared = commons.servers.get(name).zip(commons.config.mcp_servers.get(name));
        let result = match (own, shared) {
            (Some(server), _) => open(name, server).await,
            (None, Some((cell, server))) => cell.get_or_init(|| open(name, server)).await.clone(),
            (None, None) => Err(format!(
                "MCP server `{name}` is not in .mcp.json, ~/.claude.json or --mcp-config, \
                 or waits for trust"
            )),
        };
        let warnings = result.as_ref().map_or_else(std::slice::from_ref, |it| it.warnings());
        warnings.iter().for_each(|warning| cx.recorder.warn(warning));
        result.ok()
    };
    let shared = commons.servers.keys().filter(|name| could_use(cx, name));
    let names: std::collections::BTreeSet<&String> =
        shared.chain(definition.mcp_servers.iter().map(|(name, _)| name)).collect();
    let mut connecting = Vec::new();
    for name in names {
        connecting.push(connect(name));
    }
    futures::future::join_all(connecting).await.into_iter().flatten().collect()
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
