//! The state of the chat, and how events change it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use deputize::console;
use deputize::event::{Event, EventKind, MAIN};
use deputize::message::Effort;
use deputize::project::Project;
use deputize::tree::{Tree, WaitNews, Waits};
use deputize::{Conversation, Error, Events, Mode, Options, Resume};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::attribution::lineage;
use super::dialog::{Answer, Dialog};
use super::draw::{Block, Row};
use super::inbox::{Inbox, Request, Subject};
use super::input::Input;
use super::pager::{Pager, Topic};
use super::picker::Picker;
use super::transcript::Transcript;
use crate::shared::launch::Launch;

/// What to do once something has been waited for.
pub type Then = Box<dyn FnOnce(&mut Chat)>;

type OnAnswer = Box<dyn FnOnce(&mut Chat, Answer)>;

/// A dialog that the user opened, and what to do with its answer.
pub struct Menu {
    pub dialog: Dialog,
    pub then: OnAnswer,
}

/// What the chat cannot do by itself.
pub enum Next {
    Leave(u8),
    /// Open the conversation again, since settings that it read have changed.
    Reopen,
    Switch(Box<Chat>),
    Edit(PathBuf),
    /// Open the prompt in the editor.
    Compose,
    EditPlan(super::plan::Plan),
    /// Ctrl-Z.
    Pause,
}

pub struct Chat {
    pub launch: Launch,
    pub conversation: Arc<Conversation>,
    pub events: Events,
    pub tasks: FuturesUnordered<LocalBoxFuture<'static, Then>>,
    pub next: Option<Next>,
    pub model: String,
    /// What the user has chosen with `/effort`.
    pub effort: Option<Effort>,
    /// The mode that the conversation was opened in.
    first_mode: Mode,
    pub tree: Tree,
    pub waits: Waits,
    pub transcript: Transcript,

    /// When the run that is under way began.
    pub run: Option<Instant>,
    /// Prompts that wait for the run to end.
    pub queue: VecDeque<String>,
    /// A message came too late for the run that is ending.
    pub owes_turn: bool,
    /// Something other than a run that the user waits for.
    pub errand: Option<&'static str>,

    /// Stops the `!command` that runs.
    pub shell: Option<CancellationToken>,
    /// The output of such commands, which goes with the next message.
    pub shared: Vec<String>,
    /// What the terminal is to be told beside the next frame, such as its bell.
    pub signals: String,

    pub status_line: super::status_line::StatusLine,
    pub input: Input,
    pub picker: Option<Picker>,
    pub inbox: Inbox,
    /// The user has left a half-written prompt to answer the inbox.
    pub is_in_inbox: bool,
    pub menu: Option<Menu>,
    pub pager: Option<Pager>,
    /// The agent that is selected, while the keyboard is in the panel.
    pub selected: Option<String>,
    /// The last key was Ctrl-C.
    pub is_leaving: bool,
}

impl Chat {
    pub fn open(launch: Launch) -> Result<Self, Error> {
        let conversation =
            Arc::new(launch.builder().as_left().interactive().watching_commands().open()?);
        Ok(Self {
            events: conversation.events(),
            model: conversation.model().unwrap_or_default(),
            effort: None,
            first_mode: conversation.mode(),
            launch,
            conversation,
            tasks: FuturesUnordered::new(),
            next: None,
            tree: Tree::default(),
            waits: Waits::default(),
            transcript: Transcript::of(MAIN),
            run: None,
            queue: VecDeque::new(),
            owes_turn: false,
            errand: None,
            shell: None,
            shared: Vec::new(),
            signals: String::new(),
            status_line: Default::default(),
            input: Input::default(),
            picker: None,
            inbox: Inbox::default(),
            is_in_inbox: false,
            menu: None,
            pager: None,
            selected: None,
            is_leaving: false,
        })
    }

