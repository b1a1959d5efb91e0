//! Reading a file whole, and putting a change to one on the record.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::session::{AgentHandle, Context};
use crate::types::event::{Edit, EventKind};
use crate::types::message::ToolCall;
use crate::util::path::resolve;
use crate::util::text::{clip, hash};

/// Larger files can be read in parts, but not edited.
pub const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_HOOK_DIFF: usize = 8 << 10;

/// A file's content, or `None` if there is no such file.
pub fn content(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match std::fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(about) if !about.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(about) if about.len() > LARGEST_FILE => Err(io::Error::other("it is over 16 MiB")),
        _ => std::fs::read(path).map(Some),
    }
}

pub fn unified_diff(name: &str, before: Option<&[u8]>, after: Option<&[u8]>) -> String {
    let label = |side, exists| if exists { format!("{side}/{name}") } else { "/dev/null".into() };
    let old_label = label("a", before.is_some());
    let new_label = label("b", after.is_some());
    match (str::from_utf8(before.unwrap_or_default()), str::from_utf8(after.unwrap_or_default())) {
        (Ok(old), Ok(new)) => {
            let diff = similar::TextDiff::configure()
                .timeout(Duration::from_millis(200))
                .diff_lines(old, new);
            diff.unified_diff().header(&old_label, &new_label).to_string()
        }
        _ => format!("Binary files {old_label} and {new_label} differ\n"),
    }
}

/// A file as its agent has just written it, before hooks run.
pub struct Written {
    real: PathBuf,
    content: Vec<u8>,
}

impl Written {
    pub fn by(call: &ToolCall, cx: &Context) -> Option<Self> {
        if !["Edit", "Write"].contains(&call.name.as_str()) {
            return None;
        }
        let real = resolve(&cx.absolute(call.input["file_path"].as_str()?));
        let content = content(&real).ok()??;
        let is_seen = cx.tool_state.lock().seen.get(&real) == Some(&hash(&content));
        is_seen.then_some(Self { real, content })
    }

    /// Shows the agent what has changed since, as by a formatter, so that it may edit on.
    pub fn catch_up(self, cx: &Context) -> Option<String> {
        let Self { real, content: before } = self;
        let now = content(&real).ok()??;
        if now == before {
            return None;
        }
        let shown = cx.shown(&real);
        let diff = unified_diff(&shown, Some(&before), Some(&now));
        let diff = clip(&cx.services.secrets.mask(&diff), LONGEST_HOOK_DIFF).into_owned();
        cx.emit(EventKind::FileRead(real.to_string_lossy().into(), hash(&now)));
        if !real.starts_with(cx.scratch()) {
            record(&cx.handle, "", &real, &shown, Some(before), Some(now));
        }
        Some(format!("\n\nWhile hooks ran, the file changed:\n{diff}"))
    }
}

/// Records a change, with both contents, so that it can be shown and undone.
pub fn record(
    agent: &AgentHandle,
    call_id: &str,
    path: &Path,
    shown: &str,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
) {
    agent.emit(EventKind::Edited(Arc::new(edit(agent, call_id, path, shown, before, after))));
}

/// The record of a change. The contents before and after it are stored.
pub(super) fn edit(
    agent: &AgentHandle,
    call_id: &str,
    path: &Path,
    shown: &str,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
) -> Edit {
    Edit {
        call_id: call_id.to_owned(),
        path: path.to_string_lossy().into(),
        shown: shown.to_owned(),
        diff: clip(&unified_diff(shown, before.as_deref(), after.as_deref()), 64 << 10)
            .into_owned(),
        before: before.map(|content| agent.journal.keep(content)),
        after: after.map(|content| agent.journal.keep(content)),
        mode: None,
    }
}
