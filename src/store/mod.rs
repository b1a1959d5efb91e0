//! The store: every conversation's events, in one SQLite file that many processes share.

mod database;
mod migrations;
mod writer;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use database::{ConversationInfo, Database, Selection};
pub use writer::Writer;

use crate::types::error::Error;
use crate::types::event::Event;

/// Where one conversation's events are kept. What is appended is read back in that order.
#[async_trait::async_trait]
pub trait Log: Send + Sync {
    fn append(&self, event: Event);
    fn keep(&self, hash: String, content: Vec<u8>);
    /// Nothing is committed until every hold is released.
    fn hold(&self);
    fn release(&self);
    /// Nothing after this is written.
    fn freeze(&self);
    async fn flush(&self, sync: bool) -> Result<(), Error>;
    /// Shows `visit` the events after a position, drops it, and gives the position of the last.
    async fn scan(&self, after: i64, selection: Selection, visit: Visitor) -> Result<i64, Error>;
    async fn blob(&self, hash: String) -> Result<Option<Vec<u8>>, Error>;
}

pub type Visitor = Box<dyn FnMut(Event) + Send>;

/// How long a lock may outlast its owner: a child between fork and exec has the file open too.
const LINGERING: Duration = Duration::from_secs(3);

/// The folder for a conversation's loose files: its lock, long reports and transcripts for hooks.
pub fn folder_of(data: &Path, conversation: &str) -> PathBuf {
    data.join("conversations").join(conversation)
}

/// The folder for its agents' scratch space. The path is short, since sockets are made in it.
pub fn scratch_of(data: &Path, conversation: &str) -> PathBuf {
    data.join("tmp").join(crate::util::text::head(conversation, 8))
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
    let began = Instant::now();
    let outcome = loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < LINGERING => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => break outcome,
        }
    };
    match outcome {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::usage(format!(
            "conversation {conversation} is in use by another deputize process; end that one first"
        ))),
        Err(error) => Err(Error::failed(format!("cannot lock {}: {error}", folder.display()))),
    }
}
