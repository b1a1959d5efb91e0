//! Our tools' names, and other products' words for them.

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
    "ToolSearch",
    "ListMcpResourcesTool",
    "ReadMcpResourceTool",
    "Agent",
    "AgentSearch",
    "SendMessage",
    "TaskStop",
    "MergeWorktree",
    "Worktree",
    "Workflow",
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

/// Our tools that do the job of the tool `name`, which is not here.
pub fn twins_of(name: &str) -> Option<Vec<String>> {
    look_up(TWINS, name)
}

/// Whether `name` is a tool elsewhere that there is no need to deny here.
pub fn is_absent(name: &str) -> bool {
    is_among(ABSENT, name) || twins_of(name).is_some()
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
