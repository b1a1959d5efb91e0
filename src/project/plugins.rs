//! Listing, checking, installing and switching plugins.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::Project;
use crate::config::Places;
use crate::definition::{Catalog, Level, Problem, Skills};
use crate::plugin::{self, Catalogue, Manifest, Origin, Progress, Remark, Staged, State, Store};
use crate::types::error::Error;
use crate::util::text::one_line;

/// A plugin, and what it brings.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PluginInfo {
    /// `name@marketplace`.
    pub id: String,
    /// What comes before the colon in the names of its parts.
    pub name: String,
    /// What its manifest or its marketplace's entry says.
    pub version: Option<String>,
    /// The commit that its files are from.
    pub commit: Option<String>,
    /// What it is for.
    pub description: String,
    /// Its folder.
    pub path: String,
    /// `deputize`, `claude` or `flag`.
    pub installed_by: &'static str,
    /// Whether it loads here.
    pub enabled: bool,
    /// Why it does not.
    pub why_off: Option<String>,
    /// The names of its agents.
    pub agents: Vec<String>,
    /// The names of its skills and commands.
    pub skills: Vec<String>,
    /// The file names of its workflows.
    pub workflows: Vec<String>,
    /// Each hook, MCP server and program that it runs outside the sandbox.
    pub runs: Vec<String>,
    /// What its `userConfig` asks for.
    pub options: Vec<PluginOption>,
    /// What is wrong in its files, or has no effect.
    pub problems: Vec<Problem>,
}

/// Something that a plugin asks its user for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PluginOption {
    /// Its name.
    pub key: String,
    /// What it is for.
    pub description: String,
    /// Its value is kept like a key.
    pub sensitive: bool,
    /// It is required, and has no value yet.
    pub missing: bool,
}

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
    /// Installs them all, or none.
    pub fn commit(self) -> Result<(), Error> {
        self.staged.commit()
    }
}

/// The plugins and marketplaces of a user. A change holds for conversations opened after it.
pub struct PluginStore(Store);

impl Project {
    /// The user's plugins, as this folder sees them.
    pub fn plugins(&self) -> PluginStore {
        let secrets = self.models.secrets(&self.config);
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
        self.get(&self.0.set_enabled(name, enabled)?)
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

fn problem(remark: &Remark) -> Problem {
    let level = if remark.is_error { Level::Error } else { Level::Warning };
    Problem { level, ..Problem::warning(&remark.path, &remark.message) }
}

fn unreadable(name: &str, root: &Path, error: plugin::BadFile) -> PluginInfo {
    PluginInfo {
        name: name.to_owned(),
        path: root.display().to_string(),
        problems: vec![Problem::error(error.path, error.why)],
        ..PluginInfo::default()
    }
}

fn describe(
    manifest: &Manifest,
    places: &Places,
    has_value: impl Fn(&plugin::Declared) -> bool,
) -> PluginInfo {
    let plugin = manifest.plugin();
    let (agents, mut problems) = Catalog::of_plugin(places, &plugin);
    let (skills, of_skills) = Skills::of_plugin(places, &plugin);
    problems.splice(..0, manifest.lint().iter().chain(&plugin.remarks).map(problem));
    problems.extend(of_skills);
    let unused = plugin.unused.iter().map(|what| format!("deputize does not use its {what}"));
    problems.extend(unused.map(|message| Problem::warning(&plugin.root, message)));

    let of_skills = skills.iter().flat_map(|skill| skill.programs());
    let mut runs = Vec::new();
    for line in plugin
        .programs()
        .into_iter()
        .chain(of_skills)
        .map(|line| one_line(&line.trim().replace('\n', " ↵ "), usize::MAX))
    {
        if !runs.contains(&line) {
            runs.push(line);
        }
    }
    let option = |it: &plugin::Declared| PluginOption {
        key: it.key.clone(),
        description: it.description.clone(),
        sensitive: it.is_sensitive,
        missing: it.is_required && !it.has_default() && !has_value(it),
    };
    let file_name = |file: &PathBuf| file.file_name().unwrap_or_default().display().to_string();
    PluginInfo {
        name: plugin.name.clone(),
        version: manifest.label("version"),
        description: manifest.label("description").unwrap_or_default(),
        path: plugin.root.display().to_string(),
        enabled: manifest.is_on_by_default(),
        agents,
        skills: skills.iter().map(|skill| skill.name.clone()).collect(),
        workflows: plugin.workflow_files().iter().map(file_name).collect(),
        runs,
        options: plugin.options.iter().map(option).collect(),
        problems,
        ..PluginInfo::default()
    }
}
