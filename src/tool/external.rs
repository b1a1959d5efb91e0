//! Tools that are not ours: a program's own, and MCP servers'. Neither runs in the sandbox.

use std::sync::Arc;

use serde_json::Value;

use super::{Callable, Fault, Job, Order, Output, arguments};
use crate::mcp::{Connection, RemoteTool};
use crate::permission::{Action, Rule};
use crate::session::Context;
use crate::types::message::{Image, ToolSpec};
use crate::types::tool::Tool;

#[derive(Clone)]
pub enum External {
    Custom(Arc<dyn Tool>, ToolSpec),
    Mcp(Arc<Connection>, RemoteTool),
}

impl External {
    fn described(&self) -> (&ToolSpec, bool) {
        match self {
            Self::Custom(tool, spec) => (spec, tool.is_read_only()),
            Self::Mcp(_, tool) => (&tool.spec, tool.read_only),
        }
    }

    /// Whether a read-only agent may have it: it changes nothing, or the agent's own list names it.
    pub fn suits_read_only(&self, cx: &Context) -> bool {
        let (spec, read_only) = self.described();
        // A wildcard over all tools or servers names none of them.
        let is_its = |rule: Rule| rule.names(&spec.name) && rule.why_it_cannot_allow().is_none();
        let names = |text: &String| cx.services.rule(text).is_ok_and(is_its);
        read_only || cx.definition.tools.iter().flatten().any(names)
    }
}

#[async_trait::async_trait]
impl Callable for External {
    fn name(&self) -> &str {
        &self.described().0.name
    }

    fn spec(&self) -> ToolSpec {
        self.described().0.clone()
    }

    fn order(&self) -> Order {
        if self.described().1 { Order::Reads } else { Order::Writes }
    }

    /// What an unknown key means is for the tool to say, so none is dropped.
    fn mend(&self, input: &mut Value) -> Vec<String> {
        arguments::coerce(input, &self.described().0.schema);
        Vec::new()
    }

    fn action(&self, _: &Value, cx: &Context) -> Result<Action, Fault> {
        if cx.is_read_only() && !self.suits_read_only(cx) {
            return Err(Fault::Refused(
                "this agent is read-only, and the tool is not marked so".into(),
            ));
        }
        Ok(if matches!(self, Self::Custom(tool, _) if tool.is_read_only()) {
            Action::Harmless
        } else {
            Action::Other
        })
    }

    async fn call(&self, job: Job<'_>) -> Result<Output, Fault> {
        let input = job.call.input.clone();
        let (text, images) = match self {
            Self::Custom(tool, _) => (tool.call(input).await?, Vec::new()),
            Self::Mcp(connection, tool) => {
                connection.call(tool, input).await.map_err(|error| error.to_string())?
            }
        };
        Ok(with_images(text, images, job.cx))
    }
}

pub fn with_images(text: String, images: Vec<Image>, cx: &Context) -> Output {
    let mut output = Output::from(text);
    if cx.model().facts.takes_images() {
        output.images = images;
    } else if !images.is_empty() {
        output.text.push_str("\n[Images are left out: this model takes none.]");
    }
    output
}
