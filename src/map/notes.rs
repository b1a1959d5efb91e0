//! What a map that has not run to its end tells the next run, in a file beside the out file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::types::error::Error;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The branch that it merges into.
    pub branch: Option<String>,
    /// The conversation of the run that is under way, or was cut off.
    pub conversation: Option<String>,
    /// The branches of tries that were cut off.
    pub leftovers: Vec<String>,
    /// The id of each agent of that conversation that a pause left unfinished, with its item.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub paused: BTreeMap<String, String>,
}

pub fn file(out: &Path) -> PathBuf {
    out.with_added_extension("running")
}

impl Notes {
    pub fn read(out: &Path) -> Result<Self, Error> {
        let path = file(out);
        let notes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        notes.map_err(|error| Error::usage(format!("{}: {error}; delete it", path.display())))
    }

    pub fn write(&self, out: &Path) -> Result<(), Error> {
        let path = file(out);
        let draft = out.with_added_extension("next");
        if *self == Self::default() {
            // It is often not there.
            let _ = fs::remove_file(path);
            return Ok(());
        }
        let write = || {
            fs::write(&draft, serde_json::to_vec(self)?)?;
            fs::rename(&draft, &path)
        };
        write().map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))
    }
}
