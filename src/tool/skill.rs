//! The Skill tool, and a skill's text for whoever else needs it.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Builtin, Fault, Job, Order, Output};
use crate::definition::{Piece, Skill};
use crate::permission::Action;
use crate::session::Context;
use crate::shell;
use crate::types::event::EventKind;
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

    async fn run(&self, input: Input, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let skills = &cx.run.skills;
        let skill = skills.get(&input.skill).filter(|skill| skill.model_invocable);
        let skill = skill.ok_or_else(|| {
            format!("There is no skill `{}`. These exist:\n{}", input.skill, skills.listing())
        })?;
        Ok(skill_text(cx, skill, &input.args.unwrap_or_default()).await.into())
    }
}

/// Puts a skill to use: its commands are run, and the tools that it approves are granted.
pub async fn skill_text(cx: &Arc<Context>, skill: &Skill, arguments: &str) -> String {
    skill.warnings.iter().for_each(|warning| cx.handle.warn(warning.clone()));
    let granted = skill.allowed_tools.iter().filter_map(|rule| cx.services.rule(rule).ok());
    cx.tool_state.lock().granted.extend(granted);
    let mut text = String::new();
    for piece in skill.expand(arguments) {
        match piece {
            Piece::Text(plain) => text.push_str(&plain),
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
