//! Running the user's hooks.

mod output;
mod transcript;

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

pub use output::{Fired, Permission};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::config::{Hook, HookEvent};
use crate::permission::{self, Action, Call};
use crate::session::user_program::{Hold, Program};
use crate::session::{Context, Services, Session};
use crate::shell::{self, Exit};
use crate::types::event::MAIN;
use crate::types::message::ToolCall;
use crate::util::process::{self, Group};
use crate::util::text::one_line;

/// The hooks for `event` on `subject`, from the settings and from an agent's own, each once.
fn matching<'a>(
    services: &'a Services,
    own: &'a [Hook],
    event: HookEvent,
    subject: Option<&str>,
) -> Vec<&'a Hook> {
    let config = &services.config;
    let (shared, own) =
        if config.hooks_disabled { (&[][..], &[][..]) } else { (&*config.hooks, own) };
    // In an agent's own file, `Stop` means its own end, whether or not it is a subagent.
    let own_event = |hook: &&Hook| {
        hook.event == event || (hook.event, event) == (HookEvent::Stop, HookEvent::SubagentStop)
    };
    let from_settings =
        config.managed_hooks.iter().chain(shared).filter(|hook| hook.event == event);
    let mut hooks: Vec<&Hook> = Vec::new();
    for hook in from_settings.chain(own.iter().filter(own_event)) {
        let matches = hook.matcher.as_ref().zip(subject).is_none_or(|(matcher, subject)| {
            let is_match = |name| matcher.is_match(name).unwrap_or(true);
            let is_alias = |name| matcher.as_str().contains(name) && is_match(name);
            is_match(subject)
                // `Task` is what Claude Code once called it.
                || (subject == "Agent" && is_alias("Task"))
                // A patch reaches hooks as calls of these.
                || (matches!(subject, "Edit" | "Write") && is_alias("apply_patch"))
        });
        let same = |other: &&Hook| {
            (&other.command, &other.args, &other.only_if, &other.folder)
                == (&hook.command, &hook.args, &hook.only_if, &hook.folder)
        };
        if matches && !hooks.iter().any(same) {
            hooks.push(hook);
        }
    }
    hooks
}

/// Runs the hooks of a moment in an agent's life. `details` joins their input.
pub async fn at(cx: &Context, event: HookEvent, subject: Option<&str>, details: Value) -> Fired {
    let hooks = matching(&cx.services, &cx.definition.hooks, event, subject);
    if hooks.is_empty() {
        return Fired::default();
    }
    fire_in_run(cx, event, &hooks, &[about(cx), details]).await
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
    if hooks.is_empty() {
        return Fired::default();
    }
    let mut fired = fire(session, None, event, &hooks, &[about_session(session), details]).await;
    fired.warnings.drain(..).for_each(|warning| session.agents.main().warn(warning));
    fired
}

