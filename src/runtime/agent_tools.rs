//! The tools with which an agent runs other agents.

use std::sync::Arc;

use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::plan::{self, NoStart, Plan};
use super::spawn::{self, spawn};
use super::worktree_tools::{MergeWorktree, Worktree};
use super::{requested, resume, workflow};
use crate::acceptance::Acceptance;
use crate::agent::{notes, report};
use crate::definition::{Definition, Invocation, Listing};
use crate::permission::Action;
use crate::policy::gate;
use crate::session::{AgentHandle, Context};
use crate::tool::{Builtin, Callable, Fault, Job, Order, Output};
use crate::types::event::Start;
use crate::types::message::ToolCall;
use crate::types::receipt::{Trigger, listed};
use crate::util::disk::blocking;
use crate::util::text::one_line;

pub const DEFAULT_TYPE: &str = "general-purpose";

pub fn for_agent(cx: &Context) -> Vec<Box<dyn Callable>> {
    let mut tools: Vec<Box<dyn Callable>> = Vec::new();
    if cx.run.skills.iter().any(|skill| skill.model_invocable) {
        tools.push(Box::new(super::skills::UseSkill));
    }
    let delegates = may_delegate(cx);
    if delegates {
        tools.push(Box::new(Delegate));
        tools.push(Box::new(Search));
        tools.push(Box::new(SendMessage));
    }
    if delegates && workflow::tool::is_of_use(cx) {
        tools.push(Box::new(workflow::tool::RunWorkflow::default()));
    }
    if delegates || cx.has_tool("Bash") {
        tools.push(Box::new(TaskStop));
    }
    if delegates && !cx.bounds.read_only {
        tools.push(Box::new(MergeWorktree));
        tools.push(Box::new(Worktree));
    }
    tools
}

fn may_delegate(cx: &Context) -> bool {
    cx.depth < cx.services.config.limits.depth() && cx.has_tool(Delegate::NAME)
}

/// Starts the subagent of a skill, by an Agent call that passes the gate as any other does.
pub async fn delegate_skill(
    cx: &Arc<Context>,
    mut call: ToolCall,
    skill: &str,
) -> Result<Output, Fault> {
    if !may_delegate(cx) {
        let why = format!("the skill `{skill}` runs as a subagent, and this agent may start none");
        return Err(Fault::Refused(why));
    }
    gate::pass_with(cx, &Delegate, &mut call, |call| async move {
        let input = DelegateInput::deserialize(&call.input).map_err(|error| error.to_string())?;
        let child = start_child(cx, &call, input, Some(skill.to_owned())).await?;
        Ok(report::as_call_result(child).await)
    })
    .await
}

fn offers(cx: &Context, definition: &Definition) -> bool {
    let objection = plan::objection_of(cx, definition);
    if let Some(why) = &objection {
        tracing::debug!(agent = definition.name, why, "an agent is not offered");
    }
    objection.is_none() && definition.is_delegable()
}

/// The agents that it may choose in any run. Strict ones are described only once named.
pub fn listing(cx: &Context) -> Listing {
    cx.run.catalog.listing(&|agent| offers(cx, agent) && agent.invocation != Invocation::Strict)
}

/// An agent commands only its own subagents, so none can borrow another's rights.
pub fn child(cx: &Context, id: &str) -> Result<Arc<AgentHandle>, Fault> {
    let children = cx.handle.children();
    if let Some(child) = children.iter().find(|child| child.id == id.trim()) {
        return Ok(child.clone());
    }
    let mut by_name =
        children.iter().filter(|child| child.start().name.eq_ignore_ascii_case(id.trim()));
    if let (Some(only), None) = (by_name.next(), by_name.next()) {
        return Ok(only.clone());
    }
    let latest =
        children.iter().rev().map(|child| format!("{} ({})", child.id, child.start().name));
    let yours = listed(latest).unwrap_or("none".into());
    Err(format!("You have no subagent with the id `{id}`. Yours are: {yours}.").into())
}

pub fn fault(why: NoStart) -> Fault {
    match why {
        NoStart::Refused(why) => Fault::Refused(why),
        NoStart::Invalid(error) => Fault::Failed(error.to_string()),
    }
}

pub struct Delegate;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DelegateInput {
    /// In 3-5 words
    description: String,
    prompt: String,
    /// A listed name (default general-purpose), or `clone`: a copy of you with your history
    subagent_type: Option<String>,
    /// Only if the user asks: haiku, sonnet, opus or an id
    model: Option<String>,
    isolation: Option<Isolation>,
    /// Its report arrives as a message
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
    const DESCRIPTION: &str = "Hand a task to a subagent and get its report.";
    const ORDER: Order = Order::Delegates;

    fn judged_as(&self, input: &DelegateInput, cx: &Context) -> Result<Action, Fault> {
        if input.prompt.trim().is_empty() {
            return Err("`prompt` is empty, and it is all that the subagent will know.".into());
        }
        Ok(Action::Delegate(
            cx.run.catalog.get(&input.name()).map_or(input.name(), |found| found.name.clone()),
        ))
    }

