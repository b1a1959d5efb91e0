//! An agent's place in the tree. It outlasts the agent's work, and holds none of its history.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Context;
use super::mailbox::Awaited;
use crate::journal::Journal;
use crate::model::Seat;
use crate::types::event::{Activity, Event, EventKind, Mail, Start};
use crate::types::message::PromptKind;
use crate::types::receipt::{Receipt, Status};

pub struct AgentHandle {
    pub id: String,
    /// Its rank among all agents, by first start.
    pub rank: usize,
    pub journal: Arc<Journal>,
    pub(super) state: watch::Sender<State>,
    /// By the id of the call that started each, or else by its own.
    children: Mutex<HashMap<String, Arc<Self>>>,
    /// Held to post a message, continue a child or end, so that nothing slips in as the agent ends.
    /// A parent's is taken before its child's.
    pub door: Mutex<()>,
    /// The agent at work, through which the user's messages reach its children.
    pub context: Mutex<Weak<Context>>,
    /// The position in the store up to which the transcript for hooks is written.
    pub transcribed: tokio::sync::Mutex<i64>,
    /// The process of the program that is its model.
    pub seat: Seat,
}

/// The fold of an agent's events, and what it has under way in this process.
#[derive(Default)]
pub(super) struct State {
    receipt: Receipt,
    /// How it was last started.
    start: Option<Arc<Start>>,
    pub mail: Vec<Arc<Mail>>,
    /// It was told to stop, and not just stopped with those above it.
    is_stopped: bool,
    is_cut_off: bool,
    /// A message waits that came after it last ended.
    pub has_message: bool,
    /// The user wrote to it while it was not running.
    is_called: bool,
    /// How it had ended, while it only passes a message on to an agent below it.
    relays: Option<Status>,
    /// The receipt that its Agent call waited for, once it has been continued since.
    call_receipt: Option<Arc<Receipt>>,
    /// How it had completed, if it was last started for a repair.
    before_repair: Option<Arc<Receipt>>,

    /// Set while it runs.
    stop: Option<CancellationToken>,
    pub awaited: BTreeMap<String, Awaited>,
    /// What it has streamed of an answer that is not yet whole.
    draft: String,
}

impl State {
    pub fn new(id: &str) -> Self {
        Self { receipt: Receipt::new(id), ..Self::default() }
    }

    pub fn is_unfinished(&self) -> bool {
        self.start.is_some() && self.receipt.status == Status::Unfinished
    }

    /// `is_live` is false for stored events, of which only the order tells whether it was running.
    pub fn apply(&mut self, event: &EventKind, is_live: bool) {
        match event {
            EventKind::Started(start) => {
                if start.background && self.start.as_ref().is_some_and(|last| !last.background) {
                    self.call_receipt = Some(Arc::new(self.receipt.clone()));
                }
                if !start.resumed {
                    self.relays = start.relays;
                    if start.repair.is_none() {
                        self.before_repair = None;
                    } else if self.receipt.status == Status::Completed {
                        self.before_repair = Some(Arc::new(self.receipt.clone()));
                    }
                }
                self.start = Some(start.clone());
                self.is_stopped = false;
                self.is_cut_off = false;
                self.is_called = false;
            }
            EventKind::Stopped => {
                self.is_stopped = true;
                self.is_cut_off = false;
                self.is_called = false;
                self.has_message = false;
            }
            EventKind::CutOff => self.is_cut_off = true,
            EventKind::Text(text) => self.draft.push_str(text),
            EventKind::Message(_)
            | EventKind::BrokeOff(_)
            | EventKind::Activity(
                Activity::Thinking | Activity::Retrying { .. } | Activity::AwaitingProvider { .. },
            ) => self.draft = String::new(),
            EventKind::Finished(_) => self.has_message = false,
            EventKind::Mail(mail) => {
                let is_running = if is_live {
                    self.stop.is_some()
                } else {
                    self.receipt.status == Status::Unfinished
                };
                self.is_called |= mail.prompt.kind == PromptKind::FromUser && !is_running;
                self.has_message |= mail.prompt.kind.is_message();
                self.mail.push(mail.clone());
            }
            EventKind::Delivered(count) => {
                self.mail.drain(..self.mail.len().min(*count));
                self.is_called = false;
                self.has_message = false;
                self.relays = None;
            }
            _ => {}
        }
        self.receipt.apply(event);
    }
}

impl AgentHandle {
    pub(super) fn new(journal: &Arc<Journal>, rank: usize, state: State) -> Arc<Self> {
        Arc::new(Self {
            id: state.receipt.id.clone(),
            rank,
            journal: journal.clone(),
            state: watch::Sender::new(state),
            children: Mutex::default(),
            door: Mutex::default(),
            context: Mutex::default(),
            seat: Seat::default(),
            transcribed: tokio::sync::Mutex::default(),
        })
    }

    /// The name that its worktree is kept under, which no other agent ever has.
    pub fn full_id(&self) -> String {
        format!("{}/{}", self.journal.conversation, self.id)
    }

    pub fn emit(&self, kind: EventKind) {
        let is_awaited = matches!(kind, EventKind::Mail(_));
        self.state.send_if_modified(|state| {
            self.record(state, kind);
            is_awaited
        });
    }

    /// The state stays locked, so that it, the store and the listeners see one order.
    pub(super) fn record(&self, state: &mut State, kind: EventKind) {
        state.apply(&kind, true);
        self.journal.record(Event { agent: self.id.clone(), kind });
    }

