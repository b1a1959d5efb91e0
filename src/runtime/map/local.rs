//! Runs a map's items in this process.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::{Item, ItemResult, MapArgs, MapBook, MapLine, Tally};
use crate::error::Error;
use crate::receipt::Receipt;
use crate::runtime::{Batch, Conversation};
use crate::text::one_line;
use crate::worktree::{Merge, WorktreeInfo};

/// A map that is ready to run in a conversation. Made by [`Conversation::map`].
pub struct LocalMap<'a> {
    conversation: &'a Conversation,
    args: &'a MapArgs,
    batch: Batch,
    book: MapBook,
    left: Vec<Item>,
}

impl Conversation {
    /// Prepares to run an agent for each item that the out file does not show as completed. The
    /// conversation must have been opened with the options in `args`. No request is sent.
    pub async fn map<'a>(
        &'a self,
        args: &'a MapArgs,
        items: Vec<Item>,
    ) -> Result<LocalMap<'a>, Error> {
        let batch = self.batch(&format!("map: {}", one_line(&args.prompt, 200)))?;
        let leg = batch.plan(&args.task(&Item::default())).await?;
        let is_isolated = leg.definition.worktree || args.options.isolation.is_some();
        if args.merge && !is_isolated {
            return Err(Error::usage("--merge needs --isolation worktree"));
        }
        let mut earlier: HashMap<String, WorktreeInfo> = HashMap::new();
        if is_isolated {
            let found = self.worktrees().list().await.map_err(Error::usage)?.into_iter();
            earlier.extend(found.filter(|it| !it.running).map(|it| (it.branch.clone(), it)));
        }
        let is_there = |receipt: &Receipt| {
            receipt.worktree.as_ref().is_some_and(|kept| earlier.contains_key(&kept.branch))
        };
        let (book, left) = MapBook::open(args, items, async |receipt| match is_there(receipt) {
            true => self.merge(receipt).await,
            false => Ok(Merge::Applied(Vec::new())),
        })
        .await?;

        // An interrupted run leaves the worktrees of the items that it was on.
        earlier.retain(|_, found| found.files.is_empty() && found.error.is_none());
        if !earlier.is_empty() {
            let tasks: HashSet<_> = left.iter().map(|item| args.task(item).description).collect();
            for found in earlier.values().filter(|found| tasks.contains(&found.task)) {
                self.worktrees().discard(&found.branch).await?;
            }
        }
        Ok(LocalMap { conversation: self, args, batch, book, left })
    }

    async fn merge(&self, receipt: &Receipt) -> Result<Merge, Error> {
        let branch = receipt.worktree.as_ref().map_or("", |kept| &kept.branch);
        self.worktrees().merge(branch, self.folder()).await
    }
}

impl LocalMap<'_> {
    /// What the user should know of the settings and files that it starts from.
    pub fn warnings(&self) -> Vec<String> {
        self.batch.warnings()
    }

    /// What earlier runs have done.
    pub fn tally(&self) -> &Tally {
        self.book.tally()
    }

    /// Runs the items, and tells `written` of each line. If the conversation is suspended, it
    /// returns once the running agents have stopped, and their items get no line.
    pub async fn run(self, mut written: impl FnMut(&MapLine, &Tally)) -> Result<Tally, Error> {
        let Self { conversation, args, batch, mut book, left } = self;
        let (tree, batch) = (&conversation.tree, &batch);
        let attempt = async |item: Item| {
            let task = args.task(&item);
            let result = match batch.limit_reached() {
                Some((status, why)) => ItemResult::without_agent(task, status, why),
                None => {
                    ItemResult::of(batch.start(task).await?.outcome().await, args.fail_on_subagent)
                }
            };
            Ok::<_, Error>((item, result))
        };
        // An item keeps its place until it is merged, so the next one starts from its change.
        let mut left = left.into_iter();
        let mut running: FuturesUnordered<_> =
            left.by_ref().take(tree.commons.config.limits.parallel()).map(attempt).collect();
        let mut failure = None;
        while let Some(ended) = running.next().await {
            if tree.suspended.is_cancelled() {
                continue;
            }
            let merge = async |receipt: &Receipt| conversation.merge(receipt).await;
            let record = async {
                let (item, result) = ended?;
                book.record(item, result, merge).await
            };
            match record.await {
                Ok(line) => {
                    written(&line, book.tally());
                    running.extend(left.next().map(attempt));
                }
                Err(error) => {
                    failure = Some(error);
                    conversation.suspend();
                }
            }
        }
        failure.map_or_else(|| book.close(), Err)
    }
}
