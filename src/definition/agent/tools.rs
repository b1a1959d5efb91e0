//! An agent's tool lists in our names. A list that is not understood only ever gets narrower.

use super::definition::Definition;
use crate::definition::format::keys::Key;
use crate::definition::format::products::Format;
use crate::definition::format::text;
use crate::definition::format::tool_names::{BUILTIN_TOOLS, is_absent, same_as, twins_of};
use crate::permission::split_rules;

struct Translator<'a> {
    custom: &'a [String],
    /// Copilot's `edit` also creates files.
    edit_writes: bool,
}

impl Translator<'_> {
    /// One rule as written in our rules, or `None` if it is not understood.
    fn translate(&self, written: &str, allowing: bool) -> Option<Vec<String>> {
        let (name, pattern) = match written.split_once('(') {
            Some((name, rest)) => (name, Some(rest.strip_suffix(')')?.trim())),
            None => (written, None),
        };
        let tools = if self.custom.iter().any(|tool| tool == name) {
            vec![name.to_owned()]
        } else if name == "edit" && self.edit_writes {
            vec!["Edit".into(), "Write".into()]
        } else if allowing {
            same_as(name).or_else(|| twins_of(name))?
        } else {
            same_as(name)?
        };
        let Some(pattern) = pattern.filter(|&pattern| pattern != "*") else { return Some(tools) };
        let mut patterns: Vec<_> = pattern.split(',').map(str::trim).collect();
        if tools != ["Agent"] && !patterns.iter().all(|pattern| pattern.ends_with('*')) {
            patterns = vec![pattern];
        }
        let rules =
            tools.iter().flat_map(|tool| patterns.iter().map(move |p| format!("{tool}({p})")));
        (!pattern.is_empty()).then(|| rules.collect())
    }

    fn nearest(&self, word: &str) -> Option<&str> {
        let tools = || BUILTIN_TOOLS.iter().copied().chain(self.custom.iter().map(String::as_str));
        // Every tool of every agent passes here at each start, and nearly all are spelt right.
        tools().find(|tool| *tool == word).or_else(|| text::misspelt(word, tools()))
    }
}

/// Rewrites the agent's lists in our names, warning of what cannot be.
pub fn translate(agent: &mut Definition, custom: &[String]) {
    let is_copilots = |tool: &String| matches!(tool.as_str(), "search" | "execute");
    let edit_writes = matches!(agent.format, Format::Copilot | Format::OpenCode)
        || agent.tools.iter().flatten().any(is_copilots);
    let translator = Translator { custom, edit_writes };

    let server_tools = std::mem::take(&mut agent.file.server_tools);
    if agent.tools.is_none() && !server_tools.is_empty() {
        // A list cannot say "all but part of one server", so it names the agent's own servers.
        let servers = agent.mcp_servers.iter().map(|(name, _)| format!("mcp__{name}"));
        agent.tools = Some(BUILTIN_TOOLS.iter().map(ToString::to_string).chain(servers).collect());
        agent.file.tools_implied = true;
    }
    if let Some(written) = agent.tools.take() {
        let mut rules = allowed(agent, &written, &translator);
        if agent.file.tools_implied {
            rules.extend_from_slice(custom);
        }
        for (server, tools) in &server_tools {
            limit_server(&mut rules, server, tools);
            // Otherwise having the server would give it every tool there.
            let prefix = format!("mcp__{server}__");
            if !rules.iter().any(|rule| rule.starts_with(&prefix)) {
                agent.disallowed_tools.push(format!("mcp__{server}"));
            }
        }
        agent.tools = Some(distinct(rules));
    }
    let written = std::mem::take(&mut agent.disallowed_tools);
    agent.disallowed_tools = distinct(denied(agent, &written, &translator));
}

fn allowed(agent: &mut Definition, written: &[String], translator: &Translator) -> Vec<String> {
    let mut rules = Vec::new();
    let mut unknown = Vec::new();
    for entry in written {
        let mut words = split_rules(entry);
        // "no Bash" and "Bash (git only)" must not grant Bash.
        let is_prose = |word: &String| {
            !word.starts_with(char::is_uppercase) && translator.translate(word, true).is_none()
        };
        if words.iter().any(is_prose) {
            words = vec![entry.clone()];
        }
        for word in words {
            match (translator.translate(&word, true), translator.nearest(&word)) {
                (Some(translated), _) => rules.extend(translated),
                (None, Some(near)) => {
                    agent.warn(
                        Key::Tools,
                        format!("unknown tool `{word}` is dropped; did you mean `{near}`?"),
                    );
                }
                (None, None) => unknown.push(word),
            }
        }
    }
    if !unknown.is_empty() {
        agent.warn(Key::Tools, format!("unknown tools are dropped: {}", text::quoted(&unknown)));
    }
    if rules.is_empty() && !written.is_empty() {
        let ours = BUILTIN_TOOLS[..8].join(", ");
        agent.warn(Key::Tools, format!("the agent is left with no tools; name some of {ours}"));
    }
    rules
}

fn denied(agent: &mut Definition, written: &[String], translator: &Translator) -> Vec<String> {
    let mut rules = Vec::new();
    for word in written.iter().flat_map(|entry| split_rules(entry)) {
        if word == "*" {
            agent.tools = Some(Vec::new());
            agent.file.tools_implied = false;
        } else if let Some(translated) = translator.translate(&word, false) {
            rules.extend(translated);
        } else if !is_absent(&word) {
            // Deny every tool that the entry could be about.
            let guess = |part: String| {
                translator
                    .nearest(&part)
                    .map(|tool| vec![tool.to_owned()])
                    .or_else(|| same_as(&part))
            };
            let guesses: Vec<_> = text::words(&word).filter_map(guess).flatten().collect();
            let is_tool_name =
                word.starts_with(char::is_uppercase) || word.contains(['_', '(', ')']);
            if guesses.is_empty() && !is_tool_name && word.contains(char::is_alphanumeric) {
                let both = [format!("Bash({word} *)"), format!("Read({word})")];
                let message = format!(
                    "`{word}` is not a tool, so it is read as {}; correct it",
                    text::quoted(&both)
                );
                agent.warn(Key::DisallowedTools, message);
                rules.extend(both);
                continue;
            }
            let message = match guesses.as_slice() {
                [] => format!("`{word}` is not a tool, so denying it changes nothing"),
                tools => format!(
                    "`{word}` cannot be read, so all of {} is denied; correct it",
                    text::quoted(tools)
                ),
            };
            agent.warn(Key::DisallowedTools, message);
            rules.extend(guesses);
        }
    }
    rules
}

fn limit_server(rules: &mut Vec<String>, server: &str, tools: &[String]) {
    let whole = format!("mcp__{server}");
    let prefix = format!("{whole}__");
    if rules.iter().any(|rule| *rule == whole || rule == "mcp__*") {
        rules.extend(tools.iter().map(|tool| format!("{prefix}{tool}")));
    }
    rules.retain(|rule| match rule.strip_prefix(&prefix) {
        Some(tool) => tools.iter().any(|listed| listed == tool),
        None => *rule != whole && rule != "mcp__*",
    });
}

fn distinct(mut rules: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    rules.retain(|rule| seen.insert(rule.clone()));
    rules
}
