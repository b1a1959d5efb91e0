//! `deputize-fleet worker`: takes items from the queue and runs their agents.

mod attempt;
mod checkouts;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use deputize::Error;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::protocol::DeputizeItem;
use crate::{Queue, failed, interruption, note};
pub use attempt::Attempts;
use checkouts::Checkouts;

/// How often a worker speaks to Temporal for each item, and so how soon it hears of a cancellation.
const HEARTBEAT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// The git repository to fetch commits from and push result branches to
    #[arg(long, value_name = "URL")]
    remote: String,
    /// A folder of this worker's own, for its copy of the repository
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Items that this worker runs at once
    #[arg(long, value_name = "N", default_value = "16")]
    max_parallel: NonZeroU16,
}

pub async fn run(args: Args, queue: &Queue) -> Result<(), Error> {
    let checkouts = Checkouts::open(&args.dir, &args.remote).await;
    let checkouts = checkouts.map_err(|error| Error::Usage(format!("{error:#}")))?;
    let client = queue.connect().await?;
    let name = client.connection().identity().to_owned();
    let slots = |count: u16| FixedSizeSlotSupplier::new(count.into());
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(slots(args.max_parallel.get()))
        .workflow_task_slot_supplier(slots(16))
        .local_activity_task_slot_supplier(slots(1))
        .nexus_task_slot_supplier(slots(1))
        .build();
    let options = WorkerOptions::new(&queue.name)
        .register_workflow::<DeputizeItem>()
        .map_err(failed)?
        .register_activities(Attempts { name: name.clone(), checkouts })
        .tuner(tuner)
        // A history is a dozen events, so any worker can take the next step at once.
        .max_cached_workflows(0)
        .max_heartbeat_throttle_interval(HEARTBEAT)
        // On a signal, running items go back to the queue.
        .graceful_shutdown_period(Duration::ZERO)
        .build();
    let runtime = Runtime::from_current_tokio(Default::default()).map_err(failed)?;
    let mut worker = Worker::new(&runtime, client, options).map_err(failed)?;
    let shut_down = worker.shutdown_handle();
    let interrupted = interruption();
    note(&format!("{name} takes items from the task queue {}", queue.name));
    let mut running = std::pin::pin!(worker.run());
    let ended = tokio::select! {
        ended = &mut running => ended,
        () = interrupted => {
            shut_down();
            running.await
        }
    };
    ended.map_err(|error| failed(anyhow::Error::new(error)))
}
