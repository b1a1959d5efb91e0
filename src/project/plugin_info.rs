//! What a plugin brings, as its user is shown it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Places;
use crate::definition::{Catalog, Level, Problem, Skills};
use crate::plugin::{self, Manifest, Remark};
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
    /// It was installed for a project, and not for the user.
    pub for_project: bool,
    /// The project's or the administrator's file whose choice overrules the user's.
    pub decided_by: Option<String>,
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

pub(super) fn problem(remark: &Remark) -> Problem {
    let level = if remark.is_error { Level::Error } else { Level::Warning };
    Problem { level, ..Problem::warning(&remark.path, &remark.message) }
}

pub(super) fn unreadable(name: &str, root: &Path, error: plugin::BadFile) -> PluginInfo {
    PluginInfo {
        name: name.to_owned(),
        path: root.display().to_string(),
        problems: vec![Problem::error(error.path, error.why)],
        ..PluginInfo::default()
    }
}

pub(super) fn describe(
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
