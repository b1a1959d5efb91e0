//! The library's error. A failed agent is not one: that is in its receipt.

/// Why something could not be done. The text names the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A wrong argument or setting, found before any request was sent.
    #[error("{0}")]
    Usage(String),
    /// Something outside went wrong, such as the store, git or the disk.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn usage(text: impl ToString) -> Self {
        Self::Usage(text.to_string())
    }

    pub(crate) fn failed(text: impl ToString) -> Self {
        Self::Failed(text.to_string())
    }
}
