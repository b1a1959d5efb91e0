//! What the process offers every agent, and no conversation changes.

use std::sync::Arc;

use parking_lot::Mutex;

use super::servers::Servers;
use super::withheld::Withheld;
use crate::config::{Config, Places};
use crate::definition::{Catalog, Definition, Skills};
use crate::permission::{Anchors, Rule, RuleError};
use crate::plugin::Plugins;
use crate::types::tool::Tool;
use crate::util::secrets::Secrets;
use crate::workflow::Saved;
use crate::worktree::Worktrees;

pub struct Services {
    pub places: Places,
    pub config: Config,
    pub secrets: Secrets,
    pub plugins: Plugins,
    pub custom_tools: Vec<Arc<dyn Tool>>,
    /// Definitions from `--agents` and from the program.
    pub given_agents: Vec<Definition>,
    pub worktrees: Worktrees,
    pub servers: Arc<Servers>,
    /// What the files that deny rules cover hold, or once held.
    pub withheld: Withheld,
    /// Held from checking a file to replacing it, so that siblings cannot overwrite each other.
    pub editing: Mutex<()>,
}

impl Services {
    /// Every agent, as the files are now.
    pub fn catalog(&self) -> Catalog {
        let custom: Vec<String> = self.custom_tools.iter().map(|tool| tool.spec().name).collect();
        let given = self.given_agents.clone();
        Catalog::load(&self.places, self.config.trusted, &self.plugins, given, &custom)
    }

    /// Every skill, as the files are now.
    pub fn skills(&self) -> Skills {
        let all = Skills::load(&self.places, self.config.trusted, &self.plugins);
        all.overridden(&self.config.preferences.skills)
    }

    /// Every saved workflow, as the files are now.
    pub fn workflows(&self) -> Saved {
        Saved::load(&self.places, &self.plugins)
    }

    /// Parses a rule from an agent, a skill, a hook or an approval.
    pub fn rule(&self, text: &str) -> Result<Rule, RuleError> {
        let places = &self.places;
        Rule::parse(text, &Anchors { cwd: &places.cwd, home: &places.home, settings: &places.root })
    }
}
