//! A server from the moment that it is started, which nothing has to wait for.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Connection, Host, Launch, McpError, Process};
use crate::config::{McpServer, McpTransport, write_private};
use crate::permission::valid_tool_name;
use crate::util::http::without_secrets;
use crate::util::text::{hash, one_line};

/// How long a first request waits for a server that is not known to be slow.
const PATIENCE: Duration = Duration::from_millis(500);
/// A server that has failed is left alone for this long.
const REST: Duration = Duration::from_secs(10);

pub type Started = Result<Arc<Connection>, McpError>;

/// Dropping the last of these ends the server, or its start.
pub struct Server {
    pub name: String,
    pub always_load: bool,
    /// The tools that it had last time, if it was slow then.
    pub remembered: Option<Vec<String>>,
    pub began: Instant,
    patience: Duration,
    state: watch::Receiver<Option<Started>>,
    _stop: DropGuard,
}

impl Server {
    /// Reaches the server in the background, or starts it with the `command` for its program.
    pub fn start(
        name: &str,
        settings: &McpServer,
        host: Host<'_>,
        command: &dyn Fn(Launch) -> io::Result<Command>,
    ) -> Arc<Self> {
        if let Some(why) = host.objection(name, settings) {
            return Self::absent(name, format!("MCP server `{name}` is blocked: {why}"));
        }
        let identity = hash(format!("{name} {:?}", settings.transport).as_bytes());
        let note = host.places.data.join("slow-servers").join(&identity[..32]);
        let remembered = std::fs::read_to_string(&note).ok();
        let is_noted = remembered.is_some();
        let began = Instant::now();
        let patience = host.duration("MCP_CONNECT_TIMEOUT_MS").unwrap_or(PATIENCE);
        let mut opening = Connection::open(name, settings, command, host);
        let (sender, state) = watch::channel(None);
        // The note only saves a wait, so a failure to keep it is no fault.
        let start = async move {
            let started = match timeout_at(began + patience, &mut opening).await {
                Ok(started) => {
                    let _ = is_noted.then(|| std::fs::remove_file(&note));
                    started
                }
                Err(_) => {
                    let _ = (!is_noted).then(|| write_private(&note, ""));
                    let started = opening.await;
                    let tools = started.iter().flat_map(Connection::tools);
                    let names: Vec<&str> = tools.map(|tool| &*tool.spec.name).collect();
                    let _ = write_private(&note, &names.join("\n"));
                    started
                }
            };
            sender.send_replace(Some(started.map(Arc::new)));
        };
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(start));
        Arc::new(Self {
            name: name.to_owned(),
            always_load: settings.always_load,
            remembered: remembered.map(|names| names.lines().map(str::to_owned).collect()),
            began,
            patience: if is_noted { Duration::ZERO } else { patience },
            state,
            _stop: stop.drop_guard(),
        })
    }

    /// One that was never started, for this reason.
    pub fn absent(name: &str, why: String) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            always_load: false,
            remembered: None,
            began: Instant::now(),
            patience: Duration::ZERO,
            state: watch::channel(Some(Err(McpError::Server(why)))).1,
            _stop: CancellationToken::new().drop_guard(),
        })
    }

    /// How its start ended, if it has.
    pub fn now(&self) -> Option<Started> {
        self.state.borrow().clone()
    }

    pub async fn started(&self) -> Started {
        let _ = self.state.clone().wait_for(Option::is_some).await;
        self.now().unwrap_or_else(|| Err(McpError::Server("its start was cut off".into())))
    }

    /// Waits for as long as a first request may.
    pub async fn wait_briefly(&self) {
        if self.always_load {
            let _ = self.started().await;
        } else if !self.patience.is_zero() {
            let _ = timeout_at(self.began + self.patience, self.started()).await;
        }
    }

    /// What the names of its tools and prompts begin with.
    pub fn prefix(&self) -> String {
        valid_tool_name(&format!("mcp__{}__", self.name))
    }

    fn is_dead(&self) -> bool {
        self.now().is_some_and(|started| !started.is_ok_and(|it| !it.client.is_transport_closed()))
    }

    fn state(&self) -> McpState {
        match self.now() {
            None => McpState::Starting,
            Some(Ok(connection)) if self.is_dead() => {
                let ending = connection.process.as_ref().map(Process::ending).unwrap_or_default();
                McpState::Failed(format!("it closed the connection{ending}"))
            }
            Some(Ok(connection)) => McpState::Connected {
                tools: connection.tools().len(),
                prompts: connection.prompts(),
            },
            Some(Err(McpError::SignIn(_))) => McpState::NeedsSignIn,
            Some(Err(why)) => {
                let own = format!("MCP server `{}` ", self.name);
                McpState::Failed(format!("it {}", why.to_string().trim_start_matches(&own)))
            }
        }
    }
}

