//! The embedded model: SmolLM3-3B, run on the CPU inside this process.

mod cache;
mod choice;
mod engine;
mod grammar;
mod hub;
mod install;
mod prompt;
mod routing;
mod steering;
mod talk;
#[cfg(test)]
mod tests;
mod tools;
mod vocabulary;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};

use super::{Model, ModelError, Progress, Reply, Request};
use crate::types::message::{Answer, Message};
use engine::Engine;
use install::{Files, Release};
use prompt::Turn;
use routing::Question;
use writer::{Listener, News};

/// The most tokens in one prompt and its answer. The model knows more, but a CPU would crawl.
pub const CONTEXT_WINDOW: u64 = 16_384;

/// How much is still to be downloaded into `folder` before the model can answer.
pub fn download_bytes_needed(folder: &Path) -> u64 {
    install::bytes_needed(&Files::under(folder), Release::smollm3().shape)
}

/// The embedded model. It answers one request at a time.
pub struct Local {
    files: Files,
    release: Release,
    engine: Arc<Mutex<Option<Engine>>>,
}

impl Local {
    /// The model kept in `folder`. Nothing is read or downloaded before the first request.
    pub fn new(folder: PathBuf) -> Self {
        Self { files: Files::under(&folder), release: Release::smollm3(), engine: Arc::default() }
    }
}

#[async_trait::async_trait]
impl Model for Local {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let turn = Turn::new(&request);
        let can_delegate = request.tools.iter().any(|tool| tool.name == "Agent");
        let question = request.to_route.filter(|_| can_delegate);
        let question = question.and_then(|prompt| Question::new(request.system, prompt));
        let routed =
            question.map(|question| (question, Turn::new(&Request { tools: &[], ..request })));
        let history = request.messages.to_vec();
        let mut engine = self.engine.clone().lock_owned().await;
        if engine.is_none() {
            install::ensure(&self.files, &self.release, request.progress).await?;
        }
        let (files, shape) = (self.files.clone(), self.release.shape);
        // Dropping this future closes the channel, which is what stops the engine.
        let (listener, mut news) = mpsc::unbounded_channel();
        let work = blocking(move || {
            let engine = match &mut *engine {
                Some(engine) => engine,
                empty => empty.insert(Engine::open(&files, shape)?),
            };
            match routed {
                Some((question, talk)) => {
                    route(engine, &question, turn, &talk, &history, &listener)
                }
                None => engine.answer(&turn, &listener),
            }
        });
        let relay = async {
            while let Some(news) = news.recv().await {
                (request.progress)(match &news {
                    News::Text(text) => Progress::Text(text),
                    &News::Read { done, total } => {
                        Progress::Preparing { what: "Reading the prompt", done, total }
                    }
                });
            }
        };
        tokio::join!(work, relay).0
    }
}

/// Answers a new prompt of the user's, once it is settled whether a subagent gets it.
fn route(
    engine: &mut Engine,
    question: &Question,
    mut turn: Turn,
    without_tools: &Turn,
    history: &[Arc<Message>],
    listener: &Listener,
) -> Result<Reply, ModelError> {
    let (choice, mut usage) = choice::choose(engine, question, listener)?;
    let agent = routing::agent(choice);
    let (is_talk, more) = match agent {
        Some(_) => Default::default(),
        None => talk::is_talk(engine, question.prompt.trim_end(), listener)?,
    };
    usage += more;
    let mut reply = match agent.and_then(|agent| routing::verbatim_call(agent, history)) {
        Some(call) => Reply { cost_usd: Some(0.0), ..Answer::new("", vec![call]).into() },
        None if is_talk => engine.answer(without_tools, listener)?,
        None => {
            turn.delegate_to(agent);
            engine.answer(&turn, listener)?
        }
    };
    reply.earlier_usage = usage;
    reply.is_usage_exact = true;
    Ok(reply)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ModelError> + Send + 'static,
) -> Result<T, ModelError> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

/// A fault that no request should be able to cause.
fn failed(cause: impl std::fmt::Display) -> ModelError {
    ModelError::Fatal(format!("the embedded model failed: {cause}"))
}
