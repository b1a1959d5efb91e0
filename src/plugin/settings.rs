//! What Claude Code's settings files say about plugins.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{BadFile, read_object};
use crate::config::Places;

pub(super) const LOCAL: &str = ".claude/settings.local.json";
pub(super) const SHARED: &str = ".claude/settings.json";

pub(super) struct Settings {
    managed: Value,
    pub user: Value,
    /// The strongest first.
    project: Vec<(PathBuf, Value)>,
}

impl Settings {
    pub fn read(places: &Places) -> Result<Self, BadFile> {
        let mut project = Vec::new();
        for folder in places.cwd.ancestors().take_while(|it| it.starts_with(&places.root)) {
            let shared = (folder != places.home).then_some(SHARED);
            for file in [LOCAL].into_iter().chain(shared).map(|name| folder.join(name)) {
                let settings = read_object(&file)?;
                project.push((file, settings));
            }
        }
        Ok(Self {
            managed: places.managed.settings.clone(),
            user: read_object(&places.home.join(SHARED))?,
            project,
        })
    }

    pub fn managed_choice(&self, id: &str) -> Option<bool> {
        self.managed["enabledPlugins"][id].as_bool()
    }

    pub fn users_choice(&self, id: &str) -> Option<bool> {
        self.user["enabledPlugins"][id].as_bool()
    }

    pub fn projects_choice(&self, id: &str) -> Option<bool> {
        self.projects_say(id).map(|(_, choice)| choice)
    }

    /// The project's choice, and the file that makes it.
    pub fn projects_say(&self, id: &str) -> Option<(&Path, bool)> {
        let mut files = self.project.iter();
        files.find_map(|(file, it)| Some((&**file, it["enabledPlugins"][id].as_bool()?)))
    }

    /// Whether the project switches it on, and neither the user nor the administrator does.
    pub fn only_project_wants(&self, id: &str) -> bool {
        self.projects_choice(id) == Some(true)
            && self.managed_choice(id).or(self.users_choice(id)) != Some(true)
    }

    /// The ids that some file switches on, and no stronger one off.
    pub fn wanted(&self) -> Vec<&str> {
        let files = self.project.iter().map(|(_, it)| it).chain([&self.user, &self.managed]);
        let choices = files.filter_map(|settings| settings["enabledPlugins"].as_object()).flatten();
        let mut ids: Vec<&str> = choices.map(|(id, _)| id.as_str()).collect();
        ids.retain(|id| {
            self.managed_choice(id).or(self.projects_choice(id)).or(self.users_choice(id))
                == Some(true)
        });
        ids.sort();
        ids.dedup();
        ids
    }

    /// The name and source of each of `extraKnownMarketplaces`, the project's last.
    pub fn marketplaces(&self, with_projects: bool) -> impl Iterator<Item = (&String, &Value)> {
        let files = [&self.managed, &self.user]
            .into_iter()
            .chain(self.project.iter().map(|(_, it)| it).filter(move |_| with_projects));
        let lists = files.filter_map(|settings| settings["extraKnownMarketplaces"].as_object());
        lists.flatten().map(|(name, about)| (name, &about["source"]))
    }
}