/// The configured servers of one checkout, each started when it is first needed.
#[derive(Default)]
pub struct Servers(Mutex<BTreeMap<String, Arc<Server>>>);

impl Servers {
    /// The server of this name. One that has failed or died is given a new start.
    pub fn get(&self, name: &str, start: impl FnOnce() -> Arc<Server>) -> Arc<Server> {
        let mut all = self.0.lock();
        if all.get(name).is_some_and(|it| it.is_dead() && it.began.elapsed() > REST) {
            all.remove(name);
        }
        all.entry(name.to_owned()).or_insert_with(start).clone()
    }

    /// The configured server of this name, working on the user's own checkout.
    pub fn shared(&self, name: &str, host: Host<'_>) -> Option<Arc<Server>> {
        let settings = host.config.mcp_servers.get(name)?;
        let command = |launch: Launch| launch.in_folder(&host.places.cwd, host.secrets);
        let is_on = !host.config.mcp_policy.is_switched_off(name);
        is_on.then(|| self.get(name, || Server::start(name, settings, host, &command)))
    }

    /// Waits until the start of each has ended.
    pub async fn settled(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        futures::future::join_all(all.iter().map(|server| server.started())).await;
    }

    /// Has those that failed start anew when they are next needed.
    pub fn forget_dead(&self) {
        self.0.lock().retain(|_, server| !server.is_dead());
    }

    /// Each configured server as it is now. Nothing is started.
    pub fn describe(&self, host: Host<'_>) -> Vec<McpServerInfo> {
        let all = self.0.lock();
        let describe = |(name, settings): (&String, &McpServer)| {
            let address = match &settings.transport {
                McpTransport::Http { url, .. } if url.starts_with('$') => url.clone(),
                McpTransport::Http { url, .. } => without_secrets(url),
                McpTransport::Stdio { command, args, .. } => {
                    format!("{command} {}", args.join(" "))
                }
            };
            let state = match host.objection(name, settings) {
                Some(why) => McpState::Off(why.into()),
                None if host.config.mcp_policy.is_switched_off(name) => {
                    McpState::Off("it is switched off for this project, in Claude Code".into())
                }
                None => all.get(name).map_or(McpState::NotStarted, |server| server.state()),
            };
            McpServerInfo {
                name: name.clone(),
                origin: host.config.mcp_origins.get(name).cloned().unwrap_or("a plugin".into()),
                address: one_line(&host.secrets.mask(&address), 200),
                state,
            }
        };
        host.config.mcp_servers.iter().map(describe).collect()
    }
}

/// An MCP server of the settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct McpServerInfo {
    /// Its name in the settings.
    pub name: String,
    /// The file or flag that it is from.
    pub origin: String,
    /// Its command or URL, less any secret.
    pub address: String,
    /// How it is.
    pub state: McpState,
}

/// How an MCP server is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum McpState {
    /// Nothing has needed it yet.
    NotStarted,
    /// It has yet to answer.
    Starting,
    /// It works.
    Connected {
        /// How many tools it has.
        tools: usize,
        /// The name and description of each prompt, which can be called as `/name`.
        prompts: Vec<(String, String)>,
    },
    /// The user must sign in.
    NeedsSignIn,
    /// It does not work, for this reason.
    Failed(String),
    /// A setting keeps it from running.
    Off(String),
}

impl fmt::Display for McpState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarted => write!(f, "not started"),
            Self::Starting => write!(f, "starting"),
            Self::Connected { tools: 1, .. } => write!(f, "connected, 1 tool"),
            Self::Connected { tools, .. } => write!(f, "connected, {tools} tools"),
            Self::NeedsSignIn => write!(f, "needs a sign-in"),
            Self::Failed(why) => write!(f, "failed: {why}"),
            Self::Off(why) => write!(f, "off: {why}"),
        }
    }
}
