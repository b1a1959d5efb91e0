//! One agent of the tree: who it is, what it does, and what it has used.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Phase, Spent};
use crate::types::event::{Activity, Ask, CallStart, EventKind, Question, Start};
use crate::types::message::{Message, Usage};
use crate::types::receipt::{Receipt, Status};

/// An agent, as its events so far leave it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Agent {
    /// Its latest start.
    pub start: Arc<Start>,
    /// Its receipt for the latest run that it worked in.
    pub receipt: Receipt,
    /// 0 for the main agent, 1 for its subagents and the tasks of a batch, and so on.
    pub depth: usize,
    /// What it has used in all its runs, without its children.
    pub spent: Spent,
    /// The tokens of its latest request, which are what fills its context.
    pub context: Usage,
    /// If it is a workflow, the phases that have agents, in the order in which they began.
    pub phases: Vec<Phase>,
    /// If it is a workflow, its latest phase or log line.
    pub news: Option<String>,
    /// A workflow has started it.
    pub is_called_by_script: bool,
    /// The place of the workflow above it, and of its phase in that.
    pub(super) phase: Option<(usize, usize)>,
    pub(super) children: Vec<usize>,
    earlier: Vec<Receipt>,
    starts: u32,
    /// What it is at, while it works.
    work: Option<Box<Work>>,
}

#[derive(Debug)]
struct Work {
    since: Instant,
    activity: Option<Activity>,
    calls: Vec<CallStart>,
    questions: Vec<Arc<Question>>,
}

/// How an agent stands, in the order in which agents deserve the user's eye.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum State {
    /// It waits for the user.
    Asking,
    /// Its request failed, and will be sent again.
    Retrying,
    /// Its provider is down, or has reached a limit.
    AwaitingProvider,
    /// It works.
    Running,
    /// It ended without completing, or was interrupted.
    Incomplete,
    /// It waits for a slot.
    Queued,
    /// It completed.
    Completed,
}