    /// The same chat on freshly read settings. Only for one in which no run is under way.
    pub fn reopen(mut self) -> Result<Self, Error> {
        let mut launch = self.launch.clone();
        let input = std::mem::take(&mut self.input);
        let blocks = std::mem::take(&mut self.transcript.blocks);
        let queue = std::mem::take(&mut self.queue);
        let tree = std::mem::take(&mut self.tree);
        let shared = std::mem::take(&mut self.shared);
        let mode = self.conversation.mode();
        let is_mode_chosen = mode != self.first_mode;
        let effort = self.effort;
        let has_run = tree.get(MAIN).is_some();
        if has_run {
            launch.resume = Some(Resume::Id(self.conversation.id().to_owned()));
        }
        // A conversation has one owner at a time.
        drop(self);
        let mut chat = Self { input, queue, tree, shared, ..Self::open(launch)? };
        chat.transcript.blocks = blocks;
        chat.keep_effort(effort);
        if has_run || is_mode_chosen {
            chat.conversation.set_mode(mode)?;
        }
        if has_run {
            chat.conversation.start_mcp_servers();
            chat.take_from_queue();
        } else {
            chat.find_model()?;
        }
        Ok(chat)
    }

    /// Leaves this conversation for a stored one, or for a new one in the same mode.
    pub fn switch(&mut self, resume: Option<Resume>) {
        let launch = Launch { options: self.launch.options.clone(), prompt: None, resume };
        let opened = Self::open(launch).and_then(|other| {
            other.conversation.model()?;
            if other.launch.resume.is_none() {
                other.conversation.set_mode(self.conversation.mode())?;
            }
            Ok(other)
        });
        if let Some(mut other) = self.check(opened) {
            other.keep_effort(self.effort);
            other.input = std::mem::take(&mut self.input);
            other.transcript.blocks = std::mem::take(&mut self.transcript.blocks);
            if other.launch.resume.is_none() {
                other.note("A new conversation. /resume goes back to an earlier one.");
            }
            other.recall();
            self.next = Some(Next::Switch(Box::new(other)));
        }
    }

    fn keep_effort(&mut self, effort: Option<Effort>) {
        self.effort = effort.filter(|_| self.conversation.set_effort(effort).is_ok());
    }

    /// Suspends any run, so that a later process can carry it on.
    pub async fn close(mut self) {
        if self.run.is_some() {
            self.conversation.suspend();
            // Its end means that its processes are gone.
            while self.run.is_some()
                && let Some(then) = self.tasks.next().await
            {
                self.queue = VecDeque::new();
                self.owes_turn = false;
                then(&mut self);
            }
        }
        self.conversation.close().await;
    }

    pub fn farewell(&self) -> Option<String> {
        let has_work = self.run.is_some() || self.conversation.was_interrupted();
        let verb = if has_work { "carry the work on" } else { "resume" };
        let id = self.tree.get(MAIN).map(|_| self.conversation.id());
        id.map(|id| format!("\nTo {verb}: deputize --resume {id}"))
    }

    /// The conversation's folder, with its settings as they are now.
    pub fn project(&self) -> Result<Project, Error> {
        Project::open(&self.options())
    }

    pub fn options(&self) -> Options {
        let mut options = self.launch.options.clone();
        options.folder = Some(self.conversation.folder().to_owned());
        options
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.transcript.push(Block::note(text));
    }

    /// Calls the user, who may be in another window.
    pub fn ring(&mut self) {
        self.signals.push('\x07');
    }

