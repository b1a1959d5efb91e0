//! What a run leaves behind.

use std::sync::Arc;

use super::node::Node;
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
}

impl Outcome {
    pub(super) fn of(root: &Arc<Node>) -> Self {
        Self::ending_in(root, root.recorder.receipt())
    }

    pub(super) fn ending_in(root: &Arc<Node>, main: Receipt) -> Self {
        let family = root.family();
        let below = family.iter().skip(1).filter(|node| node.start().run == main.run);
        Self { subagents: below.map(|node| node.recorder.receipt()).collect(), main }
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
