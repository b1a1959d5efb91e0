//! Runs a map's items in this process.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::leftovers::Leftovers;
use super::paused::PausedItems;
use super::{Item, ItemResult, MapArgs, MapBook, MapLine, Tally};
use crate::runtime::{Batch, Conversation, Delegation};
use crate::session::AgentHandle;
use crate::types::error::Error;
use crate::types::message::Usage;
use crate::types::receipt::Status;
use crate::util::text::one_line;
use crate::worktree::Merge;

/// A map that is ready to run in a conversation. Made by [`Conversation::map`].
pub struct LocalMap<'a> {
    runner: Runner<'a>,
    book: MapBook,
    left: Vec<Item>,
    paused: PausedItems,
    leftovers: Leftovers,
}

/// How a try at an item has ended.
enum Try {
    /// With its task, unless no agent started.
    Ended(Box<ItemResult>, Option<Box<Delegation>>),
    /// The agent of this id stands where a pause left it.
    Paused(String),
}

/// Runs items, and merges their changes.
struct Runner<'a> {
    conversation: &'a Conversation,
    args: &'a MapArgs,
    batch: Batch,
    /// The branch that `--merge` merges into.
    onto: Option<String>,
    /// Why no more items start, once the checkout has left that branch.
    switched: OnceLock<String>,
}

impl Conversation {
    /// Prepares to run an agent for each item that the out file does not show as completed. The
    /// conversation must have been opened with the options in `args`, as
    /// [`MapArgs::open_conversation`] does. No request is sent.
    pub async fn map<'a>(
        &'a self,
        args: &'a MapArgs,
        items: Vec<Item>,
    ) -> Result<LocalMap<'a>, Error> {
        let stored = self.session.last_run.lock().clone();
        let title = format!("map: {}", one_line(&args.prompt, 200));
        // A run that goes on keeps its number, and so its agents keep their receipts.
        let batch = match stored {
            Some(run) if run.prompt == title => self.batch_numbered(run.number)?,
            _ => self.batch(&title)?,
        };
        let plan = batch.plan(args.task(&Item::default())).await?;
        let is_isolated = plan.definition.worktree || args.options.isolation.is_some();
        if args.merge && !is_isolated {
            return Err(Error::usage("--merge needs --isolation worktree"));
        }
        let mut found = Vec::new();
        let mut onto = None;
        if is_isolated {
            found = self.worktrees().list().await.map_err(Error::usage)?;
        }
        if args.merge {
            onto = Some(self.worktrees().current_branch().await?);
        }
        let (mut book, left) = MapBook::under(&plan.acceptance, args, items, onto.as_deref())?;
        let paused = PausedItems::find(self, &mut book.notes, &left, is_isolated);
        let going_on = paused.owners();
        found.retain(|worktree| !going_on.contains(&worktree.owner));
        let leftovers = Leftovers::gather(self, &mut book, found, (args, &left)).await?;
        let runner = Runner { conversation: self, args, batch, onto, switched: OnceLock::new() };
        Ok(LocalMap { runner, book, left, paused, leftovers })
    }
}

