//! A model as agents share it: with its facts, its queue and its policy for retries.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::estimate::StatedRate;
use super::facts::Facts;
use super::throttle::{Pass, Throttle};
use super::{Model, ModelError, Reply, Request};
use crate::types::message::Message;

/// A provider that asks for a pause of this length has a limit, which the whole run waits for.
pub const LONG_PAUSE: Duration = Duration::from_secs(10);

pub struct ModelClient {
    /// `provider/id`.
    pub name: String,
    pub provider: String,
    pub facts: Facts,
    /// Its provider can search the web for it.
    pub searches: bool,
    pub(super) states_cost: bool,
    pub(super) stated_rate: StatedRate,
    pub(super) model: Arc<dyn Model>,
    /// The provider's `max_parallel`, shared by its models.
    pub(super) queue: Option<Arc<Semaphore>>,
    /// For a program, its `max_parallel` counts agents at work and not requests.
    pub processes: Option<Arc<Semaphore>>,
    /// How many requests its provider has answered, for any model.
    pub(super) successes: Arc<AtomicU64>,
    pub max_retries: usize,
    pub(super) throttle: Throttle,
}

impl ModelClient {
    pub(super) fn new(name: &str, provider: &str, model: Arc<dyn Model>, facts: Facts) -> Self {
        Self {
            name: name.to_owned(),
            provider: provider.to_owned(),
            facts,
            searches: false,
            states_cost: false,
            stated_rate: StatedRate::default(),
            model,
            queue: None,
            processes: None,
            successes: Arc::default(),
            max_retries: 8,
            throttle: Throttle::default(),
        }
    }

    pub fn has_price(&self) -> bool {
        self.states_cost || self.facts.list_price().is_some()
    }

    /// Counts the answer to an agent's request, by which others know that their turn will come.
    pub fn note_answer(&self) {
        self.successes.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether its provider has answered this process.
    pub fn has_answered(&self) -> bool {
        self.successes.load(Ordering::Relaxed) > 0
    }

    /// It runs on the user's own machine.
    pub fn is_private(&self) -> bool {
        matches!(&*self.provider, "local" | "ollama")
    }

    /// Waits until one more request may be sent.
    pub async fn admit(&self) -> Turn<'_> {
        let slot = match &self.queue {
            Some(queue) => queue.acquire().await.ok(),
            None => None,
        };
        Turn { client: self, pass: self.throttle.admit().await, _slot: slot }
    }

    pub fn retries(&self) -> Retries<'_> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(4))
            .with_jitter()
            .without_max_times();
        Retries {
            client: self,
            backoff: backoff.build(),
            failures: 0,
            successes: self.successes.load(Ordering::Relaxed),
        }
    }
}

impl<'a> Request<'a> {
    /// A request to `model` with no tools, whose progress nobody follows.
    pub(crate) fn new(system: &'a str, messages: &'a [Arc<Message>], model: &ModelClient) -> Self {
        let max_output_tokens = model.facts.max_output_tokens();
        Self {
            system,
            tools: &[],
            messages,
            effort: None,
            max_output_tokens,
            progress: &|_| {},
            web_search: false,
            to_route: None,
            host: None,
        }
    }
}

/// The right to send one request.
pub struct Turn<'a> {
    client: &'a ModelClient,
    pass: Pass<'a>,
    _slot: Option<SemaphorePermit<'a>>,
}

impl Turn<'_> {
    pub async fn respond(&mut self, mut request: Request<'_>) -> Result<Reply, ModelError> {
        if !self.client.facts.takes_effort() {
            request.effort = None;
        }
        let result = self.client.model.respond(request).await;
        match &result {
            Ok(_) => self.pass.succeeded(),
            Err(ModelError::RateLimited(_, pause)) => {
                self.pass.refused(pause.filter(|pause| *pause < LONG_PAUSE));
            }
            Err(_) => {}
        }
        result
    }
}

/// The failures of one request so far.
pub struct Retries<'a> {
    client: &'a ModelClient,
    backoff: ExponentialBackoff,
    failures: usize,
    successes: u64,
}

impl Retries<'_> {
    /// How long to wait before another try, after an error that may pass. `None` to give up.
    pub fn after(&mut self, error: &ModelError) -> Option<Duration> {
        let successes = self.client.successes.load(Ordering::Relaxed);
        let others_get_through = std::mem::replace(&mut self.successes, successes) != successes;
        let mut allowed = self.client.max_retries;
        let mut pause = Duration::ZERO;
        match error {
            ModelError::RateLimited(_, asked) => {
                pause = asked.unwrap_or_default();
                // The endpoint works, and this request's turn will come.
                if others_get_through {
                    self.failures = 0;
                }
            }
            // An address that has never answered is more likely wrong than busy.
            ModelError::Unreachable(_) if successes == 0 => allowed = allowed.min(2),
            _ => {}
        }
        self.failures += 1;
        (self.failures <= allowed).then(|| pause.max(self.backoff.next().unwrap_or_default()))
    }

    pub fn start_over(&mut self) {
        *self = self.client.retries();
    }

    pub fn failures(&self) -> usize {
        self.failures
    }
}

impl ModelError {
    /// Whether the same request may soon succeed.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Passing(_) | Self::RateLimited(..) | Self::Unreachable(_))
    }
}
