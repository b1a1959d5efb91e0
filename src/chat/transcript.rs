//! One agent's events as blocks to read: its words, its calls, and its subagents' comings and goings.

use std::collections::HashSet;

use deputize::event::{Activity, Event, EventKind, MAIN, Restart, Todo, TodoStatus};
use deputize::message::{Message, ToolCall, ToolResult};
use deputize::receipt::Status;
use deputize::tree::{Agent, Doing, Tree};
use ratatui::style::Stylize;

use super::draw::{Block, GREEN, RED, finished_part, row};
use super::{attribution, labels};

pub struct Transcript {
    agent: String,
    /// What is finished and not yet shown.
    pub blocks: Vec<Block>,
    /// The answer that is being written, and how much of it has gone into blocks.
    streamed: (String, usize),
    /// Calls that wait for their results, each with what it has done so far.
    calls: Vec<(ToolCall, Vec<Block>)>,
    warned: HashSet<String>,
    /// The last block was a call or a delegation, so the next one needs no gap.
    is_listing: bool,
}

impl Transcript {
    pub fn of(agent: &str) -> Self {
        Self {
            agent: agent.to_owned(),
            blocks: Vec::new(),
            streamed: Default::default(),
            calls: Vec::new(),
            warned: HashSet::new(),
            is_listing: false,
        }
    }

    /// What stored events tell of `agent`, and the tree that they leave.
    pub fn recall(agent: &str, events: &[Event]) -> (Self, Tree) {
        let mut transcript = Self::of(agent);
        let mut tree = Tree::default();
        let mut last_prompt = "";
        for event in events {
            tree.apply(event);
            match &event.kind {
                // A run that carries the last one on repeats its prompt.
                EventKind::RunStarted(run) if run.prompt != last_prompt => {
                    last_prompt = &run.prompt;
                    transcript.push(Block::prompt(&run.prompt));
                }
                EventKind::Rewound(_) => {
                    last_prompt = "";
                    transcript.push(Block::note("The conversation went back to an earlier prompt."))
                }
                // Live, it has been shown as it was written.
                EventKind::BrokeOff(text) if event.agent == agent => {
                    answer(text, true).into_iter().for_each(|block| transcript.push(block))
                }
                kind => transcript.apply(&tree, &event.agent, kind),
            }
        }
        tree.end_replay();
        (transcript, tree)
    }

    /// All its blocks, and then the calls that have no result yet.
    pub fn into_blocks(mut self) -> Vec<Block> {
        for (call, _) in std::mem::take(&mut self.calls) {
            self.list(heading(&call).lead("○ ".dim()));
        }
        self.blocks
    }

    pub fn push(&mut self, block: Block) {
        self.is_listing = false;
        self.blocks.push(block);
    }

    fn list(&mut self, block: Block) {
        let follows_its_like = std::mem::replace(&mut self.is_listing, true);
        self.blocks.push(if follows_its_like { block } else { block.spaced() });
    }

    /// The part of the answer that may still change.
    pub fn unfinished(&self) -> Option<Block> {
        let (text, shown) = &self.streamed;
        answer(&text[*shown..], *shown == 0)
    }

    /// Takes an event that `tree` has already taken.
    pub fn apply(&mut self, tree: &Tree, id: &str, kind: &EventKind) {
        match (kind, tree.get(id)) {
            (EventKind::Warning(text), agent) if self.warned.insert(text.clone()) => {
                self.push(match agent {
                    Some(agent) if id != self.agent => {
                        Block::warning(format!("{}: {text}", agent.start.name))
                    }
                    _ => Block::warning(text),
                });
            }
            (EventKind::Phase(title), Some(agent)) => {
                let line = row![labels::name(agent), " · ".dim(), title.clone().bold()];
                self.list(Block::single(line).lead(labels::colored(agent, "▸ ")));
            }
            (EventKind::Logged(text), _) => {
                self.list(Block::text(text.clone().dim()).lead("  ").folded(6, ""));
            }
            _ if id == self.agent => self.own(tree, kind),
            // A workflow's agents are many, and the panel shows them.
            (_, Some(agent)) if self.is_aside(tree, agent) => {}
            (EventKind::Started(start), Some(agent)) => {
                if start.parent.as_ref() == Some(&self.agent) {
                    self.calls.retain(|(call, _)| Some(&call.id) != start.call_id.as_ref());
                }
                self.list(attribution::delegation(tree, agent));
            }
            (EventKind::Finished(_), Some(agent)) => {
                attribution::report(tree, agent).into_iter().for_each(|block| self.push(block))
            }
            _ => {}
        }
    }

    fn is_aside(&self, tree: &Tree, agent: &Agent) -> bool {
        let is_own = agent.start.parent.as_ref() == Some(&self.agent);
        let has_failed = matches!(agent.doing(), Doing::Ended(status) if status != Status::Completed && status != Status::Cancelled);
        tree.phase(agent).is_some() && !is_own && !has_failed && !agent.start.background
    }

