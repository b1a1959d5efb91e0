//! What a run leaves behind.

use crate::session::{AgentHandle, Pause};
use crate::types::message::Usage;
use crate::types::receipt::{Receipt, Status};

/// The receipts of one run, or of one task of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The receipt of the agent at the top. Its report is the answer, and its status the run's.
    pub main: Receipt,
    /// The receipts of all below it, each parent before its children.
    pub subagents: Vec<Receipt>,
    /// If the run carries on a task, the subagents that earlier runs of it left without completing.
    pub left_undone: Vec<Receipt>,
    /// Set if the run gave up waiting for a provider. Its unfinished agents show as cancelled, and
    /// [`carry_on`](super::Conversation::carry_on) takes each up where it stood.
    pub paused: Option<Pause>,
}

/// A receipt as a result has it: an agent that was interrupted shows as cancelled.
pub(super) fn as_shown(mut receipt: Receipt, pause: Option<&Pause>) -> Receipt {
    if receipt.status == Status::Unfinished {
        receipt.status = Status::Cancelled;
        receipt.error = Some(match pause {
            Some(_) if receipt.parent.is_some() => "the run is paused".to_owned(),
            Some(pause) => format!("the run is paused: {}", pause.reason),
            None => "it was stopped".to_owned(),
        });
    }
    receipt
}

impl Outcome {
    /// `main` is the receipt of `root`, whose task began in the run `first`.
    pub(super) fn new(
        root: &AgentHandle,
        main: Receipt,
        first: u32,
        pause: Option<&Pause>,
    ) -> Self {
        let mut below = root.descendants();
        below.retain(|agent| agent.start().run >= first);
        let earlier = super::evidence::undone(&below).filter(|agent| agent.start().run != main.run);
        let own = below.iter().filter(|agent| agent.start().run == main.run);
        Self {
            subagents: own.map(|agent| as_shown(agent.receipt(), pause)).collect(),
            left_undone: earlier.map(|agent| agent.receipt()).collect(),
            paused: if main.status == Status::Unfinished { pause.cloned() } else { None },
            main: as_shown(main, pause),
        }
    }

    pub(super) fn fail(&mut self, why: impl ToString) {
        self.main.status = Status::Failed;
        self.main.error = Some(why.to_string());
    }

    /// Whether the agent at the top completed.
    pub fn is_completed(&self) -> bool {
        self.main.status == Status::Completed
    }

    /// Every receipt, the main one first.
    pub fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        std::iter::once(&self.main).chain(&self.subagents)
    }

    /// The tokens of the whole tree.
    pub fn usage(&self) -> Usage {
        self.receipts().fold(Usage::default(), |mut sum, receipt| {
            sum += receipt.usage;
            sum
        })
    }

    /// The cost of the whole tree, unless a price is unknown.
    pub fn cost_usd(&self) -> Option<f64> {
        self.receipts().map(|receipt| receipt.cost_usd).sum()
    }
}
