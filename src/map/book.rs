//! The books of a map.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::SystemTime;

use super::notes::{self, Notes};
use super::out::OutFile;
use super::{Item, ItemResult, ItemStatus, MapArgs, MapLine, Tally};
use crate::acceptance::Acceptance;
use crate::config::Places;
use crate::types::error::Error;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;
use crate::worktree::Merge;

/// The books of a map: which items are left, the out file and the totals. It runs no agent.
///
/// [`LocalMap`](super::LocalMap) runs the items in this process. To run them elsewhere,
/// [`open`](Self::open) the books, [`record`](Self::record) each item's result and
/// [`close`](Self::close) them. To merge several changes at once, [`take`](Self::take) the books
/// instead, [`add`](Self::add) each result, and [`settle`](Self::settle) what is
/// [`waiting`](Self::waiting).
pub struct MapBook {
    out: OutFile,
    job: String,
    merges: bool,
    tally: Tally,
    /// The lines whose changes are to be merged, in order.
    waiting: VecDeque<MapLine>,
    /// How many of those are an earlier run's.
    earlier: usize,
    pub(super) notes: Notes,
    /// The branches that the lines of earlier runs name.
    pub(super) named: HashSet<String>,
}

impl MapBook {
    /// Takes the out file for this process, and returns those of `items` that are left to run.
    ///
    /// Their old lines are removed. With `--merge`, work that an earlier run completed and did
    /// not merge is given to `merge`, which must change nothing if the branch is gone.
    pub async fn open(
        args: &MapArgs,
        items: Vec<Item>,
        mut merge: impl AsyncFnMut(&Receipt) -> Result<Merge, Error>,
    ) -> Result<(Self, Vec<Item>), Error> {
        let (mut book, left) = Self::take(args, items, None)?;
        for receipt in book.waiting() {
            book.settle(merge(&receipt).await)?;
        }
        Ok((book, left))
    }

    /// Like [`open`](Self::open), but leaves an earlier run's work [`waiting`](Self::waiting).
    /// `branch` is what `--merge` merges into. If that run began on another, it is an error.
    pub fn take(
        args: &MapArgs,
        items: Vec<Item>,
        branch: Option<&str>,
    ) -> Result<(Self, Vec<Item>), Error> {
        let terms =
            crate::runtime::builder::acceptance(&args.options, &Places::find(&args.options)?)?;
        Self::under(&terms, args, items, branch)
    }

