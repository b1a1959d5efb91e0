//! An agent's history, folded from its events, whether they are live or from the store.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::task::Task;
use crate::types::event::EventKind;
use crate::types::message::{Answer, Message, PromptKind, ToolCall, ToolResult};

#[derive(Default)]
pub struct History {
    pub messages: Vec<Arc<Message>>,
    /// The hash of its stored system prompt and tool list.
    pub setup: Option<String>,
    /// Answers since it was last given something to do.
    pub turns: u32,
    /// Failed checks since then.
    pub failed_checks: u32,
    pub task: Task,
    /// Background commands that have not reported.
    pub jobs: BTreeSet<String>,
    /// What it was last told of plan mode.
    pub in_plan_mode: bool,
    /// Calls of the last answer that had begun when the process died.
    pub begun: HashSet<String>,
    /// Its open calls belong to work that was given up, and must not run.
    pub abandoned: bool,
    /// The place of every call in its answer, by id.
    places: HashMap<String, usize>,
    size: usize,
    /// The tokens that the provider counted for the last answer, and `size` at that point.
    measured: Option<(u64, usize)>,
    last_spent: u64,
}

impl History {
    /// The history of an agent that has just been started for the first time.
    pub fn fresh() -> Self {
        Self { task: Task::awaited(), ..Self::default() }
    }

    pub fn apply(&mut self, event: &EventKind) {
        self.task.apply(event);
        match event {
            EventKind::Started(start) if !start.resumed => {
                self.turns = 0;
                self.failed_checks = 0;
                self.abandoned = true;
            }
            EventKind::Prepared(hash) => self.setup = Some(hash.clone()),
            EventKind::Spent(usage, _) => self.last_spent = usage.total(),
            EventKind::Message(message) => {
                if matches!(**message, Message::Assistant(_)) {
                    self.turns += 1;
                    self.abandoned = false;
                }
                self.add(message.clone());
            }
            EventKind::Restarted(_, messages) => {
                self.messages.clear();
                self.size = 0;
                self.last_spent = 0;
                self.in_plan_mode = false;
                self.measured = None;
                messages.iter().for_each(|message| self.add(message.clone()));
            }
            EventKind::OutputDropped(calls) => self.drop_output(calls),
            EventKind::CallStarted(call) => drop(self.begun.insert(call.call_id.clone())),
            EventKind::Checked(check) => {
                self.failed_checks += u32::from(check.exit_code != Some(0))
            }
            EventKind::JobStarted(id) => drop(self.jobs.insert(id.clone())),
            EventKind::JobEnded(id) => drop(self.jobs.remove(id)),
            _ => {}
        }
    }

    fn add(&mut self, message: Arc<Message>) {
        let mut at = self.messages.len();
        self.size += message.size();
        match &*message {
            Message::User(prompt) => match prompt.kind {
                PromptKind::PlanModeOn => self.in_plan_mode = true,
                PromptKind::PlanModeOff => self.in_plan_mode = false,
                _ => {}
            },
            Message::Assistant(answer) => {
                self.measured = (self.last_spent > 0).then_some((self.last_spent, self.size));
                self.places.extend(
                    answer.calls.iter().enumerate().map(|(place, call)| (call.id.clone(), place)),
                );
                self.begun.clear();
            }
            // Results are stored as they come, and sent in the order of their calls.
            Message::Result(result) => {
                let place = self.places.get(&result.call_id);
                let is_later = |other: &&Arc<Message>| match other.as_ref() {
                    Message::Result(other) => self.places.get(&other.call_id) > place,
                    _ => false,
                };
                at -= self.messages.iter().rev().take_while(is_later).count();
            }
        }
        self.messages.insert(at, message);
    }

    fn drop_output(&mut self, calls: &[String]) {
        let calls: HashSet<&String> = calls.iter().collect();
        for message in &mut self.messages {
            if let Message::Result(result) = &**message
                && calls.contains(&result.call_id)
            {
                let note = "[This old output was dropped to make room.]";
                let dropped = ToolResult::new(&result.call_id, note, result.is_error);
                *message = Arc::new(Message::Result(dropped));
            }
        }
        self.size = self.messages.iter().map(|message| message.size()).sum();
        self.measured = None;
    }

    /// About how many bytes its messages take.
    pub fn size(&self) -> usize {
        self.size
    }

    /// About how many tokens a request would take, with `fixed` bytes of prompt and tools.
    pub fn tokens(&self, fixed: usize) -> u64 {
        let whole = (fixed + self.size) as u64;
        match self.measured {
            // A server that counts only what it had not cached must not hide a full context.
            Some((tokens, size)) => {
                tokens.saturating_add((self.size - size) as u64 / 3).max(whole / 5)
            }
            None => whole / 3,
        }
    }

    /// Some servers leave ids out, or start them anew in every turn.
    pub fn make_ids_unique(&self, answer: &mut Answer) {
        let mut in_answer = HashSet::new();
        for call in &mut answer.calls {
            if call.id.is_empty()
                || self.places.contains_key(&call.id)
                || !in_answer.insert(call.id.clone())
            {
                call.id = ToolCall::new("", serde_json::Value::Null).id;
                // Parts that name the old id can no longer be sent back.
                answer
                    .native
                    .take_if(|native| native.parts.iter().any(|part| part["type"].is_string()));
            }
        }
    }

    /// The calls of the last answer that have no result.
    pub fn open_calls(&self) -> Vec<ToolCall> {
        let mut answered = HashSet::new();
        for message in self.messages.iter().rev() {
            match &**message {
                Message::Result(result) => drop(answered.insert(&result.call_id)),
                Message::Assistant(answer) => {
                    return answer
                        .calls
                        .iter()
                        .filter(|call| !answered.contains(&call.id))
                        .cloned()
                        .collect();
                }
                Message::User(_) => break,
            }
        }
        Vec::new()
    }

    /// The texts of the last answer, in order: more than one if the output limit cut it, or its
    /// verdict was asked for again.
    pub fn parts(&self) -> Vec<&str> {
        let mut parts = Vec::new();
        let mut expects_answer = true;
        for message in self.messages.iter().rev() {
            match &**message {
                Message::Assistant(answer) if expects_answer && answer.calls.is_empty() => {
                    parts.insert(0, &*answer.text);
                    expects_answer = false;
                }
                Message::User(note) if note.kind == PromptKind::Continue => expects_answer = true,
                Message::User(note) if note.kind == PromptKind::BareVerdict => {
                    parts.insert(0, "\n\n");
                    expects_answer = true;
                }
                Message::User(note) if note.kind == PromptKind::LastTurn => {}
                _ => break,
            }
        }
        parts
    }

    /// The whole answer, if the history ends with one that calls nothing.
    pub fn final_text(&self) -> Option<String> {
        let Message::Assistant(answer) = &**self.messages.last()? else { return None };
        answer.calls.is_empty().then(|| self.parts().concat())
    }

    /// How many of the latest answers in a row were sent back with a note of this kind.
    pub fn times_sent_back(&self, kind: PromptKind) -> u32 {
        let mut times = 0;
        for message in self.messages.iter().rev() {
            match &**message {
                Message::Assistant(_) => {}
                Message::User(note) if note.kind == kind => times += 1,
                _ => break,
            }
        }
        times
    }
}
