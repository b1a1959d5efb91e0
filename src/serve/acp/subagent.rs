//! A subagent as an editor sees it: one tool call, whose content is its progress and then its
//! report.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{
    ToolCallId, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use deputize::event::{EventKind, Start};
use deputize::receipt::Status;
use deputize::tree::{Agent, Doing, Phase, State};
use serde_json::{Value, json};

use super::calls::verbatim;
use deputize::console;

const STEPS_SHOWN: usize = 5;

pub struct Card {
    pub id: ToolCallId,
    steps: VecDeque<String>,
}

impl Card {
    pub fn new(id: ToolCallId) -> Self {
        Self { id, steps: VecDeque::new() }
    }

    /// Whether the event changes what the card shows.
    pub fn apply(&mut self, event: &EventKind) -> bool {
        match event {
            EventKind::CallStarted(call) => self.add_step(console::doing(Doing::Calling(call))),
            EventKind::Phase(text) | EventKind::Logged(text) => self.add_step(text.clone()),
            EventKind::Activity(_)
            | EventKind::Asked(_)
            | EventKind::Settled(_)
            | EventKind::Spent(..)
            | EventKind::Finished(_) => true,
            _ => false,
        }
    }

    fn add_step(&mut self, step: String) -> bool {
        self.steps.push_back(step);
        self.steps.drain(..self.steps.len().saturating_sub(STEPS_SHOWN));
        true
    }

    pub fn fields(&self, agent: &Agent) -> ToolCallUpdateFields {
        let receipt = &agent.receipt;
        let Start { name, description, trigger, reason, costs_more, .. } = &*agent.start;
        let model = &receipt.model;
        let pricier = if *costs_more { ", which costs more than its parent's" } else { "" };
        let mut parts = vec![format!("{trigger}: {reason}. On {model}{pricier}.")];
        if agent.start.is_workflow() {
            let phases = agent.phases.iter().map(|phase| format!("\n- {}", console::phase(phase)));
            parts = vec![format!("A workflow.\n{}", phases.collect::<String>())];
        }
        let status = match receipt.status {
            _ if agent.is_live() => ToolCallStatus::InProgress,
            Status::Completed => ToolCallStatus::Completed,
            _ => ToolCallStatus::Failed,
        };
        if receipt.status == Status::Unfinished {
            let doing = console::doing(agent.doing());
            let past = self.steps.iter().filter(|step| **step != doing);
            let lines: String = past.map(|step| format!("{step}\n")).collect();
            parts.push(verbatim(&format!("{lines}> {doing}")));
        } else {
            let warnings = receipt.warnings.iter().map(|warning| format!("\nwarning: {warning}"));
            let footer = receipt.footer();
            let used = console::spending(receipt);
            let facts = format!("{footer}\nused: {used}{}", warnings.collect::<String>());
            // A block of its own, so that a code fence left open in the report cannot swallow it.
            parts.extend([report(agent), verbatim(&facts)]);
        }
        ToolCallUpdateFields::new()
            .title(console::harmless(&format!("{name}: {description}")).into_owned())
            .kind(ToolKind::Think)
            .status(status)
            .content(parts.into_iter().map(Into::into).collect::<Vec<_>>())
    }
}

/// What it has handed in, as Markdown.
pub fn report(agent: &Agent) -> String {
    match agent.start.is_workflow() {
        true => agent.receipt.for_people(),
        false => agent.receipt.report.clone(),
    }
}

/// A card's facts as data, for the `_meta` field.
pub fn details(agent: &Agent) -> Value {
    let phase = |phase: &Phase| json!({"title": phase.title, "live": phase.live, "ended": phase.agents() - phase.live, "text": console::phase(phase)});
    let workflow = agent.start.is_workflow().then(|| {
        let phases: Value = agent.phases.iter().map(phase).collect();
        json!({"phases": phases, "news": agent.news, "result": report(agent)})
    });
    json!({
        "workflow": workflow,
        "phase": agent.start.phase,
        "receipt": agent.receipt,
        "activity": console::doing(agent.doing()),
        "interrupted": matches!(agent.doing(), Doing::Interrupted),
        "awaitsProvider": agent.state() == State::AwaitingProvider,
        "costsMore": agent.start.costs_more,
    })
}
