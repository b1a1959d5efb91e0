//! What an agent was told to do. It is never summarised, and never cut unless a file has it whole.

use std::sync::Arc;

use super::{Agent, Halt};
use crate::model::BYTES_A_TOKEN;
use crate::types::event::EventKind;
use crate::types::message::{Message, Prompt, PromptKind};
use crate::util::text::{clip, head};

const LONGEST_EXCERPT: usize = 40_000;
const SHORTEST_EXCERPT: usize = 400;
/// Read shows a line of this many bytes whole.
const LONGEST_LINE: usize = 1900;
/// With this many to a token, a text that passes the window surely does not fit.
const MANY_BYTES_A_TOKEN: usize = 4;

/// An agent's prompts, briefs and messages, folded from its events.
#[derive(Default)]
pub struct Task {
    /// Each with the number of its run.
    said: Vec<(u32, Arc<Message>)>,
    /// Where the present task begins. A message adds to it, while a prompt replaces it.
    first: usize,
    run: u32,
    takes_prompts: bool,
    /// It has been started, and has yet to read what for.
    pub is_awaited: bool,
}

impl Task {
    pub fn awaited() -> Self {
        Self { is_awaited: true, ..Self::default() }
    }

    pub fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::Started(start) => {
                self.run = start.run;
                self.takes_prompts = start.parent.is_none();
                self.is_awaited |= !start.resumed && start.relays.is_none();
            }
            EventKind::Message(message) => {
                let Message::User(Prompt { kind, .. }) = &**message else { return };
                let is_opening = std::mem::take(&mut self.is_awaited);
                if is_opening && self.takes_prompts && *kind == PromptKind::Plain {
                    self.first = self.said.len();
                }
                if is_opening || kind.is_message() {
                    self.said.push((self.run, message.clone()));
                }
            }
            EventKind::Rewound(number) => {
                self.said.retain(|(run, _)| run < number);
                self.first = self.said.len().saturating_sub(1);
            }
            _ => {}
        }
    }

    /// The present task, from its prompt or brief on.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Prompt> {
        prompts(&self.said[self.first..])
    }

    /// What it asks for. A note to carry on asks for nothing new, though it may quote a failure.
    pub fn text(&self) -> String {
        let asked = self.parts().filter(|part| part.kind != PromptKind::CarryOn);
        asked.map(|part| &*part.text).collect::<Vec<_>>().join("\n\n")
    }

    /// The prompts that it replaced.
    pub fn earlier(&self) -> impl DoubleEndedIterator<Item = &Prompt> {
        prompts(&self.said[..self.first])
    }
}

fn prompts(said: &[(u32, Arc<Message>)]) -> impl DoubleEndedIterator<Item = &Prompt> {
    said.iter().filter_map(|(_, message)| match &**message {
        Message::User(prompt) => Some(prompt),
        _ => None,
    })
}

impl Agent {
    /// The most bytes of a task that leave room to work on it.
    pub(super) fn task_room(&self) -> usize {
        let window = self.cx.model().facts.context_window();
        let tokens = self.usable_tokens().saturating_sub(window / 8) as usize;
        let bytes = tokens.saturating_mul(BYTES_A_TOKEN).saturating_sub(self.setup.size);
        bytes.max(window as usize / 2)
    }

    /// `text` if it fits in `room`, or else its start and end, and the name of a file with all of it.
    pub(super) fn within(&self, text: &str, room: usize) -> Result<String, String> {
        if text.len() <= room.max(2 * SHORTEST_EXCERPT) {
            return Ok(text.to_owned());
        }
        if self.toolbox.get("Read").is_none() && self.toolbox.get("Bash").is_none() {
            return Err("it has no Read tool to read that from a file".into());
        }
        let text = self.cx.services.secrets.mask(text);
        let bytes = text.len();
        let lines = text.lines().count();
        let mut note = format!(
            "The text above has {bytes} bytes in {lines} lines, too much for your context, so its \
             middle is cut. Read or search the whole before you answer.\nfull_text: {}",
            self.save(&text, "txt")?
        );
        if text.contains('\0') || text.lines().any(|line| line.len() > LONGEST_LINE) {
            let path = self.save(&folded(&text), "txt")?;
            note.push_str(&format!("\nfull_text_in_short_lines: {path}"));
        }
        let excerpt = clip(&text, (room / 2).clamp(SHORTEST_EXCERPT, LONGEST_EXCERPT));
        Ok(format!("{excerpt}\n\n{note}"))
    }

    /// The task as a compacted history has it. Later messages give way before the brief does.
    pub(super) fn task_to_keep(&self) -> Result<String, Halt> {
        let mut parts = self.history.task.parts().map(|part| &*part.text);
        let brief = parts.next().unwrap_or_default();
        let later = parts.collect::<Vec<_>>().join("\n\n");
        let room = self.task_room();
        let no_room = |why| format!("its task leaves no room to work in its context, and {why}");
        let mut kept = self.within(brief, room).map_err(no_room)?;
        if !later.is_empty() {
            let later = self.within(&later, room.saturating_sub(kept.len())).map_err(no_room)?;
            kept = format!("{kept}\n\n{later}");
        }
        Ok(kept)
    }

    /// Some servers drop what does not fit in silence, so such a task is not sent.
    pub(super) fn check_task_fits(&self) -> Result<(), Halt> {
        let Some(latest) = self.history.task.parts().next_back() else { return Ok(()) };
        let bytes = latest.text.len();
        let model = self.cx.model();
        let window = model.facts.context_window();
        if (bytes / MANY_BYTES_A_TOKEN) as u64 <= window {
            return Ok(());
        }
        Err(format!(
            "its task of {bytes} bytes does not fit the {window} tokens of {}, and it cannot read \
             that from a file. Give it the Read tool, a larger model or less input",
            model.name
        )
        .into())
    }
}

/// `text` in a form that Read shows all of.
fn folded(text: &str) -> String {
    let mut folded = String::new();
    for mut line in text.replace('\0', "␀").lines() {
        while line.len() > LONGEST_LINE {
            let most = head(line, LONGEST_LINE);
            let piece = most.rfind([' ', ',']).map_or(most, |at| &most[..=at]);
            folded.extend([piece, "\n"]);
            line = &line[piece.len()..];
        }
        folded.extend([line, "\n"]);
    }
    folded
}
