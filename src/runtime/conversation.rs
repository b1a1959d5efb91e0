//! The library's front door: commands in, events out.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use serde_json::json;

use super::delegation::{FROM_USER, steering};
use super::prompting::Opening;
use super::tree::Tree;
use super::{Builder, Input, Outcome};
use crate::config::{BYPASS_FORBIDDEN, HookEvent};
use crate::definition::{Definition, Invocation, Skills};
use crate::hooks;
use crate::journal::Events;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Decision, Event, MAIN};
use crate::types::mode::Mode;
use crate::types::options::Options;
use crate::types::receipt::Status;

/// A main agent, its subagents and their stored histories.
///
/// Every method takes `&self`: share it, and command it while a run is under way. Dropping it
/// suspends that run.
pub struct Conversation {
    pub(crate) tree: Arc<Tree>,
    /// Held for the length of a run.
    pub(crate) busy: tokio::sync::Mutex<()>,
    /// What SessionStart hooks are told, until they have run.
    unannounced: Mutex<Option<&'static str>>,
}

impl Conversation {
    /// Begins to set one up.
    pub fn builder(options: Options) -> Builder {
        Builder::new(options)
    }

    pub(crate) fn new(tree: Tree, resumed: bool) -> Self {
        let source = if resumed { "resume" } else { "startup" };
        Self {
            tree: Arc::new(tree),
            busy: tokio::sync::Mutex::new(()),
            unannounced: Mutex::new(Some(source)),
        }
    }

    /// What [`Resume::Id`](super::Resume::Id) takes.
    pub fn id(&self) -> &str {
        &self.tree.commons.journal.conversation
    }

    /// The folder that it works in.
    pub fn folder(&self) -> &std::path::Path {
        &self.tree.commons.places.cwd
    }

    /// Every event from now on. They wait for you without limit, so read or drop the stream.
    pub fn events(&self) -> Events {
        self.tree.commons.journal.subscribe()
    }

    /// The stored events of one agent, or of all.
    pub async fn past_events(&self, agent: Option<&str>) -> Result<Vec<Event>, Error> {
        let selection = agent.map_or(Selection::All, |id| Selection::Agent(id.to_owned()));
        self.tree.commons.journal.replay(selection, Vec::new(), Vec::push).await
    }

