//! A task that another program's model wrote: to rules and hooks, it is an Agent call.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Task;
use super::plan::denial_to_program;
use crate::config::HookEvent;
use crate::hooks::{self, Fired, Permission};
use crate::permission::{self, Action, Call, Scope};
use crate::session::{Run, Session};
use crate::types::error::Error;
use crate::types::receipt::Receipt;
use crate::util::text::sentence;

/// The call that a task stands for.
pub(super) struct McpCall {
    id: String,
    input: Value,
    action: Action,
    /// What its hooks had to say.
    notes: Vec<String>,
}

impl McpCall {
    /// Takes the task through the hooks, which may rewrite it, and the rules. Nobody can be asked.
    pub async fn admit(run: &Arc<Run>, task: &mut Task) -> Result<Self, Error> {
        let session = &run.session;
        let refused = |why: String| Error::usage(format!("Refused: {}", sentence(&why)));
        let mut call = Self::of(run, task).await?;
        let mut fired = call.fire(session, HookEvent::PreToolUse, json!({})).await;
        if let Some(why) = fired.block.take().or(fired.halt.take()) {
            return Err(refused(format!("a hook blocked it: {why}")));
        }
        if let Some(input) = &fired.updated_input {
            rewrite(task, input);
            call = Self { id: call.id, ..Self::of(run, task).await? };
        }
        let scope = Scope::default();
        if let Some(why) = denial_to_program(session, &call.judged(&scope)) {
            return Err(refused(why));
        }
        let rules = session.rules.read();
        let asks = match (permission::catches(&rules.ask, &call.judged(&scope)), &fired.permission)
        {
            (Some(rule), _) => Some(format!("the ask rule `{rule}` matches")),
            (None, Some(Permission::Ask(why))) => {
                Some(format!("a hook asks: {}", why.trim_end_matches('.')))
            }
            (None, _) => None,
        };
        if let Some(why) = asks {
            return Err(refused(format!("it needs approval ({why}), and nobody can be asked")));
        }
        call.notes = [fired.warnings, fired.context].concat();
        Ok(call)
    }

    /// Shows the hooks how the call ended, and adds to its receipt what they say.
    pub async fn conclude(&self, session: &Session, receipt: &mut Receipt) {
        let outcome = json!({"tool_response": {"content": receipt.report}});
        let fired = self.fire(session, HookEvent::PostToolUse, outcome).await;
        if let Some(text) = fired.updated_output {
            receipt.report = text;
        }
        receipt.warnings.extend(fired.warnings.into_iter().chain(self.notes.clone()));
        for note in fired.block.into_iter().chain(fired.context) {
            receipt.report.push_str(&format!("\n\nFrom a hook: {note}"));
        }
    }

    async fn of(run: &Arc<Run>, task: &Task) -> Result<Self, Error> {
        let name = run.find(&task.agent).await?.name.clone();
        let mut input = json!({
            "description": task.description,
            "prompt": task.prompt,
            "subagent_type": name,
        });
        let isolation = task.worktree.then(|| "worktree".to_owned());
        for (key, value) in
            [("isolation", &isolation), ("reason", &task.reason), ("check", &task.check)]
        {
            if let Some(value) = value {
                input[key] = value.as_str().into();
            }
        }
        let id = format!("call-{}", uuid::Uuid::new_v4().simple());
        Ok(Self { id, input, action: Action::Delegate(name), notes: Vec::new() })
    }

    fn judged<'a>(&'a self, scope: &'a Scope) -> Call<'a> {
        Call { tool: "Agent", input: &self.input, action: &self.action, scope }
    }

    async fn fire(&self, session: &Session, event: HookEvent, mut details: Value) -> Fired {
        details["tool_use_id"] = self.id.as_str().into();
        hooks::around_outside_call(session, event, &self.judged(&Scope::default()), details).await
    }
}

fn rewrite(task: &mut Task, input: &Value) {
    let text = |key: &str| input[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    for (key, field) in [
        ("subagent_type", &mut task.agent),
        ("prompt", &mut task.prompt),
        ("description", &mut task.description),
    ] {
        if let Some(text) = text(key) {
            *field = text;
        }
    }
    task.reason = text("reason");
    task.check = text("check");
    task.worktree = input["isolation"] == "worktree";
}
