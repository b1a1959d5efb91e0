//! A subagent as an editor sees it: one tool call, whose content is its progress and then its
//! report.

use std::collections::VecDeque;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    ToolCallId, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use deputize::event::{Activity, EventKind, Start};
use deputize::receipt::{Receipt, Status};
use serde_json::{Value, json};

use super::calls::verbatim;
use deputize::console;

const STEPS_SHOWN: usize = 5;

pub struct Card {
    pub id: ToolCallId,
    start: Arc<Start>,
    activity: String,
    steps: VecDeque<String>,
    /// Its process ended before it did.
    interrupted: bool,
}

impl Card {
    pub fn new(id: ToolCallId, start: Arc<Start>) -> Self {
        Self { id, start, activity: "starting".into(), steps: VecDeque::new(), interrupted: false }
    }

    /// Whether the event changes what the card shows.
    pub fn apply(&mut self, event: &EventKind) -> bool {
        match event {
            EventKind::Activity(activity) => self.activity = describe(activity),
            EventKind::Asked(_) => self.activity = "waiting for your approval".into(),
            EventKind::CallStarted(call) => {
                self.activity = format!("{} {}", call.tool, call.summary);
                self.steps.push_back(self.activity.clone());
                self.steps.drain(..self.steps.len().saturating_sub(STEPS_SHOWN));
            }
            EventKind::Spent(..) | EventKind::Finished(_) => {}
            _ => return false,
        }
        true
    }

    pub fn interrupt(&mut self) {
        (self.interrupted, self.activity) = (true, "interrupted".into());
    }

    pub fn fields(&self, receipt: &Receipt) -> ToolCallUpdateFields {
        let Start { name, description, trigger, reason, model, costs_more, .. } = &*self.start;
        let dearer = if *costs_more { ", which costs more than its parent's" } else { "" };
        let mut parts = vec![format!("{trigger}: {reason}. On {model}{dearer}.")];
        let status = match receipt.status {
            Status::Unfinished if self.interrupted => ToolCallStatus::Failed,
            Status::Unfinished => ToolCallStatus::InProgress,
            Status::Completed => ToolCallStatus::Completed,
            _ => ToolCallStatus::Failed,
        };
        if receipt.status == Status::Unfinished {
            let past = self.steps.iter().filter(|step| **step != self.activity);
            let lines: String = past.map(|step| format!("{step}\n")).collect();
            parts.push(verbatim(&format!("{lines}> {}", self.activity)));
        } else {
            let warnings = receipt.warnings.iter().map(|warning| format!("\nwarning: {warning}"));
            let (footer, used) = (receipt.footer(), console::spending(receipt));
            let facts = format!("{footer}\nused: {used}{}", warnings.collect::<String>());
            // A block of its own, so that a code fence left open in the report cannot swallow it.
            parts.extend([receipt.report.clone(), verbatim(&facts)]);
        }
        ToolCallUpdateFields::new()
            .title(console::harmless(&format!("{name}: {description}")).into_owned())
            .kind(ToolKind::Think)
            .status(status)
            .content(parts.into_iter().map(Into::into).collect::<Vec<_>>())
    }

    /// The same facts as data, for the `_meta` field.
    pub fn details(&self, receipt: &Receipt) -> Value {
        json!({
            "receipt": receipt,
            "activity": self.activity,
            "interrupted": self.interrupted,
            "costsMore": self.start.costs_more,
        })
    }
}

pub fn describe(activity: &Activity) -> String {
    match activity {
        Activity::Queued => "queued".into(),
        Activity::Waiting => "waiting for background work".into(),
        Activity::Compacting => "compacting its history".into(),
        Activity::Checking => "running its check".into(),
        Activity::Retrying { error, delay } => {
            format!("retrying in {}: {error}", console::duration(delay.as_millis() as u64))
        }
        Activity::Preparing { what, done, total } => {
            format!("{what}: {}%", done * 100 / total.max(&1))
        }
        _ => "thinking".into(),
    }
}
