//! Stored conversations: listing, reading and deleting them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::Project;
use crate::store::{self, ConversationInfo, Database, Selection};
use crate::tree::Tree;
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
    pub(super) database: Database,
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
    /// The receipts, in the order in which their agents first started.
    pub agents: Vec<Receipt>,
}

impl StoredRun {
    /// The runs that the agents of `tree` worked in.
    pub fn all_of(tree: &Tree) -> Vec<Self> {
        let mut runs = BTreeMap::new();
        for run in tree.prompts() {
            let prompt = run.prompt.clone();
            runs.insert(run.number, Self { number: run.number, prompt, ..Self::default() });
        }
        for (number, receipt) in tree.agents().iter().flat_map(|agent| agent.receipts()) {
            let unprompted = || Self { number, compaction: true, ..Self::default() };
            runs.entry(number).or_insert_with(unprompted).agents.push(receipt.clone());
        }
        runs.into_values().collect()
    }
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
        Ok(StoredRun::all_of(&self.tree(id)?))
    }

    /// The same, but quicker: of an agent that has not ended, it tells only who it is and what it
    /// has spent.
    pub fn outline(&self, conversation: &ConversationInfo) -> Result<Vec<StoredRun>, Error> {
        Ok(StoredRun::all_of(&self.outline_tree(conversation)?))
    }

    /// A conversation's agents.
    pub fn tree(&self, id: &str) -> Result<Tree, Error> {
        self.fold(&self.find(id)?.id, &Selection::All)
    }

    /// The same, as quick and as brief as [`outline`](Self::outline).
    pub fn outline_tree(&self, conversation: &ConversationInfo) -> Result<Tree, Error> {
        self.fold(&conversation.id, &OUTLINE)
    }

    /// All that one agent of a conversation was told and said, compacted parts included.
    pub fn transcript(&self, id: &str, agent: &str) -> Result<Vec<TranscriptEntry>, Error> {
        let id = self.find(id)?.id;
        let mut events = Vec::new();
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

    fn fold(&self, id: &str, selection: &Selection) -> Result<Tree, Error> {
        let mut tree = Tree::default();
        self.database.scan(id, selection, |event| tree.apply(&event))?;
        tree.end_replay();
        Ok(tree)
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
