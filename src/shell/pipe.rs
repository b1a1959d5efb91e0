//! Reading what a process prints, until it ends or its time is up.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::util::process::Group;

/// How a process ended.
pub struct Exit {
    /// `None` if it ran out of time.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Waits for a process, and keeps `most` bytes of each of its outputs.
pub async fn wait(group: Group, limit: Duration, most: usize) -> io::Result<Exit> {
    let mut stdout = Ends::new(most);
    let mut stderr = Ends::new(most);
    let code = follow(group, limit, |bytes| stdout.keep(bytes), |bytes| stderr.keep(bytes)).await?;
    Ok(Exit { code, stdout: stdout.finish(), stderr: stderr.finish() })
}

/// Waits for the group's leader, not for its pipes: a process that it left behind may hold them
/// open. Then kills the group. Gives no exit code if time ran out.
pub async fn follow(
    mut group: Group,
    limit: Duration,
    on_stdout: impl FnMut(&[u8]),
    on_stderr: impl FnMut(&[u8]),
) -> io::Result<Option<i32>> {
    let mut stdout = Reader::new(group.child.stdout.take(), on_stdout);
    let mut stderr = Reader::new(group.child.stderr.take(), on_stderr);
    let status = tokio::select! {
        status = tokio::time::timeout(limit, group.child.wait()) => status.ok().transpose()?,
        () = stdout.follow() => None,
        () = stderr.follow() => None,
    };
    drop(group);
    stdout.drain();
    stderr.drain();
    Ok(status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or_default())))
}

struct Reader<P, F> {
    pipe: Option<P>,
    buffer: Vec<u8>,
    pass_on: F,
}

impl<P: AsyncRead + AsFd + Unpin, F: FnMut(&[u8])> Reader<P, F> {
    fn new(pipe: Option<P>, pass_on: F) -> Self {
        Self { pipe, buffer: vec![0; 16 << 10], pass_on }
    }

    /// Reads for ever.
    async fn follow(&mut self) {
        while let Some(pipe) = &mut self.pipe
            && let Ok(count @ 1..) = pipe.read(&mut self.buffer).await
        {
            (self.pass_on)(&self.buffer[..count]);
        }
        std::future::pending().await
    }

    fn drain(mut self) {
        // The pipe does not block. It holds 1 MiB at most, so any more is from an escaped writer.
        for _ in 0..64 {
            match self.pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut self.buffer[..])) {
                Some(Ok(count @ 1..)) => (self.pass_on)(&self.buffer[..count]),
                _ => break,
            }
        }
    }
}

/// The start and the end of some bytes.
pub struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    cut: usize,
}

impl Ends {
    pub fn new(most: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: most / 2, cut: 0 }
    }

    pub fn keep(&mut self, bytes: &[u8]) {
        let (early, late) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.cut += excess;
    }

    pub fn finish(mut self) -> String {
        if self.cut > 0 {
            self.head.extend(format!("\n[{} bytes cut]\n", self.cut).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
