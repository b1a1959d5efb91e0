//! What stored receipts add up to, for `runs list` and `runs stats`.

use std::collections::{BTreeMap, HashSet};

use deputize::Error;
use deputize::event::MAIN;
use deputize::project::{Archive, ConversationInfo};
use deputize::receipt::{Receipt, Status};
use deputize::tree::{Spent, Tree};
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
    /// What all its agents used.
    #[serde(flatten)]
    pub spent: Spent,
}

/// What the agents of one name did, over all stored runs.
#[derive(Serialize)]
pub struct AgentStats {
    /// The name of their definition.
    pub name: String,
    /// How many ran. The main agent counts with each run, and a subagent once.
    pub runs: usize,
    /// How many of those completed.
    pub completed: usize,
    /// The median time of those that ended.
    pub median_duration_ms: Option<u64>,
    /// What they used, without their children.
    #[serde(flatten)]
    pub spent: Spent,
}

/// Every conversation, the latest first.
pub fn summaries(archive: &Archive) -> Result<Vec<Summary>, Error> {
    let summary = |info: ConversationInfo| {
        let tree = archive.outline_tree(&info)?;
        let receipts = tree.agents().iter().flat_map(|agent| agent.receipts());
        let spent = receipts.map(|(_, receipt)| Spent::from(receipt)).sum();
        let subagents = tree.subagents().filter(|agent| !agent.start.is_workflow()).count();
        Ok(Summary { info, status: status(&tree), subagents, spent })
    };
    archive.conversations()?.into_iter().map(summary).collect()
}

fn status(tree: &Tree) -> Status {
    // A run with no prompt only compacted the history.
    let prompted: HashSet<u32> = tree.prompts().map(|run| run.number).collect();
    let last =
        tree.main().and_then(|main| main.receipts().rfind(|(run, _)| prompted.contains(run)));
    if let Some((_, receipt)) = last {
        return receipt.status;
    }
    let tasks = tree.agents().iter().filter(|agent| agent.start.parent.is_none());
    let mut statuses = tasks.map(|agent| agent.receipt.status);
    statuses.find(|status| *status != Status::Completed).unwrap_or(Status::Completed)
}

/// Figures for each agent name, the most used first.
pub fn stats(archive: &Archive) -> Result<Vec<AgentStats>, Error> {
    let mut sums = BTreeMap::<String, Sum>::new();
    for info in archive.conversations()? {
        for agent in archive.outline_tree(&info)?.agents() {
            let receipts: Vec<&Receipt> = agent.receipts().map(|(_, receipt)| receipt).collect();
            let runs_of_a_task = if agent.id() == MAIN { 1 } else { receipts.len() };
            for task in receipts.chunks(runs_of_a_task) {
                sums.entry(task[0].name.clone()).or_default().add(task);
            }
        }
    }
    let mut stats: Vec<_> = sums.into_iter().map(|(name, sum)| sum.into_stats(name)).collect();
    stats.sort_by_key(|stats| std::cmp::Reverse(stats.runs));
    Ok(stats)
}

/// The sum of some agents' tasks.
#[derive(Default)]
struct Sum {
    runs: usize,
    completed: usize,
    durations: Vec<u64>,
    spent: Spent,
}

impl Sum {
    /// Adds one task, given its receipts: several, if the agent was continued in a later run.
    fn add(&mut self, receipts: &[&Receipt]) {
        let status = receipts.last().map_or(Status::Unfinished, |receipt| receipt.status);
        self.runs += 1;
        self.completed += usize::from(status == Status::Completed);
        if status != Status::Unfinished {
            self.durations.push(receipts.iter().map(|receipt| receipt.duration_ms).sum());
        }
        self.spent += receipts.iter().map(|receipt| Spent::from(*receipt)).sum();
    }

    fn into_stats(self, name: String) -> AgentStats {
        let Self { runs, completed, mut durations, spent } = self;
        durations.sort_unstable();
        let upper = durations.get(durations.len() / 2);
        let median_duration_ms = upper.map(|it| it.midpoint(durations[(durations.len() - 1) / 2]));
        AgentStats { name, runs, completed, median_duration_ms, spent }
    }
}
