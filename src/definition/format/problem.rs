//! What is wrong with a file, and where.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::text;

/// One finding about an agent file. It displays as one line, like a compiler's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The file, or `--agents`.
    pub path: PathBuf,
    /// The line in that file, counted from 1.
    pub line: Option<usize>,
    /// Whether the agent loaded in spite of it.
    pub level: Level,
    /// The cause and the fix.
    pub message: String,
}

/// How bad a problem is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// The file did not load, or its agent cannot start.
    Error,
    /// Something was dropped, guessed or held back.
    Warning,
}

impl Problem {
    pub(crate) fn warning(path: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        let message = text::shorten(&message.into(), 1000);
        Self { path: path.into(), line: None, level: Level::Warning, message }
    }

    pub(crate) fn error(path: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self { level: Level::Error, ..Self::warning(path, message) }
    }

    pub(crate) fn at(self, line: impl Into<Option<usize>>) -> Self {
        Self { line: line.into(), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = text::one_line(&self.path.to_string_lossy());
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(formatter, "{path}{line}: {}", self.message)
    }
}

/// The object that `deputize agents check --json` prints.
impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"path": self.path.to_string_lossy(), "level": self.level, "message": self.message})
            .serialize(serializer)
    }
}
