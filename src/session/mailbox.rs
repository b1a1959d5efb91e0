//! What waits to enter an agent's history, and the background work that will add to it.
//!
//! Posting and taking are both recorded, so each mail is delivered once, even across a crash.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::AgentHandle;
use super::handle::State;
use crate::types::event::{EventKind, Mail};
use crate::types::message::{Prompt, PromptKind};

/// A background agent or command that has yet to report.
pub(super) struct Awaited {
    what: String,
    /// What stops it, if it is a command. That may never end, so its agent does not wait for it.
    command: Option<CancellationToken>,
}

impl State {
    fn awaits_agent(&self) -> bool {
        self.awaited.values().any(|awaited| awaited.command.is_none())
    }
}

impl AgentHandle {
    pub fn tell(&self, prompt: impl Into<Prompt>) {
        self.emit(EventKind::Mail(Arc::new(Mail { prompt: prompt.into(), footer: None })));
    }

    /// Takes all mail. Add it to the history within the same step of the journal.
    pub fn take_mail(&self) -> Vec<Arc<Mail>> {
        let mut taken = Vec::new();
        self.state.send_if_modified(|state| {
            taken.clone_from(&state.mail);
            if !taken.is_empty() {
                self.record(state, EventKind::Delivered(taken.len()));
            }
            false
        });
        taken
    }

    pub fn has_mail(&self) -> bool {
        !self.state.borrow().mail.is_empty()
    }

    pub fn has_mail_of(&self, kind: PromptKind) -> bool {
        self.state.borrow().mail.iter().any(|mail| mail.prompt.kind == kind)
    }

    /// Notes that the agent `id` will report here.
    pub fn expect(&self, id: &str, what: String) {
        self.add_awaited(id, Awaited { what, command: None });
    }

    /// Notes that the command `id` will report here, if it ends in time.
    pub fn expect_command(&self, id: &str, what: String, stop: CancellationToken) {
        self.add_awaited(id, Awaited { what, command: Some(stop) });
    }

    fn add_awaited(&self, id: &str, awaited: Awaited) {
        self.state.send_modify(|state| drop(state.awaited.insert(id.to_owned(), awaited)));
    }

    /// Ends the wait for the work `id`, with no report.
    pub fn forget(&self, id: &str) {
        self.state.send_modify(|state| drop(state.awaited.remove(id)));
    }

    /// Ends the wait for the work `id`, with its report.
    pub fn report(&self, id: &str, mail: Mail) {
        self.state.send_modify(|state| {
            state.awaited.remove(id);
            self.record(state, EventKind::Mail(Arc::new(mail)));
        });
    }

    /// The id and description of all work that has yet to report.
    pub fn awaited(&self) -> Vec<(String, String)> {
        let state = self.state.borrow();
        state.awaited.iter().map(|(id, awaited)| (id.clone(), awaited.what.clone())).collect()
    }

    /// Whether a subagent in its background has yet to report.
    pub fn awaits_agent(&self) -> bool {
        self.state.borrow().awaits_agent()
    }

    /// Whether there is no mail, and none to come from an agent.
    pub fn is_idle(&self) -> bool {
        let state = self.state.borrow();
        state.mail.is_empty() && !state.awaits_agent()
    }

    /// Stops the background command `id`. False if there is none.
    pub fn stop_command(&self, id: &str) -> bool {
        let state = self.state.borrow();
        let stop = state.awaited.get(id).and_then(|awaited| awaited.command.as_ref());
        stop.map(CancellationToken::cancel).is_some()
    }

    /// Waits until there is mail, or no agent is left to send any.
    pub async fn await_mail(&self) {
        self.wait(|state| !state.mail.is_empty() || !state.awaits_agent()).await;
    }

    /// Whether a message from the user or its parent waits.
    pub fn has_message(&self) -> bool {
        self.state.borrow().has_message
    }

    /// Waits until it has such a message, or all its agents have reported.
    pub async fn await_message(&self) {
        self.wait(|state| state.has_message || !state.awaits_agent()).await;
    }

    /// Waits until all work has reported.
    pub async fn all_reported(&self) {
        self.wait(|state| state.awaited.is_empty()).await;
    }

    /// Waits until the work `id` has reported.
    pub async fn reported(&self, id: &str) {
        self.wait(|state| !state.awaited.contains_key(id)).await;
    }
}
