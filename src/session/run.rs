//! What the agents of one prompt, or one batch, share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::availability::Providers;
use super::{Budget, Session, Setup, TimeLimit};
use crate::definition::{Catalog, Definition, Instructions, Invocation, Level, Skills};
use crate::model::ModelClient;
use crate::types::best_of::BestOf;
use crate::types::error::Error;
use crate::types::message::Prompt;
use crate::types::receipt::Receipt;
use crate::types::workflow::Launch;
use crate::util::disk::blocking;
use crate::util::text::has_word;

const MOST_PROBLEMS_SHOWN: usize = 5;

pub struct Run {
    pub session: Arc<Session>,
    pub number: u32,
    /// The run that began the present task. Carrying a task on does not wipe its record.
    pub first: u32,
    /// What the user typed.
    pub typed: String,
    /// What came with that.
    pub attached: Prompt,
    /// Where an editor took that from.
    pub sources: Vec<String>,
    /// The names of the agents that the user asked for with `@`.
    pub mentioned: Vec<String>,
    /// How many of them start at once, with no brief from the main agent.
    pub direct: usize,
    /// The workflow that the user called, which runs in the main agent's stead.
    pub workflow: Option<Arc<Launch>>,
    /// The attempts that the user asked for, which do so too.
    pub best_of: Option<BestOf>,

    // The files that users edit, as they were when it began.
    pub catalog: Catalog,
    pub instructions: Instructions,
    pub skills: Skills,
    pub skill_folders: Arc<[PathBuf]>,
    pub setups: Mutex<HashMap<SetupKey, Arc<Setup>>>,

    pub main_model: Arc<ModelClient>,
    pub providers: Providers,
    pub budget: Arc<Budget>,
    pub time_limit: Option<Arc<TimeLimit>>,
    /// Why a hook has stopped it.
    pub halted: OnceLock<String>,
    pub paused: OnceLock<Pause>,
    /// Cancelled when it is paused, or the conversation is suspended.
    pub interrupted: CancellationToken,
}

/// What agents have in common if they share a setup.
#[derive(PartialEq, Eq, Hash)]
pub struct SetupKey {
    pub name: String,
    pub is_root: bool,
    pub is_read_only: bool,
    pub folder: PathBuf,
    pub tools: String,
    pub skills: String,
}

/// Why a run gave up waiting for a provider. Its agents stand where they were.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pause {
    /// What the provider said, and why that was not waited out.
    pub reason: String,
    /// When the provider will take requests again, if it has said.
    pub resume_at: Option<SystemTime>,
}

impl Run {
    pub fn new(
        session: &Arc<Session>,
        number: u32,
        catalog: Catalog,
        main_model: Arc<ModelClient>,
    ) -> Self {
        let places = &session.services.places;
        let config = &session.services.config;
        let limits = &config.limits;
        let skills = session.services.skills();
        Self {
            session: session.clone(),
            number,
            first: number,
            typed: String::new(),
            attached: Prompt::default(),
            sources: Vec::new(),
            mentioned: Vec::new(),
            direct: 0,
            workflow: None,
            best_of: None,
            catalog,
            instructions: Instructions::load_without(
                places,
                config.trusted,
                &config.preferences.excluded_instructions,
            ),
            skill_folders: skills.folders().map(Path::to_owned).collect(),
            skills,
            setups: Mutex::default(),
            main_model,
            providers: Providers::default(),
            budget: Budget::for_run(limits.max_tokens.map(Into::into), limits.max_budget_usd),
            time_limit: TimeLimit::for_run(limits.timeout),
            halted: OnceLock::new(),
            paused: OnceLock::new(),
            interrupted: session.suspended.child_token(),
        }
    }

    /// Interrupts every agent, so that a later run can take each up where it stands.
    pub fn pause(&self, pause: Pause) {
        tracing::debug!(reason = pause.reason, "the run is paused");
        self.paused.get_or_init(|| pause);
        self.interrupted.cancel();
    }

    /// Notes that the provider of an agent that goes on had answered it, if it had.
    pub fn recall_provider(&self, receipt: &Receipt) {
        if receipt.turns > 0 {
            let provider = receipt.model.split('/').next().unwrap_or_default();
            self.providers.get(provider).note_answer(false);
            self.providers.get(&receipt.model).note_answer(false);
        }
    }

    /// The brief of an agent that the user asked for: its task, with what the user attached.
    pub fn brief(&self, task: &str) -> Prompt {
        let text = format!("{task}\n\n{}", self.attached.text).trim_end().to_owned();
        Prompt { images: self.attached.images.clone(), ..text.into() }
    }

    /// Whether a model may start this agent in this run.
    pub fn admits(&self, definition: &Definition) -> bool {
        let is_named = || {
            self.mentioned.contains(&definition.name)
                || has_word(&self.typed, &definition.name)
                || has_word(&self.typed, &definition.handle())
        };
        definition.is_delegable() && (definition.invocation != Invocation::Strict || is_named())
    }

    /// Whether the user has mentioned an agent, or named a strict one.
    pub fn names_an_agent(&self) -> bool {
        let is_named =
            |it: &Arc<Definition>| it.invocation == Invocation::Strict && self.admits(it);
        !self.mentioned.is_empty() || self.catalog.known().iter().any(is_named)
    }

    /// The agent of this name. Waits for the search of subfolders only if it must.
    pub async fn find(self: &Arc<Self>, name: &str) -> Result<Arc<Definition>, Error> {
        if let Some(found) = self.catalog.get(name) {
            return Ok(found);
        }
        let run = self.clone();
        let name = name.to_owned();
        blocking(move || run.catalog.find_among(&name, &|agent| run.admits(agent))).await
    }

    /// What the user should know of the settings and files that it starts from.
    pub fn warnings(&self) -> Vec<String> {
        let config = &self.session.services.config;
        let mut warnings = config.warnings.clone();
        warnings.extend_from_slice(&self.instructions.warnings);
        warnings.extend_from_slice(&self.session.services.plugins.warnings);
        warnings.extend_from_slice(&self.skills.warnings);

        let held_back = [config.held_back.clone(), self.catalog.held_back()].concat();
        if !held_back.is_empty() {
            warnings.push(format!(
                "this folder is not trusted, so these are held back: {}. Run `deputize trust`, or pass --trust",
                held_back.join("; ")
            ));
        }
        let mut errors = self.catalog.problems();
        errors.retain(|problem| problem.level == Level::Error);
        warnings.extend(errors.iter().take(MOST_PROBLEMS_SHOWN).map(ToString::to_string));
        if errors.len() > MOST_PROBLEMS_SHOWN {
            let more = errors.len() - MOST_PROBLEMS_SHOWN;
            warnings
                .push(format!("{more} more agent files have errors; run `deputize agents check`"));
        }
        warnings
    }
}
