//! The plan that the main agent makes in plan mode: reading, editing and accepting it.

use std::time::Instant;

use deputize::Mode;
use ratatui::style::Stylize;

use super::dialog::{Answer, Dialog};
use super::draw::Block;
use super::inbox::{Request, Subject};
use super::state::{Chat, Next};

const GO_AHEAD: &str = "The plan is accepted. Carry it out.";

#[derive(Clone, Default)]
pub struct Plan {
    pub text: String,
    is_edited: bool,
}

/// The main agent is told to put a plan, and nothing else, under such a heading.
fn has_plan(answer: &str) -> bool {
    let is_heading = |line: &&str| {
        line.starts_with('#')
            || (line.starts_with("**") && line.trim_end_matches(':').ends_with("**"))
    };
    let is_plan = |heading: &str| {
        let mut words = heading.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty());
        [words.next(), words.next_back()].iter().flatten().any(|it| it.eq_ignore_ascii_case("plan"))
    };
    answer.lines().map(str::trim).filter(is_heading).any(is_plan)
}

impl Chat {
    /// Asks whether to start, if the main agent's last answer is a plan.
    pub fn offer_plan(&mut self, answer: &str) {
        if self.conversation.mode() == Mode::Plan && has_plan(answer) {
            self.ask_to_start(Plan { text: answer.to_owned(), is_edited: false });
        }
    }

    fn ask_to_start(&mut self, plan: Plan) {
        let keys = [
            ('y', "start"),
            ('a', "start, accepting edits"),
            ('e', "edit it"),
            ('n', "keep planning"),
        ];
        let dialog = Dialog::keys("Start on this plan?".bold(), &keys);
        self.inbox.add(Request { subject: Subject::Plan(plan), dialog }, Instant::now());
    }

    pub fn answer_plan(&mut self, plan: Plan, answer: Answer) {
        let mode = match answer {
            Answer::Key('e') => return self.next = Some(Next::EditPlan(plan)),
            Answer::Key('y') => Some(Mode::Default),
            Answer::Key('a') => Some(Mode::AcceptEdits),
            _ => None,
        };
        if plan.is_edited {
            self.shared.push(format!(
                "The user has edited the plan. This replaces yours:\n\n{}",
                plan.text
            ));
        }
        let Some(mode) = mode else { return self.note("Still in plan mode. Say what to change.") };
        if self.check(self.conversation.set_mode(mode)).is_some() {
            self.prompt(GO_AHEAD.to_owned());
        }
    }

    /// Asks again, about what came back from the editor.
    pub fn take_edited_plan(&mut self, plan: Plan, written: Option<String>) {
        match written.as_deref().map(str::trim).filter(|text| *text != plan.text.trim()) {
            None => self.ask_to_start(plan),
            Some("") => self.note("The plan is empty, so nothing starts. Say what to change."),
            Some(text) => {
                self.note("The plan, as you have edited it:");
                self.transcript.push(Block::markdown(text).spaced());
                self.ask_to_start(Plan { text: text.to_owned(), is_edited: true });
            }
        }
    }
}
