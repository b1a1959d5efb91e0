//! Token and dollar limits that cover an agent and all below it.
//!
//! A request reserves the most that it could take, and starts only while what is spent and reserved
//! is under every limit. So only the last one to start can take the total past a limit.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::types::message::Usage;

/// One limit in the chain from an agent up to its run.
#[derive(Default)]
pub struct Budget {
    above: Option<Arc<Budget>>,
    max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
    /// The settings to name when the token or the dollar limit is reached.
    names: [&'static str; 2],
    account: Mutex<Account>,
    /// Requests line up here, so that they start in order.
    line: tokio::sync::Mutex<()>,
    released: Notify,
    /// For each kind of request that the run has seen answered, the largest that took more than its
    /// size explains, or nothing.
    overruns: Arc<Mutex<HashMap<String, Amount>>>,
}

#[derive(Default)]
struct Account {
    spent: Amount,
    output_tokens: u64,
    reserved: Vec<Amount>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Amount {
    tokens: u64,
    dollars: f64,
}

impl Amount {
    pub fn new(usage: Usage, cost_usd: Option<f64>) -> Self {
        Self { tokens: usage.total(), dollars: cost_usd.unwrap_or_default() }
    }

    fn plus(self, other: Self) -> Self {
        let tokens = self.tokens.saturating_add(other.tokens);
        Self { tokens, dollars: self.dollars + other.dollars }
    }

    fn max(self, other: Self) -> Self {
        Self { tokens: self.tokens.max(other.tokens), dollars: self.dollars.max(other.dollars) }
    }
}

/// A limit is reached. The text says which.
pub struct Exhausted(pub String);

/// What a request could take.
pub struct Forecast {
    /// Requests of one kind are expected to be billed alike.
    pub kind: String,
    /// The most that its size explains.
    pub by_size: Amount,
    /// The most that its model can take in one request.
    pub ceiling: Amount,
}

/// A request's hold on its budgets. Charge what it took before dropping this.
pub struct Reservation<'a> {
    forecast: &'a Forecast,
    held: Vec<(&'a Budget, Amount)>,
}

impl Reservation<'_> {
    /// Tells later requests of its kind what this one took.
    pub fn learn(&self, taken: Amount) {
        let Some((budget, _)) = self.held.first() else { return };
        let Forecast { kind, by_size, .. } = self.forecast;
        let mut overruns = budget.overruns.lock();
        let overrun = overruns.entry(kind.clone()).or_default();
        if taken.tokens > by_size.tokens || taken.dollars > by_size.dollars {
            *overrun = overrun.max(taken);
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        for (budget, amount) in &self.held {
            let reserved = &mut budget.account.lock().reserved;
            if let Some(at) = reserved.iter().position(|other| other == amount) {
                reserved.swap_remove(at);
            }
            budget.released.notify_one();
        }
    }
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
        let above = Some(self.clone());
        let names = ["maxTokens", "maxCostUsd"];
        let overruns = self.overruns.clone();
        Arc::new(Self { above, max_tokens, max_cost_usd, names, overruns, ..Self::default() })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |budget| budget.above.as_deref())
    }

    fn has_limit(&self) -> bool {
        self.max_tokens.is_some() || self.max_cost_usd.is_some()
    }

    /// Whether there is a limit here or above.
    pub fn is_limited(&self) -> bool {
        self.chain().any(Self::has_limit)
    }

    /// Waits until the request may start, or says why it never may.
    pub async fn reserve<'a>(
        &'a self,
        forecast: &'a Forecast,
    ) -> Result<Reservation<'a>, Exhausted> {
        let mut reservation = Reservation { forecast, held: Vec::new() };
        // Always from the agent up, so no two requests wait for each other.
        let limited: Vec<&Self> = self.chain().filter(|budget| budget.has_limit()).collect();
        for budget in limited {
            reservation.held.push((budget, budget.hold(forecast).await?));
        }
        Ok(reservation)
    }

    async fn hold(&self, forecast: &Forecast) -> Result<Amount, Exhausted> {
        let _first_in_line = self.line.lock().await;
        loop {
            let amount = self.most_for(forecast);
            {
                let mut account = self.account.lock();
                if let Some(why) = self.reached_by(account.spent) {
                    return Err(Exhausted(why));
                }
                let promised = account.reserved.iter().copied().fold(account.spent, Amount::plus);
                if self.reached_by(promised).is_none() {
                    account.reserved.push(amount);
                    return Ok(amount);
                }
            }
            self.released.notified().await;
        }
    }

    /// A gateway can add to a request, so size is trusted only once an answer has borne it out.
    fn most_for(&self, forecast: &Forecast) -> Amount {
        match self.overruns.lock().get(&forecast.kind) {
            None => forecast.by_size.max(forecast.ceiling),
            Some(overrun) => forecast.by_size.max(overrun.plus(*overrun)),
        }
    }

    pub fn charge(&self, usage: Usage, cost_usd: Option<f64>) {
        self.chain().for_each(|budget| budget.recall(usage, cost_usd));
    }

    /// Counts spending from before a crash, which the budgets above have counted themselves.
    pub fn recall(&self, usage: Usage, cost_usd: Option<f64>) {
        let mut account = self.account.lock();
        account.spent = account.spent.plus(Amount::new(usage, cost_usd));
        account.output_tokens = account.output_tokens.saturating_add(usage.output_tokens);
    }

    /// The output tokens that are spent, and all tokens.
    pub fn tokens(&self) -> (u64, u64) {
        let account = self.account.lock();
        (account.output_tokens, account.spent.tokens)
    }

    /// The setting that limits dollars here or above, if any does.
    pub fn dollar_limit(&self) -> Option<&'static str> {
        self.chain().find(|budget| budget.max_cost_usd.is_some()).map(|budget| budget.names[1])
    }

    /// Why no further request may start, if none may.
    pub fn exhausted(&self) -> Option<String> {
        self.chain().find_map(|budget| budget.reached_by(budget.account.lock().spent))
    }

    fn reached_by(&self, Amount { tokens, dollars }: Amount) -> Option<String> {
        let [token_name, dollar_name] = self.names;
        match (self.max_tokens, self.max_cost_usd) {
            (Some(most), _) if tokens >= most => {
                Some(format!("{tokens} tokens were used, and {token_name} is {most}"))
            }
            (_, Some(most)) if dollars >= most => {
                Some(format!("${dollars:.4} was spent, and {dollar_name} is {most}"))
            }
            _ => None,
        }
    }
}
