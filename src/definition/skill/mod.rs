//! Finding skills and custom commands.

mod file;
mod fork;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use file::LoadError;
pub use file::Skill;
pub use template::Piece;

use crate::config::{Places, SkillOverride};
use crate::definition::format::files::{Lister, is_within, link_out, project_folders};
use crate::definition::format::problem::Problem;
use crate::definition::format::text;
use crate::plugin::{Plugin, Plugins};
use crate::util::parallel::map_in_parallel;

const LISTING_BUDGET: usize = 6000;

/// The user's skills, the project's and plugins'. On a clash the user's wins, and a skill beats a command.
#[derive(Clone, Debug, Default)]
pub struct Skills {
    /// Files that did not load, and what waits for trust.
    pub warnings: Vec<String>,
    problems: Vec<Problem>,
    skills: Vec<Skill>,
    plugin_folders: Vec<PathBuf>,
}

impl Skills {
    /// Reads every skills folder. An untrusted project's skills run no commands and approve nothing.
    pub fn load(places: &Places, trusted: bool, plugins: &Plugins) -> Self {
        let fence = (!trusted).then_some(places.root.as_path());
        let projects = project_folders(places).filter(|folder| *folder != places.home);
        let mut bases: Vec<_> = [(places.home.as_path(), None)]
            .into_iter()
            .chain(projects.map(|folder| (folder, fence)))
            .collect();

        let mut skills = Self::default();
        skills.add_skills(&places.managed.folder.join(".claude/skills"), None, places);
        if places.managed.keeps_to_plugins("skills") {
            bases.clear();
        } else {
            skills.add_skills(&places.config.join("skills"), None, places);
        }
        for &(base, fence) in &bases {
            for name in [".deputize/skills", ".claude/skills", ".agents/skills"] {
                skills.add_skills(&base.join(name), fence, places);
            }
        }
        let mut files = Lister::default();
        for &(base, fence) in &bases {
            for file in files.under(&base.join(".claude/commands"), &["md"], fence) {
                if !file.ends_with("README.md") {
                    skills.add(&file, &file.with_extension(""), fence, places);
                }
            }
        }
        let links = files.links_out.iter().map(|link| link_out(link));
        links.chain(files.problems).for_each(|problem| skills.note(problem));
        if places.managed.keeps_to_plugins("hooks") {
            let others = skills.skills.iter_mut();
            let others = others.filter(|skill| !skill.path.starts_with(&places.managed.folder));
            others.for_each(|skill| skill.hooks.clear());
        }
        let read = |plugin: &Plugin| {
            let mut own = Self::default();
            own.add_plugin(plugin, places);
            own
        };
        for mut own in map_in_parallel(&plugins.enabled, read) {
            skills.plugin_folders.append(&mut own.plugin_folders);
            own.problems.into_iter().for_each(|problem| skills.note(problem));
            own.skills.into_iter().for_each(|skill| skills.insert(skill));
        }
        skills
    }

    /// The same skills, as far as the setting `skillOverrides` shows them.
    pub fn overridden(mut self, overrides: &BTreeMap<String, SkillOverride>) -> Self {
        self.skills.retain_mut(|skill| {
            match overrides.get(&skill.name) {
                None | Some(SkillOverride::On) => {}
                Some(SkillOverride::NameOnly) => skill.description.clear(),
                Some(SkillOverride::UserInvocableOnly) => skill.model_invocable = false,
                Some(SkillOverride::Off) => return false,
            }
            true
        });
        self
    }

    /// One plugin's skills and commands, and the problems of their files.
    pub(crate) fn of_plugin(places: &Places, plugin: &Plugin) -> (Self, Vec<Problem>) {
        let mut skills = Self::default();
        skills.add_plugin(plugin, places);
        let mut problems = skills.problems.clone();
        for skill in skills.iter() {
            problems.extend(skill.warnings.iter().map(|it| Problem::warning(&skill.path, it)));
        }
        (skills, problems)
    }

    fn note(&mut self, problem: Problem) {
        self.warnings.push(problem.to_string());
        self.problems.push(problem);
    }

    fn add_plugin(&mut self, plugin: &Plugin, places: &Places) {
        self.plugin_folders.push(plugin.root.clone());
        for top in &plugin.skills {
            let is_one = top.join("SKILL.md").is_file();
            for folder in if is_one { vec![top.clone()] } else { skill_folders(top) } {
                // An installed copy's folder is named after its version.
                let own_name =
                    if folder == plugin.root { Path::new(&plugin.name) } else { &folder };
                let own_name = folder_name(own_name);
                if let Some(skill) = self.read(&folder.join("SKILL.md"), &own_name, true, places) {
                    let by_folder = format!("{}:{own_name}", plugin.name);
                    self.insert(skill.named_in(plugin, by_folder, is_one).in_plugin(plugin));
                }
            }
        }
        let mut lister = Lister::default();
        for top in &plugin.commands {
            let files = lister.at_or_under(top, &["md"]);
            let skills = files.iter().filter(|file| file.ends_with("SKILL.md"));
            let folders: Vec<&Path> = skills.filter_map(|file| file.parent()).collect();
            for file in &files {
                // A folder among the commands can be a skill, with files of its own.
                let folder = file.parent().filter(|folder| folders.contains(folder));
                let (place, name) = match folder {
                    Some(folder) if file.ends_with("SKILL.md") => (folder, folder_name(folder)),
                    Some(_) => continue,
                    None => (&**file, file.file_stem().unwrap_or_default().display().to_string()),
                };
                if let Some(mut skill) = self.read(file, &name, true, places) {
                    let name = text::one_line(&plugin.qualify(top, place, &name));
                    if folder.is_some() {
                        skill = skill.named_in(plugin, name, false);
                    } else {
                        skill.name = name;
                    }
                    self.insert(skill.in_plugin(plugin));
                }
            }
        }
        lister.problems.into_iter().for_each(|problem| self.note(problem));
    }

