//! Installing and updating, in two steps: all is fetched and read, and only then put into force.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use super::ledger::{self, Ledger, Record};
use super::marketplace::Market;
use super::settings::Settings;
use super::source::{Fetched, Source, SourceError, in_source, within};
use super::store::{Progress, Store};
use super::{
    Catalogue, Installed, Manifest, Origin, PluginScope, copy, is_name, is_plugin, manifest,
    policy, survey,
};
use crate::config::{Places, save_plugin_choice};
use crate::types::error::Error;
use crate::util::disk::blocking;

/// The marketplace in the id of a plugin that came from none.
const DIRECT: &str = "direct";

/// Plugins that are ready to be installed. Dropping this leaves no trace of them.
pub struct Staged {
    pub plugins: Vec<Prepared>,
    /// The ids of those that are installed already, with the same files.
    pub unchanged: Vec<String>,
    /// The ids of those that only a project wants.
    for_project: HashSet<String>,
    places: Places,
    is_update: bool,
}

pub struct Prepared {
    pub id: String,
    pub manifest: Manifest,
    pub commit: Option<String>,
    /// Links that were not copied.
    pub left_out: Vec<PathBuf>,
    digest: String,
    entry: Value,
    origin: Source,
    _folder: TempDir,
}

enum Wanted {
    Listed { name: String, market: String },
    Direct(Source),
}

impl Store {
    /// Each of `typed` is `name@marketplace`, a name that one marketplace has, or a source.
    pub async fn stage_install(
        &self,
        typed: &[String],
        progress: Progress<'_>,
    ) -> Result<Staged, Error> {
        let mut wanted = VecDeque::new();
        for typed in typed {
            wanted.push_back(self.interpret(typed.trim())?);
        }
        self.stage(wanted, false, progress).await
    }

    /// Fetches the marketplaces of these plugins again, and then the plugins.
    pub async fn stage_update(
        &self,
        typed: &[String],
        progress: Progress<'_>,
    ) -> Result<Staged, Error> {
        let ledger = self.ledger()?;
        let mut fresh = HashSet::new();
        let mut wanted = VecDeque::new();
        for typed in typed {
            let id = self.find_own(typed)?;
            let (name, market) = id.rsplit_once('@').unwrap_or_default();
            if let Some(record) = ledger.installed.get(&id).filter(|it| it.entry.is_null()) {
                wanted.push_back(Wanted::Direct(record.origin.clone()));
                continue;
            }
            if fresh.insert(market.to_owned()) {
                self.update_marketplace(market, progress).await?;
            }
            wanted.push_back(Wanted::Listed { name: name.into(), market: market.into() });
        }
        self.stage(wanted, true, progress).await
    }

    fn interpret(&self, typed: &str) -> Result<Wanted, Error> {
        let listed =
            |name: &str, market: &str| Wanted::Listed { name: name.into(), market: market.into() };
        if let Some((name, market)) =
            typed.split_once('@').filter(|(a, b)| is_name(a) && is_name(b))
        {
            return Ok(listed(name, market));
        }
        let mut markets = self.marketplaces()?;
        markets.retain(|market| market.catalogue().is_ok_and(|it| it.entry(typed).is_some()));
        let ids: Vec<_> = markets.iter().map(|market| format!("{typed}@{}", market.name)).collect();
        match &markets[..] {
            [only] if is_name(typed) => Ok(listed(typed, &only.name)),
            [_, _, ..] => Err(Error::usage(format!("name one of {}", ids.join(", ")))),
            _ if is_name(typed) && !self.places.cwd.join(typed).exists() => {
                Err(Error::usage(format!(
                    "no marketplace has a plugin `{typed}`; `deputize plugin list --available` shows all"
                )))
            }
            _ => Source::typed(typed, &self.places.cwd).map(Wanted::Direct).map_err(Error::usage),
        }
    }

