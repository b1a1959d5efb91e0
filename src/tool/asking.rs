//! Every request that an agent causes: queued, held to the budget, retried and paid for.

use super::Context;
use crate::event::{Activity, EventKind};
use crate::model::{ModelError, Reply, Request};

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
        let mut retries = self.model.retries();
        loop {
            if let Some(activity) = &activity {
                self.recorder.activity(activity.clone());
            }
            let mut turn = self.model.admit().await;
            // Others may have spent the budget while this request queued.
            if let Some(why) = self.budget.exhausted() {
                return Err(Unanswered::Budget(why));
            }
            let error = match turn.respond(request).await {
                Ok(reply) => {
                    self.spend(reply.usage, reply.cost_usd);
                    return Ok(reply);
                }
                Err(error) => error,
            };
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

    pub(super) fn spend(&self, usage: crate::message::Usage, cost_usd: Option<f64>) {
        self.budget.charge(usage, cost_usd);
        self.emit(EventKind::Spent(usage, cost_usd));
    }
}
