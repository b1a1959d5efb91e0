//! The MCP client, over stdio or HTTP. A [`Connection`] talks to one server, a [`Server`] is its
//! start in the background, and [`Servers`] holds those of one checkout.

mod content;
mod expand;
mod helper;
mod http;
mod login;
mod offers;
mod schema;
mod server;
#[cfg(test)]
mod tests;
mod transport;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, Prompt, Tool};
use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout;

use self::expand::Expander;
use self::helper::Helper;
pub use self::login::McpLogin;
pub use self::server::{McpServerInfo, McpState, Server, Servers};
pub use self::transport::Launch;
use self::transport::{Client, Process, StartError, describe};
use crate::config::{Config, McpServer, McpTransport, Places, SignInFile};
use crate::permission::valid_tool_name;
use crate::types::message::{Image, ToolSpec};
use crate::util::secrets::Secrets;

/// Long enough for `npx` to fetch a server on first use.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const PROMPTS_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const MOST_PAGES: usize = 100;
/// Leaves room in a tool's name, so that a rule on the whole server still matches it.
pub const LONGEST_SERVER_NAME: usize = 48;
const LONGEST_DESCRIPTION: usize = 4096;
const LONGEST_INSTRUCTIONS: usize = 2048;

/// What went wrong, in words for the user or the model, with secrets masked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum McpError {
    /// The server did not start, or did not answer.
    #[error("{0}")]
    Server(String),
    /// The tool says that it failed.
    #[error("{0}")]
    Tool(String),
    #[error("the arguments must be a JSON object")]
    Arguments,
    /// With the server's name.
    #[error("MCP server `{0}` needs a sign-in (HTTP 401); run `deputize mcp login {0}`")]
    SignIn(String),
}

/// The settings and secrets that servers are started under.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub places: &'a Places,
    pub config: &'a Config,
    pub secrets: &'a Secrets,
}

impl Host<'_> {
    /// How a server is reached, with its variables filled in.
    pub fn filled_in(self, server: &McpServer) -> McpTransport {
        Expander::new(self.secrets).transport(&server.transport)
    }

    /// Why the settings do not let a server run, if they do not.
    pub fn objection(self, name: &str, server: &McpServer) -> Option<&'static str> {
        // The variables of a settings file must not change what a pattern means.
        let fill = |text: &str| Expander::new(&Secrets::default()).text(text);
        self.config.mcp_policy.objection(name, server, &self.filled_in(server), &fill)
    }

    /// The time in a variable that holds milliseconds.
    fn duration(self, variable: &str) -> Option<Duration> {
        let milliseconds: u32 = self.config.env.stated(variable)?.parse().ok()?;
        Some(Duration::from_millis(milliseconds.into()))
    }
}

/// What a start needs, made before anything is waited for.
enum Way {
    Program(String, io::Result<Box<Command>>),
    Url {
        url: String,
        headers: BTreeMap<String, String>,
        helper: Option<Box<Helper>>,
        sign_in: Option<SignInFile>,
        is_sse: bool,
    },
}

#[derive(Clone, Copy)]
struct Limits {
    start: Duration,
    call: Duration,
}

