//! `deputize-fleet map`: sends the items out, a few at a time, and records what comes back.

mod budget;
mod dispatch;
mod repository;
mod tickets;

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use deputize::Error;
use deputize::console::MapProgress;
use deputize::map::{Item, ItemResult, MapArgs, MapBook, Tally};
use deputize::receipt::Status;
use deputize::tree::{Wait, WaitNews};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::protocol::{LARGEST_PAYLOAD, Order, size};
use crate::{Queue, interruption};
use budget::Budget;
use dispatch::{Dispatcher, Ending};
use repository::Repository;
use tickets::Tickets;

/// How often the map asks whether its items wait for a provider, and of how many.
const WAIT_POLL: Duration = Duration::from_secs(5);
const MOST_POLLED: usize = 8;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// The commit that the workers check out. It must have been pushed
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    commit: String,
    /// This repository's name for the workers' remote, from which --merge fetches
    #[arg(long, value_name = "NAME", default_value = "origin")]
    remote: String,
    #[command(flatten)]
    map: MapArgs,
}

pub async fn run(args: Args, queue: &Queue) -> Result<u8, Error> {
    MapProgress::conclude(args.map.output_format, follow(args, queue).await)
}

/// Runs the map. Also says whether a signal interrupted it.
async fn follow(mut args: Args, queue: &Queue) -> Result<(Tally, bool), Error> {
    let items = args.map.read_items()?;
    make_portable(&mut args.map)?;
    let repository = Repository::open(&args).await?;
    let limits = args.map.options.limits;
    let blank = Order {
        args: args.map,
        item: Item::default(),
        commit: repository.commit.clone(),
        folder: repository.folder.clone(),
        ticket: String::new(),
        deadline: limits.timeout.and_then(|time| SystemTime::now().checked_add(time)),
    };
    // An item is at most 64 KiB, so every order then fits a payload.
    if size(&blank) > LARGEST_PAYLOAD {
        return Err(Error::Usage("the prompt, agents and schema are over 1 MiB together".into()));
    }
    let dispatcher = Dispatcher::connect(queue).await?;
    let (book, left) = MapBook::take(&blank.args, items, repository.branch.as_deref())?;
    let (tickets, left, stale) = Tickets::open(&blank, left)?;
    dispatcher.cancel(&stale).await;

    let mut map = Map {
        progress: MapProgress::new(book.tally(), blank.args.output_format),
        width: limits.max_parallel.map_or(16, NonZeroUsize::get),
        budget: Budget::new(&limits),
        repository,
        blank,
        left,
        book,
        tickets,
        wait: None,
    };
    let interrupted = map.run(&dispatcher).await;
    // Whatever stopped the map stops the spending. The tickets stay, for results that beat this.
    dispatcher.cancel(&map.tickets.outstanding()).await;
    let interrupted = interrupted?;
    map.tickets.close();
    Ok((map.book.close()?, interrupted))
}

/// Checks the flags, and puts them in a form that means the same on a worker and holds no token.
fn make_portable(args: &mut MapArgs) -> Result<(), Error> {
    let is_json = |text: &str| text.trim_start().starts_with(['{', '[']);
    let options = &mut args.options;
    if options.mcp_config.iter().any(|config| is_json(config)) {
        return Err(Error::Usage(
            "--mcp-config as text would stay in Temporal's history, with any token in it; \
             name a file that the workers have"
                .into(),
        ));
    }
    if let Some(schema) = options.json_schema.as_mut().filter(|schema| !is_json(schema)) {
        *schema = std::fs::read_to_string(&schema)
            .map_err(|error| Error::Usage(format!("--json-schema {schema}: {error}")))?;
    }
    if options.limits.max_budget_usd.is_some_and(|dollars| !dollars.is_finite() || dollars <= 0.0) {
        return Err(Error::Usage("--max-budget-usd must be a number above 0".into()));
    }
    // Every item has a worktree, so the flag must not make an order look new.
    options.isolation = None;
    Ok(())
}

struct Map {
    /// What all orders have in common.
    blank: Order,
    /// Each item with its ticket, if an earlier run sent it out. Those come first.
    left: VecDeque<(Item, Option<String>)>,
    /// How many items may be out at once.
    width: usize,
    budget: Budget,
    book: MapBook,
    tickets: Tickets,
    repository: Repository,
    progress: MapProgress,
    /// The wait that was last shown.
    wait: Option<Wait>,
}

