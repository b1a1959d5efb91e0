//! An agent's place among those that may run at once.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::event::Activity;
use crate::journal::Recorder;

/// The default is the main agent's, which never queues.
#[derive(Default)]
pub struct Slot {
    queue: Option<Arc<Semaphore>>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Slot {
    pub fn of(queue: Arc<Semaphore>) -> Self {
        Self { queue: Some(queue), permit: None }
    }

    /// Waits its turn, first come first served, unless it holds a place already.
    pub async fn take(&mut self, agent: &Recorder) {
        let (Some(queue), None) = (&self.queue, &self.permit) else { return };
        if queue.available_permits() == 0 {
            agent.activity(Activity::Queued);
        }
        self.permit = queue.clone().acquire_owned().await.ok();
    }

    /// Gives the place up while the agent waits for others, who may need it.
    pub fn release(&mut self) {
        self.permit = None;
    }
}
