//! Runs the real program.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::{PATIENCE, POLL, Server, wait_until};

/// The provider key that the program is given.
pub const KEY: &str = "dummy-key-for-tests";

/// A command line in the making.
pub struct Deputize {
    command: Command,
    input: Option<Vec<u8>>,
    limit: Duration,
}

impl Deputize {
    pub fn new(mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        Self { command, input: None, limit: PATIENCE }
    }

    pub fn anthropic(self, model: &Server) -> Self {
        self.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", KEY)
    }

    pub fn openai(self, model: &Server) -> Self {
        self.env("OPENAI_BASE_URL", format!("{}/v1", model.url)).env("OPENAI_API_KEY", KEY)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs in `folder`, from the project's root.
    pub fn cwd(mut self, folder: impl AsRef<Path>) -> Self {
        let folder = self.command.get_current_dir().unwrap().join(folder);
        self.command.current_dir(folder);
        self
    }

    /// Arguments that go before those of `run` or `spawn`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.command.args(arguments);
        self
    }

    /// Pipes `input` in, and closes the pipe.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(input.into()), ..self.open_stdin() }
    }

    /// Leaves a pipe open for [`Running::send`].
    pub fn open_stdin(mut self) -> Self {
        self.command.stdin(Stdio::piped());
        self
    }

    pub fn time_limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    #[track_caller]
    pub fn run(self, arguments: &[&str]) -> Run {
        self.spawn(arguments).wait()
    }

    /// Runs `-p PROMPT --output-format json`.
    #[track_caller]
    pub fn ask(self, prompt: &str) -> Run {
        self.run(&["-p", prompt, "--output-format", "json"])
    }

    pub fn spawn(mut self, arguments: &[&str]) -> Running {
        let mut child = self.command.args(arguments).spawn().expect("the program starts");
        let mut stdin = child.stdin.take();
        if let Some(input) = self.input {
            let mut pipe = stdin.take().unwrap();
            thread::spawn(move || pipe.write_all(&input));
        }
        let stdout = Capture::new(child.stdout.take().unwrap());
        let stderr = Capture::new(child.stderr.take().unwrap());
        Running { child, stdin, stdout, stderr, limit: self.limit }
    }
}

/// The program at work. Dropping it kills it.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
    limit: Duration,
}

impl Running {
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Blocks until it has printed `text`, to either stream.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let printed = || self.stdout().contains(text) || self.stderr().contains(text);
        wait_until(&format!("the program prints {text:?}"), printed);
    }

    /// Writes a line to its input.
    pub fn send(&mut self, line: &str) {
        writeln!(self.stdin.as_mut().expect("started with open_stdin"), "{line}").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ctrl-C.
    #[track_caller]
    pub fn interrupt(self) -> Run {
        self.signal(Signal::INT);
        self.wait()
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(self) -> Run {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Closes its input and waits for its end.
    #[track_caller]
    pub fn wait(mut self) -> Run {
        self.stdin = None;
        let start = Instant::now();
        loop {
            let is_read = self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
            if let (true, Some(status)) = (is_read, self.child.try_wait().unwrap()) {
                let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
                return Run { code, stdout: self.stdout(), stderr: self.stderr() };
            }
            assert!(start.elapsed() < self.limit, "the program did not end");
            thread::sleep(POLL);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The test runner shows this only if the test fails.
        println!("--- stdout\n{}\n--- stderr\n{}", self.stdout(), self.stderr());
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// How the program ended. Death by a signal has the code that a shell would give it.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "the exit code; stderr has:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// The JSON that it printed; of several values, the last.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.events().pop().expect("JSON on stdout")
    }

    /// Every JSON value that it printed.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let values = serde_json::Deserializer::from_str(&self.stdout).into_iter();
        values.collect::<Result<_, _>>().expect("only JSON on stdout")
    }

    /// The receipts of the agents called `name`.
    #[track_caller]
    pub fn receipts(&self, name: &str) -> Vec<Value> {
        let result = self.json();
        let all = result["agents"].as_array().expect("receipts in the result");
        all.iter().filter(|receipt| receipt["name"] == name).cloned().collect()
    }

    /// The receipt of the one agent called `name`.
    #[track_caller]
    pub fn receipt(&self, name: &str) -> Value {
        let mut receipts = self.receipts(name);
        assert_eq!(receipts.len(), 1, "the number of agents called {name}");
        receipts.remove(0)
    }
}
