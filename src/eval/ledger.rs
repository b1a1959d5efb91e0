//! What earlier runs of a suite have found, so that a later one makes only the trials that are left.

use std::collections::{HashMap, HashSet};
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Trial;
use crate::config::private_folder;
use crate::types::error::Error;
use crate::util::text::hash;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// This conversation may have worktrees.
    Begun(String),
    /// It has none left.
    Cleared(String),
    /// A trial's result, under the hash of all that it depends on.
    Ended(String, Box<Trial>),
    /// These results are to be made again.
    Dropped(Vec<String>),
}

/// A file of lines that one process at a time appends to. The default keeps nothing.
#[derive(Default)]
pub struct Ledger {
    file: Option<File>,
    pub results: HashMap<String, Trial>,
    /// The conversations of trials that were killed.
    pub uncleared: HashSet<String>,
}

impl Ledger {
    /// The one in `folder` for the suite in the file `suite`.
    pub fn open(folder: &Path, suite: &Path) -> Result<Self, Error> {
        let name = hash(suite.as_os_str().as_encoded_bytes());
        let path = folder.join(format!("{name:.16}.jsonl"));
        let unusable = |why: io::Error| Error::failed(format!("{}: {why}", path.display()));
        private_folder(folder).map_err(unusable)?;
        let file = File::options().create(true).read(true).append(true).open(&path);
        let mut file = file.map_err(unusable)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::usage("another eval of this file is running"),
            TryLockError::Error(error) => unusable(error),
        })?;
        let mut content = Vec::new();
        file.read_to_end(&mut content).map_err(unusable)?;
        let mut ledger = Self { file: Some(file), ..Self::default() };
        // A line that a kill has cut is passed over.
        for line in content.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice) {
            match line {
                Line::Begun(id) => _ = ledger.uncleared.insert(id),
                Line::Cleared(id) => _ = ledger.uncleared.remove(&id),
                Line::Ended(key, trial) => _ = ledger.results.insert(key, *trial),
                Line::Dropped(keys) => keys.iter().for_each(|key| _ = ledger.results.remove(key)),
            }
        }
        Ok(ledger)
    }

    pub fn add(&self, line: &Line) -> Result<(), Error> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        let written = file.write_all(format!("\n{}", serde_json::json!(line)).as_bytes());
        written.map_err(|why| Error::failed(format!("cannot keep the results: {why}")))
    }
}
