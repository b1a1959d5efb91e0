//! OpenCode's `tools` map and `permission` table, where the last match wins, as our rules, where
//! deny beats ask and ask beats allow. What cannot be said exactly is said more strictly.

use serde_json::Value;

use super::definition::Definition;
use crate::definition::format::frontmatter::{flag_of, list_of, text_of};
use crate::definition::format::keys::Key;
use crate::definition::format::text;
use crate::definition::format::tool_names::{self, BUILTIN_TOOLS};

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Allow,
    Ask,
    Deny,
}

struct Entry {
    /// One of our tools, or `*`.
    tool: String,
    pattern: String,
    effect: Effect,
}

/// What is wrong with an entry. It reads on from the key's name.
#[derive(Debug, thiserror::Error)]
pub enum BadEntry {
    #[error("must set `{0}` to true or false")]
    Switch(String),
    #[error("must list {{action, resource, effect}}")]
    Rule,
    #[error("must give each tool allow, ask or deny; put patterns in quotes")]
    Effect,
}

/// A file's entries, in the order written.
#[derive(Default)]
pub struct Permissions {
    entries: Vec<Entry>,
    /// Tools that the `tools` map turns off, whatever `permission` says.
    switched_off: Vec<String>,
    warnings: Vec<String>,
}

impl Permissions {
    /// Reads `tools: {write: false}`.
    pub fn read_switches(&mut self, map: &Value) -> Result<(), BadEntry> {
        for (name, value) in map.as_object().into_iter().flatten() {
            let is_on = flag_of(value).ok_or_else(|| BadEntry::Switch(name.clone()))?;
            let is_edit_alone = name.eq_ignore_ascii_case("edit") && map.get("write").is_some();
            let tools = if is_edit_alone { vec!["Edit".into()] } else { self.tools(name, is_on) };
            if !is_on && name != "*" {
                self.switched_off.extend(tools.clone());
            }
            self.add(tools, "*", if is_on { Effect::Allow } else { Effect::Deny });
        }
        Ok(())
    }

    /// Reads a `permission` table or a `permissions` list.
    pub fn read(&mut self, value: &Value) -> Result<(), BadEntry> {
        match value {
            Value::Object(actions) => actions.iter().try_for_each(|(action, rule)| match rule {
                Value::Object(patterns) => patterns
                    .iter()
                    .try_for_each(|(pattern, effect)| self.rule(action, pattern, effect)),
                Value::Array(_) => self.claude_rules(action, rule),
                effect => self.rule(action, "*", effect),
            }),
            Value::Array(rules) => rules.iter().try_for_each(|rule| {
                let pattern = rule.get("resource").map_or("*".into(), text_of);
                let action = rule["action"].as_str().ok_or(BadEntry::Rule)?;
                self.rule(action, &pattern, &rule["effect"])
            }),
            effect => self.rule("*", "*", effect),
        }
    }

    /// Reads Copilot's `agents`, the only subagents that it may start.
    pub fn allow_only_agents(&mut self, names: Vec<String>) {
        self.add(vec!["Agent".into()], "*", Effect::Deny);
        names.iter().for_each(|name| self.add(vec!["Agent".into()], name, Effect::Allow));
    }

    /// Reads `deny: [Bash(rm *)]`, as people copy it from Claude Code's settings.
    fn claude_rules(&mut self, effect: &str, rules: &Value) -> Result<(), BadEntry> {
        if effect == "allow" {
            self.warnings.push(
                "an agent file cannot approve calls; put `allow` rules in your settings".into(),
            );
            return Ok(());
        }
        list_of(rules).iter().try_for_each(|rule| {
            let (tool, pattern) = rule.split_once('(').unwrap_or((rule, "*)"));
            self.rule(tool, pattern.strip_suffix(')').unwrap_or("*"), &effect.into())
        })
    }

    fn rule(&mut self, action: &str, pattern: &str, effect: &Value) -> Result<(), BadEntry> {
        let effect = match text_of(effect).as_str() {
            "allow" | "true" => Effect::Allow,
            "ask" => Effect::Ask,
            "deny" | "false" => Effect::Deny,
            _ => return Err(BadEntry::Effect),
        };
        let tools = self.tools(action, effect == Effect::Allow);
        self.add(tools, pattern, effect);
        Ok(())
    }

    fn add(&mut self, tools: Vec<String>, pattern: &str, effect: Effect) {
        for tool in tools {
            let takes_pattern =
                ["Bash", "Read", "Edit", "Write", "Agent", "Skill"].contains(&&*tool);
            let is_whole = matches!(pattern, "*" | "**" | "**/*");
            if is_whole || takes_pattern || effect != Effect::Allow {
                let pattern = if takes_pattern && !is_whole { pattern } else { "*" };
                self.entries.push(Entry { tool, pattern: pattern.to_owned(), effect });
            }
        }
    }

