//! Which plugins there are, and which of them are switched on.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ledger::{self, Ledger};
use super::options::Answers;
use super::settings::{SHARED, Settings};
use super::source::Source;
use super::{BadFile, Manifest, claude, is_plugin, policy};
use crate::config::Places;
use crate::util::parallel::map_in_parallel;

/// A plugin whose files are on this machine.
#[derive(Default)]
pub struct Installed {
    /// `name@marketplace`.
    pub id: String,
    pub root: PathBuf,
    pub commit: Option<String>,
    pub origin: Origin,
    /// It was installed for a project, and not for the user.
    pub is_for_project: bool,
    /// The administrator switches it on.
    pub is_forced: bool,
    /// The settings file whose choice overrules the user's.
    pub decided_by: Option<PathBuf>,
    /// Its marketplace's entry.
    pub(super) entry: Value,
    /// Its marketplace's source, or else its own.
    pub(super) source: Option<Source>,
}

/// Who put a plugin there.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Origin {
    #[default]
    Flag,
    Deputize,
    Claude,
}

pub enum State {
    On(Manifest),
    /// It waits for the folder to be trusted.
    Held(Manifest),
    Off(String),
    Broken(BadFile),
}

#[derive(Default)]
pub struct Survey {
    /// The strongest first.
    pub found: Vec<(Installed, State)>,
    /// The ids of those that the project would switch off, if it were trusted.
    pub spared: Vec<String>,
    pub answers: Answers,
    pub warnings: Vec<String>,
}

impl Installed {
    pub fn name(&self) -> &str {
        self.id.rsplit_once('@').map_or(&self.id, |(name, _)| name)
    }

    pub fn manifest(&self) -> Result<Manifest, BadFile> {
        Manifest::read(self.name(), &self.root, self.entry.clone())
    }
}

/// Those that the administrator switches on, those of `--plugin-dir`, then ours, then Claude Code's.
pub fn survey(places: &Places, trusted: bool) -> Survey {
    let mut survey = Survey::default();
    let warnings = &mut survey.warnings;
    let settings = match Settings::read(places) {
        Ok(settings) => settings,
        Err(error) => {
            warnings.push(format!("no plugins are loaded: {error}"));
            return survey;
        }
    };
    let ledger = Ledger::read(places).unwrap_or_else(|error| {
        warnings.push(format!("the plugins that deputize installed are not loaded: {error}"));
        Ledger::default()
    });
    let mut all: Vec<_> = places.plugin_dirs.iter().flat_map(|it| given(it, warnings)).collect();
    all.extend(ledger.installed.iter().map(|(id, record)| Installed {
        id: id.clone(),
        root: ledger::folder(places).join(&record.folder),
        commit: record.commit.clone(),
        origin: Origin::Deputize,
        entry: record.entry.clone(),
        source: Some(record.origin.clone()),
        is_for_project: record.for_projects,
        ..Installed::default()
    }));
    all.extend(claude::installed(places, warnings));
    let mut ids = HashSet::new();
    all.retain(|installed| ids.insert(installed.id.clone()));

    for installed in all.iter_mut().filter(|it| it.origin != Origin::Flag) {
        let managed = settings.managed_choice(&installed.id);
        installed.is_forced = managed == Some(true);
        let projects = settings.projects_say(&installed.id).filter(|_| trusted);
        let managed = managed.map(|_| places.managed.file());
        installed.decided_by = managed.or(projects.map(|(file, _)| file.to_owned()));
    }
    all.sort_by_key(|installed| !installed.is_forced);

    let mut missing = settings.wanted();
    missing.retain(|id| !ids.contains(*id) && ledger.enabled.get(*id) != Some(&false));
    // Claude Code has these in itself.
    missing.retain(|id| !id.ends_with("@builtin"));
    if !missing.is_empty() {
        let ids = missing.join(" ");
        warnings.push(format!(
            "the settings ask for plugins that are not installed; run `deputize plugin install {ids}`"
        ));
    }

    let mut owners: HashMap<String, (String, Origin)> = HashMap::new();
    let states = map_in_parallel(&all, |installed| {
        let users_choice = ledger.enabled.get(&installed.id).copied();
        state_of(installed, users_choice, &settings, places, trusted)
    });
    for (installed, mut state) in all.into_iter().zip(states) {
        if let State::On(manifest) = &state {
            let own = (installed.id.clone(), installed.origin);
            let (owner, origin) = owners.entry(manifest.name.clone()).or_insert(own);
            if *owner != installed.id {
                let why = format!("{owner} has the same name");
                if *origin != Origin::Flag {
                    warnings.push(format!("the plugin {} is not loaded: {why}", installed.id));
                }
                state = State::Off(why);
            } else if installed.origin != Origin::Flag
                && !installed.is_forced
                && settings.projects_choice(&installed.id) == Some(false)
            {
                survey.spared.push(installed.id.clone());
            }
        }
        survey.found.push((installed, state));
    }
    if !survey.found.is_empty() {
        survey.answers = Answers {
            own: ledger.options,
            claudes: settings.user["pluginConfigs"].clone(),
            keys: places.saved_keys().unwrap_or_default(),
        };
    }
    survey
}

