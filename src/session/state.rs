//! What a conversation's agents share for as long as it is open.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Checkout, HookState, Jobs, ModelChooser, Questions, Registry, Services};
use crate::acceptance::Acceptance;
use crate::config::{Hook, Places};
use crate::definition::{Catalog, Definition};
use crate::journal::Journal;
use crate::permission::{Rules, Scope};
use crate::types::error::Error;
use crate::types::event::{MAIN, RunStart};
use crate::types::message::Effort;
use crate::types::mode::Mode;
use crate::types::options::Options;

const MAIN_PROMPT: &str = include_str!("../../agents/prompts/main.md");

pub struct Session {
    pub services: Arc<Services>,
    pub options: Options,
    /// What the flags ask of a run's report.
    pub acceptance: Acceptance,
    pub models: ModelChooser,
    pub journal: Arc<Journal>,
    pub agents: Registry,
    /// `None` when nobody is there to answer.
    pub questions: Option<Questions>,
    /// The user's mode, which binds the whole tree.
    pub mode: Mutex<Mode>,
    pub rules: RwLock<Rules>,
    /// The folders that the user has added since it was opened.
    pub added_folders: Mutex<Vec<PathBuf>>,
    /// The effort that the user has chosen since then.
    pub effort: Mutex<Option<Effort>>,
    pub hooks: HookState,
    pub checkout: Checkout,
    pub jobs: Jobs,
    /// One for each subagent that may run at once.
    pub slots: Arc<Semaphore>,
    pub last_run: Mutex<Option<Arc<RunStart>>>,
    pub run_count: AtomicU32,
    /// Whether the main agent has failed because its provider gave no answer.
    pub is_main_refused: AtomicBool,
    /// Cancelled when the conversation is suspended or dropped.
    pub suspended: CancellationToken,
    /// The commit that the main agent's worktree starts from, if not the working files.
    pub pinned: Option<String>,
    /// Keeps other processes out of this conversation.
    pub claim: Option<std::fs::File>,
}

impl Session {
    pub fn next_run_number(&self) -> u32 {
        self.run_count.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn plain_main_definition() -> Arc<Definition> {
        Arc::new(Definition::new(MAIN, "", MAIN_PROMPT))
    }

    /// The built-in main agent, or the one that `--agent` names.
    pub fn main_definition(&self, catalog: Option<&Catalog>) -> Result<Arc<Definition>, Error> {
        let from_settings = self.services.config.preferences.agent.as_ref();
        let Some(name) = self.options.agent.as_ref().or(from_settings) else {
            return Ok(Self::plain_main_definition());
        };
        let found = match catalog {
            Some(catalog) => catalog.find(name),
            None => self.services.catalog().find(name),
        };
        let by = if self.options.agent.is_some() { "--agent" } else { "the setting `agent`" };
        found.map_err(|why| Error::usage(format!("{by}: {why}")))
    }

    /// The hooks in the main agent's file.
    pub fn own_hooks(&self) -> Vec<Hook> {
        self.main_definition(None).map(|agent| agent.hooks.clone()).unwrap_or_default()
    }

    /// Whether a `Read` deny rule covers this file of the user's.
    pub fn hides(&self, path: &Path) -> bool {
        let Places { cwd, home, root, .. } = self.services.places.clone();
        let scope = Scope { cwd, home, folders: vec![root], ..Scope::default() };
        self.rules.read().hides(path, &scope)
    }

    /// Where agents may work beside the project.
    pub fn extra_folders(&self) -> Vec<PathBuf> {
        [&self.services.config.extra_folders[..], &self.added_folders.lock()].concat()
    }

    pub fn folder(&self) -> PathBuf {
        crate::store::folder_of(&self.services.places.data, &self.journal.conversation)
    }

    /// Where reports that were cut are kept whole. Every agent may read there.
    pub fn reports_folder(&self) -> PathBuf {
        self.folder().join("reports")
    }
}
