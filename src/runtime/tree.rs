//! What a conversation's agents share for as long as it is open, and for the length of one run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::choice::Choice;
use super::mention;
use super::node::Node;
use crate::agent::{Check, Setup, Terms};
use crate::definition::{Catalog, Definition, Instructions, Invocation, Level, Skills, Source};
use crate::journal::Budget;
use crate::model::ModelClient;
use crate::session::{Commons, Knowledge};
use crate::types::error::Error;
use crate::types::event::{MAIN, RunStart};
use crate::types::options::Options;
use crate::types::receipt::{Receipt, Status};
use crate::worktree::Worktrees;

pub struct Tree {
    pub commons: Arc<Commons>,
    pub options: Options,
    pub choice: Choice,
    /// Definitions from `--agents` and from the program.
    pub given: Vec<Definition>,
    /// What the flags ask of a run's report.
    pub terms: Terms,
    pub worktrees: Worktrees,
    pub slots: Arc<Semaphore>,
    pub nodes: Mutex<HashMap<String, Arc<Node>>>,
    pub next_rank: AtomicUsize,
    pub last_run: Mutex<Option<Arc<RunStart>>>,
    pub run_count: AtomicU32,
    /// Cancelled when the conversation is suspended or dropped.
    pub suspended: CancellationToken,
    /// Keeps other processes out of this conversation.
    pub _claim: std::fs::File,
}

/// One run's view of the files that users edit, and its limits.
pub struct Run {
    pub number: u32,
    /// What the user typed.
    pub typed: String,
    /// The names of the agents that the user ordered with `@`.
    pub mentioned: Vec<String>,
    /// How many of them start at once, with no brief from the main agent.
    pub direct: usize,
    pub catalog: Catalog,
    pub knowledge: Arc<Knowledge>,
    pub main_model: Arc<ModelClient>,
    pub budget: Arc<Budget>,
    pub deadline: Option<Deadline>,
    /// Why a hook has stopped it.
    pub halted: Arc<OnceLock<String>>,
    pub setups: Mutex<HashMap<Kind, Arc<Setup>>>,
}

/// What siblings have in common if they share a setup: name, folder, tools and preloaded skills.
type Kind = (String, PathBuf, String, String);

/// When time is up, and the setting that says so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    pub at: Instant,
    pub length: std::time::Duration,
    pub name: &'static str,
}

impl Deadline {
    pub fn after(length: Option<std::time::Duration>, name: &'static str) -> Option<Self> {
        Some(Self { at: Instant::now().checked_add(length?)?, length: length?, name })
    }
}

impl Tree {
    pub fn node(&self, id: &str) -> Option<Arc<Node>> {
        self.nodes.lock().get(id).cloned()
    }

    pub fn main(&self) -> Arc<Node> {
        let new =
            || Node::new(&self.commons.journal, 0, Receipt::new(MAIN), Arc::default(), Vec::new());
        self.nodes.lock().entry(MAIN.to_owned()).or_insert_with(new).clone()
    }

    pub fn add_node(&self) -> Arc<Node> {
        let rank = self.next_rank.fetch_add(1, Ordering::Relaxed);
        let receipt = Receipt::new(format!("agent-{rank}"));
        let node = Node::new(&self.commons.journal, rank, receipt, Arc::default(), Vec::new());
        self.nodes.lock().insert(node.id().to_owned(), node.clone());
        node
    }

