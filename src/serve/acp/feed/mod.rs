//! Turns a conversation's events, live or stored, into session updates.
//!
//! A plain editor gets the main agent's steps, a tool call for each subagent, and of a subagent's
//! own calls those that edit or need approval. One that asked for the tree gets everything.

mod replay;
mod text;
mod tools;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    Cost, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionId, SessionInfoUpdate,
    SessionNotification, SessionUpdate, ToolCallId, UsageUpdate,
};
use deputize::console;
use deputize::event::{Activity, Event, EventKind, MAIN, Restart, Start, Todo, TodoStatus};
use deputize::message::Message;
use deputize::receipt::{Receipt, Status};
use deputize::tree::{Doing, Tree, Wait, WaitNews, Waits};
use serde_json::{Value, json};

use super::subagent::{self, Card};
use super::{Editor, meta};
use text::Level;

/// Where one session's updates go.
#[derive(Clone)]
pub struct Outlet {
    pub editor: Editor,
    pub session: SessionId,
}

impl Outlet {
    pub fn send(&self, update: SessionUpdate, details: Value) {
        let notification = SessionNotification::new(self.session.clone(), update);
        // This fails only if the editor has gone, which ends the program.
        let _ = self.editor.send_notification(notification.meta(meta(details)));
    }
}

pub struct Feed {
    pub outlet: Outlet,
    folder: PathBuf,
    wants_tree: bool,
    replaying: bool,
    pub tree: Tree,
    waits: Waits,
    standing: Standing,
    agents: HashMap<String, Shown>,
    /// Warnings about settings come again with each run, and are shown once.
    warned: HashSet<String>,
    /// The long step that was last announced, and its tenth.
    preparing: (String, u64),
    /// Counts the ids of messages and calls, since a model's own may repeat.
    serial: u64,
}

/// What the editor was last told holds the run up.
#[derive(Default, PartialEq)]
struct Standing {
    waits: Vec<Wait>,
    awaits_message: bool,
}

/// What the editor has been shown of an agent.
#[derive(Default)]
struct Shown {
    folder: PathBuf,
    card: Option<Card>,
    /// The id of the message that is being streamed.
    draft: Option<String>,
    /// Its calls that have no result yet.
    calls: Vec<tools::Call>,
}

impl Feed {
    pub fn new(editor: Editor, session: SessionId, folder: &Path, wants_tree: bool) -> Self {
        Self {
            outlet: Outlet { editor, session },
            folder: folder.to_owned(),
            wants_tree,
            replaying: false,
            tree: Tree::default(),
            waits: Waits::default(),
            standing: Standing::default(),
            agents: HashMap::new(),
            warned: HashSet::new(),
            preparing: Default::default(),
            serial: 0,
        }
    }

    pub fn name_of(&self, agent: &str) -> String {
        self.tree.get(agent).map_or(agent, |agent| &agent.start.name).to_owned()
    }

    pub fn show(&mut self, event: &Event) {
        let Event { agent: id, kind, .. } = event;
        let is_main = id == MAIN;
        self.tree.apply(event);
        if let Some(news) = self.waits.apply(event) {
            let level =
                if matches!(news, WaitNews::Began(_)) { Level::Warning } else { Level::Info };
            self.notice(MAIN, level, &console::wait_news(&news));
        }
        self.send_standing();
        match kind {
            EventKind::RunStarted(run) if self.replaying => {
                self.told(id, &run.prompt, &run.sources)
            }
            EventKind::BrokeOff(text) if self.replaying => self.conclude(id, text),
            EventKind::Started(start) => self.started(id, start),
            EventKind::Mail(mail) if !is_main && mail.footer.is_none() => {
                self.told(id, &mail.prompt.text, &[]);
            }
            EventKind::Text(text) => self.stream(id, text),
            EventKind::Activity(activity) => self.busy(id, activity),
            EventKind::Message(message) => match &**message {
                Message::Assistant(answer) => {
                    self.conclude(id, &answer.text);
                    answer.calls.iter().for_each(|call| self.requested(id, call));
                }
                Message::Result(result) => self.returned(id, result),
                _ => {}
            },
            EventKind::CallStarted(call) => self.running(id, &call.call_id),
            EventKind::Edited(edit) => self.edited(id, edit),
            EventKind::Moved(folder) => self.agent(id).folder = folder.into(),
            EventKind::WorktreeOpened(worktree) => {
                self.agent(id).folder = PathBuf::from(&worktree.path);
            }
            EventKind::Spent(..) if !self.replaying => self.send_usage(),
            EventKind::Todos(todos) if self.follows(id) => self.send(id, plan(todos)),
            EventKind::Warning(text) if !is_main || self.warned.insert(text.clone()) => {
                self.notice(id, Level::Warning, text);
            }
            EventKind::Logged(text) => self.notice(id, Level::Info, text),
            EventKind::Restarted(Restart::Compacted, _) => {
                self.notice(id, Level::Info, "The history was replaced by a summary.");
            }
            EventKind::Finished(receipt) => self.finished(id, receipt),
            _ => {}
        }
        let changed = self.agent(id).card.as_mut().is_some_and(|card| card.apply(kind));
        if changed && (!self.replaying || matches!(kind, EventKind::Finished(_))) {
            self.draw_card(id, false);
        }
        // A workflow's card counts its agents.
        if let Some(agent) = self.tree.get(id).filter(|agent| agent.is_called_by_script)
            && matches!(kind, EventKind::Started(_) | EventKind::Finished(_))
            && !self.replaying
        {
            agent.start.parent.iter().for_each(|workflow| self.draw_card(workflow, false));
        }
    }