/// A running session with a server. Dropping it ends the session, and a server that it started.
pub struct Connection {
    name: String,
    client: Client,
    process: Option<Process>,
    timeout: Duration,
    secrets: Secrets,
    tools: Vec<RemoteTool>,
    prompts: Vec<Prompt>,
    has_resources: bool,
    instructions: String,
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
    fn open(
        name: &str,
        server: &McpServer,
        command: &dyn Fn(Launch) -> io::Result<Command>,
        host: Host<'_>,
    ) -> BoxFuture<'static, Result<Self, McpError>> {
        let mut expander = Expander::new(host.secrets);
        let way = match expander.transport(&server.transport) {
            McpTransport::Stdio { command: program, args, env } => {
                let launch = Launch { program: program.clone(), arguments: args, variables: env };
                Way::Program(program, command(launch).map(Box::new))
            }
            McpTransport::Http { url, headers } => {
                http::learn_tokens(&headers, host.secrets);
                let helper = server.headers_helper.clone().map(|script| Helper {
                    script,
                    folder: host.places.cwd.clone(),
                    server_name: name.to_owned(),
                    url: url.clone(),
                    latest: Default::default(),
                });
                let sign_in =
                    (!http::has_authorization(&headers)).then(|| host.places.sign_in(&url));
                Way::Url {
                    url,
                    headers,
                    helper: helper.map(Box::new),
                    sign_in,
                    is_sse: server.is_sse,
                }
            }
        };
        let limits = Limits {
            start: host.duration("MCP_TIMEOUT").unwrap_or(START_TIMEOUT),
            call: server.timeout.or(host.duration("MCP_TOOL_TIMEOUT")).unwrap_or(CALL_TIMEOUT),
        };
        Self::connect(name.to_owned(), way, limits, expander.warnings, host.secrets.clone()).boxed()
    }

    async fn connect(
        name: String,
        way: Way,
        limits: Limits,
        mut notes: Vec<String>,
        secrets: Secrets,
    ) -> Result<Self, McpError> {
        let mut process = None;
        let start = async {
            if name.chars().count() > LONGEST_SERVER_NAME {
                return Err(StartError::LongName(LONGEST_SERVER_NAME));
            }
            let client = match way {
                Way::Url { url, headers, helper, sign_in, is_sse } => {
                    let client = http::Authorized::new(&url, helper, sign_in, &secrets)?;
                    http::connect(client, &url, &headers, is_sse).await?
                }
                Way::Program(program, command) => {
                    let started = command.and_then(|command| Process::start(*command));
                    let started = started.map_err(|error| StartError::Spawn(program, error))?;
                    process.insert(started).connect().await?
                }
            };
            let (tools, prompts) = tokio::join!(list_tools(&client), list_prompts(&client));
            Ok((client, tools?, prompts))
        };
        let started = timeout(limits.start, start).await;
        let (client, tools, prompts) =
            match started.unwrap_or(Err(StartError::Silent(limits.start))) {
                Ok(started) => started,
                Err(StartError::Login(_)) => return Err(McpError::SignIn(name)),
                Err(why) => {
                    notes.insert(0, format!("MCP server `{name}` did not start: {why}"));
                    return Err(explain(&notes.join("; "), process.as_ref(), &secrets).await);
                }
            };
        tracing::debug!(server = name, tools = tools.len(), "MCP server started");
        let has_resources =
            client.peer_info().is_some_and(|it| it.capabilities.resources.is_some());
        if tools.is_empty() && prompts.is_empty() && !has_resources {
            notes.push("it offers no tools".to_owned());
        }
        let instructions = client.peer_info().and_then(|it| it.instructions.clone());
        let instructions = instructions.unwrap_or_default();
        Ok(Self {
            instructions: content::cut(secrets.mask(&instructions).trim(), LONGEST_INSTRUCTIONS),
            client,
            process,
            timeout: limits.call,
            secrets,
            tools: remote_tools(&name, tools),
            prompts,
            has_resources,
            warnings: notes.iter().map(|note| format!("MCP server `{name}`: {note}")).collect(),
            name,
        })
    }

    /// The tools that the server had when it started.
    pub fn tools(&self) -> &[RemoteTool] {
        &self.tools
    }

    /// How the server wants its tools to be used. It may be empty.
    pub fn instructions(&self) -> &str {
        &self.instructions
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
        let result = self.ask(self.client.call_tool(request)).await?;
        tracing::debug!(
            server = self.name,
            tool = tool.name,
            is_error = result.is_error,
            "MCP result"
        );
        content::read(&result, &self.secrets)
    }

    async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, McpError> {
        let why = match timeout(self.timeout, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if error.auth_challenge().is_some() => {
                return Err(McpError::SignIn(self.name.clone()));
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

/// `problem`, how the server ended, and the last that the server wrote to its standard error.
async fn explain(problem: &str, process: Option<&Process>, secrets: &Secrets) -> McpError {
    let problem = content::cut(&secrets.mask(problem), LONGEST_DESCRIPTION);
    let last_words = match process {
        Some(process) => process.last_words(secrets).await,
        None => String::new(),
    };
    let problem = problem + &process.map(Process::ending).unwrap_or_default();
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
        Err(error) if error.auth_challenge().is_some() => Err(StartError::Login(String::new())),
        Err(error) if has_tools => Err(StartError::Exchange(describe(&error))),
        Err(_) => Ok(Vec::new()),
    }
}

/// A server's tools are of use even if it fails to list its prompts.
async fn list_prompts(client: &Client) -> Vec<Prompt> {
    if client.peer_info().is_none_or(|info| info.capabilities.prompts.is_none()) {
        return Vec::new();
    }
    let listed = timeout(PROMPTS_TIMEOUT, client.list_all_prompts_with_max_pages(MOST_PAGES)).await;
    listed.ok().and_then(Result::ok).map(|list| list.items).unwrap_or_default()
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
