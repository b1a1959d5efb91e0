//! A scripted model and a scratch project to run the program in.
//!
//! ```ignore
//! let project = Project::new();
//! project.write("a.txt", "hello");
//! let model = Server::new(|request| match request.turn {
//!     0 => Reply::call("Read", json!({"file_path": "a.txt"})),
//!     _ => Reply::text(&request.result().text),
//! });
//! let run = project.run(&model, &["-p", "What is in a.txt?"]).success();
//! assert_has(&run.stdout, "hello");
//! ```

mod program;
mod project;
mod reply;
mod request;
mod server;
mod wire;

use std::time::{Duration, Instant};

pub use program::{Deputize, KEY, Run, Running};
pub use project::{Project, program};
pub use reply::{Gate, Reply, Stop};
pub use request::{Protocol, Request, ToolCall, ToolResult};
pub use serde_json::{Value, json};
pub use server::Server;

/// How long anything may take. It only ends a test that hangs, so it allows for a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(5);

/// Blocks until `condition` holds. `what` names it if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(POLL);
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
