//! The process's variables, with those that the settings put over them.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// One process can hold conversations in several projects, so its own variables are never changed.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// What the settings set.
    pub set: BTreeMap<String, String>,
}

impl Environment {
    pub fn get(&self, name: &str) -> Option<String> {
        self.set.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    /// The value without the blanks around it, unless that leaves nothing.
    pub fn stated(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Every variable. One that the settings replace comes twice, the second time as it is in force.
    pub fn all(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let set = self.set.iter().map(|(name, value)| (name.into(), value.into()));
        std::env::vars_os().chain(set)
    }
}
