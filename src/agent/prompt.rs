//! An agent's system prompt and tool list. They are made once and never change, since prompt
//! caches and thinking signatures depend on them.

use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::session::Context;
use crate::tool::Toolbox;
use crate::types::error::Error;
use crate::types::message::ToolSpec;

const SUBAGENT: &str = include_str!("../../agents/prompts/subagent.md");
const DELEGATION: &str = include_str!("../../agents/prompts/delegation.md");

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// What finds it in the store.
    #[serde(skip)]
    pub hash: String,
    /// Its bytes in a request, roughly.
    #[serde(skip)]
    pub size: usize,
}

/// The parts of a system prompt that are not in the agent's definition.
pub struct Surroundings<'a> {
    /// The subagents that it may start.
    pub listing: &'a str,
    /// The text of its preloaded skills.
    pub preloaded: &'a str,
    pub appended: Option<&'a str>,
}

impl Setup {
    /// Makes and stores the setup. What siblings share comes first.
    pub fn new(cx: &Context, toolbox: &Toolbox, around: &Surroundings) -> Self {
        let (definition, knowledge) = (&cx.definition, &cx.knowledge);
        let has = |tool| toolbox.get(tool).is_some();
        let can_write = has("Write") && !cx.bounds.read_only;
        let sections = [
            Some(definition.prompt.clone()),
            (!cx.is_main()).then(|| SUBAGENT.to_owned()),
            has("Agent").then(|| format!("{DELEGATION}\nSubagents:\n{}", around.listing)),
            has("Skill").then(|| {
                format!(
                    "# Skills\nLoad one with the Skill tool when it fits.\n{}",
                    knowledge.skills.listing()
                )
            }),
            Some(around.preloaded.to_owned()),
            (!definition.skips_instructions).then(|| knowledge.instructions.text.clone()),
            definition.memory.as_ref().map(|memory| memory.prompt(can_write)),
            around.appended.map(str::to_owned),
            Some(environment(cx, has("Bash"))),
        ];
        let sections = sections
            .iter()
            .flatten()
            .map(|section| section.trim())
            .filter(|section| !section.is_empty());
        let system =
            cx.commons.secrets.mask(&sections.collect::<Vec<_>>().join("\n\n")).into_owned();
        let mut setup = Self { system, tools: toolbox.specs(), hash: String::new(), size: 0 };
        let stored = serde_json::json!(setup).to_string().into_bytes();
        setup.size = stored.len();
        setup.hash = cx.commons.journal.store.keep(stored);
        setup
    }

    pub async fn load(journal: &Journal, hash: &str) -> Result<Self, Error> {
        let stored = journal.blob(hash).await?;
        let setup = serde_json::from_slice(&stored)
            .map_err(|error| Error::failed(format!("the store is damaged: {error}")))?;
        Ok(Self { hash: hash.to_owned(), size: stored.len(), ..setup })
    }
}

fn environment(cx: &Context, has_shell: bool) -> String {
    let bounds = &cx.bounds;
    let mut text = format!(
        "Working folder: {}\nProject root: {}\nPlatform: {}\nDate: {}",
        cx.cwd().display(),
        bounds.checkout.display(),
        std::env::consts::OS,
        jiff::ZonedDateTime::now().date(),
    );
    if let Some(worktree) = &bounds.worktree {
        text.push_str(&format!(
            "\nThis is an isolated git worktree on the branch {}. Paths in your task that lead to {} mean the same \
             files here. What you leave is committed for you.",
            worktree.branch,
            cx.commons.places.root.display()
        ));
    }
    match &bounds.write_paths {
        _ if bounds.read_only && has_shell => {
            text.push_str("\nYou are read-only. Commands run confined, with no network.")
        }
        Some(paths) if !bounds.read_only => {
            let paths: Vec<String> = paths.iter().map(|path| cx.shown(path)).collect();
            text.push_str(&format!("\nYou can write only in: {}", paths.join(", ")));
        }
        _ => {}
    }
    text
}
