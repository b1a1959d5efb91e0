//! The hooks that may add to a prompt or refuse it. Each function returns what they add.

use serde_json::{Value, json};

use super::skills;
use crate::config::{Hook, HookEvent};
use crate::hooks;
use crate::session::Session;
use crate::types::error::Error;

/// Runs the SessionStart hooks. `source` is `startup` or `resume`.
pub async fn at_start(session: &Session, source: &str) -> Result<Vec<String>, Error> {
    let own = session.own_hooks();
    let details = json!({"source": source});
    let fired =
        hooks::at_session(session, &own, HookEvent::SessionStart, Some(source), details).await;
    match fired.halt {
        Some(why) => Err(refused(&why)),
        None => Ok(fired.context),
    }
}

/// Runs the hooks for what the user typed, and for the skill that it calls.
pub async fn at_prompt(session: &Session, typed: &str) -> Result<Vec<String>, Error> {
    if typed.is_empty() {
        return Ok(Vec::new());
    }
    let own = session.own_hooks();
    let fire = async |event, subject: Option<&str>, details: Value| {
        let fired = hooks::at_session(session, &own, event, subject, details).await;
        match fired.block.or(fired.halt) {
            Some(why) => Err(refused(&why)),
            None => Ok(fired.context),
        }
    };
    let mut notes = fire(HookEvent::UserPromptSubmit, None, json!({"prompt": typed})).await?;

    let is_heard = |hook: &Hook| hook.event == HookEvent::UserPromptExpansion;
    if typed.starts_with('/') && session.services.config.hooks.iter().chain(&own).any(is_heard) {
        let skills = session.services.skills();
        if let Some((skill, arguments)) = skills::typed(&skills, typed) {
            let details = json!({
                "expansion_type": "slash_command",
                "command_name": skill.name,
                "command_args": arguments,
                "prompt": typed,
            });
            notes.extend(fire(HookEvent::UserPromptExpansion, Some(&skill.name), details).await?);
        }
    }
    Ok(notes)
}

fn refused(why: &str) -> Error {
    Error::failed(format!("a hook refused the prompt: {why}"))
}
