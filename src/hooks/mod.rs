//! Running the user's hooks.

mod command;
mod env_file;
mod fire;
mod http;
mod judge;
mod output;
mod transcript;

use command::folder_of;
use fire::Moment;
pub use output::{Fired, Permission};
use serde_json::{Value, json};

use crate::config::{Handler, Hook, HookEvent};
use crate::permission::{self, Action, Call};
use crate::session::{Context, Services, Session};
use crate::shell::Exit;
use crate::types::message::ToolCall;

const LONGEST_OUTPUT: usize = 4 << 20;

/// Why a hook had no say. It follows the hook's name.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("could not start: {0}")]
    Start(#[from] std::io::Error),
    #[error("is not run: allowedHttpHookUrls does not have its address")]
    Forbidden,
    #[error("timed out")]
    TimedOut,
    #[error("exited with {0}: {1}")]
    Exited(i32, String),
    #[error("printed JSON that cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("got no answer: {0}")]
    NoAnswer(String),
}

impl From<tokio::time::error::Elapsed> for Failure {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::TimedOut
    }
}

/// The end of a command that printed this and succeeded.
fn printed(stdout: String) -> Exit {
    Exit { code: Some(0), stdout, stderr: String::new() }
}

/// The hooks for `event` on `subject`, from the settings and from an agent's own, each once.
fn matching<'a>(
    services: &'a Services,
    own: impl IntoIterator<Item = &'a Hook>,
    event: HookEvent,
    subject: Option<&str>,
) -> Vec<&'a Hook> {
    let config = &services.config;
    let shared = if config.hooks_disabled { &[] } else { &config.hooks[..] };
    let own = own.into_iter().filter(|_| !config.hooks_disabled);
    // In an agent's own file, `Stop` means its own end, whether or not it is a subagent.
    let own_event = |hook: &&Hook| {
        hook.event == event || (hook.event, event) == (HookEvent::Stop, HookEvent::SubagentStop)
    };
    let from_settings =
        config.managed_hooks.iter().chain(shared).filter(|hook| hook.event == event);
    let mut hooks: Vec<&Hook> = Vec::new();
    for hook in from_settings.chain(own.filter(own_event)) {
        let matches = hook.matcher.as_ref().zip(subject).is_none_or(|(matcher, subject)| {
            let is_match = |name| matcher.is_match(name).unwrap_or(true);
            let is_alias = |name| matcher.as_str().contains(name) && is_match(name);
            is_match(subject)
                // `Task` is what Claude Code once called it.
                || (subject == "Agent" && is_alias("Task"))
                // A patch reaches hooks as calls of these.
                || (matches!(subject, "Edit" | "Write") && is_alias("apply_patch"))
        });
        let same = |other: &&Hook| other.identity() == hook.identity();
        if matches && !hooks.iter().any(same) {
            hooks.push(hook);
        }
    }
    hooks
}

/// The same for a running agent, with those of the skills that it follows.
fn matching_for<'a>(
    cx: &'a Context,
    of_skills: &'a [Hook],
    event: HookEvent,
    subject: Option<&str>,
) -> Vec<&'a Hook> {
    let own = cx.definition.hooks.iter().chain(of_skills);
    let mut hooks = matching(&cx.services, own, event, subject);
    // A hook's own agent is guarded like any other, but must not set off hooks without end.
    if !hooks.is_empty() && cx.handle.start().is_hook {
        let is_of_life = matches!(event, HookEvent::SubagentStart | HookEvent::SubagentStop);
        hooks.retain(|hook| !is_of_life && !matches!(hook.handler, Handler::Judge { .. }));
    }
    hooks
}

/// Runs the hooks of a moment in an agent's life. `details` joins their input.
pub async fn at(cx: &Context, event: HookEvent, subject: Option<&str>, details: Value) -> Fired {
    let of_skills = cx.tool_state.lock().skill_hooks.clone();
    let hooks = matching_for(cx, &of_skills, event, subject);
    if hooks.is_empty() {
        return Fired::default();
    }
    let fired = fire_in_run(cx, event, &hooks, &[about(cx), details]).await;
    if event == HookEvent::SessionStart {
        load_env_files(&cx.session, &cx.definition.hooks).await;
    }
    fired
}

