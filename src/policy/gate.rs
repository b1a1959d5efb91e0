//! The gate: tool list, hooks, rules, approval and confinement, for every call whoever makes it.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};

use super::approval::ask_user;
use super::permit::{Approval, Permit};
use super::{parts, secrets};
use crate::config::HookEvent;
use crate::hooks::{self, Fired, Permission};
use crate::permission::Action;
use crate::session::Context;
use crate::shell::Reach;
use crate::tool::files::Written;
use crate::tool::{Callable, Fault, Job, Order, Output, Part, Toolbox};
use crate::types::event::{CallStart, EventKind};
use crate::types::message::ToolCall;
use crate::types::receipt::Denial;
use crate::util::text::{clip, one_line, sentence};

/// Takes a call through the gate and runs it. Whatever happens, there is one result.
pub async fn pass(cx: &Arc<Context>, toolbox: &Toolbox, mut call: ToolCall) -> Output {
    let mut dropped = Vec::new();
    let reached = toolbox.reach(&call.name, cx).boxed().await.map_err(Fault::Failed);
    let result = match reached.and_then(|()| find(toolbox, &call.name)) {
        Ok(tool) => {
            // Hooks and rules must see the call as the tool will, however the model wrote it.
            tool.name().clone_into(&mut call.name);
            dropped = tool.mend(&mut call.input);
            if tool.order() != Order::Delegates {
                secrets::learn(cx, &call.input).boxed().await;
            }
            run(cx, toolbox, tool, &mut call).await
        }
        Err(fault) => Err(fault),
    };
    let mut output = result.unwrap_or_else(|fault| Output::error(record(cx, &call, fault)));
    if !dropped.is_empty() {
        let keys = one_line(&dropped.join("`, `"), 200);
        let note = format!("\n\n[Not used, since {} has no such argument: `{keys}`.]", call.name);
        // A report stays as its subagent wrote it.
        output.footer.as_mut().unwrap_or(&mut output.text).push_str(&note);
    }
    output.text = cx.services.secrets.mask(&output.text).into_owned();
    if output.footer.is_none() {
        output.text = clip(&output.text, cx.result_room() + 4096).into_owned();
    }
    output
}

pub(super) fn find<'a>(toolbox: &'a Toolbox, name: &str) -> Result<&'a dyn Callable, Fault> {
    toolbox.get(name).ok_or_else(|| {
        let names = toolbox.names().join(", ");
        Fault::Refused(format!("this agent has no tool `{name}`; it has: {names}"))
    })
}

/// Puts a refusal on the receipt, and words the fault for the model.
pub fn record(cx: &Context, call: &ToolCall, fault: Fault) -> String {
    let lacked_approval = matches!(fault, Fault::Unapproved(_));
    let reason = match fault {
        Fault::Failed(why) => {
            tracing::debug!(tool = call.name, why, "a call is wrong");
            return why;
        }
        Fault::Refused(reason) | Fault::Unapproved(reason) => reason,
    };
    tracing::debug!(tool = call.name, call = call.summary(), reason, "a call is refused");
    let text = format!("Refused: {}", sentence(&reason));
    let ToolCall { id: tool_use_id, name: tool_name, input: tool_input } = call.clone();
    let denial = Denial { tool_name, tool_use_id, tool_input, reason, lacked_approval };
    cx.emit(EventKind::Denied(denial));
    text
}

async fn run(
    cx: &Arc<Context>,
    toolbox: &Toolbox,
    tool: &dyn Callable,
    call: &mut ToolCall,
) -> Result<Output, Fault> {
    let parts = tool.parts(&call.input)?;
    if !parts.is_empty() {
        return parts::run(cx, toolbox, tool, call, parts).boxed().await;
    }
    // Each step is boxed, since thousands of Agent calls may wait in `execute`.
    let Admitted { reach, notes, writes_unseen } = admit(cx, tool, call).boxed().await?;
    let observation = match call.name.as_str() {
        "Bash" if writes_unseen => Some(cx.observe(&call.summary()).boxed().await),
        name if writes_unseen && name.starts_with("mcp__") => Some(cx.observe(name).boxed().await),
        _ => None,
    };
    let mut output = execute(tool, Job { call, cx, reach, parts: &[] }).await?;
    if let Some(observation) = observation {
        observation.end().boxed().await;
    }
    // A command may have put a denied file's content into another file, or into its log.
    if matches!(tool.name(), "Read" | "Grep") {
        output.text = cx.withhold(output.text).boxed().await;
    }
    conclude(cx, &[(tool, call)], notes, &mut output).boxed().await;
    Ok(output)
}

