//! An agent's place in the tree. It outlasts the agent's work, and holds none of its history.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::parent::Parent;
use crate::journal::{Journal, Mailbox, Recorder};
use crate::tool::Output;
use crate::types::event::{EventKind, Mail, Start};
use crate::types::receipt::{Receipt, Status};

pub struct Node {
    pub recorder: Arc<Recorder>,
    pub mailbox: Arc<Mailbox>,
    /// Its rank among all agents, by first start.
    pub rank: usize,
    /// How it was last started.
    pub start: Mutex<Arc<Start>>,
    /// By the id of the call that started each, or else by its own.
    pub children: Mutex<HashMap<String, Arc<Node>>>,
    /// Held to post a message or to finish, so that no message slips in unseen as the agent ends.
    pub door: Mutex<()>,
    /// The agent at work, through which the user's messages continue its children.
    pub live: Mutex<Weak<Parent>>,
    /// Set while it runs.
    stop: watch::Sender<Option<CancellationToken>>,
}

impl Node {
    pub fn new(
        journal: &Arc<Journal>,
        rank: usize,
        receipt: Receipt,
        start: Arc<Start>,
        mail: Vec<Arc<Mail>>,
    ) -> Arc<Self> {
        let recorder = Arc::new(Recorder::new(journal.clone(), receipt));
        Arc::new(Self {
            mailbox: Arc::new(Mailbox::new(recorder.clone(), mail)),
            recorder,
            rank,
            start: Mutex::new(start),
            children: Mutex::default(),
            door: Mutex::default(),
            live: Mutex::default(),
            stop: watch::Sender::new(None),
        })
    }

    pub fn id(&self) -> &str {
        &self.recorder.id
    }

    pub fn start(&self) -> Arc<Start> {
        self.start.lock().clone()
    }

    pub fn status(&self) -> Status {
        self.recorder.read(|receipt| receipt.status)
    }

    pub fn adopt(&self, child: &Arc<Self>, call_id: Option<&str>) {
        self.children.lock().insert(call_id.unwrap_or(child.id()).to_owned(), child.clone());
    }

    /// Its children, oldest first.
    pub fn children(&self) -> Vec<Arc<Self>> {
        let mut children: Vec<_> = self.children.lock().values().cloned().collect();
        children.sort_by_key(|child| child.rank);
        children
    }

    /// It and all below it, each parent before its children.
    pub fn family(self: &Arc<Self>) -> Vec<Arc<Self>> {
        std::iter::once(self.clone()).chain(self.children().iter().flat_map(Self::family)).collect()
    }

    pub fn tell(&self, text: impl Into<String>) {
        self.mailbox.post(Mail { prompt: text.into().into(), footer: None });
    }

    pub fn is_running(&self) -> bool {
        self.stop.borrow().is_some()
    }

    /// The process died, or was suspended, while it ran.
    pub fn was_interrupted(&self) -> bool {
        !self.is_running() && self.status() == Status::Unfinished && !self.start().name.is_empty()
    }

    /// The user wrote to it after it had ended, while no run was under way.
    pub fn has_unread_message(&self) -> bool {
        !self.is_running()
            && self
                .mailbox
                .ends_with(|mail| mail.prompt.text.starts_with(super::delegation::FROM_USER))
    }

    pub fn begin(&self, start: Start, stop: CancellationToken) {
        let start = Arc::new(start);
        *self.start.lock() = start.clone();
        self.stop.send_replace(Some(stop));
        self.recorder.emit(EventKind::Started(start));
    }

    /// Records its end and, for a background agent, posts its report, in one step of the store.
    pub fn finish(&self, receipt: Receipt, parent: Option<&Self>) {
        let _step = self.recorder.journal.store.step();
        self.recorder.emit(EventKind::Finished(Arc::new(receipt)));
        if let Some(parent) = parent.filter(|_| self.start().background) {
            let Output { text, footer, .. } = self.result();
            let start = self.start();
            let text =
                format!("Report from the subagent {} ({}):\n{text}", start.name, start.description);
            parent.mailbox.report(self.id(), Mail { prompt: text.into(), footer });
        }
        self.stop.send_replace(None);
    }

    /// Asks it, and so all below it, to stop. False if it is not running.
    pub fn cancel(&self) -> bool {
        self.stop.borrow().as_ref().map(CancellationToken::cancel).is_some()
    }

    pub fn cancel_on_drop(&self) -> Option<DropGuard> {
        self.stop.borrow().clone().map(CancellationToken::drop_guard)
    }

    pub async fn finished(&self) {
        // The sender is `self`, so the channel cannot close meanwhile.
        let _ = self.stop.subscribe().wait_for(Option::is_none).await;
    }

    /// Its report and footer, as its parent gets them.
    pub fn result(&self) -> Output {
        let receipt = self.recorder.receipt();
        let (mut text, mut footer) = (receipt.report.clone(), receipt.footer());
        let is_error = receipt.status != Status::Completed;
        if is_error && text.trim().is_empty() {
            // It stopped before it could pass their work on.
            let told = |child: Arc<Self>| {
                let Receipt { name, status, report, .. } = child.recorder.receipt();
                let heading = format!("From its subagent {name} ({status}):");
                (!report.trim().is_empty()).then(|| format!("{heading}\n{report}"))
            };
            text = self.helpers().into_iter().filter_map(told).collect::<Vec<_>>().join("\n\n");
        }
        // In a worktree, git's list has their changes too.
        if !self.start().worktree {
            let mut below = Receipt::new("");
            self.add_changes_below(&mut below);
            footer.extend(below.changes().map(|files| format!("\nfiles_changed_below: {files}")));
        }
        if is_error && self.mailbox.has_mail() {
            footer
                .push_str("\nunread: it did not get to its last message; SendMessage continues it");
        }
        Output { is_error, footer: Some(footer), ..text.into() }
    }

    /// Its children in the run that it is in.
    fn helpers(&self) -> Vec<Arc<Self>> {
        let (mut children, run) = (self.children(), self.start().run);
        children.retain(|child| child.start().run == run);
        children
    }

    /// Adds what those below it changed in its own checkout.
    fn add_changes_below(&self, sum: &mut Receipt) {
        for child in self.helpers().iter().filter(|child| !child.start().worktree) {
            child.recorder.read(|receipt| sum.add_changes(receipt));
            child.add_changes_below(sum);
        }
    }

    /// The result of the Agent call that started it.
    pub async fn call_result(self: Arc<Self>) -> Output {
        if self.start().background {
            let id = self.id();
            return format!("agent_id: {id}\nIt runs in the background, and its report will arrive as a message. Do not poll.").into();
        }
        self.finished().await;
        self.result()
    }
}
