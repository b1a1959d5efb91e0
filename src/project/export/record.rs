//! All that an export tells, folded from stored events and their times.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use crate::store::ConversationInfo;
use crate::tree::{Spent, Tree};
use crate::types::event::{Event, EventKind, MAIN, Restart};
use crate::types::message::{Answer, Message};
use crate::types::receipt::{Receipt, Status};

#[derive(Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub info: ConversationInfo,
    #[serde(flatten)]
    pub spent: Spent,
    pub runs: Vec<Run>,
    /// Each is followed by all that are below it.
    pub agents: Vec<Agent>,
}

#[derive(Serialize)]
pub struct Run {
    pub prompt: String,
    /// `None` for a batch, which has no main agent.
    pub status: Option<Status>,
    pub error: Option<String>,
    pub answer: String,
    /// The conversation later went back to before it.
    pub rewound: bool,
}

#[derive(Default, Serialize)]
pub struct Agent {
    /// That of its latest run.
    pub receipt: Receipt,
    pub depth: usize,
    pub phase: Option<String>,
    /// Over all its runs.
    #[serde(flatten)]
    pub spent: Spent,
    /// Empty if it was stored by a version that kept no times.
    pub spans: Vec<Span>,
    pub steps: Vec<Step>,
    pub diff: String,
    #[serde(skip)]
    is_live: bool,
}

/// A stretch of its life, in milliseconds since 1970.
#[derive(Serialize)]
pub struct Span {
    from: i64,
    to: i64,
    /// `None` while it worked.
    waits_for: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    /// Its brief, a message, or a report from below.
    Told {
        text: String,
    },
    Thought {
        text: String,
    },
    Said {
        text: String,
    },
    Call {
        id: String,
        tool: String,
        summary: String,
        input: Value,
        output: String,
        is_error: bool,
    },
    Note {
        text: String,
    },
}

#[derive(Default)]
pub struct Recorder {
    tree: Tree,
    agents: HashMap<String, Agent>,
    rewound: HashSet<u32>,
}

impl Recorder {
    pub fn apply(&mut self, event: &Event, at: Option<i64>) {
        self.tree.apply(event);
        if let EventKind::Rewound(first) = event.kind {
            self.rewound
                .extend(self.tree.prompts().map(|run| run.number).filter(|&it| it >= first));
        }
        let Some(seen) = self.tree.get(&event.agent) else { return };
        let agent = self.agents.entry(event.agent.clone()).or_default();
        agent.note(&event.kind);
        if let Some(at) = at {
            agent.time(&event.kind, at, seen.start.is_workflow());
        }
    }

    pub fn finish(mut self, info: ConversationInfo) -> Record {
        let tree = &self.tree;
        let run = |start: &crate::types::event::RunStart| {
            let mut receipts = tree.get(MAIN).into_iter().flat_map(|main| main.receipts());
            let main = receipts.find(|(run, _)| *run == start.number).map(|(_, it)| it);
            Run {
                prompt: start.prompt.clone(),
                status: main.map(|main| main.status),
                error: main.and_then(|main| main.error.clone()),
                answer: main.map(Receipt::for_people).unwrap_or_default(),
                rewound: self.rewound.contains(&start.number),
            }
        };
        let agent = |seen: &crate::tree::Agent| Agent {
            receipt: seen.receipt.clone(),
            depth: seen.depth,
            phase: seen.start.phase.clone(),
            spent: seen.spent,
            ..self.agents.remove(seen.id()).unwrap_or_default()
        };
        Record {
            info,
            spent: tree.spent(),
            runs: tree.prompts().map(run).collect(),
            agents: tree.walk().map(agent).collect(),
        }
    }
}

impl Agent {
    fn note(&mut self, event: &EventKind) {
        let text = match event {
            EventKind::Message(message) => return self.add(message),
            EventKind::Edited(edit) => return self.diff.push_str(&edit.diff),
            EventKind::BrokeOff(text) => {
                self.steps.push(Step::Said { text: text.clone() });
                "That answer broke off.".into()
            }
            EventKind::Phase(title) => format!("Phase: {title}"),
            EventKind::Logged(text) => text.clone(),
            EventKind::Held(why) => format!("It waited for {why}."),
            EventKind::FellBack(model) => format!("It moved to {model}."),
            EventKind::Checked(check) => {
                let result = if check.exit_code == Some(0) { "passed" } else { "failed" };
                format!("The check {result}: {}", check.command)
            }
            EventKind::Restarted(Restart::Compacted, _) => "Its history was summarised.".into(),
            EventKind::Rewound(_) => "The conversation went back to an earlier prompt.".into(),
            _ => return,
        };
        self.steps.push(Step::Note { text });
    }

    fn add(&mut self, message: &Message) {
        match message {
            Message::User(prompt) => self.steps.push(Step::Told { text: prompt.text.clone() }),
            Message::Assistant(answer) => {
                self.steps.extend(thinking(answer).map(|text| Step::Thought { text: text.into() }));
                if !answer.text.trim().is_empty() {
                    self.steps.push(Step::Said { text: answer.text.clone() });
                }
                self.steps.extend(answer.calls.iter().map(|call| Step::Call {
                    id: call.id.clone(),
                    tool: call.name.clone(),
                    summary: call.summary(),
                    input: call.input.clone(),
                    output: String::new(),
                    is_error: false,
                }));
            }
            Message::Result(result) => {
                let is_its = |step: &&mut Step| match step {
                    Step::Call { id, .. } => *id == result.call_id,
                    _ => false,
                };
                if let Some(Step::Call { output, is_error, .. }) =
                    self.steps.iter_mut().rfind(is_its)
                {
                    output.clone_from(&result.text);
                    *is_error = result.is_error;
                }
            }
        }
    }

    fn time(&mut self, event: &EventKind, at: i64, is_workflow: bool) {
        let is_start = matches!(event, EventKind::Started(_));
        // After a crash, its last stretch ends with the last thing that it did.
        if let Some(span) = self.spans.last_mut().filter(|_| self.is_live && !is_start) {
            span.to = at;
        }
        let waits_for = match event {
            EventKind::Finished(_) => {
                self.is_live = false;
                return;
            }
            _ if !self.is_live && !is_start => return,
            EventKind::Mail(_) | EventKind::Warning(_) | EventKind::RunResumed(_) => return,
            EventKind::Held(why) => Some(why.as_str()),
            _ if is_workflow => Some("its subagents"),
            EventKind::Started(start) if !start.resumed && start.parent.is_some() => {
                Some("its turn")
            }
            EventKind::CallStarted(call) if call.tool == "Agent" => Some("its subagents"),
            _ => None,
        };
        let goes_on = self.spans.last().is_some_and(|span| span.waits_for.as_deref() == waits_for);
        if is_start || !goes_on {
            self.spans.push(Span { from: at, to: at, waits_for: waits_for.map(Into::into) });
        }
        self.is_live = true;
    }
}

/// What a model thought, as each protocol keeps it.
fn thinking(answer: &Answer) -> impl Iterator<Item = &str> {
    let parts = answer.native.iter().flat_map(|native| &native.parts);
    let texts = parts.flat_map(|part| {
        let plain = ["thinking", "reasoning_content", "reasoning"].map(|key| &part[key]);
        let lists = ["summary", "content"].into_iter().filter(|_| part["type"] == "reasoning");
        let listed = lists.filter_map(|key| part[key].as_array()).flatten();
        plain.into_iter().chain(listed.map(|item| &item["text"]))
    });
    texts.filter_map(Value::as_str).filter(|text| !text.trim().is_empty())
}
