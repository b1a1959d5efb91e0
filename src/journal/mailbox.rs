//! What waits to enter an agent's history, and the background work that will add to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Recorder;
use crate::types::event::{EventKind, Mail};

/// Posting and taking are both recorded, so each mail is delivered once, even across a crash.
pub struct Mailbox {
    owner: Arc<Recorder>,
    state: watch::Sender<State>,
}

struct State {
    mail: Vec<Arc<Mail>>,
    awaited: BTreeMap<String, Awaited>,
}

/// A background agent or command that has yet to report.
struct Awaited {
    what: String,
    stop: CancellationToken,
    /// A command may never end, so its agent does not wait for it.
    is_command: bool,
}

impl State {
    fn awaits_agent(&self) -> bool {
        self.awaited.values().any(|awaited| !awaited.is_command)
    }
}

impl Mailbox {
    pub fn new(owner: Arc<Recorder>, mail: Vec<Arc<Mail>>) -> Self {
        Self { owner, state: watch::Sender::new(State { mail, awaited: BTreeMap::new() }) }
    }

    pub fn post(&self, mail: Mail) {
        self.state.send_modify(|state| self.push(state, mail));
    }

    fn push(&self, state: &mut State, mail: Mail) {
        let mail = Arc::new(mail);
        self.owner.emit(EventKind::Mail(mail.clone()));
        state.mail.push(mail);
    }

    /// Takes all mail. Add it to the history within the same step of the store.
    pub fn take(&self) -> Vec<Arc<Mail>> {
        let mut taken = Vec::new();
        self.state.send_if_modified(|state| {
            taken = std::mem::take(&mut state.mail);
            if !taken.is_empty() {
                self.owner.emit(EventKind::Delivered(taken.len()));
            }
            false
        });
        taken
    }

    pub fn has_mail(&self) -> bool {
        !self.state.borrow().mail.is_empty()
    }

    /// Whether there is mail, and the latest is such.
    pub fn ends_with(&self, is_such: impl Fn(&Mail) -> bool) -> bool {
        self.state.borrow().mail.last().is_some_and(|mail| is_such(mail))
    }

    /// Notes that the agent `id` will report here.
    pub fn expect(&self, id: &str, what: String, stop: CancellationToken) {
        self.add(id, Awaited { what, stop, is_command: false });
    }

    /// Notes that the command `id` will report here, if it ends in time.
    pub fn expect_command(&self, id: &str, what: String, stop: CancellationToken) {
        self.add(id, Awaited { what, stop, is_command: true });
    }

    fn add(&self, id: &str, awaited: Awaited) {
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
            self.push(state, mail);
        });
    }

    /// The id and description of all work that has yet to report.
    pub fn awaited(&self) -> Vec<(String, String)> {
        let state = self.state.borrow();
        state.awaited.iter().map(|(id, awaited)| (id.clone(), awaited.what.clone())).collect()
    }

    /// Whether there is no mail, and none to come from an agent.
    pub fn is_idle(&self) -> bool {
        let state = self.state.borrow();
        state.mail.is_empty() && !state.awaits_agent()
    }

    /// Stops the work `id`. False if no such work is awaited.
    pub fn stop(&self, id: &str) -> bool {
        self.state.borrow().awaited.get(id).map(|awaited| awaited.stop.cancel()).is_some()
    }

    /// Waits until there is mail, or no agent is left to send any.
    pub async fn arrival(&self) {
        self.wait(|state| !state.mail.is_empty() || !state.awaits_agent()).await;
    }

    /// Waits until all work has reported.
    pub async fn all_reported(&self) {
        self.wait(|state| state.awaited.is_empty()).await;
    }

    /// Waits until the work `id` has reported.
    pub async fn reported(&self, id: &str) {
        self.wait(|state| !state.awaited.contains_key(id)).await;
    }

    async fn wait(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is `self`, so the channel cannot close meanwhile.
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}
