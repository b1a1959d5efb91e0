//! The Markdown export.

use std::fmt::Write;

use crate::types::event::{Event, EventKind, MAIN};
use crate::types::message::Message;

/// The prompts, the main agent's words and calls, and each subagent's report with its receipt.
pub fn transcript(events: &[Event]) -> String {
    let mut text = String::new();
    let mut last_prompt = "";
    for Event { agent, kind, .. } in events {
        let _ = match kind {
            EventKind::RunStarted(run) if run.prompt != last_prompt => {
                last_prompt = &run.prompt;
                write!(text, "## You\n\n{}\n\n## deputize\n\n", run.prompt)
            }
            EventKind::Rewound(_) => {
                last_prompt = "";
                write!(text, "*The conversation went back to an earlier prompt.*\n\n")
            }
            EventKind::Message(message) if agent == MAIN => match &**message {
                Message::Assistant(answer) if !answer.text.trim().is_empty() => {
                    write!(text, "{}\n\n", answer.text.trim())
                }
                _ => Ok(()),
            },
            EventKind::CallStarted(call) if agent == MAIN => {
                write!(text, "    {} {}\n\n", call.tool, call.summary)
            }
            EventKind::Finished(receipt) if agent != MAIN => {
                let report = receipt.for_people().trim().replace('\n', "\n> ");
                let facts = receipt.footer().replace('\n', "\n>     ");
                let title = format!("{}: {}", receipt.name, receipt.description);
                write!(text, "> **{title}**\n>\n> {report}\n>\n>     {facts}\n\n")
            }
            _ => Ok(()),
        };
    }
    text
}