/// Runs the hooks of a moment in the conversation's life, when no agent is running.
pub async fn at_session(
    session: &Session,
    own: &[Hook],
    event: HookEvent,
    subject: Option<&str>,
    details: Value,
) -> Fired {
    let hooks = matching(&session.services, own, event, subject);
    let mut fired = Fired::default();
    if !hooks.is_empty() {
        let moment = Moment { session, cx: None, event };
        fired = moment.fire(&hooks, &[about_session(session), details]).await;
    }
    fired.warnings.drain(..).for_each(|warning| session.agents.main().warn(warning));
    if event == HookEvent::SessionStart {
        load_env_files(session, own).await;
    }
    fired
}

/// Also those of hooks that ran only at an earlier start of this conversation.
async fn load_env_files(session: &Session, own: &[Hook]) {
    let hooks = matching(&session.services, own, HookEvent::SessionStart, None);
    if let Err(error) = env_file::load(session, &hooks).await {
        session.agents.main().warn(format!("what a hook wrote to CLAUDE_ENV_FILE failed: {error}"));
    }
}

/// Runs the hooks of a moment in a tool call.
pub async fn around_call(
    cx: &Context,
    event: HookEvent,
    call: &ToolCall,
    action: impl FnOnce() -> Option<Action>,
    details: impl FnOnce() -> Value,
) -> Fired {
    let of_skills = cx.tool_state.lock().skill_hooks.clone();
    let mut hooks = matching_for(cx, &of_skills, event, Some(&call.name));
    if hooks.is_empty() {
        return Fired::default();
    }
    let mut input = call.input.clone();
    if let Some(action) = action() {
        let call =
            Call { tool: &call.name, input: &call.input, action: &action, scope: &cx.scope() };
        hooks.retain(|hook| passes_filter(&cx.services, hook, &call));
        if let Action::Delegate(name) = &action {
            input["subagent_type"] = name.as_str().into();
        }
    }
    if hooks.is_empty() {
        return Fired::default();
    }
    if let Some(path) = call.input["file_path"].as_str() {
        input["file_path"] = cx.absolute(path).to_string_lossy().into();
    }
    let of_call = json!({"tool_name": call.name, "tool_input": input, "tool_use_id": call.id});
    fire_in_run(cx, event, &hooks, &[about(cx), of_call, details()]).await
}

/// Runs the hooks of a moment in a call that another program's model made.
pub async fn around_outside_call(
    session: &Session,
    event: HookEvent,
    call: &Call<'_>,
    details: Value,
) -> Fired {
    let mut hooks = matching(&session.services, &[], event, Some(call.tool));
    hooks.retain(|hook| passes_filter(&session.services, hook, call));
    if hooks.is_empty() {
        return Fired::default();
    }
    let of_call = json!({"tool_name": call.tool, "tool_input": call.input});
    let moment = Moment { session, cx: None, event };
    moment.fire(&hooks, &[about_session(session), of_call, details]).await
}

/// Whether the call matches the hook's `if`. One that cannot be read must not switch a guard off.
fn passes_filter(services: &Services, hook: &Hook, call: &Call) -> bool {
    let Some(filter) = &hook.only_if else { return true };
    let Ok(rules) = services.places.restriction(filter, &folder_of(services, hook)) else {
        return true;
    };
    rules.iter().any(|rule| rule.mistyped_tool().is_some())
        || permission::catches(&rules, call).is_some()
}

fn about_session(session: &Session) -> Value {
    let cwd = session.services.places.cwd.to_string_lossy();
    json!({"cwd": cwd, "permission_mode": *session.mode.lock()})
}

fn about(cx: &Context) -> Value {
    let mut about = json!({"cwd": cx.cwd().to_string_lossy(), "permission_mode": cx.mode()});
    if !cx.is_main() {
        about["agent_id"] = cx.handle.id.as_str().into();
        about["agent_type"] = cx.definition.name.as_str().into();
        about["agent_transcript_path"] =
            transcript::path(&cx.session, &cx.handle.id).to_string_lossy().into();
    }
    about
}

async fn fire_in_run(cx: &Context, event: HookEvent, hooks: &[&Hook], parts: &[Value]) -> Fired {
    let mut fired = Moment { session: &cx.session, cx: Some(cx), event }.fire(hooks, parts).await;
    fired.warnings.drain(..).for_each(|warning| cx.handle.warn(warning));
    if let Some(why) = &fired.halt {
        cx.run.halted.get_or_init(|| why.clone());
    }
    fired
}
