//! Putting a skill to use: in the agent that asks for it, or as a subagent.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::agent_tools::{DEFAULT_TYPE, delegate_skill};
use super::plan::{Plan, check_price};
use super::spawn::spawn;
use crate::acceptance::Acceptance;
use crate::agent::{Halt, History};
use crate::definition::{Piece, Skill, Skills};
use crate::permission::Action;
use crate::session::{Chosen, Context};
use crate::shell;
use crate::tool::{Builtin, Fault, Job, Order, Output};
use crate::types::event::{Activity, EventKind, Start};
use crate::types::message::{Message, ToolCall};
use crate::types::receipt::{CommandRun, ModelSource};

pub struct UseSkill;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    skill: String,
    args: Option<String>,
}

impl Builtin for UseSkill {
    type Input = Input;
    const NAME: &str = "Skill";
    const DESCRIPTION: &str = "Load a listed skill's instructions, then follow them.";
    const ORDER: Order = Order::Writes;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        // One of its names must not get round a rule about another.
        let written = input.skill.trim_start_matches('/');
        let Some(skill) = cx.run.skills.get(written) else { return Ok(Action::Harmless) };
        let asks = |name: &str| {
            let permit = cx.rule_on(Self::NAME, &json!({"skill": name}), &Action::Harmless);
            permit.map(|permit| permit.approval.is_some()).map_err(Fault::Refused)
        };
        let names = [&skill.name].into_iter().chain(&skill.alias);
        for name in names.filter(|name| !name.eq_ignore_ascii_case(written)) {
            if asks(name)? && !asks(written)? {
                return Err(format!("Call that skill by its full name, `{name}`.").into());
            }
        }
        Ok(Action::Harmless)
    }

    fn delegates(&self, input: &Value, cx: &Context) -> bool {
        let skill = input["skill"].as_str().and_then(|name| cx.run.skills.get(name));
        skill.is_some_and(|skill| skill.fork.is_some())
    }

    async fn run(&self, input: Input, Job { cx, call, .. }: Job<'_>) -> Result<Output, Fault> {
        let skills = &cx.run.skills;
        let Some(skill) = skills.get(&input.skill).filter(|skill| skill.model_invocable) else {
            let name = &input.skill;
            return Err(
                format!("There is no skill `{name}`. These exist:\n{}", skills.like(name)).into()
            );
        };
        let arguments = input.args.unwrap_or_default();
        let Some(fork) = &skill.fork else {
            move_to_model(cx, skill);
            return Ok(skill_text(cx, skill, &arguments).await.into());
        };
        let mut input = json!({
            "description": format!("/{}", skill.name),
            "prompt": expand(cx, skill, &arguments).await,
            "subagent_type": fork.agent.as_deref().unwrap_or(DEFAULT_TYPE),
            "run_in_background": fork.background.unwrap_or(cx.session.questions.is_some()),
        });
        if let Some(model) = &skill.model {
            input["model"] = model.as_str().into();
        }
        let call = ToolCall { id: call.id.clone(), ..ToolCall::new("Agent", input) };
        delegate_skill(cx, call, &skill.name).await
    }
}

/// The skill that a prompt of the form `/name arguments` calls, and its arguments.
pub fn typed<'a>(skills: &'a Skills, prompt: &'a str) -> Option<(&'a Skill, &'a str)> {
    let command = prompt.trim().strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    Some((skills.get(name).filter(|skill| skill.user_invocable)?, arguments))
}

/// A prompt of the form `/name arguments` brings that skill's text with it, or its report.
pub async fn use_typed(cx: &Arc<Context>) -> Result<(), Halt> {
    let Some((skill, arguments)) = typed(&cx.run.skills, &cx.run.typed) else { return Ok(()) };
    let Some(fork) = &skill.fork else {
        move_to_model(cx, skill);
        cx.handle.tell(skill_text(cx, skill, arguments).await);
        return Ok(());
    };
    // A run that takes up an earlier one has the subagent already.
    if cx.run.first != cx.run.number {
        return Ok(());
    }
    let start = Start {
        name: fork.agent.as_deref().unwrap_or(DEFAULT_TYPE).to_owned(),
        description: format!("/{}", skill.name),
        reason: format!("the user called /{}", skill.name),
        background: true,
        asked_model: skill.model.clone(),
        skill: Some(skill.name.clone()),
        ..Start::default()
    };
    let brief = cx.run.brief(&expand(cx, skill, arguments).await);
    let plan = Plan::for_task(&cx.run, Some(cx), start, brief, Acceptance::default()).await;
    let failed = |why| Halt::failed(format!("/{} did not start: {why}", skill.name));
    let child = plan.and_then(spawn).map_err(failed)?;
    cx.handle.tell("That skill has run as a subagent. Pass its report on.".to_owned());
    cx.handle.activity(Activity::Waiting);
    cx.handle.reported(&child.id).await;
    Ok(())
}

