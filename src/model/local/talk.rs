//! Telling talk from work. Shown its tools, a small model calls one even for a greeting.

use super::engine::Engine;
use super::prompt::Script;
use super::writer::Listener;
use crate::model::ModelError;
use crate::types::message::Usage;

const LABEL: &str = "Kind:";
const TALK: &str = " talk";
const WORK: &str = " work";
const EXAMPLES: [(&str, &str); 16] = [
    ("Good morning", TALK),
    ("Fix the typo in main.c", WORK),
    ("What is a mutex?", TALK),
    ("Which port does the server use?", WORK),
    ("Yes, go ahead", WORK),
    ("Great, thank you", TALK),
    ("Stash my changes.", WORK),
    ("Explain how floats are rounded.", TALK),
    ("What does load_config return?", WORK),
    ("Who are you?", TALK),
    ("Try again", WORK),
    ("Show me setup.cfg", WORK),
    ("How many bytes are in a kilobyte?", TALK),
    ("Why does the build fail?", WORK),
    ("Tell me a joke", TALK),
    ("Write a function that sorts the rows.", WORK),
];
/// Work that is taken for talk gets a made-up answer, so talk must win by this much.
const MARGIN: f32 = 2.8;

/// Whether `prompt` can be answered with no tool.
pub fn is_talk(
    engine: &mut Engine,
    prompt: &str,
    listener: &Listener,
) -> Result<(bool, Usage), ModelError> {
    let (mut system, mut asked) = (Script::default(), Script::default());
    system.open_system(
        "You sort what a developer says to a coding agent. It is talk if it is a greeting or a \
         question of general knowledge. It is work if it is about the developer's own project, \
         or asks for something to be done.",
    );
    system.close();
    for (prompt, kind) in EXAMPLES {
        system.ask(prompt, LABEL).text(kind).close();
    }
    asked.ask(prompt, LABEL);
    engine.after(&system.0, &asked.0, listener, |writer| {
        let scores = writer.scores()?;
        let score = |kind| scores[writer.vocabulary().encode(kind)[0] as usize];
        Ok(score(TALK) - score(WORK) > MARGIN)
    })
}