    /// Gives the main agent a prompt, and waits until the whole tree has ended.
    ///
    /// An error means that no request was sent; how agents fared is in the outcome. Work that an
    /// earlier process left unfinished is closed as cancelled. Dropping the future cancels the run.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Outcome, Error> {
        let (_busy, mut input) = (self.occupy()?, input.into());
        input.text = self.tree.commons.secrets.mask(&input.text).into_owned();
        let all_text =
            [std::slice::from_ref(&input.text), &input.attachments].concat().join("\n\n");
        if all_text.trim().is_empty() && input.images.is_empty() {
            return Err(Error::usage("the prompt is empty"));
        }
        let source = self.unannounced.lock().take();
        let notes = self.tree.vet(all_text.trim(), source).await?;
        self.see_through(Opening::Prompt(input, notes)).await
    }

    /// Goes on with no new prompt: with the whole tree if the last run was interrupted, or else
    /// with its task if it stopped short, or with messages that wait, or to meet a check, gate or
    /// schema that is new. If there is nothing to do, this is the last run's outcome.
    pub async fn carry_on(&self) -> Result<Outcome, Error> {
        let (_busy, main) = (self.occupy()?, self.tree.main());
        let last = self.tree.last_run.lock().clone().filter(|_| !main.start().name.is_empty());
        let last =
            last.ok_or_else(|| Error::usage("there is nothing to carry on; give a prompt"))?;
        let ending = self.tree.ending_of(&last).await?;
        let new_terms = self.tree.new_terms(&last).await?;
        let can_be_told = new_terms.as_ref().is_none_or(|(node, _)| node.was_interrupted());
        let opening = match ending.status {
            Status::Completed if new_terms.is_none() && !self.tree.has_waiting_messages() => {
                return Ok(Outcome::ending_in(&main, ending));
            }
            Status::Unfinished if main.start().run == last.number && can_be_told => {
                Opening::Resume(last, new_terms)
            }
            _ => Opening::Again(last, Box::new(ending)),
        };
        let source = self.unannounced.lock().take();
        self.tree.vet("", source).await?.into_iter().for_each(|note| main.tell(note));
        self.see_through(opening).await
    }

    /// Whether an earlier process left a run for [`carry_on`](Self::carry_on) to finish.
    pub fn was_interrupted(&self) -> bool {
        self.tree.main().was_interrupted()
    }

    /// Replaces the main agent's history with a summary that heeds `wishes`.
    pub async fn compact(&self, wishes: &str) -> Result<Outcome, Error> {
        let _busy = self.occupy()?;
        if self.tree.last_run.lock().is_none() {
            return Err(Error::usage("there is nothing to compact yet"));
        }
        self.see_through(Opening::Compact(wishes.to_owned())).await
    }

    pub(crate) fn occupy(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        if self.tree.suspended.is_cancelled() {
            return Err(Error::usage("this conversation is suspended; open it again to go on"));
        }
        let free = self.busy.try_lock().ok().filter(|_| !self.tree.main().is_running());
        free.ok_or_else(|| Error::usage("a run is under way; wait for it or cancel it"))
    }

    async fn see_through(&self, opening: Opening) -> Result<Outcome, Error> {
        self.tree.lead(opening).await?;
        let main = self.tree.main();
        let _cancels_if_dropped = main.cancel_on_drop();
        main.finished().await;
        let mut outcome = Outcome::of(&main);
        if let Err(error) = self.tree.commons.journal.store.flush(false).await {
            (outcome.main.status, outcome.main.error) = (Status::Failed, Some(error.to_string()));
        }
        Ok(outcome)
    }

    /// Stops one agent, all below it and their processes; [`MAIN`] stops the run. They end as
    /// cancelled, and can be continued with a message. False if it is not running.
    pub fn stop(&self, agent: &str) -> bool {
        self.tree.node(agent).is_some_and(|node| node.cancel())
    }

    /// Stops everything, and leaves the store as a crash would, so that a later process can carry
    /// the whole tree on. The run returns promptly, and no other can follow.
    pub fn suspend(&self) {
        self.tree.commons.journal.store.freeze();
        self.tree.suspended.cancel();
    }

    /// Sends the user's message to an agent. A running one reads it at its next turn, and a
    /// finished one is continued.
    ///
    /// True if it is on its way; false if no run is under way, and it waits for
    /// [`carry_on`](Self::carry_on) or the next prompt.
    pub async fn send(&self, agent: &str, text: &str) -> Result<bool, Error> {
        let node = self
            .tree
            .node(agent)
            .ok_or_else(|| Error::usage(format!("there is no agent `{agent}`")))?;
        let text =
            if agent == MAIN { format!("{FROM_USER}:\n{text}") } else { steering(FROM_USER, text) };
        let parent = node.start().parent.as_ref().and_then(|id| self.tree.node(id));
        if let Some(live) = parent.as_ref().and_then(|parent| parent.live.lock().upgrade()) {
            return live.message_child(&node, Some(text)).await.map(|_| true).map_err(Error::usage);
        }
        let _door = node.door.lock();
        if let Some(parent) = parent.filter(|parent| parent.id() != MAIN && !node.is_running()) {
            return Err(Error::usage(format!(
                "its parent has ended too; send the message to that one, {}",
                parent.id()
            )));
        }
        node.tell(text);
        Ok(node.is_running())
    }

    /// Answers a [`Question`](crate::types::event::Question). False if it is no longer open.
    pub fn answer(&self, question: u64, decision: Decision) -> bool {
        self.tree
            .commons
            .questions
            .as_ref()
            .is_some_and(|questions| questions.answer(question, decision))
    }

    /// The permission mode that binds the tree.
    pub fn mode(&self) -> Mode {
        *self.tree.commons.mode.lock()
    }

    /// Changes the mode, for running agents too.
    pub fn set_mode(&self, mode: Mode) -> Result<(), Error> {
        if mode == Mode::BypassPermissions && self.tree.commons.config.bypass_forbidden {
            return Err(Error::usage(BYPASS_FORBIDDEN));
        }
        *self.tree.commons.mode.lock() = mode;
        Ok(())
    }

    /// The main agent's model as `provider/id`, or why there is none.
    pub fn model(&self) -> Result<String, Error> {
        let definition = self.tree.main_definition(None)?;
        Ok(self.tree.choice.for_root(&definition)?.model.name.clone())
    }

    /// Changes the main agent's model from the next run on.
    pub fn set_model(&self, name: &str) -> Result<(), Error> {
        self.tree.choice.set_main(name)
    }

    /// Every agent, as the files are now. In a large project this blocks while it searches.
    pub fn agents(&self) -> Vec<Arc<Definition>> {
        self.tree.catalog().all()
    }

    /// The text from which a model chooses a subagent, or with a `query` the entries that best
    /// match it. A strict agent is there only if the options name it.
    pub fn describe_agents(&self, query: Option<&str>) -> String {
        let catalog = self.tree.catalog();
        let named = self.tree.options.agent.as_ref().and_then(|name| catalog.get(name));
        let offered = |agent: &Definition| {
            agent.invocation != Invocation::Strict
                || named.as_ref().is_some_and(|it| it.name == agent.name)
        };
        catalog.all(); // Waits for the agents that are defined further down.
        query
            .map_or_else(|| catalog.listing(&offered).text, |query| catalog.search(query, &offered))
    }

    /// The name and description of each skill that a prompt can call as `/name`.
    pub fn skills(&self) -> Vec<(String, String)> {
        let skills = Skills::load(&self.tree.commons.places, self.tree.commons.config.trusted);
        skills
            .iter()
            .filter(|skill| skill.user_invocable)
            .map(|skill| (skill.name.clone(), skill.description.clone()))
            .collect()
    }

    /// Runs the SessionEnd hooks, if a run was made.
    pub async fn close(&self) {
        if self.unannounced.lock().is_none() {
            let (tree, details) = (&self.tree, json!({"reason": "other"}));
            let (main, own) = (tree.main(), tree.own_hooks());
            hooks::at_session(
                &tree.commons,
                &main.recorder,
                &own,
                HookEvent::SessionEnd,
                Some("other"),
                details,
            )
            .await;
        }
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.suspend();
        let tree = &self.tree;
        // Nothing was stored, so nothing would ever lead to its folder.
        if tree.last_run.lock().is_none() && tree.next_rank.load(Ordering::Relaxed) == 1 {
            let _ = std::fs::remove_dir_all(tree.commons.folder());
        }
    }
}
