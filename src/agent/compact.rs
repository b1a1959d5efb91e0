//! Making room in a full context: the history becomes a summary that keeps the task.

use std::sync::Arc;

use serde_json::json;

use super::{Agent, Halt};
use crate::config::HookEvent;
use crate::event::{Activity, EventKind, Restart};
use crate::message::Message;
use crate::model::Request;
use crate::text::{clip, fair_share};
use crate::tool::{Unanswered, hooks};

const PROMPT: &str = include_str!("../../agents/prompts/compact.md");

impl Agent {
    /// Tokens that the history can still grow by, leaving room for an answer and a margin.
    pub(super) fn room(&self) -> u64 {
        let facts = &self.cx.model.facts;
        let usable =
            facts.context_window() - facts.max_output_tokens() - facts.context_window() / 20;
        usable.saturating_sub(self.history.tokens(self.setup.size))
    }

    /// Replaces the history with a summary. `asked` holds the user's wishes if the user asked for
    /// it. False if there is nothing to summarise, or a hook objects.
    pub async fn compact(&mut self, asked: Option<&str>) -> Result<bool, Halt> {
        let messages = self.history.messages.clone();
        let Some(last_answer) =
            messages.iter().rposition(|message| matches!(**message, Message::Assistant(_)))
        else {
            return Ok(false);
        };
        let trigger = if asked.is_some() { "manual" } else { "auto" };
        let details = json!({"trigger": trigger, "custom_instructions": asked.unwrap_or_default()});
        if let Some(why) =
            hooks::at(&self.cx, HookEvent::PreCompact, Some(trigger), details).await.block
        {
            self.cx.recorder.warn(format!("a hook prevented compaction: {why}"));
            return Ok(false);
        }

        let window = self.cx.model.facts.context_window().min(1 << 20) as usize;
        let summary = self.summarise(&messages, asked.unwrap_or_default(), window * 2).await?;
        let mut sections = vec![
            "Your history was compacted to make room. Go on from here.".to_owned(),
            format!("# Your task\n{}", clip(&self.history.task, window / 2)),
            format!("# Summary so far\n{summary}"),
        ];
        let todos = self.cx.workplace.lock().todos.clone();
        if !todos.is_empty() {
            sections.push(format!("# Your to-do list\n{}", json!(todos)));
        }
        let awaited: Vec<String> =
            self.cx.mailbox.awaited().iter().map(|(id, what)| format!("- {id}: {what}")).collect();
        if !awaited.is_empty() {
            sections.push(format!("# Still running, and yet to report\n{}", awaited.join("\n")));
        }
        // The model has not seen what followed its last answer, so that is not left to the summary.
        let unseen =
            transcript(&messages[last_answer..], (window / 2).min(self.history.tokens(0) as usize));
        sections.push(format!("# Your last turn, and what followed\n{unseen}"));
        if self.cx.is_main() {
            let resumed = hooks::at(
                &self.cx,
                HookEvent::SessionStart,
                Some("compact"),
                json!({"source": "compact"}),
            );
            sections.extend(resumed.await.context);
        }
        self.record(EventKind::Restarted(
            Restart::Compacted,
            vec![Arc::new(Message::user(sections.join("\n\n")))],
        ));
        Ok(true)
    }

    /// The history goes as plain text cut to size, which works even after an overflow.
    async fn summarise(
        &self,
        messages: &[Arc<Message>],
        wishes: &str,
        mut room: usize,
    ) -> Result<String, Halt> {
        loop {
            let history = transcript(messages, room);
            let ask = [Arc::new(Message::user(format!(
                "<history>\n{history}\n</history>\n\nSummarise this history. {wishes}"
            )))];
            match self
                .cx
                .ask(Request::new(PROMPT, &ask, &self.cx.model), Some(Activity::Compacting))
                .await
            {
                Err(Unanswered::Overflow(_)) if history.len() > 2000 => room = history.len() / 2,
                Ok(reply) if reply.answer.text.trim().is_empty() => {
                    return Err("its context is full, and the model wrote no summary of it"
                        .to_owned()
                        .into());
                }
                reply => return Ok(reply?.answer.text),
            }
        }
    }
}

/// The messages as text of about `room` bytes, with the longest cut most.
fn transcript(messages: &[Arc<Message>], room: usize) -> String {
    let entries = messages.iter().map(|message| match &**message {
        Message::User(prompt) => format!("[user] {}", prompt.text),
        Message::Result(result) => format!("[result] {}", result.text),
        Message::Assistant(answer) => {
            let calls =
                answer.calls.iter().map(|call| format!("\n[call] {} {}", call.name, call.input));
            format!("[agent] {}{}", answer.text, calls.collect::<String>())
        }
    });
    let entries: Vec<String> = entries.collect();
    let share = fair_share(entries.iter().map(String::len), room).max(200);
    let text = entries.iter().map(|entry| clip(entry, share)).collect::<Vec<_>>().join("\n");
    clip(&text, room.max(400) + room / 8).into_owned()
}
