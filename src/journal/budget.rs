//! Token and dollar limits that cover an agent and all below it.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::message::Usage;

/// One limit in the chain from an agent up to its run.
#[derive(Default)]
pub struct Budget {
    above: Option<Arc<Budget>>,
    max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    /// The settings to name when the token or the dollar limit is reached.
    names: [&'static str; 2],
    spent: Mutex<(u64, f64)>,
}

impl Budget {
    pub fn for_run(max_tokens: Option<u64>, max_cost_usd: Option<f64>) -> Arc<Self> {
        let names = ["--max-tokens", "--max-budget-usd"];
        Arc::new(Self { max_tokens, max_cost_usd, names, ..Self::default() })
    }

    /// A budget for one agent, inside this one.
    pub fn within(
        self: &Arc<Self>,
        max_tokens: Option<u64>,
        max_cost_usd: Option<f64>,
    ) -> Arc<Self> {
        let (above, names) = (Some(self.clone()), ["maxTokens", "maxCostUsd"]);
        Arc::new(Self { above, max_tokens, max_cost_usd, names, ..Self::default() })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |budget| budget.above.as_deref())
    }

    pub fn charge(&self, usage: Usage, cost_usd: Option<f64>) {
        self.chain().for_each(|budget| budget.recall(usage, cost_usd));
    }

    /// Counts spending from before a crash, which the budgets above have counted themselves.
    pub fn recall(&self, usage: Usage, cost_usd: Option<f64>) {
        let mut spent = self.spent.lock();
        *spent = (spent.0.saturating_add(usage.total()), spent.1 + cost_usd.unwrap_or_default());
    }

    /// The setting that limits dollars here or above, if any does.
    pub fn dollar_limit(&self) -> Option<&'static str> {
        self.chain().find(|budget| budget.max_cost_usd.is_some()).map(|budget| budget.names[1])
    }

    /// Why no further request may start, if none may.
    pub fn exhausted(&self) -> Option<String> {
        self.chain().find_map(|budget| {
            let ((tokens, dollars), [token_name, dollar_name]) =
                (*budget.spent.lock(), budget.names);
            match (budget.max_tokens, budget.max_cost_usd) {
                (Some(most), _) if tokens >= most => {
                    Some(format!("{tokens} tokens were used, and {token_name} is {most}"))
                }
                (_, Some(most)) if dollars >= most => {
                    Some(format!("${dollars:.4} was spent, and {dollar_name} is {most}"))
                }
                _ => None,
            }
        })
    }
}
