//! `agent()` and `delegate()`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::calls::Host;
use crate::acceptance::Acceptance;
use crate::agent::notes;
use crate::policy::gate;
use crate::runtime::agent_tools::{DEFAULT_TYPE, Delegate, fault};
use crate::runtime::plan::Plan;
use crate::runtime::spawn::spawn;
use crate::session::{AgentHandle, Context};
use crate::tool::{Fault, Output};
use crate::types::event::Start;
use crate::types::message::{Effort, ToolCall};
use crate::types::options::Isolation;
use crate::types::receipt::{Receipt, Status};
use crate::types::workflow::Overrides;
use crate::util::text::one_line;

/// Those that are serialised tell one call from another.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    #[serde(skip_serializing)]
    label: Option<Value>,
    #[serde(skip_serializing)]
    phase: Option<String>,
    /// As JSON text, since many calls have the same.
    pub schema: Option<String>,
    model: Option<String>,
    effort: Option<Effort>,
    isolation: Option<Isolation>,
    agent_type: Option<String>,
    disallowed_tools: Option<Vec<String>>,
    pub check: Option<String>,
    r#in: Option<Host>,
    #[serde(flatten, skip_serializing)]
    pub unknown: Map<String, Value>,
}

/// The schemas that a script has used, by their text.
#[derive(Default)]
pub struct Schemas(HashMap<String, Acceptance>);

impl Schemas {
    pub fn demands(&mut self, text: Option<String>) -> Result<Acceptance, String> {
        let Some(text) = text else { return Ok(Acceptance::default()) };
        if let Some(known) = self.0.get(&text) {
            return Ok(known.clone());
        }
        let schema: Value =
            serde_json::from_str(&text).map_err(|why| format!("`schema`: {why}"))?;
        if schema.get("type").is_some_and(|kind| kind != "object") {
            return Err("`schema` must describe an object; put a list in a property".into());
        }
        let demands = Acceptance::with_schema(Some(&schema));
        let demands = demands.map_err(|why| format!("`schema`: {why}"))?;
        self.0.insert(text, demands.clone());
        Ok(demands)
    }
}

/// A call for an agent.
pub struct Task {
    pub key: String,
    pub prompt: String,
    pub options: Options,
    pub demands: Acceptance,
    /// Its check is the user's own text.
    pub trusts_check: bool,
}

/// Why a call has no agent.
pub enum Unstarted {
    Limit(String),
    Wrong(String),
}

/// Starts the agent of a call. One that the call had `before` goes on, unless it is running.
pub async fn start(
    cx: &Arc<Context>,
    task: Task,
    before: Option<Arc<AgentHandle>>,
) -> Result<Arc<AgentHandle>, Unstarted> {
    if let Some(why) = cx.budget.exhausted() {
        return Err(Unstarted::Limit(why));
    }
    if let Some(child) = before {
        return go_on(cx, child, task).await.map_err(Unstarted::Wrong);
    }
    if cx.started.load(Ordering::Relaxed) >= cx.most_agents {
        return Err(Unstarted::Limit(format!("--max-agents is {}", cx.most_agents)));
    }
    let start = start_of(cx, &task);
    let input = json!({
        "description": start.description, "prompt": task.prompt, "subagent_type": start.name,
    });
    let mut call = ToolCall { id: task.key, ..ToolCall::new("Agent", input) };
    let mut child = None;
    let work = async |call: ToolCall| -> Result<Output, Fault> {
        // A hook may have rewritten the call.
        let given = |key: &str| call.input[key].as_str().unwrap_or_default().to_owned();
        let start = Start { name: given("subagent_type"), ..start };
        let plan = Plan::for_task(&cx.run, Some(cx), start, given("prompt").into(), task.demands);
        let agent = child.insert(plan.await.and_then(spawn).map_err(fault)?);
        Ok(format!("agent_id: {}", agent.id).into())
    };
    let passed = gate::pass_with(cx, &Delegate, &mut call, work).boxed().await;
    let why = passed.err().map(|fault| gate::record(cx, &call, fault));
    child.ok_or_else(|| Unstarted::Wrong(why.unwrap_or_default()))
}

fn start_of(cx: &Context, Task { key, prompt, options, trusts_check, .. }: &Task) -> Start {
    let label = match &options.label {
        Some(Value::String(label)) => label.clone(),
        Some(other) => other.to_string(),
        None => prompt.clone(),
    };
    let mut overrides = Overrides {
        effort: options.effort,
        disallowed_tools: options.disallowed_tools.clone().unwrap_or_default(),
        ..Overrides::default()
    };
    if options.agent_type.is_none() {
        overrides.disallowed_tools.push("Agent".into());
    }
    let name = options.agent_type.as_ref().or(cx.session.options.agent.as_ref());
    let mut start = Start {
        name: name.map_or(DEFAULT_TYPE, String::as_str).to_owned(),
        description: one_line(&label, 120),
        reason: format!("the workflow {}", cx.definition.name),
        phase: options.phase.as_ref().map(|title| one_line(title, 120)),
        call_id: Some(key.clone()),
        worktree: options.isolation.is_some(),
        host: options.r#in.as_ref().map(|host| host.id.clone()),
        ..Start::default()
    };
    let check = if *trusts_check { &mut overrides.check } else { &mut start.check };
    check.clone_from(&options.check);
    let is_trusted = cx.handle.start().is_trusted_workflow();
    let model = if is_trusted { &mut overrides.model } else { &mut start.asked_model };
    model.clone_from(&options.model);
    Start { overrides: Some(Arc::new(overrides)), ..start }
}

async fn go_on(
    cx: &Arc<Context>,
    child: Arc<AgentHandle>,
    task: Task,
) -> Result<Arc<AgentHandle>, String> {
    if child.is_running() {
        return Ok(child);
    }
    let resumed = child.is_interrupted();
    let start = Start { resumed, background: false, relays: None, ..Start::clone(&child.start()) };
    let definition = cx.run.find(&start.name).await.map_err(|error| error.to_string())?;
    let plan = Plan::new(&cx.run, Some(cx), definition, start, task.demands);
    let mut plan = plan.map_err(|error| error.to_string())?;
    if !resumed {
        plan.mail.extend(notes::carry_on(&child.receipt()));
    }
    let _door = child.door.lock();
    if !child.is_running() {
        spawn(Plan { agent: Some(child.clone()), ..plan }).map_err(|error| error.to_string())?;
    }
    Ok(child.clone())
}

/// What the script gets for an agent's receipt.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Text,
    Object,
    Receipt,
}

impl Wanted {
    pub fn of(self, receipt: &Receipt) -> Result<Value, String> {
        let has_passed = receipt.check.as_ref().is_none_or(|check| check.exit_code == Some(0));
        match (self, receipt.status) {
            (Self::Receipt, _) => Ok(json!(receipt)),
            (Self::Text, Status::Completed) => Ok(json!(receipt.report)),
            (Self::Object, Status::Completed) => Ok(json!(receipt.structured_output)),
            (Self::Object, Status::CheckFailed) if has_passed => {
                Err(receipt.error.clone().unwrap_or_default())
            }
            _ => Ok(Value::Null),
        }
    }

    /// Whether an agent that ended so is tried again when its workflow is told to go on.
    pub fn retries(self, status: Status) -> bool {
        match status {
            Status::Completed => false,
            Status::Failed | Status::Cancelled => true,
            _ => self != Self::Receipt,
        }
    }
}
