//! What stored receipts add up to, for `runs list` and `runs stats`.

use std::collections::BTreeMap;

use deputize::Error;
use deputize::event::MAIN;
use deputize::message::Usage;
use deputize::project::{Archive, ConversationInfo};
use deputize::receipt::{Receipt, Status};
use serde::Serialize;

/// A stored conversation in brief.
#[derive(Serialize)]
pub struct Summary {
    /// Which one it is.
    #[serde(flatten)]
    pub info: ConversationInfo,
    /// How its last run ended. For a batch, the first status that is not `completed`.
    pub status: Status,
    /// How many subagents ran.
    pub subagents: usize,
    /// The tokens of all its agents.
    pub usage: Usage,
    /// Their cost, unless a price is unknown.
    pub cost_usd: Option<f64>,
}

/// What the agents of one name did, over all stored runs.
#[derive(Serialize)]
pub struct AgentStats {
    /// The name of their definition.
    pub name: String,
    /// How many times one ran.
    pub runs: usize,
    /// How many of those completed.
    pub completed: usize,
    /// The median time of those that ended.
    pub median_duration_ms: Option<u64>,
    /// Their own tokens, without their children's.
    pub usage: Usage,
    /// Their own cost, unless a price is unknown.
    pub cost_usd: Option<f64>,
}

/// Every conversation, the latest first.
pub fn summaries(archive: &Archive) -> Result<Vec<Summary>, Error> {
    let summary = |info: ConversationInfo| {
        let runs = archive.outline(&info)?;
        let receipts = || runs.iter().flat_map(|run| &run.agents);
        let prompted = runs.iter().filter(|run| !run.compaction).flat_map(|run| &run.agents);
        let status = match prompted.rev().find(|receipt| receipt.id == MAIN) {
            Some(main) => main.status,
            None => (receipts().filter(|it| it.parent.is_none()).map(|it| it.status))
                .reduce(|first, next| if first == Status::Completed { next } else { first })
                .unwrap_or(Status::Completed),
        };
        let subagents = receipts().filter(|receipt| receipt.id != MAIN).count();
        let mut total = Sum::new();
        receipts().for_each(|receipt| total.add(receipt));
        let Sum { usage, cost_usd, .. } = total;
        Ok(Summary { info, status, subagents, usage, cost_usd })
    };
    archive.conversations()?.into_iter().map(summary).collect()
}

/// Figures for each agent name, the most used first.
pub fn stats(archive: &Archive) -> Result<Vec<AgentStats>, Error> {
    let mut sums = BTreeMap::new();
    for info in archive.conversations()? {
        for receipt in archive.outline(&info)?.iter().flat_map(|run| &run.agents) {
            sums.entry(receipt.name.clone()).or_insert_with(Sum::new).add(receipt);
        }
    }
    let mut stats: Vec<_> = sums.into_iter().map(|(name, sum)| sum.into_stats(name)).collect();
    stats.sort_by_key(|stats| std::cmp::Reverse(stats.runs));
    Ok(stats)
}

/// The sum of some receipts.
#[derive(Default)]
struct Sum {
    runs: usize,
    completed: usize,
    durations: Vec<u64>,
    usage: Usage,
    cost_usd: Option<f64>,
}

impl Sum {
    fn new() -> Self {
        Self { cost_usd: Some(0.0), ..Self::default() }
    }

    fn add(&mut self, receipt: &Receipt) {
        self.runs += 1;
        self.completed += usize::from(receipt.status == Status::Completed);
        self.durations
            .extend((receipt.status != Status::Unfinished).then_some(receipt.duration_ms));
        self.usage += receipt.usage;
        self.cost_usd = self.cost_usd.zip(receipt.cost_usd).map(|(sum, more)| sum + more);
    }

    fn into_stats(self, name: String) -> AgentStats {
        let Self { runs, completed, mut durations, usage, cost_usd } = self;
        durations.sort_unstable();
        let upper = durations.get(durations.len() / 2);
        let median_duration_ms = upper.map(|it| it.midpoint(durations[(durations.len() - 1) / 2]));
        AgentStats { name, runs, completed, median_duration_ms, usage, cost_usd }
    }
}