impl Map {
    /// Returns whether a signal interrupted it.
    async fn run(&mut self, dispatcher: &Dispatcher) -> Result<bool, Error> {
        let mut interrupted = std::pin::pin!(interruption());
        let mut unstaffed = std::pin::pin!(futures::FutureExt::fuse(dispatcher.unstaffed()));
        let mut out = FuturesUnordered::new();
        let poll = async |tickets| {
            tokio::time::sleep(WAIT_POLL).await;
            dispatcher.wait_of(tickets).await
        };
        let mut polled = std::pin::pin!(poll(Vec::new()));
        loop {
            while out.len() < self.width
                && self.book.tally().paused.is_none()
                && let Some((order, is_old)) = self.next_order(out.len())?
            {
                out.push(async move { (dispatcher.send(&order, is_old).await, order, is_old) });
            }
            let has_merges = !self.book.waiting().is_empty();
            if out.is_empty() && !has_merges {
                return Ok(false);
            }
            let (ending, order, is_old) = tokio::select! {
                biased;
                () = &mut interrupted => return Ok(true),
                Some(ended) = out.next() => ended,
                // Only now, so that all that have ended are tested together.
                () = std::future::ready(()), if has_merges => {
                    let Self { repository, book, progress, .. } = self;
                    tokio::select! {
                        merged = repository.merge(book, |line, tally| progress.advance(line, tally)) => merged?,
                        () = &mut interrupted => return Ok(true),
                    }
                    continue;
                }
                wait = &mut polled => {
                    self.show_wait(wait);
                    polled.set(poll(self.tickets.outstanding().into_iter().take(MOST_POLLED).collect()));
                    continue;
                }
                warning = &mut unstaffed => {
                    self.progress.warn(&warning);
                    continue;
                }
            };
            if !is_old {
                self.budget.release(&order.args.options.limits);
            }
            match ending? {
                Ending::Result(result) => self.record(order.item, *result)?,
                // Those that are out may be on workers with other keys, so they are waited for.
                Ending::Paused { reason, resume_at } => self.book.pause(reason, resume_at),
                Ending::Abandoned(_) if is_old => self.left.push_back((order.item, None)),
                Ending::Abandoned(status) => {
                    let result = match status {
                        Status::Timeout => order.too_late(),
                        _ => order.unfinished(status, "its workflow was stopped in Temporal"),
                    };
                    self.record(order.item, result)?;
                }
            }
            self.tickets.redeem(&order.ticket)?;
        }
    }

    /// The next order that may go out while `out` others are, and whether an earlier run sent it.
    /// Items that a limit keeps from starting get their lines here.
    fn next_order(&mut self, out: usize) -> Result<Option<(Order, bool)>, Error> {
        while let Some((item, ticket)) = self.left.pop_front() {
            let mut order = Order { item, ..self.blank.clone() };
            if let Some(ticket) = ticket {
                return Ok(Some((Order { ticket, ..order }, true)));
            }
            let ways = (self.width - out).min(self.left.len() + 1);
            let result = if order.time_left().is_some_and(|time| time.is_zero()) {
                order.too_late()
            } else if let Some(why) = self.budget.exhausted(self.book.tally()) {
                order.unfinished(Status::Budget, why)
            } else if self.budget.lend(self.book.tally(), ways, &mut order.args.options.limits) {
                order.ticket = self.tickets.issue(&order.item)?;
                return Ok(Some((order, false)));
            } else {
                self.left.push_front((order.item, None));
                break;
            };
            self.record(order.item, result)?;
        }
        Ok(None)
    }

    fn show_wait(&mut self, wait: Option<Wait>) {
        let is_known = matches!((&self.wait, &wait), (Some(old), Some(new)) if old.is_same(new));
        if !is_known {
            wait.iter().for_each(|wait| self.progress.waiting(&WaitNews::Began(wait.clone())));
            self.wait = wait;
        }
    }

    fn record(&mut self, item: Item, result: ItemResult) -> Result<(), Error> {
        if let Some(line) = self.book.add(item, result)? {
            self.progress.advance(&line, self.book.tally());
        }
        Ok(())
    }
}