/// The one thing to say of an agent.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Doing<'a> {
    /// It ended so.
    Ended(Status),
    /// Its process ended before it did.
    Interrupted,
    /// It waits for the user to settle this.
    Asking(&'a Ask),
    /// This call of its runs.
    Calling(&'a CallStart),
    /// It waits for the subagents that it has called.
    Delegating,
    /// It is busy with something other than a call.
    Busy(&'a Activity),
}

impl Agent {
    pub(super) fn new(id: &str, start: Arc<Start>, depth: usize) -> Self {
        Self {
            start,
            receipt: Receipt::new(id),
            depth,
            spent: Spent::default(),
            context: Usage::default(),
            phases: Vec::new(),
            news: None,
            is_called_by_script: false,
            phase: None,
            children: Vec::new(),
            earlier: Vec::new(),
            starts: 0,
            work: None,
        }
    }

    /// Its id in the conversation.
    pub fn id(&self) -> &str {
        &self.receipt.id
    }

    /// Whether it has started, and has neither ended nor been interrupted.
    pub fn is_live(&self) -> bool {
        self.work.is_some()
    }

    /// Whether it went on after it had ended or was interrupted.
    pub fn was_continued(&self) -> bool {
        self.starts > 1 || self.start.resumed
    }

    /// Its receipt for each run that it worked in, with that run's number, the earliest first.
    pub fn receipts(&self) -> impl DoubleEndedIterator<Item = (u32, &Receipt)> {
        self.earlier.iter().chain([&self.receipt]).map(|receipt| (receipt.run, receipt))
    }

    /// How it stands.
    pub fn state(&self) -> State {
        match self.doing() {
            Doing::Ended(Status::Completed) => State::Completed,
            Doing::Ended(_) | Doing::Interrupted => State::Incomplete,
            Doing::Asking(_) => State::Asking,
            Doing::Busy(Activity::Queued) => State::Queued,
            Doing::Busy(Activity::Retrying { .. }) => State::Retrying,
            Doing::Busy(Activity::AwaitingProvider { .. }) => State::AwaitingProvider,
            _ => State::Running,
        }
    }

    /// What it does now, or how it ended.
    pub fn doing(&self) -> Doing<'_> {
        match (&self.work, self.receipt.status) {
            (Some(work), _) => match work.doing() {
                Doing::Busy(_) if self.start.is_workflow() => Doing::Delegating,
                doing => doing,
            },
            (None, Status::Unfinished) => Doing::Interrupted,
            (None, status) => Doing::Ended(status),
        }
    }

    /// How long it has run in its latest run.
    pub fn duration(&self) -> Duration {
        let before = Duration::from_millis(self.receipt.duration_ms);
        match &self.work {
            Some(work) if !work.is_queued() => before + work.since.elapsed(),
            _ => before,
        }
    }

    /// The place of its phase of this title, which is added if it is new.
    pub(super) fn phase_called(&mut self, title: &str) -> usize {
        self.phases.iter().rposition(|phase| phase.title == title).unwrap_or_else(|| {
            self.phases.push(Phase { title: title.to_owned(), ..Phase::default() });
            self.phases.len() - 1
        })
    }

    pub(super) fn halt(&mut self) {
        self.work = None;
    }

    pub(super) fn apply(&mut self, kind: &EventKind) {
        match kind {
            EventKind::Started(start) => {
                if start.run != self.start.run {
                    self.earlier.push(self.receipt.clone());
                }
                self.start = start.clone();
                self.starts += 1;
                self.work = Some(Box::new(Work::new()));
            }
            EventKind::Finished(_) => self.halt(),
            EventKind::Spent(usage, cost) => {
                self.spent += Spent { usage: *usage, cost_usd: *cost };
                self.context = *usage;
            }
            EventKind::Phase(text) | EventKind::Logged(text) => self.news = Some(text.clone()),
            EventKind::Restarted(..) => self.context = Usage::default(),
            _ => {}
        }
        self.receipt.apply(kind);
        if let Some(work) = &mut self.work {
            let was_queued = work.is_queued();
            work.apply(kind);
            // As on its receipt, the wait for its first slot is not time that it ran.
            if was_queued && self.receipt.turns == 0 {
                work.since = Instant::now();
            }
        }
    }
}

impl Work {
    fn new() -> Self {
        Self { since: Instant::now(), activity: None, calls: Vec::new(), questions: Vec::new() }
    }

    fn is_queued(&self) -> bool {
        self.activity == Some(Activity::Queued)
    }

    fn doing(&self) -> Doing<'_> {
        if let Some(question) = self.questions.first() {
            return Doing::Asking(&question.ask);
        }
        let call = self.calls.iter().rfind(|call| call.tool != "Agent");
        match (&self.activity, call) {
            (
                Some(
                    held @ (Activity::Queued
                    | Activity::Retrying { .. }
                    | Activity::AwaitingProvider { .. }),
                ),
                _,
            ) => Doing::Busy(held),
            (Some(step @ Activity::Preparing { done, total, .. }), _) if done < total => {
                Doing::Busy(step)
            }
            (_, Some(call)) => Doing::Calling(call),
            (None | Some(Activity::Thinking), _) if !self.calls.is_empty() => Doing::Delegating,
            (None | Some(Activity::Preparing { .. }), _) => Doing::Busy(&Activity::Thinking),
            (Some(activity), _) => Doing::Busy(activity),
        }
    }

    fn apply(&mut self, kind: &EventKind) {
        match kind {
            EventKind::Activity(activity) => self.activity = Some(activity.clone()),
            EventKind::Text(_) => self.activity = None,
            EventKind::CallStarted(call) => {
                self.calls.push(call.clone());
                self.activity = None;
            }
            EventKind::Message(message) => {
                if let Message::Result(result) = &**message {
                    self.calls.retain(|call| call.call_id != result.call_id);
                }
            }
            // A check runs as a call, and gets no result.
            EventKind::Checked(_) => self.calls.clear(),
            EventKind::Asked(question) => self.questions.push(question.clone()),
            EventKind::Settled(id) => self.questions.retain(|question| question.id != *id),
            _ => {}
        }
    }
}
