//! A request in SmolLM3's chat format, with the help that a small model needs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::tools::{signature, simplified, spaced};
use super::vocabulary::Mark;
use crate::model::Request;
use crate::types::message::{Message, ToolSpec};

/// Bytes of a tool's result that are shown. Each thousand takes seconds to read.
const LONGEST_RESULT: usize = 4000;
/// Calls for one prompt, after which the model is only wandering.
const MOST_CALLS: usize = 10;
/// A small model copies examples where it ignores instructions. These show no results, which it
/// would report as findings.
const SEARCHES: [(&str, &str, &str); 4] = [
    ("What is in this repository?", "Glob", "**/*"),
    ("Which code retries failed uploads?", "Grep", "(?i)retr(y|ies)"),
    ("What uses send_mail?", "Grep", "send_mail"),
    (
        "Where is Invoice defined?",
        "Grep",
        r"(class|struct|enum|trait|interface|type|def|fn|func|function|const) Invoice\b",
    ),
];
/// Fruitless calls for one prompt, after which the model may give up.
const LEAST_TRIES: usize = 3;
/// What Grep and Glob say when they find nothing.
const NO_TEXT: &str = "No matches.";
const NO_FILES: &str = "No files match.";
const TRY_AGAIN: &str = "\nTry again with one shorter word, or another tool.";
const TRY_GREP: &str = "\nGlob sees only file names. Grep for the name, spelled as in the request.";
const DO_NOT_GUESS: &str = "\nIf no result above settles the request, say that you found nothing.";
const ANSWER_BRIEFLY: &str = "\nIf this settles the request, answer briefly.";
const ANSWER_NOW: &str = "\nCall no more tools. Answer now, from the results above.";

#[derive(Debug, PartialEq)]
pub enum Part {
    Text(String),
    Mark(Mark),
}

/// Whether the answer may be a tool call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Calling {
    Required,
    Favoured,
    Allowed,
    Forbidden,
}

/// What the engine needs of a request.
pub struct Turn {
    pub system: Vec<Part>,
    /// Ends where the answer begins.
    pub history: Vec<Part>,
    pub tools: Vec<ToolSpec>,
    pub calling: Calling,
    pub max_output_tokens: u64,
}

impl Turn {
    pub fn new(request: &Request<'_>) -> Self {
        let tools: Vec<_> = request.tools.iter().map(simplified).collect();
        let calling = calling(&tools, request.messages);
        let mut history = Script::default();
        for (n, message) in request.messages.iter().enumerate() {
            let last = n + 1 == request.messages.len();
            match &**message {
                Message::User(prompt) => {
                    history.open("user").text(&prompt.text).unseen(prompt.images.len());
                }
                Message::Assistant(answer) => {
                    history.open_answer().text(&answer.text);
                    for call in &answer.calls {
                        history.call(&call.name, &call.input);
                    }
                }
                Message::Result(result) => {
                    history.open("user").result(&result.text).unseen(result.images.len());
                    if last {
                        history.text(match calling {
                            Calling::Required if result.text.starts_with(NO_FILES) => TRY_GREP,
                            Calling::Required => TRY_AGAIN,
                            Calling::Forbidden => ANSWER_NOW,
                            _ => ANSWER_BRIEFLY,
                        });
                        if calling != Calling::Required && is_empty(&result.text) {
                            history.text(DO_NOT_GUESS);
                        }
                    }
                }
            }
            history.close();
        }
        history.open_answer();
        let system = system(request.system, &tools).0;
        let max_output_tokens = request.max_output_tokens;
        Self { system, history: history.0, tools, calling, max_output_tokens }
    }

    /// Holds the answer to the choice that was made: a call that starts `agent`, or else none.
    pub fn delegate_to(&mut self, agent: Option<&str>) {
        self.tools.retain(|tool| (tool.name == "Agent") == agent.is_some());
        match (agent, self.tools.first_mut()) {
            (Some(agent), Some(tool)) => {
                tool.schema["properties"]["subagent_type"] = json!({"const": agent});
                self.calling = Calling::Required;
            }
            (_, None) => self.calling = Calling::Forbidden,
            (None, Some(_)) => {}
        }
    }
}

