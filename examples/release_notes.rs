//! An agent defined in code, with a tool of its own, on the provider that you have set up.
//!
//! Run `cargo run --example release_notes` in a git repository. It shows each step, asks before
//! anything is written, and stops on Ctrl-C.

use std::error::Error;

use deputize::event::{Ask, Decision, EventKind, MAIN};
use deputize::message::ToolSpec;
use deputize::{Conversation, Definition, Options, Tool, async_trait};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

struct Today;

#[async_trait]
impl Tool for Today {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("Today", "Today's date.", json!({"type": "object", "properties": {}}))
    }

    fn is_read_only(&self) -> bool {
        true
    }

    async fn call(&self, _: Value) -> Result<String, String> {
        Ok(jiff::ZonedDateTime::now().date().to_string())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let prompt = "You turn the last ten commits into dated release notes in NOTES.md.";
    let mut writer = Definition::new("note-writer", "Writes release notes", prompt);
    writer.tools = Some(["Bash(git log *)", "Read", "Write", "Today"].map(String::from).into());

    let mut options = Options::default();
    options.agent = Some(writer.name.clone());
    let conversation =
        Conversation::builder(options).agent(writer).tool(Today).interactive().open()?;

    let mut events = conversation.events();
    let mut typed = BufReader::new(tokio::io::stdin()).lines();
    let mut open_question = None;
    let mut run = std::pin::pin!(conversation.run("Write the release notes."));
    let outcome = loop {
        tokio::select! {
            outcome = &mut run => break outcome?,
            _ = tokio::signal::ctrl_c() => {
                conversation.stop(MAIN);
            }
            line = typed.next_line(), if open_question.is_some() => {
                let agrees = line?.is_some_and(|line| line.trim() == "y");
                let decision = if agrees { Decision::Once } else { Decision::Refuse(None) };
                if let Some(question) = open_question.take() {
                    conversation.answer(question, decision);
                }
            }
            Some(event) = events.next(), if open_question.is_none() => match event.kind {
                EventKind::CallStarted(call) => println!("{} {:?}", call.tool, call.summary),
                EventKind::Asked(question) => {
                    if let Ask::Approval { call, .. } = &question.ask {
                        println!("Allow {} {:?}? [y/N]", call.name, call.summary());
                    }
                    open_question = Some(question.id);
                }
                _ => {}
            },
        }
    };
    println!("{}\n\n{}", outcome.main.report, outcome.main.footer());
    // Returning would wait for a read of stdin that Ctrl-C may have left behind.
    std::process::exit(i32::from(!outcome.is_completed()))
}