/// Takes through the gate a call that another tool makes, and does its `work`.
pub async fn pass_with<F: Future<Output = Result<Output, Fault>>>(
    cx: &Context,
    tool: &dyn Callable,
    call: &mut ToolCall,
    work: impl FnOnce(ToolCall) -> F,
) -> Result<Output, Fault> {
    let Cleared { notes, .. } = clear(cx, Subject { tool, part: None }, call).await?;
    let mut output = work(call.clone()).await?;
    conclude(cx, &[(tool, call)], notes, &mut output).await;
    Ok(output)
}

/// A failure is output like any other, which hooks get to see.
pub(super) async fn execute(tool: &dyn Callable, job: Job<'_>) -> Result<Output, Fault> {
    match tool.call(job).await {
        Err(Fault::Failed(why)) => {
            tracing::debug!(tool = tool.name(), why = one_line(&why, 300), "a call has failed");
            Ok(Output::error(why))
        }
        other => other,
    }
}

/// Runs the hooks that follow these calls, and adds what they said and changed to the output.
pub async fn conclude(
    cx: &Context,
    calls: &[(&dyn Callable, &ToolCall)],
    mut notes: Vec<String>,
    output: &mut Output,
) {
    let event =
        if output.is_error { HookEvent::PostToolUseFailure } else { HookEvent::PostToolUse };
    // All are noted before any hook runs, since one formatter may change every file.
    let mut written: Option<Vec<Written>> = None;
    for &(tool, call) in calls {
        let details = || {
            let all = || calls.iter().filter_map(|(_, call)| Written::by(call, cx)).collect();
            written.get_or_insert_with(all);
            outcome(cx, call, output)
        };
        let after = run_hooks(cx, event, tool, call, details).await;
        if let Some(text) = after.updated_output {
            output.text = text;
        }
        notes.extend(after.block.into_iter().chain(after.context));
    }
    output.text.extend(written.into_iter().flatten().filter_map(|file| file.catch_up(cx)));
    for note in notes {
        output.text.push_str(&format!("\n\nFrom a hook: {note}"));
    }
}

async fn run_hooks(
    cx: &Context,
    event: HookEvent,
    tool: &dyn Callable,
    call: &ToolCall,
    details: impl FnOnce() -> Value,
) -> Fired {
    hooks::around_call(cx, event, call, || tool.action(&call.input, cx).ok(), details).await
}

/// How a call ended, under the keys that hook scripts written for Claude Code read.
fn outcome(cx: &Context, call: &ToolCall, output: &Output) -> Value {
    let response = match (call.name.as_str(), call.input["file_path"].as_str()) {
        _ if output.is_error => return json!({"error": output.text}),
        ("Bash", _) => json!({"stdout": output.text, "stderr": "", "interrupted": false}),
        (_, Some(path)) => {
            let path = cx.absolute(path);
            json!({"content": output.text, "filePath": path.to_string_lossy(), "success": true})
        }
        _ => json!({"content": output.text}),
    };
    json!({"tool_response": response})
}

/// A call that is about to run.
pub struct Admitted {
    pub reach: Reach,
    /// What hooks said for the model.
    pub notes: Vec<String>,
    /// It could change files in ways that no tool records.
    writes_unseen: bool,
}