    fn own(&mut self, tree: &Tree, kind: &EventKind) {
        match kind {
            EventKind::Text(more) => self.stream(more),
            EventKind::Activity(
                Activity::Thinking | Activity::Retrying { .. } | Activity::AwaitingProvider { .. },
            ) => {
                let (_, shown) = std::mem::take(&mut self.streamed);
                if shown > 0 {
                    self.push(Block::warning("That answer broke off, so it is asked for again."));
                }
            }
            EventKind::Activity(Activity::Interrupted) => {
                self.end_answer();
                if tree.has_background_work() {
                    self.push(Block::warning(
                        "Interrupted. Background subagents keep running; /stop stops them.",
                    ));
                }
            }
            EventKind::Message(message) => self.message(message),
            EventKind::Edited(edit) => {
                let waiting = self.calls.iter_mut().find(|(call, _)| call.id == edit.call_id);
                if let Some((call, details)) = waiting {
                    // A call that changes one file has named it already.
                    if call.name == "apply_patch" && call.summary() != edit.shown {
                        details.push(Block::text(edit.shown.clone().bold()));
                    }
                    let hunks = edit.diff.find("\n@@");
                    let hunks = hunks.map_or(&*edit.diff, |at| &edit.diff[at + 1..]);
                    details.push(Block::diff(hunks).folded(30, " (/diff)"));
                }
            }
            EventKind::Todos(todos) => {
                self.list(Block::text("To do".bold()).lead("● ".fg(GREEN)));
                self.blocks.extend(todos.iter().map(todo));
            }
            EventKind::Checked(check) => {
                let (color, verdict) =
                    if check.exit_code == Some(0) { (GREEN, "passed") } else { (RED, "failed") };
                let line = row!["Check ".bold(), format!("{verdict}: {}", check.command)];
                self.list(Block::single(line).lead("● ".fg(color)));
            }
            EventKind::Restarted(Restart::Compacted, _) => {
                self.push(Block::note("The history was summarised to make room."))
            }
            EventKind::Finished(receipt) => {
                self.end_answer();
                if self.agent == MAIN {
                    attribution::summary(tree).into_iter().for_each(|block| self.push(block));
                }
                let why = receipt.error.as_deref().unwrap_or_default();
                match receipt.status {
                    Status::Completed => {}
                    Status::Cancelled if why == "it was stopped" => {
                        self.push(Block::warning("Interrupted."))
                    }
                    Status::Cancelled => self.push(Block::warning(why)),
                    status => self.push(Block::error(format!("{status}: {why}"))),
                }
            }
            _ => {}
        }
    }

    /// Keeps what there is of an answer that will not go on.
    fn end_answer(&mut self) {
        self.unfinished().into_iter().for_each(|block| self.push(block));
        self.streamed = Default::default();
    }

    fn stream(&mut self, more: &str) {
        let (text, shown) = &mut self.streamed;
        text.push_str(more);
        let length = if more.contains('\n') { finished_part(&text[*shown..]) } else { 0 };
        if let Some(block) = answer(&text[*shown..*shown + length], *shown == 0) {
            *shown += length;
            self.push(block);
        }
    }

    fn message(&mut self, message: &Message) {
        match message {
            // The main agent's also hold reports and notes, which are shown in other ways.
            Message::User(prompt) if self.agent != MAIN => self.push(Block::prompt(&prompt.text)),
            Message::Assistant(said) => {
                let (streamed, shown) = std::mem::take(&mut self.streamed);
                let rest = said.text.strip_prefix(&streamed[..shown]).unwrap_or(&said.text);
                answer(rest, shown == 0).into_iter().for_each(|block| self.push(block));
                self.calls = said.calls.iter().map(|call| (call.clone(), Vec::new())).collect();
            }
            Message::Result(result) => {
                if let Some(at) = self.calls.iter().position(|(it, _)| it.id == result.call_id) {
                    let (call, details) = self.calls.remove(at);
                    self.call(&call, details, result);
                }
            }
            _ => {}
        }
    }

    fn call(&mut self, call: &ToolCall, details: Vec<Block>, result: &ToolResult) {
        if call.name == "TodoWrite" && !result.is_error {
            return;
        }
        let mark = if result.is_error { "✗ ".fg(RED) } else { "● ".fg(GREEN) };
        self.list(heading(call).lead(mark));
        let is_worth_reading = result.is_error
            || ["Bash", "Agent", "AskUserQuestion", "MergeWorktree"].contains(&&*call.name);
        let output = result.text.trim_end();
        if is_worth_reading && !output.is_empty() {
            self.blocks.push(
                Block::text(output.to_owned().dim()).lead("  └ ".dim()).folded(4, " (Ctrl-O)"),
            );
        } else {
            self.blocks.extend(details);
        }
    }
}

fn heading(call: &ToolCall) -> Block {
    Block::single(row![call.name.clone().bold(), " ", call.summary()])
}

fn answer(text: &str, is_beginning: bool) -> Option<Block> {
    let lead = if is_beginning { "● " } else { "  " };
    (!text.trim().is_empty()).then(|| Block::markdown(text).lead(lead).spaced())
}

fn todo(Todo { content, status, .. }: &Todo) -> Block {
    match status {
        TodoStatus::Completed => Block::text(content.clone().dim()).lead("  [x] ".dim()),
        TodoStatus::InProgress => Block::text(content.clone().bold()).lead("  [>] ".bold()),
        _ => Block::text(content.clone()).lead("  [ ] "),
    }
}
