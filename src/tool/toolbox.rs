//! The tools that one agent has.

use super::external::External;
use super::patch::ApplyPatch;
use super::{
    Builtin, Callable, ask_user, bash, edit, glob, grep, read, todo, web_fetch, web_search, write,
};
use crate::session::{Context, servers};
use crate::types::message::ToolSpec;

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
        if cx.is_main() && cx.session.questions.is_some() {
            tools.push(Box::new(ask_user::AskUserQuestion));
        }
        tools.extend(delegation);

        let custom =
            cx.services.custom_tools.iter().map(|tool| External::Custom(tool.clone(), tool.spec()));
        let connections = servers::connections(cx).await;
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
        if offers_patch(cx) {
            tools.push(Box::new(ApplyPatch));
        }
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

/// A patch is another way to write Edit's calls, so it comes and goes with that tool.
fn offers_patch(cx: &Context) -> bool {
    let replaces_ours = |name: &str| ["Edit", "Write", ApplyPatch::NAME].contains(&name);
    cx.model().facts.apply_patch()
        && cx.has_tool("Edit")
        && !cx.services.custom_tools.iter().any(|tool| replaces_ours(&tool.spec().name))
}
