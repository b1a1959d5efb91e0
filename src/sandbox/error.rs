//! Why a command cannot be confined.

use std::io;
use std::path::PathBuf;

/// Why no level can be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("DEPUTIZE_SANDBOX=none turns confinement off; unset it")]
    TurnedOff,
    #[error("DEPUTIZE_SANDBOX is `{0}`; unset it, or use landlock or none")]
    UnknownLevel(String),
    /// The trial of each level failed, for these reasons.
    #[error("the kernel cannot confine commands ({reasons}); {fix}")]
    Unsupported { reasons: String, fix: &'static str },
}

/// Why a sandbox could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("cannot prepare the sandbox in {}: {error}", scratch.display())]
    Scratch { scratch: PathBuf, error: io::Error },
    #[error("cannot prepare the worktree: {0:#}")]
    Worktree(anyhow::Error),
}

impl Error {
    pub fn in_scratch(scratch: impl Into<PathBuf>, error: io::Error) -> Self {
        Self::Scratch { scratch: scratch.into(), error }
    }
}
