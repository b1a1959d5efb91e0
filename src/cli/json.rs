//! `--output-format json` and `stream-json`, in Claude Code's shapes.

use std::time::Duration;

use deputize::console::timestamp;
use deputize::event::{Event, EventKind, MAIN};
use deputize::message::{Message, Usage};
use deputize::receipt::{Receipt, Status};
use deputize::tree::{Phase, Tree, WaitNews};
use deputize::{Conversation, Outcome};
use serde::Serialize;
use serde_json::{Value, json};

/// The object that ends a run.
pub fn result(conversation: &str, outcome: &Outcome, took: Duration, succeeded: bool) -> String {
    /// Thousands of receipts are written as they are, since a `Value` of one is much larger.
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        object: Value,
        agents: Vec<&'a Receipt>,
    }
    let main = &outcome.main;
    let subtype = match main.status {
        _ if succeeded => "success",
        Status::TurnLimit => "error_max_turns",
        Status::Budget => "error_max_budget_usd",
        _ => "error_during_execution",
    };
    let result = match &main.error {
        Some(error) if main.report.is_empty() || outcome.paused.is_some() => error,
        _ => &main.report,
    };
    let mut object = json!({
        "type": "result",
        "subtype": subtype,
        "is_error": !succeeded,
        "result": result,
        "session_id": conversation,
        "agent_id": MAIN,
        "num_turns": outcome.receipts().map(|receipt| receipt.turns).sum::<u32>(),
        "duration_ms": took.as_millis() as u64,
        "usage": outcome.usage(),
        "total_cost_usd": outcome.cost_usd(),
        "permission_denials": outcome.receipts().flat_map(|receipt| &receipt.denials).collect::<Vec<_>>(),
        "structured_output": main.structured_output,
        "paused": outcome.paused.as_ref().map(|pause| &pause.reason),
        "resume_at": outcome.paused.as_ref().and_then(|pause| pause.resume_at).map(timestamp),
    });
    if let Some(choice) = &main.best_of {
        object["best_of"] = json!(choice);
    }
    let whole = Whole { object, agents: outcome.receipts().collect() };
    serde_json::to_string(&whole).expect("receipts are stored as JSON")
}

/// The same object, for a run that never began.
pub fn failure(conversation: Option<&str>, error: &str) -> Value {
    json!({
        "type": "result",
        "subtype": "error_during_execution",
        "is_error": true,
        "result": error.trim_end(),
        "session_id": conversation,
        "agent_id": MAIN,
        "num_turns": 0,
        "duration_ms": 0,
        "usage": Usage::default(),
        "total_cost_usd": 0.0,
        "permission_denials": [],
        "structured_output": null,
        "agents": [],
        "paused": null,
        "resume_at": null,
    })
}

/// The line of `stream-json` for an event that `tree` has taken, if it has one.
pub fn line(
    conversation: &Conversation,
    tree: &Tree,
    event: &Event,
    news: Option<WaitNews>,
) -> Option<Value> {
    let Event { agent: id, kind, .. } = event;
    let agent = tree.get(id)?;
    let start = &agent.start;
    let mut line = match kind {
        _ if let Some(news) = news => wait_line(news)?,
        EventKind::Started(_) if id == MAIN => json!({
            "type": "system", "subtype": "init", "model": start.model,
            "cwd": conversation.folder().to_string_lossy(), "permissionMode": conversation.mode(),
        }),
        EventKind::Started(_) => json!({
            "type": "system", "subtype": "agent_started", "parent": start.parent, "name": start.name,
            "description": start.description, "trigger": start.trigger, "reason": start.reason, "model": start.model,
            "is_workflow": start.is_workflow(), "phase": start.phase,
        }),
        EventKind::Phase(title) => {
            json!({"type": "system", "subtype": "workflow_phase", "title": title})
        }
        EventKind::Logged(text) => {
            json!({"type": "system", "subtype": "workflow_log", "text": text})
        }
        EventKind::Finished(receipt) if id != MAIN => json!({
            "type": "system", "subtype": "agent_finished", "name": receipt.name, "status": receipt.status, "receipt": receipt,
            "phase": tree.phase(agent).map(phase_so_far),
        }),
        EventKind::Message(message) if agent.is_live() && !start.is_workflow() => {
            message_line(message, &agent.receipt.model, agent.context)?
        }
        _ => return None,
    };
    line["parent_tool_use_id"] = json!(start.call_id);
    line["session_id"] = conversation.id().into();
    line["agent_id"] = id.as_str().into();
    Some(line)
}

fn phase_so_far(phase: &Phase) -> Value {
    json!({
        "title": phase.title, "live": phase.live, "completed": phase.completed,
        "incomplete": phase.incomplete, "usage": phase.spent.usage, "cost_usd": phase.spent.cost_usd,
    })
}

fn wait_line(news: WaitNews) -> Option<Value> {
    match news {
        WaitNews::Began(wait) => Some(json!({
            "type": "system", "subtype": "waiting", "provider": wait.provider, "reason": wait.reason,
            "until": wait.until.map(timestamp),
        })),
        WaitNews::Over(provider) => {
            Some(json!({"type": "system", "subtype": "waiting_over", "provider": provider}))
        }
        _ => None,
    }
}

fn message_line(message: &Message, model: &str, usage: Usage) -> Option<Value> {
    let text = |text: &str| json!({"type": "text", "text": text});
    let user =
        |block: Value| json!({"type": "user", "message": {"role": "user", "content": [block]}});
    Some(match message {
        Message::User(prompt) => user(text(&prompt.text)),
        Message::Result(result) => user(
            json!({"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error}),
        ),
        Message::Assistant(answer) => {
            let calls = answer.calls.iter().map(|call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}));
            let content: Vec<Value> = (!answer.text.is_empty())
                .then(|| text(&answer.text))
                .into_iter()
                .chain(calls)
                .collect();
            json!({
                "type": "assistant",
                "message": {"type": "message", "role": "assistant", "model": model, "content": content, "usage": usage},
            })
        }
        _ => return None,
    })
}
