//! Choosing a subagent. Among its tools a small model overlooks the list, so it is asked apart.

use std::sync::Arc;

use serde_json::json;

use super::prompt::{Part, Script};
use crate::types::message::{Message, PromptKind, ToolCall};
use crate::util::text::{head, one_line};

const LABEL: &str = "Agent:";
const NOBODY: &str = "none";
const NO_AGENT: Entry = Entry {
    name: NOBODY,
    about: "Anything else: talk, a question of general knowledge, or an ordinary small edit or step.",
};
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
/// Specialists that are shown and never offered. Their examples teach that a symptom points to a field.
const MADE_UP: [Entry; 4] = [
    Entry { name: "latex-typesetter", about: "Typesets papers and books with LaTeX." },
    Entry { name: "midi-engineer", about: "Works on MIDI and audio plug-ins." },
    Entry { name: "fpga-designer", about: "Designs FPGA logic in Verilog and VHDL." },
    Entry { name: "gis-mapper", about: "Works with maps and geographic data." },
];
const MADE_UP_EXAMPLES: [(&str, &str); 6] = [
    ("Every line of the table gives an overfull hbox.", "latex-typesetter"),
    ("Notes hang after I let go of the sustain pedal.", "midi-engineer"),
    ("Add a FIFO between the two clock domains.", "fpga-designer"),
    ("Why are the parcels 100 m off after reprojecting?", "gis-mapper"),
    (r"Make \cite print the author and year.", "latex-typesetter"),
    ("Our VST crackles at small buffer sizes. Fix it.", "midi-engineer"),
];
/// A prompt that fits no agent better than another shows which names the model likes anyway.
const NEUTRAL: &str = "Please do this task.";
const LONGEST_PROMPT: usize = 600;

/// Which of `options` should get a prompt.
pub struct Question {
    /// The agents and their examples, which `asked` or `neutral` follows.
    pub system: Vec<Part>,
    pub asked: Vec<Part>,
    pub neutral: Vec<Part>,
    /// Profiles that show the form, which an option's own and then `prompt` follow.
    pub samples: Vec<Part>,
    pub prompt: String,
    pub options: Vec<Candidate>,
}

pub struct Candidate {
    pub name: String,
    /// What it is for, up to where the next prompt that it was sent would stand.
    pub profile: String,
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

    fn purpose(&self, longest: usize) -> String {
        let lines = self.lines(longest).filter(|line| !line.starts_with("When NOT"));
        Vec::from_iter(lines).join("\n")
    }

    fn profile(&self, examples: &[(&str, &str)]) -> String {
        let own = examples.iter().filter(|(_, name)| *name == self.name);
        format!(
            "Assistant: {}\nAbout: {}\nRequests that developers sent to it:\n{}",
            self.name,
            self.purpose(260),
            String::from_iter(own.map(|(prompt, _)| format!("{prompt}\n")))
        )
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
        let (mut general, specialists): (Vec<_>, Vec<_>) =
            entries(system).into_iter().partition(has_example);
        if general.is_empty() && specialists.is_empty() {
            return None;
        }
        general.push(NO_AGENT);
        let option =
            |it: &Entry| Candidate { name: it.name.into(), profile: it.profile(&EXAMPLES) };
        let [asked, neutral] = [head(prompt, LONGEST_PROMPT), NEUTRAL].map(|prompt| {
            let mut script = Script::default();
            script.ask(prompt, LABEL);
            script.0
        });
        let samples = MADE_UP[..3].iter().map(|entry| entry.profile(&MADE_UP_EXAMPLES) + "\n");
        Some(Self {
            system: introduction(&specialists, &general).0,
            asked,
            neutral,
            samples: vec![Part::Text(samples.collect())],
            prompt: one_line(prompt, LONGEST_PROMPT) + "\n",
            options: specialists.iter().chain(&general).map(option).collect(),
        })
    }
}

fn introduction(specialists: &[Entry], general: &[Entry]) -> Script {
    let listed = |entries: &[Entry]| entries.iter().map(Entry::listed).collect::<String>();
    let mut script = Script::default();
    script.open_system(&format!(
        "You route each request in a software project to an agent. If it is about the field of \
         a specialist, choose that specialist.\n\nSpecialists:\n{}{}\nGeneral agents:\n{}",
        listed(&MADE_UP),
        listed(specialists),
        listed(general),
    ));
    script.close();
    // The model seldom gives a name that it has seen no example of, so a purpose stands in for one.
    let purposes = Vec::from_iter(specialists.iter().map(|entry| entry.purpose(200)));
    let own = purposes.iter().zip(specialists).map(|(purpose, entry)| (&**purpose, entry.name));
    let mut fixed = EXAMPLES.to_vec();
    fixed.retain(|(_, name)| general.iter().any(|entry| entry.name == *name));
    for (prompt, name) in interleaved([fixed, own.collect(), MADE_UP_EXAMPLES.to_vec()]) {
        script.ask(prompt, LABEL).text(" ").text(name).close();
    }
    script
}

/// Each list spread evenly among the others, since the last examples weigh most.
fn interleaved<T>(lists: [Vec<T>; 3]) -> impl Iterator<Item = T> {
    let mut placed = Vec::new();
    for (list, shift) in lists.into_iter().zip([0.5, 0.6, 0.7]) {
        let length = list.len() as f32;
        placed
            .extend(list.into_iter().enumerate().map(|(n, it)| ((n as f32 + shift) / length, it)));
    }
    placed.sort_by(|one, other| one.0.total_cmp(&other.0));
    placed.into_iter().map(|(_, it)| it)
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
