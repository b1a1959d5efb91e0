//! A running program, and the lines of JSON that go to it and come from it.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::fault::Fault;
use crate::config::private_folder;
use crate::util::disk::remove_folder;
use crate::util::json::string;
use crate::util::process::{Ending, Group};

const LONGEST_LINE: u64 = 64 << 20;
/// Of what it prints that is not protocol, this many lines are kept for an error to quote.
const KEPT_LINES: usize = 8;
/// How long its standard error may take to close once it has ended.
const LAST_WORDS_WAIT: Duration = Duration::from_secs(1);
/// How long it may take from a greeting in plain text to its first message.
const GREETING_WAIT: Duration = Duration::from_secs(30);

/// A private folder that is removed with the process.
pub struct Folder(PathBuf);

impl Folder {
    pub fn within(parent: &Path) -> io::Result<Self> {
        let path = parent.join(format!("program-{}", uuid::Uuid::new_v4().simple()));
        private_folder(&path).map(|()| Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

/// What comes from a program.
pub enum Heard {
    Message(Value),
    /// A line of its standard error.
    Log(String),
    /// A call of a lent tool that came over the bridge.
    Call(Value),
    /// A line of its standard output that is no message.
    Text(String),
    Closed,
}

pub struct Process {
    group: Group,
    input: mpsc::UnboundedSender<Value>,
    output: mpsc::Receiver<Heard>,
    /// For other sources of what is heard.
    pub sender: mpsc::Sender<Heard>,
    /// Ended with it.
    pub tasks: JoinSet<()>,
    /// What came while an answer was awaited.
    backlog: VecDeque<Heard>,
    last_words: VecDeque<String>,
    has_spoken: bool,
    stall_timeout: Duration,
    stalls_at: Instant,
    last_id: u64,
    _folder: Folder,
}

/// The next line, or as much of it as is allowed. `None` at the end.
pub async fn read_line(pipe: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = pipe.take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

/// Writes each message as a line, so that nobody waits for a program that is slow to read.
pub async fn write_lines(
    mut pipe: impl AsyncWrite + Unpin,
    mut messages: mpsc::UnboundedReceiver<Value>,
) {
    while let Some(message) = messages.recv().await {
        if pipe.write_all(format!("{message}\n").as_bytes()).await.is_err() {
            return;
        }
    }
}

async fn forward(pipe: impl AsyncRead + Unpin, to: mpsc::Sender<Heard>, is_protocol: bool) {
    let mut pipe = BufReader::new(pipe);
    while let Some(line) = read_line(&mut pipe).await {
        let line = String::from_utf8_lossy(&line);
        let heard = match serde_json::from_str(&line) {
            _ if !is_protocol => Heard::Log(line.trim().to_owned()),
            Ok(message @ Value::Object(_)) => Heard::Message(message),
            _ => Heard::Text(line.trim().to_owned()),
        };
        let _ = to.send(heard).await;
    }
}

async fn read_output(stdout: ChildStdout, stderr: ChildStderr, to: mpsc::Sender<Heard>) {
    let mut log = pin!(forward(stderr, to.clone(), false));
    let mut protocol = pin!(forward(stdout, to.clone(), true));
    tokio::select! {
        () = &mut protocol => drop(timeout(LAST_WORDS_WAIT, log).await),
        () = &mut log => protocol.await,
    }
    let _ = to.send(Heard::Closed).await;
}

impl Process {
    pub fn start(
        command: &mut Command,
        ending: Ending,
        folder: Folder,
        stall_timeout: Duration,
    ) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group::spawn_with(ending, command)?;
        let child = &mut group.child;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (input, messages) = mpsc::unbounded_channel();
        let (sender, output) = mpsc::channel(256);
        let mut tasks = JoinSet::new();
        tasks.spawn(write_lines(stdin, messages));
        tasks.spawn(read_output(stdout, stderr, sender.clone()));
        Ok(Self {
            group,
            input,
            output,
            sender,
            tasks,
            backlog: VecDeque::new(),
            last_words: VecDeque::new(),
            has_spoken: false,
            stall_timeout,
            stalls_at: Instant::now(),
            last_id: 0,
            _folder: folder,
        })
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.group.child.try_wait(), Ok(None))
    }

    /// Counts its silence from now.
    pub fn wake(&mut self) {
        let longest = Duration::from_secs(365 * 24 * 3600);
        self.stalls_at = Instant::now() + self.stall_timeout.min(longest);
    }

    /// If it has ended, the next read says so.
    pub fn send(&mut self, message: Value) {
        self.wake();
        let _ = self.input.send(message);
    }

    /// Sends a JSON-RPC request, and returns its id.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    /// Sends a JSON-RPC request and waits for its result. What comes meanwhile is kept for later.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, Fault> {
        let id = self.request(method, params);
        loop {
            match self.receive().await? {
                Heard::Message(message) if is_answer(&message, id) => return result_of(message),
                Heard::Text(_) => {}
                other => self.backlog.push_back(other),
            }
        }
    }

    pub fn answer(&mut self, id: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    pub fn decline(&mut self, id: &Value) {
        self.send(unknown_method(id));
    }

    /// What it says next, or `None` if it says nothing until `deadline`.
    pub async fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Heard>, Fault> {
        if let Some(heard) = self.backlog.pop_front() {
            return Ok(Some(heard));
        }
        match deadline {
            Some(deadline) => timeout_at(deadline, self.receive()).await.ok().transpose(),
            None => self.receive().await.map(Some),
        }
    }

    async fn receive(&mut self) -> Result<Heard, Fault> {
        let heard = match timeout_at(self.stalls_at, self.output.recv()).await {
            Ok(Some(Heard::Closed) | None) | Err(_) if !self.has_spoken => {
                return Err(Fault::NoStart(self.last_words()));
            }
            Ok(Some(Heard::Closed) | None) => return Err(Fault::Ended(self.last_words())),
            Ok(Some(heard)) => heard,
            Err(_) => return Err(Fault::Silent),
        };
        if let Heard::Log(line) | Heard::Text(line) = &heard {
            self.keep(line);
        } else {
            self.has_spoken = true;
            self.wake();
        }
        if !self.has_spoken && matches!(heard, Heard::Text(_)) {
            self.stalls_at = self.stalls_at.min(Instant::now() + GREETING_WAIT);
        }
        Ok(heard)
    }

    fn keep(&mut self, line: &str) {
        if !line.is_empty() {
            let line = crate::util::text::one_line(line, 300);
            tracing::debug!(line, "a program says");
            self.last_words.push_back(line);
        }
        if self.last_words.len() > KEPT_LINES {
            self.last_words.pop_front();
        }
    }

    fn last_words(&mut self) -> String {
        self.last_words.make_contiguous().join("\n")
    }
}

pub fn is_answer(message: &Value, id: u64) -> bool {
    message["id"] == id && message["method"].is_null()
}

pub fn result_of(mut answer: Value) -> Result<Value, Fault> {
    let error = &answer["error"];
    if error.is_null() {
        return Ok(answer["result"].take());
    }
    let message = string(&error["message"]);
    Err(match &error["data"] {
        Value::Null => Fault::from_words(message),
        data => Fault::from_words(&format!("{message} {data}")),
    })
}

pub fn unknown_method(id: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}})
}
