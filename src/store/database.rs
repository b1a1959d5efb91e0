//! The schema and its queries.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use serde::Serialize;

use super::migrations::{self, FORMAT};
use crate::types::error::Error;
use crate::types::event::Event;

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(60);

/// A stored conversation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConversationInfo {
    /// What `--resume` takes.
    pub id: String,
    /// The folder that it ran in.
    pub folder: String,
    /// The start of its first prompt.
    pub title: String,
    /// When it last changed, in milliseconds since 1970.
    pub updated_ms: i64,
}

/// Which of a conversation's events to read.
#[derive(Clone, Debug)]
pub enum Selection {
    All,
    Agent(String),
    /// Those of these kinds, by their names in the stored JSON. Any that cannot be read are left
    /// out, so that one damaged conversation hides no other.
    Outline(&'static [&'static str]),
}

pub struct Database {
    connection: Connection,
    path: PathBuf,
}

pub(super) fn create_private(path: &Path) -> std::io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

impl Database {
    pub fn path(data: &Path) -> PathBuf {
        data.join("store.sqlite")
    }

    pub fn open(data: &Path) -> Result<Self, Error> {
        let path = Self::path(data);
        // Closing any handle on the file would drop the locks of this process's other connections.
        if !path.exists() {
            crate::config::private_folder(data).and_then(|()| create_private(&path)).map_err(
                |error| Error::failed(format!("cannot create {}: {error}", path.display())),
            )?;
        }
        let connection = Connection::open(&path).map_err(|error| explain(&path, &error))?;
        let mut database = Self { connection, path };
        database.run(|connection| connection.busy_timeout(PATIENCE))?;
        if database.version()? != FORMAT {
            database.migrate()?;
        }
        database.set_synced(false)?;
        // Rows are written once and rarely read, so a large page cache would only cost memory.
        database.run(|connection| connection.pragma_update(None, "cache_size", -512))?;
        Ok(database)
    }

    fn version(&self) -> Result<usize, Error> {
        let version: u32 =
            self.run(|c| c.pragma_query_value(None, "user_version", |row| row.get(0)))?;
        if version as usize > FORMAT {
            return Err(Error::failed(format!(
                "{} was written by a newer deputize (format {version}; this one reads up to {FORMAT}). \
                 Upgrade deputize, or set DEPUTIZE_HOME to another folder. Nothing was changed.",
                self.path.display(),
            )));
        }
        Ok(version as usize)
    }

    fn migrate(&mut self) -> Result<(), Error> {
        // SQLite does not queue a change of journal mode, so first starts take turns here.
        let turn = create_private(&self.path.with_extension("lock")).and_then(|file| {
            file.lock()?;
            Ok(file)
        });
        let _turn =
            turn.map_err(|error| Error::failed(format!("cannot lock the store: {error}")))?;
        if self.version()? == FORMAT {
            return Ok(());
        }
        let began = Instant::now();
        let setup = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL";
        while let Err(error) = self.connection.execute_batch(setup) {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
                || began.elapsed() > PATIENCE
            {
                return Err(explain(&self.path, &error));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        migrations::all().to_latest(&mut self.connection).map_err(|error| match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => explain(&self.path, &err),
            other => Error::failed(format!("cannot upgrade {}: {other}", self.path.display())),
        })
    }

    fn run<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        work(&self.connection).map_err(|error| explain(&self.path, &error))
    }

    /// Whether commits wait for the disk.
    pub(super) fn set_synced(&self, synced: bool) -> Result<(), Error> {
        self.run(|c| c.pragma_update(None, "synchronous", if synced { "FULL" } else { "NORMAL" }))
    }

    /// Writes a page as it is. The first write of a process waits for the disk, and this has it
    /// happen while there is other work to do.
    pub(super) fn warm_up(&self) {
        // A damaged store fails the reads, and is left alone. The first real write reports it.
        let _ = self.connection.execute_batch(
            "SELECT max(key) FROM conversations; SELECT max(sequence) FROM events;
             PRAGMA application_id = 0",
        );
    }

    /// Runs `work` in one transaction on the conversation, which is added if it is new.
    pub(super) fn write(
        &self,
        info: &ConversationInfo,
        work: impl FnOnce(&Rows) -> rusqlite::Result<()>,
    ) -> Result<(), Error> {
        self.run(|connection| {
            let immediate = rusqlite::TransactionBehavior::Immediate;
            let transaction = rusqlite::Transaction::new_unchecked(connection, immediate)?;
            // The time always moves, so that even an empty commit has a page to sync.
            let upsert =
                "INSERT INTO conversations (id, folder, title, updated_ms) VALUES (?, ?, ?, ?)
                ON CONFLICT (id) DO UPDATE SET updated_ms = max(updated_ms + 1, excluded.updated_ms)
                RETURNING key";
            let values = params![info.id, info.folder, info.title, info.updated_ms];
            let key = connection.prepare_cached(upsert)?.query_row(values, |row| row.get(0))?;
            work(&Rows { connection, key })?;
            transaction.commit()
        })
    }

    /// Every conversation, the latest first.
    pub fn conversations(&self) -> Result<Vec<ConversationInfo>, Error> {
        self.conversations_where("true", [])
    }

    /// The conversations in `folder` that have the agent `main`, the latest first.
    pub fn resumable(&self, folder: &Path, main: &str) -> Result<Vec<ConversationInfo>, Error> {
        let condition =
            "folder = ? AND EXISTS (SELECT 1 FROM events WHERE conversation = key AND agent = ?)";
        self.conversations_where(condition, [&*folder.to_string_lossy(), main])
    }

