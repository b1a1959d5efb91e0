//! Every request that an agent causes: queued, held to the budget, retried and paid for.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use parking_lot::Mutex;

use super::Context;
use super::availability::Availability;
use super::budget::{Amount, Exhausted, Forecast, Reservation};
use super::waiting::Cleared;
use crate::model::{
    LONG_PAUSE, ModelClient, ModelError, Progress, Reply, Request, Retries, tokens_in,
};
use crate::types::event::{Activity, EventKind};
use crate::types::message::{Message, Usage};

/// After this many real requests have failed as tests, a small one checks that they are not to blame.
const TESTS_BEFORE_PING: u32 = 8;

/// Why a request got no reply.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    /// It was never sent, since a budget is spent.
    #[error("{0}")]
    Budget(String),
    #[error("{0}")]
    Overflow(String),
    #[error("{0}")]
    Failed(String),
}

impl From<Exhausted> for Unanswered {
    fn from(Exhausted(why): Exhausted) -> Self {
        Self::Budget(why)
    }
}

/// One try of a request: where it goes, and whether it is the one that tests a provider in trouble.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    model: &'a ModelClient,
    provider: &'a Availability,
    is_test: bool,
}

impl Attempt<'_> {
    /// Whether its provider has answered this process, or the run that it carries on.
    fn has_answered(&self) -> bool {
        self.provider.has_answered() || self.model.has_answered()
    }
}

