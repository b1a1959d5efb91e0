//! Every agent of the conversation as it is now, folded from the events.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use deputize::event::{Activity, CallStart, Event, EventKind, MAIN, Start};
use deputize::message::{Message, Usage};
use deputize::receipt::{Receipt, Status};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::draw::{GREEN, RED, YELLOW, color_of};
use deputize::console;

pub struct Agent {
    pub start: Arc<Start>,
    pub receipt: Receipt,
    /// What it has used in all its runs.
    pub spent: Spent,
    activity: Option<Activity>,
    calls: Vec<CallStart>,
    questions: usize,
    /// When it began to work. `None` once it has ended, here or with an earlier process.
    since: Option<Instant>,
    children: Vec<usize>,
}

/// Tokens, and their cost unless a price is unknown.
#[derive(Clone, Copy)]
pub struct Spent(pub Usage, pub Option<f64>);

impl Spent {
    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().fold(Self(Usage::default(), Some(0.0)), |Self(mut usage, cost), part| {
            usage += part.0;
            Self(usage, cost.zip(part.1).map(|(sum, more)| sum + more))
        })
    }
}

/// In the order in which they deserve the user's eye.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Asking,
    Retrying,
    Running,
    Incomplete,
    Queued,
    Completed,
}

impl Agent {
    pub fn is_live(&self) -> bool {
        self.since.is_some()
    }

    pub fn state(&self) -> State {
        match &self.activity {
            _ if self.receipt.status == Status::Completed => State::Completed,
            _ if !self.is_live() => State::Incomplete,
            _ if self.questions > 0 => State::Asking,
            Some(Activity::Queued) => State::Queued,
            Some(Activity::Retrying { .. }) => State::Retrying,
            _ => State::Running,
        }
    }

    /// `text` in its colour.
    pub fn colored(&self, text: impl Into<String>) -> Span<'static> {
        text.into().fg(color_of(&self.start.name, self.start.color.as_deref()))
    }

    pub fn name(&self) -> Span<'static> {
        self.colored(&self.start.name).bold()
    }

    pub fn milliseconds(&self, now: Instant) -> u64 {
        let since = self.since.filter(|_| self.state() != State::Queued);
        self.receipt.duration_ms + since.map_or(0, |since| (now - since).as_millis() as u64)
    }

    /// What it is doing, or how it ended.
    pub fn doing(&self) -> Span<'static> {
        let call = self.calls.iter().rfind(|call| call.tool != "Agent");
        match (self.state(), &self.activity, call) {
            (State::Completed, ..) => "completed".fg(GREEN),
            (State::Incomplete, ..) => match self.receipt.status {
                Status::Unfinished => "interrupted".fg(YELLOW),
                Status::Cancelled => "cancelled".fg(YELLOW),
                status => status.to_string().replace('_', " ").fg(RED),
            },
            (State::Asking, _, Some(call)) if call.tool == "AskUserQuestion" => {
                "needs an answer".fg(YELLOW).bold()
            }
            (State::Asking, ..) => "needs approval".fg(YELLOW).bold(),
            (State::Queued, ..) => "queued".dim(),
            (_, Some(Activity::Retrying { error, delay }), _) => {
                let delay = console::duration(delay.as_millis() as u64);
                format!("retrying in {delay}: {error}").fg(YELLOW)
            }
            (_, Some(Activity::Preparing { what, done, total }), _) if done < total => {
                format!("{what}: {:.0}%", *done as f64 * 100.0 / *total as f64).into()
            }
            (.., Some(call)) => format!("{} {}", call.tool, call.summary).into(),
            (_, Some(Activity::Compacting), _) => "compacting".into(),
            (_, Some(Activity::Checking), _) => "checking".into(),
            (_, Some(Activity::Waiting), _) => "awaits reports".into(),
            _ if !self.calls.is_empty() => "awaits reports".into(),
            _ => "running".into(),
        }
    }

    fn apply(&mut self, kind: &EventKind, now: Instant) {
        self.receipt.apply(kind);
        match kind {
            EventKind::Started(start) => (self.start, self.since) = (start.clone(), Some(now)),
            EventKind::Finished(_) => {
                (self.since, self.activity, self.calls) = (None, None, vec![])
            }
            EventKind::Activity(activity) => self.turn_to(Some(activity.clone()), now),
            EventKind::CallStarted(call) => {
                self.calls.push(call.clone());
                self.turn_to(None, now);
            }
            EventKind::Text(_) => self.activity = None,
            EventKind::Checked(_) => self.calls.clear(),
            EventKind::Message(message) => {
                if let Message::Result(result) = &**message {
                    self.calls.retain(|call| call.call_id != result.call_id);
                }
            }
            EventKind::Spent(usage, cost) => {
                self.spent = Spent::sum([self.spent, Spent(*usage, *cost)])
            }
            EventKind::Asked(_) => self.questions += 1,
            EventKind::Settled(_) => self.questions = self.questions.saturating_sub(1),
            _ => {}
        }
    }

    fn turn_to(&mut self, activity: Option<Activity>, now: Instant) {
        // As on its receipt, the wait for its first slot is not time that it ran.
        if self.state() == State::Queued && self.receipt.turns == 0 {
            self.since = Some(now);
        }
        self.activity = activity;
    }
}

