//! Hooks that are commands.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Failure;
use crate::config::{Hook, HookEvent};
use crate::session::user_program::{Hold, Program};
use crate::session::{Context, Services};
use crate::shell::{self, Exit};
use crate::util::process::{self, Group};

pub fn folder_of(services: &Services, hook: &Hook) -> PathBuf {
    services.places.root.join(&hook.folder).components().collect()
}

/// A command's words, before it is given a place to run.
pub struct Words {
    words: Vec<String>,
    is_script: bool,
}

impl Words {
    pub fn of_script(text: &str, needs_bash: bool) -> Self {
        let shell = if needs_bash { process::shell() } else { Path::new("/bin/sh") };
        Self { words: vec![shell.display().to_string(), "-c".into(), text.into()], is_script: true }
    }

    pub fn of_program(words: &[String], folder: &Path) -> Self {
        let expand =
            |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", &folder.to_string_lossy());
        Self { words: words.iter().map(expand).collect(), is_script: false }
    }

    /// A hook that acts on an agent's work runs where that is. One that guards a call runs in the
    /// user's checkout, out of the agent's reach.
    pub fn command(
        self,
        services: &Services,
        cx: Option<&Context>,
        event: HookEvent,
        hook: &Hook,
    ) -> io::Result<Command> {
        let Self { words, is_script } = self;
        let folder = folder_of(services, hook);
        let mut variables = hook.variables.clone();
        variables.push(("CLAUDE_PROJECT_DIR".to_owned(), folder.display().to_string()));
        let acts = matches!(
            event,
            HookEvent::PostToolUse
                | HookEvent::PostToolUseFailure
                | HookEvent::Stop
                | HookEvent::SubagentStop
        );
        if let Some(cx) = cx
            && let Some(worktree) = &cx.bounds.worktree
            && acts
        {
            let program = Program { words, is_script, variables, folder: &folder };
            return program.on(worktree, cx, Hold::Hook);
        }
        let mut command = process::command(&words[0], &services.secrets)?;
        command.args(&words[1..]).current_dir(&folder).envs(variables);
        Ok(command)
    }
}

pub async fn execute(
    command: io::Result<Command>,
    limit: Duration,
    input: String,
) -> Result<Exit, Failure> {
    let group =
        Group::spawn(command?.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut group = group?;
    let stdin = group.child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A hook need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        exit = shell::wait(group, limit, super::LONGEST_OUTPUT) => Ok(exit?),
        never = feed => never,
    }
}
