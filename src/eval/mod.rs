//! Measuring agents: whom the main agent picks for a prompt, and whether the work gets done.

mod ledger;
mod plan;
mod runner;
mod score;
mod suite;

use std::num::{NonZeroU32, NonZeroUsize};

pub use score::{Report, Score, Trial};
pub use suite::{Case, Suite};

use crate::types::event::Event;
use crate::types::options::Options;

/// A suite, and how to run it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eval {
    /// What to try.
    pub suite: Suite,
    /// The options of every trial. Their budgets of tokens and dollars cover all trials together.
    pub options: Options,
    /// The models to compare. With none, the usual one runs.
    pub models: Vec<String>,
    /// How often each case runs, for each model and variant.
    pub trials: NonZeroU32,
    /// Trials at once. Without it there are four, or one on a model of this machine. Under a budget
    /// there is always one.
    pub jobs: Option<NonZeroUsize>,
    /// No result of an earlier run is used.
    pub fresh: bool,
}

/// What happens while an [`Eval`] runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Update<'a> {
    /// Something has happened to an agent of a trial.
    Event(&'a Event),
    /// A trial has its result.
    Ended(&'a Trial),
}

impl Eval {
    /// One trial of each case.
    pub fn new(suite: Suite, options: Options) -> Self {
        Self {
            suite,
            options,
            models: Vec::new(),
            trials: NonZeroU32::MIN,
            jobs: None,
            fresh: false,
        }
    }
}
