//! The tools that one agent has.

use std::sync::Arc;

use super::external::External;
use super::patch::ApplyPatch;
use super::remote::Remote;
use super::resources::{ListResources, ReadResource};
use super::tool_search::{CallTool, ToolSearch};
use super::{
    Builtin, Callable, ask_user, bash, edit, glob, grep, read, todo, web_fetch, web_search, write,
};
use crate::mcp::Server;
use crate::session::Context;
use crate::types::message::{ToolCall, ToolSpec};

const FETCHING: [&str; 2] = [ToolSearch::NAME, CallTool::NAME];

/// Dropping it ends the MCP servers that were started for this agent alone.
pub struct Toolbox {
    /// Those that its model is given.
    tools: Vec<Box<dyn Callable>>,
    /// Every MCP tool that it may call, given or not.
    remote: Arc<Remote>,
    /// The servers whose tools ToolSearch fetches, with their names.
    named: Vec<String>,
}

impl Toolbox {
    /// Every tool with something behind it, `delegation` among them, that the agent may have.
    pub fn assemble(cx: &Context, delegation: Vec<Box<dyn Callable>>) -> Self {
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
        if cx.is_main() && cx.session.questions.is_some() {
            tools.push(Box::new(ask_user::AskUserQuestion));
        }
        tools.extend(delegation);

        let custom =
            cx.services.custom_tools.iter().map(|tool| External::Custom(tool.clone(), tool.spec()));
        let remote = Arc::new(Remote::start(cx));
        let has_servers = remote.servers().next().is_some();
        if has_servers {
            tools.push(Box::new(ListResources(remote.clone())));
            tools.push(Box::new(ReadResource(remote.clone())));
        }
        for tool in custom.filter(|tool| !cx.bounds.read_only || tool.suits_read_only(cx)) {
            // Providers refuse two tools of one name, so a program's own replaces ours.
            tools.retain(|other| other.name() != tool.name());
            tools.push(Box::new(tool));
        }

        tools.retain(|tool| cx.has_tool(tool.name()));
        if offers_patch(cx) {
            tools.push(Box::new(ApplyPatch));
        }
        // They only lead to tools that the agent has, so its list need not name them.
        if has_servers && tools.iter().all(|tool| !FETCHING.contains(&tool.name())) {
            tools.push(Box::new(ToolSearch(remote.clone())));
            tools.push(Box::new(CallTool));
        }
        Self { tools, remote, named: Vec::new() }
    }

    /// Settles how a new agent is told of its MCP tools. A slow server is not waited for.
    pub async fn offer_remote(&mut self, cx: &Context) {
        if self.remote.servers().next().is_none() {
            return;
        }
        let offer = self.remote.offer(cx).await;
        let may_have_resources = self.remote.servers().any(|server| match server.now() {
            Some(started) => started.is_ok_and(|connection| connection.has_resources()),
            None => true,
        });
        self.retain(|name| match name {
            ListResources::NAME | ReadResource::NAME => may_have_resources,
            _ => !FETCHING.contains(&name) || !offer.named.is_empty(),
        });
        for tool in offer.whole {
            if self.tools.iter().all(|other| other.name() != tool.name()) {
                self.tools.push(Box::new(tool));
            }
        }
        self.named = offer.named;
    }

    /// What the MCP servers that have started say of their use. A later one's comes with a search.
    pub fn instructions(&self) -> String {
        self.remote.instructions(|_| true)
    }

    /// Takes in the MCP servers that have started, or failed, since it last looked.
    pub fn catch_up(&self, cx: &Context) {
        self.remote.catch_up(cx);
    }

    /// Waits for the server that a tool of this name would be from. Fails as that server has.
    pub async fn reach(&self, name: &str, cx: &Context) -> Result<(), String> {
        if self.get(name).is_some() {
            return Ok(());
        }
        let is_its = |server: &Server| name.starts_with(&server.prefix());
        self.remote.wait_for(cx, is_its).await;
        let failure = self.remote.servers().filter(|it| is_its(it)).find_map(|it| it.now()?.err());
        match failure {
            Some(why) if self.get(name).is_none() => Err(why.to_string()),
            _ => Ok(()),
        }
    }

    /// The call itself or, for one of CallTool, the call that it stands for.
    pub fn unwrap(&self, call: ToolCall) -> ToolCall {
        let is_ours = self.get(ToolSearch::NAME).is_some();
        CallTool::unwrap(&call).filter(|_| is_ours).unwrap_or(call)
    }

    pub fn get(&self, name: &str) -> Option<&dyn Callable> {
        // `Task` is what Claude Code once called it.
        let name = if name == "Task" { "Agent" } else { name };
        let remote = self.remote.tools().map(|tool| tool as &dyn Callable);
        self.tools.iter().map(Box::as_ref).chain(remote).find(|tool| tool.name() == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name()).collect()
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let mut specs: Vec<ToolSpec> = self.tools.iter().map(|tool| tool.spec()).collect();
        if let Some(search) = specs.iter_mut().find(|spec| spec.name == ToolSearch::NAME) {
            self.named.iter().for_each(|line| search.description.push_str(&format!("\n{line}")));
        }
        specs
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.tools.retain(|tool| keep(tool.name()));
    }
}

/// A patch is another way to write Edit's calls, so it comes and goes with that tool.
fn offers_patch(cx: &Context) -> bool {
    let replaces_ours = |name: &str| ["Edit", "Write", ApplyPatch::NAME].contains(&name);
    cx.model().facts.apply_patch()
        && cx.has_tool("Edit")
        && !cx.services.custom_tools.iter().any(|tool| replaces_ours(&tool.spec().name))
}
