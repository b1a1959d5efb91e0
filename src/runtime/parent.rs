//! A running agent as a parent: starting, continuing and resuming its children.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;

use super::choice::Chosen;
use super::leg::{Above, Leg};
use super::node::Node;
use super::tree::{Run, Tree};
use crate::agent::{Check, History, Terms};
use crate::definition::{Definition, Invocation, Listing};
use crate::permission::Action;
use crate::session::Context;
use crate::store::Selection;
use crate::tool::Fault;
use crate::types::event::{EventKind, Mail, Restart, Start};
use crate::types::message::{Message, Prompt, ToolResult};
use crate::types::receipt::{ModelSource, Receipt, Status, Trigger};

/// The type of subagent that goes on from a copy of its parent's history.
pub const CLONE: &str = "clone";

pub struct Parent {
    pub tree: Arc<Tree>,
    pub run: Arc<Run>,
    pub node: Arc<Node>,
    pub cx: Arc<Context>,
    /// What its children inherit.
    pub below: Above,
}

/// A task for a new child.
pub struct Brief {
    pub prompt: Prompt,
    /// Its name, description, reason and the like.
    pub start: Start,
    /// What the user's flags ask of its report, if that is the run's answer.
    pub terms: Terms,
}

impl Parent {
    /// Whether the rules let this agent start that one.
    fn may_start(&self, name: &str) -> Result<(), String> {
        self.cx
            .rule_on("Agent", &json!({"subagent_type": name}), &Action::Delegate(name.to_owned()))
            .map(drop)
    }

    pub fn offers(&self, definition: &Definition) -> bool {
        self.run.admits(definition) && self.may_start(&definition.name).is_ok()
    }

    /// The agents that it may choose in any run. Strict ones are described only once named.
    pub fn listing(&self) -> Listing {
        self.run.catalog.listing(&|definition| {
            definition.invocation != Invocation::Strict && self.offers(definition)
        })
    }

    async fn definition(&self, name: &str) -> Result<Arc<Definition>, String> {
        if !name.eq_ignore_ascii_case(CLONE) {
            return self.run.find(name).await;
        }
        // It has this agent's role, but not its limits or the terms of its report.
        let (own, mut clone) =
            (Definition::clone(&self.cx.definition), Definition::new(CLONE, "", ""));
        (clone.tools, clone.disallowed_tools, clone.ask_tools) =
            (own.tools, own.disallowed_tools, own.ask_tools);
        (clone.hooks, clone.mcp_servers, clone.memory, clone.effort) =
            (own.hooks, own.mcp_servers, own.memory, own.effort);
        Ok(Arc::new(clone))
    }

    fn leg(
        &self,
        definition: Arc<Definition>,
        start: &mut Start,
        mut terms: Terms,
    ) -> Result<Leg, String> {
        let own = &self.cx.model;
        let chosen = match definition.name == CLONE {
            true => Ok(Chosen { model: own.clone(), source: ModelSource::Parent, warning: None }),
            false => self.tree.choice.for_child(&definition, own, &self.run.main_model),
        };
        let chosen = chosen.map_err(|error| error.to_string())?;
        start.costs_more = own
            .facts
            .list_price()
            .is_some_and(|price| chosen.model.facts.list_price() > Some(price));
        terms.checks.extend(start.check.clone().map(|command| Check {
            command,
            trusted: false,
            network: false,
        }));
        Leg::new((&self.tree, &self.run), self.below.clone(), definition, chosen, terms)
            .map_err(|error| error.to_string())
    }

    pub async fn start_child(
        &self,
        Brief { prompt, mut start, terms }: Brief,
    ) -> Result<Arc<Node>, Fault> {
        let definition = self.definition(&start.name).await?;
        let name = &definition.name;
        self.may_start(name).map_err(Fault::Refused)?;
        let is_ordered = self.run.mentioned.contains(name);
        if !is_ordered && !self.run.admits(&definition) {
            return Err(Fault::Refused(match definition.is_delegable() {
                true => format!(
                    "{name} is strict: it starts only when the user names it, and the user did not"
                ),
                false => format!("{name} can only be the main agent, with --agent"),
            }));
        }
        start.trigger = if is_ordered || definition.invocation == Invocation::Strict {
            Trigger::Manual
        } else {
            Trigger::Auto
        };
        start.background |= definition.background;
        let inherited = if name == CLONE {
            self.history_for_clone(start.call_id.as_deref()).await?
        } else {
            Vec::new()
        };
        let mut leg = self.leg(definition, &mut start, terms)?;
        leg.fresh = inherited.is_empty();

        self.count_child()?;
        let child = self.tree.add_node();
        self.node.adopt(&child, start.call_id.as_deref());
        leg.launch(&child, start, |child| {
            inherited.into_iter().for_each(|event| child.recorder.emit(event));
            child.mailbox.post(Mail { prompt, footer: None });
        });
        Ok(child)
    }

