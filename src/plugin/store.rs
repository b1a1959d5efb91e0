//! Marketplaces, and the user's choices about installed plugins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::ledger::{self, Added, Ledger};
use super::options::key_name;
use super::settings::{LOCAL, Settings};
use super::source::{Source, SourceError};
use super::{Catalogue, Installed, Origin, PluginScope, claude, policy, survey};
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

/// A marketplace that plugins can be installed from.
pub struct Market {
    pub name: String,
    pub origin: Origin,
    pub commit: Option<String>,
    /// `None` if the settings name it, and it has not been fetched yet.
    pub location: Option<PathBuf>,
    pub(super) source: Result<Source, SourceError>,
}

impl Market {
    pub fn source(&self) -> String {
        self.source.as_ref().map_or_else(ToString::to_string, ToString::to_string)
    }

    pub fn catalogue(&self) -> Result<Catalogue, Error> {
        let name = &self.name;
        let fix = format!("run `deputize plugin marketplace update {name}`");
        let unfetched = || Error::failed(format!("the marketplace {name} is not fetched; {fix}"));
        let catalogue = Catalogue::read(self.location.as_deref().ok_or_else(unfetched)?);
        catalogue.map_err(|why| Error::failed(format!("the marketplace {name}: {why}")))
    }
}

impl Store {
    pub(super) fn ledger(&self) -> Result<Ledger, Error> {
        Ledger::read(&self.places).map_err(Error::failed)
    }

    /// Ours, then Claude Code's, then those that the settings name.
    pub fn marketplaces(&self) -> Result<Vec<Market>, Error> {
        let Self { places, trusted, .. } = self;
        let mut all = Vec::new();
        let settings = Settings::read(places).map_err(Error::usage)?;
        for (name, Added { source, folder, commit, for_projects }) in self.ledger()?.marketplaces {
            if for_projects && !self.names(&settings, *trusted, &name, &source) {
                continue;
            }
            let location = match (&source, folder) {
                (Source::Directory { path }, _) => Some(path.clone()),
                (_, folder) => folder.map(|folder| ledger::folder(places).join(folder)),
            };
            let location = match &source {
                Source::Git { path: Some(path), .. } => location.map(|top| top.join(path)),
                _ => location,
            };
            all.push(Market {
                name,
                origin: Origin::Deputize,
                commit,
                location,
                source: Ok(source),
            });
        }
        // Its being unreadable is reported with its plugins.
        let claudes = claude::marketplaces(places).unwrap_or_default();
        let claudes = claudes.as_object().into_iter().flatten().map(|(name, about)| {
            let location = about["installLocation"].as_str().map(PathBuf::from);
            (name, &about["source"], location.filter(|location| location.exists()))
        });
        let named = settings.marketplaces(*trusted).map(|(name, source)| (name, source, None));
        for (name, source, location) in claudes.chain(named) {
            if all.iter().all(|market| market.name != *name) {
                let source = Source::of_marketplace(source, &places.root);
                let name = name.clone();
                all.push(Market { name, origin: Origin::Claude, commit: None, location, source });
            }
        }
        Ok(all)
    }

    /// Whether the settings name this marketplace, with this source.
    fn names(&self, settings: &Settings, with_projects: bool, name: &str, source: &Source) -> bool {
        settings.marketplaces(with_projects).any(|(named, its)| {
            named == name
                && Source::of_marketplace(its, &self.places.root).is_ok_and(|its| its == *source)
        })
    }

    pub(super) fn marketplace(&self, name: &str) -> Result<Market, Error> {
        let mut all = self.marketplaces()?;
        if let Some(place) = all.iter().position(|market| market.name == name) {
            return Ok(all.swap_remove(place));
        }
        let settings = Settings::read(&self.places).map_err(Error::usage)?;
        let fix = if settings.marketplaces(true).any(|(named, _)| named == name) {
            "the project names it, so run `deputize trust` first"
        } else {
            "add it with `deputize plugin marketplace add SOURCE`"
        };
        Err(Error::usage(format!("there is no marketplace `{name}`; {fix}")))
    }

