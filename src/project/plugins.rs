//! Listing, checking, installing and switching plugins.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::Project;
use super::plugin_info::{PluginInfo, describe, problem, unreadable};
use crate::definition::Problem;
use crate::plugin::{
    self, Catalogue, Manifest, Origin, PluginScope, Progress, Staged, State, Store,
};
use crate::types::error::Error;
use crate::util::text::one_line;

/// A list of plugins to install from.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Marketplace {
    /// What follows `@` in its plugins' ids.
    pub name: String,
    /// Its folder or address.
    pub source: String,
    /// The commit that was last fetched.
    pub commit: Option<String>,
    /// `deputize` or `claude`.
    pub added_by: &'static str,
    /// What it lists.
    pub plugins: Vec<Offer>,
    /// Why its list cannot be read.
    pub error: Option<String>,
}

/// A plugin that a marketplace lists.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Offer {
    /// `name@marketplace`.
    pub id: String,
    /// What it is for.
    pub description: String,
}

/// Plugins that have been fetched and read. Nothing is installed unless it is committed.
#[non_exhaustive]
pub struct Installation {
    /// Those that are new or have changed, with the plugins that they need.
    pub plugins: Vec<PluginInfo>,
    /// The ids of those that are installed already, with the same files.
    pub unchanged: Vec<String>,
    staged: Staged,
}

impl Installation {
    /// Installs them all, or none. One that only the project asks for is on only where a trusted
    /// project does so.
    pub fn commit(self) -> Result<(), Error> {
        self.staged.commit(None)
    }

    /// Installs them all for `scope`, or none.
    pub fn commit_for(self, scope: PluginScope) -> Result<(), Error> {
        self.staged.commit(Some(scope))
    }
}

/// The plugins and marketplaces of a user. A change holds for conversations opened after it.
pub struct PluginStore(Store);

impl Project {
    /// The user's plugins, as this folder sees them.
    pub fn plugins(&self) -> PluginStore {
        let secrets = self.secrets();
        PluginStore(Store { places: self.places.clone(), trusted: self.config.trusted, secrets })
    }
}

impl PluginStore {
    /// Every installed plugin, on or off, and warnings about the lists that they are in.
    pub fn list(&self) -> (Vec<PluginInfo>, Vec<String>) {
        self.described(|_| true)
    }

    /// The installed plugin with this id, or the only one with this name.
    pub fn get(&self, name: &str) -> Result<PluginInfo, Error> {
        let id = self.0.find(name)?.id;
        let found = self.described(|other| other == id).0.pop();
        found.ok_or_else(|| Error::failed(format!("{id} has just been uninstalled")))
    }

    fn described(&self, is_wanted: impl Fn(&str) -> bool) -> (Vec<PluginInfo>, Vec<String>) {
        let Store { places, trusted, .. } = &self.0;
        let survey = plugin::survey(places, *trusted);
        let mut all = Vec::new();
        for (installed, state) in survey.found.iter().filter(|(it, _)| is_wanted(&it.id)) {
            let mut info = match installed.manifest() {
                Ok(manifest) => describe(&manifest, places, |it| {
                    survey.answers.get(&installed.id, it).is_some()
                }),
                Err(error) => unreadable(installed.name(), &installed.root, error),
            };
            info.id = one_line(&installed.id, 300);
            info.commit.clone_from(&installed.commit);
            info.installed_by = name_of(installed.origin);
            info.for_project = installed.is_for_project;
            info.decided_by = installed.decided_by.as_ref().map(|it| it.display().to_string());
            info.why_off = match state {
                State::On(_) => None,
                State::Held(_) => Some("it waits for `deputize trust`".into()),
                State::Off(why) => Some(why.clone()),
                State::Broken(why) => Some(why.to_string()),
            };
            info.enabled = info.why_off.is_none();
            all.push(info);
        }
        (all, survey.warnings)
    }

    /// Reads the plugin or marketplace in a folder, and runs nothing. Gives each plugin there, and
    /// the problems of all files.
    pub fn validate(&self, folder: &Path) -> Result<(Vec<PluginInfo>, Vec<Problem>), Error> {
        let places = &self.0.places;
        let missing = |error| Error::usage(format!("cannot read {}: {error}", folder.display()));
        let mut top = places.cwd.join(folder).canonicalize().map_err(missing)?;
        if top.ends_with(".claude-plugin/plugin.json") {
            top.pop();
            top.pop();
        }
        let mut problems = Vec::new();
        let mut roots: Vec<(String, PathBuf, Value)> = Vec::new();
        if Catalogue::is_at(&top) {
            match Catalogue::read(&top) {
                Ok(catalogue) => {
                    problems.extend(catalogue.lint().iter().map(problem));
                    for (name, entry) in catalogue.entries() {
                        let root = catalogue.folder_of(entry).and_then(|it| it.canonicalize().ok());
                        let root = root.filter(|root| root.starts_with(&catalogue.root));
                        roots.extend(root.map(|root| (name.to_owned(), root, entry.clone())));
                    }
                }
                Err(error) => problems.push(Problem::error(error.path, error.why)),
            }
        } else if plugin::is_plugin(&top) {
            let name = top.file_name().unwrap_or_default().to_string_lossy().into_owned();
            roots.push((name, top, Value::Null));
        } else {
            let why = "it has no .claude-plugin/plugin.json, and no agents, skills or commands";
            problems.push(Problem::error(top, why));
        }
        let read = |(name, root, entry): (String, PathBuf, Value)| {
            let info = match Manifest::read(&name, &root, entry) {
                Ok(manifest) => describe(&manifest, places, |_| false),
                Err(error) => unreadable(&name, &root, error),
            };
            PluginInfo { id: name, ..info }
        };
        let plugins: Vec<_> = roots.into_iter().map(read).collect();
        problems.extend(plugins.iter().flat_map(|plugin| plugin.problems.clone()));
        Ok((plugins, problems))
    }