    fn agent(&mut self, id: &str) -> &mut Shown {
        let new = || Shown { folder: self.folder.clone(), ..Shown::default() };
        self.agents.entry(id.to_owned()).or_insert_with(new)
    }

    /// Whether the editor is sent this agent's every step.
    fn follows(&self, agent: &str) -> bool {
        self.wants_tree || agent == MAIN
    }

    fn next_id(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-{}", self.serial)
    }

    fn send(&self, agent: &str, update: SessionUpdate) {
        self.outlet.send(update, json!({"agentId": agent}));
    }

    /// Tells an editor that draws the tree what holds the run up, whenever that changes.
    fn send_standing(&mut self) {
        let doing = self.tree.main().map(|main| main.doing());
        let standing = Standing {
            waits: self.waits.iter().map(|(wait, _)| wait.clone()).collect(),
            awaits_message: matches!(doing, Some(Doing::Busy(Activity::Interrupted))),
        };
        if !self.wants_tree || standing == self.standing {
            return;
        }
        let described = |wait: &Wait| json!({"provider": wait.provider, "reason": wait.reason, "until": wait.until.map(console::timestamp)});
        let waits: Value = standing.waits.iter().map(described).collect();
        let details =
            json!({"standing": {"waits": waits, "awaitsMessage": standing.awaits_message}});
        self.outlet.send(SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new()), details);
        self.standing = standing;
    }

    /// Context is the main agent's, and cost the whole tree's.
    fn send_usage(&self) {
        let Some(main) = self.tree.main() else { return };
        let cost = self.tree.spent().cost_usd.map(|dollars| Cost::new(dollars, "USD"));
        let usage = UsageUpdate::new(main.context.total(), main.start.context_window).cost(cost);
        self.send(MAIN, SessionUpdate::UsageUpdate(usage));
    }

    fn started(&mut self, id: &str, start: &Start) {
        let Some(parent) = &start.parent else { return };
        let earlier = self.agent(id).card.take();
        if earlier.is_none() {
            self.agent(id).folder = self.agent(parent).folder.clone();
        }
        let shown = match earlier {
            Some(card) if start.resumed => Some(card.id),
            Some(_) => None,
            None => start.call_id.as_ref().and_then(|call| self.hand_over(parent, call)),
        };
        let is_new = shown.is_none();
        let card_id = shown.unwrap_or_else(|| ToolCallId::new(self.next_id("call")));
        self.agent(id).card = Some(Card::new(card_id));
        self.draw_card(id, is_new);
    }

    /// A card stands among its parent's steps.
    fn draw_card(&self, id: &str, is_new: bool) {
        let Some(agent) = self.tree.get(id) else { return };
        let Some(Shown { card: Some(card), .. }) = self.agents.get(id) else { return };
        let update = tools::update(card.id.clone(), card.fields(agent), is_new);
        let details = json!({"agentId": agent.start.parent, "subagent": subagent::details(agent)});
        self.outlet.send(update, details);
    }

    fn busy(&mut self, id: &str, activity: &Activity) {
        if matches!(
            activity,
            Activity::Thinking | Activity::Retrying { .. } | Activity::AwaitingProvider { .. }
        ) {
            self.discard_draft(id);
        }
        if *activity == Activity::Interrupted {
            self.agent(id).draft = None;
            if self.tree.has_background_work() {
                self.notice(id, Level::Info, "Interrupted. Background subagents keep running.");
            }
        }
        let is_news = match activity {
            Activity::Retrying { .. } => true,
            Activity::Preparing { what, done, total } if id == MAIN => {
                let step = (what.clone(), done * 10 / total.max(&1));
                std::mem::replace(&mut self.preparing, step.clone()) != step
            }
            _ => false,
        };
        if is_news {
            self.notice(id, Level::Info, &console::activity(activity));
        }
    }

    fn finished(&mut self, id: &str, receipt: &Receipt) {
        self.agent(id).draft = None;
        self.abandon_calls(id);
        if id != MAIN {
            return;
        }
        if let Some(choice) = receipt.best_of.as_ref().filter(|_| self.wants_tree) {
            let update = SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new());
            self.outlet.send(update, json!({"bestOf": choice}));
        } else if receipt.turns == 0 && !self.wants_tree {
            // A lone subagent's report is the answer. The tree shows it under that agent's name.
            let workflow = self.tree.latest_subagents().next().filter(|it| it.start.is_workflow());
            self.conclude(id, &workflow.map_or_else(|| receipt.report.clone(), subagent::report));
        }
        match (receipt.status, &receipt.error) {
            // A live failure is the prompt's error.
            (Status::Failed, _) if !self.replaying => {}
            (Status::Cancelled, _) if self.replaying && self.wants_tree => {
                self.notice(id, Level::Info, "Stopped.")
            }
            (Status::CheckFailed, _) if receipt.best_of.is_some() && self.wants_tree => {}
            (Status::Completed | Status::Cancelled, _) | (_, None) => {}
            (status, Some(error)) => self.notice(id, Level::Error, &format!("{status}: {error}")),
        }
    }
}

fn plan(todos: &[Todo]) -> SessionUpdate {
    let entry = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::InProgress => PlanEntryStatus::InProgress,
            TodoStatus::Completed => PlanEntryStatus::Completed,
            _ => PlanEntryStatus::Pending,
        };
        PlanEntry::new(&todo.content, PlanEntryPriority::Medium, status)
    };
    SessionUpdate::Plan(Plan::new(todos.iter().map(entry).collect()))
}
