//! Opening a conversation, new or stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Conversation;
use crate::acceptance::{Acceptance, Check};
use crate::config::{Audience, Config, Places, json_or_file};
use crate::definition::{Definition, parse_agents_json};
use crate::journal::Journal;
use crate::model::{Model, Models};
use crate::plugin::Plugins;
use crate::session::{
    Checkout, HookState, ModelChooser, Questions, Registry, Services, Session, StoredAgents,
};
use crate::shell::MergeTester;
use crate::store::{self, ConversationInfo, Database, Log, Selection, Writer};
use crate::types::error::Error;
use crate::types::event::MAIN;
use crate::types::options::Options;
use crate::types::tool::Tool;
use crate::worktree::Worktrees;

/// Files that one running agent may have open: its connection, a command's pipes, a few reads.
const FILES_AN_AGENT: u64 = 8;
const FILES_IN_RESERVE: u64 = 64;

/// Which stored conversation to open.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Resume {
    /// The latest one in the working folder.
    Latest,
    /// The one whose id is, or starts with, this. It runs in the folder where it began.
    Id(String),
}

/// What a conversation is for.
#[derive(Clone, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Work,
    /// Asking whom the main agent would pick. No hook runs, and no server starts.
    Picking,
    /// Work on this commit, which a check judges that the agent is not told of.
    Trial { commit: String, check: String },
}

/// Sets up a [`Conversation`]. Made by [`Conversation::builder`].
#[derive(Clone, Default)]
pub struct Builder {
    options: Options,
    agents: Vec<Definition>,
    tools: Vec<Arc<dyn Tool>>,
    models: BTreeMap<String, Arc<dyn Model>>,
    mcp_servers: Vec<String>,
    interactive: bool,
    serves_others: bool,
    resume: Option<Resume>,
    same_run: bool,
    as_left: bool,
    watches_commands: bool,
    purpose: Purpose,
}

impl Builder {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// Adds an agent, which wins over any file of the same name.
    pub fn agent(mut self, definition: Definition) -> Self {
        self.agents.push(definition);
        self
    }

    /// Adds a tool. Agents with no tool list get it, and so do those whose list names it.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds a model that options and definitions can ask for by `name`.
    pub fn model(mut self, name: impl Into<String>, model: impl Model + 'static) -> Self {
        self.models.insert(name.into(), Arc::new(model));
        self
    }

    /// Adds MCP servers, as JSON text in the form of `--mcp-config`. Unlike that option they are
    /// not stored with the run, so they may hold tokens.
    pub fn mcp_servers(mut self, json: impl Into<String>) -> Self {
        self.mcp_servers.push(json.into());
        self
    }

    /// Promises to answer every [`Question`](crate::types::event::Question). Otherwise whatever would ask
    /// is refused.
    pub fn interactive(self) -> Self {
        Self { interactive: true, ..self }
    }

    /// Records the files that change while a command runs, for [`Conversation::diff`] and
    /// [`Conversation::rewind_with`]. Each command that may write then costs two walks of the project.
    pub fn watching_commands(self) -> Self {
        Self { watches_commands: true, ..self }
    }

    /// Says that its agents work for other tools or people, which a ChatGPT plan may not do.
    pub fn serving_others(self) -> Self {
        Self { serves_others: true, ..self }
    }

    /// Opens a stored conversation. It keeps its agent and model unless the options name others.
    pub fn resume(self, which: Resume) -> Self {
        Self { resume: Some(which), ..self }
    }

    /// Takes every option that is not set from the stored conversation's last run, permissions
    /// and limits included, so that [`Conversation::carry_on`] goes on as that run would have.
    pub fn with_last_options(self) -> Self {
        Self { same_run: true, ..self }
    }

    /// For a user who comes back to a stored conversation: takes the last run's options if that was
    /// interrupted, and otherwise its permission mode, unless that asked nothing.
    pub fn as_left(self) -> Self {
        Self { as_left: true, ..self }
    }

    pub(crate) fn purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// Reads the settings and opens the store. No request is sent.
    pub fn open(self) -> Result<Conversation, Error> {
        let mut places = Places::find(&self.options)?;
        let database = Database::open(&places.data)?;
        let mut id = uuid::Uuid::new_v4().to_string();
        let mut stored = StoredAgents::default();
        let mut claim = None;
        if let Some(which) = &self.resume {
            let info = find(&database, which, &places)?;
            id = info.id;
            claim = Some(store::claim(&places.data, &id)?);
            places = Places::around(info.folder.as_ref(), &self.options)?;
            database.scan(&id, &Selection::All, |event| stored.apply(event))?;
        }
        let is_resumed = self.resume.is_some();
        let is_work = self.purpose == Purpose::Work;
        let mut session = self.session(id.clone(), places, stored, |services| {
            // `--continue` must not take up a trial.
            let folder =
                if is_work { services.places.cwd.clone() } else { services.places.evals() };
            let folder = folder.to_string_lossy().into();
            Ok(Box::new(Writer::start(database, id.clone(), folder, services.secrets.clone())?))
        })?;
        if claim.is_none() {
            claim = Some(store::claim(&session.services.places.data, &id)?);
        }
        session.claim = claim;
        Ok(Conversation::new(session, is_resumed))
    }

