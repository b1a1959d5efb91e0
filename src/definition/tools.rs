//! Other products' tool names in ours. A list that is not understood only ever gets narrower.

use super::agent::{Definition, Format};
use super::keys::Key;
use super::text;
use crate::permission::split_rules;

/// The name of every tool that deputize has, MCP tools aside.
pub const BUILTIN_TOOLS: &[&str] = &[
    "Read",
    "Write",
    "Edit",
    "Glob",
    "Grep",
    "Bash",
    "WebFetch",
    "WebSearch",
    "TodoWrite",
    "Skill",
    "AskUserQuestion",
    "Agent",
    "AgentSearch",
    "SendMessage",
    "TaskStop",
    "MergeWorktree",
    "Worktree",
];

/// Names, in lower case, that mean the same as ours.
const SAME: &[(&[&str], &str)] = &[
    (&["Read"], "read_file readfile read/readfile view"),
    (&["Write"], "write_file createfile edit/createfile"),
    (&["Edit"], "replace strreplace"),
    (&["Edit", "Write"], "editfiles edit/editfiles edit/* apply_patch"),
    (&["Glob"], "filesearch search/filesearch"),
    (&["Grep"], "grep_search search_file_content textsearch search/textsearch"),
    (&["Glob", "Grep"], "search search/* codebase search/codebase"),
    (&["Bash"], "shell execute execute/* powershell run_shell_command exec_command"),
    (&["Bash"], "runcommands runinterminal execute/runinterminal runcommands/runinterminal"),
    (&["Bash"], "run_in_terminal terminal terminalcommand"),
    (&["WebFetch"], "web_fetch fetch web/fetch"),
    (&["WebSearch"], "web_search google_web_search"),
    (&["WebFetch", "WebSearch"], "web web/*"),
    (&["Agent"], "task subagent invoke_agent custom-agent spawn_agent runsubagent"),
    (&["Agent"], "agent/runsubagent"),
    (&["TodoWrite"], "todo todos write_todos update_plan"),
    (&["Skill"], "activate_skill"),
    (&["AskUserQuestion"], "question ask_user vscode/askquestions"),
];

/// Tools elsewhere whose job one of ours does. Allowing one gives ours; denying one does not take
/// ours away, since the original product would leave its twin.
const TWINS: &[(&[&str], &str)] = &[
    (&["Read"], "read_many_files read/*"),
    (&["Edit"], "multiedit patch"),
    (&["Glob"], "ls list list_directory search/listdirectory"),
    (&["Grep"], "usages search/usages"),
    (&["TodoWrite"], "todoread taskcreate taskupdate tasklist taskget"),
];

/// Tools elsewhere that are not here, so that denying them needs no remark.
const ABSENT: &str = "notebookedit notebookread bashoutput killshell killbash exitplanmode \
                      enterplanmode lsp codesearch";

/// Copilot's own groups of tools, which are written like MCP servers.
const TOOL_SETS: &str = "read edit search execute web vscode agent browser runcommands runtasks";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|other| other.eq_ignore_ascii_case(name))
}

fn look_up(table: &[(&[&str], &str)], name: &str) -> Option<Vec<String>> {
    let (tools, _) = table.iter().find(|(_, names)| is_among(names, name))?;
    Some(tools.iter().map(|&tool| tool.to_owned()).collect())
}

/// Our tools that `name` is another word for.
pub fn same_as(name: &str) -> Option<Vec<String>> {
    let ours = BUILTIN_TOOLS.iter().find(|tool| tool.eq_ignore_ascii_case(name));
    ours.map(|&tool| vec![tool.to_owned()])
        .or_else(|| look_up(SAME, name))
        .or_else(|| mcp_rule(name).map(|rule| vec![rule]))
}

/// Whether `name` is a tool elsewhere that there is no need to deny here.
pub fn is_absent(name: &str) -> bool {
    is_among(ABSENT, name) || look_up(TWINS, name).is_some()
}

fn mcp_rule(name: &str) -> Option<String> {
    let (server, tool) = if let Some(rest) = name.strip_prefix("mcp__") {
        rest.split_once("__").unwrap_or((rest, "*"))
    } else if let Some(rest) = name.strip_prefix("mcp_") {
        rest.split_once('_').unwrap_or((rest, "*"))
    } else {
        name.split_once('/').filter(|(set, _)| !is_among(TOOL_SETS, set) && !set.contains('.'))?
    };
    let is_name = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-.*".contains(c))
    };
    let rule =
        if tool == "*" { format!("mcp__{server}") } else { format!("mcp__{server}__{tool}") };
    (is_name(server) && is_name(tool)).then_some(rule)
}

struct Names<'a> {
    custom: &'a [String],
    /// Copilot's `edit` also creates files.
    edit_writes: bool,
}

impl Names<'_> {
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
        } else {
            same_as(name).or_else(|| look_up(TWINS, name).filter(|_| allowing))?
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
        text::misspelt(
            word,
            BUILTIN_TOOLS.iter().copied().chain(self.custom.iter().map(String::as_str)),
        )
    }
}

/// Rewrites the agent's lists in our names, warning of what cannot be.
pub fn translate(agent: &mut Definition, custom: &[String]) {
    let is_copilots = |tool: &String| matches!(tool.as_str(), "search" | "execute");
    let edit_writes = matches!(agent.format, Format::Copilot | Format::OpenCode)
        || agent.tools.iter().flatten().any(is_copilots);
    let names = Names { custom, edit_writes };

    let server_tools = std::mem::take(&mut agent.written.server_tools);
    if agent.tools.is_none() && !server_tools.is_empty() {
        // A list cannot say "all but part of one server", so it names the agent's own servers.
        let servers = agent.mcp_servers.iter().map(|(name, _)| format!("mcp__{name}"));
        agent.tools = Some(BUILTIN_TOOLS.iter().map(ToString::to_string).chain(servers).collect());
        agent.written.tools_implied = true;
    }
    if let Some(written) = agent.tools.take() {
        let mut rules = allowed(agent, &written, &names);
        if agent.written.tools_implied {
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
    agent.disallowed_tools = distinct(denied(agent, &written, &names));
}

fn allowed(agent: &mut Definition, written: &[String], names: &Names) -> Vec<String> {
    let (mut rules, mut unknown) = (Vec::new(), Vec::new());
    for entry in written {
        let mut words = split_rules(entry);
        // "no Bash" and "Bash (git only)" must not grant Bash.
        let is_prose = |word: &String| {
            !word.starts_with(char::is_uppercase) && names.translate(word, true).is_none()
        };
        if words.iter().any(is_prose) {
            words = vec![entry.clone()];
        }
        for word in words {
            match (names.translate(&word, true), names.nearest(&word)) {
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

fn denied(agent: &mut Definition, written: &[String], names: &Names) -> Vec<String> {
    let mut rules = Vec::new();
    for word in written.iter().flat_map(|entry| split_rules(entry)) {
        if word == "*" {
            agent.tools = Some(Vec::new());
            agent.written.tools_implied = false;
        } else if let Some(translated) = names.translate(&word, false) {
            rules.extend(translated);
        } else if !is_absent(&word) {
            // Deny every tool that the entry could be about.
            let guess = |part: String| {
                names.nearest(&part).map(|tool| vec![tool.to_owned()]).or_else(|| same_as(&part))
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
    let (whole, prefix) = (format!("mcp__{server}"), format!("mcp__{server}__"));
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