    /// Stores what the user has seen of an answer that will not be finished.
    pub fn keep_draft(&self) {
        let draft = self.state.borrow().draft.clone();
        if !draft.is_empty() {
            self.emit(EventKind::BrokeOff(draft));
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
        read(&self.state.borrow().receipt)
    }

    pub fn receipt(&self) -> Receipt {
        self.read(Receipt::clone)
    }

    pub fn status(&self) -> Status {
        self.read(|receipt| receipt.status)
    }

    /// False only of a main agent that has had no prompt.
    pub fn has_started(&self) -> bool {
        self.state.borrow().start.is_some()
    }

    pub fn start(&self) -> Arc<Start> {
        self.state.borrow().start.clone().unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        self.state.borrow().stop.is_some()
    }

    /// Its context, while it is at work.
    pub fn at_work(&self) -> Option<Arc<Context>> {
        self.context.lock().upgrade()
    }

    /// It still runs, but takes no further turn.
    pub fn is_stopping(&self) -> bool {
        self.state.borrow().stop.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// A crash, Ctrl-C or a pause came while it ran.
    pub fn is_interrupted(&self) -> bool {
        let state = self.state.borrow();
        state.stop.is_none() && state.is_unfinished()
    }

    /// It was told to stop, so only a message starts it again.
    pub fn is_stopped(&self) -> bool {
        self.state.borrow().is_stopped
    }

    /// It was ended by a stop or a limit above it, so it goes on when its parent carries on.
    pub fn is_cut_off(&self) -> bool {
        self.state.borrow().is_cut_off
    }

    /// It has ended, and a message from the user waits for it.
    pub fn is_called(&self) -> bool {
        self.state.borrow().is_called
    }

    pub fn relays(&self) -> Option<Status> {
        self.state.borrow().relays
    }

    pub fn before_repair(&self) -> Option<Arc<Receipt>> {
        self.state.borrow().before_repair.clone()
    }

    pub fn begin(&self, start: Start, stop: CancellationToken) {
        self.state.send_modify(|state| {
            state.stop = Some(stop);
            self.record(state, EventKind::Started(Arc::new(start)));
        });
    }

    /// Marks it as no longer running.
    pub fn end(&self) {
        self.state.send_modify(|state| state.stop = None);
        // Even a dead link keeps the context's allocation, a kilobyte for each finished agent.
        let mut context = self.context.lock();
        if context.strong_count() == 0 {
            *context = Weak::new();
        }
    }

    /// Has it, and so all below it, stop for good. False if it is not running.
    pub fn stop(&self) -> bool {
        self.state.send_if_modified(|state| {
            let Some(stop) = state.stop.clone() else { return false };
            if !state.is_stopped {
                self.record(state, EventKind::Stopped);
            }
            stop.cancel();
            true
        })
    }

    /// Keeps the user's message from starting it.
    pub fn call_off(&self) {
        if self.is_called() {
            self.emit(EventKind::Stopped);
        }
    }

    /// Has it end as if its parent were stopped.
    pub fn cut_off(&self) {
        if let Some(stop) = &self.state.borrow().stop {
            stop.cancel();
        }
    }

    pub fn cancel_on_drop(&self) -> Option<DropGuard> {
        self.state.borrow().stop.clone().map(CancellationToken::drop_guard)
    }

    /// Waits until it is not running.
    pub async fn ended(&self) {
        self.wait(|state| state.stop.is_none()).await;
    }

    /// Waits for the receipt that answers its Agent call. `None` if that sent it to the background.
    pub async fn call_receipt(&self) -> Option<Receipt> {
        if let Some(receipt) = self.before_repair() {
            return Some(Receipt::clone(&receipt));
        }
        let is_background = |state: &State| state.start.as_ref().is_some_and(|it| it.background);
        // An agent that is interrupted has ended with no receipt.
        let has_finished =
            |state: &State| state.stop.is_none() && state.receipt.status != Status::Unfinished;
        self.wait(|state| is_background(state) || has_finished(state)).await;
        let state = self.state.borrow();
        if is_background(&state) {
            return state.call_receipt.as_deref().cloned();
        }
        Some(state.receipt.clone())
    }

    /// The same, if it has that receipt already.
    pub fn answer_to_call(&self) -> Option<Receipt> {
        tokio::task::unconstrained(self.call_receipt()).now_or_never().flatten()
    }

    pub(super) async fn wait(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is `self`, so the channel cannot close meanwhile.
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    pub fn adopt(&self, child: &Arc<Self>, call_id: Option<&str>) {
        self.children.lock().insert(call_id.unwrap_or(&child.id).to_owned(), child.clone());
    }

    pub fn child_of_call(&self, call_id: &str) -> Option<Arc<Self>> {
        self.children.lock().get(call_id).cloned()
    }

    /// Its children, oldest first.
    pub fn children(&self) -> Vec<Arc<Self>> {
        let mut children: Vec<_> = self.children.lock().values().cloned().collect();
        children.sort_by_key(|child| child.rank);
        children
    }

    /// All below it, each parent before its children.
    pub fn descendants(&self) -> Vec<Arc<Self>> {
        self.children().iter().flat_map(Self::family).collect()
    }

    /// It and its descendants.
    pub fn family(self: &Arc<Self>) -> Vec<Arc<Self>> {
        std::iter::once(self.clone()).chain(self.descendants()).collect()
    }
}
