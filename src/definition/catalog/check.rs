//! Advice on agents that load, but may not do what their author meant.

use crate::definition::agent::definition::Definition;
use crate::definition::format::keys::Key;
use crate::definition::format::problem::{Level, Problem};
use crate::definition::format::products::Format;
use crate::definition::format::text;
use crate::definition::skill::Skills;

/// What agents can count on in a project.
pub struct Available<'a> {
    pub skills: &'a Skills,
    pub servers: &'a [String],
    /// Why an agent cannot start on the model that it names.
    pub model_fault: &'a dyn Fn(&Definition) -> Option<String>,
}

/// `why_missing` tells why there is no agent of a given name.
pub fn advise(
    agent: &Definition,
    available: &Available,
    why_missing: impl Fn(&str) -> Option<String>,
) -> Vec<Problem> {
    let Available { skills, servers, model_fault } = *available;
    let fault = model_fault(agent).map(|why| agent.problem(Key::Model, why));
    let mut advice = Vec::from_iter(fault.map(|fault| Problem { level: Level::Error, ..fault }));
    let mut say = |key, message: String| advice.push(agent.problem(key, message));
    let name = &agent.name;
    if agent.description.is_empty() && agent.is_delegable() {
        say(
            Key::Name,
            format!(
                "`{name}` has no `description`, so a model cannot tell when to use it; add one"
            ),
        );
    }
    if agent.prompt.is_empty() {
        say(Key::Name, format!("`{name}` has no prompt; write it below the frontmatter"));
    }
    if name.eq_ignore_ascii_case("clone") {
        say(
            Key::Name,
            "`clone` means a copy of the parent, so a model cannot start this agent; rename it"
                .into(),
        );
    }
    if agent.format == Format::Verdent && !agent.file.has_policy {
        let fix = "add a line `Invocation policy (strict):` or `Invocation policy (flexible):`";
        say(Key::Name, format!("`{name}` states no invocation policy, so it is flexible; {fix}"));
    }
    if can_write_only_by_shell(agent) {
        let fix = "to make it read-only, add `disallowedTools: Edit, Write`";
        say(
            Key::Tools,
            format!("`{name}` has no edit tools but can still write through Bash; {fix}"),
        );
    }
    if let Some(Err(error)) = agent.output_schema.as_ref().map(jsonschema::validator_for) {
        say(Key::OutputSchema, format!("`outputSchema` is not a valid JSON Schema: {error}"));
    }
    for wanted in &agent.skills {
        match skills.get(wanted) {
            Some(skill) if skill.model_invocable => {}
            Some(_) => say(
                Key::Skills,
                format!(
                    "the skill `{wanted}` is not preloaded: it sets `disable-model-invocation`"
                ),
            ),
            None => {
                let near = text::misspelt(wanted, skills.iter().map(|skill| skill.name.as_str()));
                let fix = fix(near, &format!("create .claude/skills/{wanted}/SKILL.md"));
                say(Key::Skills, format!("there is no skill `{wanted}`; {fix}"));
            }
        }
    }
    for (key, wanted) in servers_named(agent) {
        if !servers.iter().any(|server| server == wanted) {
            let fix = fix(
                text::misspelt(wanted, servers.iter().map(String::as_str)),
                "add it to .mcp.json",
            );
            say(key, format!("there is no MCP server `{wanted}`; {fix}"));
        }
    }
    let children = agent
        .tools
        .iter()
        .flatten()
        .filter_map(|rule| rule.strip_prefix("Agent(")?.strip_suffix(')'));
    for child in children.filter(|child| !child.contains(['*', ':']) && *child != "clone") {
        if let Some(why) = why_missing(child) {
            say(Key::Tools, why);
        }
    }
    advice
}

fn fix(near: Option<&str>, otherwise: &str) -> String {
    near.map_or_else(|| otherwise.to_owned(), |near| format!("did you mean `{near}`?"))
}

fn can_write_only_by_shell(agent: &Definition) -> bool {
    let is_confined = agent.read_only || agent.worktree || agent.write_paths.is_some();
    let has_any_command =
        agent.has_tool("Bash") && agent.tools.iter().flatten().any(|rule| rule == "Bash");
    has_any_command && !is_confined && !agent.has_tool("Edit") && !agent.has_tool("Write")
}

/// The servers that the agent counts on and does not bring itself.
fn servers_named(agent: &Definition) -> Vec<(Key, &str)> {
    let shared = agent.mcp_servers.iter().filter(|(_, settings)| settings.is_none());
    let mut named: Vec<_> = shared.map(|(name, _)| (Key::McpServers, name.as_str())).collect();
    let in_tools = agent
        .tools
        .iter()
        .flatten()
        .filter_map(|rule| rule.strip_prefix("mcp__")?.split("__").next());
    for server in in_tools.filter(|server| !server.contains('*') && !agent.file.tools_implied) {
        let is_its_own = agent.mcp_servers.iter().any(|(name, _)| name == server)
            || agent.file.held_back.contains(&format!("MCP server `{server}`"));
        if !is_its_own && !named.contains(&(Key::Tools, server)) {
            named.push((Key::Tools, server));
        }
    }
    named
}