/// Runs the hooks of a moment in a tool call.
pub async fn around_call(
    cx: &Context,
    event: HookEvent,
    call: &ToolCall,
    action: impl FnOnce() -> Option<Action>,
    details: impl FnOnce() -> Value,
) -> Fired {
    let mut hooks = matching(&cx.services, &cx.definition.hooks, event, Some(&call.name));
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
    fire(session, None, event, &hooks, &[about_session(session), of_call, details]).await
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

fn folder_of(services: &Services, hook: &Hook) -> PathBuf {
    services.places.root.join(&hook.folder).components().collect()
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
    let mut fired = fire(&cx.session, Some(cx), event, hooks, parts).await;
    fired.warnings.drain(..).for_each(|warning| cx.handle.warn(warning));
    if let Some(why) = &fired.halt {
        cx.run.halted.get_or_init(|| why.clone());
    }
    fired
}

async fn fire(
    session: &Session,
    cx: Option<&Context>,
    event: HookEvent,
    hooks: &[&Hook],
    parts: &[Value],
) -> Fired {
    let services = &*session.services;
    let mut fired = Fired::default();
    let subagent = cx.filter(|cx| !cx.is_main()).map(|cx| cx.handle.clone());
    for agent in [session.agents.main()].into_iter().chain(subagent) {
        if let Err(error) = transcript::update(session, &agent).await {
            fired.warnings.push(format!("hooks get no transcript: {error}"));
        }
    }
    let mut input = json!({
        "session_id": session.journal.conversation,
        "transcript_path": transcript::path(session, MAIN).to_string_lossy(),
        "hook_event_name": format!("{event:?}"),
    });
    for (key, value) in parts.iter().filter_map(Value::as_object).flatten() {
        input[key] = value.clone();
    }
    let input = services.secrets.mask(&input.to_string()).into_owned();
    let (detached, awaited): (Vec<&Hook>, Vec<&Hook>) =
        hooks.iter().partition(|hook| hook.detached);
    for hook in detached {
        tokio::spawn(execute(command(services, cx, event, hook), hook.timeout, input.clone()));
    }
    let start =
        |hook: &&Hook| execute(command(services, cx, event, hook), hook.timeout, input.clone());
    let exits = futures::future::join_all(awaited.iter().map(start)).await;
    for (hook, exit) in awaited.iter().zip(exits) {
        let code = exit.as_ref().ok().and_then(|exit| exit.code);
        tracing::debug!(?event, command = hook.command, ?code, "a hook has run");
        let failed =
            |why: &str| format!("the {event:?} hook `{}` {why}", one_line(&hook.command, 80));
        match exit {
            Err(error) => fired.warnings.push(failed(&format!("could not start: {error}"))),
            Ok(Exit { code: None, .. }) => fired.warnings.push(failed("timed out")),
            Ok(mut exit @ Exit { code: Some(code), .. }) => {
                exit.stderr = services.secrets.mask(&exit.stderr).into_owned();
                if code == 2 && event.can_block() {
                    fired.object(Some(&*exit.stderr));
                } else if code != 0 {
                    let said = one_line(&exit.stderr, 200);
                    fired.warnings.push(failed(&format!("exited with {code}: {said}")));
                }
                if let Err(error) = fired.read(event, &exit, services) {
                    fired
                        .warnings
                        .push(failed(&format!("printed JSON that cannot be read: {error}")));
                }
            }
        }
    }
    fired
}

/// A hook that acts on an agent's work runs where that is. One that guards a call runs in the
/// user's checkout, out of the agent's reach.
fn command(
    services: &Services,
    cx: Option<&Context>,
    event: HookEvent,
    hook: &Hook,
) -> io::Result<Command> {
    let folder = folder_of(services, hook);
    let root = folder.to_string_lossy();
    let expand = |text: &String| text.replace("${CLAUDE_PROJECT_DIR}", &root);
    let words: Vec<String> = match &hook.args {
        Some(args) => [&hook.command].into_iter().chain(args).map(expand).collect(),
        None => vec!["/bin/sh".into(), "-c".into(), hook.command.clone()],
    };
    let variables = vec![("CLAUDE_PROJECT_DIR".to_owned(), root.to_string())];
    let acts = matches!(
        event,
        HookEvent::PostToolUse
            | HookEvent::PostToolUseFailure
            | HookEvent::Stop
            | HookEvent::SubagentStop
    );
    if let Some(cx) = cx
        && let Some(worktree) = &cx.bounds.worktree
        && acts
    {
        let program = Program { words, is_script: hook.args.is_none(), variables, folder: &folder };
        return program.on(worktree, cx, Hold::Hook);
    }
    let mut command = process::command(&words[0], &services.secrets)?;
    command.args(&words[1..]).current_dir(&folder).envs(variables);
    Ok(command)
}

async fn execute(command: io::Result<Command>, limit: Duration, input: String) -> io::Result<Exit> {
    let group =
        Group::spawn(command?.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut group = group?;
    let stdin = group.child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A hook need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        exit = shell::wait(group, limit, 4 << 20) => exit,
        never = feed => never,
    }
}
