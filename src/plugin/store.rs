//! The user's choices about installed plugins: switching, configuring and uninstalling them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::ledger::{self, Ledger};
use super::options::key_name;
use super::settings::{LOCAL, Settings};
use super::{Installed, Origin, PluginScope, survey};
use crate::config::{Places, save_plugin_choice, write_private};
use crate::types::error::Error;
use crate::util::secrets::Secrets;

/// Told each step that may take a while.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Changes what is installed.
pub struct Store {
    pub places: Places,
    pub trusted: bool,
    pub secrets: Secrets,
}

impl Store {
    pub(super) fn ledger(&self) -> Result<Ledger, Error> {
        Ledger::read(&self.places).map_err(Error::failed)
    }

    /// The installed plugin with this id, or the only one with this name.
    pub fn find(&self, wanted: &str) -> Result<Installed, Error> {
        self.ledger()?;
        let all =
            survey(&self.places, self.trusted).found.into_iter().map(|(installed, _)| installed);
        let mut found: Vec<_> = all.filter(|it| it.id == wanted || it.name() == wanted).collect();
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().map(|it| it.id.as_str()).collect();
            return Err(Error::usage(format!("name one of {}", ids.join(", "))));
        }
        let fix = "`deputize plugin list` shows those that are";
        found.pop().ok_or_else(|| Error::usage(format!("no plugin `{wanted}` is installed; {fix}")))
    }

    /// The same, if deputize installed it.
    pub(super) fn find_own(&self, wanted: &str) -> Result<String, Error> {
        let Installed { id, origin, .. } = self.find(wanted)?;
        if origin == Origin::Deputize {
            return Ok(id);
        }
        Err(Error::usage(format!(
            "deputize did not install {id}, and does not change its files. Do that in Claude Code, \
             or run `deputize plugin disable {id}`"
        )))
    }

    /// Gives its id. Its data folder stays.
    pub fn uninstall(&self, wanted: &str) -> Result<String, Error> {
        let id = self.find_own(wanted)?;
        Ledger::change(&self.places, |ledger| self.forget(ledger, &id))?;
        // The shared file is for others too, so only the user's own stops asking for it.
        let local = self.places.root.join(LOCAL);
        let settings = Settings::read(&self.places).map_err(Error::usage)?;
        if self.places.root != self.places.home
            && settings.projects_say(&id) == Some((&local, true))
        {
            save_plugin_choice(&local, &id, None)?;
        }
        Ok(id)
    }

    pub(super) fn forget(&self, ledger: &mut Ledger, id: &str) -> Result<(), Error> {
        let managed = &self.places.managed;
        if managed.settings["enabledPlugins"][id] == true {
            let file = managed.file();
            let why = format!("{id} cannot be uninstalled: {} switches it on", file.display());
            return Err(Error::usage(why));
        }
        ledger.installed.remove(id);
        ledger.enabled.remove(id);
        ledger.options.remove(id);
        let mut keys: BTreeMap<_, _> = self.places.saved_keys()?;
        let count = keys.len();
        keys.retain(|name, _| !name.starts_with(&key_name(id, "")));
        if keys.len() == count {
            return Ok(());
        }
        write_private(&self.places.keys_file(), &format!("{:#}\n", serde_json::json!(keys)))
    }

    /// Gives its id, and the file that holds the choice.
    pub fn set_enabled(
        &self,
        wanted: &str,
        enabled: bool,
        scope: PluginScope,
    ) -> Result<(String, PathBuf), Error> {
        let id = self.find(wanted)?.id;
        if let Some(file) = scope.file(&self.places)? {
            save_plugin_choice(&file, &id, Some(enabled))?;
            return Ok((id, file));
        }
        Ledger::change(&self.places, |ledger| {
            ledger.enabled.insert(id.clone(), enabled);
            Ok(())
        })?;
        Ok((id, ledger::file(&self.places)))
    }

    /// Sets one of its options. A sensitive value is kept with the keys.
    pub fn configure(&self, wanted: &str, key: &str, typed: &str) -> Result<(), Error> {
        let installed = self.find(wanted)?;
        let id = &installed.id;
        let options = installed.manifest().map_err(Error::failed)?.plugin().options;
        let Some(option) = options.iter().find(|option| option.key == key) else {
            let keys: Vec<_> = options.iter().map(|option| option.key.as_str()).collect();
            let keys = if keys.is_empty() { "none".into() } else { keys.join(", ") };
            return Err(Error::usage(format!("{id} has no option `{key}`; it has {keys}")));
        };
        let value = option.parse(typed, &self.places.cwd);
        let value =
            value.map_err(|kind| Error::usage(format!("`{key}` of {id} must be {kind}")))?;
        Ledger::change(&self.places, |ledger| {
            if option.is_sensitive {
                return self.places.save_key(&key_name(id, key), typed);
            }
            ledger.options.entry(id.clone()).or_default().insert(key.to_owned(), value);
            Ok(())
        })
    }
}
