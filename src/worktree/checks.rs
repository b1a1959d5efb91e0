//! The checks that an agent had, kept with its worktree for the test of its merge.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::record::Slot;
use crate::types::error::Error;

/// What it takes to run an agent's checks again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    pub commands: Vec<MergeCheck>,
    /// The `worktree.setup` that the agent had.
    pub setup: Option<String>,
    /// What the agent could not read, from the root if it is in the project.
    pub hidden: BTreeSet<PathBuf>,
    /// The scripts of the checks that its task was to change.
    pub assigned: BTreeSet<String>,
    /// It changed a script, so the checks have not run on its files as they are.
    pub ran_originals: bool,
    /// It has been open for changes since its agent ended, with the same consequence.
    pub revisited: bool,
}

/// A command that must pass on the result of a merge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergeCheck {
    /// Its text.
    pub command: String,
    /// Where it runs, from the repository's root.
    pub folder: PathBuf,
    /// Whether it has the network.
    pub network: bool,
}

impl MergeCheck {
    /// A check that runs in `folder`, which is given from the repository's root.
    pub fn new(command: impl Into<String>, folder: impl Into<PathBuf>, network: bool) -> Self {
        Self { command: command.into(), folder: folder.into(), network }
    }
}

impl Checks {
    pub(super) fn of(slot: &Slot) -> Result<Self> {
        let path = file(slot);
        let failed = || format!("cannot read {}", path.display());
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => serde_json::from_slice(&read.with_context(failed)?).with_context(failed),
        }
    }

    /// Changes those of a worktree, and gives them as they are then.
    pub(super) fn update(slot: &Slot, update: impl FnOnce(&mut Self)) -> Result<Self> {
        let mut checks = Self::of(slot)?;
        update(&mut checks);
        slot.replace(&file(slot), &serde_json::to_vec(&checks)?)?;
        Ok(checks)
    }

    pub fn add(&mut self, check: MergeCheck) {
        if !self.commands.contains(&check) {
            self.commands.push(check);
        }
    }

    /// Takes on those of another change, to test the two together.
    pub(super) fn join(&mut self, other: &Self) {
        other.commands.iter().for_each(|check| self.add(check.clone()));
        self.setup = self.setup.take().or(other.setup.clone());
        self.hidden.extend(other.hidden.iter().cloned());
        self.assigned.extend(other.assigned.iter().cloned());
    }

    pub(super) fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.hidden.contains(it))
    }
}

impl Worktree {
    pub fn is_owned_by(&self, owner: &str) -> bool {
        self.record.owner == owner
    }

    /// Where its agent's baseline is kept, out of the agent's reach.
    pub fn baseline_file(&self) -> PathBuf {
        self.slot.state().join("baseline.json")
    }

    /// Changes what its merge will be tested with.
    pub fn update_checks(&self, update: impl FnOnce(&mut Checks)) -> Result<(), Error> {
        Checks::update(&self.slot, update).map(drop).map_err(super::library_error)
    }
}

fn file(slot: &Slot) -> PathBuf {
    slot.state().join("checks.json")
}
