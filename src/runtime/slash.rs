//! Telling a mistyped `/command` from a prompt.

use std::path::Path;

use super::Conversation;
use crate::definition::Skills;
use crate::permission::valid_tool_name;
use crate::plugin::{State, survey};
use crate::session::Services;
use crate::types::error::Error;

impl Conversation {
    /// Fails if `prompt` begins with a `/name` that calls no skill, workflow or MCP prompt, and
    /// says why it does not. A prompt that begins with a path passes.
    pub fn check_command(&self, prompt: &str) -> Result<(), Error> {
        let first = prompt.split_whitespace().next().unwrap_or_default();
        let Some(name) = first.strip_prefix('/') else { return Ok(()) };
        let is_name = name.starts_with(char::is_alphanumeric)
            && !name.ends_with(':')
            && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
        if !is_name {
            return Ok(());
        }
        let services = &self.session.services;
        let skills = services.skills();
        let mut servers = services.config.mcp_servers.keys();
        let is_known = skills.get(name).is_some_and(|skill| skill.user_invocable)
            || servers.any(|it| name.starts_with(&valid_tool_name(&format!("mcp__{it}__"))))
            || services.workflows().get(name)?.is_some();
        if is_known {
            return Ok(());
        }
        match why_barred(services, &skills, name) {
            Some(why) => Err(Error::usage(format!("/{name} cannot be used: {why}"))),
            None if Path::new(first).exists() => Ok(()),
            None => {
                let fix = match nearest(&callable(services, &skills), name) {
                    Some(nearest) => format!("the nearest is /{nearest}"),
                    None => "to send it as text, put a word before it".into(),
                };
                Err(Error::usage(format!("there is no command, skill or workflow /{name}; {fix}")))
            }
        }
    }
}

fn callable(services: &Services, skills: &Skills) -> Vec<String> {
    let skills = skills.iter().filter(|skill| skill.user_invocable).map(|skill| skill.name.clone());
    skills.chain(services.workflows().scripts.into_iter().map(|script| script.name)).collect()
}

/// Why a command that exists cannot be called by this name.
fn why_barred(services: &Services, skills: &Skills, name: &str) -> Option<String> {
    let Services { places, config, plugins, .. } = services;
    if skills.get(name).is_some() {
        return Some("it is only for the model (user-invocable: false)".into());
    }
    let mut namesakes: Vec<_> = skills.namesakes(name).map(|it| format!("/{}", it.name)).collect();
    let scripts = services.workflows().scripts.into_iter().map(|it| format!("/{}", it.name));
    namesakes.extend(scripts.filter(|full| full.ends_with(&format!(":{name}"))));
    if namesakes.len() > 1 {
        return Some(format!("several plugins have it; name one of {}", namesakes.join(", ")));
    }
    if Skills::load(places, config.trusted, plugins).get(name).is_some() {
        return Some("the setting skillOverrides switches it off".into());
    }
    survey(places, config.trusted).found.into_iter().find_map(|(installed, state)| {
        let why = match state {
            State::Off(why) => why,
            State::Held(_) => "it waits for `deputize trust`".into(),
            _ => return None,
        };
        Skills::of_plugin(places, &installed.manifest().ok()?.plugin()).0.get(name)?;
        Some(format!("its plugin, {}, is off: {why}", installed.id))
    })
}

fn nearest<'a>(names: &'a [String], name: &str) -> Option<&'a String> {
    let distance = |full: &String| {
        let bare = full.rsplit(':').next().unwrap_or_default();
        strsim::osa_distance(name, full).min(strsim::osa_distance(name, bare))
    };
    names.iter().filter(|it| distance(it) <= 1 + name.len() / 6).min_by_key(|it| distance(it))
}
