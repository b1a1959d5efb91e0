//! The one stream of events that feeds every front end, the receipts and the store.

// The JSON form of the durable kinds is the store's format: add to it, never change it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::types::best_of::{BestOf, Choice, Part};
use crate::types::message::{Message, Prompt, ToolCall, Usage};
use crate::types::receipt::{
    Check, CommandRun, Denial, ModelSource, Receipt, Status, Trigger, WorktreeRef,
};
use crate::types::workflow::{Answered, Launch, Overrides};

/// The id of a conversation's main agent.
pub const MAIN: &str = "main";

/// Something that happened to one agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The agent's id.
    pub agent: String,
    /// What happened.
    pub kind: EventKind,
}

/// What can happen to an agent. Other kinds than these are the runtime's bookkeeping.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The user gave a prompt.
    RunStarted(Arc<RunStart>),
    /// The interrupted run goes on, with these options from now on.
    #[doc(hidden)]
    RunResumed(Arc<RunStart>),
    /// The agent starts, or goes on after it had finished or was interrupted.
    Started(Arc<Start>),
    /// Its system prompt and tool list are fixed, and stored under this hash.
    #[doc(hidden)]
    Prepared(String),
    /// A brief, message or report waits for its next turn.
    Mail(Arc<Mail>),
    /// This many of the oldest waiting mails entered its history.
    #[doc(hidden)]
    Delivered(usize),
    /// Its history grew.
    Message(Arc<Message>),
    /// Its history was replaced by these messages.
    Restarted(Restart, Vec<Arc<Message>>),
    /// The output of the calls with these ids left its history, to make room.
    #[doc(hidden)]
    OutputDropped(Vec<String>),
    /// A request took these tokens and dollars, if the price is known.
    Spent(Usage, Option<f64>),
    /// Some of what it has spent is an estimate.
    #[doc(hidden)]
    Estimated,
    /// A call passed the gate and runs.
    CallStarted(CallStart),
    /// It read the file at this path, whose content had this hash.
    #[doc(hidden)]
    FileRead(String, String),
    /// A file tool changed a file.
    Edited(Arc<Edit>),
    /// Its shell moved to this folder.
    Moved(String),
    /// A shell command ended.
    Command(CommandRun),
    /// A command with this id went to the background.
    JobStarted(String),
    /// That background command has reported.
    #[doc(hidden)]
    JobEnded(String),
    /// A call was refused.
    Denied(Denial),
    /// Something that the user should know.
    Warning(String),
    /// Its check ran.
    Checked(Check),
    /// Its to-do list changed.
    Todos(Vec<Todo>),
    /// It has a worktree.
    WorktreeOpened(WorktreeRef),
    /// Its worktree is committed, with these files changed and these commands to review and
    /// merge them. With no change, it is removed.
    #[doc(hidden)]
    WorktreeClosed(Vec<String>, Option<[String; 2]>),
    /// It ended.
    Finished(Arc<Receipt>),
    /// The conversation went back to before the run of this number.
    Rewound(u32),
    /// What it is doing now. Not stored.
    #[serde(skip)]
    Activity(Activity),
    /// More of the answer that it is writing. Not stored.
    #[serde(skip)]
    Text(String),
    /// It waits for the user. Not stored.
    #[serde(skip)]
    Asked(Arc<Question>),
    /// The question with this id was answered or withdrawn. Not stored.
    #[serde(skip)]
    Settled(u64),
    /// Its worktree does not keep this part of its work.
    #[doc(hidden)]
    NotKept(String),
    /// It moved to this model, the fallback, since its own had trouble.
    FellBack(String),
    /// It was told to stop.
    #[doc(hidden)]
    Stopped,
    /// It was ended by a stop or a limit above it.
    #[doc(hidden)]
    CutOff,
    /// It moved to this model, which a skill that it follows names.
    #[doc(hidden)]
    SkillModel(String),
    /// It is a workflow, and has come to the phase of this title.
    Phase(String),
    /// It is a workflow, and its script has logged this.
    Logged(String),
    /// A call of its script has had its result.
    #[doc(hidden)]
    Answered(Arc<Answered>),
    /// It waits for this, which is a provider or the user, until its next event.
    #[doc(hidden)]
    Held(String),
    /// Its attempts at the prompt have been compared.
    #[doc(hidden)]
    Chose(Arc<Choice>),
    /// It was stopped while it wrote this. The text is for people, and no part of its history.
    BrokeOff(String),
    /// A file changed while one of its commands ran.
    #[doc(hidden)]
    Observed(Arc<Observed>),
    /// The user changed the mode to this.
    #[doc(hidden)]
    ModeSet(String),
    /// At a rewind to before this run, the user kept this file as it was.
    #[doc(hidden)]
    KeptByUser(u32, String),
}

