//! Questions that any agent of the tree has put to the user.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::AgentHandle;
use crate::types::event::{Ask, Decision, EventKind, Question};

#[derive(Default)]
pub struct Questions {
    next: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Decision>>>,
}

/// Withdraws a question however its asker stops waiting.
struct Open<'a> {
    questions: &'a Questions,
    asker: &'a AgentHandle,
    id: u64,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.questions.open.lock().remove(&self.id);
        self.asker.emit(EventKind::Settled(self.id));
    }
}

impl Questions {
    pub async fn ask(&self, asker: &AgentHandle, ask: Ask) -> Decision {
        let id = self.next.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        self.open.lock().insert(id, sender);
        let _open = Open { questions: self, asker, id };
        asker.emit(EventKind::Held("the user".into()));
        asker.emit(EventKind::Asked(Arc::new(Question { id, ask })));
        answer.await.unwrap_or(Decision::Refuse(None))
    }

    /// False if the question is no longer open.
    pub fn answer(&self, id: u64, decision: Decision) -> bool {
        self.open.lock().remove(&id).is_some_and(|sender| sender.send(decision).is_ok())
    }
}
