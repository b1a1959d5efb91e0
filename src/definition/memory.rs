//! What an agent remembers between runs.

use std::path::{Path, PathBuf};

use super::agent::Definition;
use super::{settle, text};
use crate::config::Places;

const INDEX: &str = "MEMORY.md";
const MAX_LINES: usize = 200;
const MAX_BYTES: usize = 25_000;

/// Where an agent's memory is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Memory {
    /// A folder that the agent keeps up itself, around a `MEMORY.md`.
    Folder(PathBuf),
    /// A file whose text joins the prompt.
    File(PathBuf),
}

impl Memory {
    /// The memory that `written`, a scope or a file's name, stands for.
    pub(super) fn locate(
        written: &str,
        agent: &Definition,
        places: &Places,
    ) -> Result<Self, String> {
        let scope = match written {
            "user" => places.home.join(".claude/agent-memory"),
            "project" => places.root.join(".claude/agent-memory"),
            "local" => places.root.join(".claude/agent-memory-local"),
            file => {
                let beside = agent.path.as_deref().and_then(Path::parent);
                let file = settle::expand_home(Path::new(file), places);
                let candidates = beside.into_iter().chain([places.root.as_path()]);
                let found = candidates.map(|folder| folder.join(&file)).find(|path| path.is_file());
                return found.map(Self::File).ok_or_else(|| {
                    format!(
                        "the memory file `{written}` is neither beside the agent nor at the \
                         project root; create it, or write user, project or local"
                    )
                });
            }
        };
        let is_safe = agent.name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let name = if is_safe { agent.name.clone() } else { text::slug(&agent.name) };
        Ok(Self::Folder(scope.join(if name.is_empty() { "agent" } else { &name })))
    }

    /// The file whose text joins the prompt.
    pub(crate) fn file(&self) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.join(INDEX),
            Self::File(file) => file.clone(),
        }
    }

    /// The text that joins the system prompt.
    pub(crate) fn prompt(&self, can_save: bool) -> String {
        let file = self.file();
        let notes = match text::read(&file) {
            Ok(notes) => notes,
            Err(_) if !file.exists() => "(Nothing is saved yet.)".into(),
            Err(why) => format!("(The file {why}.)"),
        };
        let Self::Folder(folder) = self else {
            return format!("# Memory\nFrom {}:\n\n{}", file.display(), notes.trim());
        };
        let head: String = notes.split_inclusive('\n').take(MAX_LINES).collect();
        let head = &head[..head.floor_char_boundary(MAX_BYTES)];
        let cut = if head.len() < notes.len() {
            "\n(Cut here. Read the file for the rest, and shorten it.)"
        } else {
            ""
        };
        let upkeep = match can_save {
            true => format!(
                "Before you report, save there what a later run would otherwise have to find out \
                 again, and correct what proved wrong. Save no secrets. Only the first {MAX_LINES} \
                 lines of {INDEX} are shown to you, so keep it a short index and put details in \
                 other files. Read a file before you change it."
            ),
            false => "You can read it and cannot change it.".into(),
        };
        format!(
            "# Memory\nThe folder {} holds your notes from earlier runs. {upkeep}\n\n{}:\n{}{cut}",
            folder.display(),
            file.display(),
            head.trim(),
        )
    }
}
