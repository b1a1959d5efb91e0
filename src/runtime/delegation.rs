//! The tools with which an agent runs other agents.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::child_worktrees::{Left, MergeWorktree, Worktree};
use super::node::Node;
use super::parent::{Brief, Parent};
use crate::agent::Terms;
use crate::permission::Action;
use crate::session::Context;
use crate::tool::{Builtin, Callable, Fault, Job, Order, Output};
use crate::types::event::Start;
use crate::types::receipt::listed;
use crate::util::disk::blocking;
use crate::util::text::one_line;

const DEFAULT_TYPE: &str = "general-purpose";

pub fn tools(parent: &Arc<Parent>) -> Vec<Box<dyn Callable>> {
    let (cx, mut tools): (_, Vec<Box<dyn Callable>>) = (&parent.cx, Vec::new());
    let delegates =
        parent.below.depth <= cx.commons.config.limits.depth() && cx.has_tool(Delegate::NAME);
    if delegates {
        tools.push(Box::new(Delegate(parent.clone())));
        tools.push(Box::new(Search(parent.clone())));
        tools.push(Box::new(SendMessage(parent.clone())));
    }
    if delegates || cx.has_tool("Bash") {
        tools.push(Box::new(TaskStop(parent.clone())));
    }
    if delegates && !cx.bounds.read_only {
        tools.push(Box::new(MergeWorktree(parent.clone())));
        tools.push(Box::new(Worktree(parent.clone())));
    }
    tools
}

pub const FROM_USER: &str = "A message from the user";
const FROM_PARENT: &str = "A message from the agent that briefed you";

/// What a subagent reads of a message.
pub fn steering(from: &str, text: &str) -> String {
    format!(
        "{from}:\n{text}\n\nOnly your next final message is passed on, so it must hold all that you have not yet reported."
    )
}

/// An agent commands only its own subagents, so none can borrow another's rights.
pub fn child(parent: &Parent, id: &str) -> Result<Arc<Node>, String> {
    let children = parent.node.children();
    let by_id = children.iter().find(|child| child.id() == id.trim());
    let mut by_name =
        children.iter().filter(|child| child.start().name.eq_ignore_ascii_case(id.trim()));
    by_id.or(by_name.next().filter(|_| by_name.next().is_none())).cloned().ok_or_else(|| {
        let latest =
            children.iter().rev().map(|child| format!("{} ({})", child.id(), child.start().name));
        let yours = listed(latest).unwrap_or("none".into());
        format!("You have no subagent with the id `{id}`. Yours are: {yours}.")
    })
}

