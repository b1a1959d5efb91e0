//! Finds how many requests at once a model's endpoint accepts, and pauses all when it asks.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Successes in a row after which the limit starts to rise again.
const PATIENCE: u32 = 8;

#[derive(Default)]
pub struct Throttle {
    /// Waiters line up here, so that they are admitted in order.
    line: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    limit: Option<usize>,
    /// The limit that the last refusal set.
    floor: usize,
    paused_until: Option<Instant>,
    patience: u32,
    streak: u32,
}

impl Throttle {
    pub async fn admit(&self) -> Pass<'_> {
        let _first_in_line = self.line.lock().await;
        loop {
            let pause = {
                let mut state = self.state.lock();
                state.paused_until.take_if(|until| *until <= Instant::now());
                if state.paused_until.is_none()
                    && state.limit.is_none_or(|limit| state.in_flight < limit)
                {
                    state.in_flight += 1;
                    return Pass { throttle: self, in_flight: true };
                }
                state.paused_until
            };
            match pause {
                Some(until) => tokio::time::sleep_until(until).await,
                None => self.freed.notified().await,
            }
        }
    }
}

pub struct Pass<'a> {
    throttle: &'a Throttle,
    in_flight: bool,
}

impl Pass<'_> {
    pub fn succeeded(&self) {
        let mut state = self.throttle.state.lock();
        state.streak = state.streak.saturating_add(1);
        if state.streak >= state.patience {
            state.limit = state.limit.map(|limit| limit.saturating_add(1));
        }
    }

    /// The endpoint accepts the others that are in flight, and no more.
    pub fn refused(&mut self, pause: Option<Duration>) {
        let mut state = self.throttle.state.lock();
        state.in_flight -= usize::from(std::mem::take(&mut self.in_flight));
        let accepted = state.in_flight.max(1);
        // Meeting the same ceiling again means that it is real: probe it less often.
        if accepted != state.floor {
            state.patience = PATIENCE;
        } else if state.streak >= state.patience {
            state.patience = (state.patience * 4).min(512);
        }
        state.limit = Some(accepted);
        state.floor = accepted;
        state.streak = 0;
        state.paused_until = state.paused_until.max(pause.map(|pause| Instant::now() + pause));
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.throttle.state.lock().in_flight -= usize::from(self.in_flight);
        self.throttle.freed.notify_one();
    }
}
