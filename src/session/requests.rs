//! Every request that an agent causes: queued, held to the budget, retried and paid for.

use std::pin::pin;

use futures::FutureExt;
use parking_lot::Mutex;

use super::Context;
use crate::journal::{Amount, Forecast, Reservation};
use crate::model::{ModelError, Progress, Reply, Request, tokens_in};
use crate::types::event::{Activity, EventKind};
use crate::types::message::Usage;

/// Why a request got no reply.
pub enum Unanswered {
    /// It was never sent, since a budget is spent.
    Budget(String),
    Overflow(String),
    Failed(String),
}

impl Context {
    /// Sends `request` to the agent's model. `activity` is shown at each try.
    pub async fn ask(
        &self,
        request: Request<'_>,
        activity: Option<Activity>,
    ) -> Result<Reply, Unanswered> {
        let forecast = self.forecast(&request);
        let mut retries = self.model.retries();
        loop {
            let reservation = self.reserve(forecast.as_ref()).await.map_err(Unanswered::Budget)?;
            if let Some(activity) = &activity {
                self.recorder.activity(activity.clone());
            }
            let mut turn = self.model.admit().await;
            // Others may have spent the budget while this request queued.
            if let Some(why) = self.budget.exhausted() {
                return Err(Unanswered::Budget(why));
            }
            let meter = Meter { cx: self, request, reservation, so_far: Mutex::default() };
            let progress = |progress: Progress<'_>| meter.follow(progress);
            let error = match turn.respond(Request { progress: &progress, ..request }).await {
                Ok(reply) => return Ok(meter.settle(reply)),
                Err(error) => error,
            };
            drop(meter);
            drop(turn);
            let text = self.commons.secrets.mask(&error.to_string()).into_owned();
            match retries.after(error) {
                Ok(delay) => {
                    self.recorder.activity(Activity::Retrying { error: text, delay });
                    tokio::time::sleep(delay).await;
                }
                Err(ModelError::Overflow(_)) => return Err(Unanswered::Overflow(text)),
                Err(error) => {
                    return Err(Unanswered::Failed(
                        self.commons.secrets.mask(&error.to_string()).into(),
                    ));
                }
            }
        }
    }

    /// `None` if there is no budget to hold the request to.
    fn forecast(&self, request: &Request) -> Option<Forecast> {
        let amount = |(usage, cost_usd)| Amount::new(usage, cost_usd);
        self.budget.is_limited().then(|| Forecast {
            kind: format!("{} on {}", self.definition.name, self.model.name),
            by_size: amount(self.model.most_for(request)),
            ceiling: amount(self.model.most_for_any()),
        })
    }

    async fn reserve<'a>(
        &'a self,
        forecast: Option<&'a Forecast>,
    ) -> Result<Option<Reservation<'a>>, String> {
        let Some(forecast) = forecast else { return Ok(None) };
        let mut reserving = pin!(self.budget.reserve(forecast));
        if let Some(at_once) = reserving.as_mut().now_or_never() {
            return at_once.map(Some);
        }
        self.recorder.activity(Activity::Queued);
        reserving.await.map(Some)
    }

    pub fn spend(&self, usage: Usage, cost_usd: Option<f64>) {
        self.budget.charge(usage, cost_usd);
        self.emit(EventKind::Spent(usage, cost_usd));
    }

    fn note_estimate(&self) {
        if !self.recorder.read(|receipt| receipt.usage_estimated) {
            self.emit(EventKind::Estimated);
        }
    }
}

/// Pays for one try, also if its answer breaks off or its agent is stopped.
struct Meter<'a> {
    cx: &'a Context,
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
        if self.cx.model.complete(&self.request, &mut reply) {
            self.cx.note_estimate();
        }
        self.cx.spend(reply.usage, reply.cost_usd);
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
        self.cx.spend(usage, self.cx.model.price(usage));
    }
}