    /// Fetches plugins, each given as `name@marketplace`, a bare name, a folder or a git URL.
    pub async fn install(
        &self,
        names: &[String],
        progress: Progress<'_>,
    ) -> Result<Installation, Error> {
        Ok(self.installation(self.0.stage_install(names, progress).await?))
    }

    /// Fetches the latest files of installed plugins.
    pub async fn update(
        &self,
        names: &[String],
        progress: Progress<'_>,
    ) -> Result<Installation, Error> {
        Ok(self.installation(self.0.stage_update(names, progress).await?))
    }

    fn installation(&self, staged: Staged) -> Installation {
        let places = &self.0.places;
        let answers = plugin::survey(places, self.0.trusted).answers;
        let info = |it: &plugin::Prepared| {
            let mut info =
                describe(&it.manifest, places, |option| answers.get(&it.id, option).is_some());
            let why = "the link is left out: it leads nowhere, in a circle, or out of its source";
            info.problems.extend(it.left_out.iter().map(|link| Problem::warning(link, why)));
            for problem in &mut info.problems {
                // The folder that it waits in means nothing to the user.
                let path = problem.path.strip_prefix(&it.manifest.root).unwrap_or(&problem.path);
                problem.path = Path::new(&info.name).join(path);
            }
            PluginInfo {
                id: it.id.clone(),
                commit: it.commit.clone(),
                installed_by: "deputize",
                ..info
            }
        };
        let plugins = staged.plugins.iter().map(info).collect();
        Installation { plugins, unchanged: staged.unchanged.clone(), staged }
    }

    /// Removes a plugin that deputize installed, and its options. Gives its id.
    pub fn uninstall(&self, name: &str) -> Result<String, Error> {
        self.0.uninstall(name)
    }

    /// Records the user's choice, which a project's settings can overrule. Gives what came of it.
    pub fn set_enabled(&self, name: &str, enabled: bool) -> Result<PluginInfo, Error> {
        self.set_enabled_for(name, enabled, PluginScope::User).map(|(plugin, _)| plugin)
    }

    /// The same for any scope. Also gives the file that holds the choice.
    pub fn set_enabled_for(
        &self,
        name: &str,
        enabled: bool,
        scope: PluginScope,
    ) -> Result<(PluginInfo, PathBuf), Error> {
        let (id, file) = self.0.set_enabled(name, enabled, scope)?;
        Ok((self.get(&id)?, file))
    }

    /// Sets one of a plugin's options.
    pub fn configure(&self, name: &str, key: &str, value: &str) -> Result<(), Error> {
        self.0.configure(name, key, value)
    }

    /// Those that deputize or Claude Code has added, and those that the settings name.
    pub fn marketplaces(&self) -> Result<Vec<Marketplace>, Error> {
        let describe = |market: plugin::Market| {
            let catalogue = market.catalogue();
            let offer = |(name, entry): (&str, &Value)| Offer {
                id: format!("{name}@{}", market.name),
                description: one_line(entry["description"].as_str().unwrap_or_default(), 1000),
            };
            Marketplace {
                plugins: catalogue.iter().flat_map(Catalogue::entries).map(offer).collect(),
                error: catalogue.err().map(|error| error.to_string()),
                source: market.source(),
                added_by: name_of(market.origin),
                commit: market.commit,
                name: market.name,
            }
        };
        Ok(self.0.marketplaces()?.into_iter().map(describe).collect())
    }

    /// Adds the one in a folder, at a git URL, at GitHub's `owner/repo` or in a `.json` file on a
    /// server. Gives its name.
    pub async fn add_marketplace(
        &self,
        source: &str,
        progress: Progress<'_>,
    ) -> Result<String, Error> {
        self.0.add_marketplace(source, progress).await
    }

    /// Fetches its list again. Installed plugins stay as they are.
    pub async fn update_marketplace(
        &self,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        self.0.update_marketplace(name, progress).await
    }

    /// Removes it and the plugins that came from it, and gives their ids.
    pub fn remove_marketplace(&self, name: &str) -> Result<Vec<String>, Error> {
        self.0.remove_marketplace(name)
    }
}

fn name_of(origin: Origin) -> &'static str {
    match origin {
        Origin::Flag => "flag",
        Origin::Deputize => "deputize",
        Origin::Claude => "claude",
    }
}
