//! An agent's place among those that may run at once.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::unconstrained;

use crate::journal::Recorder;
use crate::types::event::Activity;

type Ticket = BoxFuture<'static, Option<OwnedSemaphorePermit>>;

/// The default is the main agent's, which never queues.
#[derive(Default)]
pub struct Slot {
    queue: Option<Arc<Semaphore>>,
    /// Its place in the queue, until it first waits there. The lock only makes it `Sync`.
    ticket: Option<Mutex<Ticket>>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Slot {
    /// Joins the queue now, so that the order is not left to when tasks happen to start.
    pub fn of(queue: Arc<Semaphore>) -> Self {
        let mut ticket = unconstrained(queue.clone().acquire_owned()).map(Result::ok).boxed();
        match (&mut ticket).now_or_never() {
            Some(permit) => Self { queue: Some(queue), ticket: None, permit },
            None => Self { queue: Some(queue), ticket: Some(Mutex::new(ticket)), permit: None },
        }
    }

    /// Waits its turn, first come first served, unless it holds a place already.
    pub async fn take(&mut self, agent: &Recorder) {
        let (Some(queue), None) = (&self.queue, &self.permit) else { return };
        if queue.available_permits() == 0 {
            agent.activity(Activity::Queued);
        }
        self.permit = match self.ticket.take() {
            Some(ticket) => ticket.into_inner().await,
            None => queue.clone().acquire_owned().await.ok(),
        };
    }

    /// Gives the place up while the agent waits for others, who may need it.
    pub fn release(&mut self) {
        self.permit = None;
    }
}
