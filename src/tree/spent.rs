//! Sums of tokens and dollars.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::Serialize;

use crate::types::message::Usage;
use crate::types::receipt::Receipt;

/// Tokens and what they cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spent {
    /// The tokens.
    pub usage: Usage,
    /// `None` if a price is unknown.
    pub cost_usd: Option<f64>,
}

impl Default for Spent {
    fn default() -> Self {
        Self { usage: Usage::default(), cost_usd: Some(0.0) }
    }
}

impl From<&Receipt> for Spent {
    fn from(receipt: &Receipt) -> Self {
        Self { usage: receipt.usage, cost_usd: receipt.cost_usd }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(sum, more)| sum + more);
    }
}

impl Sum for Spent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}
