//! Making room without a summary: the output of old calls leaves the history.

use std::collections::HashSet;
use std::sync::Arc;

use super::Agent;
use crate::types::event::EventKind;
use crate::types::message::Message;

/// What these gave is work, instructions or answers, and cannot simply be had again.
const KEPT_TOOLS: [&str; 4] = ["Agent", "Task", "Skill", "AskUserQuestion"];
/// A shorter result takes little more room than the note that would replace it.
const SHORTEST_DROPPED: usize = 500;

impl Agent {
    /// Drops old output if that frees a quarter of a request. Less would soon be used up, and
    /// every change to the history costs the provider's cache.
    pub(super) fn drop_old_output(&mut self) -> bool {
        let messages = &self.history.messages;
        let quarter = (self.setup.size + self.history.size()) / 4;
        let old = old_results(messages, quarter);
        let freed: usize = old.iter().map(|(_, size)| size).sum();
        if freed < quarter {
            return false;
        }
        tracing::debug!(results = old.len(), bytes = freed, "old output is dropped");
        let calls = old.into_iter().map(|(id, _)| id.to_owned()).collect();
        self.record(EventKind::OutputDropped(calls));
        true
    }
}

/// The id and size of each result that the model has seen, but for the latest `spared` bytes.
fn old_results(messages: &[Arc<Message>], mut spared: usize) -> Vec<(&str, usize)> {
    let mut kept_calls = HashSet::new();
    let mut seen = 0;
    for (place, message) in messages.iter().enumerate() {
        if let Message::Assistant(answer) = &**message {
            let kept = answer.calls.iter().filter(|call| KEPT_TOOLS.contains(&call.name.as_str()));
            kept_calls.extend(kept.map(|call| &call.id));
            seen = place;
        }
    }
    let mut old = Vec::new();
    for (place, message) in messages.iter().enumerate().rev() {
        let Message::Result(result) = &**message else { continue };
        let size = message.size();
        let is_old = place < seen && size > spared;
        spared = spared.saturating_sub(size);
        if is_old && size >= SHORTEST_DROPPED && !kept_calls.contains(&result.call_id) {
            old.push((result.call_id.as_str(), size));
        }
    }
    old
}