/// Decides whether and how a call may run, and records its start. Hooks may rewrite the call.
pub async fn admit(
    cx: &Context,
    tool: &dyn Callable,
    call: &mut ToolCall,
) -> Result<Admitted, Fault> {
    let Cleared { permit, action, notes } = clear(cx, Subject { tool, part: None }, call).await?;
    let changes = tool.order() == Order::Writes && !permit.harmless;
    let is_held_in = permit.reach != Reach::Free && cx.is_read_only();
    let writes_unseen = changes && !is_held_in && !matches!(action, Action::Edit(_));
    tracing::debug!(tool = call.name, call = call.summary(), reach = ?permit.reach, "a call runs");
    record_start(cx, call, writes_unseen);
    if tool.order() != Order::Delegates {
        flush(cx, changes).await?;
    }
    Ok(Admitted { reach: permit.reach, notes, writes_unseen })
}

pub fn record_start(cx: &Context, call: &ToolCall, writes_unseen: bool) {
    cx.emit(EventKind::CallStarted(CallStart {
        call_id: call.id.clone(),
        tool: call.name.clone(),
        summary: cx.services.secrets.mask(&call.summary()).into_owned(),
        writes_unseen,
    }));
}

pub(super) async fn flush(cx: &Context, to_disk: bool) -> Result<(), Fault> {
    Ok(cx.session.journal.flush(to_disk).await.map_err(|error| error.to_string())?)
}

/// What is judged: a call of this tool, which may stand for a part of another call.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub tool: &'a dyn Callable,
    pub part: Option<&'a Part>,
}

/// A call that may run.
pub(super) struct Cleared {
    permit: Permit,
    action: Action,
    /// What hooks said for the model.
    pub notes: Vec<String>,
}

/// Puts a call to the hooks, the rules and, if need be, the user.
pub(super) async fn clear(
    cx: &Context,
    subject: Subject<'_>,
    call: &mut ToolCall,
) -> Result<Cleared, Fault> {
    let tool = subject.tool;
    if !call.input.is_object() {
        let given = one_line(&call.input.to_string(), 200);
        return Err(format!(
            "The arguments are not a valid JSON object: {given}. Call {} again.",
            call.name
        )
        .into());
    }
    cx.check_for_withheld(tool.name(), &call.input)?;
    let mut before = run_hooks(cx, HookEvent::PreToolUse, tool, call, || json!({})).await;
    let (mut permit, action) = rule(cx, tool, call, &mut before)?;
    match before.permission.take() {
        Some(Permission::Allow) => permit.approval = permit.approval.filter(|it| it.firm),
        Some(Permission::Ask(why)) => {
            permit.approval = Some(Approval {
                reason: format!("a hook asks: {}", why.trim_end_matches('.')),
                firm: true,
            })
        }
        None => {}
    }
    if let Some(approval) = permit.approval.take() {
        let mut asked = run_hooks(cx, HookEvent::PermissionRequest, tool, call, || json!({})).await;
        let is_granted = asked.permission == Some(Permission::Allow) && !approval.firm;
        // A hook may rewrite the call, into one that only the user can approve.
        let (again, action) = rule(cx, tool, call, &mut asked)?;
        let needed =
            again.approval.filter(|again| again.firm).or((!is_granted).then_some(approval));
        if let Some(approval) = needed {
            ask_user(cx, subject, call, &action, approval).await?;
        }
        // The mode or the rules may have changed meanwhile.
        permit = rule(cx, tool, call, &mut asked)?.0;
    }
    Ok(Cleared { permit, action, notes: before.context })
}

fn rule(
    cx: &Context,
    tool: &dyn Callable,
    call: &mut ToolCall,
    hooks: &mut Fired,
) -> Result<(Permit, Action), Fault> {
    if let Some(why) = hooks.block.take().or_else(|| cx.run.halted.get().cloned()) {
        return Err(Fault::Refused(format!("a hook blocked it: {why}")));
    }
    if let Some(input) = hooks.updated_input.take() {
        call.input = input;
    }
    let action = tool.action(&call.input, cx)?;
    Ok((cx.rule_on(&call.name, &call.input, &action).map_err(Fault::Refused)?, action))
}
