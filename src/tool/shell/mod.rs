//! Running a shell command for an agent, with bounded time and output.

mod programs;
mod watch;

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

pub use self::watch::Author;
use self::watch::{Failure, Watch};
pub use super::spawn::Reach;
use super::{Context, spawn};
use crate::process::Group;

const LONGEST_OUTPUT: usize = 30_000;

/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;

/// A command that has ended.
pub struct Ran {
    /// Its output, and the runtime's notes on how it ended.
    pub text: String,
    pub exit_code: i32,
    /// The folder that it ended in.
    pub folder: Option<PathBuf>,
}

/// Runs a command that the user wrote.
pub async fn run(
    cx: &Arc<Context>,
    script: &str,
    cwd: &Path,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, String> {
    run_as(Author::User, cx, script, cwd, reach, limit).await
}

pub async fn run_as(
    author: Author,
    cx: &Arc<Context>,
    script: &str,
    cwd: &Path,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, String> {
    let mut command = spawn::shell(cx, cwd, reach).await?;
    let watch = Watch::new(script, author);
    command.args(watch.arguments()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let failed = |error: io::Error| format!("Cannot run the command in {}: {error}", cwd.display());
    let group = Group::spawn(&mut command).map_err(failed)?;
    drop(command);
    let exit = wait(group, limit, LONGEST_OUTPUT.min(cx.result_room())).await.map_err(failed)?;

    let (failures, stderr) = watch.read(&exit.stderr, &exit.stdout);
    let (folder, complaint) = match stderr.trim_end() {
        folder if folder.starts_with('/') => (Some(cx.absolute(folder)), ""),
        complaint => (None, complaint),
    };
    let mut lines = vec![exit.stdout.trim_end().to_owned(), complaint.to_owned()];
    let mut exit_code = exit.code.unwrap_or(TIMED_OUT);
    match exit.code {
        None => lines
            .push(format!("Timed out after {} and was killed.", humantime::format_duration(limit))),
        Some(0) => {
            exit_code = failures.first().map_or(0, |first| first.exit_code);
            lines.extend(failures.iter().map(|Failure { command, exit_code }| {
                format!("Exit code {exit_code} from `{command}`, though the script ended with 0.")
            }));
        }
        Some(code) => lines.push(format!("Exit code {code}")),
    }
    lines.extend(spawn::notes(cx, reach, exit_code != 0));
    lines.retain(|line| !line.is_empty());
    Ok(Ran { text: lines.join("\n"), exit_code, folder })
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