impl Context {
    /// Sends `request` to the agent's model. `activity` is shown at each try.
    pub async fn ask(
        &self,
        request: Request<'_>,
        activity: Option<Activity>,
    ) -> Result<Reply, Unanswered> {
        let mut waiting_since = None;
        'model: loop {
            let model = self.model();
            if request.web_search && !model.searches {
                return Err(Unanswered::Failed(format!("{} cannot search the web", model.name)));
            }
            let request = Request { max_output_tokens: model.facts.max_output_tokens(), ..request };
            let provider = &*self.availability();
            let _waiter = provider.add_waiter();
            let mut retries = model.retries();
            loop {
                let test = match self.await_provider(provider, &mut waiting_since).await {
                    Cleared::Well => None,
                    Cleared::Test(test) => Some(test),
                    Cleared::Moved => continue 'model,
                };
                let attempt = Attempt { model, provider, is_test: test.is_some() };
                let error = match self.send(attempt, request, activity.as_ref()).await? {
                    Some(Ok(reply)) => {
                        model.note_answer();
                        provider.note_answer(attempt.is_test);
                        self.settle_on_fallback();
                        return Ok(reply);
                    }
                    Some(Err(error)) => error,
                    None => continue,
                };
                let is_down = error.may_pass() && !attempt.has_answered();
                match self.recover(attempt, error, &mut retries).await {
                    Err(Unanswered::Failed(why)) if self.is_trying_fallback() => {
                        self.give_up_fallback(&why);
                        continue 'model;
                    }
                    // With no answer yet there is no waiting, but there may be another model.
                    Err(Unanswered::Failed(why)) if is_down && self.try_fallback(&why) => {
                        continue 'model;
                    }
                    recovered => recovered?,
                }
            }
        }
    }

    /// One try. `None` if the provider's trouble began while the request queued.
    async fn send(
        &self,
        Attempt { model, provider, is_test }: Attempt<'_>,
        request: Request<'_>,
        activity: Option<&Activity>,
    ) -> Result<Option<Result<Reply, ModelError>>, Unanswered> {
        // First, since those at work may need the budget that this would reserve.
        if let Some(processes) = &model.processes {
            self.slot.take_process(processes, &self.handle).await;
        }
        let forecast = self.forecast(model, &request);
        let reservation = self.reserve(forecast.as_ref()).await?;
        if let Some(activity) = activity {
            self.handle.activity(activity.clone());
        }
        let mut turn = model.admit().await;
        // Others may have spent the budget while this request queued.
        if let Some(why) = self.budget.exhausted() {
            return Err(Unanswered::Budget(why));
        }
        if !is_test && provider.trouble().is_some() {
            return Ok(None);
        }
        let meter = Meter { cx: self, model, request, reservation, so_far: Mutex::default() };
        let progress = |progress: Progress<'_>| meter.follow(progress);
        let result =
            turn.respond(Request { progress: &progress, host: Some(self), ..request }).await;
        Ok(Some(result.map(|reply| meter.settle(reply))))
    }

    /// Decides whose trouble an error is. Returns once the request may be tried again.
    async fn recover(
        &self,
        attempt: Attempt<'_>,
        error: ModelError,
        retries: &mut Retries<'_>,
    ) -> Result<(), Unanswered> {
        let Attempt { model, provider, is_test } = attempt;
        let text = self.services.secrets.mask(&error.to_string()).into_owned();
        tracing::debug!(model = model.name, is_test, error = text, "a request failed");
        let has_answered = attempt.has_answered();
        let is_long = |pause| pause >= LONG_PAUSE || self.max_wait().is_some_and(|it| pause > it);
        match error {
            ModelError::LimitReached { resets_at, .. } => {
                let left = |time: SystemTime| time.duration_since(SystemTime::now());
                let reset = resets_at.map(|time| left(time).unwrap_or_default());
                provider.note_limit(text, reset, is_test);
            }
            ModelError::RateLimited(_, Some(pause)) if is_long(pause) => {
                provider.note_limit(text, Some(pause), is_test);
            }
            ModelError::NoCredit(_) | ModelError::KeyRefused(_) if self.is_trying_fallback() => {
                return Err(Unanswered::Failed(text));
            }
            ModelError::NoCredit(_) => self.pause(text, None).await,
            ModelError::KeyRefused(_) if has_answered => self.pause(text, None).await,
            ModelError::Overflow(_) => return Err(Unanswered::Overflow(text)),
            _ if !error.may_pass() => return Err(Unanswered::Failed(text)),
            _ if is_test => self.note_failed_test(attempt, &error, text).await?,
            _ if provider.trouble().is_some() => {}
            _ => {
                let is_throttled = matches!(error, ModelError::RateLimited(..));
                let fails_for_all = !is_throttled && provider.count_failure(model.max_retries);
                match retries.after(&error) {
                    Some(_) if has_answered && fails_for_all => provider.note_outage(text, false),
                    Some(delay) => self.await_retry(text, delay).await,
                    None if has_answered && !self.is_up(attempt, &error).await? => {
                        retries.start_over();
                        provider.note_outage(text, false);
                    }
                    None => {
                        let tries = retries.failures();
                        return Err(Unanswered::Failed(format!("{text} (tried {tries} times)")));
                    }
                }
            }
        }
        Ok(())
    }

    async fn await_retry(&self, error: String, delay: Duration) {
        tracing::debug!(?delay, "it will be sent again");
        self.handle.activity(Activity::Retrying { error, delay });
        tokio::time::sleep(delay).await;
    }

    async fn note_failed_test(
        &self,
        attempt: Attempt<'_>,
        error: &ModelError,
        text: String,
    ) -> Result<(), Unanswered> {
        attempt.provider.note_outage(text, true);
        let failed_tests = attempt.provider.trouble().map_or(0, |trouble| trouble.failed_tests);
        if failed_tests > 0 && failed_tests.is_multiple_of(TESTS_BEFORE_PING) {
            self.is_up(attempt, error).await?;
        }
        Ok(())
    }

    /// Whether the provider that gave `error` takes a tiny request. If so, the real one is to blame.
    async fn is_up(&self, attempt: Attempt<'_>, error: &ModelError) -> Result<bool, Unanswered> {
        if matches!(error, ModelError::Unreachable(_)) {
            return Ok(false);
        }
        let messages = [Arc::new(Message::user("Say OK."))];
        let ping = Request::new("This tests the connection.", &messages, attempt.model);
        let ping = Request { max_output_tokens: 16, ..ping };
        let is_up = match self.send(attempt, ping, None).await? {
            Some(Ok(_) | Err(ModelError::Fatal(_))) => true,
            Some(Err(_)) | None => false,
        };
        tracing::debug!(is_up, "the provider was tested with a small request");
        if is_up {
            attempt.provider.note_selective();
        }
        Ok(is_up)
    }

    /// `None` if there is no budget to hold the request to.
    fn forecast(&self, model: &ModelClient, request: &Request) -> Option<Forecast> {
        let amount = |(usage, cost_usd)| Amount::new(usage, cost_usd);
        self.budget.is_limited().then(|| Forecast {
            kind: format!("{} on {}", self.definition.name, model.name),
            by_size: amount(model.most_for(request)),
            ceiling: amount(model.most_for_any()),
        })
    }

    async fn reserve<'a>(
        &'a self,
        forecast: Option<&'a Forecast>,
    ) -> Result<Option<Reservation<'a>>, Exhausted> {
        let Some(forecast) = forecast else { return Ok(None) };
        let mut reserving = pin!(self.budget.reserve(forecast));
        if let Some(at_once) = reserving.as_mut().now_or_never() {
            return at_once.map(Some);
        }
        self.handle.activity(Activity::Queued);
        reserving.await.map(Some)
    }

    pub fn spend(&self, usage: Usage, cost_usd: Option<f64>) {
        self.budget.charge(usage, cost_usd);
        self.emit(EventKind::Spent(usage, cost_usd));
    }

    fn note_estimate(&self) {
        if !self.handle.read(|receipt| receipt.usage_estimated) {
            self.emit(EventKind::Estimated);
        }
    }
}

