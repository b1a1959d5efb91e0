//! Finding skills and custom commands.

mod file;
mod template;

use std::path::{Path, PathBuf};

pub use file::Skill;
pub use template::Piece;

use crate::config::Places;
use crate::definition::format::files::{Lister, is_within, link_out, project_folders};
use crate::definition::format::text;

const LISTING_BUDGET: usize = 6000;

/// The user's skills and the project's. On a clash the user's wins, and a skill beats a command.
#[derive(Clone, Debug, Default)]
pub struct Skills {
    /// Files that did not load, and what waits for trust.
    pub warnings: Vec<String>,
    skills: Vec<Skill>,
}

impl Skills {
    /// Reads every skills folder. An untrusted project's skills run no commands and approve nothing.
    pub fn load(places: &Places, trusted: bool) -> Self {
        let fence = (!trusted).then_some(places.root.as_path());
        let projects = project_folders(places).filter(|folder| *folder != places.home);
        let bases: Vec<_> = [(places.home.as_path(), None)]
            .into_iter()
            .chain(projects.map(|folder| (folder, fence)))
            .collect();

        let mut skills = Self::default();
        skills.add_skills(&places.config.join("skills"), None, places);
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
        skills.warnings.extend(links.chain(files.problems).map(|problem| problem.to_string()));
        skills
    }

    fn add_skills(&mut self, folder: &Path, fence: Option<&Path>, places: &Places) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        folders.sort();
        for folder in folders {
            let file = folder.join("SKILL.md");
            if file.exists() {
                self.add(&file, &folder, fence, places);
            }
        }
    }

    fn add(&mut self, file: &Path, named_after: &Path, fence: Option<&Path>, places: &Places) {
        // Agents may read a skill's folder, so that must stay inside too.
        if fence.is_some_and(|root| file.ancestors().take(2).any(|path| !is_within(path, root))) {
            return self.warnings.push(link_out(file).to_string());
        }
        let name = named_after.file_name().unwrap_or_default().to_string_lossy();
        match Skill::read(file, &name, fence.is_none(), &places.root) {
            Ok(skill) if self.get(&skill.name).is_some() => {
                tracing::debug!(skill = skill.name, from = ?file, "shadowed by an earlier skill");
            }
            Ok(skill) => self.skills.push(skill),
            Err(why) => self.warnings.push(text::one_line(&format!("{}: {why}", file.display()))),
        }
    }

    /// The skill of this name, in any letter case, with or without a leading `/`.
    pub fn get(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches('/');
        self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name))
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
        let skills: Vec<_> = self.iter().filter(|skill| skill.model_invocable).collect();
        let list = |length| {
            let line = |skill: &&Skill| match length {
                0 => format!("- {}", skill.name),
                _ => format!("- {}: {}", skill.name, text::shorten(&skill.description, length)),
            };
            skills.iter().map(line).collect::<Vec<_>>().join("\n")
        };
        let mut listings = [1536, 400, 150, 60, 0].into_iter().map(list);
        listings.find(|listing| listing.len() <= LISTING_BUDGET).unwrap_or_else(|| {
            let names = list(0);
            let head = &names[..names.floor_char_boundary(LISTING_BUDGET)];
            let head = head.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines);
            format!("{head}\n({} more are not listed.)", skills.len() - head.lines().count())
        })
    }
}
