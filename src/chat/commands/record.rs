//! `/context`, `/copy` and `/export`: what the conversation holds.

use std::io::{ErrorKind, Write as _};

use base64::prelude::{BASE64_STANDARD, Engine};
use deputize::Error;
use deputize::console::{count, tokens};
use deputize::event::{Event, EventKind, MAIN};
use deputize::message::Message;
use deputize::project::{ExportFormat, Project};
use deputize::tree::Tree;
use ratatui::style::Stylize;

use crate::chat::draw::{BLUE, Block, GREEN, Row, YELLOW, row};
use crate::chat::paths::{full_path, unquoted};
use crate::chat::state::Chat;

const BAR: u64 = 60;
/// The usual length of a token, by which the parts of a history are estimated.
const BYTES_A_TOKEN: u64 = 4;

/// The bytes of the main agent's history: what was said, and what tools and subagents returned.
#[derive(Default)]
struct History {
    said: u64,
    returned: u64,
}

impl History {
    fn of(events: &[Event]) -> Self {
        let mut history = Self::default();
        for event in events {
            match &event.kind {
                EventKind::Message(message) => history.add(message),
                EventKind::Restarted(_, messages) => {
                    history = Self::default();
                    messages.iter().for_each(|message| history.add(message));
                }
                _ => {}
            }
        }
        history
    }

    fn add(&mut self, message: &Message) {
        match message {
            Message::User(prompt) => self.said += prompt.text.len() as u64,
            Message::Assistant(answer) => {
                let calls: usize = answer.calls.iter().map(|it| it.input.to_string().len()).sum();
                self.said += (answer.text.len() + calls) as u64;
            }
            Message::Result(result) => self.returned += result.text.len() as u64,
            _ => {}
        }
    }
}

impl Chat {
    pub(super) fn show_context(&mut self) {
        self.attempt(
            async |conversation| conversation.past_events(Some(MAIN)).await,
            |chat, events| match context_chart(&chat.tree, &History::of(&events)) {
                Some(blocks) => chat.transcript.blocks.extend(blocks),
                None => chat.note("The context is measured by the main agent's next request."),
            },
        );
    }

    /// Hands the last answer to the terminal, which works over SSH too.
    pub(super) fn copy(&mut self) {
        let answer = self.tree.main().map_or("", |main| main.receipt.report.trim());
        if answer.is_empty() {
            return self.note("There is no answer to copy.");
        }
        self.signals.push_str(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(answer)));
        self.note("The last answer was sent to the terminal's clipboard.");
    }

    pub(super) fn export(&mut self, name: &str) {
        let name = match name {
            "" => format!("deputize-{:.8}.html", self.conversation.id()),
            name => unquoted(name),
        };
        if self.tree.agents().is_empty() {
            return self.note("There is nothing to export yet.");
        }
        let options = self.options();
        self.attempt(
            async move |conversation| {
                let format = ExportFormat::of_file(name.as_ref());
                let text = Project::open(&options)?.export(conversation.id(), format).await?;
                let path = conversation.folder().join(full_path(&name));
                let written = std::fs::File::create_new(&path)
                    .and_then(|mut file| file.write_all(text.as_bytes()));
                written.map_err(|error| match error.kind() {
                    ErrorKind::AlreadyExists => {
                        Error::Usage(format!("{name} exists; give /export another name"))
                    }
                    _ => Error::Failed(format!("cannot create {name}: {error}")),
                })?;
                Ok(name)
            },
            |chat, name| chat.note(format!("The conversation is in {name}.")),
        );
    }
}

fn context_chart(tree: &Tree, history: &History) -> Option<Vec<Block>> {
    let main = tree.main().filter(|main| main.context.total() > 0)?;
    let used = main.context.total();
    let window = main.start.context_window.max(used);
    let returned = (history.returned / BYTES_A_TOKEN).min(used);
    let said = (history.said / BYTES_A_TOKEN).min(used - returned);
    let parts = [
        ("█".fg(BLUE), "Instructions, tools and the rest", used - said - returned),
        ("▓".fg(GREEN), "Messages", said),
        ("▒".fg(YELLOW), "Results of calls", returned),
        ("·".dim(), "Free", window - used),
    ];
    let mut bar = Row::default();
    let mut table = Vec::new();
    for (mark, what, size) in parts {
        let cells = size.saturating_mul(BAR).div_ceil(window).min(BAR - bar.width() as u64);
        bar.push_span(mark.clone().content(mark.content.repeat(cells as usize)));
        table.push(vec![row![mark, " ", what], row![format!("{:>7}", tokens(size))]]);
    }
    let title = format!(" {} of {} tokens; the parts are estimates", tokens(used), tokens(window));
    let mut blocks = vec![
        Block::wrapped(row!["Context".bold(), title.dim()]).spaced(),
        Block::single(bar),
        Block::columns(table),
    ];
    let subagents = tree.subagents().count();
    if subagents > 0 {
        let apart = tree.subagents().fold(0_u64, |sum, it| sum.saturating_add(it.context.total()));
        let text = format!(
            "{} kept {} tokens apart from it.",
            count(subagents, "subagent"),
            tokens(apart)
        );
        blocks.push(Block::text(text).spaced());
    }
    Some(blocks)
}
