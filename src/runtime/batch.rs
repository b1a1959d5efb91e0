//! Subagents that a program starts, with no main agent above them.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::mcp_call::McpCall;
use super::merging::Merger;
use super::plan::Plan;
use super::spawn::spawn;
use super::{Conversation, Outcome};
use crate::acceptance::Check;
use crate::session::{AgentHandle, Pause, Run};
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, RunStart, Start};
use crate::types::receipt::{Receipt, Status, Trigger};
use crate::util::text::one_line;

/// One job for one subagent.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Task {
    /// The agent's name.
    pub agent: String,
    /// The brief. Mentions in it are plain text.
    pub prompt: String,
    /// The task in a few words, which also names its worktree's branch.
    pub description: String,
    /// Why this agent, if not for its description.
    pub reason: Option<String>,
    /// It works in a git worktree of its own.
    pub worktree: bool,
    /// A command that must pass, beside any in the options and the definition.
    pub check: Option<String>,
    /// [`Trigger::Auto`] if a model wrote the task. Then a strict agent starts only if the options
    /// name it, ask rules and hooks see an Agent call, and the check is judged like a Bash call.
    pub trigger: Trigger,
    /// It is an item of a map, so no parent will weigh its refused calls.
    pub(crate) is_item: bool,
}

impl Task {
    /// The user's task for the agent of this name.
    pub fn new(agent: impl Into<String>, prompt: impl Into<String>) -> Self {
        let prompt = prompt.into();
        Self { agent: agent.into(), description: one_line(&prompt, 60), prompt, ..Self::default() }
    }
}

/// Tasks that share one budget, one time limit and the `max_parallel` queue.
pub struct Batch {
    pub(super) run: Arc<Run>,
}

/// A task under way. Dropping it cancels the task.
pub struct Delegation {
    run: Arc<Run>,
    agent: Arc<AgentHandle>,
    /// Set if a model wrote the task.
    call: Option<McpCall>,
    /// Its receipt once the hooks of that call have seen it.
    concluded: OnceCell<Receipt>,
    /// It fails if all its writes are refused.
    needs_its_writes: bool,
}

impl Conversation {
    /// Begins a batch, which `deputize runs list` shows as `title`.
    pub fn batch(&self, title: &str) -> Result<Batch, Error> {
        let batch = self.batch_numbered(self.session.next_run_number())?;
        let number = batch.run.number;
        let start = RunStart { number, prompt: title.to_owned(), ..RunStart::default() };
        let kind = EventKind::RunStarted(Arc::new(start));
        self.session.journal.store(Event { agent: "batch".into(), kind });
        Ok(batch)
    }

    /// The batch of a new run, or of a stored one that is to go on.
    pub(crate) fn batch_numbered(&self, number: u32) -> Result<Batch, Error> {
        let session = &self.session;
        let catalog = session.services.catalog();
        let model = session.models.for_root(&*session.main_definition(Some(&catalog))?)?.model;
        Ok(Batch { run: Arc::new(Run::new(session, number, catalog, model)) })
    }
}

impl Batch {
    /// What the user should know of the settings and files that it starts from.
    pub fn warnings(&self) -> Vec<String> {
        self.run.warnings()
    }

    /// Set once it has given up waiting for a provider. Every task then ends at once, as cancelled.
    pub fn paused(&self) -> Option<&Pause> {
        self.run.paused.get()
    }

    /// Merges into the user's files, while those are on the branch `onto`.
    pub(crate) fn merger<'a>(&'a self, onto: Option<&'a str>) -> Merger<'a> {
        Merger { run: &self.run, by: None, call_id: "", onto }
    }

    /// Why a task that is started now would end at once, if it would.
    pub(crate) fn limit_reached(&self) -> Option<(Status, String)> {
        if let Some(why) = self.run.budget.exhausted() {
            return Some((Status::Budget, why));
        }
        let is_late = self.run.time_limit.as_ref().is_some_and(|limit| limit.is_up());
        is_late.then(|| (Status::Timeout, "the time ran out (--timeout)".to_owned()))
    }

    /// Queues a task. An error, such as an unknown agent, comes before any request.
    pub async fn start(&self, task: Task) -> Result<Delegation, Error> {
        self.start_or_resume(task, None).await
    }

    /// The same, but the `earlier` agent of that task, which was interrupted, goes on with it.
    pub(crate) async fn start_or_resume(
        &self,
        mut task: Task,
        earlier: Option<Arc<AgentHandle>>,
    ) -> Result<Delegation, Error> {
        let call = match task.trigger {
            Trigger::Auto => Some(McpCall::admit(&self.run, &mut task).await?),
            _ => None,
        };
        let is_item = task.is_item;
        let mut plan = self.plan(task).await?;
        if let Some(agent) = earlier {
            self.run.recall_provider(&agent.receipt());
            plan.start.resumed = true;
            plan.mail.clear();
            plan.agent = Some(agent);
        }
        let needs_its_writes = is_item && !plan.definition.read_only;
        Ok(Delegation {
            run: self.run.clone(),
            agent: spawn(plan)?,
            call,
            concluded: OnceCell::new(),
            needs_its_writes,
        })
    }

    /// Finds all that could keep a task from starting, and starts nothing.
    pub(crate) async fn plan(&self, task: Task) -> Result<Plan, Error> {
        let session = &self.run.session;
        let check = if task.trigger == Trigger::Manual { Check::by_user } else { Check::by_model };
        let mut demands = session.acceptance.clone();
        demands.checks.extend(task.check.map(check));
        let start = Start {
            name: task.agent,
            reason: task.reason.unwrap_or(task.description.clone()),
            description: task.description,
            trigger: task.trigger,
            worktree: task.worktree || session.options.isolation.is_some(),
            ..Start::default()
        };
        Ok(Plan::for_task(&self.run, None, start, task.prompt.into(), demands).await?)
    }
}

impl Delegation {
    /// The id that its agent's events carry.
    pub fn id(&self) -> &str {
        &self.agent.id
    }

    /// Asks its agent, and all below it, to stop.
    pub fn cancel(&self) {
        self.agent.stop();
    }

    /// Waits until its agent and all below it have ended.
    pub async fn outcome(&self) -> Outcome {
        let session = &self.run.session;
        self.agent.ended().await;
        let mut outcome =
            Outcome::new(&self.agent, self.agent.receipt(), self.run.first, self.run.paused.get());
        if self.needs_its_writes {
            super::refusals::judge(&mut outcome, &session.services.places.cwd);
        }
        if let Some(call) = &self.call {
            let conclude = async || {
                let mut receipt = outcome.main.clone();
                call.conclude(session, &mut receipt).await;
                receipt
            };
            outcome.main = self.concluded.get_or_init(conclude).await.clone();
        }
        if let Err(error) = session.journal.flush(false).await {
            outcome.fail(error);
        }
        outcome
    }
}

impl Drop for Delegation {
    /// A batch can have any number of tasks, so the conversation forgets each one.
    fn drop(&mut self) {
        self.cancel();
        self.run.session.agents.forget(&self.agent);
    }
}
