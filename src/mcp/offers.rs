//! What a server has beside tools: resources and prompts.

use rmcp::model::{GetPromptRequestParams, Prompt, ReadResourceRequestParams};
use serde_json::Value;

use super::{Connection, MOST_PAGES, McpError, content};
use crate::permission::valid_tool_name;
use crate::types::message::Image;
use crate::util::text::one_line;

impl Connection {
    pub fn has_resources(&self) -> bool {
        self.has_resources
    }

    /// A line for each resource, and for each template of resources.
    pub async fn resources(&self) -> Result<Vec<String>, McpError> {
        let line = |uri: &str, name: &str, about: &Option<String>| {
            one_line(&format!("{uri} ({name}) {}", about.as_deref().unwrap_or_default()), 600)
        };
        let listed = self.ask(self.client.list_all_resources_with_max_pages(MOST_PAGES)).await?;
        let mut lines: Vec<String> =
            listed.items.iter().map(|it| line(&it.uri, &it.name, &it.description)).collect();
        // Many servers do not know this request.
        let templates = self.client.list_all_resource_templates_with_max_pages(MOST_PAGES);
        let templates = self.ask(templates).await.map(|list| list.items).unwrap_or_default();
        lines.extend(templates.iter().map(|it| line(&it.uri_template, &it.name, &it.description)));
        Ok(lines)
    }

    pub async fn read_resource(&self, uri: &str) -> Result<(String, Vec<Image>), McpError> {
        let read = self.ask(self.client.read_resource(ReadResourceRequestParams::new(uri))).await?;
        content::of_resource(read.contents, &self.secrets)
    }

    /// The name that each prompt is called by, and its description.
    pub fn prompts(&self) -> Vec<(String, String)> {
        let about = |prompt: &Prompt| one_line(prompt.description.as_deref().unwrap_or(""), 200);
        self.prompts.iter().map(|prompt| (self.command_of(prompt), about(prompt))).collect()
    }

    fn command_of(&self, prompt: &Prompt) -> String {
        valid_tool_name(&format!("mcp__{}__{}", self.name, prompt.name))
    }

    /// The text of the prompt that is called `command`. Each word that was typed is an argument,
    /// and the last argument takes all that remain.
    pub async fn prompt(&self, command: &str, typed: &str) -> Result<String, McpError> {
        let Some(prompt) = self.prompts.iter().find(|it| self.command_of(it) == command) else {
            let known: Vec<String> = self.prompts().into_iter().map(|(name, _)| name).collect();
            let name = &self.name;
            return Err(McpError::Server(format!(
                "MCP server `{name}` has no such prompt; it has: {}",
                if known.is_empty() { "none".into() } else { known.join(", ") }
            )));
        };
        let wanted = prompt.arguments.as_deref().unwrap_or_default();
        let mut arguments = serde_json::Map::new();
        let mut rest = typed.trim();
        for (place, argument) in wanted.iter().enumerate() {
            let is_last = place + 1 == wanted.len();
            let quoted = rest.strip_prefix('"').and_then(|inside| inside.split_once('"'));
            let (value, after) = match quoted.filter(|(_, after)| !is_last || after.is_empty()) {
                Some(parts) => parts,
                None if is_last => (rest, ""),
                None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            rest = after.trim_start();
            if !value.is_empty() {
                arguments.insert(argument.name.clone(), Value::from(value));
            } else if argument.required == Some(true) {
                return Err(McpError::Server(format!("give it its `{}`", argument.name)));
            }
        }
        let request = GetPromptRequestParams::new(&prompt.name).with_arguments(arguments);
        let messages = self.ask(self.client.get_prompt(request)).await?.messages;
        Ok(content::of_prompt(messages.iter().map(|message| &message.content), &self.secrets))
    }
}
