//! The [`Model`] trait and the words it speaks.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::types::message::{Answer, Effort, Message, ToolSpec, Usage};

/// Something that answers requests: a provider's model, the embedded one, or your own.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    /// Answers one request. Dropping the future abandons it.
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError>;
}

/// Everything that a model is given for one turn.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// The history. It ends with a user message or tool results.
    pub messages: &'a [Arc<Message>],
    /// How hard to think, if the agent says.
    pub effort: Option<Effort>,
    /// The most tokens that the answer may take.
    pub max_output_tokens: u64,
    /// Told what happens before the reply is whole.
    pub progress: &'a (dyn Fn(Progress<'_>) + Sync),
    /// Offer the provider's own web search.
    pub(crate) web_search: bool,
    /// The user's new prompt, if it is open which subagent gets it. A small model is asked that apart.
    #[cfg_attr(not(feature = "local"), expect(dead_code))]
    pub(crate) to_route: Option<&'a str>,
    /// The agent that asks, which keeps a program's process between its requests.
    pub(crate) host: Option<&'a dyn super::Host>,
}

/// What a model reports while it works.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// More of the answer's text.
    Text(&'a str),
    /// The tokens that it has taken so far, which count if the answer breaks off.
    Used(Usage),
    /// A long step before the first answer, such as a download.
    Preparing {
        /// The step, for the user to read.
        what: &'a str,
        /// Bytes done.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
}

/// A whole answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// What the model said.
    pub answer: Answer,
    /// Why it stopped.
    pub stop: Stop,
    /// The tokens that it took.
    pub usage: Usage,
    /// The price, if the provider states it.
    pub cost_usd: Option<f64>,
    /// What was left out of the request to have it answered. The receipt shows these.
    pub warnings: Vec<String>,
    /// A count of zero is true, and not missing.
    pub(crate) is_usage_exact: bool,
    /// The tokens of other requests that were made on the way. They count, but fill no context.
    pub(crate) earlier_usage: Usage,
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        Self {
            answer,
            stop: Stop::Finished,
            usage: Usage::default(),
            cost_usd: None,
            warnings: Vec::new(),
            is_usage_exact: false,
            earlier_usage: Usage::default(),
        }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It ended its turn, with or without tool calls.
    Finished,
    /// It reached the output limit. None of its calls is run.
    OutputLimit,
    /// The provider paused a long turn and goes on when asked again.
    Paused,
    /// The provider declined, for this reason.
    Refused(String),
}

/// Why there is no reply.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// A fault that may pass, such as a 5xx or a cut stream. The request is retried.
    #[error("{0}")]
    Passing(String),
    /// The provider asks for fewer requests, and perhaps for a pause. The request is retried.
    #[error("{0}")]
    RateLimited(String, Option<Duration>),
    /// Nothing answers at the provider's address. The request is retried briefly.
    #[error("{0}")]
    Unreachable(String),
    /// The request does not fit the context window. The history is compacted.
    #[error("{0}")]
    Overflow(String),
    /// Retrying will not help. The text names the cause and the fix.
    #[error("{0}")]
    Fatal(String),
    /// A usage limit or quota is reached. Agents wait until it resets.
    #[error("{message}")]
    LimitReached {
        /// Which limit, in the provider's words.
        message: String,
        /// When it resets, if that is known.
        resets_at: Option<SystemTime>,
    },
    /// The account has no credit left. The run is paused.
    #[error("{0}")]
    NoCredit(String),
    /// The key is not accepted. If it was before, the run is paused.
    #[error("{0}")]
    KeyRefused(String),
}

impl ModelError {
    pub(super) fn text_mut(&mut self) -> &mut String {
        let (Self::Passing(text)
        | Self::RateLimited(text, _)
        | Self::Unreachable(text)
        | Self::Overflow(text)
        | Self::Fatal(text)
        | Self::LimitReached { message: text, .. }
        | Self::NoCredit(text)
        | Self::KeyRefused(text)) = self;
        text
    }
}
