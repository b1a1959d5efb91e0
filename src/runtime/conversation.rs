//! The library's front door: commands in, events out.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::start_run::{Opening, start_run};
use super::{Builder, Input, Outcome, carry_on, prompt_hooks, resume};
use crate::config::{BYPASS_FORBIDDEN, HookEvent};
use crate::definition::{Definition, Invocation};
use crate::hooks;
use crate::journal::Events;
use crate::session::Session;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Decision, Event, EventKind, MAIN, RunStart};
use crate::types::mode::Mode;
use crate::types::options::Options;
use crate::types::receipt::Status;

/// A main agent, its subagents and their stored histories.
///
/// Every method takes `&self`: share it, and command it while a run is under way. Dropping it
/// suspends that run.
pub struct Conversation {
    pub(crate) session: Arc<Session>,
    /// Held for the length of a run.
    pub(crate) busy: tokio::sync::Mutex<()>,
    /// What SessionStart hooks are told, until they have run.
    unannounced: Mutex<Option<&'static str>>,
    /// What they have said, until a run starts with it. The first prompt may be refused.
    start_notes: Mutex<Vec<String>>,
}

impl Conversation {
    /// Begins to set one up.
    pub fn builder(options: Options) -> Builder {
        Builder::new(options)
    }

    pub(crate) fn new(session: Session, resumed: bool) -> Self {
        let source = if resumed { "resume" } else { "startup" };
        Self {
            session: Arc::new(session),
            busy: tokio::sync::Mutex::new(()),
            unannounced: Mutex::new(Some(source)),
            start_notes: Mutex::default(),
        }
    }

    /// What [`Resume::Id`](super::Resume::Id) takes.
    pub fn id(&self) -> &str {
        &self.session.journal.conversation
    }

    /// The folder that it works in.
    pub fn folder(&self) -> &std::path::Path {
        &self.session.services.places.cwd
    }

    /// Every event from now on. They wait for you without limit, so read or drop the stream.
    pub fn events(&self) -> Events {
        self.session.journal.subscribe()
    }

    /// The stored events of one agent, or of all.
    pub async fn past_events(&self, agent: Option<&str>) -> Result<Vec<Event>, Error> {
        let selection = agent.map_or(Selection::All, |id| Selection::Agent(id.to_owned()));
        self.session.journal.replay(selection, Vec::new(), Vec::push).await
    }

