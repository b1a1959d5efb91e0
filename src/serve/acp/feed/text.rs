//! Messages: streamed answers, what an agent was told, and notices from the runtime.

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, ResourceLink, SessionUpdate,
};
use deputize::event::MAIN;
use serde::Serialize;
use serde_json::json;

use super::Feed;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warning,
    Error,
}

fn chunk(message: String, text: &str) -> ContentChunk {
    ContentChunk::new(text.into()).message_id(MessageId::new(message))
}

impl Feed {
    /// A whole answer, in the main agent's place.
    pub fn say(&mut self, text: &str) {
        self.conclude(MAIN, text);
    }

    pub fn warn(&mut self, text: &str) {
        self.notice(MAIN, Level::Warning, text);
    }

    /// `sources` are the addresses of what came with the text.
    pub(super) fn told(&mut self, agent: &str, text: &str, sources: &[String]) {
        if !self.follows(agent) {
            return;
        }
        let message = MessageId::new(self.next_id("message"));
        let link = |uri: &String| {
            let name = uri.rsplit('/').next().unwrap_or(uri);
            ContentBlock::ResourceLink(ResourceLink::new(name, uri))
        };
        for content in [text.into()].into_iter().chain(sources.iter().map(link)) {
            let chunk = ContentChunk::new(content).message_id(message.clone());
            self.send(agent, SessionUpdate::UserMessageChunk(chunk));
        }
    }

    pub(super) fn stream(&mut self, agent: &str, text: &str) {
        if self.follows(agent) && !text.is_empty() {
            let message = self.agent(agent).draft.take().unwrap_or_else(|| self.next_id("message"));
            self.agent(agent).draft = Some(message.clone());
            self.send(agent, SessionUpdate::AgentMessageChunk(chunk(message, text)));
        }
    }

    /// Ends an answer, and sends it unless it was streamed.
    pub(super) fn conclude(&mut self, agent: &str, text: &str) {
        if self.agent(agent).draft.is_none() {
            self.stream(agent, text);
        }
        self.agent(agent).draft = None;
    }

    /// The protocol cannot take text back, so a plain editor's user is told to disregard it.
    pub(super) fn discard_draft(&mut self, agent: &str) {
        if let Some(message) = self.agent(agent).draft.take() {
            let chunk = chunk(message, "\n\n*This answer broke off, and does not count.*\n\n");
            let details = json!({"agentId": agent, "discard": true});
            self.outlet.send(SessionUpdate::AgentMessageChunk(chunk), details);
        }
    }

    pub(super) fn notice(&mut self, agent: &str, level: Level, text: &str) {
        if self.follows(agent) {
            let quoted = format!("\n\n> {}\n\n", text.replace('\n', "\n> "));
            let chunk = chunk(self.next_id("message"), &quoted);
            let details = json!({"agentId": agent, "notice": {"level": level, "text": text}});
            self.outlet.send(SessionUpdate::AgentMessageChunk(chunk), details);
        }
    }
}
