//! The handshake with a server, and a server that is a program.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::sync::watch;

use crate::util::http::root_cause;
use crate::util::process::{self, Group};
use crate::util::secrets::Secrets;

/// How much of a server's standard error is kept, and how much of that is quoted.
const KEPT_BYTES: usize = 8192;
const QUOTED_BYTES: usize = 1500;
/// How long a failed server's standard error may take to close.
const LAST_WORDS_WAIT: Duration = Duration::from_secs(1);

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("shorten its name to {0} characters")]
    LongName(usize),
    #[error("cannot run `{0}`: {1}")]
    Spawn(String, io::Error),
    #[error("its `url` is not an http or https address")]
    Url,
    #[error("`{0}` and its value are not a valid header")]
    Header(String),
    /// With the server's `WWW-Authenticate`.
    #[error("it asks for a sign-in")]
    Login(String),
    #[error("it closed the connection")]
    Closed,
    #[error("it did not answer within {} seconds", .0.as_secs())]
    Silent(Duration),
    /// In the words of the transport, or of the server.
    #[error("{0}")]
    Exchange(String),
}

pub type Client = RunningService<RoleClient, ClientConfig>;

pub async fn handshake<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Client, StartError> {
    let us = Implementation::new("deputize", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), us)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    config.serve(transport).await.map_err(|error| match error {
        _ if error.auth_challenge().is_some() => {
            StartError::Login(error.auth_challenge().unwrap_or_default().to_owned())
        }
        ClientInitializeError::ConnectionClosed(_) => StartError::Closed,
        ClientInitializeError::TransportError { error, .. } => {
            StartError::Exchange(transport_cause(&*error.error))
        }
        other => StartError::Exchange(other.to_string()),
    })
}

pub fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportClosed => "it closed the connection".into(),
        ServiceError::TransportSend(error) => transport_cause(&*error.error),
        other => other.to_string(),
    }
}

/// The innermost cause, which also leaves out the URL: that may hold a token.
pub fn transport_cause(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => match error.status() {
            Some(status) => format!("HTTP {status}"),
            None => root_cause(error),
        },
        Some(StreamableHttpError::UnexpectedServerResponse(text)) => text.to_string(),
        _ => root_cause(error),
    }
}

/// A server's program, as its settings give it.
pub struct Launch {
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

impl Launch {
    pub fn in_folder(self, folder: &Path, secrets: &Secrets) -> io::Result<Command> {
        let mut command = process::command(self.program, secrets)?;
        command.args(self.arguments).envs(self.variables).current_dir(folder);
        Ok(command)
    }
}

/// A server that we started. Dropping it ends the server and all that it started.
pub struct Process {
    group: Group,
    /// The end of its standard error so far. The channel closes when that does.
    stderr: watch::Receiver<Vec<u8>>,
}

impl Process {
    pub fn start(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group::spawn(&mut command)?;
        let (tail, stderr) = watch::channel(Vec::new());
        if let Some(pipe) = group.child.stderr.take() {
            tokio::spawn(keep_tail(pipe, tail));
        }
        Ok(Self { group, stderr })
    }

    pub async fn connect(&mut self) -> Result<Client, StartError> {
        let child = &mut self.group.child;
        handshake(child.stdout.take().zip(child.stdin.take()).ok_or(StartError::Closed)?).await
    }

    /// Such as ` (exit code 3)`, or nothing while it runs.
    pub fn ending(&self) -> String {
        // It is not reaped, so that its group's id stays ours.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let id = self.group.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let status = id.and_then(|id| waitid(WaitId::Pid(id), options).ok()?);
        let code = status.and_then(|it| it.exit_status()).map(|it| format!(" (exit code {it})"));
        let signal = status.and_then(|it| it.terminating_signal());
        code.or(signal.map(|it| format!(" (ended by signal {it})"))).unwrap_or_default()
    }

    /// The last that the server wrote to its standard error, fit to show in a terminal.
    pub async fn last_words(&self, secrets: &Secrets) -> String {
        let mut stderr = self.stderr.clone();
        let ended = async {
            let _ = stderr.wait_for(|_| false).await;
            // Its pipes close a moment before it has an exit code.
            while self.ending().is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = tokio::time::timeout(LAST_WORDS_WAIT, ended).await;
        let mut text = secrets.mask(&String::from_utf8_lossy(&stderr.borrow())).into_owned();
        text.retain(|c| c == '\n' || c == '\t' || !c.is_control());
        text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES))..].trim().to_owned()
    }
}

/// Also keeps the pipe from filling, which would stall the server.
async fn keep_tail(mut pipe: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    let mut chunk = vec![0; KEPT_BYTES];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        tail.send_modify(|tail| {
            tail.extend(&chunk[..length]);
            tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
        });
    }
}