    /// Gives the main agent a prompt, and waits until the whole tree has ended.
    ///
    /// An error means that no request was sent; how agents fared is in the outcome. Work that an
    /// earlier process left unfinished is closed as cancelled. Dropping the future cancels the run.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Outcome, Error> {
        let _busy = self.occupy()?;
        let mut input = input.into();
        input.text = self.session.services.secrets.mask(&input.text).into_owned();
        let all_text =
            [std::slice::from_ref(&input.text), &input.attachments].concat().join("\n\n");
        if all_text.trim().is_empty() && input.images.is_empty() {
            return Err(Error::usage("the prompt is empty"));
        }
        self.announce().await?;
        let mut notes = self.start_notes.lock().clone();
        notes.extend(prompt_hooks::at_prompt(&self.session, all_text.trim()).await?);
        self.see_through(Opening::Prompt(input, notes)).await
    }

    /// Goes on with no new prompt: with the whole tree if the last run was interrupted, or else
    /// with its task if it stopped short, or with messages that wait, or to meet a check, gate or
    /// schema that is new. If there is nothing to do, this is the last run's outcome.
    pub async fn carry_on(&self) -> Result<Outcome, Error> {
        let last = self.session.last_run.lock().clone();
        self.take_up(last, false).await
    }

    /// Goes on with the `last` run. With `even_if_done`, one that has completed is made again.
    pub(super) async fn take_up(
        &self,
        last: Option<Arc<RunStart>>,
        even_if_done: bool,
    ) -> Result<Outcome, Error> {
        let _busy = self.occupy()?;
        let session = &self.session;
        let main = session.agents.main();
        let (Some(last), true) = (last, main.has_started()) else {
            return Err(Error::usage("there is nothing to resume; give a prompt"));
        };
        let ending = carry_on::ending_of(session, &last).await?;
        let new_demands = carry_on::new_demands(session, &last).await?;
        let has_news = even_if_done
            || new_demands.is_some()
            || main.has_mail()
            || carry_on::has_waiting_messages(session)
            || carry_on::has_cut_off_agents(session, &last);
        let can_be_told = new_demands.as_ref().is_none_or(|(agent, _)| agent.is_interrupted());
        let opening = match ending.status {
            Status::Completed if !has_news => {
                return Ok(Outcome::new(&main, ending, last.first(), None));
            }
            Status::Unfinished if main.start().run == last.number && can_be_told => {
                Opening::Resume(last, new_demands)
            }
            _ => Opening::Again(last, Box::new(ending)),
        };
        self.announce().await?;
        for note in self.start_notes.lock().drain(..) {
            main.tell(note);
        }
        self.see_through(opening).await
    }

    /// Whether an earlier process, or a pause, left a run for [`carry_on`](Self::carry_on) to finish.
    pub fn was_interrupted(&self) -> bool {
        self.session.agents.main().is_interrupted()
    }

    /// Whether a stop has cut off subagents that [`carry_on`](Self::carry_on) would take up.
    pub fn has_cut_off_agents(&self) -> bool {
        let last = self.session.last_run.lock().clone();
        last.is_some_and(|last| carry_on::has_cut_off_agents(&self.session, &last))
    }

    /// Replaces the main agent's history with a summary that heeds `wishes`.
    pub async fn compact(&self, wishes: &str) -> Result<Outcome, Error> {
        let _busy = self.occupy()?;
        if self.session.last_run.lock().is_none() {
            return Err(Error::usage("there is nothing to compact yet"));
        }
        self.see_through(Opening::Compact(wishes.to_owned())).await
    }

    pub(crate) fn occupy(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        if self.session.suspended.is_cancelled() {
            return Err(Error::usage("this conversation is suspended; open it again to resume"));
        }
        match self.busy.try_lock() {
            Ok(busy) if !self.session.agents.main().is_running() => Ok(busy),
            _ => Err(Error::usage("a run is under way; wait for it or cancel it")),
        }
    }

    /// Runs the SessionStart hooks, unless they have run.
    async fn announce(&self) -> Result<(), Error> {
        let Some(source) = self.unannounced.lock().take() else { return Ok(()) };
        let notes = prompt_hooks::at_start(&self.session, source).await?;
        *self.start_notes.lock() = notes;
        Ok(())
    }

    async fn see_through(&self, opening: Opening) -> Result<Outcome, Error> {
        let is_prompt = matches!(opening, Opening::Prompt(..));
        let run = start_run(&self.session, opening).await?;
        if is_prompt {
            self.start_notes.lock().clear();
        }
        let main = self.session.agents.main();
        let _cancels_if_dropped = main.cancel_on_drop();
        main.ended().await;
        let mut outcome = Outcome::new(&main, main.receipt(), run.first, run.paused.get());
        if let Err(error) = self.session.journal.flush(false).await {
            outcome.fail(error);
        }
        if main.status() == Status::Failed {
            let details = json!({"error": "unknown", "error_details": main.receipt().error});
            let own = &self.session.own_hooks();
            hooks::at_session(&self.session, own, HookEvent::StopFailure, None, details).await;
        }
        Ok(outcome)
    }

    /// Stops one agent, all below it and their processes; [`MAIN`] stops the
    /// run. They end as cancelled. A message continues one of them, and
    /// [`carry_on`](Self::carry_on) all that a stop of the run cut off. False if it is not running.
    pub fn stop(&self, agent: &str) -> bool {
        self.session.agents.get(agent).is_some_and(|agent| agent.stop())
    }

    /// Has the main agent drop what it is doing, while its background subagents keep running. It goes on
    /// with the next message that it is [sent](Self::send). If they all end first, or there are
    /// none, the run ends as cancelled. False if no run is under way.
    pub fn interrupt(&self) -> bool {
        let main = self.session.agents.main();
        match main.at_work() {
            // Agents that the prompt started by itself are the work that the user means.
            Some(cx)
                if main.awaits_agent()
                    && cx.run.direct == 0
                    && cx.run.workflow.is_none()
                    && cx.run.best_of.is_none() =>
            {
                cx.interruption.notify_waiters();
                true
            }
            _ => main.stop(),
        }
    }

    /// Stops everything, and leaves the store as a crash would, so that a later process can carry
    /// the whole tree on. The run returns promptly, and no other can follow.
    pub fn suspend(&self) {
        self.session.journal.freeze();
        self.session.suspended.cancel();
        self.session.agents.main().seat.clear();
    }

    /// Sends the user's message to an agent. A running one reads it at its next turn, and a
    /// finished one is continued.
    ///
    /// True if it is on its way; false if no run is under way, and it waits for
    /// [`carry_on`](Self::carry_on) or the next prompt.
    pub async fn send(&self, agent: &str, text: &str) -> Result<bool, Error> {
        resume::deliver(&self.session, &self.session.agents.find(agent)?, text).await
    }

    /// Answers a [`Question`](crate::types::event::Question). False if it is no longer open.
    pub fn answer(&self, question: u64, decision: Decision) -> bool {
        let questions = self.session.questions.as_ref();
        questions.is_some_and(|questions| questions.answer(question, decision))
    }

    /// The options that it runs with, those that it took from a stored run included.
    pub fn options(&self) -> &Options {
        &self.session.options
    }

    /// Whether a `Read` deny rule covers this file, so that its text must not go with a prompt.
    pub fn hides(&self, path: &std::path::Path) -> bool {
        self.session.hides(path)
    }

    /// The permission mode that binds the tree.
    pub fn mode(&self) -> Mode {
        *self.session.mode.lock()
    }

    /// Changes the mode, for running agents too.
    pub fn set_mode(&self, mode: Mode) -> Result<(), Error> {
        if mode == Mode::BypassPermissions && self.session.services.config.bypass_forbidden {
            return Err(Error::usage(BYPASS_FORBIDDEN));
        }
        let earlier = std::mem::replace(&mut *self.session.mode.lock(), mode);
        // A key press that lifts every question does not outlast its process.
        if mode != earlier
            && mode != Mode::BypassPermissions
            && self.session.last_run.lock().is_some()
        {
            let kind = EventKind::ModeSet(mode.to_string());
            self.session.journal.store(Event { agent: MAIN.into(), kind });
        }
        Ok(())
    }

    /// The main agent's model as `provider/id`, or why there is none.
    pub fn model(&self) -> Result<String, Error> {
        let definition = self.session.main_definition(None)?;
        Ok(self.session.models.for_root(&definition)?.model.name.clone())
    }

    /// Changes the main agent's model from the next run on.
    pub fn set_model(&self, name: &str) -> Result<(), Error> {
        self.session.models.set_main(name)
    }

    /// Every agent, as the files are now. In a large project this blocks while it searches.
    pub fn agents(&self) -> Vec<Arc<Definition>> {
        self.session.services.catalog().all()
    }

    /// The text from which a model chooses a subagent, or with a `query` the entries that best
    /// match it. A strict agent is there only if the options name it.
    pub fn describe_agents(&self, query: Option<&str>) -> String {
        let catalog = self.session.services.catalog();
        let named = self.session.options.agent.as_ref().and_then(|name| catalog.get(name));
        let offered = |agent: &Definition| {
            agent.invocation != Invocation::Strict
                || named.as_ref().is_some_and(|it| it.name == agent.name)
        };
        catalog.all(); // Waits for the agents that are defined further down.
        match query {
            Some(query) => catalog.search(query, &offered),
            None => catalog.listing(&offered).text,
        }
    }

    /// The name and description of each skill and MCP prompt that a prompt can call as `/name`.
    pub fn skills(&self) -> Vec<(String, String)> {
        self.session
            .services
            .skills()
            .iter()
            .filter(|skill| skill.user_invocable)
            .map(|skill| (skill.name.clone(), skill.description.clone()))
            .chain(self.mcp_prompts())
            .collect()
    }

    /// Runs the SessionEnd hooks, if a run was made.
    pub async fn close(&self) {
        self.session.agents.main().seat.clear();
        // A change of mode may be the last thing recorded. Its loss fails nothing.
        let _ = self.session.journal.flush(false).await;
        if self.unannounced.lock().is_none() {
            let own = self.session.own_hooks();
            let details = json!({"reason": "other"});
            hooks::at_session(&self.session, &own, HookEvent::SessionEnd, Some("other"), details)
                .await;
        }
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.suspend();
        // Nothing was stored, so nothing would ever lead to its folder.
        if self.session.last_run.lock().is_none() && !self.session.agents.is_used() {
            let _ = std::fs::remove_dir_all(self.session.folder());
        }
    }
}
