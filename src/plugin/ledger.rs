//! Our record of plugins and marketplaces. It is one file that is replaced whole, and a folder
//! counts only once that names it, so a change is made entirely or not at all.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use super::source::Source;
use super::{BadFile, folder_name};
use crate::config::{Places, private_folder, write_private};
use crate::types::error::Error;
use crate::util::disk::remove_folder;

const FILE: &str = "plugins.json";
const COPIES: &str = "copies";
const STAGING: &str = "staging";
/// No download that is still under way is this old.
const ABANDONED: Duration = Duration::from_hours(24);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    pub marketplaces: BTreeMap<String, Added>,
    pub installed: BTreeMap<String, Record>,
    /// The user's choices, also about Claude Code's plugins.
    pub enabled: BTreeMap<String, bool>,
    pub options: BTreeMap<String, BTreeMap<String, Value>>,
}

/// A marketplace. Folders are from the ledger's own.
#[derive(Serialize, Deserialize)]
pub(super) struct Added {
    pub source: Source,
    /// `None` if it is read where it lies.
    pub folder: Option<PathBuf>,
    pub commit: Option<String>,
    /// It was fetched for a project that names it, and counts only in those that do.
    #[serde(default)]
    pub for_projects: bool,
}

/// A plugin.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub folder: PathBuf,
    /// The copy before the last update, which an open conversation may still use.
    pub previous: Option<PathBuf>,
    pub commit: Option<String>,
    /// The hash of its files.
    pub digest: String,
    /// Its marketplace's entry, as it was then.
    pub entry: Value,
    /// Its marketplace's source, or its own if it has no entry.
    pub origin: Source,
    /// It is on only where a project's settings switch it on.
    #[serde(default)]
    pub for_projects: bool,
}

pub(super) fn folder(places: &Places) -> PathBuf {
    places.data.join("plugins")
}

pub(super) fn file(places: &Places) -> PathBuf {
    folder(places).join(FILE)
}

fn unwritable(places: &Places, error: io::Error) -> Error {
    Error::failed(format!("cannot write in {}: {error}", folder(places).display()))
}

/// A new folder that goes away unless it is kept.
pub(super) fn stage(places: &Places) -> Result<TempDir, Error> {
    let staging = folder(places).join(STAGING);
    let made = private_folder(&staging).and_then(|()| TempDir::new_in(staging));
    made.map_err(|error| unwritable(places, error))
}

/// Moves a staged folder among the copies. Call it within [`Ledger::change`].
pub(super) fn keep(places: &Places, staged: &Path, id: &str) -> Result<PathBuf, Error> {
    let unique = uuid::Uuid::new_v4().simple().to_string();
    let copy = Path::new(COPIES).join(format!("{:.100}-{unique:.8}", folder_name(id)));
    let top = folder(places);
    let moved =
        private_folder(&top.join(COPIES)).and_then(|()| fs::rename(staged, top.join(&copy)));
    moved.map(|()| copy).map_err(|error| unwritable(places, error))
}

impl Ledger {
    pub fn read(places: &Places) -> Result<Self, BadFile> {
        let path = file(places);
        let read = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        read.map_err(|error| BadFile { path, why: format!("{error}. Fix it or move it away") })
    }

    /// Saves what `edit` makes of the ledger, unless that fails. One process at a time does so.
    pub fn change(
        places: &Places,
        edit: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let top = folder(places);
        let lock = private_folder(&top).and_then(|()| File::create(top.join("lock")));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.map_err(|error| unwritable(places, error))?;
        let mut ledger = Self::read(places).map_err(Error::failed)?;
        edit(&mut ledger)?;
        let text = serde_json::to_string_pretty(&ledger).map_err(Error::failed)?;
        write_private(&top.join(FILE), &text)?;
        ledger.sweep(&top);
        Ok(())
    }

    /// Makes a plugin the user's, and its marketplace too, since updates come from there.
    pub fn widen(&mut self, id: &str) {
        if let Some(record) = self.installed.get_mut(id) {
            record.for_projects = false;
        }
        if let Some(market) = id.rsplit_once('@').and_then(|it| self.marketplaces.get_mut(it.1)) {
            market.for_projects = false;
        }
    }

    /// Deletes the folders that nothing names. One that stays is tried again at the next change.
    fn sweep(&self, top: &Path) {
        let markets = self.marketplaces.values().flat_map(|market| &market.folder);
        let plugins = self.installed.values().flat_map(|it| it.previous.iter().chain([&it.folder]));
        let named: HashSet<PathBuf> = markets.chain(plugins).map(|it| top.join(it)).collect();
        let entries = |name| top.join(name).read_dir().into_iter().flatten().flatten();
        let unnamed = entries(COPIES).filter(|entry| !named.contains(&entry.path()));
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let abandoned = entries(STAGING).filter(|entry| age(entry) > Some(ABANDONED));
        unnamed.chain(abandoned).for_each(|entry| _ = remove_folder(&entry.path()));
    }
}
