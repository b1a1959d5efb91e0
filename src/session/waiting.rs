//! What an agent does when its provider has trouble: wait, move to the fallback model, or pause.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::availability::{Availability, Test, Trouble};
use super::{Context, Pause};
use crate::types::event::{Activity, EventKind};

const LONGEST_OUTAGE: Duration = Duration::from_secs(15 * 60);

/// How a wait has ended.
pub enum Cleared<'a> {
    /// The provider is well.
    Well,
    /// It may not be, and this request is to find out.
    Test(Test<'a>),
    /// The agent has a new model.
    Moved,
}

impl Context {
    /// The fallback model has its own, since it is often another model of the same provider.
    pub(super) fn availability(&self) -> Arc<Availability> {
        let model = self.model();
        let is_fallback =
            self.session.models.fallback.as_ref().is_some_and(|it| it.name == model.name);
        self.run.providers.get(if is_fallback { &model.name } else { &model.provider })
    }

    /// The longest that one request may wait, if there is a bound.
    pub(super) fn max_wait(&self) -> Option<Duration> {
        let is_watched = self.session.questions.is_some();
        self.services.config.limits.wait(is_watched)
    }

    /// Waits until a request may go to `provider`. `began` is when that request first had to wait.
    pub(super) async fn await_provider<'a>(
        &self,
        provider: &'a Availability,
        began: &mut Option<Instant>,
    ) -> Cleared<'a> {
        let Some(trouble) = provider.trouble() else { return Cleared::Well };
        if let Some(test) = provider.test_now() {
            return Cleared::Test(test);
        }
        if self.is_trying_fallback() {
            self.give_up_fallback(&trouble.reason);
            return Cleared::Moved;
        }
        if self.try_fallback(&trouble.reason) {
            return Cleared::Moved;
        }
        let began = *began.get_or_insert_with(Instant::now);
        let _clocks = self.time_limit.as_ref().map(|limit| limit.stop_clocks());
        // Agents on other providers go on.
        self.slot.release();
        let test = tokio::select! {
            biased;
            () = self.follow(provider, began) => None,
            test = provider.turn_to_test() => test,
        };
        tracing::debug!(is_test = test.is_some(), "it no longer waits");
        self.slot.take(&self.handle).await;
        test.map_or(Cleared::Well, Cleared::Test)
    }

    /// Shows the trouble until it is over, and pauses the run if it would outlast the bound.
    async fn follow(&self, provider: &Availability, began: Instant) {
        let mut shown = None;
        while let Some(trouble) = provider.trouble() {
            let bound = self.bound(&trouble, began);
            if let Some((end, why)) = &bound
                && (trouble.next_test > *end || Instant::now() > *end)
            {
                return self.pause(format!("{}. {why}", trouble.reason), trouble.resets_at).await;
            }
            // The words of an outage differ with every request's id.
            let news = Some((trouble.is_limit, trouble.resets_at));
            if shown != news {
                shown = news;
                tracing::debug!(trouble.reason, ?trouble.resets_at, "it waits for its provider");
                let provider = &self.model().provider;
                self.emit(EventKind::Held(format!("{provider}: {}", trouble.reason)));
                self.handle.activity(Activity::AwaitingProvider {
                    provider: provider.clone(),
                    reason: trouble.reason.clone(),
                    until: trouble.resets_at,
                });
            }
            // Another agent's test may hang.
            let left = bound.map_or(Duration::MAX, |(end, _)| end - Instant::now());
            let overdue = left.saturating_add(Duration::from_secs(1));
            let _ = tokio::time::timeout(overdue, provider.news(&trouble)).await;
        }
    }

    /// When a wait for this trouble must end, and why.
    fn bound(&self, trouble: &Trouble, began: Instant) -> Option<(Instant, String)> {
        let by_flag = self.max_wait().and_then(|most| {
            let why =
                format!("The wait would pass --max-wait ({})", humantime::format_duration(most));
            Some((began.checked_add(most)?, why))
        });
        if trouble.is_limit {
            return by_flag;
        }
        let end = trouble.since.max(began) + LONGEST_OUTAGE;
        let by_outage = (end, "The provider has been failing for 15 minutes".to_owned());
        by_flag.into_iter().chain([by_outage]).min()
    }

    /// Pauses the run. That ends this agent's work where it stands, so this never returns.
    pub(super) async fn pause<T>(&self, reason: String, resume_at: Option<SystemTime>) -> T {
        self.run.pause(Pause { reason, resume_at });
        std::future::pending().await
    }
}
