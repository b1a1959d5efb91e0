//! Whether an agent's final answer is its report, or it is sent back to work.

use serde_json::json;

use super::{Agent, Halt, Report, notes};
use crate::config::HookEvent;
use crate::hooks;
use crate::types::message::{Message, Prompt, PromptKind};
use crate::types::receipt::Status;

pub(super) const MOST_FAILURES: u32 = 3;
const MOST_STOP_BLOCKS: u32 = 8;

impl Agent {
    /// Judges a final answer. `None` means that the agent was sent back to work.
    pub(super) async fn conclude(&mut self, text: String) -> Result<Option<Report>, Halt> {
        if let Some(objection) = self.objection_to(&text).await? {
            self.push(Message::User(objection));
            return Ok(None);
        }
        match self.acceptance.structured(&text) {
            Ok(structured) => match self.acceptance.verdict(&text) {
                Some(why) => Err(Halt::new(Status::CheckFailed, why)),
                None => Ok(Some(Report { text, structured })),
            },
            Err(why)
                if self.history.times_sent_back(PromptKind::BadReport) + 1 >= MOST_FAILURES =>
            {
                let why = format!("its report was refused {MOST_FAILURES} times: {why}");
                Err(Halt::new(Status::CheckFailed, why))
            }
            Err(why) => {
                self.push(Message::User(notes::bad_report(&why)));
                Ok(None)
            }
        }
    }

    /// What it must see to first: an empty or unclear report, a hook, or a check that fails.
    async fn objection_to(&mut self, text: &str) -> Result<Option<Prompt>, Halt> {
        // The end of an answer that the output limit cut may be all that is empty.
        if self.history.parts().last().is_none_or(|part| part.trim().is_empty()) {
            if self.history.times_sent_back(PromptKind::EmptyReport) > 0 {
                return Err(Halt::failed("it ended without a report, twice"));
            }
            return Ok(Some(notes::empty_report()));
        }
        let was_asked = self.history.times_sent_back(PromptKind::BareVerdict) > 0;
        if self.acceptance.is_unclear(text) && !was_asked {
            return Ok(Some(notes::bare_verdict()));
        }
        if let Some(objection) = self.ask_stop_hooks(text).await {
            return Ok(Some(objection.into()));
        }
        Ok(self.run_checks().await?.map(Prompt::from))
    }

    /// What a Stop or SubagentStop hook wants done first, if any does.
    pub async fn ask_stop_hooks(&mut self, text: &str) -> Option<String> {
        let cx = &self.cx;
        let details =
            json!({"stop_hook_active": self.stop_blocks > 0, "last_assistant_message": text});
        let fired = if cx.is_main() {
            hooks::at(cx, HookEvent::Stop, None, details).await
        } else {
            hooks::at(cx, HookEvent::SubagentStop, Some(&cx.definition.name), details).await
        };
        if cx.run.halted.get().is_some() {
            return None;
        }
        let why = fired.block?;
        self.stop_blocks += 1;
        if self.stop_blocks > MOST_STOP_BLOCKS {
            cx.handle.warn(format!("a hook still objected after {MOST_STOP_BLOCKS} tries: {why}"));
            return None;
        }
        let mut lines = vec![format!("A hook says that you are not done: {why}")];
        lines.extend(fired.context);
        Some(lines.join("\n"))
    }
}
