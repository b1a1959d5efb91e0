//! Where events go: into the store, and to every listener.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::mpsc;

use crate::store::{Log, Selection};
use crate::types::error::Error;
use crate::types::event::Event;

/// A conversation's stream of events.
pub struct Journal {
    pub conversation: String,
    log: Box<dyn Log>,
    listeners: Mutex<Vec<mpsc::UnboundedSender<Event>>>,
    /// Shared by steps under way, so that a freeze never falls inside one.
    steps: RwLock<()>,
}

/// While this lives, what is recorded goes into one commit.
pub struct Step<'a> {
    log: &'a dyn Log,
    _under_way: RwLockReadGuard<'a, ()>,
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        self.log.release();
    }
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
    pub fn new(conversation: String, log: Box<dyn Log>) -> Self {
        Self { conversation, log, listeners: Mutex::default(), steps: RwLock::default() }
    }

    pub fn subscribe(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.listeners.lock().push(sender);
        Events(receiver)
    }

    /// Shows an event to the listeners, and stores it if it is of a kind that lasts.
    pub fn record(&self, event: Event) {
        self.show(&event);
        if event.kind.is_durable() {
            self.store(event);
        }
    }

    pub fn show(&self, event: &Event) {
        self.listeners.lock().retain(|listener| listener.send(event.clone()).is_ok());
    }

    pub fn store(&self, event: Event) {
        self.log.append(event);
    }

    /// Stores `content`, and returns the hash that finds it again.
    pub fn keep(&self, content: Vec<u8>) -> String {
        let hash = crate::util::text::hash(&content);
        self.log.keep(hash.clone(), content);
        hash
    }

    pub fn step(&self) -> Step<'_> {
        let under_way = self.steps.read_recursive();
        self.log.hold();
        Step { log: &*self.log, _under_way: under_way }
    }

    /// Leaves the store as a crash at this moment would.
    pub fn freeze(&self) {
        let _between_steps = self.steps.write();
        self.log.freeze();
    }

    /// Waits until all that was recorded would survive a kill and, if `sync`, a power cut.
    pub async fn flush(&self, sync: bool) -> Result<(), Error> {
        self.log.flush(sync).await
    }

    /// Folds the selected stored events into `state`.
    pub async fn replay<T: Send + 'static>(
        &self,
        selection: Selection,
        state: T,
        fold: impl FnMut(&mut T, Event) + Send + 'static,
    ) -> Result<T, Error> {
        Ok(self.replay_after(0, selection, state, fold).await?.0)
    }

    /// Folds those after a position, and gives the position of the last.
    pub async fn replay_after<T: Send + 'static>(
        &self,
        position: i64,
        selection: Selection,
        state: T,
        mut fold: impl FnMut(&mut T, Event) + Send + 'static,
    ) -> Result<(T, i64), Error> {
        // The fold runs on the store's thread, so that the events need not all be held.
        let shared = Arc::new(Mutex::new(state));
        let state = shared.clone();
        let visit = Box::new(move |event| fold(&mut state.lock(), event));
        let last = self.log.scan(position, selection, visit).await?;
        let state = Arc::into_inner(shared).ok_or_else(|| Error::failed("the store is closed"))?;
        Ok((state.into_inner(), last))
    }

    /// The content that was kept under `hash`.
    pub async fn blob(&self, hash: &str) -> Result<Vec<u8>, Error> {
        let found = self.log.blob(hash.to_owned()).await?;
        found.ok_or_else(|| Error::failed("the store has lost a part of this conversation"))
    }
}
