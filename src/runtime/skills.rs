//! Putting a skill to use: in the agent that asks for it, or as a subagent.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::agent_tools::{DEFAULT_TYPE, delegate_skill};
use super::plan::Plan;
use super::spawn::spawn;
use crate::acceptance::Acceptance;
use crate::agent::Halt;
use crate::definition::{Piece, Skill};
use crate::permission::Action;
use crate::session::Context;
use crate::shell;
use crate::tool::{Builtin, Fault, Job, Order, Output};
use crate::types::event::{Activity, EventKind, Start};
use crate::types::message::ToolCall;
use crate::types::receipt::CommandRun;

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
        // A short name must not get round a rule about the full one.
        let written = input.skill.trim_start_matches('/');
        if let Some(skill) = cx.run.skills.get(written)
            && !skill.name.eq_ignore_ascii_case(written)
        {
            let permit = cx.rule_on(Self::NAME, &json!({"skill": skill.name}), &Action::Harmless);
            if permit.map_err(Fault::Refused)?.approval.is_some() {
                return Err(format!("Call that skill by its full name, `{}`.", skill.name).into());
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
            return Ok(skill_text(cx, skill, &arguments).await.into());
        };
        let mut input = json!({
            "description": format!("/{}", skill.name),
            "prompt": expand(cx, skill, &arguments).await,
            "subagent_type": fork.agent.as_deref().unwrap_or(DEFAULT_TYPE),
            "run_in_background": fork.background.unwrap_or(cx.session.questions.is_some()),
        });
        if let Some(model) = &fork.model {
            input["model"] = model.as_str().into();
        }
        let call = ToolCall { id: call.id.clone(), ..ToolCall::new("Agent", input) };
        delegate_skill(cx, call, &skill.name).await
    }
}

/// A prompt of the form `/name arguments` brings that skill's text with it, or its report.
pub async fn use_typed(cx: &Arc<Context>) -> Result<(), Halt> {
    let Some(command) = cx.run.typed.trim().strip_prefix('/') else { return Ok(()) };
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let Some(skill) = cx.run.skills.get(name).filter(|skill| skill.user_invocable) else {
        return Ok(());
    };
    let Some(fork) = &skill.fork else {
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
        asked_model: fork.model.clone(),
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

/// Gives the agent that follows a skill its approvals and its warnings.
pub fn grant(cx: &Context, skill: &Skill) {
    skill.warnings.iter().for_each(|warning| cx.handle.warn(warning.clone()));
    let granted = skill.allowed_tools.iter().filter_map(|rule| cx.services.rule(rule).ok());
    cx.tool_state.lock().granted.extend(granted);
}

/// Its text, with the output of its commands.
async fn expand(cx: &Arc<Context>, skill: &Skill, arguments: &str) -> String {
    let mut text = String::new();
    for piece in skill.expand(arguments) {
        match piece {
            Piece::Text(plain) => text.push_str(&plain),
            Piece::Command(_) if cx.services.config.skill_commands_disabled => {
                text.push_str("[not run: the settings disable commands in skills]");
            }
            Piece::Command(command) => {
                match shell::run(
                    cx,
                    &command,
                    &cx.cwd(),
                    cx.trusted_reach(false),
                    Duration::from_secs(120),
                )
                .await
                {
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
