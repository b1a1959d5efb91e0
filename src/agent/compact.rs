//! Making room in a full context: the history becomes a summary that keeps the task.

use std::sync::Arc;

use serde_json::json;

use super::{Agent, Halt};
use crate::config::HookEvent;
use crate::hooks;
use crate::model::{BYTES_A_TOKEN, Request};
use crate::session::Unanswered;
use crate::types::event::{Activity, EventKind, Restart};
use crate::types::message::{Message, Prompt};
use crate::util::text::{clip, fair_share};

const PROMPT: &str = include_str!("../../agents/prompts/compact.md");

impl Agent {
    /// Tokens that a request may take, leaving room for an answer and a margin.
    pub(super) fn usable_tokens(&self) -> u64 {
        let facts = &self.cx.model().facts;
        let window = facts.context_window();
        (window - window / 20).saturating_sub(facts.max_output_tokens())
    }

    /// Tokens that the history can still grow by.
    pub(super) fn room(&self) -> u64 {
        self.usable_tokens().saturating_sub(self.history.tokens(self.setup.size))
    }

    /// Replaces the history with a summary. `asked` holds the user's wishes if the user asked for
    /// it. False if there is nothing to summarise, or a hook objects.
    pub async fn compact(&mut self, asked: Option<&str>) -> Result<bool, Halt> {
        let messages = self.history.messages.clone();
        let is_answer = |message: &Arc<Message>| matches!(**message, Message::Assistant(_));
        let last_answer = match messages.iter().rposition(is_answer) {
            Some(place) => place,
            // A prompt that was too large to be answered must not block the next one.
            None if messages.len() > 1 && self.history.task.earlier().next().is_some() => 0,
            None => return Ok(false),
        };
        let trigger = if asked.is_some() { "manual" } else { "auto" };
        let details = json!({"trigger": trigger, "custom_instructions": asked.unwrap_or_default()});
        if let Some(why) =
            hooks::at(&self.cx, HookEvent::PreCompact, Some(trigger), details).await.block
        {
            self.cx.handle.warn(format!("a hook prevented compaction: {why}"));
            return Ok(false);
        }

        let window = self.cx.model().facts.context_window().min(1 << 20) as usize;
        let task = self.task_to_keep()?;
        let room = (window * 2).saturating_sub(task.len()).max(window / 4);
        let summary = self.summarise(&task, asked.unwrap_or_default(), room).await?;
        let mut sections =
            vec!["Your history was compacted to make room. Go on from here.".to_owned()];
        let spare = self.task_room().saturating_sub(task.len());
        sections.extend(self.earlier_prompts(spare.min(window / 4)));
        sections.push(format!("# Your task\n{task}"));
        sections.push(format!("# Summary so far\n{summary}"));
        let todos = self.cx.tool_state.lock().todos.clone();
        if !todos.is_empty() {
            sections.push(format!("# Your to-do list\n{}", json!(todos)));
        }
        let awaited: Vec<String> =
            self.cx.handle.awaited().iter().map(|(id, what)| format!("- {id}: {what}")).collect();
        if !awaited.is_empty() {
            sections.push(format!("# Still running, and yet to report\n{}", awaited.join("\n")));
        }
        // The model has not seen what followed its last answer, so that is not left to the summary.
        let used = self.setup.size + sections.iter().map(String::len).sum::<usize>();
        let left =
            (self.usable_tokens() as usize).saturating_mul(BYTES_A_TOKEN).saturating_sub(used);
        let room = (window / 2).min(left / 2).min(self.history.tokens(0) as usize);
        let unseen = self.transcript(&messages[last_answer..], room);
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
        let images = self.history.task.parts().flat_map(|part| part.images.clone()).collect();
        let opening = Message::User(Prompt { images, ..sections.join("\n\n").into() });
        self.record(EventKind::Restarted(Restart::Compacted, vec![Arc::new(opening)]));
        let details = json!({"trigger": trigger, "compact_summary": summary});
        hooks::at(&self.cx, HookEvent::PostCompact, Some(trigger), details).await;
        Ok(true)
    }

    /// A section with the latest of the prompts before this one that fit in `room` whole.
    fn earlier_prompts(&self, mut room: usize) -> Option<String> {
        let mut kept = Vec::new();
        for Prompt { text, .. } in self.history.task.earlier().rev() {
            if let Some(left) = room.checked_sub(text.len()) {
                room = left;
                kept.insert(0, format!("[user] {text}"));
            }
        }
        (!kept.is_empty()).then(|| format!("# Earlier prompts\n{}", kept.join("\n")))
    }

    /// The history goes as plain text cut to size, which works even after an overflow.
    async fn summarise(&self, task: &str, wishes: &str, mut room: usize) -> Result<String, Halt> {
        loop {
            let history = self.transcript(&self.history.messages, room);
            let ask = [Arc::new(Message::user(format!(
                "<task>\n{task}\n</task>\n<history>\n{history}\n</history>\n\nSummarise this history. {wishes}"
            )))];
            match self
                .cx
                .ask(Request::new(PROMPT, &ask, self.cx.model()), Some(Activity::Compacting))
                .await
            {
                Err(Unanswered::Overflow(_)) if history.len() > 2000 => room = history.len() / 2,
                Ok(reply) if reply.answer.text.trim().is_empty() => {
                    return Err(Halt::failed(
                        "its context is full, and the model wrote no summary of it",
                    ));
                }
                reply => return Ok(reply?.answer.text),
            }
        }
    }

    /// The messages as text of about `room` bytes, with the longest cut most.
    fn transcript(&self, messages: &[Arc<Message>], room: usize) -> String {
        // The task stands beside this, and a short text could be a part of any other.
        let without_task = |text: &String| {
            let long = self.history.task.parts().filter(|part| part.text.len() > 200);
            long.fold(text.clone(), |text, part| text.replace(&part.text, "(see the task)"))
        };
        let entries = messages.iter().map(|message| match &**message {
            Message::User(prompt) => format!("[user] {}", without_task(&prompt.text)),
            Message::Result(result) => format!("[result] {}", result.text),
            Message::Assistant(answer) => {
                let calls = answer
                    .calls
                    .iter()
                    .map(|call| format!("\n[call] {} {}", call.name, call.input));
                format!("[agent] {}{}", answer.text, calls.collect::<String>())
            }
        });
        let entries: Vec<String> = entries.collect();
        let share = fair_share(entries.iter().map(String::len), room).max(200);
        let text = entries.iter().map(|entry| clip(entry, share)).collect::<Vec<_>>().join("\n");
        clip(&text, room.max(400) + room / 8).into_owned()
    }
}
