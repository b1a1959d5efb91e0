//! Every agent that a run can start, by name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::agent::{Definition, Source};
use super::builtin::{ALIAS, BUILTINS};
use super::check::Available;
use super::discover::{self, Found};
use super::files::link_out;
use super::keys::Key;
use super::listing::{self, Listing};
use super::problem::Problem;
use super::settle::{self, Context};
use super::walk::Walk;
use super::{check, text};
use crate::config::Places;

/// The agents given to the program, the project's, the user's and the built-in ones.
#[derive(Debug)]
pub struct Catalog {
    root: PathBuf,
    near: Shelf,
    walk: Walk,
    /// `near` and what the walk found.
    whole: OnceLock<Shelf>,
}

#[derive(Clone, Debug, Default)]
struct Shelf {
    /// The winners, in order of precedence.
    agents: Vec<Arc<Definition>>,
    /// The winner of each name, in lower case. A disabled agent holds its name too.
    names: HashMap<String, Arc<Definition>>,
    aliases: HashMap<String, Arc<Definition>>,
    shadowed: Vec<Arc<Definition>>,
    problems: Vec<Problem>,
    links_out: Vec<PathBuf>,
}

impl Catalog {
    /// Reads every agent folder. `given` wins over all files, and `custom_tools` names the
    /// program's own tools. What an untrusted project could widen is left out.
    pub fn load(
        places: &Places,
        trusted: bool,
        mut given: Vec<Definition>,
        custom_tools: &[String],
    ) -> Self {
        let context = Context::new(places, trusted, custom_tools);
        let (walk, near) = Walk::start(&context, || {
            given.iter_mut().for_each(|agent| settle::settle(agent, &context));
            let mut found = discover::everywhere(&context);
            found.agents.splice(..0, given);
            Shelf::of(found)
        });
        Self { root: places.root.clone(), near, walk, whole: OnceLock::new() }
    }

    /// Reads these files and folders alone, as a trusted project's.
    pub fn of_paths(places: &Places, paths: &[PathBuf]) -> Self {
        let near = Shelf::of(discover::in_paths(paths, &Context::new(places, true, &[])));
        Self { root: places.root.clone(), near, walk: Walk::finished(), whole: OnceLock::new() }
    }

    fn shelf(&self) -> &Shelf {
        match self.walk.result() {
            Some(found) if !found.is_empty() => {
                self.whole.get_or_init(|| self.near.with_nested(found, &self.root))
            }
            _ => &self.near,
        }
    }

    /// The holder of this name, handle or alias, in any letter case, among those found so far.
    fn holder(&self, name: &str) -> Option<&Arc<Definition>> {
        let (shelf, name) = (self.shelf(), name.trim().to_lowercase());
        shelf.names.get(&name).or_else(|| shelf.aliases.get(&name))
    }

    /// The agent with this name, if it can run.
    pub fn get(&self, name: &str) -> Option<Arc<Definition>> {
        self.holder(name).filter(|agent| !agent.written.disabled).cloned()
    }

    /// Why the agent with this name cannot start, if its file did not load.
    pub fn fault(&self, name: &str) -> Option<String> {
        let holder = self.holder(name)?;
        let fault = holder.written.fault.as_ref()?;
        Some(format!("`{}` cannot start, since its file did not load: {fault}", holder.name))
    }

    /// Like [`Self::get`], but waits for the search of subfolders. The error lists near names.
    pub fn find(&self, name: &str) -> Result<Arc<Definition>, String> {
        self.find_among(name, &|_| true)
    }

    /// The same, with an error that names only agents that are `offered`.
    pub fn find_among(
        &self,
        name: &str,
        offered: &dyn Fn(&Definition) -> bool,
    ) -> Result<Arc<Definition>, String> {
        let after_walk = || {
            self.walk.wait();
            self.get(name)
        };
        let unknown = || self.fault(name).unwrap_or_else(|| self.unknown(name, offered));
        self.get(name).or_else(after_walk).ok_or_else(unknown)
    }

    fn unknown(&self, name: &str, offered: &dyn Fn(&Definition) -> bool) -> String {
        let (name, shelf) = (text::shorten(name, 100), self.shelf());
        let wanted = name.to_lowercase();
        let likeness =
            |agent: &Definition| strsim::jaro_winkler(&wanted, &agent.name.to_lowercase());
        let agents = shelf.agents.iter().filter(|agent| offered(agent));
        let mut near: Vec<_> = agents.map(|agent| (likeness(agent), &agent.name)).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let near: Vec<_> = near.into_iter().take(8).map(|(_, name)| name.as_str()).collect();
        let is_named = |problem: &&Problem| {
            problem.path.file_prefix().is_some_and(|stem| stem.eq_ignore_ascii_case(&name))
        };
        let skipped =
            shelf.problems.iter().find(is_named).map(|problem| format!(". See {problem}"));
        let (near, skipped) = (near.join(", "), skipped.unwrap_or_default());
        format!("there is no agent named `{name}`; the nearest are {near}{skipped}")
    }

    /// The agents found so far, in order of precedence.
    pub fn known(&self) -> Vec<Arc<Definition>> {
        self.shelf().agents.clone()
    }

    /// Every agent, once the search of subfolders has ended.
    pub fn all(&self) -> Vec<Arc<Definition>> {
        self.walk.wait();
        self.known()
    }

    /// The definitions that lost their name to `winner`.
    pub fn shadowed_by(&self, winner: &Definition) -> Vec<Arc<Definition>> {
        let name = winner.name.to_lowercase();
        self.shelf()
            .shadowed
            .iter()
            .filter(|agent| agent.name.to_lowercase() == name)
            .cloned()
            .collect()
    }