/// Pays for one try, also if its answer breaks off or its agent is stopped.
struct Meter<'a> {
    cx: &'a Context,
    model: &'a ModelClient,
    request: Request<'a>,
    reservation: Option<Reservation<'a>>,
    /// What the model has told of, and the bytes of its text, once it has begun to answer.
    so_far: Mutex<Option<(Usage, usize)>>,
}

impl Meter<'_> {
    fn follow(&self, progress: Progress<'_>) {
        match progress {
            Progress::Used(usage) => self.so_far.lock().get_or_insert_default().0 = usage,
            Progress::Text(text) => self.so_far.lock().get_or_insert_default().1 += text.len(),
            Progress::Preparing { .. } => {}
        }
        (self.request.progress)(progress);
    }

    fn settle(&self, mut reply: Reply) -> Reply {
        let streamed = self.so_far.lock().take();
        // The stream had the thinking too, which the answer may not hold.
        if let (0, Some((streamed, _))) = (reply.usage.output_tokens, streamed)
            && streamed.output_tokens > 0
        {
            reply.usage.output_tokens = streamed.output_tokens;
            self.cx.note_estimate();
        }
        if self.model.complete(&self.request, &mut reply) {
            self.cx.note_estimate();
        }
        if reply.earlier_usage.total() > 0 {
            self.cx.spend(reply.earlier_usage, self.model.price(reply.earlier_usage));
        }
        self.cx.spend(reply.usage, reply.cost_usd);
        for warning in &reply.warnings {
            self.cx.handle.warn(self.cx.services.secrets.mask(warning));
        }
        if let Some(reservation) = &self.reservation {
            reservation.learn(Amount::new(reply.usage, reply.cost_usd));
        }
        reply
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let Some((mut usage, text)) = self.so_far.get_mut().take() else { return };
        usage.output_tokens = usage.output_tokens.max(tokens_in(text));
        self.request.estimate_input(&mut usage);
        self.cx.note_estimate();
        self.cx.spend(usage, self.model.price(usage));
    }
}
