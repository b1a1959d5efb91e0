//! Slash commands. Any other prompt, a skill's `/name` included, goes to the main agent.

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, UnstructuredCommandInput,
};
use deputize::{Conversation, Error, Input, Outcome};

use super::blocking;
use crate::shared::workflows;
use deputize::console::count;

/// Each command's name, what it does, and what may follow it.
const COMMANDS: [(&str, &str, Option<&str>); 6] = [
    ("agents", "List the subagents that @name can start", None),
    ("compact", "Replace the history with a summary", Some("what to keep")),
    ("continue", "Resume a run that was interrupted, stopped or paused", None),
    ("merge", "Merge a subagent's worktree, or list those that wait", Some("branch")),
    ("model", "Show or change the main agent's model", Some("model")),
    ("workflows", "List the workflows, or keep one that the main agent wrote", Some("save NAME")),
];

pub enum Done {
    Ran(Box<Outcome>),
    /// The answer of a command that needs no model, as Markdown.
    Said(String),
}

pub fn available(conversation: &Conversation) -> Vec<AvailableCommand> {
    let mut skills = workflows::callable(conversation);
    skills.retain(|(name, _)| COMMANDS.iter().all(|(taken, ..)| name != taken));
    let skills = skills.iter().map(|(name, purpose)| (&**name, &**purpose, Some("arguments")));
    let command = |(name, purpose, hint): (&str, &str, Option<&str>)| {
        let input = hint.map(UnstructuredCommandInput::new);
        AvailableCommand::new(name, purpose).input(input.map(AvailableCommandInput::Unstructured))
    };
    COMMANDS.into_iter().chain(skills).map(command).collect()
}

pub async fn perform(conversation: &Arc<Conversation>, input: Input) -> Result<Done, Error> {
    let typed = input.text.trim();
    let (first, rest) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let outcome = match (first, rest.trim()) {
        _ if input.best_of.is_some() => conversation.run(input).await,
        ("/agents" | "/continue", rest) if !rest.is_empty() => {
            return Err(Error::Usage(format!("{first} takes nothing after it")));
        }
        ("/agents", _) => return agents(conversation.clone()).await.map(Done::Said),
        ("/merge", "") => return worktrees(conversation).await.map(Done::Said),
        ("/merge", branch) => return merge(conversation, branch).await.map(Done::Said),
        ("/workflows", words) => {
            return workflows::command(conversation, words).await.map(Done::Said);
        }
        ("/model", name) => {
            if !name.is_empty() {
                conversation.set_model(name)?;
            }
            return Ok(Done::Said(format!("The main agent runs on `{}`.", conversation.model()?)));
        }
        ("/compact", wishes) => conversation.compact(wishes).await,
        ("/continue", _) => conversation.carry_on().await,
        _ => conversation.run(input).await,
    };
    Ok(Done::Ran(Box::new(outcome?)))
}

async fn agents(conversation: Arc<Conversation>) -> Result<String, Error> {
    let agents = blocking(move || conversation.agents()).await?;
    let lines = agents.iter().filter(|agent| agent.is_delegable()).map(|agent| {
        let purpose = agent.description.lines().next().unwrap_or_default();
        format!("- `@{}`: {purpose}\n", agent.handle())
    });
    Ok(lines.collect())
}

async fn worktrees(conversation: &Conversation) -> Result<String, Error> {
    let waiting = conversation.worktrees().list().await?;
    if waiting.is_empty() {
        return Ok("No worktree waits to be merged.".into());
    }
    let lines = waiting.iter().map(|worktree| {
        let files = count(worktree.files.len(), "file");
        format!("- `/merge {}`: {} ({files})\n", worktree.branch, worktree.task)
    });
    Ok(lines.collect())
}

async fn merge(conversation: &Conversation, branch: &str) -> Result<String, Error> {
    let files = conversation.merge_worktree(branch).await?;
    Ok(format!("Merged `{branch}`: {} changed.", count(files.len(), "file")))
}
