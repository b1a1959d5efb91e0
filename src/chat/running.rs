//! Prompts, messages and runs: what the chat sends to the conversation, and when.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deputize::event::{Activity, MAIN};
use deputize::project::Project;
use deputize::receipt::Status;
use deputize::tree::{Agent, Doing};
use deputize::{Conversation, Error, Mode, Outcome, console};
use ratatui::style::Stylize;

use super::dialog::{Answer, Dialog};
use super::draw::{Block, row};
use super::inbox::Subject;
use super::labels;
use super::state::Chat;
use super::transcript::Transcript;

/// The end of a run that took this long rings the bell.
const LONG_RUN: Duration = Duration::from_secs(30);

impl Chat {
    /// Shows what a stored conversation holds, then starts on whatever there is to do.
    pub fn recall(&mut self) {
        if self.launch.resume.is_none() {
            return self.start();
        }
        self.errand = Some("Reading the conversation");
        self.spawn(
            async |conversation| conversation.past_events(None).await,
            |chat, events| {
                chat.errand = None;
                let events = chat.check(events).unwrap_or_default();
                let (past, tree) = Transcript::recall(MAIN, &events);
                let earlier = std::mem::replace(&mut chat.transcript, past).blocks;
                chat.transcript.blocks.splice(..0, earlier);
                chat.tree = tree;
                chat.start();
            },
        );
    }

    fn start(&mut self) {
        self.conversation.start_mcp_servers();
        let options = self.options();
        self.attempt_aside(
            move |_| recent_prompts(&Project::open(&options)?),
            |chat, prompts| chat.input.inherit(prompts),
        );
        if let Some(prompt) = self.launch.prompt.take().filter(|it| !it.trim().is_empty()) {
            self.conversation.look_at_checkout();
            self.input.remember(&prompt);
            self.submit(prompt);
        } else if self.conversation.was_interrupted() {
            self.note("Carrying on from where the work was interrupted.");
            self.carry_on();
        } else if let Some(main) =
            self.tree.main().filter(|it| it.receipt.status == Status::Completed)
        {
            self.offer_plan(&main.receipt.report.clone());
        }
        self.take_from_queue();
    }

    /// Takes what the user typed: a command, a prompt, or a word to the agent that is at work.
    pub fn submit(&mut self, text: String) {
        if text.is_empty() || self.command(&text) {
            return;
        }
        // Mentions, skills and pictures count only in a prompt of their own.
        let needs_own_run = text.starts_with('/')
            || !self.input.images_in(&text).is_empty()
            || text.split_whitespace().any(|word| word.starts_with('@'));
        if !self.is_busy() {
            self.prompt(text);
        } else if needs_own_run || !self.tree.get(MAIN).is_some_and(|main| main.is_live()) {
            self.queue.push_back(text);
        } else {
            self.transcript.push(Block::prompt(&text));
            let mut parts = vec![self.input.with_pastes(&text)];
            parts.append(&mut self.shared);
            self.send(MAIN.to_owned(), parts.join("\n\n"));
        }
    }

    pub fn is_busy(&self) -> bool {
        self.run.is_some() || self.errand.is_some() || self.shell.is_some()
    }

    pub fn prompt(&mut self, text: String) {
        self.transcript.push(Block::prompt(&text));
        let mut input = deputize::Input::from(&text);
        input.attachments = self.input.pastes_in(&text);
        input.attachments.append(&mut self.shared);
        input.images = self.input.images_in(&text);
        self.lead(async |conversation| conversation.run(input).await, Some(text));
    }

    /// Stops the main agent and every subagent.
    pub fn stop_all(&mut self) {
        if !self.conversation.stop(MAIN) {
            self.note("Nothing is running.");
        }
    }

    /// `/continue`.
    pub fn go_on(&mut self) {
        match self.tree.main().map(Agent::doing) {
            Some(Doing::Busy(Activity::Interrupted)) => self.send(MAIN.into(), "Go on.".into()),
            _ if self.is_busy() => self.note("The run is under way."),
            Some(Doing::Ended(Status::Completed)) if !self.conversation.has_cut_off_agents() => {
                self.note("The last run has completed.")
            }
            _ => self.carry_on(),
        }
    }

