//! Choosing a subagent. Among its tools a small model overlooks the list, so it is asked apart.

use std::sync::Arc;

use serde_json::json;

use super::prompt::{Part, Script};
use crate::types::message::{Message, PromptKind, ToolCall};
use crate::util::text::{head, one_line};

const NOBODY: &str = "none";
/// The main agent can do what these do.
const NOT_OFFERED: [&str; 2] = ["general-purpose", "Bash"];
const EXAMPLES: [(&str, &str); 15] = [
    ("What uses send_mail?", "Explore"),
    ("Good morning", NOBODY),
    ("Look for flaws in parser.c.", "Code-reviewer"),
    ("What is a mutex?", NOBODY),
    ("Prove that the cache works.", "Verifier"),
    ("Fix the typo in main.c", NOBODY),
    ("Where do we compute the shipping cost?", "Explore"),
    ("How would we best add offline support?", "Plan"),
    ("Stash my changes.", NOBODY),
    ("Is this patch good enough to merge?", "Code-reviewer"),
    ("What is in this repository?", "Explore"),
    ("Explain how floats are rounded.", NOBODY),
    ("Test whether my fix holds for empty input.", "Verifier"),
    ("Follow parse_order to all of its callers.", "Explore"),
    ("Show me setup.cfg", NOBODY),
];
/// A prompt that fits no agent better than another shows which names the model likes anyway.
const NEUTRAL: &str = "Please do this task.";
const LONGEST_PROMPT: usize = 600;

/// Which of `names` should get a prompt.
pub struct Question {
    pub system: Vec<Part>,
    pub asked: Vec<Part>,
    pub neutral: Vec<Part>,
    pub names: Vec<String>,
}

/// An agent in the system prompt's list.
struct Entry<'a> {
    name: &'a str,
    about: &'a str,
}

impl Entry<'_> {
    /// Its description, without the dialogues that some hold, and its lists of cases.
    fn lines(&self, longest: usize) -> impl Iterator<Item = String> {
        self.about.lines().map(move |line| {
            let ends = ["Examples:", "Example:", "<example"].map(|mark| line.find(mark));
            one_line(&line[..ends.into_iter().flatten().min().unwrap_or(line.len())], longest)
        })
    }

    fn listed(&self) -> String {
        format!("- {}: {}\n", self.name, Vec::from_iter(self.lines(260)).join("\n  "))
    }

    /// What it is for, as if that were a prompt.
    fn example(&self) -> String {
        let lines = self.lines(200).filter(|line| !line.starts_with("When NOT"));
        Vec::from_iter(lines).join("\n")
    }
}

fn entries(system: &str) -> Vec<Entry<'_>> {
    let Some((_, rest)) = system.split_once("\nSubagents:\n- ") else { return Vec::new() };
    let list = rest.split("\n\n").next().and_then(|list| list.split("\n(").next());
    let entries = list.unwrap_or_default().split("\n- ").filter_map(|it| it.split_once(": "));
    let offered = entries.filter(|(name, _)| !NOT_OFFERED.contains(name));
    offered.map(|(name, about)| Entry { name, about }).collect()
}

impl Question {
    /// `None` if the main agent's `system` prompt lists nobody to choose.
    pub fn new(system: &str, prompt: &str) -> Option<Self> {
        let has_example = |entry: &Entry| EXAMPLES.iter().any(|(_, name)| *name == entry.name);
        let (general, specialists): (Vec<_>, Vec<_>) =
            entries(system).into_iter().partition(has_example);
        let mut names = Vec::from_iter(specialists.iter().chain(&general).map(|it| it.name.into()));
        if names.is_empty() {
            return None;
        }
        names.push(NOBODY.to_owned());

        let listed = |entries: &[Entry]| entries.iter().map(Entry::listed).collect::<String>();
        let mut script = Script::default();
        script.open_system(&format!(
            "You route each request in a software project to an agent. If it is about the field of \
             a specialist, choose that specialist.\n\nSpecialists:\n{}\nGeneral agents:\n{}\
             - {NOBODY}: Anything else: talk, a question of general knowledge, or an ordinary small \
             edit or step.",
            listed(&specialists),
            listed(&general),
        ));
        script.close();
        // The model seldom gives a name that it has seen no example of.
        for (prompt, name) in examples(&specialists) {
            if names.iter().any(|offered| offered == name) {
                ask(&mut script, &prompt).text(" ").text(name).close();
            }
        }
        let [asked, neutral] = [head(prompt, LONGEST_PROMPT), NEUTRAL].map(|prompt| {
            let mut script = Script::default();
            ask(&mut script, prompt);
            script.0
        });
        Some(Self { system: script.0, asked, neutral, names })
    }
}

/// The specialists' examples, spread evenly among the others, since the last ones weigh most.
fn examples<'a>(specialists: &[Entry<'a>]) -> Vec<(String, &'a str)> {
    let mut shown = Vec::new();
    for (n, (prompt, name)) in EXAMPLES.into_iter().enumerate() {
        shown.push(((n as f32 + 0.5) / EXAMPLES.len() as f32, prompt.to_owned(), name));
    }
    for (n, entry) in specialists.iter().enumerate() {
        shown.push(((n as f32 + 0.6) / specialists.len() as f32, entry.example(), entry.name));
    }
    shown.sort_by(|one, other| one.0.total_cmp(&other.0));
    shown.into_iter().map(|(_, prompt, name)| (prompt, name)).collect()
}

fn ask<'a>(script: &'a mut Script, prompt: &str) -> &'a mut Script {
    script.open("user").text(prompt).close();
    script.open_answer().text("Agent:")
}

/// The agent that an answer to the question names, if any.
pub fn agent(answer: &str) -> Option<&str> {
    Some(answer).filter(|name| *name != NOBODY)
}

/// A call that hands `agent` the user's own words, if nothing came before that they may refer to.
pub fn verbatim_call(agent: &str, history: &[Arc<Message>]) -> Option<ToolCall> {
    let mut texts = Vec::new();
    for message in history {
        let Message::User(prompt) = &**message else { return None };
        if prompt.kind == PromptKind::Plain {
            texts.push(&*prompt.text);
        }
    }
    let brief = texts.join("\n\n");
    let description = one_line(&brief, 40);
    let input = json!({"subagent_type": agent, "description": description, "prompt": brief});
    Some(ToolCall::new("Agent", input))
}
