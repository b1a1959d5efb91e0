//! Stored conversations: listing, reading and deleting them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Serialize;

use super::Project;
use crate::store::{self, ConversationInfo, Database, Selection};
use crate::types::error::Error;
use crate::types::event::{EventKind, MAIN, Restart};
use crate::types::message::{Message, ToolCall};
use crate::types::receipt::{Receipt, WorktreeRef};

/// Enough to tell how each agent ended and what it spent, without reading its history.
const OUTLINE: Selection = Selection::Outline(&["run_started", "started", "spent", "finished"]);

/// The user's stored conversations, of every folder. Made by [`Project::archive`].
///
/// Wherever it takes a conversation's id, any start of it that is unique will do.
pub struct Archive {
    database: Database,
    data: PathBuf,
}

/// The work that one prompt of a stored conversation caused.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StoredRun {
    /// Counts from 1.
    pub number: u32,
    /// What the user typed.
    pub prompt: String,
    /// No prompt caused it: it only summarised the history.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compaction: bool,
    /// The receipts, in the order in which their agents started.
    pub agents: Vec<Receipt>,
}

/// One step of an agent's transcript.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum TranscriptEntry {
    /// Its system prompt.
    System { text: String },
    /// A prompt, a brief, a report or a note from the runtime.
    User { text: String },
    /// One turn of its model.
    Assistant { text: String, calls: Vec<ToolCall> },
    /// The result of a call.
    Tool { call_id: String, text: String, is_error: bool },
    /// From here on its model saw a new history, which follows.
    Restart { reason: Restart },
}

impl Project {
    /// Opens the store.
    pub fn archive(&self) -> Result<Archive, Error> {
        Ok(Archive { database: Database::open(&self.places.data)?, data: self.places.data.clone() })
    }

    /// The conversations that can be resumed in the working folder, the latest first.
    pub fn conversations(&self) -> Result<Vec<ConversationInfo>, Error> {
        self.archive()?.database.resumable(&self.places.cwd, MAIN)
    }
}

impl Archive {
    /// Every conversation, the latest first.
    pub fn conversations(&self) -> Result<Vec<ConversationInfo>, Error> {
        self.database.conversations()
    }

    /// The conversation with this id.
    pub fn find(&self, id: &str) -> Result<ConversationInfo, Error> {
        self.database.conversation(id)
    }

    /// A conversation's runs, each with its agents' receipts.
    pub fn runs(&self, id: &str) -> Result<Vec<StoredRun>, Error> {
        self.fold(&self.find(id)?.id, &Selection::All)
    }

    /// The same, but quicker: of an agent that has not ended, it tells only who it is and what it
    /// has spent.
    pub fn outline(&self, conversation: &ConversationInfo) -> Result<Vec<StoredRun>, Error> {
        self.fold(&conversation.id, &OUTLINE)
    }

    /// All that one agent of a conversation was told and said, compacted parts included.
    pub fn transcript(&self, id: &str, agent: &str) -> Result<Vec<TranscriptEntry>, Error> {
        let (id, mut events) = (self.find(id)?.id, Vec::new());
        self.database.scan(&id, &Selection::Agent(agent.into()), |it| events.push(it.kind))?;
        if events.is_empty() {
            return Err(Error::usage(format!(
                "that conversation has no agent with the id `{agent}`; `deputize runs show {id}` \
                 shows their ids"
            )));
        }
        let mut entries = Vec::new();
        for event in events {
            match event {
                EventKind::Prepared(hash) => {
                    let setup = self.database.blob(&id, &hash)?.unwrap_or_default();
                    let setup = serde_json::from_slice::<serde_json::Value>(&setup);
                    let text = setup.ok().and_then(|it| Some(it["system"].as_str()?.to_owned()));
                    entries.extend(text.map(|text| TranscriptEntry::System { text }));
                }
                EventKind::Message(message) => entries.push(entry(&message)),
                EventKind::Restarted(reason, messages) => {
                    entries.push(TranscriptEntry::Restart { reason });
                    entries.extend(messages.iter().map(|message| entry(message)));
                }
                _ => {}
            }
        }
        Ok(entries)
    }

    /// Deletes a conversation and frees its space. One that is in use is an [`Error::Usage`].
    ///
    /// Its agents' worktrees are never deleted. Returns those that are still there.
    pub fn delete(&self, id: &str) -> Result<Vec<WorktreeRef>, Error> {
        let id = self.find(id)?.id;
        let _claim = store::claim(&self.data, &id)?;
        let mut kept = BTreeMap::new();
        self.database.scan(&id, &Selection::Outline(&["worktree_opened"]), |event| {
            if let EventKind::WorktreeOpened(worktree) = event.kind {
                kept.insert(PathBuf::from(&worktree.path), worktree);
            }
        })?;
        // Scratch space goes first: on a full disk, the store needs room in order to shrink.
        let _ = crate::util::disk::remove_folder(&store::scratch_of(&self.data, &id));
        self.database.delete(&id)?;
        let folder = store::folder_of(&self.data, &id);
        std::fs::remove_dir_all(&folder).map_err(|error| {
            Error::failed(format!("cannot remove {}: {error}", folder.display()))
        })?;
        Ok(kept.into_iter().filter(|(path, _)| path.exists()).map(|(_, it)| it).collect())
    }

    /// The runs that the selected events of the conversation `id` add up to.
    fn fold(&self, id: &str, selection: &Selection) -> Result<Vec<StoredRun>, Error> {
        let mut runs = BTreeMap::<u32, StoredRun>::new();
        // Each agent's latest run, and its place among that run's receipts.
        let mut places = HashMap::<String, (u32, usize)>::new();
        self.database.scan(id, selection, |event| {
            let new_run = |&number: &u32| StoredRun { number, ..StoredRun::default() };
            match &event.kind {
                EventKind::RunStarted(run) => {
                    runs.entry(run.number).or_insert_with_key(new_run).prompt = run.prompt.clone();
                }
                EventKind::Started(start)
                    if places.get(&event.agent).is_none_or(|it| it.0 != start.run) =>
                {
                    let unprompted =
                        |number: &u32| StoredRun { compaction: true, ..new_run(number) };
                    let agents = &mut runs.entry(start.run).or_insert_with_key(unprompted).agents;
                    places.insert(event.agent.clone(), (start.run, agents.len()));
                    agents.push(Receipt::new(&event.agent));
                }
                _ => {}
            }
            if let Some((number, place)) = places.get(&event.agent)
                && let Some(run) = runs.get_mut(number)
            {
                run.agents[*place].apply(&event.kind);
            }
        })?;
        Ok(runs.into_values().collect())
    }
}

fn entry(message: &Message) -> TranscriptEntry {
    match message.clone() {
        Message::User(prompt) => TranscriptEntry::User { text: prompt.text },
        Message::Assistant(it) => TranscriptEntry::Assistant { text: it.text, calls: it.calls },
        Message::Result(it) => {
            TranscriptEntry::Tool { call_id: it.call_id, text: it.text, is_error: it.is_error }
        }
    }
}
