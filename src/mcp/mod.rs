//! The MCP client: one connection to one server, over stdio or streamable HTTP.

mod content;
mod expand;
mod schema;
#[cfg(test)]
mod tests;
mod transport;

use std::io;
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, Tool};
use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout;

use self::expand::Expander;
pub use self::transport::Launch;
use self::transport::{Client, Process, StartError, describe};
use crate::config::{McpPolicy, McpServer, McpTransport};
use crate::permission::valid_tool_name;
use crate::types::message::{Image, ToolSpec};
use crate::util::secrets::Secrets;

/// Long enough for `npx` to fetch a server on first use.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const MOST_PAGES: usize = 100;
/// Leaves room in a tool's name, so that a rule on the whole server still matches it.
const LONGEST_SERVER_NAME: usize = 48;
const LONGEST_DESCRIPTION: usize = 4096;

/// What went wrong, in words for the user or the model, with secrets masked.
#[derive(Debug, thiserror::Error)]
pub enum McpError {
    /// The server did not start, or did not answer.
    #[error("{0}")]
    Server(String),
    /// The tool says that it failed.
    #[error("{0}")]
    Tool(String),
    #[error("the arguments must be a JSON object")]
    Arguments,
}

/// A running session with a server. Dropping it ends the session, and a server that it started.
pub struct Connection {
    name: String,
    client: Client,
    process: Option<Process>,
    timeout: Duration,
    secrets: Secrets,
    tools: Vec<RemoteTool>,
    warnings: Vec<String>,
}

/// One of a server's tools.
#[derive(Clone, Debug)]
pub struct RemoteTool {
    /// What a model sees, under the name `mcp__server__tool`.
    pub spec: ToolSpec,
    /// The server says that it changes nothing.
    pub read_only: bool,
    /// What the server calls it.
    name: String,
}

impl Connection {
    /// Reaches the server, or starts it with the `command` for its program, and lists its tools.
    pub async fn open(
        name: &str,
        server: &McpServer,
        command: impl FnOnce(Launch) -> io::Result<Command>,
        secrets: &Secrets,
    ) -> Result<Self, McpError> {
        let mut expander = Expander::new(secrets);
        let mut process = None;
        let start = async {
            if name.chars().count() > LONGEST_SERVER_NAME {
                return Err(StartError::LongName(LONGEST_SERVER_NAME));
            }
            let client = match expander.transport(&server.transport) {
                McpTransport::Http { url, headers } => transport::http(&url, &headers).await?,
                McpTransport::Stdio { command: program, args, env } => {
                    let launch =
                        Launch { program: program.clone(), arguments: args, variables: env };
                    let started = command(launch).and_then(Process::start);
                    let started = started.map_err(|error| StartError::Spawn(program, error))?;
                    process.insert(started).connect().await?
                }
            };
            let tools = list_tools(&client).await?;
            Ok((client, tools))
        };
        let started =
            timeout(START_TIMEOUT, start).await.unwrap_or(Err(StartError::Silent(START_TIMEOUT)));
        let mut notes = expander.warnings;
        let (client, tools) = match started {
            Ok(started) => started,
            Err(why) => {
                notes.insert(0, format!("MCP server `{name}` did not start: {why}"));
                return Err(explain(&notes.join("; "), process.as_ref(), secrets).await);
            }
        };
        tracing::debug!(server = name, tools = tools.len(), "MCP server started");
        if tools.is_empty() {
            notes.push("it offers no tools".to_owned());
        }
        Ok(Self {
            name: name.to_owned(),
            client,
            process,
            timeout: server.timeout.unwrap_or(CALL_TIMEOUT),
            secrets: secrets.clone(),
            tools: remote_tools(name, tools),
            warnings: notes.iter().map(|note| format!("MCP server `{name}`: {note}")).collect(),
        })
    }

    /// The tools that the server had when it started.
    pub fn tools(&self) -> &[RemoteTool] {
        &self.tools
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Calls a tool. Dropping the future tells the server that the call is cancelled.
    pub async fn call(
        &self,
        tool: &RemoteTool,
        input: Value,
    ) -> Result<(String, Vec<Image>), McpError> {
        let Value::Object(arguments) = input else {
            return Err(McpError::Arguments);
        };
        tracing::debug!(server = self.name, tool = tool.name, "MCP call");
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        let why = match timeout(self.timeout, self.client.call_tool(request)).await {
            Ok(Ok(result)) => {
                tracing::debug!(
                    server = self.name,
                    tool = tool.name,
                    is_error = result.is_error,
                    "MCP result"
                );
                return content::read(&result, &self.secrets);
            }
            Ok(Err(error)) => describe(&error),
            Err(_) => format!(
                "no answer within {}; its `timeout` setting, in milliseconds, allows more",
                humantime::format_duration(self.timeout)
            ),
        };
        let ended = if self.client.is_transport_closed() { self.process.as_ref() } else { None };
        Err(explain(&format!("MCP server `{}` failed: {why}", self.name), ended, &self.secrets)
            .await)
    }
}

/// Why the settings do not let a server run, if they do not.
pub fn objection(
    name: &str,
    server: &McpServer,
    policy: &McpPolicy,
    secrets: &Secrets,
) -> Option<&'static str> {
    let transport = Expander::new(secrets).transport(&server.transport);
    // The variables of a settings file must not change what a pattern means.
    let fill = |text: &str| Expander::new(&Secrets::default()).text(text);
    policy.objection(name, server, &transport, &fill)
}

/// `problem`, and the last that the server wrote to its standard error.
async fn explain(problem: &str, process: Option<&Process>, secrets: &Secrets) -> McpError {
    let problem = content::cut(&secrets.mask(problem), LONGEST_DESCRIPTION);
    let last_words = match process {
        Some(process) => process.last_words(secrets).await,
        None => String::new(),
    };
    tracing::debug!(problem, last_words, "MCP failure");
    McpError::Server(if last_words.is_empty() {
        problem
    } else {
        format!("{problem}. It wrote:\n{last_words}")
    })
}

async fn list_tools(client: &Client) -> Result<Vec<Tool>, StartError> {
    let has_tools = client.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
    match client.list_all_tools_with_max_pages(MOST_PAGES).await {
        Ok(list) => Ok(list.items),
        Err(error) if has_tools => Err(StartError::Exchange(describe(&error))),
        Err(_) => Ok(Vec::new()),
    }
}

fn remote_tools(server: &str, tools: Vec<Tool>) -> Vec<RemoteTool> {
    let mut taken = std::collections::HashSet::new();
    let remote = |tool: Tool| {
        let mut wanted = format!("mcp__{server}__{}", tool.name);
        while !taken.insert(valid_tool_name(&wanted)) {
            wanted = format!("{wanted}_{}", taken.len());
        }
        let schema = schema::portable(&tool.input_schema);
        let description = content::cut(&tool.description.unwrap_or_default(), LONGEST_DESCRIPTION);
        RemoteTool {
            spec: ToolSpec::new(valid_tool_name(&wanted), description, schema),
            read_only: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
            name: tool.name.into_owned(),
        }
    };
    tools.into_iter().map(remote).collect()
}
