//! Left alone, a small model answers without looking, does not stop once it looks, and reports
//! edits that it never made. So its steps so far decide what it may do next, and what it is told.

use std::sync::Arc;

use serde_json::Value;

use super::tools::offers;
use crate::types::message::{Message, ToolCall, ToolSpec};

/// Calls for one prompt, after which the model is only wandering.
const MOST_CALLS: usize = 10;
/// Fruitless searches, or failed edits, after which the model may give up.
const LEAST_TRIES: usize = 3;
/// What Grep and Glob say when they find nothing.
const NO_TEXT: &str = "No matches.";
const NO_FILES: &str = "No files match.";
/// How the gate begins when a call is not allowed, which another try would not change.
const REFUSED: &str = "Refused";

const TRY_AGAIN: &str = "\nTry again with one shorter word, or another tool.";
const TRY_GREP: &str = "\nGlob sees only file names. Grep for the name, spelled as in the request.";
const EDIT_AGAIN: &str =
    "\nThe file is not changed yet. Edit it, with `old_string` copied from it.";
const NOT_CHANGED: &str = "\nYour edit failed. Say that the file is not changed.";
const DO_NOT_GUESS: &str = "\nIf no result above settles the request, say that you found nothing.";
const ANSWER_BRIEFLY: &str = "\nIf this settles the request, answer briefly.";
const READ_OR_ANSWER: &str =
    "\nIf the request is to change or fix code, call Read on its file. If not, answer briefly.";
const EDIT_OR_ANSWER: &str =
    "\nIf the request is to change or fix code, call Edit now. If not, answer briefly.";
const ANSWER_NOW: &str = "\nCall no more tools. Answer now, from the results above.";

/// Whether the answer may be a tool call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calling {
    Required,
    Favoured,
    Allowed,
    Forbidden,
}

/// A call and its result.
#[derive(PartialEq)]
struct Step<'a> {
    tool: &'a str,
    input: &'a Value,
    result: &'a str,
    is_error: bool,
}

impl Step<'_> {
    fn is_empty(&self) -> bool {
        self.result.starts_with(NO_TEXT) || self.result.starts_with(NO_FILES)
    }

    fn is_search(&self) -> bool {
        ["Glob", "Grep"].contains(&self.tool)
    }

    fn is_edit(&self) -> bool {
        ["Edit", "Write"].contains(&self.tool)
    }
}

#[derive(Default)]
pub struct Steps<'a> {
    /// Those since the last prompt.
    latest: Vec<Step<'a>>,
    has_called: bool,
    /// Whether it has read a file, for any prompt.
    pub has_read: bool,
}

impl<'a> Steps<'a> {
    pub fn of(messages: &'a [Arc<Message>]) -> Self {
        let (mut steps, mut calls) = (Self::default(), Vec::<&ToolCall>::new());
        for message in messages {
            match &**message {
                Message::User(_) => steps.latest.clear(),
                Message::Assistant(answer) => calls.extend(&answer.calls),
                Message::Result(result) => {
                    let Some(call) = calls.iter().rfind(|call| call.id == result.call_id) else {
                        continue;
                    };
                    steps.has_called = true;
                    steps.has_read |= call.name == "Read" && !result.is_error;
                    steps.latest.push(Step {
                        tool: &call.name,
                        input: &call.input,
                        result: &result.text,
                        is_error: result.is_error,
                    });
                }
            }
        }
        steps
    }

    pub fn calling(&self, tools: &[ToolSpec]) -> Calling {
        let steps = &self.latest;
        let repeated = steps.split_last().is_some_and(|(last, earlier)| earlier.contains(last));
        if tools.is_empty() || repeated || steps.len() >= MOST_CALLS {
            Calling::Forbidden
        } else if let Some(edit) = self.failed_edit() {
            let tries = steps.iter().filter(|step| step.is_edit()).count();
            let may_work = tries < LEAST_TRIES && !edit.result.starts_with(REFUSED);
            if may_work { Calling::Required } else { Calling::Allowed }
        } else if !steps.is_empty() {
            let nothing = steps.iter().all(|it| it.is_empty() || it.is_error && it.is_search());
            if nothing && steps.len() < LEAST_TRIES { Calling::Required } else { Calling::Allowed }
        } else if !self.has_called && !offers(tools, "Agent") {
            // An agent that cannot delegate is a specialist with a task, not a partner in talk.
            Calling::Required
        } else {
            Calling::Favoured
        }
    }

    /// What follows the last result.
    pub fn hint(&self, tools: &[ToolSpec], calling: Calling) -> String {
        let Some(last) = self.latest.last() else { return String::new() };
        let has_failed = self.failed_edit().is_some();
        let may_edit =
            offers(tools, "Edit") && !last.is_error && !self.latest.iter().any(Step::is_edit);
        let next = match calling {
            Calling::Required if has_failed => return EDIT_AGAIN.into(),
            Calling::Required if last.result.starts_with(NO_FILES) => return TRY_GREP.into(),
            Calling::Required => return TRY_AGAIN.into(),
            Calling::Forbidden => ANSWER_NOW,
            _ if may_edit && last.tool == "Read" => EDIT_OR_ANSWER,
            _ if may_edit && last.is_search() && !last.is_empty() => READ_OR_ANSWER,
            _ => ANSWER_BRIEFLY,
        };
        let warning = match last.is_empty() {
            _ if has_failed => NOT_CHANGED,
            true => DO_NOT_GUESS,
            false => "",
        };
        [next, warning].concat()
    }

    /// Its last edit, if that failed.
    fn failed_edit(&self) -> Option<&Step<'a>> {
        self.latest.iter().rfind(|step| step.is_edit()).filter(|edit| edit.is_error)
    }
}
