//! From a user's prompt to the main agent at work.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;

use super::lead::{Lead, Order};
use super::leg::{Above, Errand, Leg};
use super::mention::Mentions;
use super::node::Node;
use super::sequel::carry_on_note;
use super::tree::{Run, Tree};
use crate::agent::Terms;
use crate::config::HookEvent;
use crate::definition::{Catalog, Definition, Invocation};
use crate::hooks;
use crate::session::Role;
use crate::types::error::Error;
use crate::types::event::{EventKind, MAIN, Mail, RunStart, Start};
use crate::types::message::{Image, Prompt};
use crate::types::receipt::{Receipt, Status};
use crate::util::disk::blocking;
use crate::util::text::one_line;

const MAIN_PROMPT: &str = include_str!("../../agents/prompts/main.md");

/// What the user gives to start a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Input {
    /// What the user typed. Mentions count here, and nowhere else.
    pub text: String,
    /// Text that goes with it, such as piped input or an editor's selection.
    pub attachments: Vec<String>,
    /// Pictures that go with it.
    pub images: Vec<Image>,
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// How a run begins.
pub enum Opening {
    Prompt(Input, Vec<String>),
    /// The last run goes on from where it was interrupted, perhaps with new terms for an agent.
    Resume(Arc<RunStart>, Option<(Arc<Node>, String)>),
    /// A new run takes up the task of the last one, which ended so, or waiting messages.
    Again(Arc<RunStart>, Box<Receipt>),
    Compact(String),
}

impl Tree {
    /// Starts the main agent, unless something is wrong before any request.
    pub async fn lead(self: &Arc<Self>, opening: Opening) -> Result<(), Error> {
        let typed = match &opening {
            Opening::Prompt(input, _) => input.text.clone(),
            Opening::Resume(last, _) | Opening::Again(last, _) => last.prompt.clone(),
            Opening::Compact(_) => String::new(),
        };
        let (tree, text) = (self.clone(), typed.clone());
        let (catalog, definition, mut mentions) = blocking(move || {
            let catalog = tree.catalog();
            let definition = tree.main_definition(Some(&catalog))?;
            let mentions = Mentions::find(&text, &catalog, &tree.commons.places)?;
            Ok::<_, Error>((catalog, definition, mentions))
        })
        .await?;

        let (main, chosen) = (self.main(), self.choice.for_root(&definition)?);
        let is_new = main.start().name.is_empty();
        let (number, direct) = match &opening {
            Opening::Resume(last, _) => (last.number, last.direct),
            Opening::Again(last, _) => {
                let is_direct = self.sole_agent(last).is_some() && !self.has_waiting_messages();
                (self.next_run_number(), usize::from(is_direct))
            }
            _ => {
                let can_start = |lines: &&Vec<_>| {
                    is_new && lines.iter().all(|(agent, _): &(Arc<_>, _)| !self.can_edit(agent))
                };
                (
                    self.next_run_number(),
                    mentions.lines.as_ref().filter(can_start).map_or(0, Vec::len),
                )
            }
        };
        mentions.lines.take_if(|_| direct == 0);
        let takes_up = match &opening {
            Opening::Resume(last, _) => last.takes_up,
            Opening::Again(last, _) => Some(last.first()),
            Opening::Prompt(..) | Opening::Compact(_) => None,
        };
        if let (Some(since), 0) = (takes_up, direct) {
            // An order that was carried out stands. Only a gate must open again.
            let had_completed =
                matches!(&opening, Opening::Again(_, ending) if ending.status == Status::Completed);
            mentions.agents.retain(|agent| {
                let order = Order::of(&main, &agent.name, since);
                !had_completed && (agent.is_gate() || !order.is_carried_out())
            });
        }
        let mentioned = mentions.agents.iter().map(|agent| agent.name.clone()).collect();
        let run = Arc::new(Run {
            mentioned,
            direct,
            ..self.new_run(number, &typed, catalog, chosen.model.clone())
        });

        // The flags' terms bind whoever gives the answer. A mistake in them is found now.
        let above = Above::root(self, &run);
        let given = if direct == 1 { Terms::default() } else { self.terms.clone() };
        for agent in &mentions.agents {
            let chosen = self.choice.for_child(agent, &chosen.model, &chosen.model)?;
            Leg::new((self, &run), above.clone(), agent.clone(), chosen, self.terms.clone())?;
        }
        let mut leg = Leg::new((self, &run), above, definition.clone(), chosen, given)?;
        leg.fresh = is_new;

        let mut warnings = self.warnings(&run);
        let none = Input::default();
        let input = if let Opening::Prompt(input, _) = &opening { input } else { &none };
        let attached = self.attach(input, &mentions, &run, &mut warnings);
        let mut start = Start {
            description: one_line(if typed.is_empty() { &attached.text } else { &typed }, 120),
            reason: "the user's prompt".into(),
            worktree: self.options.isolation.is_some(),
            ..Start::default()
        };
        let mut texts = Vec::new();
        match &opening {
            Opening::Resume(..) => start = Start { resumed: true, ..Start::clone(&main.start()) },
            Opening::Prompt(_, notes) => {
                texts.extend(definition.initial_prompt.clone().filter(|_| is_new));
                texts.extend(
                    [typed.clone(), attached.text.clone()].into_iter().chain(notes.clone()),
                );
                texts.extend(orders(&run, &mentions));
            }
            Opening::Again(_, ending) => texts.extend(carry_on_note(ending)),
            Opening::Compact(_) => leg.terms = Terms::default(),
        }
        texts.retain(|text| !text.trim().is_empty());

        if start.resumed {
            self.recall_spending(&main, &leg);
        } else {
            self.close_interrupted(&main).await;
            if main.was_interrupted() {
                self.close_as_cancelled(&main).await;
            }
        }
        let mut images = attached.images.clone();
        let _step = self.commons.journal.store.step();
        match &opening {
            Opening::Compact(_) => {}
            Opening::Resume(_, new_terms) => {
                main.recorder.emit(EventKind::RunResumed(self.note_run(&run, takes_up)));
                new_terms.iter().for_each(|(node, terms)| node.tell(terms));
            }
            _ => main.recorder.emit(EventKind::RunStarted(self.note_run(&run, takes_up))),
        }
        leg.errand = match opening {
            Opening::Compact(wishes) => Errand::Compact(wishes),
            _ => Errand::Lead(Box::new(Lead { mentions, attached })),
        };
        if texts.is_empty() && !images.is_empty() {
            texts.push(String::new());
        }
        leg.launch(&main, start, |main| {
            warnings.into_iter().for_each(|warning| main.recorder.warn(warning));
            // Each by itself, so that a large attachment takes none of the prompt with it to a file.
            for text in texts {
                let prompt = Prompt { text, images: std::mem::take(&mut images) };
                main.mailbox.post(Mail { prompt, footer: None });
            }
        });
        Ok(())
    }

