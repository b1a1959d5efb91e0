//! The map's side of Temporal.

use std::time::{Duration, SystemTime};

use deputize::Error;
use deputize::map::ItemResult;
use deputize::receipt::Status;
use deputize::tree::Wait;
use futures::StreamExt;
use temporalio_client::errors::{WorkflowGetResultError as NoResult, WorkflowStartError};
use temporalio_client::tonic::Request;
use temporalio_client::{Client, NamespacedClient, WorkflowIdReusePolicy, WorkflowStartOptions};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;

use crate::protocol::{DeputizeItem, HEARTBEAT_TIMEOUT, Order, Reply};
use crate::{Queue, failed};

/// For a worker to push and report what an agent had when `--timeout` ran out.
const GRACE: Duration = HEARTBEAT_TIMEOUT;

pub struct Dispatcher {
    client: Client,
    queue: String,
}

pub enum Ending {
    Result(Box<ItemResult>),
    /// Its workflow was cancelled, ran out of time, or is no longer known.
    Abandoned(Status),
    /// Its agent gave up waiting for its provider.
    Paused {
        reason: String,
        resume_at: Option<SystemTime>,
    },
}

impl Dispatcher {
    pub async fn connect(queue: &Queue) -> Result<Self, Error> {
        Ok(Self { client: queue.connect().await?, queue: queue.name.clone() })
    }

    /// Starts an order's workflow, unless an earlier run did, and waits for its end.
    pub async fn send(&self, order: &Order, is_old: bool) -> Result<Ending, Error> {
        if !is_old {
            let options = WorkflowStartOptions::new(&self.queue, workflow_id(&order.ticket))
                .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
                .maybe_execution_timeout(order.time_left().map(|time| time + GRACE))
                .build();
            match self.client.start_workflow(DeputizeItem::run, order.clone(), options).await {
                Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => {}
                Err(error) => return Err(failed(format!("Temporal took no item: {error}"))),
            }
        }
        let workflow = self.client.get_workflow_handle::<DeputizeItem>(workflow_id(&order.ticket));
        Ok(match workflow.get_result(Default::default()).await {
            Ok(Reply::Ended(result)) => Ending::Result(result),
            // Its cause may have been put right since.
            Ok(Reply::Refused(_) | Reply::Paused { .. }) | Err(NoResult::Failed(_)) if is_old => {
                Ending::Abandoned(Status::Failed)
            }
            Ok(Reply::Paused { reason, resume_at }) => Ending::Paused { reason, resume_at },
            Ok(Reply::Refused(why)) => return Err(Error::Usage(why)),
            Err(NoResult::Failed(why)) => {
                Ending::Result(order.unfinished(Status::Failed, why.to_string()).into())
            }
            Err(NoResult::TimedOut) => Ending::Abandoned(Status::Timeout),
            Err(
                NoResult::Cancelled { .. } | NoResult::Terminated { .. } | NoResult::NotFound(_),
            ) => Ending::Abandoned(Status::Cancelled),
            Err(error) => {
                return Err(failed(format!("lost Temporal ({error}); the same command goes on")));
            }
        })
    }

    /// Asks for these orders to be stopped, as far as Temporal can be reached.
    pub async fn cancel(&self, tickets: &[String]) {
        let cancel = async |ticket: &String| {
            let workflow = self.client.get_workflow_handle::<DeputizeItem>(workflow_id(ticket));
            // One that has ended is an error.
            let _ = workflow.cancel(Default::default()).await;
        };
        let all = futures::stream::iter(tickets).for_each_concurrent(32, cancel);
        let _ = tokio::time::timeout(GRACE, all).await;
    }

    /// What any of these orders waits for, by its worker's last heartbeat.
    pub async fn wait_of(&self, tickets: Vec<String>) -> Option<Wait> {
        for ticket in tickets {
            let workflow = self.client.get_workflow_handle::<DeputizeItem>(workflow_id(&ticket));
            let Ok(described) = workflow.describe(Default::default()).await else { continue };
            let activities = described.raw().pending_activities.iter();
            let details =
                activities.filter_map(|it| it.heartbeat_details.as_ref()?.payloads.first());
            if let Some(wait) = details.flat_map(|it| serde_json::from_slice(&it.data)).next() {
                return Some(wait);
            }
        }
        None
    }

    /// Resolves to a warning if no worker is on the queue, and otherwise never.
    pub async fn unstaffed(&self) -> String {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(TaskQueue { name: self.queue.clone(), ..TaskQueue::default() }),
            ..DescribeTaskQueueRequest::default()
        };
        let mut service = self.client.connection().workflow_service();
        match service.describe_task_queue(Request::new(request)).await {
            Ok(answer) if answer.get_ref().pollers.is_empty() => format!(
                "no worker is on the task queue {} yet; items wait for `deputize-fleet worker`",
                self.queue
            ),
            _ => std::future::pending().await,
        }
    }
}

fn workflow_id(ticket: &str) -> String {
    format!("deputize-{ticket}")
}