impl EventKind {
    pub(crate) fn is_durable(&self) -> bool {
        !matches!(self, Self::Activity(_) | Self::Text(_) | Self::Asked(_) | Self::Settled(_))
    }
}

/// The beginning of the work that one prompt causes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunStart {
    /// Counts from 1 in a conversation.
    pub number: u32,
    /// What the user typed.
    pub prompt: String,
    /// The addresses of what an editor sent with that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// If it takes up the task of earlier runs, the number of the first of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) takes_up: Option<u32>,
    /// How many mentioned agents started at once, with no brief from the main agent.
    pub(crate) direct: usize,
    /// What came with the prompt, if that mentions an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) attached: Option<Prompt>,
    /// The workflow that runs in the main agent's stead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workflow: Option<Arc<Launch>>,
    /// The attempts that are made in the main agent's stead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) best_of: Option<BestOf>,
    /// The options that it ran with, for carrying it on.
    pub(crate) options: serde_json::Value,
}

impl RunStart {
    /// The number of the run in which the user gave its prompt.
    pub(crate) fn first(&self) -> u32 {
        self.takes_up.unwrap_or(self.number)
    }
}

/// Who an agent is, and why it runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Start {
    /// The id of the agent that it reports to.
    pub parent: Option<String>,
    /// The name of its definition.
    pub name: String,
    /// Its task, in a few words.
    pub description: String,
    /// Whether a model or the user chose it.
    pub trigger: Trigger,
    /// Why it was chosen.
    pub reason: String,
    /// Its model, as `provider/id`.
    pub model: String,
    /// What chose that model.
    pub model_source: ModelSource,
    /// Its model's context window, in tokens.
    pub context_window: u64,
    /// Its model costs more per token than its parent's.
    pub costs_more: bool,
    /// The colour that its definition asks for.
    pub color: Option<String>,
    /// The id of the Agent call that started it.
    pub call_id: Option<String>,
    /// Its report goes to its parent as a message, and not as that call's result.
    pub background: bool,
    /// It goes on from where a crash or Ctrl-C left it.
    pub resumed: bool,
    /// The number of the run that it works in.
    pub run: u32,
    /// It works in a worktree of its own.
    pub worktree: bool,
    /// The check that the Agent call asked for.
    pub(crate) check: Option<String>,
    /// The model that it asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asked_model: Option<String>,
    /// The skill that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) skill: Option<String>,
    /// It decides a hook, which asks again if it is cut off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_hook: bool,
    /// The agent in whose finished worktree it starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    /// It had ended so, and runs only because the user wrote to an agent below it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) relays: Option<Status>,
    /// What it is in a best of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<Part>,
    /// It had completed, and goes on only to repair a change that does not merge. These checks are
    /// then all that it must meet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repair: Option<Vec<Recheck>>,
    /// The phase of its parent, a workflow, that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// What that workflow asks of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) overrides: Option<Arc<Overrides>>,
    /// The script that it runs in place of a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workflow: Option<Arc<Launch>>,
}

impl Start {
    /// Whether it is a workflow: it runs a script, and asks no model.
    pub fn is_workflow(&self) -> bool {
        self.workflow.is_some()
    }