    fn count_child(&self) -> Result<(), Fault> {
        let most = self.cx.commons.config.limits.agents();
        let count = |started| (started < most).then_some(started + 1);
        if self.below.started.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).is_err() {
            return Err(Fault::Refused(format!(
                "this run has started all the subagents that it may (--max-agents is {most}); do the rest yourself"
            )));
        }
        Ok(())
    }

    /// Gives a child that could not start the receipt of one that failed.
    pub fn fail_child(&self, start: Start, why: String) -> Result<Arc<Node>, Fault> {
        self.count_child()?;
        let (parent, run) = (Some(self.node.id().to_owned()), self.run.number);
        let known = self.run.catalog.get(&start.name);
        let name = known.map_or(start.name.clone(), |agent| agent.name.clone());
        let (trigger, model) = (Trigger::Auto, "no model".into());
        let start = Start { name, parent, run, trigger, model, background: false, ..start };
        let (child, _step) = (self.tree.add_node(), self.cx.commons.journal.store.step());
        self.node.adopt(&child, start.call_id.as_deref());
        child.begin(start, self.below.stop.child_token());
        let (status, error) = (Status::Failed, Some(why));
        child.finish(Receipt { status, error, ..child.recorder.receipt() }, None);
        Ok(child)
    }

    /// The events that give a clone this agent's prompt, tools and history.
    async fn history_for_clone(&self, call_id: Option<&str>) -> Result<Vec<EventKind>, String> {
        let own = Selection::Agent(self.node.id().to_owned());
        let replay = self
            .cx
            .commons
            .journal
            .replay(own, History::default(), |history, event| history.apply(&event.kind));
        let mut history = replay.await.map_err(|error| error.to_string())?;
        for call in history.open_calls() {
            let text = match Some(&*call.id) == call_id {
                true => {
                    "You are the clone that this call started. Do only the task that follows, and end with your report."
                }
                false => "The original agent attends to this call.",
            };
            let result = ToolResult {
                call_id: call.id,
                text: text.into(),
                images: Vec::new(),
                is_error: false,
            };
            history.apply(&EventKind::Message(Arc::new(Message::Result(result))));
        }
        let prepared = history.setup.map(EventKind::Prepared);
        Ok(prepared
            .into_iter()
            .chain([EventKind::Restarted(Restart::Cloned, history.messages)])
            .collect())
    }

    /// Steers a running child, or continues a finished one in the background. True if it was running.
    pub async fn message_child(
        &self,
        child: &Arc<Node>,
        text: Option<String>,
    ) -> Result<bool, String> {
        let mut start = Start { background: true, resumed: false, ..Start::clone(&child.start()) };
        let definition = self.definition(&start.name).await?;
        let _door = child.door.lock();
        let post = |child: &Node| text.into_iter().for_each(|text| child.tell(text));
        if child.is_running() {
            post(child);
            return Ok(true);
        }
        let terms = self.terms_of(&start);
        self.leg(definition, &mut start, terms)?.launch(child, start, post);
        Ok(false)
    }

    /// What the flags ask of a child: nothing, unless its report is the run's answer.
    fn terms_of(&self, start: &Start) -> Terms {
        let is_the_answer = self.cx.is_main() && self.run.direct == 1 && start.call_id.is_none();
        if is_the_answer { self.tree.terms.clone() } else { Terms::default() }
    }

    /// Carries on the children that a crash or Ctrl-C left unfinished.
    pub async fn relaunch_children(&self) {
        for child in self.node.children().into_iter().filter(|child| child.was_interrupted()) {
            let mut start = Start { resumed: true, ..Start::clone(&child.start()) };
            let terms = self.terms_of(&start);
            let definition = self.definition(&start.name).await;
            match definition.and_then(|definition| self.leg(definition, &mut start, terms)) {
                Ok(leg) => leg.launch(&child, start, |_| {}),
                Err(why) => {
                    let error = Some(format!("it cannot be resumed: {why}"));
                    child.finish(
                        Receipt { status: Status::Failed, error, ..child.recorder.receipt() },
                        Some(&self.node),
                    );
                }
            }
        }
    }
}
