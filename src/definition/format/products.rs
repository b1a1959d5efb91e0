//! The products whose agent files are read, and where each keeps them.

use std::path::Path;

use serde::Serialize;

/// The product whose format a definition is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Format {
    #[default]
    Deputize,
    Claude,
    Verdent,
    Codex,
    OpenCode,
    Gemini,
    Copilot,
    Cursor,
    #[serde(rename = "agents.md")]
    AgentsMd,
}

/// Each format's folder in a project, and in the user's home.
pub const FOLDERS: [(Format, &str, &str); 9] = [
    (Format::Deputize, ".deputize/agents", ""),
    (Format::Claude, ".claude/agents", ".claude/agents"),
    (Format::Verdent, ".verdent/subagents", ".verdent/subagents"),
    (Format::Codex, ".codex/agents", ".codex/agents"),
    (Format::OpenCode, ".opencode/agents", ".config/opencode/agents"),
    (Format::OpenCode, ".opencode/agent", ".config/opencode/agent"),
    (Format::Gemini, ".gemini/agents", ".gemini/agents"),
    (Format::Copilot, ".github/agents", ".copilot/agents"),
    (Format::Cursor, ".cursor/agents", ".cursor/agents"),
];

/// The format that a file's name and folder suggest.
pub fn format_of(file: &Path) -> Format {
    let name = file.to_string_lossy();
    if name.ends_with(".toml") {
        return Format::Codex;
    }
    let by_folder = file.ancestors().find_map(|folder| {
        let is_it = |name: &str| !name.is_empty() && folder.ends_with(name);
        FOLDERS.iter().find(|(_, project, user)| is_it(project) || is_it(user))
    });
    match by_folder {
        Some((format, ..)) => *format,
        None if name.ends_with(".agent.md") => Format::Copilot,
        None => Format::Deputize,
    }
}
