//! Starting a program for an agent, in its sandbox if it has one.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::Error;
use crate::sandbox::Sandbox;
use crate::session::Context;
use crate::util::disk::blocking;
use crate::util::process::{self, Group};

/// Tells the agent's own git index to pass over these paths.
const SKIP: &str =
    r#"git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin"#;

/// How far a command may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Free,
    Confined {
        network: bool,
    },
    /// Confined, in a sandbox that shows only what the user will get.
    Check {
        network: bool,
    },
}

impl Reach {
    /// The same reach, for a command that judges the agent's work.
    pub fn for_check(self) -> Self {
        match self {
            Self::Confined { network } => Self::Check { network },
            other => other,
        }
    }
}

impl Context {
    /// The reach of a command that the user wrote: it needs no approval, but the bounds hold.
    pub fn trusted_reach(&self, network: bool) -> Reach {
        if self.is_confined() { Reach::Confined { network } } else { Reach::Free }
    }
}

/// A shell in `cwd`, with these arguments.
pub async fn shell(
    cx: &Arc<Context>,
    cwd: &Path,
    reach: Reach,
    arguments: &[String],
) -> Result<Command, Error> {
    let secrets = &cx.services.secrets;
    secrets.learn_subfolders(&cx.services.places.root).await;
    let failed = |error| Error::Start { folder: cwd.to_owned(), error };
    let mut command = match reach {
        Reach::Free => {
            let mut command = process::command(process::shell(), secrets).map_err(failed)?;
            command.current_dir(cwd).args(arguments);
            command
        }
        Reach::Confined { network } | Reach::Check { network } => {
            cx.visit_worktrees_in(&arguments.concat());
            let shared = cx.clone();
            let is_check = reach == Reach::Check { network };
            let make =
                move || if is_check { shared.check_sandbox() } else { shared.next_sandbox() };
            let sandbox = blocking(make).await.map_err(Error::Confine)?;
            hide_from_git(cx, &sandbox).await;
            let mut command =
                sandbox.command(process::shell(), cwd, network, secrets).map_err(failed)?;
            command.args(arguments.iter().map(|text| sandbox.script(text)));
            command
        }
    };
    super::environment::extend(&mut command, cx, reach);
    process::make_plain(&mut command);
    Ok(command)
}

/// What the agent should know of the confinement of a command that has ended.
pub fn notes(cx: &Context, reach: Reach, failed: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let network = match reach {
        Reach::Free => return notes,
        Reach::Check { .. } if !failed => return notes,
        Reach::Confined { network } | Reach::Check { network } => network,
    };
    let Ok(sandbox) = cx.sandbox() else { return notes };
    if failed {
        notes.push(sandbox.advice(network));
    }
    if reach == (Reach::Check { network }) {
        notes.push("A check does not see what earlier commands left in /tmp, in installed packages or in a read-only project.".into());
        return notes;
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
    let checkout = &cx.bounds.checkout;
    let hidden: Vec<_> = sandbox.hidden().iter().filter(|it| it.starts_with(checkout)).collect();
    let git = checkout.join(".git");
    let has_own_index =
        cx.bounds.worktree.is_some() || (git.is_dir() && sandbox.is_layered(&git.join("index")));
    if hidden.is_empty() || !has_own_index || !sandbox.is_new() {
        return;
    }
    let skip = async {
        let mut command =
            sandbox.command(process::shell(), checkout, false, &cx.services.secrets)?;
        let hidden = hidden.iter().filter_map(|path| path.strip_prefix(checkout).ok());
        command.args(["-c", SKIP, "bash"]).args(hidden).stdout(Stdio::null()).stderr(Stdio::null());
        Group::spawn(&mut command)?.child.wait().await
    };
    // Without a repository, or an index that it may write, there is nothing to tell.
    let _ = skip.await;
}
