//! Several attempts at one task: what the user asks for, and what comes of it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Far more than anyone can pay for, and few enough to hold in a list.
const MOST_ATTEMPTS: usize = 1000;

/// Several attempts at a prompt, each in a worktree. Parse it from `3`, or from `A,B,C` for one
/// attempt on each of those models.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BestOf {
    /// The model of each attempt, where it is not the usual one.
    pub models: Vec<Option<String>>,
    /// A check that each must pass, beside any of the options and of their agent's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The winner is merged into the user's files.
    pub merge: bool,
    /// The branch that the checkout was on when the attempts began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) onto: Option<String>,
}

impl FromStr for BestOf {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let models = if text.parse::<f64>().is_ok() {
            let count = text.parse().ok().filter(|count| (1..=MOST_ATTEMPTS).contains(count));
            vec![None; count.ok_or(format!("give a whole number from 1 to {MOST_ATTEMPTS}"))?]
        } else {
            let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
            names.map(|name| Some(name.to_owned())).collect()
        };
        if models.is_empty() {
            return Err("give a number of attempts, or models as in sonnet,opus".into());
        }
        Ok(Self { models, check: None, merge: false, onto: None })
    }
}

/// How a [`BestOf`] came out, by the ids of its agents.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Choice {
    /// `None` if no attempt passed.
    pub winner: Option<String>,
    /// Why it won.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// All of them, in the order of their models.
    pub attempts: Vec<String>,
}

/// An agent's part in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Attempt {
        model: Option<String>,
    },
    Judge {
        candidates: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
}
