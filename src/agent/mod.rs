//! One agent's loop. The main agent and every subagent run this same code.
//!
//! What happens next depends on the history alone, so a resumed agent needs no other path.

mod calls;
mod checks;
mod compact;
mod conclude;
mod fit;
mod history;
mod mail;
pub mod notes;
mod old_output;
mod originals;
pub mod prompt;
mod repeats;
pub mod report;
mod task;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use history::History;
use repeats::Repeats;
use serde_json::Value;

use crate::acceptance::Acceptance;
use crate::model::{Progress, Reply, Request, Stop};
use crate::session::{Context, Setup, Unanswered};
use crate::tool::Toolbox;
use crate::types::error::Error;
use crate::types::event::{Activity, EventKind};
use crate::types::message::{Message, Prompt, PromptKind};
use crate::types::mode::Mode;
use crate::types::receipt::Status;
use crate::util::text::hash;

/// Answers in a row that may be cut off by the output limit.
const MOST_PARTS: usize = 8;

pub struct Agent {
    pub cx: Arc<Context>,
    pub setup: Arc<Setup>,
    pub toolbox: Toolbox,
    pub history: History,
    pub acceptance: Acceptance,
    pub max_turns: Option<u32>,
    pub repeats: Repeats,
    /// How many times in a row a Stop hook has sent it back to work.
    pub stop_blocks: u32,
}

/// What a completed agent hands in.
#[derive(Debug, Default)]
pub struct Report {
    pub text: String,
    pub structured: Option<Value>,
}

/// Why an agent stopped short.
#[derive(Debug)]
pub struct Halt {
    pub status: Status,
    pub error: String,
    /// Its partial work, where that is not simply the last text that it wrote.
    pub report: Option<Box<Report>>,
}

impl Halt {
    pub fn new(status: Status, error: impl Into<String>) -> Self {
        Self { status, error: error.into(), report: None }
    }

    pub fn with(self, report: Report) -> Self {
        Self { report: Some(report.into()), ..self }
    }

    pub fn stopped() -> Self {
        Self::new(Status::Cancelled, "it was stopped")
    }

    pub fn failed(error: impl Into<String>) -> Self {
        Self::new(Status::Failed, error)
    }
}

