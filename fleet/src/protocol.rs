//! What a map and its workers say to each other, and the workflow that carries it.
//!
//! Each item has a workflow of its own, with one activity. So no history or payload grows with the
//! number of items. Workers replay these workflows: a change to `run` needs a new name.

use std::time::{Duration, SystemTime};

use deputize::map::{Item, ItemResult, MapArgs};
use deputize::receipt::Status;
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, WorkflowContext,
    WorkflowResult,
};

use crate::worker::Attempts;

/// Half of what Temporal takes in one payload.
pub const LARGEST_PAYLOAD: usize = 1 << 20;
/// The silence after which a worker counts as dead.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_ATTEMPTS: u32 = 5;
/// Temporal wants a limit. The user's own is `--timeout`, or the agent's `timeout`.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// All that a worker needs to run one item.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    /// The map's flags, with this item's share of the budget.
    pub args: MapArgs,
    pub item: Item,
    pub commit: String,
    /// The working folder, from the repository's root.
    pub folder: String,
    /// Names the workflow and the branch. No two orders have the same.
    pub ticket: String,
    /// When `--timeout` runs out.
    pub deadline: Option<SystemTime>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ended(Box<ItemResult>),
    /// No agent could start, for a reason that every item would meet.
    Refused(String),
    /// Its agent gave up waiting for its provider, and the next item would too.
    Paused {
        reason: String,
        resume_at: Option<SystemTime>,
    },
}

impl Order {
    /// Where its change goes. [`base_of`] reads the commit back.
    pub fn branch(&self) -> String {
        format!("fleet/{:.16}/{}", self.commit, self.ticket)
    }

    /// The result for an item that no agent finished.
    pub fn unfinished(&self, status: Status, error: impl Into<String>) -> ItemResult {
        ItemResult::without_agent(self.args.task(&self.item), status, error.into())
    }

    pub fn too_late(&self) -> ItemResult {
        self.unfinished(Status::Timeout, "the time ran out (--timeout)")
    }

    /// What is left of `--timeout`.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

/// The commit that the work on one of the fleet's branches began from.
pub fn base_of(branch: &str) -> Option<&str> {
    Some(branch.strip_prefix("fleet/")?.split_once('/')?.0).filter(|base| is_commit(base))
}

pub fn is_commit(text: &str) -> bool {
    text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn size(payload: &impl Serialize) -> usize {
    serde_json::to_vec(payload).map_or(usize::MAX, |bytes| bytes.len())
}

#[workflow]
#[derive(Default)]
pub struct DeputizeItem;

#[workflow_methods]
impl DeputizeItem {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, order: Order) -> WorkflowResult<Reply> {
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ATTEMPT)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(RetryPolicy::builder().maximum_attempts(MOST_ATTEMPTS).build())
            // An attempt that ends before it hears of a cancellation keeps its result.
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            .do_not_eagerly_execute(true)
            .build();
        match context.execute_activity(Attempts::attempt, order.clone(), options).await {
            Err(ActivityExecutionError::Failed(error))
                if !context.cancellation_token().is_cancelled() =>
            {
                let last = error.cause().map_or(error.failure(), |cause| cause.failure());
                let why = format!("no worker could finish it; the last try met: {}", last.message);
                Ok(Reply::Ended(order.unfinished(Status::Failed, why).into()))
            }
            other => Ok(other?),
        }
    }
}
