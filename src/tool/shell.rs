//! Running a shell command for an agent, with bounded time and output.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::Context;
use crate::disk::blocking;
use crate::process::{self, Group};
use crate::sandbox::Sandbox;

/// Runs `$1` with both its outputs on stdout, and uses stderr to say where it ended up.
const WRAPPER: &str = r#"exec 9>&2 2>&1; trap 'pwd -P >&9' EXIT; eval "set --;$1""#;
/// Tells the agent's own git index to pass over these paths.
const SKIP: &str =
    r#"git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin"#;
const LONGEST_OUTPUT: usize = 30_000;

/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;

/// How far a command may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Free,
    Confined { network: bool },
}

/// A command that has ended.
pub struct Ran {
    /// Its output, and the runtime's notes on how it ended.
    pub text: String,
    pub exit_code: i32,
    /// The folder that it ended in.
    pub folder: Option<PathBuf>,
}

impl Context {
    /// The reach of a command that the user wrote: it needs no approval, but the bounds hold.
    pub fn trusted_reach(&self, network: bool) -> Reach {
        if self.is_confined() { Reach::Confined { network } } else { Reach::Free }
    }
}

pub async fn run(
    cx: &Arc<Context>,
    script: &str,
    cwd: &Path,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, String> {
    let shells =
        ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];
    let shell = shells
        .into_iter()
        .map(Path::new)
        .find(|path| path.exists())
        .unwrap_or(Path::new("/bin/sh"));
    let secrets = &cx.commons.secrets;
    let (command, sandbox) = match reach {
        Reach::Free => (process::command(shell, secrets), None),
        Reach::Confined { network } => {
            let shared = cx.clone();
            blocking(move || shared.sandbox().map(drop))
                .await
                .map_err(|why| format!("Cannot confine the command: {why}"))?;
            let sandbox = cx.sandbox()?;
            hide_from_git(cx, sandbox, shell).await;
            (sandbox.command(shell, cwd, network, secrets), Some((sandbox, network)))
        }
    };
    let start = |mut command: tokio::process::Command| {
        if sandbox.is_none() {
            command.current_dir(cwd);
        }
        command.args(["-c", WRAPPER, "bash", script]).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.envs([("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0"), ("PAGER", "cat")]);
        // The rules were applied to the command as a plain shell would read it.
        for name in ["CDPATH", "BASH_ENV", "BASHOPTS", "SHELLOPTS", "GLOBIGNORE"] {
            command.env_remove(name);
        }
        Group::spawn(&mut command)
    };
    let failed = |error: io::Error| format!("Cannot run the command in {}: {error}", cwd.display());
    let group = command.and_then(start).map_err(failed)?;
    let exit = wait(group, limit, LONGEST_OUTPUT.min(cx.result_room())).await.map_err(failed)?;

    let (folder, complaint) = match exit.stderr.trim_end() {
        folder if folder.starts_with('/') => (Some(PathBuf::from(folder)), ""),
        complaint => (None, complaint),
    };
    let mut lines = vec![exit.stdout.trim_end().to_owned(), complaint.to_owned()];
    match exit.code {
        None => lines
            .push(format!("Timed out after {} and was killed.", humantime::format_duration(limit))),
        Some(0) => {}
        Some(code) => lines.push(format!("Exit code {code}")),
    }
    if let Some((sandbox, network)) = sandbox {
        lines.extend((exit.code != Some(0)).then(|| sandbox.advice(network)));
        if exit.code != Some(0) && !cx.is_confined() {
            lines.push("`unconfined: true` asks the user to let it write elsewhere.".into());
        }
        let discarded: Vec<String> =
            sandbox.discarded().iter().map(|path| cx.shown(path)).collect();
        if !discarded.is_empty() {
            lines.push(format!(
                "This agent is read-only, so these writes are discarded when it ends: {}",
                discarded.join(", ")
            ));
        }
    }
    lines.retain(|line| !line.is_empty());
    Ok(Ran { text: lines.join("\n"), exit_code: exit.code.unwrap_or(TIMED_OUT), folder })
}

/// A tracked file that is hidden looks changed or gone, which would break `git diff` and `git add`.
async fn hide_from_git(cx: &Context, sandbox: &Sandbox, shell: &Path) {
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
        let mut command = sandbox.command(shell, checkout, false, &cx.commons.secrets)?;
        command.args(["-c", SKIP, "bash"]).args(hidden).stdout(Stdio::null()).stderr(Stdio::null());
        wait(Group::spawn(&mut command)?, Duration::from_secs(60), 0).await
    };
    // Without a repository, or an index that it may write, there is nothing to tell.
    let _ = skip.await;
}

/// How a process ended.
pub struct Exit {
    /// `None` if it ran out of time.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Waits for the group's leader, not for its pipes: a process that it left behind may hold them
/// open. Then kills the group.
pub async fn wait(mut group: Group, limit: Duration, most: usize) -> io::Result<Exit> {
    let mut stdout = Capture::new(group.child.stdout.take(), most);
    let mut stderr = Capture::new(group.child.stderr.take(), most);
    let status = tokio::select! {
        status = tokio::time::timeout(limit, group.child.wait()) => status.ok().transpose()?,
        () = stdout.follow() => None,
        () = stderr.follow() => None,
    };
    drop(group);
    let code =
        status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or_default()));
    Ok(Exit { code, stdout: stdout.finish(), stderr: stderr.finish() })
}

/// The start and the end of what comes through a pipe.
struct Capture<P> {
    pipe: Option<P>,
    buffer: Vec<u8>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    cut: usize,
}

impl<P: AsyncRead + AsFd + Unpin> Capture<P> {
    fn new(pipe: Option<P>, most: usize) -> Self {
        Self {
            pipe,
            buffer: vec![0; 16 << 10],
            head: Vec::new(),
            tail: VecDeque::new(),
            half: most / 2,
            cut: 0,
        }
    }

    fn keep(&mut self, count: usize) {
        let (early, late) = self.buffer[..count].split_at(count.min(self.half - self.head.len()));
        self.head.extend(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.cut += excess;
    }

    /// Reads for ever.
    async fn follow(&mut self) {
        while let Some(pipe) = &mut self.pipe
            && let Ok(count @ 1..) = pipe.read(&mut self.buffer).await
        {
            self.keep(count);
        }
        std::future::pending().await
    }

    fn finish(mut self) -> String {
        // The pipe does not block. It holds 1 MiB at most, so any more is from an escaped writer.
        for _ in 0..64 {
            match self.pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut self.buffer[..])) {
                Some(Ok(count @ 1..)) => self.keep(count),
                _ => break,
            }
        }
        if self.cut > 0 {
            self.head.extend(format!("\n[{} bytes cut]\n", self.cut).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