impl From<String> for Halt {
    fn from(error: String) -> Self {
        Self::failed(error)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl From<Unanswered> for Halt {
    fn from(why: Unanswered) -> Self {
        match why {
            Unanswered::Budget(why) => Self::new(Status::Budget, why),
            Unanswered::Overflow(why) | Unanswered::Failed(why) => why.into(),
        }
    }
}

impl Agent {
    /// Works until the agent has a report that is accepted, or must stop.
    pub async fn work(&mut self) -> Result<Report, Halt> {
        loop {
            // An agent with a single turn was not told that it is the last, so its answer stands.
            if self.max_turns != Some(1) || !self.history.open_calls().is_empty() {
                self.check_turns()?;
            }
            self.run_calls().await?;
            self.read_mail();
            match self.history.final_text() {
                None => self.take_turn().await?,
                Some(_) if !self.cx.handle.is_idle() => self.await_mail().await,
                Some(text) => {
                    if let Some(report) = self.conclude(text).await? {
                        return Ok(report);
                    }
                }
            }
        }
    }

    fn record(&mut self, event: EventKind) {
        self.history.apply(&event);
        self.cx.emit(event);
    }

    fn push(&mut self, message: Message) {
        self.record(EventKind::Message(Arc::new(message)));
    }

    fn check_turns(&self) -> Result<(), Halt> {
        let name = if self.cx.is_main() { "--max-turns" } else { "maxTurns" };
        match self.max_turns {
            Some(most) if self.history.turns >= most => {
                let why = format!("it used all its turns ({name} is {most})");
                Err(Halt::new(Status::TurnLimit, why))
            }
            _ => Ok(()),
        }
    }

    async fn take_turn(&mut self) -> Result<(), Halt> {
        self.check_turns()?;
        self.cx.slot.take(&self.cx.handle).await;
        if let Some(why) = self.cx.run.halted.get() {
            return Err(Halt::new(Status::Cancelled, format!("a hook stopped the run: {why}")));
        }
        self.check_task_fits()?;
        if self.room() == 0 {
            self.drop_old_output();
        }
        if self.room() == 0 {
            self.compact(None).await?;
        }
        let is_overflow = |reply: &Result<_, _>| matches!(reply, Err(Unanswered::Overflow(_)));
        let mut reply = self.request().await?;
        if is_overflow(&reply) && self.drop_old_output() {
            reply = self.request().await?;
        }
        if is_overflow(&reply) && self.compact(None).await? {
            reply = self.request().await?;
        }
        if matches!(reply, Err(Unanswered::Failed(_))) && self.cx.is_main() {
            self.cx.session.is_main_refused.store(true, Ordering::Relaxed);
        }
        self.accept(reply?)
    }

    async fn request(&mut self) -> Result<Result<Reply, Unanswered>, Error> {
        let in_plan_mode = self.cx.mode() == Mode::Plan;
        if in_plan_mode != self.history.in_plan_mode && self.cx.is_main() {
            self.push(Message::User(notes::plan_mode(in_plan_mode)));
        }
        if let Some(note) = self.changed_instructions() {
            self.push(Message::User(note));
        }
        if self.history.turns > 0 && Some(self.history.turns + 1) == self.max_turns {
            self.push(Message::User(notes::last_turn()));
        }
        let cx = &*self.cx;
        self.toolbox.catch_up(cx);
        cx.session.journal.flush(false).await?;
        let progress = |progress: Progress<'_>| match progress {
            Progress::Text(text) => cx.handle.emit(EventKind::Text(text.to_owned())),
            Progress::Used(_) => {}
            Progress::Preparing { what, done, total } => {
                cx.handle.activity(Activity::Preparing { what: what.to_owned(), done, total });
            }
        };
        let chosen = *cx.session.effort.lock();
        let own = chosen.filter(|_| cx.is_main()).or(cx.definition.effort).or(chosen);
        let effort = cx.tool_state.lock().skill_effort.or(own);
        let request = Request {
            tools: &self.setup.tools,
            effort: effort.or(cx.services.config.preferences.effort),
            progress: &progress,
            to_route: self.to_route(),
            ..Request::new(&self.setup.system, &self.history.messages, cx.model())
        };
        Ok(cx.ask(request, Some(Activity::Thinking)).await)
    }

    /// The system prompt never changes, so an edit of `AGENTS.md` comes as a message.
    fn changed_instructions(&self) -> Option<Prompt> {
        let Self { cx, history, .. } = self;
        let is_new_start = history.turns == 0 || history.messages.len() == 1;
        if !is_new_start || !cx.is_main() || cx.definition.skips_instructions {
            return None;
        }
        let text = &cx.run.instructions.text;
        let note = notes::instructions(&cx.services.secrets.mask(text));
        let told = history.messages.iter().rev().find_map(|message| match &**message {
            Message::User(told) if told.kind == PromptKind::Instructions => Some(told),
            _ => None,
        });
        let is_known = match (told, &self.setup.instructions) {
            (Some(told), _) => told.text == note.text,
            (None, Some(first)) => *first == hash(text.as_bytes()),
            (None, None) => self.setup.system.contains(text.trim()),
        };
        (!is_known).then_some(note)
    }

    /// The prompt that the main agent has just read, unless it says who is to do it.
    fn to_route(&self) -> Option<&str> {
        let run = &self.cx.run;
        let latest = self.history.task.parts().next_back()?;
        let is_new = self.cx.is_main()
            && self.history.turns == 0
            && latest.kind == PromptKind::Plain
            && !run.typed.is_empty()
            && latest.text.contains(&run.typed);
        (is_new && !run.names_an_agent()).then_some(&run.typed)
    }

    fn accept(&mut self, Reply { mut answer, stop, usage, .. }: Reply) -> Result<(), Halt> {
        let journal = self.cx.session.journal.clone();
        let _step = journal.step();
        if stop != Stop::Finished {
            answer.calls.clear();
            answer.native = None;
        }
        self.history.make_ids_unique(&mut answer);
        self.history.apply(&EventKind::Spent(usage, None));
        self.push(Message::Assistant(answer));
        match stop {
            Stop::Refused(why) => {
                let why = if why.is_empty() { "it gave no reason" } else { &why };
                Err(format!("{} declined to answer: {why}", self.cx.model().name).into())
            }
            Stop::Finished => Ok(()),
            _ if self.history.parts().len() >= MOST_PARTS => Err(format!(
                "its answer hit the output limit {MOST_PARTS} times, so its end is missing"
            )
            .into()),
            _ => {
                self.push(Message::User(notes::go_on_writing()));
                Ok(())
            }
        }
    }
}
