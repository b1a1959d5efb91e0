//! Running hooks, and reading what they decide.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::shell::{self, Exit};
use super::user_program::{Hold, Program};
use super::{Callable, Commons, Context};
use crate::config::{Hook, HookEvent};
use crate::journal::Recorder;
use crate::permission::{self, Action, Call};
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{EventKind, MAIN};
use crate::types::message::ToolCall;
use crate::util::process::{self, Group};
use crate::util::text::one_line;

const LONGEST_TEXT: usize = 10_000;

/// What the hooks of one moment said, taken together.
#[derive(Default)]
pub struct Fired {
    /// Why the thing must not happen.
    pub block: Option<String>,
    pub permission: Option<Permission>,
    pub updated_input: Option<Value>,
    pub updated_output: Option<String>,
    /// Notes for the model.
    pub context: Vec<String>,
    /// Why the whole run must stop.
    pub halt: Option<String>,
    /// For the user, unless an agent's receipt has taken them.
    pub warnings: Vec<String>,
}

/// Of several hooks' opinions, the later here wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Allow,
    /// With the hook's reason.
    Ask(String),
}

/// The hooks for `event` on `subject`, from the settings and from an agent's own, each once.
fn matching<'a>(
    commons: &'a Commons,
    own: &'a [Hook],
    event: HookEvent,
    subject: Option<&str>,
) -> Vec<&'a Hook> {
    // In an agent's own file, `Stop` means its own end, whether or not it is a subagent.
    let own_event = |hook: &&Hook| {
        hook.event == event || (hook.event, event) == (HookEvent::Stop, HookEvent::SubagentStop)
    };
    let from_settings = commons.config.hooks.iter().filter(|hook| hook.event == event);
    let mut hooks: Vec<&Hook> = Vec::new();
    for hook in
        from_settings.chain(own.iter().filter(own_event)).filter(|_| !commons.config.hooks_disabled)
    {
        let matches = hook.matcher.as_ref().zip(subject).is_none_or(|(matcher, subject)| {
            let is_match = |name| matcher.is_match(name).unwrap_or(true);
            // `Task` is what Claude Code once called it.
            is_match(subject)
                || (subject == "Agent" && matcher.as_str().contains("Task") && is_match("Task"))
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
    let hooks = matching(&cx.commons, &cx.definition.hooks, event, subject);
    if hooks.is_empty() {
        return Fired::default();
    }
    fire_in_run(cx, event, &hooks, &[about(cx), details]).await
}

/// Runs the hooks of a moment in the conversation's life, when no agent is running.
pub async fn at_session(
    commons: &Arc<Commons>,
    main: &Recorder,
    own: &[Hook],
    event: HookEvent,
    subject: Option<&str>,
    details: Value,
) -> Fired {
    let hooks = matching(commons, own, event, subject);
    if hooks.is_empty() {
        return Fired::default();
    }
    let mut fired = fire(commons, None, event, &hooks, &[about_session(commons), details]).await;
    fired.warnings.drain(..).for_each(|warning| main.warn(warning));
    fired
}

/// Runs the hooks of a moment in a tool call.
pub async fn around_call(
    cx: &Context,
    event: HookEvent,
    tool: &dyn Callable,
    call: &ToolCall,
    details: impl FnOnce() -> Value,
) -> Fired {
    let mut hooks = matching(&cx.commons, &cx.definition.hooks, event, Some(&call.name));
    if hooks.is_empty() {
        return Fired::default();
    }
    let mut input = call.input.clone();
    if let Ok(action) = tool.action(&call.input, cx) {
        let call =
            Call { tool: &call.name, input: &call.input, action: &action, scope: &cx.scope() };
        hooks.retain(|hook| passes_filter(&cx.commons, hook, &call));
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
    commons: &Arc<Commons>,
    event: HookEvent,
    call: &Call<'_>,
    details: Value,
) -> Fired {
    let mut hooks = matching(commons, &[], event, Some(call.tool));
    hooks.retain(|hook| passes_filter(commons, hook, call));
    if hooks.is_empty() {
        return Fired::default();
    }
    let of_call = json!({"tool_name": call.tool, "tool_input": call.input});
    fire(commons, None, event, &hooks, &[about_session(commons), of_call, details]).await
}

/// Whether the call matches the hook's `if`. One that cannot be read must not switch a guard off.
fn passes_filter(commons: &Commons, hook: &Hook, call: &Call) -> bool {
    let Some(filter) = &hook.only_if else { return true };
    let Ok(rules) = commons.places.restriction(filter, &folder_of(commons, hook)) else {
        return true;
    };
    rules.iter().any(|rule| rule.mistyped_tool().is_some())
        || permission::catches(&rules, call).is_some()
}

fn folder_of(commons: &Commons, hook: &Hook) -> PathBuf {
    commons.places.root.join(&hook.folder).components().collect()
}

fn about_session(commons: &Commons) -> Value {
    json!({"cwd": commons.places.cwd.to_string_lossy(), "permission_mode": *commons.mode.lock()})
}

fn about(cx: &Context) -> Value {
    let mut about = json!({"cwd": cx.cwd().to_string_lossy(), "permission_mode": cx.mode()});
    if !cx.is_main() {
        about["agent_id"] = cx.recorder.id.as_str().into();
        about["agent_type"] = cx.definition.name.as_str().into();
        about["agent_transcript_path"] =
            transcript_path(&cx.commons, &cx.recorder.id).to_string_lossy().into();
    }
    about
}

fn transcript_path(commons: &Commons, agent: &str) -> PathBuf {
    commons.folder().join(format!("{agent}.jsonl"))
}

/// Hooks expect the history in a file: one message a line.
async fn write_transcript(commons: &Commons, agent: &str) -> Result<(), Error> {
    let lines = commons.journal.replay(
        Selection::Agent(agent.to_owned()),
        String::new(),
        |lines, event| {
            if let EventKind::Message(message) = event.kind {
                lines.push_str(&format!("{}\n", json!(message)));
            }
        },
    );
    crate::config::write_private(&transcript_path(commons, agent), &lines.await?)
}

async fn fire_in_run(cx: &Context, event: HookEvent, hooks: &[&Hook], parts: &[Value]) -> Fired {
    let mut fired = fire(&cx.commons, Some(cx), event, hooks, parts).await;
    fired.warnings.drain(..).for_each(|warning| cx.recorder.warn(warning));
    if let Some(why) = &fired.halt {
        cx.halted.get_or_init(|| why.clone());
    }
    fired
}

async fn fire(
    commons: &Arc<Commons>,
    cx: Option<&Context>,
    event: HookEvent,
    hooks: &[&Hook],
    parts: &[Value],
) -> Fired {
    let agent = cx.map_or(MAIN, |cx| &cx.recorder.id);
    let mut fired = Fired::default();
    if let Err(error) = write_transcript(commons, agent).await {
        fired.warnings.push(format!("hooks get no transcript: {error}"));
    }
    let mut input = json!({
        "session_id": commons.journal.conversation,
        "transcript_path": transcript_path(commons, MAIN).to_string_lossy(),
        "hook_event_name": format!("{event:?}"),
    });
    for (key, value) in parts.iter().filter_map(Value::as_object).flatten() {
        input[key] = value.clone();
    }
    let input = commons.secrets.mask(&input.to_string()).into_owned();
    let (detached, awaited): (Vec<&Hook>, Vec<&Hook>) =
        hooks.iter().partition(|hook| hook.detached);
    for hook in detached {
        tokio::spawn(execute(command(commons, cx, event, hook), hook.timeout, input.clone()));
    }
    let start =
        |hook: &&Hook| execute(command(commons, cx, event, hook), hook.timeout, input.clone());
    let exits = futures::future::join_all(awaited.iter().map(start)).await;
    for (hook, exit) in awaited.iter().zip(exits) {
        let failed =
            |why: &str| format!("the {event:?} hook `{}` {why}", one_line(&hook.command, 80));
        match exit {
            Err(error) => fired.warnings.push(failed(&format!("could not start: {error}"))),
            Ok(Exit { code: None, .. }) => fired.warnings.push(failed("timed out")),
            Ok(mut exit @ Exit { code: Some(code), .. }) => {
                exit.stderr = commons.secrets.mask(&exit.stderr).into_owned();
                if code == 2 && event.can_block() {
                    fired.object(Some(&*exit.stderr));
                } else if code != 0 {
                    let said = one_line(&exit.stderr, 200);
                    fired.warnings.push(failed(&format!("exited with {code}: {said}")));
                }
                if let Err(error) = fired.read(event, &exit, commons) {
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
    commons: &Commons,
    cx: Option<&Context>,
    event: HookEvent,
    hook: &Hook,
) -> io::Result<Command> {
    let folder = folder_of(commons, hook);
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
    let mut command = process::command(&words[0], &commons.secrets)?;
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

impl Fired {
    /// Adds one hook's objection to those of the others.
    fn object(&mut self, why: Option<&str>) {
        let why = reason(why);
        self.block =
            Some(self.block.take().map_or(why.clone(), |others| format!("{others}\n{why}")));
    }

    fn read(&mut self, event: HookEvent, exit: &Exit, commons: &Commons) -> serde_json::Result<()> {
        let masked = commons.secrets.mask(&exit.stdout);
        let said = masked.trim();
        if !said.starts_with('{') {
            let is_heard = matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit);
            if is_heard && exit.code == Some(0) && !said.is_empty() {
                self.context.push(capped(said));
            }
            return Ok(());
        }
        let output: Value = serde_json::from_str(said)?;
        let specific = &output["hookSpecificOutput"];
        let request = &specific["decision"];
        if output["continue"] == false {
            self.halt = Some(reason(output["stopReason"].as_str()));
        }
        if let Some(message) = output["systemMessage"].as_str() {
            self.warnings.push(capped(message));
        }
        let opinions = [
            (&output["decision"], &output["reason"]),
            (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
            (&request["behavior"], &request["message"]),
        ];
        for (opinion, why) in opinions {
            match opinion.as_str().map(str::to_lowercase).as_deref() {
                Some("block" | "deny") => self.object(why.as_str()),
                Some("ask" | "defer") => {
                    self.permission = Some(Permission::Ask(reason(why.as_str())))
                }
                Some("approve" | "allow") => {
                    self.permission = self.permission.take().max(Some(Permission::Allow))
                }
                None | Some("" | "continue") => {}
                Some(other) => {
                    self.permission = Some(Permission::Ask(format!(
                        "its decision `{other}` is not allow, ask or deny"
                    )))
                }
            }
        }
        if request["interrupt"] == true {
            self.halt = Some(reason(request["message"].as_str()));
        }
        // A hook may hand a secret to a call.
        let unmasked = &serde_json::from_str::<Value>(&exit.stdout)?["hookSpecificOutput"];
        let input = [&unmasked["updatedInput"], &unmasked["decision"]["updatedInput"]]
            .into_iter()
            .find(|it| it.is_object());
        self.updated_input = input.cloned().or(self.updated_input.take());
        match &specific["updatedToolOutput"] {
            Value::Null => {}
            new => {
                self.updated_output =
                    Some(new.as_str().map_or_else(|| new.to_string(), str::to_owned))
            }
        }
        self.context.extend(specific["additionalContext"].as_str().map(capped));
        Ok(())
    }
}

fn capped(text: &str) -> String {
    text.trim().chars().take(LONGEST_TEXT).collect()
}

fn reason(given: Option<&str>) -> String {
    capped(given.filter(|text| !text.trim().is_empty()).unwrap_or("no reason given"))
}