    /// The same, for items that must meet `terms`.
    pub(super) fn under(
        terms: &Acceptance,
        args: &MapArgs,
        mut items: Vec<Item>,
        branch: Option<&str>,
    ) -> Result<(Self, Vec<Item>), Error> {
        let job = args.job();
        let out = OutFile::take(&args.out, &job)?;
        let notes = if out.is_new { Notes::default() } else { Notes::read(&out.path)? };
        let mut book = Self {
            out,
            job,
            merges: args.merge,
            tally: Tally::new(items.len()),
            waiting: VecDeque::new(),
            earlier: 0,
            notes,
            named: HashSet::new(),
        };
        book.keep_to(branch)?;
        let meets_terms = |line: &MapLine| {
            terms.admit(&line.receipt) && !(args.fail_on_subagent && line.lost_a_subagent())
        };
        let mut found = book.sort_out(&items, meets_terms)?;
        book.write_notes()?;
        items.retain(|item| match found.get_mut(&item.text) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        });
        Ok((book, items))
    }

    fn keep_to(&mut self, branch: Option<&str>) -> Result<(), Error> {
        let Some(branch) = branch else { return Ok(()) };
        let began = self.notes.branch.get_or_insert_with(|| branch.into());
        if began == branch {
            return Ok(());
        }
        Err(Error::usage(format!(
            "this map began on {began}, and the checkout is on {branch}; switch back, or delete {} \
             to go on here",
            notes::file(&self.out.path).display()
        )))
    }

    /// Keeps the lines of earlier runs that still stand, and counts them by item.
    fn sort_out(
        &mut self,
        items: &[Item],
        meets_terms: impl Fn(&MapLine) -> bool,
    ) -> Result<HashMap<String, usize>, Error> {
        // An item may be listed twice, so lines are counted.
        let mut wanted: HashMap<&str, usize> = HashMap::new();
        items.iter().for_each(|item| *wanted.entry(&item.text).or_default() += 1);
        let mut found = HashMap::new();
        let mut kept = self.out.successor()?;
        for line in self.out.lines()? {
            let mut line = line?;
            self.named.extend(line.receipt.worktree.iter().map(|kept| kept.branch.clone()));
            let Some(count @ 1..) = wanted.get_mut(&*line.item) else {
                kept.add(&line)?;
                continue;
            };
            if !line.is_completed() && !line.awaits_merge() {
                continue;
            }
            if !meets_terms(&line) {
                if line.can_be_repeated() {
                    continue;
                }
                kept.abandon();
                return Err(Error::usage(format!(
                    "the item `{}` was completed without this check, gate or schema, and may have \
                     changed your files; to run every item again under it, name another --out",
                    one_line(&line.item, 100)
                )));
            }
            *count -= 1;
            *found.entry(line.item.clone()).or_default() += 1;
            if self.merges && line.awaits_merge() {
                line.status = ItemStatus::Unmerged;
                self.waiting.push_back(line);
            } else {
                line.status = ItemStatus::Agent(Status::Completed);
                line.receipt.error = None;
                self.tally.count_earlier(&line);
                kept.add(&line)?;
            }
        }
        self.earlier = self.waiting.len();
        self.out.replace_with(kept, &self.waiting)?;
        Ok(found)
    }

    /// Writes an item's line. With `--merge`, completed work is first given to `merge`.
    pub async fn record(
        &mut self,
        item: Item,
        result: ItemResult,
        merge: impl AsyncFnOnce(&Receipt) -> Result<Merge, Error>,
    ) -> Result<MapLine, Error> {
        if let Some(line) = self.add(item, result)? {
            return Ok(line);
        }
        let merged = merge(&self.waiting[0].receipt).await;
        self.settle(merged)
    }

    /// Writes an item's line and returns it, unless its change is to be merged first.
    pub fn add(&mut self, item: Item, result: ItemResult) -> Result<Option<MapLine>, Error> {
        self.spend(&result);
        self.enter(item, result.receipt)
    }

    pub(super) fn spend(&mut self, result: &ItemResult) {
        self.tally.spend(result);
    }

    /// [`add`](Self::add), for an item whose cost is counted apart.
    pub(super) fn enter(&mut self, item: Item, receipt: Receipt) -> Result<Option<MapLine>, Error> {
        let mut line = MapLine::new(item.text, receipt, self.job.clone());
        if self.merges && line.awaits_merge() {
            line.status = ItemStatus::Unmerged;
            self.out.announce_merge(&line)?;
            self.waiting.push_back(line);
            return Ok(None);
        }
        self.out.append(&line, false)?;
        self.tally.count(&line);
        Ok(Some(line))
    }

    /// The receipts of the items whose changes are to be merged, in order.
    pub fn waiting(&self) -> Vec<Receipt> {
        self.waiting.iter().map(|line| line.receipt.clone()).collect()
    }

    /// Writes the line of the first item that is waiting, whose merge ended as `merged`.
    pub fn settle(&mut self, merged: Result<Merge, Error>) -> Result<MapLine, Error> {
        let first = self.waiting.front().ok_or(Error::usage("no item is waiting"))?;
        self.settle_as(first.receipt.clone(), merged)
    }

    /// The same for whichever item has the branch of `receipt`, which a repair may have added to.
    pub(super) fn settle_as(
        &mut self,
        receipt: Receipt,
        merged: Result<Merge, Error>,
    ) -> Result<MapLine, Error> {
        let branch = |receipt: &Receipt| receipt.worktree.as_ref().map(|it| it.branch.clone());
        let place = self.waiting.iter().position(|line| branch(&line.receipt) == branch(&receipt));
        let place = place.ok_or(Error::usage("that item is not waiting"))?;
        let mut line = MapLine { receipt, ..self.waiting[place].clone() };
        line.settle(merged, &mut self.tally);
        self.out.append(&line, true)?;
        self.waiting.remove(place);
        if self.waiting.is_empty() {
            self.out.forget_merges();
        }
        if self.earlier > 0 {
            self.earlier -= 1;
            self.tally.count_earlier(&line);
        } else {
            self.tally.count(&line);
        }
        Ok(line)
    }

    /// How many more items may start while `running` of `most` do. An item keeps its place until it
    /// is merged, so that the next one starts from its change.
    pub(super) fn room(&self, running: usize, most: usize) -> usize {
        if self.earlier > 0 { 0 } else { most.saturating_sub(running + self.waiting.len()) }
    }

    pub(super) fn write_notes(&self) -> Result<(), Error> {
        self.notes.write(&self.out.path)
    }

    /// Notes that the run gives up waiting for a provider.
    pub fn pause(&mut self, reason: String, resume_at: Option<SystemTime>) {
        self.tally.paused = Some(reason);
        self.tally.resume_at = resume_at;
    }

    /// The totals so far.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Makes the out file safe from a power cut, and lets it go.
    pub fn close(mut self) -> Result<Tally, Error> {
        if self.tally.is_settled() {
            self.notes.branch = None;
        }
        self.write_notes()?;
        self.out.close()?;
        Ok(self.tally)
    }
}