    pub(crate) fn is_attempt(&self) -> bool {
        matches!(self.part, Some(Part::Attempt { .. }))
    }

    pub(crate) fn is_trusted_workflow(&self) -> bool {
        self.workflow.as_ref().is_some_and(|launch| launch.trusted)
    }
}

/// A check that has been let through before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recheck {
    pub command: String,
    pub network: bool,
}

/// Text on its way into an agent's history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mail {
    /// The text and any pictures.
    pub prompt: Prompt,
    /// The runtime's facts under a report. The report may be cut to fit; these never are.
    pub footer: Option<String>,
}

/// Why a history was replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Restart {
    /// It was summarised to make room.
    Compacted,
    /// It is a copy of the parent's.
    Cloned,
    /// The user went back to an earlier prompt.
    Rewound,
}

/// A call that has begun.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallStart {
    /// The call's id.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// Its main argument, on one line.
    pub summary: String,
    /// It could change the user's files in ways that the runtime does not see.
    pub(crate) writes_unseen: bool,
}

/// A change to one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edit {
    /// The id of the call that made it.
    pub call_id: String,
    /// The file's absolute path.
    pub path: String,
    /// Its path from the project root, if it is inside.
    pub shown: String,
    /// The change as a unified diff.
    pub diff: String,
    /// Hashes of the stored contents; `None` where there is no file.
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
    /// The file's permissions before, for when it has to be made anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<u32>,
}

/// A change that a command has made, or else someone else while that ran.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observed {
    pub(crate) command: String,
    pub(crate) edit: Arc<Edit>,
    /// If not, the edit has neither content.
    pub(crate) is_kept: bool,
}

/// One entry of a to-do list.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// What an agent is busy with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activity {
    /// It waits for one of the `max_parallel` slots.
    Queued,
    /// It waits for its model. Text streamed before this is void unless a message followed it.
    Thinking,
    /// It waits for background work to report.
    Waiting,
    /// Its history is being summarised.
    Compacting,
    /// Its check runs.
    Checking,
    /// Its request failed and will be sent again.
    Retrying {
        /// What went wrong.
        error: String,
        /// The pause before the next try.
        delay: Duration,
    },
    /// Its model is being made ready.
    Preparing {
        /// The step, such as a download.
        what: String,
        /// Bytes done.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// Its provider is down or has reached a limit, and it waits for that to end.
    #[non_exhaustive]
    AwaitingProvider {
        /// The provider's name.
        provider: String,
        /// What the provider said.
        reason: String,
        /// When the limit resets, if the provider has said.
        until: Option<SystemTime>,
    },
    /// The user interrupted it. It waits for a message while its background agents go on.
    Interrupted,
    /// A hook runs, which says this of itself.
    Hook(String),
}

/// Something that only the user can settle. Answer it with `Conversation::answer`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// Pairs it with its answer.
    pub id: u64,
    /// What is asked.
    pub ask: Ask,
}

/// The kinds of question.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Ask {
    /// May this call run?
    #[non_exhaustive]
    Approval {
        /// The call, as it would run.
        call: ToolCall,
        /// Why it needs approval.
        reason: String,
        /// The change that it would make, as a unified diff.
        diff: Option<String>,
        /// The rules that [`Decision::Always`] would save. With none, it allows once.
        rules: Vec<String>,
    },
    /// The main agent asks the user. Answer with [`Decision::Reply`].
    #[non_exhaustive]
    Choice {
        /// The question.
        question: String,
        /// Suggested answers, each with what it means.
        options: Vec<(String, String)>,
        /// Several may be chosen.
        multiple: bool,
    },
}

/// The user's answer to a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Allow this call.
    Once,
    /// Allow it, and save rules that allow its like.
    Always,
    /// Refuse, perhaps with a reason for the agent.
    Refuse(Option<String>),
    /// The answer to an [`Ask::Choice`].
    Reply(String),
}
