//! Where events go: into the agent's receipt, the store and every listener.

mod budget;
mod mailbox;
mod questions;

use std::sync::Arc;

pub use budget::{Amount, Budget, Forecast, Reservation};
pub use mailbox::Mailbox;
use parking_lot::Mutex;
pub use questions::Questions;
use tokio::sync::mpsc;

use crate::store::{Selection, Writer};
use crate::types::error::Error;
use crate::types::event::{Activity, Event, EventKind};
use crate::types::receipt::Receipt;

/// A conversation's stream of events.
pub struct Journal {
    pub conversation: String,
    pub store: Writer,
    listeners: Mutex<Vec<mpsc::UnboundedSender<Event>>>,
}

/// The events of a conversation, in order, from the moment of subscribing.
pub struct Events(mpsc::UnboundedReceiver<Event>);

impl Events {
    /// The next event, or `None` once the conversation is dropped. Safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.recv().await
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.try_recv().ok()
    }
}

impl Journal {
    pub fn new(conversation: String, store: Writer) -> Self {
        Self { conversation, store, listeners: Mutex::default() }
    }

    pub fn subscribe(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.listeners.lock().push(sender);
        Events(receiver)
    }

    /// Folds the selected stored events into `state`.
    pub async fn replay<T: Send + 'static>(
        &self,
        selection: Selection,
        mut state: T,
        mut fold: impl FnMut(&mut T, Event) + Send + 'static,
    ) -> Result<T, Error> {
        let id = self.conversation.clone();
        let read = self.store.read(move |database| {
            database.scan(&id, &selection, |event| fold(&mut state, event))?;
            Ok(state)
        });
        read.await
    }

    /// The content that was kept under `hash`.
    pub async fn blob(&self, hash: &str) -> Result<Vec<u8>, Error> {
        let (id, hash) = (self.conversation.clone(), hash.to_owned());
        let found = self.store.read(move |database| database.blob(&id, &hash)).await?;
        found.ok_or_else(|| Error::failed("the store has lost a part of this conversation"))
    }
}

/// One agent's end of the journal.
pub struct Recorder {
    pub id: String,
    pub journal: Arc<Journal>,
    receipt: Mutex<Receipt>,
}

impl Recorder {
    pub fn new(journal: Arc<Journal>, receipt: Receipt) -> Self {
        Self { id: receipt.id.clone(), journal, receipt: Mutex::new(receipt) }
    }

    pub fn emit(&self, kind: EventKind) {
        // Held to the end, so that the receipt, the store and the listeners see one order.
        let mut receipt = self.receipt.lock();
        receipt.apply(&kind);
        let event = Event { agent: self.id.clone(), kind };
        self.journal.listeners.lock().retain(|listener| listener.send(event.clone()).is_ok());
        if event.kind.is_durable() {
            self.journal.store.append(event);
        }
    }

    pub fn activity(&self, activity: Activity) {
        self.emit(EventKind::Activity(activity));
    }

    /// Records a warning, unless the receipt has it already.
    pub fn warn(&self, text: impl Into<String>) {
        let text = text.into();
        if !self.read(|receipt| receipt.warnings.contains(&text)) {
            self.emit(EventKind::Warning(text));
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Receipt) -> T) -> T {
        read(&self.receipt.lock())
    }

    pub fn receipt(&self) -> Receipt {
        self.read(Receipt::clone)
    }
}
