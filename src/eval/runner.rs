//! Making the trials.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Instant;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::ledger::{Ledger, Line};
use super::plan::Planned;
use super::{Eval, Report, Trial, Update};
use crate::config::Places;
use crate::project::Project;
use crate::runtime::{Conversation, Pick, Purpose};
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, MAIN};
use crate::types::options::{Limits, Options};
use crate::types::receipt::{Check, Status};
use crate::worktree::Worktrees;

const JOBS: usize = 4;
const SPENT: &str = "the budget is spent";
/// What a shell exits with when it does not find a command.
const NOT_FOUND: i32 = 127;

struct Runner<'a> {
    /// What all trials may spend together.
    budget: Limits,
    jobs: usize,
    ledger: Ledger,
    worktrees: Worktrees,
    stop: CancellationToken,
    tell: &'a (dyn Fn(Update<'_>) + Sync),
    /// The results of this run, by key.
    made: Mutex<HashMap<String, Trial>>,
    /// Why no more trials start.
    trouble: Mutex<Option<String>>,
}

impl Eval {
    /// Makes each trial that has no result from an earlier run with the same case, files, agents
    /// and flags. It ends early once `stop` resolves. An error means that no request was sent.
    pub async fn run(
        &self,
        stop: impl Future<Output = ()>,
        tell: &(dyn Fn(Update<'_>) + Sync),
    ) -> Result<Report, Error> {
        let places = Places::find(&self.options)?;
        let worktrees = Project::open(&self.options)?.worktrees();
        let planned = self.plan(&places, &worktrees).await?;
        let ledger = self.suite.file.as_ref().map(|file| Ledger::open(&places.evals(), file));
        let mut ledger = ledger.transpose()?.unwrap_or_default();
        if self.fresh {
            ledger.add(&Line::Dropped(planned.iter().map(|it| it.key.clone()).collect()))?;
            ledger.results.clear();
        }
        let budget = self.options.limits;
        let jobs = match self.jobs {
            _ if budget.max_budget_usd.is_some() || budget.max_tokens.is_some() => 1,
            Some(jobs) => jobs.get(),
            None if planned.iter().any(|it| it.is_private) => 1,
            None => JOBS,
        };
        let (made, trouble) = Default::default();
        let runner = Runner {
            budget,
            jobs,
            ledger,
            worktrees,
            stop: CancellationToken::new(),
            tell,
            made,
            trouble,
        };

        let left = planned.iter().filter(|it| !runner.ledger.results.contains_key(&it.key));
        let left: Vec<&Planned> = left.collect();
        {
            let mut work = pin!(runner.make_all(&left));
            tokio::select! {
                () = &mut work => {}
                () = stop => {
                    runner.give_up(Error::failed("it was interrupted"));
                    runner.stop.cancel();
                    work.await;
                }
            }
        }
        let (made, kept) = (runner.made.into_inner(), runner.ledger.results);
        let trials = planned.iter().filter_map(|it| made.get(&it.key).or(kept.get(&it.key)));
        let reused = planned.len() - left.len();
        Ok(Report::new(trials.cloned().collect(), reused, runner.trouble.into_inner()))
    }
}

impl Runner<'_> {
    async fn make_all(&self, left: &[&Planned]) {
        for conversation in &self.ledger.uncleared {
            self.clear(conversation).await;
        }
        let (working, picking): (Vec<&Planned>, Vec<_>) =
            left.iter().partition(|it| it.commit.is_some());
        for alike in picking.chunk_by(|one, next| one.options == next.options) {
            self.pick(alike).await.unwrap_or_else(|why| self.give_up(why));
        }
        let work = async |planned| self.work(planned).await.unwrap_or_else(|why| self.give_up(why));
        stream::iter(working).for_each_concurrent(self.jobs, work).await;
    }

    fn give_up(&self, why: Error) {
        self.trouble.lock().get_or_insert(why.to_string());
    }

    /// Asks whom the main agent would pick for each of these, which have the same options.
    async fn pick(&self, alike: &[&Planned]) -> Result<(), Error> {
        let conversation = self.open(&alike[0].options, Purpose::Picking)?;
        let prompts = alike.iter().map(|it| it.case.prompt.clone()).collect();
        let record = |Pick { index, agents, usage, cost_usd, peak_context, duration }| {
            let planned: &Planned = alike[index];
            let trial = Trial {
                error: planned.case.objection_to(&agents),
                agents,
                cost_usd,
                tokens: usage.total(),
                duration_ms: duration.as_millis() as u64,
                peak_context,
                ..planned.blank.clone()
            };
            self.record(planned, trial).unwrap_or_else(|why| self.give_up(why));
        };
        self.follow(&conversation, conversation.pick(prompts, self.jobs, record)).await.0
    }

    /// Has the main agent do the work in a worktree, which is then thrown away.
    async fn work(&self, planned: &Planned) -> Result<(), Error> {
        let Planned { case, options, .. } = planned;
        let (Some(commit), Some(check)) = (planned.commit.clone(), case.check.clone()) else {
            return Ok(());
        };
        let conversation = self.open(options, Purpose::Trial { commit, check })?;
        let id = conversation.id().to_owned();
        self.ledger.add(&Line::Begun(id.clone()))?;
        let began = Instant::now();
        let (outcome, peak_context) =
            self.follow(&conversation, conversation.run(&case.prompt)).await;
        let duration_ms = began.elapsed().as_millis() as u64;
        let has_own_budget = conversation.options().limits == options.limits;
        let was_refused = conversation.session.is_main_refused.load(Ordering::Relaxed);
        conversation.close().await;
        drop(conversation);
        self.clear(&id).await;

        let outcome = outcome?;
        let main = &outcome.main;
        // What says nothing of the agent is no result.
        let is_void = match main.status {
            Status::Cancelled => outcome.paused.is_some() || self.stop.is_cancelled(),
            Status::Budget if !has_own_budget => return Err(Error::failed(SPENT)),
            Status::Failed => was_refused || outcome.usage().total() == 0,
            _ => false,
        };
        if is_void {
            return Err(Error::failed(main.error.clone().unwrap_or_default()));
        }
        let picked = outcome.subagents.iter().filter(|it| it.parent.as_deref() == Some(MAIN));
        let agents: Vec<String> = picked.map(|it| it.name.clone()).collect();
        let error = match &main.check {
            Some(Check { exit_code: Some(code @ 1..), .. })
                if main.status == Status::CheckFailed =>
            {
                let hint = if *code == NOT_FOUND { " (command not found)" } else { "" };
                Some(format!(
                    "its check exited {code}{hint}\n{}",
                    main.error.as_deref().unwrap_or("")
                ))
            }
            _ if !outcome.is_completed() => main.error.clone().or(Some(main.status.to_string())),
            Some(check) if Some(&check.command) == case.check.as_ref() => {
                case.objection_to(&agents)
            }
            _ => Some("it ended with no run of the check".into()),
        };
        let trial = Trial {
            error,
            agents,
            tests_changed: main.check.iter().flat_map(|it| it.tests_changed.clone()).collect(),
            cost_usd: outcome.cost_usd(),
            tokens: outcome.usage().total(),
            duration_ms,
            peak_context,
            conversation: Some(id),
            ..planned.blank.clone()
        };
        self.record(planned, trial)
    }

    /// A conversation that can spend no more than is left.
    fn open(&self, options: &Options, purpose: Purpose) -> Result<Conversation, Error> {
        if let Some(why) = &*self.trouble.lock() {
            return Err(Error::failed(why));
        }
        let mut options = options.clone();
        let limits = &mut options.limits;
        let made = self.made.lock();
        let spent = || Error::failed(SPENT);
        if let Some(most) = self.budget.max_budget_usd {
            let left = most - made.values().filter_map(|it| it.cost_usd).sum::<f64>();
            let left = Some(left).filter(|left| *left > 0.0).ok_or_else(spent)?;
            limits.max_budget_usd = Some(limits.max_budget_usd.map_or(left, |own| own.min(left)));
        }
        if let Some(most) = self.budget.max_tokens {
            let left = made.values().fold(most.get(), |left, it| left.saturating_sub(it.tokens));
            let left = NonZeroU64::new(left).ok_or_else(spent)?;
            limits.max_tokens = Some(limits.max_tokens.map_or(left, |own| own.min(left)));
        }
        Conversation::builder(options).purpose(purpose).open()
    }

    /// Does `work`, and passes its events on. Also gives the size of the main agent's largest request.
    async fn follow<T>(
        &self,
        conversation: &Conversation,
        work: impl Future<Output = T>,
    ) -> (T, u64) {
        let mut events = conversation.events();
        let mut peak = 0;
        let mut see = |event: Event| {
            if let (EventKind::Spent(usage, _), MAIN) = (&event.kind, &*event.agent) {
                peak = usage.input().max(peak);
            }
            (self.tell)(Update::Event(&event));
        };
        let (mut work, mut is_stopped) = (pin!(work), false);
        let result = loop {
            tokio::select! {
                result = &mut work => break result,
                Some(event) = events.next() => see(event),
                () = self.stop.cancelled(), if !is_stopped => {
                    is_stopped = true;
                    conversation.suspend();
                }
            }
        };
        std::iter::from_fn(|| events.try_next()).for_each(see);
        (result, peak)
    }

    fn record(&self, planned: &Planned, mut trial: Trial) -> Result<(), Error> {
        trial.passed = trial.error.is_none();
        (self.tell)(Update::Ended(&trial));
        self.made.lock().insert(planned.key.clone(), trial.clone());
        self.ledger.add(&Line::Ended(planned.key.clone(), trial.into()))
    }

    /// Discards a conversation's worktrees. If that fails, the next run tries again.
    async fn clear(&self, conversation: &str) {
        if self.worktrees.discard_all_of(conversation).await.is_ok() {
            let _ = self.ledger.add(&Line::Cleared(conversation.into()));
        }
    }
}