    /// The state of a conversation that has these stored agents, and is kept in that log.
    pub(crate) fn session(
        self,
        id: String,
        mut places: Places,
        mut stored: StoredAgents,
        open_log: impl FnOnce(&Services) -> Result<Box<dyn Log>, Error>,
    ) -> Result<Session, Error> {
        let last_run = stored.last_run.take();
        let earlier = last_run.as_ref().and_then(|run| Options::deserialize(&run.options).ok());
        let mut options = match earlier {
            Some(earlier) if self.same_run || (self.as_left && stored.is_interrupted()) => {
                self.options.carrying_on(earlier)
            }
            Some(earlier) if self.as_left => {
                self.options.with_identity_of(&earlier).in_mode_of(earlier)
            }
            Some(earlier) => self.options.with_identity_of(&earlier),
            None => self.options,
        };
        if places.plugin_dirs.is_empty() && !places.managed.is_on("disableSideloadFlags") {
            places.plugin_dirs.clone_from(&options.plugin_dir);
        }
        options.plugin_dir.clone_from(&places.plugin_dirs);
        let mcp_config = [options.mcp_config.clone(), self.mcp_servers].concat();
        let mut config = Config::load(&places, &Options { mcp_config, ..options.clone() })?;
        let mut plugins = Plugins::load(&places, config.trusted);
        plugins.make_data_folders();
        plugins.join(&mut config);
        if self.serves_others {
            config.audience = Audience::Others;
        } else if !self.interactive {
            config.audience = Audience::Absent;
        }
        let models = Models::new(&config, &places, self.models)?;
        let secrets = models.secrets(&config).with_settings(&places.home, &places.root);
        let models = ModelChooser::new(models, &options, &mut config)?;
        let mut acceptance = acceptance(&options, &places)?;
        let mut pinned = None;
        match self.purpose {
            Purpose::Work => {}
            Purpose::Picking => (config.hooks, config.mcp_servers) = Default::default(),
            Purpose::Trial { commit, check } => {
                acceptance.checks.push(Check { is_hidden: true, ..Check::by_user(check) });
                pinned = Some(commit);
            }
        }
        let from_flag = options.agents.as_deref().map(parse_agents_json).transpose()?;
        let slots = Arc::new(Semaphore::new(slot_count(&mut config)));
        let tester = MergeTester::new(&places, &config, &secrets);
        let tool_names: Vec<String> = self.tools.iter().map(|tool| tool.spec().name).collect();
        let rules = config.rules(&places, &tool_names)?;

        let services = Arc::new(Services {
            worktrees: Worktrees::new(&places, &secrets).tested_by(tester),
            places,
            config,
            secrets,
            plugins,
            custom_tools: self.tools,
            given_agents: [self.agents, from_flag.unwrap_or_default()].concat(),
            servers: Arc::default(),
            withheld: Default::default(),
            editing: Mutex::default(),
        });
        let journal = Arc::new(Journal::new(id, open_log(&services)?));
        Ok(Session {
            options,
            acceptance,
            models,
            questions: self.interactive.then(Questions::default),
            mode: Mutex::new(services.config.mode),
            rules: RwLock::new(rules),
            hooks: HookState::new(super::hook_agent::start),
            added_folders: Mutex::default(),
            effort: Mutex::default(),
            checkout: Checkout::new(self.watches_commands),
            jobs: Default::default(),
            slots,
            last_run: Mutex::new(last_run),
            run_count: stored.run_count.into(),
            agents: Registry::new(&journal, stored),
            is_main_refused: false.into(),
            suspended: CancellationToken::new(),
            pinned,
            claim: None,
            services,
            journal,
        })
    }
}

fn find(database: &Database, which: &Resume, places: &Places) -> Result<ConversationInfo, Error> {
    if let Resume::Id(id) = which {
        return database.conversation(id);
    }
    database.resumable(&places.cwd, MAIN)?.into_iter().next().ok_or_else(|| {
        Error::usage(
            "there is no conversation to continue in this folder; `deputize runs list` shows all",
        )
    })
}

/// What the flags ask of a run's report.
pub(crate) fn acceptance(options: &Options, places: &Places) -> Result<Acceptance, Error> {
    for (flag, text) in [
        ("--check", &options.check),
        ("--pass-if", &options.pass_if),
        ("--fail-if", &options.fail_if),
    ] {
        if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            return Err(Error::usage(format!("{flag} is empty; give it a value or leave it out")));
        }
    }
    let schema = options
        .json_schema
        .as_ref()
        .map(|given| json_or_file("--json-schema", given, &places.cwd))
        .transpose()?;
    let mut acceptance = Acceptance::with_schema(schema.as_ref())
        .map_err(|why| Error::usage(format!("--json-schema: {why}")))?;
    acceptance.checks.extend(options.check.clone().map(Check::by_user));
    acceptance.pass_if.clone_from(&options.pass_if);
    acceptance.fail_if.clone_from(&options.fail_if);
    Ok(acceptance)
}

/// How many subagents may run at once: those asked for, as far as the limit on open files allows.
fn slot_count(config: &mut Config) -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let wanted = config.limits.parallel().min(Semaphore::MAX_PERMITS);
    let needed = (wanted as u64).saturating_mul(FILES_AN_AGENT).saturating_add(FILES_IN_RESERVE);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < needed) {
        // If this is refused, the old limit is read back below.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(needed.min(maximum.unwrap_or(needed))), maximum },
        );
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(needed).min(needed);
    let possible = (files.saturating_sub(FILES_IN_RESERVE) / FILES_AN_AGENT).max(1) as usize;
    if possible < wanted {
        config.warnings.push(format!(
            "only {possible} subagents run at once, since `ulimit -n` allows {files} open files"
        ));
    }
    possible
}