struct Delegate(Arc<Parent>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DelegateInput {
    /// The task in 3-5 words
    description: String,
    /// The whole brief
    prompt: String,
    /// A listed name (default general-purpose), or `clone`: a copy of you with your history
    subagent_type: Option<String>,
    isolation: Option<Isolation>,
    /// Return at once; the report arrives as a message
    run_in_background: Option<bool>,
    /// Why this subagent, for the user
    reason: Option<String>,
    /// A command that must pass before it counts as done
    check: Option<String>,
    /// A finished agent_id: start in its worktree
    r#in: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    Worktree,
}

/// Some models fill every optional argument, with an empty string.
fn given(text: Option<&String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl DelegateInput {
    fn name(&self) -> String {
        given(self.subagent_type.as_ref())
            .map_or(DEFAULT_TYPE.to_owned(), |name| name.trim_start_matches('@').to_owned())
    }
}

impl Builtin for Delegate {
    type Input = DelegateInput;
    const NAME: &str = "Agent";
    const DESCRIPTION: &str =
        "Hand a task to a subagent and get its report. Calls in one turn run at once.";
    const ORDER: Order = Order::Delegates;

    fn judged_as(&self, input: &DelegateInput, _: &Context) -> Result<Action, Fault> {
        if input.prompt.trim().is_empty() {
            return Err("`prompt` is empty, and it is all that the subagent will know.".into());
        }
        Ok(Action::Delegate(
            self.0.run.catalog.get(&input.name()).map_or(input.name(), |found| found.name.clone()),
        ))
    }

    async fn run(&self, input: DelegateInput, job: Job<'_>) -> Result<Output, Fault> {
        let description =
            one_line(&given(Some(&input.description)).unwrap_or(input.prompt.clone()), 120);
        let host = given(input.r#in.as_ref()).map(|id| Left::by(&self.0, &id)).transpose()?;
        let start = Start {
            name: input.name(),
            reason: given(input.reason.as_ref())
                .map_or(description.clone(), |reason| one_line(&reason, 300)),
            description,
            call_id: Some(job.call.id.clone()),
            background: input.run_in_background == Some(true),
            worktree: input.isolation.is_some() || host.is_some(),
            host: host.map(|left| left.owner),
            check: given(input.check.as_ref()),
            ..Start::default()
        };
        let (parent, catalog) = (&self.0, &self.0.run.catalog);
        let exists = |name| catalog.get(name).is_some() || catalog.fault(name).is_some();
        let (prompt, terms) = (input.prompt.into(), Terms::default());
        let child = match parent.start_child(Brief { prompt, start: start.clone(), terms }).await {
            Err(Fault::Failed(why)) if exists(&start.name) => {
                parent.fail_child(start.clone(), why)?
            }
            started => started?,
        };
        Ok(child.call_result().await)
    }
}

struct Search(Arc<Parent>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchInput {
    query: String,
}

impl Builtin for Search {
    type Input = SearchInput;
    const NAME: &str = "AgentSearch";
    const DESCRIPTION: &str =
        "Find subagents that are not listed, by words in their names and descriptions.";
    const ORDER: Order = Order::Reads;

    async fn run(&self, input: SearchInput, _: Job<'_>) -> Result<Output, Fault> {
        let parent = self.0.clone();
        Ok(blocking(move || parent.run.catalog.search(&input.query, &|found| parent.offers(found)))
            .await
            .into())
    }
}

struct SendMessage(Arc<Parent>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MessageInput {
    /// An agent_id
    to: String,
    message: String,
}

impl Builtin for SendMessage {
    type Input = MessageInput;
    const NAME: &str = "SendMessage";
    const DESCRIPTION: &str = "Steer a running subagent, or continue a finished one with its history. Its report arrives as a message.";
    const ORDER: Order = Order::Writes;

    async fn run(&self, input: MessageInput, _: Job<'_>) -> Result<Output, Fault> {
        let (parent, child) = (&self.0, child(&self.0, &input.to)?);
        let is_barred =
            parent.run.catalog.get(&child.start().name).is_some_and(|found| !parent.offers(&found));
        if is_barred && child.start().run != parent.run.number {
            return Err(Fault::Refused(format!(
                "{} starts only when the user names it",
                child.start().name
            )));
        }
        if parent.run.is_closed_gate(&child) {
            return Err(Fault::Refused("that is the user's gate, and its verdict stands".into()));
        }
        let state = match parent
            .message_child(&child, Some(steering(FROM_PARENT, &input.message)))
            .await?
        {
            true => "The message is queued for its next turn.",
            false => "It goes on in the background, and its report will arrive as a message.",
        };
        Ok(format!("agent_id: {}\n{state}", child.id()).into())
    }
}

struct TaskStop(Arc<Parent>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StopInput {
    task_id: String,
}

impl Builtin for TaskStop {
    type Input = StopInput;
    const NAME: &str = "TaskStop";
    const DESCRIPTION: &str = "Stop a background subagent or command, by its id.";
    const ORDER: Order = Order::Writes;

    async fn run(&self, StopInput { task_id }: StopInput, job: Job<'_>) -> Result<Output, Fault> {
        let id = child(&self.0, &task_id).map_or(task_id, |child| child.id().to_owned());
        let mailbox = &job.cx.mailbox;
        if !mailbox.stop(&id) {
            let running = listed(mailbox.awaited().into_iter().map(|(id, _)| id));
            let running = running.unwrap_or("none".into());
            return Err(
                format!("`{id}` is not running in your background. These are: {running}.").into()
            );
        }
        mailbox.reported(&id).await;
        Ok(format!("Stopped {id}. What it had done follows as a message.").into())
    }
}
