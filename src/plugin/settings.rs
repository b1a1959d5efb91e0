//! What Claude Code's settings files say about plugins.

use serde_json::Value;

use super::{BadFile, read_object};
use crate::config::Places;

pub(super) struct Settings {
    managed: Value,
    pub user: Value,
    /// The strongest first.
    project: Vec<Value>,
}

impl Settings {
    pub fn read(places: &Places) -> Result<Self, BadFile> {
        let mut project = Vec::new();
        for folder in places.cwd.ancestors().take_while(|it| it.starts_with(&places.root)) {
            project.push(read_object(&folder.join(".claude/settings.local.json"))?);
            if folder != places.home {
                project.push(read_object(&folder.join(".claude/settings.json"))?);
            }
        }
        Ok(Self {
            managed: places.managed.settings.clone(),
            user: read_object(&places.home.join(".claude/settings.json"))?,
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
        self.project.iter().find_map(|settings| settings["enabledPlugins"][id].as_bool())
    }

    /// The ids that some file switches on, and no stronger one off.
    pub fn wanted(&self) -> Vec<&str> {
        let files = self.project.iter().chain([&self.user, &self.managed]);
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
            .chain(self.project.iter().filter(move |_| with_projects));
        let lists = files.filter_map(|settings| settings["extraKnownMarketplaces"].as_object());
        lists.flatten().map(|(name, about)| (name, &about["source"]))
    }
}
