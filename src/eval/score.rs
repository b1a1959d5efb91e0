//! The results of trials, and what they add up to.

use serde::{Deserialize, Serialize};

/// The standard deviations on each side of a 95% interval.
const Z: f64 = 1.96;

/// One run of one case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The case's name.
    pub case: String,
    /// The main agent's model.
    pub model: String,
    /// The variant's name.
    pub variant: String,
    /// Counts from 1 for each case, model and variant.
    pub number: u32,
    /// Its check passed, and it picked what the case expects.
    pub passed: bool,
    /// Why it did not pass.
    pub error: Option<String>,
    /// The subagents that the main agent picked.
    pub agents: Vec<String>,
    /// The existing tests that it changed, which may be why it passed.
    pub tests_changed: Vec<String>,
    /// Of the whole tree, unless a price is unknown.
    pub cost_usd: Option<f64>,
    /// Of the whole tree, in and out.
    pub tokens: u64,
    /// From its start to its result.
    pub duration_ms: u64,
    /// The tokens in the main agent's largest request.
    pub peak_context: u64,
    /// The stored conversation, unless it stopped at the choice.
    pub conversation: Option<String>,
}

/// How one model did with one variant.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The main agent's model.
    pub model: String,
    /// The variant's name.
    pub variant: String,
    /// The trials that passed.
    pub passed: usize,
    /// The trials that have a result.
    pub trials: usize,
    /// The first over the second.
    pub pass_rate: f64,
    /// Wilson's 95% interval for that.
    pub interval: [f64; 2],
    /// The mean of a trial, unless a price is unknown.
    pub cost_usd: Option<f64>,
    /// The mean of a trial.
    pub tokens: u64,
    /// The mean of a trial.
    pub duration_ms: u64,
    /// The mean of the main agent's largest request in each trial.
    pub peak_context: u64,
}

/// What an evaluation has found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// One for each model and variant that has a result.
    pub scores: Vec<Score>,
    /// The cases that have results, of which none passed.
    pub never_passed: Vec<String>,
    /// By model and variant, then case.
    pub trials: Vec<Trial>,
    /// How many of those an earlier run has made.
    pub reused: usize,
    /// Why some trials have no result, if so. Running it again makes those.
    pub unfinished: Option<String>,
}

impl Report {
    pub(super) fn new(trials: Vec<Trial>, reused: usize, unfinished: Option<String>) -> Self {
        let groups = trials.chunk_by(|a, b| (&a.model, &a.variant) == (&b.model, &b.variant));
        let passed = trials.iter().filter(|it| it.passed).map(|it| &it.case);
        let mut seen: std::collections::HashSet<_> = passed.collect();
        let others = trials.iter().filter(|it| seen.insert(&it.case));
        let never_passed = others.map(|it| it.case.clone()).collect();
        Self { scores: groups.map(Score::of).collect(), never_passed, trials, reused, unfinished }
    }
}

impl Score {
    fn of(trials: &[Trial]) -> Self {
        let passed = trials.iter().filter(|it| it.passed).count();
        let count = trials.len() as f64;
        let rate = passed as f64 / count;
        let centre = rate + Z * Z / (2.0 * count);
        let spread = Z * (rate * (1.0 - rate) / count + Z * Z / (4.0 * count * count)).sqrt();
        let bound = |end: f64| (end / (1.0 + Z * Z / count)).clamp(0.0, 1.0);
        let mean = |of: fn(&Trial) -> u64| {
            trials.iter().map(of).fold(0, u64::saturating_add) / trials.len() as u64
        };
        Self {
            model: trials[0].model.clone(),
            variant: trials[0].variant.clone(),
            passed,
            trials: trials.len(),
            pass_rate: rate,
            interval: [bound(centre - spread), bound(centre + spread)],
            cost_usd: trials.iter().map(|it| it.cost_usd).sum::<Option<f64>>().map(|it| it / count),
            tokens: mean(|it| it.tokens),
            duration_ms: mean(|it| it.duration_ms),
            peak_context: mean(|it| it.peak_context),
        }
    }
}
