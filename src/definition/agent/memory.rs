//! What an agent remembers between runs.

use std::path::{Path, PathBuf};

use crate::config::Places;
use crate::definition::format::{files, text};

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

/// A definition names a memory file that is not there.
#[derive(Debug, thiserror::Error)]
#[error(
    "the memory file `{0}` is neither beside the agent nor at the project root; create it, or \
     write user, project or local"
)]
pub(super) struct NoSuchFile(String);

impl Memory {
    /// The memory that `written`, a scope or a file's name, stands for.
    pub(super) fn locate(
        written: &str,
        agent_name: &str,
        agent_file: Option<&Path>,
        places: &Places,
    ) -> Result<Self, NoSuchFile> {
        let scope = match written {
            "user" => places.home.join(".claude/agent-memory"),
            "project" => places.root.join(".claude/agent-memory"),
            "local" => places.root.join(".claude/agent-memory-local"),
            file => {
                let beside = agent_file.and_then(Path::parent);
                let file = files::expand_home(Path::new(file), places);
                let candidates = beside.into_iter().chain([places.root.as_path()]);
                let found = candidates.map(|folder| folder.join(&file)).find(|path| path.is_file());
                return found.map(Self::File).ok_or_else(|| NoSuchFile(written.to_owned()));
            }
        };
        let is_safe = agent_name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let name = if is_safe { agent_name.to_owned() } else { text::slug(agent_name) };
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
            Err(error) => format!("(Not loaded: {error}.)"),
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
        let upkeep = if can_save {
            format!(
                "Before you report, save there what a later run would otherwise have to find out \
                 again, and correct what proved wrong. Save no secrets. Only the first {MAX_LINES} \
                 lines of {INDEX} are shown to you, so keep it a short index and put details in \
                 other files. Read a file before you change it."
            )
        } else {
            "You can read it and cannot change it.".into()
        };
        format!(
            "# Memory\nThe folder {} holds your notes from earlier runs. {upkeep}\n\n{}:\n{}{cut}",
            folder.display(),
            file.display(),
            head.trim(),
        )
    }
}