/// Left alone, a small model answers without looking, and once it looks it does not stop.
fn calling(tools: &[ToolSpec], messages: &[Arc<Message>]) -> Calling {
    let (mut calls, mut steps) = (Vec::new(), Vec::new());
    for message in messages {
        match &**message {
            Message::User(_) => steps.clear(),
            Message::Assistant(answer) => calls.extend(&answer.calls),
            Message::Result(result) => {
                let call = calls.iter().rfind(|call| call.id == result.call_id);
                let call = call.map(|call| (&call.name, &call.input));
                steps.push((call, &result.text, result.is_error));
            }
        }
    }
    let repeated = steps.split_last().is_some_and(|(last, earlier)| earlier.contains(last));
    if tools.is_empty() || repeated || steps.len() >= MOST_CALLS {
        Calling::Forbidden
    } else if !steps.is_empty() {
        let nothing = steps.iter().all(|&(call, text, is_error)| {
            is_empty(text)
                || is_error && call.is_some_and(|(name, _)| ["Glob", "Grep"].contains(&&**name))
        });
        if nothing && steps.len() < LEAST_TRIES { Calling::Required } else { Calling::Allowed }
    } else if calls.is_empty() && !offers(tools, "Agent") {
        // An agent that cannot delegate is a specialist with a task, not a partner in talk.
        Calling::Required
    } else {
        Calling::Favoured
    }
}

fn is_empty(result: &str) -> bool {
    result.starts_with(NO_TEXT) || result.starts_with(NO_FILES)
}

fn offers(tools: &[ToolSpec], name: &str) -> bool {
    tools.iter().any(|tool| tool.name == name)
}

/// The wording around the tools is that of the model's own chat template.
fn system(instructions: &str, tools: &[ToolSpec]) -> Script {
    let mut script = Script::default();
    script.open_system(instructions);
    if !tools.is_empty() {
        script.text(
            "### Tools\n\nYou may call one or more functions to assist with the user query.\n",
        );
        script.text("You are provided with function signatures within <tools></tools> XML tags:\n\n<tools>\n");
        for tool in tools {
            script.text(&signature(tool)).text("\n");
        }
        script.text("</tools>\n\nFor each function call, return a json object with function name and arguments within ");
        script.mark(Mark::Call).mark(Mark::CallEnd).text(" XML tags:\n").mark(Mark::Call);
        script.text("\n{\"name\": <function-name>, \"arguments\": <args-json-object>}\n");
        script.mark(Mark::CallEnd).text("\n\n");
    }
    if offers(tools, "Grep") && offers(tools, "Glob") {
        script.text("### Examples of searches\n\n");
        for (question, tool, pattern) in SEARCHES {
            script.text(question).text("\n").call(tool, &json!({"pattern": pattern})).text("\n\n");
        }
    }
    script.close();
    script
}

#[derive(Default)]
pub struct Script(pub Vec<Part>);

impl Script {
    pub fn open_system(&mut self, instructions: &str) {
        self.open("system").text("## Metadata\n\nKnowledge Cutoff Date: June 2025\n");
        self.text("Reasoning Mode: /no_think\n\n## Custom Instructions\n\n");
        self.text(instructions.trim_end()).text("\n\n");
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.0.push(Part::Text(text.into())),
        }
        self
    }

    fn mark(&mut self, mark: Mark) -> &mut Self {
        self.0.push(Part::Mark(mark));
        self
    }

    pub fn open(&mut self, role: &str) -> &mut Self {
        self.mark(Mark::Turn).text(role).text("\n")
    }

    pub fn open_answer(&mut self) -> &mut Self {
        self.open("assistant").mark(Mark::Think).text("\n\n").mark(Mark::ThinkEnd).text("\n")
    }

    pub fn close(&mut self) {
        self.mark(Mark::TurnEnd).text("\n");
    }

    fn call(&mut self, name: &str, input: &Value) -> &mut Self {
        let call = spaced(&json!({"name": name, "arguments": input}));
        self.mark(Mark::Call).text("\n").text(&call).text("\n").mark(Mark::CallEnd)
    }

    fn result(&mut self, text: &str) -> &mut Self {
        self.mark(Mark::Result).text("\n").text(&clipped(text.trim_end())).text("\n");
        self.mark(Mark::ResultEnd)
    }

    fn unseen(&mut self, images: usize) {
        if images > 0 {
            self.text("\n[An image is attached. You cannot see images; say so.]");
        }
    }
}

/// The start and the end of a long result, in whole lines where it has them.
fn clipped(text: &str) -> String {
    if text.len() <= LONGEST_RESULT {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(LONGEST_RESULT * 7 / 8)];
    let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let end = &text[text.ceil_char_boundary(text.len() - LONGEST_RESULT / 8)..];
    let end = end.split_once('\n').map_or(end, |(_, lines)| lines);
    format!("{start}\n[Too long: the middle is left out. A narrower call shows it.]\n{end}")
}