    pub fn main_definition(&self, catalog: Option<&Catalog>) -> Result<Arc<Definition>, Error> {
        let Some(name) = &self.options.agent else {
            return Ok(Arc::new(Definition::new(MAIN, "", MAIN_PROMPT)));
        };
        let found = catalog.map_or_else(|| self.catalog().find(name), |catalog| catalog.find(name));
        found.map_err(|why| Error::usage(format!("--agent: {why}")))
    }

    /// Runs the hooks that may add to a prompt or refuse it, and returns what they add.
    pub async fn vet(
        &self,
        typed: &str,
        session_start: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let own = self.own_hooks();
        let (commons, main) = (&self.commons, self.main());
        let mut notes = Vec::new();
        if let Some(source) = session_start {
            let fired = hooks::at_session(
                commons,
                &main.recorder,
                &own,
                HookEvent::SessionStart,
                Some(source),
                json!({"source": source}),
            );
            let fired = fired.await;
            if let Some(why) = fired.halt {
                return Err(Error::failed(format!("a hook refused the prompt: {why}")));
            }
            notes = fired.context;
        }
        if !typed.is_empty() {
            let fired = hooks::at_session(
                commons,
                &main.recorder,
                &own,
                HookEvent::UserPromptSubmit,
                None,
                json!({"prompt": typed}),
            )
            .await;
            if let Some(why) = fired.block.or(fired.halt) {
                return Err(Error::failed(format!("a hook refused the prompt: {why}")));
            }
            notes.extend(fired.context);
        }
        Ok(notes)
    }

    /// The hooks in the file of the agent that `--agent` names.
    pub fn own_hooks(&self) -> Vec<crate::config::Hook> {
        self.main_definition(None).map(|agent| agent.hooks.clone()).unwrap_or_default()
    }

    fn can_edit(&self, agent: &Definition) -> bool {
        let has_editor = |role: Role| role.has("Edit") || role.has("Write");
        !agent.read_only
            && !agent.worktree
            && Role::new(agent, &self.commons).map_or(true, has_editor)
    }

    /// Makes this the last run, with the options that it has now.
    fn note_run(&self, run: &Run, takes_up: Option<u32>) -> Arc<RunStart> {
        let mut options = self.options.clone();
        options.main_model = self.choice.main_name();
        let start = Arc::new(RunStart {
            number: run.number,
            prompt: run.typed.clone(),
            takes_up,
            direct: run.direct,
            options: options.into_stored(),
        });
        *self.last_run.lock() = Some(start.clone());
        start
    }

    /// A resumed run's limits count what it had used.
    fn recall_spending(&self, main: &Arc<Node>, leg: &Leg) {
        for node in main.family().iter().filter(|node| node.start().run == leg.run.number) {
            node.recorder.read(|receipt| leg.run.budget.recall(receipt.usage, receipt.cost_usd));
            leg.above.started.fetch_add(usize::from(node.id() != MAIN), Ordering::Relaxed);
        }
    }
}

/// What the main agent is told of the agents that the user mentioned or named.
fn orders(run: &Run, mentions: &Mentions) -> Vec<String> {
    let names = run.mentioned.join(", ");
    let order = match run.direct {
        0 if names.is_empty() => String::new(),
        0 => format!(
            "The user has ordered these subagents: {names}. Start each with the Agent tool, with a brief that stands alone."
        ),
        1 => String::new(),
        _ => format!(
            "The subagents ({names}) were started at once. Merge their reports into one answer that says which found what."
        ),
    };
    let is_named = |agent: &Definition| {
        agent.invocation == Invocation::Strict && run.admits(agent) && mentions.lines.is_none()
    };
    let named = Some(run.catalog.listing(&is_named).text).filter(|list| !list.trim().is_empty());
    let described = named
        .map(|list| format!("Since the user named them, you may start these in this run:\n{list}"));
    [order].into_iter().chain(described).collect()
}
