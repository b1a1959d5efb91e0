//! A shell command that a program runs on an agent's behalf.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::worktrees::{self, owner_of};
use crate::policy::gate::{self, Admitted};
use crate::session::{Context, Slot, ToolState};
use crate::shell::{self, Ran};
use crate::tool::{Bash, Fault, Output};
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};
use crate::types::message::{Message, ToolCall, ToolResult};
use crate::util::path::rebase;
use crate::util::text::clip;
use crate::worktree::{Access, Ending, Worktree};

/// Runs `command` as a Bash call of the agent `cx` is run: hooks, rules, approval and confinement
/// all hold, and it goes on that agent's receipt. It may take an hour, and its `cd` does not last.
///
/// With `host`, an agent's id, it runs in the worktree where that agent has worked, once nobody
/// else is in there, and what it changes is committed onto that branch.
///
/// A command that fails is a result. An error means that it was refused or could not start.
pub async fn run_command(
    cx: &Arc<Context>,
    command: &str,
    host: Option<&str>,
) -> Result<Ran, Error> {
    let Some(host) = host else { return run_judged(cx, command).await };
    let all = &cx.services.worktrees;
    let owner = owner_of(&cx.session, host)?;
    owner.ended().await;
    let _alone = all.enter(&owner.full_id(), Access::Sole).await;
    let worktree = worktrees::revisit(&cx.session, &owner).await?;
    let ran = run_judged(&moved_into(cx, worktree.clone()), command).await;
    let ending = Ending { written: &[], furnished: true };
    all.finish(&worktree, "What a command changed", ending).await?;
    ran
}

async fn run_judged(cx: &Arc<Context>, command: &str) -> Result<Ran, Error> {
    let mut call = ToolCall::new("Bash", json!({"command": command}));
    let admitted = if cx.has_tool(&call.name) {
        gate::admit(cx, &Bash, &mut call).await
    } else {
        Err(Fault::Refused("this agent has no tool `Bash`".into()))
    };
    let Admitted { reach, notes, .. } =
        admitted.map_err(|fault| Error::failed(gate::record(cx, &call, fault)))?;
    // A hook may have rewritten it.
    let command = call.input["command"].as_str().unwrap_or(command);
    let observation = cx.observe(command).await;
    let ran = shell::run_for_script(cx, command, reach).await;
    observation.end().await;
    let ran = ran.map_err(Error::failed)?;
    // What hooks add is for people, and would spoil the output for a script that reads it.
    let mut output = Output { is_error: ran.exit_code != 0, ..ran.text.into() };
    gate::conclude(cx, &[(&Bash, &call)], notes, &mut output).await;
    let text = cx.services.secrets.mask(&output.text).into_owned();
    show_result(cx, &call, &clip(&text, 4000), output.is_error);
    // A hook that replaces the output may do so to hide something.
    let output = if text.starts_with(ran.output.trim_end()) { ran.output } else { text.clone() };
    Ok(Ran { text, output, ..ran })
}

/// Tells the views how a call ended that no model has made.
pub fn show_result(cx: &Context, call: &ToolCall, text: &str, is_error: bool) {
    let result = ToolResult::new(&call.id, text, is_error);
    let kind = EventKind::Message(Message::Result(result).into());
    cx.session.journal.show(&Event { agent: cx.handle.id.clone(), kind });
}

/// The same agent, with `worktree` for its files.
fn moved_into(cx: &Context, worktree: Worktree) -> Arc<Context> {
    let folder = rebase(&cx.folder, &cx.bounds.checkout, &worktree.path).filter(|it| it.is_dir());
    let folder = folder.unwrap_or(worktree.path.clone());
    let own = cx.tool_state.lock();
    let tool_state = ToolState {
        cwd: folder.clone(),
        granted: own.granted.clone(),
        withdrawn: own.withdrawn.clone(),
        skill_hooks: own.skill_hooks.clone(),
        ..ToolState::default()
    };
    Arc::new(Context {
        services: cx.services.clone(),
        session: cx.session.clone(),
        run: cx.run.clone(),
        handle: cx.handle.clone(),
        definition: cx.definition.clone(),
        role: cx.role.clone(),
        bounds: cx.bounds.clone().in_worktree(worktree),
        tool_state: Mutex::new(tool_state),
        folder,
        planned_model: cx.planned_model.clone(),
        budget: cx.budget.clone(),
        time_limit: cx.time_limit.clone(),
        stop: cx.stop.clone(),
        depth: cx.depth,
        started: cx.started.clone(),
        most_agents: cx.most_agents,
        slot: Slot::default(),
        fallback: Mutex::default(),
        skill_model: cx.skill_model.clone(),
        interruption: Notify::new(),
        ended: cx.ended.clone(),
        sandboxes: Default::default(),
    })
}
