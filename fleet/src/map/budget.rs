//! One budget for items that run far apart.
//!
//! A worker cannot see what the others spend. So each item takes a share of what is neither spent
//! nor lent, and gives back what it did not use.

use std::num::NonZeroU64;

use deputize::Limits;
use deputize::map::Tally;

const MICRODOLLARS: f64 = 1e6;

pub struct Budget {
    tokens: Option<Pot>,
    microdollars: Option<Pot>,
}

struct Pot {
    limit: u64,
    lent: u64,
}

impl Pot {
    fn share(&self, spent: u64, ways: usize) -> u64 {
        self.limit.saturating_sub(spent).saturating_sub(self.lent).div_ceil(ways as u64)
    }
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        let [tokens, microdollars] =
            amounts(limits).map(|limit| limit.map(|limit| Pot { limit, lent: 0 }));
        Self { tokens, microdollars }
    }

    /// Why no further item may start, if none may.
    pub fn exhausted(&self, tally: &Tally) -> Option<String> {
        let [tokens, microdollars] = spent(tally);
        let dollars = |micro: u64| micro as f64 / MICRODOLLARS;
        match (&self.tokens, &self.microdollars) {
            (Some(Pot { limit, .. }), _) if tokens >= *limit => {
                Some(format!("{tokens} tokens were used, and --max-tokens is {limit}"))
            }
            (_, Some(_)) if tally.total_cost_usd.is_none() => {
                Some("a model has no price, so --max-budget-usd cannot be kept".into())
            }
            (_, Some(Pot { limit, .. })) if microdollars >= *limit => Some(format!(
                "${:.4} was spent, and --max-budget-usd is {}",
                dollars(microdollars),
                dollars(*limit)
            )),
            _ => None,
        }
    }

    /// Puts in `limits` one of `ways` equal shares. False if other items hold all that is left.
    pub fn lend(&mut self, tally: &Tally, ways: usize, limits: &mut Limits) -> bool {
        let [tokens, microdollars] = spent(tally);
        let tokens = self.tokens.as_ref().map(|pot| pot.share(tokens, ways));
        let microdollars = self.microdollars.as_ref().map(|pot| pot.share(microdollars, ways));
        if [tokens, microdollars].contains(&Some(0)) {
            return false;
        }
        limits.max_tokens = tokens.and_then(NonZeroU64::new);
        limits.max_budget_usd = microdollars.map(|micro| micro as f64 / MICRODOLLARS);
        self.each(limits).for_each(|(pot, share)| pot.lent = pot.lent.saturating_add(share));
        true
    }

    /// Takes back the share of an item that has ended.
    pub fn release(&mut self, limits: &Limits) {
        self.each(limits).for_each(|(pot, share)| pot.lent = pot.lent.saturating_sub(share));
    }

    fn each(&mut self, limits: &Limits) -> impl Iterator<Item = (&mut Pot, u64)> {
        let pots = [&mut self.tokens, &mut self.microdollars].into_iter();
        pots.zip(amounts(limits)).filter_map(|(pot, amount)| pot.as_mut().zip(amount))
    }
}

fn amounts(limits: &Limits) -> [Option<u64>; 2] {
    [limits.max_tokens.map(NonZeroU64::get), limits.max_budget_usd.map(micro)]
}

fn spent(tally: &Tally) -> [u64; 2] {
    [tally.usage.total(), tally.total_cost_usd.map_or(0, micro)]
}

fn micro(dollars: f64) -> u64 {
    (dollars * MICRODOLLARS).round() as u64
}
