//! Whether a provider takes requests, as all the agents of a run have found it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{MutexGuard, watch};
use tokio::time::Instant;

const FIRST_TEST: Duration = Duration::from_millis(250);
const OUTAGE_TESTS: Duration = Duration::from_secs(10);
const LIMIT_TESTS: Duration = Duration::from_secs(600);
/// The monotonic clock stands still while a machine sleeps, so a long wait looks at the wall clock.
const LONGEST_NAP: Duration = Duration::from_secs(60);
/// A reset that is further off is taken for this, so that no sum of times overflows.
const FURTHEST_RESET: Duration = Duration::from_secs(366 * 24 * 3600);

/// The availability of each provider, by name.
#[derive(Default)]
pub struct Providers(Mutex<HashMap<String, Arc<Availability>>>);

impl Providers {
    pub fn get(&self, name: &str) -> Arc<Availability> {
        self.0.lock().entry(name.to_owned()).or_default().clone()
    }
}

#[derive(Default)]
pub struct Availability {
    state: watch::Sender<State>,
    /// Held by the one request that tests it. Waiters line up here, so they take turns.
    test: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    has_answered: bool,
    /// Failures since its last answer, of whichever agents.
    failures: usize,
    /// It took a small request while it failed real ones, so their number shows no outage.
    is_selective: bool,
    trouble: Option<Trouble>,
    waiters: usize,
}

/// Why a provider is sent nothing but tests.
#[derive(Clone, PartialEq)]
pub struct Trouble {
    pub is_limit: bool,
    /// The provider's own words.
    pub reason: String,
    pub since: Instant,
    pub resets_at: Option<SystemTime>,
    pub next_test: Instant,
    pub failed_tests: u32,
}

/// The right to send the one request that tests a provider.
pub type Test<'a> = MutexGuard<'a, ()>;

/// Counts an agent among those that wait.
pub struct Waiter<'a>(&'a Availability);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.state.send_if_modified(|state| {
            state.waiters -= 1;
            state.waiters == 0
        });
    }
}

impl Trouble {
    /// The time until it may be tested.
    fn time_to_test(&self) -> Duration {
        if self.resets_at.is_some_and(|reset| reset + OUTAGE_TESTS < SystemTime::now()) {
            return Duration::ZERO;
        }
        self.next_test.saturating_duration_since(Instant::now())
    }
}

impl Availability {
    pub fn trouble(&self) -> Option<Trouble> {
        self.state.borrow().trouble.clone()
    }

    pub fn has_answered(&self) -> bool {
        self.state.borrow().has_answered
    }

    /// Notes an answer. One that was under way when a limit was reached does not end that limit.
    pub fn note_answer(&self, was_test: bool) {
        self.state.send_if_modified(|state| {
            state.has_answered = true;
            state.failures = 0;
            state.is_selective = false;
            state.trouble.take_if(|trouble| was_test || !trouble.is_limit).is_some()
        });
    }

    /// Notes that it is up, and fails only some requests.
    pub fn note_selective(&self) {
        self.state.send_if_modified(|state| {
            state.is_selective = true;
            state.trouble.take_if(|trouble| !trouble.is_limit).is_some()
        });
    }

    /// Counts a failure. True if more than `most` have come since its last answer.
    pub fn count_failure(&self, most: usize) -> bool {
        let mut is_too_many = false;
        self.state.send_if_modified(|state| {
            state.failures += 1;
            is_too_many = state.failures > most && !state.is_selective;
            false
        });
        is_too_many
    }

    /// Notes an outage. Only a failed test changes a trouble that is known.
    pub fn note_outage(&self, reason: String, was_test: bool) {
        self.state.send_if_modified(|state| {
            if state.trouble.is_some() && !was_test {
                return false;
            }
            let mut trouble = next_trouble(state.trouble.take(), false, reason);
            trouble.next_test += backoff(trouble.failed_tests);
            state.trouble = Some(trouble);
            true
        });
    }

    /// Notes a limit, and how long it lasts if that is known.
    pub fn note_limit(&self, reason: String, reset: Option<Duration>, was_test: bool) {
        let reset = reset.map(|reset| reset.min(FURTHEST_RESET));
        self.state.send_if_modified(|state| {
            let is_known = state.trouble.as_ref().is_some_and(|known| {
                let tells_more = reset.is_some_and(|reset| {
                    known.resets_at.is_none() || reset > known.time_to_test() + OUTAGE_TESTS
                });
                known.is_limit && !tells_more
            });
            if is_known && !was_test {
                return false;
            }
            let mut trouble = next_trouble(state.trouble.take(), true, reason);
            // A provider that keeps saying "now" is not asked without pause.
            let least = backoff(trouble.failed_tests);
            trouble.next_test += reset.map_or(LIMIT_TESTS, |reset| reset.max(least));
            trouble.resets_at = reset.map(|reset| SystemTime::now() + reset);
            state.trouble = Some(trouble);
            true
        });
    }

    pub fn add_waiter(&self) -> Waiter<'_> {
        self.state.send_if_modified(|state| {
            state.waiters += 1;
            false
        });
        Waiter(self)
    }

    /// Whether it has trouble that some agent is waiting out.
    pub fn is_awaited(&self) -> bool {
        let state = self.state.borrow();
        state.trouble.is_some() && state.waiters > 0
    }

    /// Waits until it is well again, or nobody is left to find that out.
    pub async fn no_longer_awaited(&self) {
        let mut changes = self.state.subscribe();
        let _ = changes.wait_for(|state| state.trouble.is_none() || state.waiters == 0).await;
    }

    /// Waits until its trouble is no longer `known`.
    pub async fn news(&self, known: &Trouble) {
        let _ = self.state.subscribe().wait_for(|now| now.trouble.as_ref() != Some(known)).await;
    }

    /// The right to test it, if a test is due and nobody else is about to make it.
    pub fn test_now(&self) -> Option<Test<'_>> {
        if !self.trouble()?.time_to_test().is_zero() {
            return None;
        }
        self.test.try_lock().ok()
    }

    /// Waits for this agent's turn to test it. `None` once no test is needed.
    pub async fn turn_to_test(&self) -> Option<Test<'_>> {
        let test = self.test.lock().await;
        loop {
            let trouble = self.trouble()?;
            let left = trouble.time_to_test();
            if left.is_zero() {
                return Some(test);
            }
            tokio::select! {
                () = self.news(&trouble) => {}
                () = tokio::time::sleep(left.min(LONGEST_NAP)) => {}
            }
        }
    }
}

/// The trouble after one more failure. It goes on from `known` if that is of the same kind.
fn next_trouble(known: Option<Trouble>, is_limit: bool, reason: String) -> Trouble {
    let now = Instant::now();
    let known = known.filter(|known| known.is_limit == is_limit);
    Trouble {
        is_limit,
        reason,
        since: known.as_ref().map_or(now, |known| known.since),
        resets_at: None,
        next_test: now,
        failed_tests: known.map_or(0, |known| known.failed_tests.saturating_add(1)),
    }
}

fn backoff(failed_tests: u32) -> Duration {
    FIRST_TEST.saturating_mul(1 << failed_tests.min(16)).min(OUTAGE_TESTS)
}