fn state_of(
    installed: &Installed,
    users_choice: Option<bool>,
    settings: &Settings,
    places: &Places,
    trusted: bool,
) -> State {
    if installed.origin == Origin::Flag {
        return installed.manifest().map_or_else(State::Broken, State::On);
    }
    if let Some(why) = policy::objection(&places.managed, installed.source.as_ref()) {
        return State::Off(why);
    }
    if installed.entry["source"]["source"] == "command" && places.managed.bars_command_sources() {
        return State::Off("the managed settings forbid plugins that a command installs".into());
    }
    let switched_off = || {
        let file = installed.decided_by.clone().unwrap_or_else(|| places.home.join(SHARED));
        State::Off(format!("{} switches it off", file.display()))
    };
    match settings.managed_choice(&installed.id) {
        Some(true) => return installed.manifest().map_or_else(State::Broken, State::On),
        Some(false) => return switched_off(),
        None => {}
    }
    // To switch a plugin off is no narrowing: it may hold the user's guards.
    let projects_choice = settings.projects_choice(&installed.id).filter(|&on| on || trusted);
    let is_own_choice = users_choice.is_some();
    let users_choice = users_choice.or(settings.users_choice(&installed.id));
    match (projects_choice, users_choice) {
        (None, Some(false)) if is_own_choice => {
            return State::Off("you have switched it off".into());
        }
        (Some(false), _) | (None, Some(false)) => return switched_off(),
        _ => {}
    }
    let manifest = match installed.manifest() {
        Ok(manifest) => manifest,
        Err(error) => return State::Broken(error),
    };
    let is_ours = installed.origin == Origin::Deputize;
    let awaits_project = is_ours && installed.is_for_project;
    let is_on_for_user = users_choice.unwrap_or(manifest.is_on_by_default() && !awaits_project);
    match projects_choice.unwrap_or(is_on_for_user) {
        false if awaits_project => {
            return State::Off("it is installed for the projects that ask for it".into());
        }
        false => {
            let fix = format!("`deputize plugin enable {}` switches it on", installed.id);
            return State::Off(format!("it is off by default; {fix}"));
        }
        true => {}
    }
    // In the home folder, what lies below is the user's own.
    let lies_in_project = installed.origin == Origin::Claude
        && manifest.root.starts_with(&places.root)
        && !places.home.starts_with(&places.root);
    let is_projects = !is_on_for_user || lies_in_project || (installed.is_for_project && !is_ours);
    if is_projects && !trusted { State::Held(manifest) } else { State::On(manifest) }
}

/// The plugin in a folder of `--plugin-dir`, or those in its subfolders.
fn given(folder: &Path, warnings: &mut Vec<String>) -> Vec<Installed> {
    let mut roots = vec![folder.to_owned()];
    if !is_plugin(folder) {
        roots = folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
        roots.retain(|root| is_plugin(root));
        roots.sort();
    }
    if roots.is_empty() {
        warnings.push(format!("--plugin-dir {}: it holds no plugin", folder.display()));
    }
    let installed = |root: PathBuf| {
        let own_name = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = Manifest::read(&own_name, &root, Value::Null).map_or(own_name, |it| it.name);
        Installed {
            id: format!("{name}@inline"),
            root,
            origin: Origin::Flag,
            ..Installed::default()
        }
    };
    roots.into_iter().map(installed).collect()
}
