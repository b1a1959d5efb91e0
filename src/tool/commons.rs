//! What every agent of a conversation shares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::OnceCell;

use super::Tool;
use crate::config::{Config, Places, WrittenRule};
use crate::definition::{Instructions, Skills};
use crate::error::Error;
use crate::journal::{Journal, Questions};
use crate::mcp::Connection;
use crate::mode::Mode;
use crate::permission::{Anchors, Rule, Rules, Scope};
use crate::secrets::Secrets;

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
    /// Why a hook has stopped the run.
    pub halted: Mutex<Option<String>>,
    /// The configured MCP servers, each started when an agent first needs it.
    pub(super) servers: BTreeMap<String, OnceCell<Result<Arc<Connection>, String>>>,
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
    ) -> Result<Self, Error> {
        let rules = rules_of(&mut config, &places)?;
        Ok(Self {
            servers: config
                .mcp_servers
                .keys()
                .map(|name| (name.clone(), OnceCell::new()))
                .collect(),
            mode: Mutex::new(config.mode),
            rules: RwLock::new(rules),
            questions: None,
            custom_tools: Vec::new(),
            editing: Mutex::default(),
            halted: Mutex::default(),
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

fn rules_of(config: &mut Config, places: &Places) -> Result<Rules, Error> {
    let parse = |rule: &WrittenRule, cwd: &Path| {
        let anchors = Anchors { cwd, home: &places.home, settings: &rule.anchor };
        Rule::parse(&rule.text, &anchors).map_err(|why| format!("{}: {why}", rule.origin))
    };
    // `Read(.env)` must go on guarding the root when the work starts in a subfolder.
    let mut starts = vec![&places.cwd, &places.root];
    starts.dedup();
    // Dropping a restriction would widen it, so that is an error. Dropping a permission is safe.
    let restrictions = |rules: &[WrittenRule]| {
        let parsed = rules.iter().flat_map(|rule| starts.iter().map(|start| parse(rule, start)));
        parsed.collect::<Result<_, _>>().map_err(Error::usage)
    };
    let mut rules = Rules {
        allow: Vec::new(),
        ask: restrictions(&config.ask)?,
        deny: restrictions(&config.deny)?,
    };
    for written in &config.allow {
        match parse(written, &places.cwd) {
            Ok(rule) => match rule.why_it_cannot_allow() {
                Some(why) => {
                    config.warnings.push(format!("the rule `{rule}` allows nothing: {why}"))
                }
                None => rules.allow.push(rule),
            },
            Err(why) => config.warnings.push(format!("{why}; that rule allows nothing")),
        }
    }
    for rule in rules.deny.iter().chain(&rules.ask).chain(&rules.allow) {
        if let Some(tool) = rule.mistyped_tool() {
            config.warnings.push(format!("the rule `{rule}` names no tool; did you mean {tool}?"));
        }
    }
    Ok(rules)
}
