//! An MCP server for a program that can only be given a command to start.
//!
//! That command is a shell that joins its input and output to two named pipes in a private folder.
//! So no port is opened, and it works from a sandbox and for any program that uses this library.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::BufReader;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::lending::{self, Lent, SERVER};
use super::process::{Heard, Process, read_line, write_lines};
use crate::types::message::ToolResult;
use crate::util::json::string;

const SCRIPT: &str = r#"cat <"$1" & exec cat >"$0""#;
/// A client gives up on a call that shows no progress, commonly after a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Bridge {
    to_program: mpsc::UnboundedSender<Value>,
    /// The progress token of each call that has no answer yet, by its id.
    open_calls: Arc<Mutex<HashMap<String, Value>>>,
    /// Cancelled once the program has listed the tools.
    pub listed: CancellationToken,
    /// Cancelled if it has stopped waiting for a call.
    pub given_up: CancellationToken,
}

/// Open for both reading and writing, it neither waits for the other end nor closes with it.
fn named_pipe(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` is a valid C string for the length of the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    File::options().read(true).write(true).open(path)
}

impl Bridge {
    /// Serves `lent` for as long as `process` lasts. Also gives the server as ACP describes one.
    pub fn open(
        folder: &Path,
        lent: Arc<Lent>,
        process: &mut Process,
    ) -> io::Result<(Self, Value)> {
        let paths = ["calls", "results"].map(|name| folder.join(name));
        let calls = pipe::Receiver::from_file(named_pipe(&paths[0])?)?;
        let results = pipe::Sender::from_file(named_pipe(&paths[1])?)?;
        let (to_program, messages) = mpsc::unbounded_channel();
        let bridge = Self {
            to_program,
            open_calls: Arc::default(),
            listed: CancellationToken::new(),
            given_up: CancellationToken::new(),
        };
        process.tasks.spawn(write_lines(results, messages));
        process.tasks.spawn(bridge.clone().serve(calls, lent, process.sender.clone()));
        process.tasks.spawn(bridge.clone().beat());
        let arguments = ["-c", SCRIPT, &paths[0].to_string_lossy(), &paths[1].to_string_lossy()];
        Ok((bridge, json!({"name": SERVER, "command": "/bin/sh", "args": arguments, "env": []})))
    }

    async fn serve(self, pipe: pipe::Receiver, lent: Arc<Lent>, calls: mpsc::Sender<Heard>) {
        let mut pipe = BufReader::new(pipe);
        while let Some(line) = read_line(&mut pipe).await {
            let Ok(message) = serde_json::from_slice::<Value>(&line) else { continue };
            let params = &message["params"];
            match string(&message["method"]) {
                "tools/call" => {
                    let token = params["_meta"]["progressToken"].clone();
                    self.open_calls.lock().insert(message["id"].to_string(), token);
                    let _ = calls.send(Heard::Call(message)).await;
                }
                "notifications/cancelled" => {
                    if self.open_calls.lock().contains_key(&params["requestId"].to_string()) {
                        self.given_up.cancel();
                    }
                }
                _ if message["id"].is_null() => {}
                method => {
                    let _ = self.to_program.send(lent.serve(&message));
                    if method == "tools/list" {
                        self.listed.cancel();
                    }
                }
            }
        }
    }

    async fn beat(self) {
        for beats in 1_u64.. {
            tokio::time::sleep(HEARTBEAT).await;
            for token in self.open_calls.lock().values().filter(|token| !token.is_null()) {
                let params = json!({"progressToken": token, "progress": beats});
                let method = "notifications/progress";
                let _ = self
                    .to_program
                    .send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
            }
        }
    }

    pub fn answer(&self, id: &Value, result: &ToolResult) {
        self.open_calls.lock().remove(&id.to_string());
        let _ = self.to_program.send(lending::answer(id, result));
    }
}