    /// Gives its name.
    pub async fn add_marketplace(
        &self,
        typed: &str,
        progress: Progress<'_>,
    ) -> Result<String, Error> {
        let source = Source::typed(typed, &self.places.cwd).map_err(Error::usage)?;
        self.fetch_marketplace(source, None, progress).await
    }

    /// Fetches its list again. Installed plugins stay as they are.
    pub async fn update_marketplace(
        &self,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        let source = self.marketplace(name)?.source;
        let source =
            source.map_err(|why| Error::failed(format!("the marketplace {name}: {why}")))?;
        self.fetch_marketplace(source, Some(name), progress).await.map(drop)
    }

    async fn fetch_marketplace(
        &self,
        source: Source,
        known_as: Option<&str>,
        progress: Progress<'_>,
    ) -> Result<String, Error> {
        let places = &self.places;
        let failed = |why: String| match known_as {
            Some(name) => Error::failed(format!("the marketplace {name} is not updated: {why}")),
            None => Error::failed(format!("no marketplace is added: {why}")),
        };
        if let Some(why) = policy::objection(&places.managed, Some(&source)) {
            return Err(failed(why));
        }
        let is_local = matches!(source, Source::Directory { .. });
        if !is_local {
            progress(&format!("Fetching {source}"));
        }
        let staged = ledger::stage(places)?;
        let fetched = source.fetch(staged.path(), &self.secrets).await;
        let fetched = fetched.map_err(|why| failed(why.to_string()))?;
        let own_name =
            Catalogue::read(&fetched.location).and_then(|it| it.name().map(str::to_owned));
        let own_name = own_name.map_err(|why| failed(in_source(&why, &fetched.top, &source)))?;
        let name = known_as.map_or(own_name, str::to_owned);
        if policy::reserves(&places.managed, &name, &source, &places.root) {
            return Err(failed(format!("the managed settings give `{name}` another source")));
        }
        let settings = Settings::read(places).map_err(Error::usage)?;
        let is_projects = known_as.is_some()
            && self.names(&settings, true, &name, &source)
            && !self.names(&settings, false, &name, &source);
        Ledger::change(places, |ledger| {
            let users = ledger.marketplaces.get(&name).filter(|it| !it.for_projects);
            let for_projects = is_projects && users.is_none();
            if let Some(other) = users.filter(|it| it.source != source) {
                let other = &other.source;
                return Err(failed(format!(
                    "`{name}` is the name of {other} already; remove that first"
                )));
            }
            let folder =
                (!is_local).then(|| ledger::keep(places, staged.path(), &name)).transpose()?;
            ledger.marketplaces.insert(
                name.clone(),
                Added { source, folder, commit: fetched.commit, for_projects },
            );
            Ok(())
        })?;
        Ok(name)
    }

    /// Also uninstalls the plugins that came from it, and gives their ids.
    pub fn remove_marketplace(&self, name: &str) -> Result<Vec<String>, Error> {
        if self.marketplace(name)?.origin != Origin::Deputize {
            let why = format!(
                "the marketplace {name} is Claude Code's or in its settings; remove it there"
            );
            return Err(Error::usage(why));
        }
        let mut ids = Vec::new();
        Ledger::change(&self.places, |ledger| {
            ledger.marketplaces.remove(name);
            ids.extend(
                ledger.installed.keys().filter(|id| id.ends_with(&format!("@{name}"))).cloned(),
            );
            let is_forced =
                |id: &String| self.places.managed.settings["enabledPlugins"][id] == true;
            // A refusal must come before any other plugin has lost its keys.
            ids.sort_by_key(|id| !is_forced(id));
            ids.iter().try_for_each(|id| self.forget(ledger, id))
        })?;
        Ok(ids)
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

    fn forget(&self, ledger: &mut Ledger, id: &str) -> Result<(), Error> {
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

/// A complaint about a fetched file, which names its source and not the passing folder `top`.
pub(super) fn in_source(why: &impl ToString, top: &Path, source: &impl ToString) -> String {
    why.to_string().replace(&*top.to_string_lossy(), &source.to_string())
}
