//! Which definition each name leads to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::discover::Found;
use super::listing;
use crate::definition::agent::builtin::{ALIAS, BUILTINS};
use crate::definition::agent::definition::{Definition, Source};
use crate::definition::format::keys::Key;
use crate::definition::format::problem::Problem;

#[derive(Clone, Debug, Default)]
pub struct Index {
    /// The winners, in order of precedence.
    pub agents: Vec<Arc<Definition>>,
    /// The winner of each name, in lower case. A disabled agent holds its name too.
    pub names: HashMap<String, Arc<Definition>>,
    aliases: HashMap<String, Arc<Definition>>,
    pub shadowed: Vec<Arc<Definition>>,
    pub problems: Vec<Problem>,
    pub links_out: Vec<PathBuf>,
    pub held_plugins: Vec<String>,
    /// The agents of plugins, by their names without the plugin's.
    bare_names: HashMap<String, Vec<Arc<Definition>>>,
}

impl Index {
    /// What was found, and then the built-ins.
    pub fn of(mut found: Found) -> Self {
        // A memory file may lie among the agents, and is not a failed one.
        let memories: Vec<_> =
            found.agents.iter().filter_map(|agent| Some(agent.memory.as_ref()?.file())).collect();
        let is_memory = |problem: &Problem| memories.contains(&problem.path);
        found.problems.retain(|problem| !is_memory(problem));
        found.agents.retain(|agent| !agent.file.fault.as_ref().is_some_and(is_memory));

        let mut index = Self::default();
        index.add_skipped(&found);
        for agent in found.agents.into_iter().chain(BUILTINS.iter().cloned()) {
            index.add(agent);
        }
        if let Some(agent) = index.names.get(ALIAS.1) {
            index.aliases.insert(ALIAS.0.into(), Arc::clone(agent));
        }
        index
    }

    /// The owner of a name, handle or alias in lower case. A plugin's agent answers to its bare
    /// name only if no other agent does.
    pub fn owner(&self, name: &str) -> Option<&Arc<Definition>> {
        let of_plugin = || match self.plugin_agents_called(name) {
            [only] => Some(only),
            _ => None,
        };
        self.names.get(name).or_else(|| self.aliases.get(name)).or_else(of_plugin)
    }

    pub fn plugin_agents_called(&self, bare_name: &str) -> &[Arc<Definition>] {
        self.bare_names.get(bare_name).map_or(&[], Vec::as_slice)
    }

    /// Adds the agents of subfolders. Each answers to `folder:name`, and to its bare name if free.
    pub fn with_nested(&self, found: &Found, root: &Path) -> Self {
        let mut index = self.clone();
        index.add_skipped(found);
        for agent in &found.agents {
            let folder = listing::folder_of(agent, root).unwrap_or_default();
            let mut agent = Definition::clone(agent);
            let qualified = format!("{folder}:{}", agent.name);
            let owner = index.names.get(&agent.name).or_else(|| index.aliases.get(&agent.name));
            if owner.is_some_and(|owner| owner.path != agent.path) {
                agent.name.clone_from(&qualified);
            }
            let agent = Arc::new(agent);
            let qualified = qualified.to_lowercase();
            for alias in [&*qualified, qualified.rsplit('/').next().unwrap_or_default()] {
                index.aliases.entry(alias.to_owned()).or_insert_with(|| Arc::clone(&agent));
            }
            index.add(agent);
        }
        index
    }

    fn add_skipped(&mut self, found: &Found) {
        for problem in &found.problems {
            tracing::debug!("no agent from {problem}");
        }
        for link in &found.links_out {
            tracing::debug!(?link, "skipped: the link leaves a project that is not trusted");
        }
        self.problems.extend_from_slice(&found.problems);
        self.links_out.extend_from_slice(&found.links_out);
        self.held_plugins.extend_from_slice(&found.held_plugins);
    }

    fn add(&mut self, agent: Arc<Definition>) {
        let name = agent.name.to_lowercase();
        let has_loaded = agent.file.fault.is_none();
        if let Some(fault) = &agent.file.fault {
            tracing::debug!(agent = agent.name, "did not load: {fault}");
            self.problems.push(fault.clone());
        }
        if let Some(winner) = self.names.get(&name) {
            if has_loaded {
                tracing::debug!(
                    agent = agent.name,
                    from = ?agent.origin(),
                    by = ?winner.origin(),
                    "shadowed"
                );
                self.shadowed.push(agent);
            }
            return;
        }
        let handle = agent.handle().to_lowercase();
        if handle != name {
            self.aliases.entry(handle).or_insert_with(|| Arc::clone(&agent));
        }
        if let Some((_, bare)) = name.rsplit_once(':')
            && agent.source == Source::Plugin
        {
            self.bare_names.entry(bare.to_owned()).or_default().push(Arc::clone(&agent));
        }
        self.names.insert(name, Arc::clone(&agent));
        if !agent.file.disabled {
            tracing::debug!(
                agent = agent.name,
                from = ?agent.origin(),
                format = ?agent.format,
                warnings = ?agent.warnings,
                "loaded"
            );
            self.agents.push(agent);
        } else if has_loaded {
            tracing::debug!(agent = agent.name, from = ?agent.origin(), "skipped: it is disabled");
            let message = format!("`{}` is disabled, so it is not offered", agent.name);
            self.problems.push(agent.problem(Key::Disabled, message));
        }
    }
}
