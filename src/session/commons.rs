//! What every agent of a conversation shares.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::servers::Servers;
use super::withheld::Withheld;
use crate::config::{Config, Places};
use crate::definition::{Instructions, Skills};
use crate::journal::{Journal, Questions};
use crate::permission::{Anchors, Rule, Rules, Scope};
use crate::types::error::Error;
use crate::types::mode::Mode;
use crate::types::tool::Tool;
use crate::util::secrets::Secrets;

pub struct Commons {
    pub places: Places,
    pub config: Config,
    pub secrets: Secrets,
    pub journal: Arc<Journal>,
    /// `None` when nobody is there to answer.
    pub questions: Option<Questions>,
    pub custom_tools: Vec<Arc<dyn Tool>>,
    /// The user's mode, which binds the whole tree.
    pub mode: Mutex<Mode>,
    pub rules: RwLock<Rules>,
    /// Held from checking a file to replacing it, so that siblings cannot overwrite each other.
    pub editing: Mutex<()>,
    /// What the files that deny rules cover hold, or once held.
    pub withheld: Withheld,
    pub servers: Arc<Servers>,
}

/// The instruction files and skills, as they were when a run began.
pub struct Knowledge {
    pub instructions: Instructions,
    pub skills: Skills,
}

impl Commons {
    pub fn new(
        places: Places,
        mut config: Config,
        secrets: Secrets,
        journal: Arc<Journal>,
        custom_tools: Vec<Arc<dyn Tool>>,
    ) -> Result<Self, Error> {
        let names: Vec<String> = custom_tools.iter().map(|tool| tool.spec().name).collect();
        let rules = config.rules(&places, &names)?;
        Ok(Self {
            servers: Arc::default(),
            mode: Mutex::new(config.mode),
            rules: RwLock::new(rules),
            questions: None,
            custom_tools,
            editing: Mutex::default(),
            withheld: Withheld::default(),
            places,
            config,
            secrets,
            journal,
        })
    }

    /// Whether a `Read` deny rule covers this file of the user's.
    pub fn hides(&self, path: &Path) -> bool {
        let Places { cwd, home, root, .. } = self.places.clone();
        let scope = Scope { cwd, home, folders: vec![root], ..Scope::default() };
        self.rules.read().hides(path, &scope)
    }

    /// Parses a rule from an agent, a skill, a hook or an approval.
    pub fn rule(&self, text: &str) -> Result<Rule, String> {
        let places = &self.places;
        Rule::parse(text, &Anchors { cwd: &places.cwd, home: &places.home, settings: &places.root })
    }

    pub fn folder(&self) -> PathBuf {
        crate::store::folder_of(&self.places.data, &self.journal.conversation)
    }

    /// Where reports that were cut are kept whole. Every agent may read there.
    pub fn reports_folder(&self) -> PathBuf {
        self.folder().join("reports")
    }
}
