//! Where the project and the user's files are.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::error::Error;

/// The folders that one run works with. All are absolute, with links resolved where they exist.
#[derive(Clone, Debug)]
pub struct Places {
    /// The working folder.
    pub cwd: PathBuf,
    /// The repository's root, or the working folder outside a repository.
    pub root: PathBuf,
    /// The user's home.
    pub home: PathBuf,
    /// The user's settings and agents: `~/.config/deputize`.
    pub config: PathBuf,
    /// The store, worktrees, keys and the embedded model.
    pub data: PathBuf,
}

impl Places {
    /// The places for work in `folder`.
    pub fn find(folder: &Path) -> Result<Self, Error> {
        let cwd = folder.canonicalize().map_err(|error| {
            Error::usage(format!("cannot work in {}: {error}", folder.display()))
        })?;
        let base = etcetera::choose_base_strategy()
            .map_err(|_| Error::usage("cannot find your home folder; set HOME"))?;
        let data = match std::env::var_os("DEPUTIZE_HOME").filter(|value| !value.is_empty()) {
            Some(chosen) => cwd.join(chosen),
            None => base.data_dir().join("deputize"),
        };
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let root = cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&cwd);
        Ok(Self {
            root: root.to_owned(),
            home: real(base.home_dir()),
            config: real(&base.config_dir().join("deputize")),
            data: real(&data),
            cwd,
        })
    }
}
