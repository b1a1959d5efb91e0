//! The flags of a map.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Item;
use crate::runtime::Task;
use crate::types::error::Error;
use crate::types::options::Options;
use crate::util::text::{hash, one_line};

const PLACEHOLDER: &str = "{item}";

// clap would make a plain doc comment the description of the command.
#[doc = concat!("What to run for each item, and where the results go: the flags of `map`.")]
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(args_override_self = true)]
#[command(mut_arg("agent", |flag| flag.required(true).help("The agent that each item gets")))]
#[command(mut_arg("isolation", |flag| flag.help("Give each item a git worktree of its own")))]
#[command(mut_arg("main_model", |flag| flag.help("The model of each item's agent alone")))]
#[command(mut_arg("append_system_prompt", |flag| flag.help("Add to the agent's system prompt")))]
#[command(mut_arg("max_turns", |flag| flag.help("Model requests of each item's agent")))]
#[command(mut_arg("max_agents", |flag| flag.help("Subagents below each item's [default: 200]")))]
#[non_exhaustive]
pub struct MapArgs {
    /// Each agent's brief, with {item} where the item goes
    #[arg(short, long, alias = "print", allow_hyphen_values = true)]
    pub prompt: String,
    /// One item a line; `-` is stdin
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub items: PathBuf,
    /// Gets one line of JSON for each item. Items that it shows as completed are not run again
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub out: PathBuf,
    /// Merge each completed item's worktree into the working files
    #[arg(long)]
    pub merge: bool,
    /// Fail an item if any subagent below it did not complete
    #[arg(long)]
    pub fail_on_subagent: bool,
    /// What is printed: the summary as text or JSON, or each item's line and then the summary
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    #[serde(skip)]
    pub output_format: MapFormat,
    /// The agent, its permissions, and the limits of the whole batch.
    #[command(flatten)]
    pub options: Options,
}

/// What a map prints on stdout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum MapFormat {
    /// The summary, in words
    #[default]
    Text,
    /// The summary, as one object
    Json,
    /// Each line of the out file as it is written, and then that object
    StreamJson,
}

impl MapArgs {
    /// Checks the flags and reads the items.
    pub fn read_items(&self) -> Result<Vec<Item>, Error> {
        if !self.prompt.contains(PLACEHOLDER) {
            return Err(Error::usage("the prompt has no {item}, so no agent would see its item"));
        }
        if self.options.check.as_ref().is_some_and(|check| check.contains(PLACEHOLDER)) {
            return Err(Error::usage(
                "--check cannot hold {item}, since an item is never put in a shell command. \
                 In a worktree, `git diff --name-only HEAD` lists the files that the agent edited",
            ));
        }
        super::items::read(&self.items)
    }

    /// The task of one item. Its number keeps the branches of like items apart.
    pub fn task(&self, item: &Item) -> Task {
        let prompt = self.prompt.replace(PLACEHOLDER, &item.text);
        let description = format!("{}: {}", item.number, one_line(&item.text, 60));
        Task { description, is_item: true, ..Task::new(self.agent(), prompt) }
    }

    /// A name for the agent and the prompt, which marks each line of the out file.
    pub(super) fn job(&self) -> String {
        hash(format!("{}\0{}", self.agent().to_lowercase(), self.prompt).as_bytes())[..16].into()
    }

    fn agent(&self) -> &str {
        self.options.agent.as_deref().unwrap_or("general-purpose")
    }
}
