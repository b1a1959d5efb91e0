//! A model of your own, and subagents started by code. It needs no key and no network.
//!
//! `cargo run --example own_model -- '*.md' '*.rs'` lists the files that match each pattern.

use std::error::Error;

use deputize::message::{Answer, Message, ToolCall};
use deputize::model::{Model, ModelError, Reply, Request};
use deputize::{Conversation, Definition, Options, Task, async_trait};
use serde_json::json;

/// Stands where a client of your inference service would: it calls Glob, then reports.
struct Finder;

#[async_trait]
impl Model for Finder {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let answer = match request.messages.last().map(|message| &**message) {
            Some(Message::User(brief)) => {
                let pattern = brief.text.lines().last().unwrap_or_default();
                Answer::new("", vec![ToolCall::new("Glob", json!({"pattern": pattern}))])
            }
            Some(Message::Result(found)) => Answer::new(&found.text, Vec::new()),
            _ => return Err(ModelError::Fatal("there is nothing to answer".into())),
        };
        Ok(answer.into())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    let mut options = Options::default();
    options.home = Some(home.path().to_owned());
    options.model = Some("finder-model".into());

    let mut finder = Definition::new("finder", "Finds files", "You find files.");
    finder.tools = Some(vec!["Glob".into()]);
    let conversation =
        Conversation::builder(options).agent(finder).model("finder-model", Finder).open()?;

    let batch = conversation.batch("Find files")?;
    let mut running = Vec::new();
    for pattern in std::env::args().skip(1) {
        running.push(batch.start(Task::new("finder", pattern)).await?);
    }
    for delegation in running {
        let receipt = delegation.outcome().await.main;
        println!("{} ({}):\n{}\n", receipt.description, receipt.status, receipt.report);
    }
    Ok(())
}