    async fn stage(
        &self,
        wanted: VecDeque<Wanted>,
        is_update: bool,
        progress: Progress<'_>,
    ) -> Result<Staged, Error> {
        let ledger = self.ledger()?;
        let settings = Settings::read(&self.places).map_err(Error::usage)?;
        let mut staged = Staged {
            plugins: Vec::new(),
            unchanged: Vec::new(),
            for_project: HashSet::new(),
            places: self.places.clone(),
            is_update,
        };
        let present = survey(&self.places, self.trusted).found.into_iter().map(|(it, _)| it);
        let present: Vec<_> = present.filter(|it| it.origin != Origin::Flag).collect();
        let mut known: HashSet<String> = present.iter().map(|it| it.id.clone()).collect();
        let mut done = HashSet::new();
        // With each, whether it is needed by one that is for the project.
        let mut wanted: VecDeque<_> = wanted.into_iter().map(|it| (it, false)).collect();
        while let Some((next, serves_project)) = wanted.pop_front() {
            let prepared = match next {
                Wanted::Listed { name, market } => {
                    self.prepare_listed(&name, &market, progress).await?
                }
                Wanted::Direct(source) => self.prepare_direct(source, progress).await?,
            };
            let id = prepared.id.clone();
            if !done.insert(id.clone()) {
                continue;
            }
            if let Some(forced) = present.iter().find(|it| prepared.would_displace(it)) {
                return Err(Error::usage(format!(
                    "{id} is not installed: it would replace {}, which {} switches on",
                    forced.id,
                    self.places.managed.file().display()
                )));
            }
            let for_project = match ledger.installed.get(&id) {
                Some(record) if is_update => record.for_projects,
                _ => serves_project || settings.only_project_wants(&id),
            };
            staged.for_project.extend(for_project.then(|| id.clone()));
            known.insert(id.clone());
            let (_, own_market) = id.rsplit_once('@').unwrap_or_default();
            for needed in prepared.manifest.dependencies() {
                let (name, market) = needed.split_once('@').unwrap_or((&needed, own_market));
                let is_there = known.iter().any(|id| id.split('@').next() == Some(name));
                if !is_there && market == DIRECT {
                    let why = |why| Error::usage(format!("{id} needs {name}: {why}"));
                    wanted.push_back((self.interpret(name).map_err(why)?, for_project));
                } else if !is_there {
                    let listed = Wanted::Listed { name: name.into(), market: market.into() };
                    wanted.push_back((listed, for_project));
                }
            }
            let is_same = |it: &Record| {
                let is_intact = ledger::folder(&self.places).join(&it.folder).is_dir();
                is_intact
                    && (&it.digest, &it.entry, &it.origin)
                        == (&prepared.digest, &prepared.entry, &prepared.origin)
            };
            if ledger.installed.get(&id).is_some_and(is_same) {
                staged.unchanged.push(id);
            } else {
                staged.plugins.push(prepared);
            }
        }
        Ok(staged)
    }

    async fn prepare_listed(
        &self,
        name: &str,
        market: &str,
        progress: Progress<'_>,
    ) -> Result<Prepared, Error> {
        let id = format!("{name}@{market}");
        let failed = |why: String| Error::failed(format!("{id} is not installed: {why}"));
        let market = self.fetched_marketplace(market, progress).await?;
        if let Some(why) = policy::objection(&self.places.managed, market.source.as_ref().ok()) {
            return Err(failed(why));
        }
        let catalogue = market.catalogue().map_err(|why| failed(why.to_string()))?;
        let Some(entry) = catalogue.entry(name).filter(|_| is_name(name)) else {
            return Err(Error::usage(not_listed(name, &market.name, &catalogue)));
        };
        let download = ledger::stage(&self.places)?;
        let fetched = match (catalogue.folder_of(entry), &market.source) {
            (Some(_), Ok(Source::Url { .. })) => {
                let why = "its source is a path, and the marketplace was added as a single file";
                return Err(failed(format!("{why}; add its repository instead")));
            }
            (Some(folder), _) => within(&catalogue.root, &folder).map(|location| Fetched {
                top: catalogue.root.clone(),
                location,
                commit: market.commit.clone(),
            }),
            (None, _) => {
                let source =
                    Source::of_plugin(&entry["source"]).map_err(|why| failed(why.to_string()))?;
                progress(&format!("Fetching {id} from {source}"));
                source.fetch(download.path(), &self.secrets).await
            }
        };
        let fetched = fetched.map_err(|why| failed(why.to_string()))?;
        progress(&format!("Copying {id}"));
        let origin = market.source.unwrap_or(Source::Directory { path: catalogue.root.clone() });
        let prepared = self.prepare(name, fetched, entry.clone(), origin).await;
        Ok(Prepared { id: id.clone(), ..prepared.map_err(|why| failed(why.to_string()))? })
    }