    /// What a parent reads to choose among the agents that are `offered`. Its size is bounded.
    pub fn listing(&self, offered: &dyn Fn(&Definition) -> bool) -> Listing {
        let walk_is_over = self.walk.result().is_some();
        let mut listing = listing::list(self.offer(offered), &self.root);
        listing.complete &= walk_is_over;
        listing
    }

    /// The entries of the `offered` agents that best match `query`. Waits like [`Self::all`].
    pub fn search(&self, query: &str, offered: &dyn Fn(&Definition) -> bool) -> String {
        self.walk.wait();
        listing::search(&self.offer(offered), query, &self.root)
    }

    fn offer(&self, offered: &dyn Fn(&Definition) -> bool) -> Vec<&Definition> {
        let agents = self.shelf().agents.iter().map(|agent| &**agent);
        agents.filter(|agent| agent.is_delegable() && offered(agent)).collect()
    }

    /// What went wrong in the files read so far. A file that did not load is an error.
    pub fn problems(&self) -> Vec<Problem> {
        let shelf = self.shelf();
        let of_agents =
            shelf.agents.iter().chain(&shelf.shadowed).flat_map(|agent| &agent.written.problems);
        let links = shelf.links_out.iter().map(|link| link_out(link));
        shelf.problems.iter().chain(of_agents).cloned().chain(links).collect()
    }

    /// Every problem, and advice on agents that load but may not do what their author meant.
    pub fn check(&self, available: &Available) -> Vec<Problem> {
        let agents = self.all();
        let mut problems = self.problems();
        for agent in agents.iter().filter(|agent| agent.source != Source::Builtin) {
            problems.extend(check::advise(agent, available, self));
        }
        for loser in self.shelf().shadowed.iter().filter(|agent| agent.source != Source::Builtin) {
            let Some(winner) = self.shelf().names.get(&loser.name.to_lowercase()) else { continue };
            let (name, place) = (&loser.name, winner.origin());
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
        let shelf = self.shelf();
        let agents = shelf.agents.iter().filter(|agent| !agent.written.held_back.is_empty());
        let agents = agents
            .map(|agent| format!("{} of agent {}", agent.written.held_back.join(", "), agent.name));
        let links = shelf.links_out.iter().map(|link| {
            format!("the link {}", link.strip_prefix(&self.root).unwrap_or(link).display())
        });
        agents.chain(links).map(|phrase| text::one_line(&phrase)).collect()
    }
}

impl Found {
    fn is_empty(&self) -> bool {
        self.agents.is_empty() && self.problems.is_empty() && self.links_out.is_empty()
    }
}

impl Shelf {
    fn of(Found { mut agents, mut problems, links_out }: Found) -> Self {
        // A memory file may lie among the agents, and is not a failed one.
        let memories: Vec<_> =
            agents.iter().filter_map(|agent| Some(agent.memory.as_ref()?.file())).collect();
        problems.retain(|problem| !memories.contains(&problem.path));
        let is_memory = |fault: &Problem| memories.contains(&fault.path);
        agents.retain(|agent| !agent.written.fault.as_ref().is_some_and(is_memory));
        let mut shelf = Self { problems, links_out, ..Self::default() };
        agents
            .into_iter()
            .map(Arc::new)
            .chain(BUILTINS.iter().cloned())
            .for_each(|agent| shelf.add(agent));
        if let Some(agent) = shelf.names.get(ALIAS.1) {
            shelf.aliases.insert(ALIAS.0.into(), Arc::clone(agent));
        }
        shelf
    }

    fn add(&mut self, agent: Arc<Definition>) {
        let name = agent.name.to_lowercase();
        let fault = agent.written.fault.clone();
        self.problems.extend(fault.clone());
        if self.names.contains_key(&name) {
            return self.shadowed.extend(fault.is_none().then_some(agent));
        }
        let handle = agent.handle().to_lowercase();
        if handle != name {
            self.aliases.entry(handle).or_insert_with(|| Arc::clone(&agent));
        }
        self.names.insert(name, Arc::clone(&agent));
        if !agent.written.disabled {
            self.agents.push(agent);
        } else if fault.is_none() {
            let message = format!("`{}` is disabled, so it is not offered", agent.name);
            self.problems.push(agent.problem(Key::Disabled, message));
        }
    }

    /// Adds the agents of subfolders. Each answers to `folder:name`, and to its bare name if free.
    fn with_nested(&self, found: &Found, root: &Path) -> Self {
        let mut shelf = self.clone();
        shelf.problems.extend_from_slice(&found.problems);
        shelf.links_out.extend_from_slice(&found.links_out);
        for agent in &found.agents {
            let folder = listing::folder_of(agent, root).unwrap_or_default();
            let mut agent = agent.clone();
            let qualified = format!("{folder}:{}", agent.name);
            let holder = shelf.names.get(&agent.name).or_else(|| shelf.aliases.get(&agent.name));
            if holder.is_some_and(|holder| holder.path != agent.path) {
                agent.name.clone_from(&qualified);
            }
            let agent = Arc::new(agent);
            let qualified = qualified.to_lowercase();
            for alias in [&*qualified, qualified.rsplit('/').next().unwrap_or_default()] {
                shelf.aliases.entry(alias.to_owned()).or_insert_with(|| Arc::clone(&agent));
            }
            shelf.add(agent);
        }
        shelf
    }
}
