//! `deputize-fleet`: a map whose items run on many machines, through Temporal.
//!
//! `map` starts one small workflow for each item and keeps the books. A `worker` runs the agents.

mod git;
mod map;
mod protocol;
mod worker;

use std::process::ExitCode;

use clap::Parser;
use deputize::Error;
use deputize::console::{self, exit, note};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions};

#[derive(Parser)]
#[command(version, about)]
#[command(after_help = "Temporal is found as its own tools find it: TEMPORAL_ADDRESS \
    [default: localhost:7233], TEMPORAL_NAMESPACE, TEMPORAL_API_KEY, or temporal.toml.")]
struct Cli {
    /// The Temporal task queue. Give each repository its own
    #[arg(long, global = true, value_name = "NAME", default_value = "deputize")]
    task_queue: String,
    /// Write a log of requests, rule decisions, hooks and git calls, and say where it is
    #[arg(long, global = true)]
    debug: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run items on this machine, with its keys, until stopped
    Worker(worker::Args),
    /// Run one subagent for each item, on the workers
    Map(Box<map::Args>),
}

/// A task queue on a server.
struct Queue {
    name: String,
    server: (ConnectionOptions, ClientOptions),
}

impl Queue {
    async fn connect(&self) -> Result<Client, Error> {
        let (mut connection, client) = self.server.clone();
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        connection.identity = format!("{}@{host}", std::process::id());
        let address = connection.target.authority().to_owned();
        let connection = Connection::connect(connection).await.map_err(|error| {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            failed(format!(
                "cannot reach Temporal at {address}: {cause}; start it, or set TEMPORAL_ADDRESS"
            ))
        })?;
        Client::new(connection, client).map_err(failed)
    }
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(_) if console::report_lost_output() => ExitCode::from(exit::FAILED),
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            note(&format!("error: {error}"));
            ExitCode::from(exit::code_of(&error))
        }
    }
}

fn run(Cli { task_queue, debug, command }: Cli) -> Result<u8, Error> {
    console::start_log(debug)?;
    let server = ClientOptions::load_from_config(Default::default())
        .map_err(|error| Error::Usage(format!("Temporal's settings: {error}")))?;
    // Agents' commands inherit the environment, and these would let them give orders to the fleet.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"TEMPORAL_") {
            // SAFETY: no other thread has started.
            unsafe { std::env::remove_var(name) };
        }
    }
    let queue = Queue { name: task_queue, server };
    let runtime = tokio::runtime::Runtime::new().map_err(failed)?;
    let code = runtime.block_on(async {
        match command {
            Command::Worker(args) => worker::run(args, &queue).await.map(|()| exit::COMPLETED),
            Command::Map(args) => map::run(*args, &queue).await,
        }
    });
    runtime.shutdown_background();
    code
}

/// Resolves at the first signal. The second ends the process.
fn interruption() -> impl Future<Output = ()> {
    let first = exit::interruption();
    let (tell, told) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        first.await;
        let second = exit::interruption();
        let _ = tell.send(());
        second.await;
        std::process::exit(exit::INTERRUPTED.into())
    });
    async { drop(told.await) }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("{cause:#}"))
}
