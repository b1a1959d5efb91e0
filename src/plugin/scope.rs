//! Whom a plugin is switched on for.

use std::path::PathBuf;

use super::settings::{LOCAL, SHARED};
use crate::config::Places;
use crate::types::error::Error;

/// Whom a plugin is installed or switched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum PluginScope {
    /// You, in every project
    User,
    /// Everyone in this project, through .claude/settings.json
    Project,
    /// You, in this project, through .claude/settings.local.json
    Local,
}

impl PluginScope {
    /// The project's file that holds the choice. The user's are in the ledger.
    pub(super) fn file(self, places: &Places) -> Result<Option<PathBuf>, Error> {
        match self {
            Self::User => Ok(None),
            _ if places.root == places.home => {
                Err(Error::usage("your home folder is no project; use --scope user"))
            }
            Self::Project => Ok(Some(places.root.join(SHARED))),
            Self::Local => Ok(Some(places.root.join(LOCAL))),
        }
    }
}
