//! Starting a program for an agent, in its sandbox if it has one.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::Context;
use crate::disk::blocking;
use crate::process::{self, Group};
use crate::sandbox::Sandbox;

/// Tells the agent's own git index to pass over these paths.
const SKIP: &str =
    r#"git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin"#;

/// How far a command may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Free,
    Confined { network: bool },
}

impl Reach {
    /// The same reach, for a command that judges the agent's work.
    pub fn for_check(self) -> Self {
        self
    }
}

impl Context {
    /// The reach of a command that the user wrote: it needs no approval, but the bounds hold.
    pub fn trusted_reach(&self, network: bool) -> Reach {
        if self.is_confined() { Reach::Confined { network } } else { Reach::Free }
    }
}

/// A shell in `cwd`, yet to be given its arguments.
pub async fn shell(cx: &Arc<Context>, cwd: &Path, reach: Reach) -> Result<Command, String> {
    let secrets = &cx.commons.secrets;
    let command = match reach {
        Reach::Free => process::command(process::shell(), secrets).map(|mut command| {
            command.current_dir(cwd);
            command
        }),
        Reach::Confined { network } => {
            let shared = cx.clone();
            blocking(move || shared.sandbox().map(drop))
                .await
                .map_err(|why| format!("Cannot confine the command: {why}"))?;
            let sandbox = cx.sandbox()?;
            hide_from_git(cx, sandbox).await;
            sandbox.command(process::shell(), cwd, network, secrets)
        }
    };
    let mut command =
        command.map_err(|error| format!("Cannot run the command in {}: {error}", cwd.display()))?;
    process::make_plain(&mut command);
    Ok(command)
}

/// What the agent should know of the confinement of a command that has ended.
pub fn notes(cx: &Context, reach: Reach, failed: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let Reach::Confined { network } = reach else { return notes };
    let Ok(sandbox) = cx.sandbox() else { return notes };
    if failed {
        notes.push(sandbox.advice(network));
    }
    if failed && !cx.is_confined() {
        notes.push("`unconfined: true` asks the user to let it write elsewhere.".into());
    }
    let discarded: Vec<String> = sandbox.discarded().iter().map(|path| cx.shown(path)).collect();
    if !discarded.is_empty() {
        notes.push(format!(
            "This agent is read-only, so these writes are discarded when it ends: {}",
            discarded.join(", ")
        ));
    }
    notes
}

/// A tracked file that is hidden looks changed or gone, which would break `git diff` and `git add`.
async fn hide_from_git(cx: &Context, sandbox: &Sandbox) {
    let (read_only, checkout) = (cx.is_read_only(), &cx.bounds.checkout);
    let has_run = std::mem::replace(&mut cx.workplace.lock().has_run[usize::from(read_only)], true);
    let hidden: Vec<_> = sandbox.hidden().iter().filter(|it| it.starts_with(checkout)).collect();
    let git = checkout.join(".git");
    let has_own_index =
        cx.bounds.worktree.is_some() || (git.is_dir() && sandbox.is_layered(&git.join("index")));
    if has_run || hidden.is_empty() || !has_own_index {
        return;
    }
    let skip = async {
        let mut command =
            sandbox.command(process::shell(), checkout, false, &cx.commons.secrets)?;
        command.args(["-c", SKIP, "bash"]).args(hidden).stdout(Stdio::null()).stderr(Stdio::null());
        Group::spawn(&mut command)?.child.wait().await
    };
    // Without a repository, or an index that it may write, there is nothing to tell.
    let _ = skip.await;
}
