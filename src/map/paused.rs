//! The items that a pause left half done, which the next run takes up where they stood.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::notes::Notes;
use super::{Item, MapArgs};
use crate::config::Places;
use crate::runtime::{Conversation, Resume};
use crate::session::AgentHandle;
use crate::types::error::Error;

impl MapArgs {
    /// Opens the conversation for [`Conversation::map`]: that of a run that was paused in this
    /// folder, so that its agents can go on, or else a new one.
    pub fn open_conversation(&self) -> Result<Conversation, Error> {
        let builder = Conversation::builder(self.options.clone());
        let notes = self.out.canonicalize().ok().and_then(|out| Notes::read(&out).ok());
        // If it has been deleted, its items start again.
        if let Some(Notes { conversation: Some(id), paused, .. }) = notes
            && !paused.is_empty()
            && let Ok(stored) = builder.clone().resume(Resume::Id(id)).open()
            && stored.folder() == Places::find(&self.options)?.cwd
        {
            return Ok(stored);
        }
        builder.open()
    }
}

/// Their agents, by item. An item may be listed twice.
#[derive(Default)]
pub struct PausedItems(HashMap<String, Vec<Arc<AgentHandle>>>);

impl PausedItems {
    /// Those in `notes` that can go on in this conversation. The others leave the notes.
    pub fn find(
        conversation: &Conversation,
        notes: &mut Notes,
        left: &[Item],
        is_isolated: bool,
    ) -> Self {
        let mut found = Self::default();
        let mut noted = std::mem::take(&mut notes.paused);
        if notes.conversation.as_deref() != Some(conversation.id()) {
            return found;
        }
        let left: HashSet<&str> = left.iter().map(|item| &*item.text).collect();
        noted.retain(|id, item| match conversation.session.agents.get(id) {
            Some(agent)
                if agent.is_interrupted()
                    && agent.start().worktree == is_isolated
                    && left.contains(&**item) =>
            {
                found.0.entry(item.clone()).or_default().push(agent);
                true
            }
            _ => false,
        });
        notes.paused = noted;
        found
    }

    /// The names under which they, and all below them, own worktrees.
    pub fn owners(&self) -> HashSet<String> {
        let agents = self.0.values().flatten().flat_map(|agent| agent.family());
        agents.map(|agent| agent.full_id()).collect()
    }

    pub fn take(&mut self, item: &Item) -> Option<Arc<AgentHandle>> {
        self.0.get_mut(&item.text)?.pop()
    }
}
