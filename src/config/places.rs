//! Where the project and the user's files are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;

use super::Managed;
use crate::types::error::Error;
use crate::types::options::Options;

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
    /// What an administrator has set for this machine.
    pub managed: Arc<Managed>,
    /// Those of `--plugin-dir`.
    pub plugin_dirs: Vec<PathBuf>,
}

impl Places {
    /// The places for work in the folder that `options` name.
    pub fn find(options: &Options) -> Result<Self, Error> {
        Self::around(options.folder.as_deref().unwrap_or(".".as_ref()), options)
    }

    /// The places for work in `folder`. A home that `options` name wins over the environment's.
    pub fn around(folder: &Path, options: &Options) -> Result<Self, Error> {
        let existing = |folder: &Path| {
            let failed = |error| Error::usage(format!("cannot use {}: {error}", folder.display()));
            folder.canonicalize().map_err(failed)
        };
        let cwd = existing(folder)?;
        let [home, config, data] = match options.home.as_deref().map(existing).transpose()? {
            Some(home) => {
                [".", ".config/deputize", ".local/share/deputize"].map(|to| home.join(to))
            }
            None => from_environment(&cwd)?,
        };
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let root = cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&cwd);
        let managed = Managed::load()?;
        managed.check_sideloading("--plugin-dir", !options.plugin_dir.is_empty())?;
        let plugin_dirs = options.plugin_dir.iter().map(|given| {
            let found = cwd.join(given).canonicalize().ok().filter(|found| found.is_dir());
            found.ok_or_else(|| {
                Error::usage(format!("--plugin-dir {}: no such folder", given.display()))
            })
        });
        Ok(Self {
            root: root.to_owned(),
            home: real(&home),
            config: real(&config),
            data: real(&data),
            managed: Arc::new(managed),
            plugin_dirs: plugin_dirs.collect::<Result<_, _>>()?,
            cwd,
        })
    }
}

/// The home, config and data folders.
fn from_environment(cwd: &Path) -> Result<[PathBuf; 3], Error> {
    let base = etcetera::choose_base_strategy()
        .map_err(|_| Error::usage("cannot find your home folder; set HOME"))?;
    let data = match std::env::var_os("DEPUTIZE_HOME").filter(|value| !value.is_empty()) {
        Some(chosen) => cwd.join(chosen),
        None => base.data_dir().join("deputize"),
    };
    Ok([base.home_dir().to_owned(), base.config_dir().join("deputize"), data])
}
