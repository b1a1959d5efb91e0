//! The marketplaces that the user has: listing, adding, updating and removing them.

use std::path::PathBuf;

use super::ledger::{self, Added, Ledger};
use super::settings::Settings;
use super::source::{Source, SourceError, in_source};
use super::store::{Progress, Store};
use super::{Catalogue, Origin, claude, policy};
use crate::types::error::Error;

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
}