    async fn fetched_marketplace(
        &self,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<Market, Error> {
        if self.marketplace(name)?.location.is_none() {
            self.update_marketplace(name, progress).await?;
        }
        self.marketplace(name)
    }

    async fn prepare_direct(
        &self,
        source: Source,
        progress: Progress<'_>,
    ) -> Result<Prepared, Error> {
        let failed = |why: String| Error::failed(format!("{source} is not installed: {why}"));
        if let Some(why) = policy::objection(&self.places.managed, Some(&source)) {
            return Err(failed(why));
        }
        progress(&format!("Fetching {source}"));
        let download = ledger::stage(&self.places)?;
        let fetched = source.fetch(download.path(), &self.secrets).await;
        let fetched = fetched.map_err(|why| failed(why.to_string()))?;
        let root = &fetched.location;
        if Catalogue::is_at(root) && !root.join(manifest::FILE).is_file() {
            return Err(failed(
                "if it is a marketplace, use `deputize plugin marketplace add`".into(),
            ));
        }
        if !is_plugin(root) {
            return Err(failed(format!(
                "it has no {}, and no agents, skills or commands",
                manifest::FILE
            )));
        }
        let address = source.to_string();
        let address = address.split('#').next().unwrap_or_default().trim_end_matches('/');
        let name = address.rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git");
        let prepared = self.prepare(name, fetched, Value::Null, source.clone()).await;
        let prepared = prepared.map_err(|why| failed(why.to_string()))?;
        let name = &prepared.manifest.name;
        if !is_name(name) {
            return Err(failed(format!(
                "the name `{name}` may have only letters, digits, `-`, `_` and `.`"
            )));
        }
        Ok(Prepared { id: format!("{name}@{DIRECT}"), ..prepared })
    }

    async fn prepare(
        &self,
        name: &str,
        fetched: Fetched,
        entry: Value,
        origin: Source,
    ) -> Result<Prepared, SourceError> {
        let folder = ledger::stage(&self.places).map_err(std::io::Error::other)?;
        let store = ledger::folder(&self.places);
        let root = folder.path().canonicalize()?.join("plugin");
        let Fetched { top, location, commit } = fetched;
        let to = root.clone();
        let copied = blocking(move || copy::copy(&location, &top, &store, &to)).await?;
        let manifest = Manifest::read(name, &root, entry.clone());
        let manifest = manifest.map_err(|why| SourceError::Fetch(in_source(&why, &root, &name)))?;
        Ok(Prepared {
            id: name.to_owned(),
            manifest,
            commit,
            left_out: copied.left_out,
            digest: copied.digest,
            entry,
            origin,
            _folder: folder,
        })
    }
}

fn not_listed(name: &str, market: &str, catalogue: &Catalogue) -> String {
    let likeness = |other: &str| (strsim::jaro_winkler(name, other) * 1000.0) as u32;
    let names = catalogue.entries().map(|(name, _)| name);
    let nearest = names.filter(|other| likeness(other) > 800).max_by_key(|other| likeness(other));
    let fix = match (catalogue.new_name_of(name), nearest) {
        (Some(new), _) => format!("it is now called {new}"),
        (None, Some(nearest)) => format!("the nearest is {nearest}"),
        (None, None) => format!("if it is new, run `deputize plugin marketplace update {market}`"),
    };
    format!("the marketplace {market} has no plugin `{name}`; {fix}")
}

impl Prepared {
    /// Whether it has the name of a plugin that the administrator switches on, and is another.
    fn would_displace(&self, other: &Installed) -> bool {
        let is_itself = other.id == self.id
            && other.source.as_ref().is_some_and(|it| policy::is_same_place(it, &self.origin));
        let is_namesake = || other.manifest().is_ok_and(|it| it.name == self.manifest.name);
        other.is_forced && !is_itself && (other.id == self.id || is_namesake())
    }
}

impl Staged {
    /// Puts them all into force, in one step. With no `scope`, a plugin that only the project asks
    /// for is the project's, and any other the user's.
    pub fn commit(self, scope: Option<PluginScope>) -> Result<(), Error> {
        let Self { plugins, unchanged, for_project, places, is_update } = self;
        let scope_of = |id: &String| match for_project.contains(id) {
            true => scope.unwrap_or(PluginScope::Local),
            false => scope.unwrap_or(PluginScope::User),
        };
        let settings = Settings::read(&places).map_err(Error::usage)?;
        // An update switches on only what it newly needs.
        let mut wanted = if is_update { Vec::new() } else { unchanged };
        Ledger::change(&places, |ledger| {
            for Prepared { id, manifest, commit, digest, entry, origin, _folder, .. } in plugins {
                let folder = ledger::keep(&places, &manifest.root, &id)?;
                let earlier = ledger.installed.get(&id);
                let previous = earlier.map(|record| record.folder.clone());
                let for_projects = earlier.is_none_or(|record| record.for_projects);
                let is_users = scope_of(&id) == PluginScope::User;
                // To install a plugin is to want it, whatever was said of Claude Code's copy.
                if is_users && !is_update && previous.is_none() && manifest.is_on_by_default() {
                    ledger.enabled.insert(id.clone(), true);
                }
                wanted.extend((!is_update || previous.is_none()).then(|| id.clone()));
                let record =
                    Record { folder, previous, commit, digest, entry, origin, for_projects };
                ledger.installed.insert(id, record);
            }
            for id in &wanted {
                if scope_of(id) == PluginScope::User {
                    ledger.widen(id);
                } else if (scope.is_some() || settings.projects_choice(id).is_none())
                    && let Some(file) = scope_of(id).file(&places)?
                {
                    save_plugin_choice(&file, id, Some(true))?;
                }
            }
            Ok(())
        })
    }
}