    fn carry_on(&mut self) {
        self.lead(async |conversation| conversation.carry_on().await, None);
    }

    pub fn compact(&mut self, wishes: &str) {
        let wishes = wishes.to_owned();
        self.lead(async move |conversation| conversation.compact(&wishes).await, None);
    }

    /// Sees a run through. If it cannot start, `typed` goes back into the input.
    fn lead(
        &mut self,
        run: impl AsyncFnOnce(Arc<Conversation>) -> Result<Outcome, Error> + 'static,
        typed: Option<String>,
    ) {
        let now = Instant::now();
        self.run = Some(now);
        self.inbox.withdraw(|subject| matches!(subject, Subject::Plan(_)), now);
        self.spawn(run, move |chat, outcome| {
            chat.run = None;
            if now.elapsed() >= LONG_RUN {
                chat.ring();
            }
            let owes_turn = std::mem::take(&mut chat.owes_turn);
            match chat.check(outcome) {
                Some(Outcome { paused: Some(pause), .. }) => {
                    let when =
                        pause.resume_at.map(|time| format!(" from {}", console::clock_time(time)));
                    chat.note(format!("To resume{}: /continue", when.unwrap_or_default()));
                    chat.give_back(None);
                }
                Some(outcome) if !outcome.is_completed() => chat.give_back(None),
                None => chat.give_back(typed),
                Some(_) if owes_turn => chat.carry_on(),
                Some(_) if !chat.queue.is_empty() => chat.take_from_queue(),
                Some(outcome) => chat.offer_plan(&outcome.main.report),
            }
        });
    }

    pub fn take_from_queue(&mut self) {
        if !self.is_busy()
            && let Some(text) = self.queue.pop_front()
        {
            self.prompt(text);
        }
    }

    /// Returns unsent prompts to the input, ahead of what is being written there.
    fn give_back(&mut self, first: Option<String>) {
        let mut texts: Vec<_> = first.into_iter().chain(self.queue.drain(..)).collect();
        if !texts.is_empty() {
            texts.extend((!self.input.is_empty()).then(|| self.input.text()));
            self.input.set(&texts.join("\n"));
        }
    }

    pub fn send(&mut self, agent: String, text: String) {
        self.attempt(
            async move |conversation| conversation.send(&agent, &text).await,
            |chat, is_on_its_way| match chat.run {
                _ if is_on_its_way => {}
                Some(_) => chat.owes_turn = true,
                None => chat.carry_on(),
            },
        );
    }

    /// Asks what to tell a subagent, and tells it.
    pub fn write_to(&mut self, id: String) {
        let Some(name) = self.tree.get(&id).map(labels::name) else { return };
        let dialog =
            Dialog::text(row!["Message to ", name.clone()], "It reads this at its next turn");
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Typed(text) if !text.is_empty() => {
                let line = row!["To ".dim(), name, ": ".dim(), text.clone().bold()];
                chat.transcript.push(Block::wrapped(line).lead("› ".bold()).spaced());
                chat.send(id, text);
            }
            _ => {}
        });
    }

    /// Shift-Tab. It reaches the two modes that ask nothing only if the chat was started in one.
    pub fn cycle_mode(&mut self) {
        let given =
            self.conversation.options().permission_mode.as_ref().and_then(|it| it.parse().ok());
        let mut modes = vec![Mode::Default, Mode::AcceptEdits, Mode::Plan];
        modes.extend(given.filter(|given: &Mode| !modes.contains(given)));
        let place = modes.iter().position(|mode| *mode == self.conversation.mode());
        let next = modes[place.map_or(0, |place| (place + 1) % modes.len())];
        self.check(self.conversation.set_mode(next));
        self.inbox.withdraw(|subject| matches!(subject, Subject::Plan(_)), Instant::now());
    }
}

/// The prompts of the folder's twenty latest conversations, the oldest first.
fn recent_prompts(project: &Project) -> Result<Vec<String>, Error> {
    let archive = project.archive()?;
    let mut prompts = Vec::new();
    for info in project.conversations()?.iter().take(20).rev() {
        prompts.extend(archive.outline(info)?.into_iter().map(|run| run.prompt));
    }
    Ok(prompts)
}