/// A subagent's place in the tree.
pub struct Branch<'a> {
    pub agent: &'a Agent,
    pub depth: usize,
}

#[derive(Default)]
pub struct Tree {
    agents: Vec<Agent>,
    places: HashMap<String, usize>,
    /// The tokens in the main agent's context.
    context: u64,
}

impl Tree {
    pub fn apply(&mut self, id: &str, kind: &EventKind, now: Instant) {
        match kind {
            EventKind::Started(start) if !self.places.contains_key(id) => self.add(id, start),
            EventKind::Spent(usage, _) if id == MAIN => self.context = usage.total(),
            EventKind::Restarted(..) if id == MAIN => self.context = 0,
            _ => {}
        }
        if let Some(place) = self.places.get(id) {
            self.agents[*place].apply(kind, now);
        }
    }

    /// The tree that stored events leave. Nothing in it runs.
    pub fn recall(events: &[Event], mut each: impl FnMut(&Self, &Event)) -> Self {
        let (mut tree, now) = (Self::default(), Instant::now());
        for event in events {
            tree.apply(&event.agent, &event.kind, now);
            each(&tree, event);
        }
        tree.agents.iter_mut().for_each(|agent| (agent.since, agent.calls) = (None, Vec::new()));
        tree
    }

    fn add(&mut self, id: &str, start: &Arc<Start>) {
        let place = self.agents.len();
        if let Some(parent) = start.parent.as_ref().and_then(|parent| self.places.get(parent)) {
            self.agents[*parent].children.push(place);
        }
        self.places.insert(id.to_owned(), place);
        self.agents.push(Agent {
            start: start.clone(),
            receipt: Receipt::new(id),
            spent: Spent::sum([]),
            activity: None,
            calls: Vec::new(),
            questions: 0,
            since: None,
            children: Vec::new(),
        });
    }

    pub fn get(&self, id: &str) -> Option<&Agent> {
        self.places.get(id).map(|place| &self.agents[*place])
    }

    pub fn all(&self) -> &[Agent] {
        &self.agents
    }

    /// Every subagent, each parent before its children.
    pub fn branches(&self) -> Vec<Branch<'_>> {
        let mut branches = Vec::new();
        let mut waiting = Vec::from_iter(self.get(MAIN).map(|agent| Branch { agent, depth: 0 }));
        while let Some(branch) = waiting.pop() {
            let children = branch.agent.children.iter().rev().map(|place| &self.agents[*place]);
            waiting.extend(children.map(|agent| Branch { agent, depth: branch.depth + 1 }));
            branches.extend((branch.depth > 0).then_some(branch));
        }
        branches
    }

    /// The subagents of the latest run.
    pub fn this_run(&self) -> Vec<Branch<'_>> {
        let (run, mut branches) = (self.get(MAIN).map(|main| main.start.run), self.branches());
        branches.retain(|branch| Some(branch.agent.start.run) == run);
        branches
    }

    pub fn spent(&self) -> Spent {
        Spent::sum(self.agents.iter().map(|agent| agent.spent))
    }

    pub fn context_percent(&self) -> u64 {
        let window = self.get(MAIN).map_or(0, |main| main.start.context_window);
        self.context.saturating_mul(100).div_ceil(window.max(1)).min(100)
    }
}
