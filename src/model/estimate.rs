//! What a request takes, where no provider has said.

use parking_lot::Mutex;

use super::{ModelClient, Reply, Request};
use crate::types::message::Usage;

/// Most text has more bytes to a token, so an estimate errs on the high side.
pub const BYTES_A_TOKEN: usize = 3;
/// Hashes and numbers have about this many.
const FEWEST_BYTES_A_TOKEN: usize = 2;
/// For a model with no list price: what output costs beside input, and a high price of input.
const OUTPUT_WEIGHT: f64 = 5.0;
const HIGH_USD_A_TOKEN: f64 = 15e-6;

pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_A_TOKEN) as u64
}

impl Request<'_> {
    /// Its bytes, roughly.
    fn size(&self) -> usize {
        let tools = self.tools.iter().map(|it| it.description.len() + it.schema.to_string().len());
        let messages = self.messages.iter().map(|message| message.size());
        self.system.len() + tools.chain(messages).sum::<usize>()
    }

    /// Fills in the input of `usage`, if the provider left it out. True if it did.
    pub(crate) fn estimate_input(&self, usage: &mut Usage) -> bool {
        let is_missing = usage.input() == 0;
        if is_missing {
            usage.input_tokens = tokens_in(self.size());
        }
        is_missing
    }
}

/// The highest price of a token that a provider has stated for a model.
#[derive(Default)]
pub struct StatedRate(Mutex<Option<f64>>);

fn weight(usage: Usage) -> f64 {
    usage.input() as f64 + usage.output_tokens as f64 * OUTPUT_WEIGHT
}

impl ModelClient {
    /// Gives `reply` all its counts and, if that can be known, its cost. True if any is an estimate.
    pub fn complete(&self, request: &Request, reply: &mut Reply) -> bool {
        let mut is_estimate = !reply.is_usage_exact && request.estimate_input(&mut reply.usage);
        if !reply.is_usage_exact && reply.usage.output_tokens == 0 && reply.answer.size() > 0 {
            reply.usage.output_tokens = tokens_in(reply.answer.size());
            is_estimate = true;
        }
        if let Some(cost) = reply.cost_usd {
            let mut rate = self.stated_rate.0.lock();
            *rate = Some(rate.unwrap_or_default().max(cost / weight(reply.usage).max(1.0)));
        } else {
            reply.cost_usd = self.price(reply.usage);
            is_estimate |= self.states_cost && self.facts.list_price().is_none();
        }
        is_estimate
    }

    /// What `usage` costs by the list, or else by what the provider has stated so far.
    pub fn price(&self, usage: Usage) -> Option<f64> {
        let listed = self.facts.cost_usd(usage);
        if listed.is_some() || !self.states_cost {
            return listed;
        }
        Some(weight(usage) * self.stated_rate.0.lock().unwrap_or(HIGH_USD_A_TOKEN))
    }

    /// The most that a request of this size takes, and its price.
    pub fn most_for(&self, request: &Request) -> (Usage, Option<f64>) {
        // What a search finds is input too.
        if request.web_search {
            return self.most_for_any();
        }
        self.at_worst((request.size() / FEWEST_BYTES_A_TOKEN) as u64)
    }

    /// The most that any request takes, and its price.
    pub fn most_for_any(&self) -> (Usage, Option<f64>) {
        self.at_worst(self.facts.context_window())
    }

    fn at_worst(&self, input: u64) -> (Usage, Option<f64>) {
        let output = Usage { output_tokens: self.facts.max_output_tokens(), ..Usage::default() };
        let plain = Usage { input_tokens: input, ..output };
        let cached = Usage { cache_creation_input_tokens: input, ..output };
        (plain, self.price(plain).zip(self.price(cached)).map(|(one, other)| one.max(other)))
    }
}
