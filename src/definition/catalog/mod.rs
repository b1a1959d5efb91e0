//! Every agent that a run can start, by name.

mod check;
mod discover;
mod index;
mod listing;
mod subfolders;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use check::Available;
use index::Index;
pub use listing::Listing;
use subfolders::SubfolderSearch;

use crate::config::Places;
use crate::definition::agent::definition::{Definition, Source};
use crate::definition::agent::resolve::{LoadOptions, resolve};
use crate::definition::format::files::link_out;
use crate::definition::format::keys::Key;
use crate::definition::format::problem::Problem;
use crate::definition::format::text;
use crate::plugin::{Plugin, Plugins};
use crate::types::error::Error;

/// The agents given to the program, the project's, the user's, plugins' and the built-in ones.
#[derive(Debug)]
pub struct Catalog {
    root: PathBuf,
    /// All but the agents of subfolders.
    near: Index,
    subfolders: SubfolderSearch,
    /// `near` and the agents of subfolders.
    whole: OnceLock<Index>,
}

impl Catalog {
    /// Reads every agent folder. `given` wins over all files, and `custom_tools` names the
    /// program's own tools. What an untrusted project could widen is left out.
    pub fn load(
        places: &Places,
        trusted: bool,
        plugins: &Plugins,
        mut given: Vec<Definition>,
        custom_tools: &[String],
    ) -> Self {
        let options = LoadOptions::new(places, trusted, custom_tools);
        let (subfolders, near) = SubfolderSearch::start(&options, || {
            given.iter_mut().for_each(|agent| resolve(agent, &options));
            let mut found = discover::everywhere(&options, plugins);
            found.agents.splice(..0, given.into_iter().map(Arc::new));
            Index::of(found)
        });
        Self { root: places.root.clone(), near, subfolders, whole: OnceLock::new() }
    }

    /// Reads these files and folders alone, as a trusted project's.
    pub fn of_paths(places: &Places, paths: &[PathBuf]) -> Self {
        let near = Index::of(discover::in_paths(paths, &LoadOptions::new(places, true, &[])));
        Self {
            root: places.root.clone(),
            near,
            subfolders: SubfolderSearch::finished(),
            whole: OnceLock::new(),
        }
    }

    /// The names of one plugin's agents, and the problems of their files.
    pub(crate) fn of_plugin(places: &Places, plugin: &Plugin) -> (Vec<String>, Vec<Problem>) {
        let mut found = discover::Found::default();
        found.add_plugins(std::slice::from_ref(plugin), &LoadOptions::new(places, true, &[]));
        let catalog = Self {
            root: places.root.clone(),
            near: Index::of(found),
            subfolders: SubfolderSearch::finished(),
            whole: OnceLock::new(),
        };
        let agents = catalog.near.agents.iter().filter(|agent| agent.source == Source::Plugin);
        (agents.map(|agent| agent.name.clone()).collect(), catalog.problems())
    }

    fn index(&self) -> &Index {
        match self.subfolders.result() {
            Some(found) if !found.is_empty() => {
                self.whole.get_or_init(|| self.near.with_nested(found, &self.root))
            }
            _ => &self.near,
        }
    }

    /// The owner of this name, handle or alias, in any letter case, among those found so far.
    fn owner(&self, name: &str) -> Option<&Arc<Definition>> {
        self.index().owner(&name.trim().to_lowercase())
    }

    /// The agent with this name, if it can run.
    pub fn get(&self, name: &str) -> Option<Arc<Definition>> {
        self.owner(name).filter(|agent| !agent.file.disabled).cloned()
    }

    /// Why the agent with this name cannot start, if its file did not load.
    pub fn fault(&self, name: &str) -> Option<String> {
        let owner = self.owner(name)?;
        let fault = owner.file.fault.as_ref()?;
        Some(format!("`{}` cannot start, since its file did not load: {fault}", owner.name))
    }

    /// Like [`Self::get`], but waits for the search of subfolders. The error lists near names.
    pub fn find(&self, name: &str) -> Result<Arc<Definition>, Error> {
        self.find_among(name, &|_| true)
    }

    /// The same, with an error that names only agents that are `offered`.
    pub fn find_among(
        &self,
        name: &str,
        offered: &dyn Fn(&Definition) -> bool,
    ) -> Result<Arc<Definition>, Error> {
        let after_search = || {
            self.subfolders.wait();
            self.get(name)
        };
        let unknown = || self.fault(name).unwrap_or_else(|| self.unknown(name, offered));
        self.get(name).or_else(after_search).ok_or_else(|| Error::usage(unknown()))
    }