    fn tools(&mut self, name: &str, allowing: bool) -> Vec<String> {
        let mut unused = |why: &str| {
            self.warnings.push(format!("the entry for `{name}` has no effect: {why}"));
            Vec::new()
        };
        match name {
            "*" => vec!["*".into()],
            "edit" | "Edit" => vec!["Edit".into(), "Write".into()],
            "external_directory" => unused("paths outside the project follow your permission mode"),
            "doom_loop" => unused("an agent that repeats itself is always stopped"),
            _ if tool_names::is_absent(name) => Vec::new(),
            _ => match tool_names::same_as(name) {
                Some(tools) => tools,
                None if name.contains(['_', '*']) => mcp_rules(name),
                None => match text::misspelt(name, BUILTIN_TOOLS.iter().copied()) {
                    Some(near) if !allowing => {
                        self.warnings
                            .push(format!("unknown tool `{name}` is read as `{near}`; rename it"));
                        self.tools(near, allowing)
                    }
                    _ => unused("there is no such tool"),
                },
            },
        }
    }

    /// Narrows the agent's lists to what the entries allow.
    pub fn apply(self, agent: &mut Definition) {
        self.warnings.iter().for_each(|warning| agent.warn(Key::Permission, warning));
        if self.entries.is_empty() {
            return;
        }
        let mut names = BUILTIN_TOOLS.to_vec();
        for entry in self.entries.iter().filter(|entry| entry.tool != "*") {
            if !names.contains(&entry.tool.as_str()) {
                names.push(&entry.tool);
            }
        }
        let (for_the_rest, _) = self.rules_for("*");
        let mut allowed = Vec::new();
        let mut limited = Vec::new();
        for tool in names {
            let (base, exceptions) = self.rules_for(tool);
            let mut granted = Vec::new();
            for Entry { pattern, effect, .. } in exceptions {
                // A path rule for Edit covers every tool that writes.
                let rule = format!("{}({pattern})", if tool == "Write" { "Edit" } else { tool });
                match effect {
                    Effect::Deny => agent.disallowed_tools.push(rule),
                    Effect::Ask => agent.ask_tools.push(rule),
                    Effect::Allow if base == Effect::Ask => agent.warn(
                        Key::Permission,
                        format!("every {tool} call asks: here `ask` beats a later `allow`"),
                    ),
                    Effect::Allow => {}
                }
                if *effect != Effect::Deny {
                    granted.push(format!("{tool}({pattern})"));
                }
            }
            if self.switched_off.iter().any(|off| off == tool)
                || (base == Effect::Deny && granted.is_empty())
            {
                if for_the_rest != Effect::Deny
                    || matches!(tool, "Edit" | "Write")
                    || tool.starts_with("mcp__")
                {
                    agent.disallowed_tools.push(tool.to_owned());
                }
            } else if base == Effect::Deny {
                allowed.extend(granted.clone());
                limited.push((tool, granted));
            } else {
                if base == Effect::Ask {
                    agent.ask_tools.push(tool.to_owned());
                }
                allowed.push(tool.to_owned());
            }
        }
        if for_the_rest == Effect::Ask {
            agent.ask_tools.push("mcp__*".into());
        }
        if for_the_rest == Effect::Deny || !limited.is_empty() {
            restrict(agent, allowed, &limited, for_the_rest != Effect::Deny);
        }
    }

    /// What holds for a tool by default, and the patterns written after that.
    fn rules_for(&self, tool: &str) -> (Effect, Vec<&Entry>) {
        let mut base = Effect::Allow;
        let mut exceptions = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.tool == tool || entry.tool == "*") {
            if entry.pattern == "*" {
                base = entry.effect;
                exceptions.clear();
            } else {
                exceptions.push(entry);
            }
        }
        (base, exceptions)
    }
}

fn restrict(
    agent: &mut Definition,
    mut allowed: Vec<String>,
    limited: &[(&str, Vec<String>)],
    keeps_the_rest: bool,
) {
    let Some(listed) = agent.tools.take() else {
        if keeps_the_rest {
            allowed.push("mcp__*".to_owned());
        }
        agent.tools = Some(allowed);
        agent.file.tools_implied = keeps_the_rest;
        return;
    };
    let narrow = |tool: String| {
        let name = tool.split('(').next().unwrap_or_default();
        let ours = tool_names::same_as(name).unwrap_or_default();
        match limited.iter().find(|(limited, _)| ours.iter().any(|tool| tool == limited)) {
            Some((_, granted)) => {
                granted.iter().filter(|rule| name == tool || **rule == tool).cloned().collect()
            }
            None if keeps_the_rest || ours.iter().any(|tool| allowed.contains(tool)) => vec![tool],
            None => Vec::new(),
        }
    };
    agent.tools = Some(listed.into_iter().flat_map(narrow).collect());
}

/// `server_tool` does not say where the server's name ends, so every reading counts.
fn mcp_rules(name: &str) -> Vec<String> {
    let whole = name.strip_suffix("_*").map(str::to_owned);
    let whole = whole.or_else(|| name.ends_with('*').then(|| name.to_owned()));
    let splits = name.match_indices('_').map(|(at, _)| (&name[..at], &name[at + 1..]));
    let splits =
        splits.filter(|(_, tool)| *tool != "*").map(|(server, tool)| format!("{server}__{tool}"));
    whole.into_iter().chain(splits.take(8)).map(|rest| format!("mcp__{rest}")).collect()
}
