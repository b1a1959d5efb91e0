//! A request in SmolLM3's chat format, with the examples that a small model needs.

use serde_json::{Value, json};

use super::steering::{Calling, Steps};
use super::tools::{offers, signature, simplified, spaced};
use super::vocabulary::Mark;
use crate::model::Request;
use crate::types::message::{Message, ToolSpec};

/// Bytes of a tool's result that are shown. Each thousand takes seconds to read.
const LONGEST_RESULT: usize = 4000;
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
const CHANGES: [(&str, &str); 2] = [
    ("Allow five tries in src/net.c", "src/net.c"),
    ("Have load() in app/store.js skip empty rows", "app/store.js"),
];
const RELATIVE_PATHS: &str = "Write paths relative to the project, such as `src/main.c`.";

#[derive(Debug, PartialEq)]
pub enum Part {
    Text(String),
    Mark(Mark),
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
        let mut tools: Vec<_> = request.tools.iter().map(simplified).collect();
        let steps = Steps::of(request.messages);
        let calling = steps.calling(&tools);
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
                        history.text(&steps.hint(&tools, calling));
                    }
                }
            }
            history.close();
        }
        history.open_answer();
        let system = system(request.system, &tools).0;
        if offers(&tools, "Read") && !steps.has_read {
            // It would make up the text to replace.
            tools.retain(|tool| tool.name != "Edit");
        }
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

/// A small model miscopies a long path. Without them, all worktrees also share one cached prompt.
fn without_folders(instructions: &str) -> String {
    let lines = instructions.lines().filter_map(|line| match line {
        _ if line.starts_with("Working folder: ") => Some(RELATIVE_PATHS),
        _ if line.starts_with("Project root: ") => None,
        _ if line.starts_with("This is an isolated git worktree") => None,
        _ => Some(line),
    });
    Vec::from_iter(lines).join("\n")
}

/// The wording around the tools is that of the model's own chat template.
fn system(instructions: &str, tools: &[ToolSpec]) -> Script {
    let mut script = Script::default();
    script.open_system(&without_folders(instructions));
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
    if offers(tools, "Read") && offers(tools, "Edit") {
        script.text("### Examples of changes\n\nRead the file first, and then Edit it.\n\n");
        for (request, file) in CHANGES {
            script.text(request).text("\n").call("Read", &json!({"file_path": file})).text("\n\n");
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

    /// A question whose answer is begun with `label`, so that the next token settles it.
    pub fn ask(&mut self, question: &str, label: &str) -> &mut Self {
        self.open("user").text(question).close();
        self.open_answer().text(label)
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
