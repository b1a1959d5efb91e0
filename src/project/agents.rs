//! Listing, showing and checking agents.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Project;
use crate::config::Config;
use crate::definition::{
    Available, Catalog, Definition, Format, Problem, Skills, parse_agents_json,
};
use crate::model::{Models, Unresolved};
use crate::session::ModelChooser;
use crate::types::error::Error;
use crate::types::options::Options;
use crate::types::receipt::ModelSource;

/// What a project's agent files come to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentList {
    /// The winner of each name, in order of precedence.
    pub agents: Vec<Arc<Definition>>,
    /// The definitions that lost their name to one of those.
    pub shadowed: Vec<Arc<Definition>>,
    /// What went wrong in reading the files.
    pub problems: Vec<Problem>,
}

impl Project {
    pub(super) fn catalog(&self) -> Result<Catalog, Error> {
        let given = self.options.agents.as_deref().map(parse_agents_json).transpose()?;
        Ok(Catalog::load(
            &self.places,
            self.config.trusted,
            &self.plugins,
            given.unwrap_or_default(),
            &[],
        ))
    }

    pub(super) fn model_chooser(&self) -> Result<ModelChooser, Error> {
        let mut config = Config::load(&self.places, &self.options)?;
        let models = Models::new(&config, &self.places, BTreeMap::new())?;
        ModelChooser::new(models, &self.options, &mut config)
    }

    /// Every agent. In a large project this blocks while it searches the subfolders.
    pub fn agents(&self) -> Result<AgentList, Error> {
        let catalog = self.catalog()?;
        let agents = catalog.all();
        let shadowed = agents.iter().flat_map(|agent| catalog.shadowed_by(agent)).collect();
        Ok(AgentList { agents, shadowed, problems: catalog.problems() })
    }

    /// Where new agent files go: the user's own, or the project's.
    pub fn agents_folder(&self, for_user: bool) -> PathBuf {
        match for_user {
            true => self.places.config.join("agents"),
            false => self.places.root.join(".deputize/agents"),
        }
    }

    /// The agent with this name or handle. The error lists the nearest names.
    pub fn agent(&self, name: &str) -> Result<Arc<Definition>, Error> {
        self.catalog()?.find(name.trim_start_matches('@'))
    }

    /// The model that `agent` runs on as the main agent's child, and why, in words.
    pub fn model_of(&self, agent: &Definition) -> Result<String, Error> {
        let chooser = self.model_chooser()?;
        let Ok(main) = chooser.for_root(&Definition::default()) else {
            let written = agent.models.first().map_or("its parent's", String::as_str);
            return Ok(format!("{written} (no main model is set up; see `deputize doctor`)"));
        };
        let chosen = match chooser.for_child(agent, &main.model, &main.model) {
            Ok(chosen) => chosen,
            Err(why) => return Ok(format!("none, so it cannot start: {why}")),
        };
        let why = match chosen.source {
            ModelSource::Env => "DEPUTIZE_MODEL or CLAUDE_MODEL sets every agent's",
            ModelSource::Flag => "--model sets every agent's",
            ModelSource::Definition => "its own choice",
            _ => chosen.warning.as_deref().unwrap_or("its parent's"),
        };
        Ok(format!("{} ({why})", chosen.model.name))
    }

    /// The user's mode and deny rules, which bind every agent, in words.
    pub fn bounds(&self) -> String {
        let denied = self.config.deny.iter().map(|rule| format!("; deny {}", rule.text));
        format!("mode {}{}", self.config.mode, denied.collect::<String>())
    }

    /// The problems of every agent file, or of these files and folders alone, with advice.
    pub fn check_agents(&self, paths: &[PathBuf]) -> Result<Vec<Problem>, Error> {
        let catalog =
            if paths.is_empty() { self.catalog()? } else { Catalog::of_paths(&self.places, paths) };
        // A server or provider that waits for trust is not missing. Only their names are used.
        let whole = Config::load(&self.places, &Options { trust: true, ..self.options.clone() });
        let config = whole.as_ref().unwrap_or(&self.config);
        let model_fault = |agent: &Definition| {
            if agent.format != Format::Deputize {
                return None;
            }
            let name = agent.models.first()?;
            let (provider, _) = Models::split(name)?;
            match self.models.resolve(name, None) {
                Err(Unresolved::UnknownProvider(why))
                    if !config.providers.contains_key(provider) =>
                {
                    Some(why)
                }
                _ => None,
            }
        };
        Ok(catalog.check(&Available {
            skills: &Skills::load(&self.places, self.config.trusted, &self.plugins),
            servers: &config
                .mcp_servers
                .keys()
                .chain(self.config.mcp_servers.keys())
                .cloned()
                .collect::<Vec<_>>(),
            model_fault: &model_fault,
        }))
    }
}