impl LocalMap<'_> {
    /// What the user should know of the settings and files that it starts from.
    pub fn warnings(&self) -> Vec<String> {
        self.runner.batch.warnings()
    }

    /// What earlier runs have done.
    pub fn tally(&self) -> &Tally {
        self.book.tally()
    }

    /// Runs the items, and tells `written` of each line. If the conversation is suspended or the
    /// run pauses, it returns once the running agents have stopped, and their items get no line.
    pub async fn run(self, mut written: impl FnMut(&MapLine, &Tally)) -> Result<Tally, Error> {
        let Self { runner, mut book, left, mut paused, leftovers } = self;
        let conversation = runner.conversation;
        let session = &conversation.session;
        let mut replaced = HashSet::new();
        let mut tell = |line: MapLine, tally: &Tally| {
            written(&line, tally);
            if line.is_completed() && leftovers.has(&line.receipt.description) {
                replaced.insert(line.receipt.description);
            }
        };
        let mut running = FuturesUnordered::new();
        let mut merging = FuturesUnordered::new();
        for receipt in book.waiting() {
            let paid_for = ItemResult { receipt, usage: Usage::default(), cost_usd: Some(0.0) };
            merging.push(runner.merge(paid_for, None));
        }
        let mut left = left.into_iter();
        let mut failure = None;
        loop {
            if !session.suspended.is_cancelled() && runner.batch.paused().is_none() {
                let room = book.room(running.len(), session.services.config.limits.parallel());
                for item in left.by_ref().take(room) {
                    let earlier = paused.take(&item);
                    running.push(runner.attempt(item, earlier));
                }
            }
            let recorded = tokio::select! {
                biased;
                Some((result, merged)) = merging.next() => {
                    book.spend(&result);
                    book.settle_as(result.receipt, merged).map(|line| tell(line, book.tally()))
                }
                Some(ended) = running.next() => {
                    if session.suspended.is_cancelled() {
                        continue;
                    }
                    ended.and_then(|(item, ending)| {
                        match ending {
                            Try::Paused(agent) => _ = book.notes.paused.insert(agent, item.text),
                            Try::Ended(result, task) => {
                                book.notes.paused.remove(&result.receipt.id);
                                match book.enter(item, result.receipt.clone())? {
                                    Some(line) => {
                                        book.spend(&result);
                                        tell(line, book.tally());
                                    }
                                    None => merging.push(runner.merge(*result, task)),
                                }
                            }
                        }
                        Ok(())
                    })
                }
                else => break,
            };
            if let Err(error) = recorded {
                failure = Some(error);
                conversation.suspend();
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        if book.tally().is_completed() {
            book.notes.paused.clear();
        }
        // A limit may have kept some from going on.
        let has_paused_items = !book.notes.paused.is_empty();
        if let Some(pause) = runner.batch.paused() {
            book.pause(pause.reason.clone(), pause.resume_at);
        } else if !session.suspended.is_cancelled() && !has_paused_items {
            book.notes.conversation = None;
        }
        leftovers.clear(conversation, &mut book, &replaced).await?;
        book.close()
    }
}

impl Runner<'_> {
    async fn attempt(
        &self,
        item: Item,
        earlier: Option<Arc<AgentHandle>>,
    ) -> Result<(Item, Try), Error> {
        let task = self.args.task(&item);
        if let Some((status, why)) = self.hindrance().await? {
            let result = ItemResult::without_agent(task, status, why);
            return Ok((item, Try::Ended(result.into(), None)));
        }
        let task = self.batch.start_or_resume(task, earlier).await?;
        let outcome = task.outcome().await;
        let ending = match outcome.paused {
            Some(_) => Try::Paused(outcome.main.id),
            None => {
                let result = ItemResult::of(outcome, self.args.fail_on_subagent);
                Try::Ended(result.into(), Some(task.into()))
            }
        };
        Ok((item, ending))
    }

    /// Why no item can start now, if none can.
    async fn hindrance(&self) -> Result<Option<(Status, String)>, Error> {
        if let Some(limit) = self.batch.limit_reached() {
            return Ok(Some(limit));
        }
        if let (Some(onto), None) = (&self.onto, self.switched.get()) {
            let now = self.conversation.worktrees().current_branch().await?;
            if now != *onto {
                self.switched.get_or_init(|| format!("the checkout has gone from {onto} to {now}"));
            }
        }
        Ok(self.switched.get().map(|why| (Status::Cancelled, why.clone())))
    }

    /// Merges an item's change. Gives its result again, with what a repair has added to it.
    async fn merge(
        &self,
        first: ItemResult,
        task: Option<Box<Delegation>>,
    ) -> (ItemResult, Result<Merge, Error>) {
        let merger = self.batch.merger(self.onto.as_deref());
        let Some(task) = task else {
            let branch = first.receipt.worktree.as_ref().map_or("", |it| &it.branch);
            let merged = merger.merge_branch(branch).await;
            return (first, merged);
        };
        let merged = merger.merge(task.id()).await;
        let mut result = ItemResult::of(task.outcome().await, false);
        if merged.is_err() {
            // The next run merges the work that was completed.
            result.receipt = first.receipt;
        } else {
            result.receipt.worktree = first.receipt.worktree;
        }
        (result, merged)
    }
}
