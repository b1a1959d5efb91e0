//! The store: every conversation's events, in one SQLite file that many processes share.

mod database;
mod writer;

use std::fs::File;
use std::path::{Path, PathBuf};

pub use database::{ConversationInfo, Database, Selection};
pub use writer::Writer;

use crate::error::Error;

/// The folder for a conversation's loose files: its lock, long reports and transcripts for hooks.
pub fn folder_of(data: &Path, conversation: &str) -> PathBuf {
    data.join("conversations").join(conversation)
}

/// The folder for its agents' scratch space. The path is short, since sockets are made in it.
pub fn scratch_of(data: &Path, conversation: &str) -> PathBuf {
    data.join("tmp").join(crate::text::head(conversation, 8))
}

/// The files that SQLite keeps the store in.
pub fn files_of(data: &Path) -> [PathBuf; 2] {
    let main = Database::path(data);
    [main.with_extension("sqlite-wal"), main]
}

/// Makes this process the conversation's one owner until the file is dropped or the process dies.
pub fn claim(data: &Path, conversation: &str) -> Result<File, Error> {
    let folder = folder_of(data, conversation);
    let lock = crate::config::private_folder(&folder)
        .and_then(|()| database::create_private(&folder.join("lock")))
        .map_err(|error| {
            Error::failed(format!(
                "cannot write in {}: {error}. Make room there, or set DEPUTIZE_HOME to another folder.",
                data.display()
            ))
        })?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(std::fs::TryLockError::WouldBlock) => Err(Error::usage(format!(
            "conversation {conversation} is in use by another deputize process; end that one first"
        ))),
        Err(error) => Err(Error::failed(format!("cannot lock {}: {error}", folder.display()))),
    }
}
