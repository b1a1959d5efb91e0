//! One try at one item: a fresh worktree, its agent, and a push.

use std::convert::Infallible;
use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use deputize::console::wait_news;
use deputize::map::ItemResult;
use deputize::receipt::{Receipt, Status, WorktreeRef};
use deputize::tree::{Wait, Waits};
use deputize::{Conversation, Delegation, Events, Isolation, Pause};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::watch;

use super::HEARTBEAT;
use super::checkouts::Checkouts;
use crate::git::Git;
use crate::note;
use crate::protocol::{LARGEST_PAYLOAD, Order, Reply, size};

/// An agent that cannot start on this try stops the map. Before it, a fault may pass.
const LAST_START: u32 = 3;

pub struct Attempts {
    pub name: String,
    pub checkouts: Checkouts,
}

#[activities]
impl Attempts {
    #[activity]
    pub async fn attempt(
        self: Arc<Self>,
        context: ActivityContext,
        order: Order,
    ) -> Result<Reply, ActivityError> {
        // A heartbeat tells the map what the item waits for.
        let waiting = watch::Sender::new(None);
        let current = || waiting.borrow().clone();
        let heartbeats = async {
            while context.record_heartbeat(current()).await.is_ok() {
                tokio::time::sleep(HEARTBEAT / 3).await;
            }
        };
        let reply = tokio::select! {
            reply = Box::pin(self.run(&context, &order, &waiting)) => reply,
            () = heartbeats => Err(anyhow::anyhow!("cannot send a heartbeat")),
        };
        match reply {
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => Err(ActivityError::cancelled()),
            Err(error) => {
                note(&format!("{}: {error:#}", order.ticket));
                Err(ApplicationFailure::new(format!("worker {}: {error:#}", self.name)).into())
            }
        }
    }
}

/// An agent at work.
struct Started {
    checkout: Arc<Git>,
    conversation: Conversation,
    delegation: Delegation,
    warnings: Vec<String>,
    /// What an earlier try pushed before it died.
    pushed: Option<String>,
}

impl Attempts {
    /// `None` if it was cancelled.
    async fn run(
        &self,
        context: &ActivityContext,
        order: &Order,
        waiting: &watch::Sender<Option<Wait>>,
    ) -> Result<Option<Reply>> {
        let number = context.info().attempt;
        let (started, events) = match self.start(order, number).await {
            Ok(started) => started,
            Err(error) if number < LAST_START => return Err(error),
            Err(error) => {
                return Ok(Some(Reply::Refused(format!("worker {}: {error:#}", self.name))));
            }
        };
        let Started { conversation, delegation, warnings, .. } = &started;
        let outcome = tokio::select! {
            outcome = delegation.outcome() => outcome,
            never = follow_waits(events, &order.ticket, waiting) => match never {},
            () = context.cancelled() => {
                delegation.cancel();
                delegation.outcome().await
            }
        };
        conversation.close().await;
        let pause = outcome.paused.clone();
        let mut result = ItemResult::of(outcome, order.args.fail_on_subagent);
        let kept = result.receipt.worktree.take().map(|worktree| worktree.branch);
        let is_cancelled = result.receipt.status == Status::Cancelled && context.is_cancelled();
        let published = match is_cancelled || pause.is_some() {
            true => Ok(()),
            false => self.publish(order, &started, kept.as_deref()).await,
        };
        if let Some(branch) = &kept {
            result.receipt.worktree = Some(WorktreeRef::on_branch(order.branch()));
            if let Err(error) = conversation.worktrees().discard(branch).await {
                note(&format!("warning: {error}"));
            }
        }
        published?;
        if let Some(Pause { reason, resume_at, .. }) = pause {
            note(&format!("{}: paused: {reason}", order.ticket));
            return Ok(Some(Reply::Paused { reason, resume_at }));
        }
        note(&format!("{}: {}", order.ticket, result.receipt.status));
        result.receipt.warnings.extend_from_slice(warnings);
        fit(&mut result.receipt, conversation.id(), &self.name);
        Ok((!is_cancelled).then(|| Reply::Ended(result.into())))
    }

    async fn start(&self, order: &Order, number: u32) -> Result<(Started, Events)> {
        let is_inside = |part| matches!(part, Component::Normal(_));
        ensure!(Path::new(&order.folder).components().all(is_inside), "the folder is outside");
        let checkout = self.checkouts.get(&order.commit).await?;
        let folder = checkout.0.join(&order.folder);
        ensure!(folder.is_dir(), "the commit has no folder {}; run from another", order.folder);
        let pushed = match number {
            1 => None,
            _ => checkout.tip(&self.checkouts.remote, &order.branch()).await?,
        };
        let mut options = order.args.options.clone();
        options.folder = Some(folder);
        options.isolation = Some(Isolation::Worktree);
        options.limits.timeout = order.time_left();
        let conversation = Conversation::builder(options).serving_others().open()?;
        let events = conversation.events();
        let batch = conversation.batch(&format!("fleet: {}", order.ticket))?;
        let delegation = batch.start(order.args.task(&order.item)).await?;
        let warnings = batch.warnings();
        Ok((Started { checkout, conversation, delegation, warnings, pushed }, events))
    }

    /// Makes the item's branch hold this try's work, or go if there is none. The push fails if the
    /// branch has moved since the try began, so a worker that was given up for dead undoes nothing.
    async fn publish(&self, order: &Order, started: &Started, kept: Option<&str>) -> Result<()> {
        let old = started.pushed.as_deref();
        let new = kept.map(|it| format!("refs/heads/{it}"));
        if old.is_none() && new.is_none() {
            return Ok(());
        }
        let place = (&*self.checkouts.remote, &*order.branch());
        started.checkout.swap(place, old, new.as_deref()).await.context("cannot push the work")
    }
}

/// Keeps `waiting` current, and tells the worker's own log.
async fn follow_waits(
    mut events: Events,
    ticket: &str,
    waiting: &watch::Sender<Option<Wait>>,
) -> Infallible {
    let mut waits = Waits::default();
    while let Some(event) = events.next().await {
        if let Some(news) = waits.apply(&event) {
            note(&format!("{ticket}: {}", wait_news(&news)));
        }
        waiting.send_replace(waits.iter().next().map(|(wait, _)| wait.clone()));
    }
    std::future::pending().await
}

/// Makes a receipt small enough for Temporal. A report is never cut and still called complete.
fn fit(receipt: &mut Receipt, conversation: &str, worker: &str) {
    if size(receipt) <= LARGEST_PAYLOAD {
        return;
    }
    let whole = format!("`deputize runs show {conversation}` on the worker {worker} has it all");
    receipt.commands.clear();
    receipt.denials.clear();
    receipt.files_changed.clear();
    receipt.files_changed_complete = false;
    receipt.warnings = vec![format!("the receipt was over 1 MiB and lost its lists; {whole}")];
    if size(receipt) > LARGEST_PAYLOAD {
        receipt.report.truncate(receipt.report.floor_char_boundary(32 << 10));
        receipt.status = Status::Failed;
        receipt.structured_output = None;
        receipt.error = Some(format!("its report is over 1 MiB; {whole}"));
    }
}
