//! One subagent for each item of a list, with the results in a file that a later run goes on from.

mod args;
mod items;
mod line;
mod local;
mod out;
mod tally;

use std::collections::HashMap;

pub use args::{MapArgs, MapFormat};
pub use items::Item;
pub use line::{ItemResult, ItemStatus, MapLine};
pub use local::LocalMap;
pub use tally::Tally;

use crate::error::Error;
use crate::receipt::Receipt;
use crate::worktree::Merge;
use out::OutFile;

/// The books of a map: which items are left, the out file and the totals. It runs no agent.
///
/// [`LocalMap`] runs the items in this process. To run them elsewhere, [`open`](Self::open) the
/// books, [`record`](Self::record) each item's result and [`close`](Self::close) them.
pub struct MapBook {
    out: OutFile,
    job: String,
    merges: bool,
    tally: Tally,
}

impl MapBook {
    /// Takes the out file for this process, and returns those of `items` that are left to run.
    ///
    /// Their old lines are removed. With `--merge`, work that an earlier run completed and did
    /// not merge is given to `merge`, which must do nothing if the branch is gone.
    pub async fn open(
        args: &MapArgs,
        mut items: Vec<Item>,
        mut merge: impl AsyncFnMut(&Receipt) -> Result<Merge, Error>,
    ) -> Result<(Self, Vec<Item>), Error> {
        let job = args.job();
        let mut out = OutFile::take(&args.out, &job)?;
        let mut tally = Tally::new(items.len());
        // An item may be listed twice, so lines are counted: how many are wanted, and found.
        let mut counts: HashMap<&str, (usize, usize)> = HashMap::new();
        items.iter().for_each(|item| counts.entry(&item.text).or_default().0 += 1);

        let mut kept = out.successor()?;
        for line in out.lines()? {
            let mut line = line?;
            let count = counts.get_mut(&*line.item).filter(|(wanted, found)| found < wanted);
            if let Some((_, found)) = count {
                if args.merge && line.awaits_merge() {
                    if !line.has_passed(args.options.check.as_deref()) {
                        continue;
                    }
                    let merged = merge(&line.receipt).await;
                    line.settle(merged, &mut tally);
                } else if !line.is_completed() {
                    continue;
                }
                *found += 1;
                tally.count_earlier(&line);
            }
            kept.add(&line)?;
        }
        out.replace_with(kept)?;

        let mut is_left = Vec::new();
        for item in &items {
            let (_, found) = counts.entry(&item.text).or_default();
            is_left.push(*found == 0);
            *found = found.saturating_sub(1);
        }
        let mut is_left = is_left.into_iter();
        items.retain(|_| is_left.next() == Some(true));
        Ok((Self { out, job, merges: args.merge, tally }, items))
    }

    /// Writes an item's line. With `--merge`, completed work is first given to `merge`.
    pub async fn record(
        &mut self,
        item: Item,
        result: ItemResult,
        merge: impl AsyncFnOnce(&Receipt) -> Result<Merge, Error>,
    ) -> Result<MapLine, Error> {
        self.tally.spend(&result);
        let mut line = MapLine::new(item.text, result.receipt, self.job.clone());
        let is_merged = self.merges && line.awaits_merge();
        if is_merged {
            line.status = ItemStatus::Unmerged;
            self.out.announce_merge(&line)?;
            let merged = merge(&line.receipt).await;
            line.settle(merged, &mut self.tally);
        }
        self.out.append(&line, is_merged)?;
        self.tally.count(&line);
        Ok(line)
    }

    /// The totals so far.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Makes the out file safe from a power cut, and lets it go.
    pub fn close(self) -> Result<Tally, Error> {
        self.out.close()?;
        Ok(self.tally)
    }
}