    pub fn next_run_number(&self) -> u32 {
        self.run_count.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn catalog(&self) -> Catalog {
        let commons = &self.commons;
        let custom: Vec<String> =
            commons.custom_tools.iter().map(|tool| tool.spec().name).collect();
        Catalog::load(&commons.places, commons.config.trusted, self.given.clone(), &custom)
    }

    pub fn new_run(
        &self,
        number: u32,
        typed: &str,
        catalog: Catalog,
        main_model: Arc<ModelClient>,
    ) -> Run {
        let (places, config) = (&self.commons.places, &self.commons.config);
        let limits = &config.limits;
        Run {
            number,
            typed: typed.to_owned(),
            mentioned: Vec::new(),
            direct: 0,
            catalog,
            knowledge: Arc::new(Knowledge {
                instructions: Instructions::load(places, config.trusted),
                skills: Skills::load(places, config.trusted),
            }),
            main_model,
            budget: Budget::for_run(limits.max_tokens.map(Into::into), limits.max_budget_usd),
            deadline: Deadline::after(limits.timeout, "--timeout"),
            halted: Arc::default(),
            setups: Mutex::default(),
        }
    }

    /// What the user should know of the settings and files that a run starts from.
    pub fn warnings(&self, run: &Run) -> Vec<String> {
        let config = &self.commons.config;
        let held_back = [config.held_back.clone(), run.catalog.held_back()].concat();
        let trust = (!held_back.is_empty()).then(|| {
            format!(
                "this folder is not trusted, so these are held back: {}. Run `deputize trust`, or pass --trust",
                held_back.join("; ")
            )
        });
        let mut unloaded = run.catalog.problems();
        unloaded.retain(|problem| problem.level == Level::Error);
        let more = (unloaded.len() > 5).then(|| {
            format!(
                "{} more agent files have errors; run `deputize agents check`",
                unloaded.len() - 5
            )
        });
        let files =
            run.knowledge.instructions.warnings.iter().chain(&run.knowledge.skills.warnings);
        (config.warnings.iter().chain(files).cloned())
            .chain(trust)
            .chain(unloaded.iter().take(5).map(ToString::to_string))
            .chain(more)
            .collect()
    }

    /// What `definition` asks of its report, under what `given` asks.
    pub fn terms_for(&self, definition: &Definition, given: Terms) -> Result<Terms, Error> {
        let schema = Terms::with_schema(definition.output_schema.as_ref());
        let mut own = schema.map_err(|why| {
            Error::usage(format!("the outputSchema of {}: {why}", definition.name))
        })?;
        let network = matches!(definition.source, Source::Flag | Source::User);
        own.checks.extend(definition.check.clone().map(|command| Check {
            command,
            trusted: !definition.untrusted,
            network,
        }));
        (own.pass_if, own.fail_if) = (definition.pass_if.clone(), definition.fail_if.clone());
        let terms = given.over(own);
        if terms.is_gate() && (definition.hooks_held_back || self.commons.config.hooks_held_back) {
            return Err(Error::usage(
                "this gate has hooks that wait for the folder to be trusted, and it does not run without them; pass --trust",
            ));
        }
        Ok(terms)
    }

    /// Ends, as cancelled, the agents below `parent` that an earlier process left unfinished.
    pub async fn close_interrupted(&self, parent: &Arc<Node>) {
        for node in parent.family().iter().skip(1).rev().filter(|node| node.was_interrupted()) {
            self.close_as_cancelled(node).await;
        }
    }

    pub async fn close_as_cancelled(&self, node: &Node) {
        if node.start().worktree {
            let closed = match self.worktrees.reopen(&self.owner(node)).await {
                Ok(Some(worktree)) => self.close_worktree(node, &worktree).await,
                other => other.map(drop),
            };
            closed.unwrap_or_else(|error| node.recorder.warn(error.to_string()));
        }
        let receipt = Receipt {
            status: Status::Cancelled,
            error: Some("it was interrupted".into()),
            ..node.recorder.receipt()
        };
        node.finish(receipt, node.start().parent.as_ref().and_then(|id| self.node(id)).as_deref());
    }
}

impl Run {
    /// Whether the user named this agent in this run.
    pub fn names(&self, definition: &Definition) -> bool {
        self.mentioned.contains(&definition.name)
            || [definition.name.clone(), definition.handle()]
                .iter()
                .any(|name| mention::has_word(&self.typed, name))
    }

    /// Whether this is a gate that the user mentioned in this run, and it has ended without opening.
    pub fn is_closed_gate(&self, node: &Node) -> bool {
        let start = node.start();
        let has_failed = !matches!(node.status(), Status::Completed | Status::Unfinished);
        (has_failed && start.run == self.number && self.mentioned.contains(&start.name))
            && self.catalog.get(&start.name).is_some_and(|agent| agent.is_gate())
    }

    /// Whether a model may start this agent in this run.
    pub fn admits(&self, definition: &Definition) -> bool {
        definition.is_delegable()
            && (definition.invocation != Invocation::Strict || self.names(definition))
    }

    /// The agent of this name. Waits for the search of subfolders only if it must.
    pub async fn find(self: &Arc<Self>, name: &str) -> Result<Arc<Definition>, String> {
        if let Some(found) = self.catalog.get(name) {
            return Ok(found);
        }
        let (run, name) = (self.clone(), name.to_owned());
        crate::util::disk::blocking(move || {
            run.catalog.find_among(&name, &|agent| run.admits(agent))
        })
        .await
    }
}