/// A skill's text for this agent, which gets the approvals that go with it.
pub async fn skill_text(cx: &Arc<Context>, skill: &Skill, arguments: &str) -> String {
    grant(cx, skill);
    expand(cx, skill, arguments).await
}

/// Gives the agent that follows a skill its approvals, settings and warnings.
pub fn grant(cx: &Context, skill: &Skill) {
    skill.warnings.iter().for_each(|warning| cx.handle.warn(warning.clone()));
    let granted = skill.allowed_tools.iter().filter_map(|rule| cx.services.rule(rule).ok());
    cx.tool_state.lock().granted.extend(granted);
    if skill.effort.is_some() {
        cx.tool_state.lock().skill_effort = skill.effort;
    }
    restrict(cx, skill);
}

/// Holds the agent to a skill's hooks and to its `disallowed-tools`.
fn restrict(cx: &Context, skill: &Skill) {
    let places = &cx.services.places;
    for written in &skill.disallowed_tools {
        // A rule that cannot be read covers its whole tool.
        let tool = written.split('(').next().unwrap_or_default();
        let rules = places.restriction(written, &places.root);
        match rules.or_else(|_| places.restriction(tool, &places.root)) {
            Ok(rules) => cx.tool_state.lock().withdrawn.extend(rules),
            Err(why) => cx.handle.warn(format!("skill `{}`: {why}", skill.name)),
        }
    }
    cx.tool_state.lock().skill_hooks.extend_from_slice(&skill.hooks);
}

/// An agent that goes on after a crash is held to the skills that it had taken up.
pub fn recall(cx: &Context, history: &History) {
    let skills = &cx.run.skills;
    let calls = history.messages.iter().flat_map(|message| match &**message {
        Message::Assistant(answer) => &answer.calls[..],
        _ => &[],
    });
    let calls = calls.filter(|call| call.name == UseSkill::NAME);
    let called = calls.filter_map(|call| skills.get(call.input["skill"].as_str()?));
    let by_user = typed(skills, &cx.run.typed).filter(|_| cx.is_main()).map(|(skill, _)| skill);
    let preloaded = cx.definition.skills.iter().filter_map(|name| skills.get(name));
    let inline = called.chain(by_user).filter(|skill| skill.fork.is_none());
    inline.chain(preloaded).for_each(|skill| restrict(cx, skill));
}

/// Moves the agent to a skill's model for the rest of its run, if a call could choose that model.
fn move_to_model(cx: &Context, skill: &Skill) {
    let Some(asked) = &skill.model else { return };
    let own = cx.model().clone();
    let usual = Chosen { model: own.clone(), source: ModelSource::Parent, warning: None };
    let chosen = cx.session.models.for_call(asked, usual, &own, &cx.run.main_model);
    let name = chosen.model.name.clone();
    let why = match (chosen.warning, check_price(&cx.budget, &cx.definition, &chosen.model)) {
        (Some(why), _) => why,
        _ if name == own.name => return,
        (_, Err(why)) => why.to_string(),
        _ if cx.skill_model.set(chosen.model).is_err() => {
            format!("it runs on {}, which an earlier skill chose", own.name)
        }
        _ if cx.model().name == name => return cx.emit(EventKind::SkillModel(name)),
        _ => format!("it stays on the fallback model, {}", own.name),
    };
    cx.handle.warn(format!("skill `{}`: {why}", skill.name));
}

/// Its text, with the output of its commands.
async fn expand(cx: &Arc<Context>, skill: &Skill, arguments: &str) -> String {
    let mut text = String::new();
    let variables = [("CLAUDE_SESSION_ID".to_owned(), cx.session.journal.conversation.clone())];
    for piece in skill.expand(arguments, &variables) {
        match piece {
            Piece::Text(plain) => text.push_str(&plain),
            Piece::Command(_) if cx.services.config.skill_commands_disabled => {
                text.push_str("[not run: the settings disable commands in skills]");
            }
            Piece::Command(command) => {
                match shell::run_for_user(cx, &command, Duration::from_secs(120)).await {
                    Ok(ran) => {
                        text.push_str(&cx.services.secrets.mask(&ran.text));
                        cx.emit(EventKind::Command(CommandRun {
                            command,
                            exit_code: ran.exit_code,
                        }));
                    }
                    Err(why) => text.push_str(&why.to_string()),
                }
            }
        }
    }
    text
}