    fn conversations_where(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<ConversationInfo>, Error> {
        self.run(|connection| {
            let query = format!(
                "SELECT id, folder, title, updated_ms FROM conversations WHERE {condition}
                 ORDER BY updated_ms DESC"
            );
            let read = |row: &rusqlite::Row| {
                let (id, folder, title, updated_ms) = row.try_into()?;
                Ok(ConversationInfo { id, folder, title, updated_ms })
            };
            connection.prepare(&query)?.query_map(values, read)?.collect()
        })
    }

    /// The one conversation whose id is, or starts with, `id`.
    pub fn conversation(&self, id: &str) -> Result<ConversationInfo, Error> {
        let found = self.conversations_where("?1 != '' AND instr(id, ?1) = 1", [id])?;
        match <[_; 1]>::try_from(found) {
            Ok([info]) => Ok(info),
            Err(found) => Err(Error::usage(format!(
                "{} conversation has the id `{id}`; `deputize runs list` shows them",
                if found.is_empty() { "no" } else { "more than one" }
            ))),
        }
    }

    /// Shows `visit` the selected events in order, without holding them all.
    pub fn scan(
        &self,
        id: &str,
        selection: &Selection,
        mut visit: impl FnMut(Event),
    ) -> Result<(), Error> {
        self.scan_after(id, 0, selection, |event, _| visit(event)).map(drop)
    }

    /// Shows it all, each with the time when it was stored, which formats 1 and 2 did not keep.
    pub fn scan_timed(&self, id: &str, visit: impl FnMut(Event, Option<i64>)) -> Result<(), Error> {
        self.scan_after(id, 0, &Selection::All, visit).map(drop)
    }

    /// Shows it those after a position, and gives the position of the last.
    pub(super) fn scan_after(
        &self,
        id: &str,
        mut position: i64,
        selection: &Selection,
        mut visit: impl FnMut(Event, Option<i64>),
    ) -> Result<i64, Error> {
        let (condition, value) = match selection {
            Selection::All => ("?2 = ''", String::new()),
            Selection::Agent(agent) => ("agent = ?2", agent.clone()),
            // The JSON starts with a brace and the quoted name.
            Selection::Outline(kinds) => {
                ("instr(?2, substr(json, 2, instr(json, ':') - 2))", format!("{kinds:?}"))
            }
        };
        let unreadable = self.run(|connection| {
            let mut query = connection.prepare_cached(&format!(
                "SELECT agent, json, sequence, at_ms FROM events
                 WHERE conversation = (SELECT key FROM conversations WHERE id = ?1) AND {condition}
                 AND sequence > ?3 ORDER BY sequence"
            ))?;
            let mut rows = query.query(params![id, value, position])?;
            while let Some(row) = rows.next()? {
                position = row.get(2)?;
                match serde_json::from_slice(row.get_ref(1)?.as_bytes()?) {
                    Ok(kind) => visit(Event { agent: row.get(0)?, kind }, row.get(3)?),
                    Err(_) if matches!(selection, Selection::Outline(_)) => {}
                    Err(error) => return Ok(Some(error)),
                }
            }
            Ok(None)
        })?;
        unreadable.map_or(Ok(position), |error| {
            Err(Error::failed(format!(
                "cannot read conversation {id} in {}: {error}. A newer deputize wrote it, or it is \
                 damaged. Upgrade deputize, or remove it with `deputize runs delete {id}`.",
                self.path.display()
            )))
        })
    }

    pub fn blob(&self, id: &str, hash: &str) -> Result<Option<Vec<u8>>, Error> {
        let query = "SELECT content FROM blobs
            WHERE conversation = (SELECT key FROM conversations WHERE id = ?) AND hash = ?";
        self.run(|connection| connection.query_row(query, [id, hash], |row| row.get(0)).optional())
    }

    /// Removes a conversation and gives its space back to the file system.
    pub fn delete(&self, id: &str) -> Result<(), Error> {
        self.run(|connection| {
            // Pages that stay are wiped of its text; the others are cut off the file below.
            connection.pragma_update(None, "secure_delete", "FAST")?;
            let transaction = connection.unchecked_transaction()?;
            for table in ["events", "blobs"] {
                let owner = "(SELECT key FROM conversations WHERE id = ?)";
                connection
                    .execute(&format!("DELETE FROM {table} WHERE conversation = {owner}"), [id])?;
            }
            connection.execute("DELETE FROM conversations WHERE id = ?", [id])?;
            transaction.commit()?;
            connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            connection.pragma_update(None, "wal_checkpoint", "TRUNCATE")
        })
    }
}

/// Adds rows to one conversation, inside a transaction.
pub(super) struct Rows<'a> {
    connection: &'a Connection,
    key: i64,
}

impl Rows<'_> {
    pub fn event(&self, agent: &str, json: &str, at_ms: i64) -> rusqlite::Result<()> {
        let insert = "INSERT INTO events (conversation, agent, json, at_ms) VALUES (?, ?, ?, ?)";
        self.connection
            .prepare_cached(insert)?
            .execute(params![self.key, agent, json, at_ms])
            .map(drop)
    }

    pub fn blob(&self, hash: &str, content: &[u8]) -> rusqlite::Result<()> {
        let insert = "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)";
        self.connection.prepare_cached(insert)?.execute(params![self.key, hash, content]).map(drop)
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let unreadable = matches!(error, rusqlite::Error::FromSqlConversionFailure(..));
    let fix = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "The disk may be full: make room, then resume with --continue. Earlier steps are kept."
        }
        Some(ErrorCode::DatabaseBusy) => "Another process holds it; try again when that has ended.",
        code if unreadable
            || matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) =>
        {
            "It is damaged, and was left as it is. Move it away to start a new one."
        }
        _ => "Check the folder's permissions, or set DEPUTIZE_HOME to another folder.",
    };
    Error::failed(format!("cannot use the store {}: {error}. {fix}", path.display()))
}