    fn add_skills(&mut self, folder: &Path, fence: Option<&Path>, places: &Places) {
        for folder in skill_folders(folder) {
            self.add(&folder.join("SKILL.md"), &folder, fence, places);
        }
    }

    fn add(&mut self, file: &Path, named_after: &Path, fence: Option<&Path>, places: &Places) {
        // Agents may read a skill's folder, so that must stay inside too.
        if fence.is_some_and(|root| file.ancestors().take(2).any(|path| !is_within(path, root))) {
            return self.note(link_out(file));
        }
        let name = named_after.file_name().unwrap_or_default().to_string_lossy();
        if let Some(skill) = self.read(file, &name, fence.is_none(), places) {
            self.insert(skill);
        }
    }

    fn read(&mut self, file: &Path, name: &str, trusted: bool, places: &Places) -> Option<Skill> {
        let warn = |why: LoadError| self.note(Problem::error(file, why.to_string()));
        Skill::read(file, name, trusted, &places.root).map_err(warn).ok()
    }

    fn insert(&mut self, skill: Skill) {
        match self.named(&skill.name) {
            Some(winner) => {
                tracing::debug!(skill = skill.name, from = ?skill.path, by = ?winner.path, "shadowed");
            }
            None => self.skills.push(skill),
        }
    }

    fn named(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name))
    }

    /// The skill of this name, in any letter case, with or without a leading `/`. A plugin's
    /// answers to its bare name only if no other skill does.
    pub fn get(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches('/');
        let mut others = self.namesakes(name);
        match (self.named(name), others.next(), others.next()) {
            (Some(skill), ..) | (None, Some(skill), None) => Some(skill),
            _ => None,
        }
    }

    /// The skills of plugins that have this for a short name.
    pub(crate) fn namesakes<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Skill> {
        self.iter().filter(move |skill| skill.also_answers_to(name))
    }

    /// The folders whose files skills and the agents of plugins refer to.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        let own = self.iter().filter(|skill| !skill.is_from_plugin).map(Skill::folder);
        own.chain(self.plugin_folders.iter().map(PathBuf::as_path))
    }

    /// Short phrases for what waits for the folder to be trusted.
    pub fn held_back(&self) -> Vec<String> {
        let held = self.iter().filter(|skill| skill.is_held_back);
        held.map(|skill| format!("commands or approvals of skill {}", skill.name)).collect()
    }

    /// Every skill, in order of precedence.
    pub fn iter(&self) -> impl Iterator<Item = &Skill> {
        self.skills.iter()
    }

    /// One `- name: description` line for each skill that a model may call, in about 6 KB at most.
    pub fn listing(&self) -> String {
        list(&self.iter().filter(|skill| skill.model_invocable).collect::<Vec<_>>())
    }

    /// The same, of those that have every word of `query`, if any do.
    pub(crate) fn like(&self, query: &str) -> String {
        let words: Vec<String> = text::words(query).collect();
        let has_all = |skill: &&Skill| {
            let about = format!("{} {}", skill.name, skill.description).to_lowercase();
            skill.model_invocable && words.iter().all(|word| about.contains(word))
        };
        let found: Vec<_> = self.iter().filter(has_all).collect();
        if found.is_empty() { self.listing() } else { list(&found) }
    }
}

/// As much of each description as fits, or else the names. If even those do not, the user's own
/// skills come first, and plugins stand for theirs.
fn list(skills: &[&Skill]) -> String {
    if let Some(listing) = fitted(skills, LISTING_BUDGET) {
        return listing;
    }
    let (of_plugins, own): (Vec<&Skill>, Vec<&Skill>) =
        skills.iter().partition(|it| it.is_from_plugin);
    let mut plugins: Vec<&str> =
        of_plugins.iter().filter_map(|it| it.name.split(':').next()).collect();
    plugins.dedup();
    let plugins = text::shorten(&plugins.join(", "), LISTING_BUDGET / 2);
    let room = LISTING_BUDGET - plugins.len();
    let head = fitted(&own, room).unwrap_or_else(|| {
        let names = lines(&own, 0);
        let head = &names[..names.floor_char_boundary(room)];
        head.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines).to_owned()
    });
    let more = skills.len() - head.lines().count();
    let search = format!("(Give Skill a keyword to search: {more} more are not listed.)");
    let plugins =
        if plugins.is_empty() { plugins } else { format!("These plugins have skills: {plugins}") };
    [head, plugins, search]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn fitted(skills: &[&Skill], room: usize) -> Option<String> {
    if lines(skills, 0).len() > room {
        return None;
    }
    let mut listings = [1536, 400, 150, 60, 0].into_iter().map(|length| lines(skills, length));
    listings.find(|listing| listing.len() <= room)
}

/// A line for each, with about `length` bytes of its description.
fn lines(skills: &[&Skill], length: usize) -> String {
    let line = |skill: &&Skill| match length.min(skill.description.len()) {
        0 => format!("- {}", skill.name),
        _ => format!("- {}: {}", skill.name, text::shorten(&skill.description, length)),
    };
    skills.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The name that a plugin's skill has from its folder.
fn folder_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.replace(|c: char| !c.is_alphanumeric() && c != '_' && c != '-', "-")
}

/// The folders in `top` that hold a skill, by name.
fn skill_folders(top: &Path) -> Vec<PathBuf> {
    let entries = top.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<PathBuf> = entries.filter(|it| it.join("SKILL.md").exists()).collect();
    folders.sort();
    folders
}
