//! What the user has told us to remember: provider keys and trusted folders.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::json;

use super::json::read_json;
use super::{Places, write_private};
use crate::types::error::Error;

impl Places {
    /// The file that holds the keys of `deputize login`.
    pub fn keys_file(&self) -> PathBuf {
        self.data.join("keys.json")
    }

    /// The folder for the results of `deputize eval`.
    pub fn evals(&self) -> PathBuf {
        self.data.join("evals")
    }

    /// The file that holds the servers of `deputize mcp add`.
    pub fn servers_file(&self) -> PathBuf {
        self.config.join("mcp.json")
    }

    /// Saved keys, by provider.
    pub fn saved_keys(&self) -> Result<BTreeMap<String, String>, Error> {
        read_json(&self.keys_file())
    }

    pub fn save_key(&self, provider: &str, key: &str) -> Result<(), Error> {
        let mut keys = self.saved_keys()?;
        keys.insert(provider.to_owned(), key.to_owned());
        write_private(&self.keys_file(), &format!("{:#}\n", json!(keys)))
    }

    /// False if none was saved.
    pub fn forget_key(&self, provider: &str) -> Result<bool, Error> {
        let mut keys = self.saved_keys()?;
        if keys.remove(provider).is_none() {
            return Ok(false);
        }
        write_private(&self.keys_file(), &format!("{:#}\n", json!(keys))).map(|()| true)
    }

    fn trust_file(&self) -> PathBuf {
        self.data.join("trusted.json")
    }

    /// Whether the user trusts this very project. Trust does not reach repositories below it.
    pub fn is_trusted(&self) -> Result<bool, Error> {
        let trusted: BTreeSet<String> = read_json(&self.trust_file())?;
        Ok(self.root.to_str().is_some_and(|root| trusted.contains(root)))
    }

    pub fn set_trusted(&self, trust: bool) -> Result<(), Error> {
        let mut trusted: BTreeSet<String> = read_json(&self.trust_file())?;
        let root = self.root.to_str().map(str::to_owned);
        let root =
            root.ok_or_else(|| Error::usage("this folder's name is not UTF-8; use --trust"))?;
        if trust {
            trusted.insert(root);
        } else {
            trusted.remove(&root);
        }
        write_private(&self.trust_file(), &format!("{:#}\n", json!(trusted)))
    }
}
