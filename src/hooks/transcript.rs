//! Hooks expect an agent's history in a file: one message a line.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::session::{AgentHandle, Session};
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};

pub fn path(session: &Session, agent: &str) -> PathBuf {
    session.folder().join(format!("{agent}.jsonl"))
}

/// Adds the messages that are new. A process begins the file anew, since the last may have died
/// in the middle of a line.
pub async fn update(session: &Session, agent: &AgentHandle) -> Result<(), Error> {
    let mut written = agent.transcribed.lock().await;
    let add_line = |lines: &mut String, event: Event| {
        if let EventKind::Message(message) = event.kind {
            lines.push_str(&format!("{}\n", serde_json::json!(message)));
        }
    };
    let own = Selection::Agent(agent.id.clone());
    let (lines, last) =
        session.journal.replay_after(*written, own, String::new(), add_line).await?;
    let is_new = std::mem::take(&mut *written) == 0;
    let mut options = File::options();
    options.create(true).write(true).truncate(is_new).append(!is_new).mode(0o600);
    let file = options.open(path(session, &agent.id));
    file.and_then(|mut file| file.write_all(lines.as_bytes())).map_err(Error::failed)?;
    *written = last;
    Ok(())
}