    fn unknown(&self, name: &str, offered: &dyn Fn(&Definition) -> bool) -> String {
        let name = text::shorten(name, 100);
        let index = self.index();
        let wanted = name.to_lowercase();
        let namesakes = index.plugin_agents_called(&wanted).iter().filter(|agent| offered(agent));
        let namesakes: Vec<_> = namesakes.map(|agent| agent.name.as_str()).collect();
        if namesakes.len() > 1 {
            return format!("several plugins have `{name}`; name one of {}", namesakes.join(", "));
        }
        let likeness =
            |agent: &Definition| strsim::jaro_winkler(&wanted, &agent.name.to_lowercase());
        let agents = index.agents.iter().filter(|agent| offered(agent));
        let mut near: Vec<_> = agents.map(|agent| (likeness(agent), &agent.name)).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let near: Vec<_> = near.into_iter().take(8).map(|(_, name)| name.as_str()).collect();
        let is_named = |problem: &&Problem| {
            problem.path.file_prefix().is_some_and(|stem| stem.eq_ignore_ascii_case(&name))
        };
        let skipped =
            index.problems.iter().find(is_named).map(|problem| format!(". See {problem}"));
        let near = near.join(", ");
        let skipped = skipped.unwrap_or_default();
        format!("there is no agent named `{name}`; the nearest are {near}{skipped}")
    }

    /// The agents found so far, in order of precedence.
    pub fn known(&self) -> Vec<Arc<Definition>> {
        self.index().agents.clone()
    }

    /// Every agent, once the search of subfolders has ended.
    pub fn all(&self) -> Vec<Arc<Definition>> {
        self.subfolders.wait();
        self.known()
    }

    /// The definitions that lost their name to `winner`.
    pub fn shadowed_by(&self, winner: &Definition) -> Vec<Arc<Definition>> {
        let name = winner.name.to_lowercase();
        self.index()
            .shadowed
            .iter()
            .filter(|agent| agent.name.to_lowercase() == name)
            .cloned()
            .collect()
    }

    /// What a parent reads to choose among the agents that are `offered`. Its size is bounded.
    pub fn listing(&self, offered: &dyn Fn(&Definition) -> bool) -> Listing {
        let is_searched = self.subfolders.result().is_some();
        let mut listing = listing::list(self.offer(offered), &self.root);
        listing.complete &= is_searched;
        listing
    }

    /// The entries of the `offered` agents that best match `query`. Waits like [`Self::all`].
    pub fn search(&self, query: &str, offered: &dyn Fn(&Definition) -> bool) -> String {
        self.subfolders.wait();
        listing::search(&self.offer(offered), query, &self.root)
    }

    fn offer(&self, offered: &dyn Fn(&Definition) -> bool) -> Vec<&Definition> {
        let mut agents = Vec::new();
        for agent in &self.index().agents {
            if !agent.is_delegable() {
                tracing::debug!(
                    agent = agent.name,
                    "left out of the listing: it has `mode: primary`"
                );
            } else if offered(agent) {
                // Only the caller knows why another is not offered, so that is for it to log.
                agents.push(&**agent);
            }
        }
        agents
    }

    /// What went wrong in the files read so far. A file that did not load is an error.
    pub fn problems(&self) -> Vec<Problem> {
        let index = self.index();
        let of_agents =
            index.agents.iter().chain(&index.shadowed).flat_map(|agent| &agent.file.problems);
        let links = index.links_out.iter().map(|link| link_out(link));
        index.problems.iter().chain(of_agents).cloned().chain(links).collect()
    }

    /// Every problem, and advice on agents that load but may not do what their author meant.
    pub fn check(&self, available: &Available) -> Vec<Problem> {
        let agents = self.all();
        let mut problems = self.problems();
        for agent in agents.iter().filter(|agent| agent.source != Source::Builtin) {
            problems.extend(check::advise(agent, available, |name| {
                Some(self.find(name).err()?.to_string())
            }));
        }
        for loser in self.index().shadowed.iter().filter(|agent| agent.source != Source::Builtin) {
            let Some(winner) = self.index().names.get(&loser.name.to_lowercase()) else { continue };
            let name = &loser.name;
            let place = winner.origin();
            let place = place.strip_prefix(&self.root).unwrap_or(&place).display();
            let message = format!(
                "duplicate name: `{name}` in {place} wins, so this one is not used; rename one to keep both"
            );
            problems.push(loser.problem(Key::Name, message));
        }
        problems.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        problems
    }

    /// Short phrases for what waits for the folder to be trusted.
    pub fn held_back(&self) -> Vec<String> {
        let index = self.index();
        let agents = index.agents.iter().filter(|agent| !agent.file.held_back.is_empty());
        let agents = agents
            .map(|agent| format!("{} of agent {}", agent.file.held_back.join(", "), agent.name));
        let links = index.links_out.iter().map(|link| {
            format!("the link {}", link.strip_prefix(&self.root).unwrap_or(link).display())
        });
        let plugins = index.held_plugins.iter().map(|id| format!("the plugin {id}"));
        agents.chain(links).chain(plugins).map(|phrase| text::one_line(&phrase)).collect()
    }
}
