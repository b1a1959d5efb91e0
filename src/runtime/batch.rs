//! Subagents that a program starts, with no main agent above them.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::leg::{Above, Leg};
use super::node::Node;
use super::outside::OutsideCall;
use super::tree::{Run, Tree};
use super::{Conversation, Outcome};
use crate::agent::Check;
use crate::definition::Invocation;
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
    tree: Arc<Tree>,
    run: Arc<Run>,
}

/// A task under way. Dropping it cancels the task.
pub struct Delegation {
    tree: Arc<Tree>,
    node: Arc<Node>,
    /// Set if a model wrote the task.
    call: Option<OutsideCall>,
    /// Its receipt once the hooks of that call have seen it.
    concluded: OnceCell<Receipt>,
    /// It fails if all its writes are refused.
    needs_its_writes: bool,
}

impl Conversation {
    /// Begins a batch, which `deputize runs list` shows as `title`.
    pub fn batch(&self, title: &str) -> Result<Batch, Error> {
        let (tree, catalog) = (self.tree.clone(), self.tree.catalog());
        let model = tree.choice.for_root(&*tree.main_definition(Some(&catalog))?)?.model;
        let run = Arc::new(tree.new_run(tree.next_run_number(), "", catalog, model));
        let start =
            RunStart { number: run.number, prompt: title.to_owned(), ..RunStart::default() };
        tree.commons
            .journal
            .store
            .append(Event { agent: "batch".into(), kind: EventKind::RunStarted(Arc::new(start)) });
        Ok(Batch { tree, run })
    }
}

impl Batch {
    /// What the user should know of the settings and files that it starts from.
    pub fn warnings(&self) -> Vec<String> {
        self.tree.warnings(&self.run)
    }

    /// Why a task that is started now would end at once, if it would.
    pub(crate) fn limit_reached(&self) -> Option<(Status, String)> {
        let is_late =
            self.run.deadline.is_some_and(|deadline| deadline.at <= tokio::time::Instant::now());
        let late = is_late.then(|| (Status::Timeout, "the time ran out (--timeout)".to_owned()));
        self.run.budget.exhausted().map(|why| (Status::Budget, why)).or(late)
    }

    /// Queues a task. An error, such as an unknown agent, comes before any request.
    pub async fn start(&self, mut task: Task) -> Result<Delegation, Error> {
        let call = match task.trigger {
            Trigger::Auto => Some(OutsideCall::admit(&self.tree, &self.run, &mut task).await?),
            _ => None,
        };
        let leg = self.plan(&task).await?;
        let start = Start {
            reason: task.reason.unwrap_or(task.description.clone()),
            description: task.description,
            trigger: task.trigger,
            worktree: task.worktree || self.tree.options.isolation.is_some(),
            ..Start::default()
        };
        let needs_its_writes = task.is_item && !leg.definition.read_only;
        let node = self.tree.add_node();
        Leg { fresh: true, ..leg }.launch(&node, start, |node| node.tell(task.prompt));
        Ok(Delegation {
            tree: self.tree.clone(),
            node,
            call,
            concluded: OnceCell::new(),
            needs_its_writes,
        })
    }

    /// Finds all that could keep a task from starting, and starts nothing.
    pub(crate) async fn plan(&self, task: &Task) -> Result<Leg, Error> {
        let (tree, is_users) = (&self.tree, task.trigger == Trigger::Manual);
        let definition = self.run.find(&task.agent).await.map_err(Error::usage)?;
        let named = tree.options.agent.as_ref().and_then(|name| self.run.catalog.get(name));
        let is_named = is_users || named.is_some_and(|named| named.name == definition.name);
        if definition.invocation == Invocation::Strict && !is_named {
            return Err(Error::usage(format!(
                "{} is strict: it starts only when the user names it, with --agent",
                definition.name
            )));
        }
        let rules = tree.commons.rules.read().clone();
        let action = crate::permission::Action::Delegate(definition.name.clone());
        let call = crate::permission::Call {
            tool: "Agent",
            input: &serde_json::Value::Null,
            action: &action,
            scope: &Default::default(),
        };
        if let Some(rule) =
            crate::permission::catches(&rules.deny, &call).filter(|rule| !rule.is_bare())
        {
            return Err(Error::usage(format!("the deny rule `{rule}` forbids that agent")));
        }
        let mut terms = tree.terms.clone();
        terms.checks.extend(task.check.clone().map(|command| Check {
            command,
            trusted: is_users,
            network: is_users,
        }));
        let chosen = tree.choice.for_root(&definition)?;
        Leg::new((tree, &self.run), Above::root(tree, &self.run), definition, chosen, terms)
    }
}

impl Delegation {
    /// The id that its agent's events carry.
    pub fn id(&self) -> &str {
        self.node.id()
    }

    /// Asks its agent, and all below it, to stop.
    pub fn cancel(&self) {
        self.node.cancel();
    }

    /// Waits until its agent and all below it have ended.
    pub async fn outcome(&self) -> Outcome {
        self.node.finished().await;
        let mut outcome = Outcome::of(&self.node);
        if self.needs_its_writes {
            super::refusals::judge(&mut outcome, &self.tree.commons.places.cwd);
        }
        if let Some(call) = &self.call {
            let conclude = async || {
                let mut receipt = outcome.main.clone();
                call.conclude(&self.tree, &mut receipt).await;
                receipt
            };
            outcome.main = self.concluded.get_or_init(conclude).await.clone();
        }
        if let Err(error) = self.tree.commons.journal.store.flush(false).await {
            (outcome.main.status, outcome.main.error) = (Status::Failed, Some(error.to_string()));
        }
        outcome
    }
}

impl Drop for Delegation {
    /// A batch can have any number of tasks, so the tree forgets each one.
    fn drop(&mut self) {
        self.cancel();
        let (family, mut nodes) = (self.node.family(), self.tree.nodes.lock());
        family.iter().for_each(|node| drop(nodes.remove(node.id())));
    }
}