    async fn run(
        &self,
        input: DelegateInput,
        Job { cx, call, .. }: Job<'_>,
    ) -> Result<Output, Fault> {
        // Boxed, so that a call that waits for its subagent holds no plan.
        let child = start_child(cx, call, input, None).boxed().await?;
        Ok(report::as_call_result(child).await)
    }
}

async fn start_child(
    cx: &Arc<Context>,
    call: &ToolCall,
    input: DelegateInput,
    skill: Option<String>,
) -> Result<Arc<AgentHandle>, Fault> {
    let description =
        one_line(&given(Some(&input.description)).unwrap_or(input.prompt.clone()), 120);
    let host = given(input.r#in.as_ref()).map(|id| child(cx, &id)).transpose()?;
    let start = Start {
        name: input.name(),
        reason: given(input.reason.as_ref())
            .map_or(description.clone(), |reason| one_line(&reason, 300)),
        description,
        call_id: Some(call.id.clone()),
        background: input.run_in_background == Some(true),
        worktree: input.isolation.is_some(),
        host: host.map(|host| host.id.clone()),
        check: given(input.check.as_ref()),
        asked_model: given(input.model.as_ref()),
        skill,
        ..Start::default()
    };
    let brief = input.prompt.into();
    let plan = Plan::for_task(&cx.run, Some(cx), start.clone(), brief, Acceptance::default());
    let child = match plan.await {
        Ok(plan) => spawn(plan),
        Err(NoStart::Invalid(why)) if exists(cx, &start.name) => fail(cx, start, why.to_string()),
        Err(why) => Err(why),
    };
    child.map_err(fault)
}

fn exists(cx: &Context, name: &str) -> bool {
    cx.run.catalog.get(name).is_some() || cx.run.catalog.fault(name).is_some()
}

/// An agent whose file or model is broken has a receipt like any other that failed.
fn fail(cx: &Context, mut start: Start, why: String) -> Result<Arc<AgentHandle>, NoStart> {
    if let Some(known) = cx.run.catalog.get(&start.name) {
        start.name.clone_from(&known.name);
    }
    let child = spawn::add_child(cx, start.call_id.as_deref())?;
    let start =
        Start { trigger: Trigger::Auto, model: "no model".into(), background: false, ..start };
    spawn::fail(cx, &child, start, why);
    Ok(child)
}

pub struct Search;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchInput {
    query: String,
}

impl Builtin for Search {
    type Input = SearchInput;
    const NAME: &str = "AgentSearch";
    const DESCRIPTION: &str =
        "Find subagents that are not listed, by words in their names and descriptions.";
    const ORDER: Order = Order::Reads;

    async fn run(&self, input: SearchInput, job: Job<'_>) -> Result<Output, Fault> {
        let cx = job.cx.clone();
        let search = move || cx.run.catalog.search(&input.query, &|found| offers(&cx, found));
        Ok(blocking(search).await.into())
    }
}

struct SendMessage;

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
    const DESCRIPTION: &str =
        "Steer a running subagent, or continue a finished one. Its report arrives as a message.";
    const ORDER: Order = Order::Writes;

    async fn run(&self, input: MessageInput, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let child = child(cx, &input.to)?;
        if child.start().is_workflow() {
            return Err(
                "A workflow reads no messages. Workflow's `resumeFromRunId` has it go on.".into()
            );
        }
        let Start { name, run, .. } = &*child.start();
        if *run != cx.run.number && cx.run.catalog.get(name).is_some_and(|it| !offers(cx, &it)) {
            return Err(Fault::Refused(format!("{name} starts only when the user names it")));
        }
        if requested::is_closed_gate(&cx.run, &child) {
            return Err(Fault::Refused("that is the user's gate, and its verdict stands".into()));
        }
        let message = notes::parent_to_subagent(&input.message);
        let was_running = resume::message_child(cx, &child, Some(message)).await;
        let state = if was_running.map_err(|error| error.to_string())? {
            "The message is queued for its next turn."
        } else {
            "It goes on in the background, and its report will arrive as a message."
        };
        Ok(format!("agent_id: {}\n{state}", child.id).into())
    }
}

struct TaskStop;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StopInput {
    task_id: String,
}

impl Builtin for TaskStop {
    type Input = StopInput;
    const NAME: &str = "TaskStop";
    const DESCRIPTION: &str = "Stop a background subagent or command.";
    const ORDER: Order = Order::Writes;

    async fn run(&self, input: StopInput, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let (id, is_stopping) = match child(cx, &input.task_id) {
            Ok(child) => (child.id.clone(), child.start().background && child.stop()),
            Err(_) => (input.task_id.clone(), cx.handle.stop_command(&input.task_id)),
        };
        if !is_stopping {
            let running = listed(cx.handle.awaited().into_iter().map(|(id, _)| id));
            let running = running.unwrap_or("none".into());
            return Err(
                format!("`{id}` is not running in your background. These are: {running}.").into()
            );
        }
        cx.handle.reported(&id).await;
        Ok(format!("Stopped {id}. What it had done follows as a message.").into())
    }
}
