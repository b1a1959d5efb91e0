//! The resources of MCP servers, under the names that Claude Code gives these tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::external::with_images;
use super::remote::Remote;
use super::{Builtin, Fault, Job, Order, Output};
use crate::mcp::Server;
use crate::permission::Action;
use crate::session::{Context, servers};

pub struct ListResources(pub Arc<Remote>);
pub struct ReadResource(pub Arc<Remote>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    server: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    server: String,
    uri: String,
}

fn open_to<'a>(remote: &'a Remote, cx: &Context) -> Vec<&'a Server> {
    remote.servers().filter(|server| !servers::is_denied(cx, &server.name)).collect()
}

fn find<'a>(remote: &'a Remote, name: &str, cx: &Context) -> Result<&'a Server, Fault> {
    let open = open_to(remote, cx);
    let names: Vec<&str> = open.iter().map(|server| &*server.name).collect();
    let unknown = format!("There is no MCP server `{name}`. These exist: {}", names.join(", "));
    open.into_iter().find(|server| server.name == name).ok_or(unknown.into())
}

impl Builtin for ListResources {
    type Input = Which;
    const NAME: &str = "ListMcpResourcesTool";
    const DESCRIPTION: &str = "List the resources of one MCP server, or of all.";
    const ORDER: Order = Order::Reads;

    async fn run(&self, input: Which, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let wanted = match &input.server {
            Some(name) => vec![find(&self.0, name, cx)?],
            None => open_to(&self.0, cx),
        };
        let mut lines = Vec::new();
        for server in wanted {
            let started =
                if input.server.is_some() { Some(server.started().await) } else { server.now() };
            let listed = match started {
                None => Ok(vec!["it is still starting; name it to wait for it".into()]),
                Some(Ok(connection)) if connection.has_resources() => connection.resources().await,
                Some(started) => started.map(|_| Vec::new()),
            };
            let listed = listed.unwrap_or_else(|why| vec![why.to_string()]);
            lines.extend(listed.iter().map(|line| format!("{}: {line}", server.name)));
        }
        Ok(if lines.is_empty() { "There are none.".to_owned() } else { lines.join("\n") }.into())
    }
}

impl Builtin for ReadResource {
    type Input = Resource;
    const NAME: &str = "ReadMcpResourceTool";
    const DESCRIPTION: &str = "Read a resource of an MCP server.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, input: &Resource, cx: &Context) -> Result<Action, Fault> {
        let asks = servers::is_caught(&cx.session.rules.read().ask, &input.server);
        Ok(if asks { Action::Other } else { Action::Harmless })
    }

    async fn run(&self, input: Resource, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let server = find(&self.0, &input.server, cx)?;
        let read = async { server.started().await?.read_resource(&input.uri).await };
        let (text, images) = read.await.map_err(|why| why.to_string())?;
        Ok(with_images(text, images, cx))
    }
}