    /// Shows the error, if there is one.
    pub fn check<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        if let Err(error) = &result {
            self.pager = None;
            self.transcript.push(Block::error(error));
        }
        result.ok()
    }

    /// Does `work` without holding up the screen.
    pub fn spawn<T: 'static>(
        &mut self,
        work: impl AsyncFnOnce(Arc<Conversation>) -> T + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let conversation = self.conversation.clone();
        let task = async move {
            let result = work(conversation).await;
            Box::new(move |chat: &mut Self| then(chat, result)) as Then
        };
        self.tasks.push(task.boxed_local());
    }

    /// Like `spawn`, for work that may fail.
    pub fn attempt<T: 'static>(
        &mut self,
        work: impl AsyncFnOnce(Arc<Conversation>) -> Result<T, Error> + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.spawn(work, |chat, result| {
            if let Some(value) = chat.check(result) {
                then(chat, value);
            }
        });
    }

    /// Like `attempt`, for work that blocks.
    pub fn attempt_aside<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Conversation) -> Result<T, Error> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let aside = async |conversation: Arc<Conversation>| {
            let joined = tokio::task::spawn_blocking(move || work(&conversation)).await;
            joined.map_err(|error| Error::Failed(error.to_string()))?
        };
        self.attempt(aside, then);
    }

    pub fn ask(&mut self, dialog: Dialog, then: impl FnOnce(&mut Self, Answer) + 'static) {
        self.menu = Some(Menu { dialog, then: Box::new(then) });
    }

    /// Lets the user choose one of `items`, each shown as a label and a detail.
    pub fn choose<T: 'static>(
        &mut self,
        title: impl Into<Row>,
        items: Vec<(T, Row, Row)>,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let split = |(item, label, detail)| (item, (label, detail));
        let (mut items, entries): (Vec<T>, _) = items.into_iter().map(split).unzip();
        self.ask(Dialog::list(title, entries), move |chat, answer| {
            if let Answer::Chosen(places) = answer {
                then(chat, items.swap_remove(places[0]));
            }
        });
    }

    /// Takes up to `most` of the events that wait.
    pub fn catch_up(&mut self, most: usize) {
        for _ in 0..most {
            let Some(event) = self.events.try_next() else { break };
            self.take(&event);
        }
    }

    pub fn take(&mut self, event: &Event) {
        let Event { agent: id, kind, .. } = event;
        let now = Instant::now();
        self.tree.apply(event);
        match self.waits.apply(event) {
            Some(news @ WaitNews::Began(_)) => {
                self.transcript.push(Block::warning(console::wait_news(&news)))
            }
            Some(news) => self.note(console::wait_news(&news)),
            None => {}
        }
        self.transcript.apply(&self.tree, id, kind);
        match (kind, self.tree.get(id)) {
            (EventKind::Asked(question), Some(agent)) => {
                let task = (id != MAIN).then_some(&*agent.start.description);
                let request = Request::of(question.clone(), lineage(&self.tree, agent), task);
                if self.inbox.len() == 0 {
                    self.ring();
                }
                self.inbox.add(request, now);
            }
            (EventKind::Settled(settled), _) => self.inbox.withdraw(
                |subject| matches!(subject, Subject::Question(it) if it.id == *settled),
                now,
            ),
            (EventKind::Message(_) | EventKind::Finished(_), _) => {
                if let Some(pager) = &mut self.pager {
                    pager.is_stale |= matches!(&pager.topic, Topic::Agent(shown) if shown == id);
                    self.load_transcript();
                }
            }
            _ => {}
        }
    }

    /// Brings the transcript in the pager up to date.
    pub fn load_transcript(&mut self) {
        let Some(pager) = self.pager.as_mut().filter(|it| it.is_stale && !it.is_loading) else {
            return;
        };
        let Topic::Agent(id) = pager.topic.clone() else { return };
        pager.is_stale = false;
        pager.is_loading = true;
        let topic = pager.topic.clone();
        let read = async move |conversation: Arc<Conversation>| {
            let events = conversation.past_events(Some(&id)).await?;
            Ok(Transcript::recall(&id, &events).0.into_blocks())
        };
        self.attempt(read, move |chat, blocks| {
            if let Some(pager) = chat.pager.as_mut().filter(|pager| pager.topic == topic) {
                pager.show(blocks);
                pager.is_loading = false;
                chat.load_transcript();
            }
        });
    }
}
