//! Rules and hooks that can match nothing. A run passes over them in silence, since settings are
//! shared with products that have other tools.

use super::Project;
use super::health::{Finding, Health, finding};
use crate::config::{Hook, HookEvent, WrittenRule};
use crate::definition::BUILTIN_TOOLS;
use crate::permission::{split_rules, tool_meant, valid_tool_name};
use crate::types::error::Error;

/// Other names that rules and matchers take for our tools.
const ALIASES: [&str; 2] = ["Task", "apply_patch"];
/// A rule that gives one of these a path binds our file tools.
const FILE_TOOLS: [&str; 4] = ["LS", "NotebookRead", "MultiEdit", "NotebookEdit"];

/// What there is to match.
struct Subjects {
    /// What the names of each server's tools begin with.
    servers: Vec<String>,
    agents: Vec<String>,
}

impl Project {
    pub(super) fn idle_found(&self) -> Result<Vec<Finding>, Error> {
        let mut config = self.config.clone();
        config.warnings.clear();
        if let Err(why) = config.rules(&self.places, &[]) {
            return Ok(vec![finding("settings", Health::Broken, why)]);
        }
        let agents = self.agents()?.agents;
        let own_servers = agents.iter().flat_map(|it| &it.mcp_servers).map(|(name, _)| name);
        let servers = config.mcp_servers.keys().chain(own_servers);
        let subjects = Subjects {
            servers: servers.map(|name| valid_tool_name(&format!("mcp__{name}__"))).collect(),
            agents: agents.iter().map(|agent| agent.name.clone()).collect(),
        };
        let mut texts = config.warnings.clone();
        for WrittenRule { text, origin, .. } in
            config.deny.iter().chain(&config.ask).chain(&config.allow)
        {
            for rule in split_rules(text) {
                let why = subjects.why_rule_is_idle(&rule);
                texts.extend(
                    why.map(|why| format!("{origin}: the rule `{rule}` matches nothing: {why}")),
                );
            }
        }
        // A plugin's hooks are not the user's to fix.
        for hook in config.managed_hooks.iter().chain(&config.hooks) {
            if let (Some(origin), Some(why)) = (&hook.origin, subjects.why_hook_is_idle(hook)) {
                let Hook { event, written_matcher: matcher, .. } = hook;
                texts.push(format!(
                    "{origin}: the {event:?} hook for `{matcher}` never runs: {why}"
                ));
            }
        }
        texts.dedup();
        Ok(texts.into_iter().map(|text| finding("settings", Health::Limited, text)).collect())
    }
}

impl Subjects {
    fn why_rule_is_idle(&self, rule: &str) -> Option<&'static str> {
        let (name, has_specifier) = rule.split_once('(').map_or((rule, false), |it| (it.0, true));
        let name = name.trim();
        if name.starts_with("mcp__") {
            let (start, whole) = match name.split_once('*') {
                Some((start, _)) => (valid_tool_name(start), false),
                None => (valid_tool_name(&format!("{name}__")), true),
            };
            let mut servers = self.servers.iter();
            let is_its =
                servers.any(|it| start.starts_with(it) || (!whole && it.starts_with(&start)));
            return (!is_its).then_some("no such MCP server is set up here");
        }
        let is_tool = name.contains('*')
            || BUILTIN_TOOLS.iter().chain(&ALIASES).any(|tool| *tool == name)
            || tool_meant(name).is_some()
            || (has_specifier && FILE_TOOLS.contains(&name));
        (!is_tool).then_some("deputize has no such tool")
    }

    fn why_hook_is_idle(&self, hook: &Hook) -> Option<String> {
        let matcher = hook.matcher.as_ref()?;
        let matches = |name: &str| matcher.is_match(name).unwrap_or(true);
        let known: &[&str] = match hook.event {
            event if event.is_about_a_call() => {
                let is_ours = BUILTIN_TOOLS.iter().chain(&ALIASES).any(|tool| matches(tool));
                let can_match = is_ours || self.may_name_a_server(&hook.written_matcher);
                return (!can_match).then(|| "no tool here has such a name".into());
            }
            HookEvent::SubagentStart | HookEvent::SubagentStop => {
                let can_match = self.agents.iter().any(|agent| matches(agent));
                return (!can_match).then(|| "no agent here has such a name".into());
            }
            HookEvent::SessionStart => &["startup", "resume", "compact"],
            HookEvent::SessionEnd => &["other"],
            HookEvent::PreCompact | HookEvent::PostCompact => &["manual", "auto"],
            HookEvent::Notification => &["permission_prompt"],
            _ => return None,
        };
        let can_match = known.iter().any(|name| matches(name));
        (!can_match).then(|| format!("the event comes only with {}", known.join(", ")))
    }

    /// A server's tools are not known until it starts, so a pattern gets the benefit of the doubt.
    fn may_name_a_server(&self, matcher: &str) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        matcher.split([',', '|', ' ']).filter(|part| !part.is_empty()).any(|part| {
            let (start, pattern) = part.split_at(part.find(|c| !is_plain(c)).unwrap_or(part.len()));
            self.servers.iter().any(|server| match pattern {
                "" => format!("{start}__").starts_with(server) || start == "mcp",
                _ => {
                    start.starts_with(server)
                        || server.starts_with(start)
                        || !start.starts_with("mcp__")
                }
            })
        })
    }
}
