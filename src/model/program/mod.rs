//! Another coding agent as the model: the user's own program, with our tools in place of its own.
//!
//! A reply ends when the program calls a lent tool. The ordinary loop runs that call, and the next
//! request hands the result to the same process. A history that the process has not seen, as after
//! a crash or a summary, starts a new one.

mod acp;
mod bridge;
mod claude;
mod codex;
mod desk;
mod fault;
mod history;
mod lending;
mod opencode;
mod process;
mod setup;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use self::fault::Fault;
use self::history::{News, Told};
use self::setup::Kind;
pub use self::setup::{CLAUDE_CODE, Program, ProgramInfo, is_program};
use super::{Model, ModelError, Progress, Reply, Request};
use crate::util::secrets::Secrets;

/// The agent that a request is for.
pub trait Host: Sync {
    fn seat(&self) -> &Seat;

    fn secrets(&self) -> &Secrets;

    /// A folder that is cleared away with the conversation.
    fn temporary_folder(&self) -> PathBuf;

    /// What a program with tools of its own must not see.
    fn hidden_paths(&self) -> Vec<PathBuf>;
}

/// Where an agent's process waits between two requests.
#[derive(Default)]
pub struct Seat(Mutex<Option<Box<Live>>>);

impl Seat {
    /// Ends the process, if there is one.
    pub fn clear(&self) {
        self.0.lock().take();
    }
}

struct Live {
    driver: Box<dyn Driver>,
    told: Told,
}

type OnProgress<'a> = &'a (dyn Fn(Progress<'_>) + Sync);

/// A running program, in its own protocol. Dropping it ends the process.
#[async_trait::async_trait]
trait Driver: Send {
    /// Whether it still waits for us.
    fn is_waiting(&mut self) -> bool;

    /// Hands over the news, and reads on to its next calls or the end of its turn.
    async fn go_on(&mut self, news: News, progress: OnProgress<'_>) -> Result<Reply, Fault>;
}

/// A program, and the model that it is asked to use.
pub struct Driven {
    pub program: Arc<Program>,
    pub id: Option<String>,
    /// As the user writes it.
    pub name: String,
}

impl Driven {
    async fn start(&self, request: &Request<'_>) -> Result<Box<dyn Driver>, Fault> {
        let launch = self.program.launch(self.id.as_deref(), request)?;
        Ok(match self.program.kind {
            Kind::Claude => Box::new(claude::Claude::start(launch)?),
            Kind::Codex => Box::new(codex::Codex::start(launch).await?),
            Kind::OpenCode => Box::new(opencode::start(launch).await?),
            Kind::Acp => Box::new(acp::Acp::start_confined(launch).await?),
        })
    }

    async fn step(&self, request: &Request<'_>) -> Result<Reply, Fault> {
        let seat = request.host.map(Host::seat);
        // Out of its seat, the process ends with a request that fails or is dropped.
        let seated = seat.and_then(|seat| seat.0.lock().take());
        let resumed = seated.and_then(|mut live| {
            let news = live.told.news(&self.name, request)?;
            live.driver.is_waiting().then_some((live, news))
        });
        let (mut live, news) = match resumed {
            Some(resumed) => resumed,
            None => {
                tracing::debug!(self.name, messages = request.messages.len(), "a program starts");
                let driver = self.start(request).await?;
                let live = Live { driver, told: Told::new(&self.name, request) };
                (Box::new(live), News::from_the_start(request.messages))
            }
        };
        let reply = live.driver.go_on(news, request.progress).await?;
        live.told.note(request, &reply.answer);
        if let Some(seat) = seat {
            *seat.0.lock() = Some(live);
        }
        Ok(reply)
    }
}

#[async_trait::async_trait]
impl Model for Driven {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        self.step(&request).await.map_err(|fault| fault.explain(&self.program))
    }
}
