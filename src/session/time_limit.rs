//! Time limits that cover an agent and all below it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use tokio::sync::watch;
use tokio::time::Instant;

/// One limit in the chain from an agent up to its run.
pub struct TimeLimit {
    above: Option<Arc<TimeLimit>>,
    length: Duration,
    /// `--timeout` is a promise to the user. An agent's own is for its work, and not for its waits.
    is_the_runs: bool,
    clock: watch::Sender<Clock>,
}

#[derive(Clone, Copy)]
struct Clock {
    /// The time that was left at `since`.
    left: Duration,
    since: Instant,
    /// It stands still while any agent under it waits for a provider.
    waiters: usize,
}

impl Clock {
    fn left_now(&self) -> Duration {
        if self.waiters > 0 { self.left } else { self.left.saturating_sub(self.since.elapsed()) }
    }
}

/// Keeps the clocks of agents' limits still.
pub struct Stopped<'a>(&'a TimeLimit);

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.0.count_waiters(|waiters| waiters - 1);
    }
}

impl TimeLimit {
    pub fn for_run(length: Option<Duration>) -> Option<Arc<Self>> {
        Some(Self::new(None, length?, true))
    }

    /// The limits of an agent that begins now, inside `above`.
    pub fn within(above: Option<Arc<Self>>, length: Option<Duration>) -> Option<Arc<Self>> {
        match length {
            Some(length) => Some(Self::new(above, length, false)),
            None => above,
        }
    }

    fn new(above: Option<Arc<Self>>, length: Duration, is_the_runs: bool) -> Arc<Self> {
        let clock = watch::Sender::new(Clock { left: length, since: Instant::now(), waiters: 0 });
        Arc::new(Self { above, length, is_the_runs, clock })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |limit| limit.above.as_deref())
    }

    pub fn stop_clocks(&self) -> Stopped<'_> {
        self.count_waiters(|waiters| waiters + 1);
        Stopped(self)
    }

    fn count_waiters(&self, change: impl Fn(usize) -> usize) {
        for limit in self.chain().filter(|limit| !limit.is_the_runs) {
            limit.clock.send_modify(|clock| {
                let waiters = change(clock.waiters);
                *clock = Clock { left: clock.left_now(), since: Instant::now(), waiters };
            });
        }
    }

    /// Whether time is up, here or above.
    pub fn is_up(&self) -> bool {
        self.chain().any(|limit| limit.clock.borrow().left_now().is_zero())
    }

    /// Waits until time is up, here or above, and says which limit it was.
    pub async fn expiry(&self) -> String {
        let (limit, ..) = select_all(self.chain().map(|limit| limit.own_expiry().boxed())).await;
        let name = if limit.is_the_runs { "--timeout" } else { "timeout" };
        format!("its time ran out ({name} is {})", humantime::format_duration(limit.length))
    }

    async fn own_expiry(&self) -> &Self {
        let mut changes = self.clock.subscribe();
        loop {
            let clock = *changes.borrow_and_update();
            let left = clock.left_now();
            if left.is_zero() {
                return self;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = tokio::time::sleep(left), if clock.waiters == 0 => {}
            }
        }
    }
}
