//! An agent's place among those that may run at once.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::unconstrained;

use super::AgentHandle;
use crate::types::event::Activity;

/// The default is the main agent's, which never queues.
#[derive(Default)]
pub struct Slot {
    queue: Option<Arc<Semaphore>>,
    /// Its place in the queue, until it first waits there.
    ticket: Mutex<Option<BoxFuture<'static, Option<OwnedSemaphorePermit>>>>,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
    /// Its place among the agents on one program, if its model is one.
    process: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Slot {
    /// Joins the queue now, so that the order is not left to when tasks happen to start.
    pub fn of(queue: Arc<Semaphore>) -> Self {
        let mut ticket = unconstrained(queue.clone().acquire_owned()).map(Result::ok).boxed();
        let slot = Self { queue: Some(queue), ..Self::default() };
        match (&mut ticket).now_or_never() {
            Some(permit) => *slot.permit.lock() = permit,
            None => *slot.ticket.lock() = Some(ticket),
        }
        slot
    }

    /// Waits its turn, first come first served, unless it holds a place already.
    pub async fn take(&self, agent: &AgentHandle) {
        let Some(queue) = &self.queue else { return };
        if self.permit.lock().is_some() {
            return;
        }
        if queue.available_permits() == 0 {
            agent.activity(Activity::Queued);
        }
        let ticket = self.ticket.lock().take();
        let permit = match ticket {
            Some(ticket) => ticket.await,
            None => queue.clone().acquire_owned().await.ok(),
        };
        *self.permit.lock() = permit;
    }

    /// Waits until the program of `processes` may work for one more agent.
    pub async fn take_process(&self, processes: &Arc<Semaphore>, agent: &AgentHandle) {
        let is_held = |held: &OwnedSemaphorePermit| Arc::ptr_eq(held.semaphore(), processes);
        if self.queue.is_none() || self.process.lock().as_ref().is_some_and(is_held) {
            return;
        }
        *self.process.lock() = None;
        if processes.available_permits() == 0 {
            agent.activity(Activity::Queued);
        }
        let permit = processes.clone().acquire_owned().await.ok();
        *self.process.lock() = permit;
    }

    /// Gives the place up while the agent waits for others, who may need it.
    pub fn release(&self) {
        *self.permit.lock() = None;
        *self.process.lock() = None;
    }
}
