//! An item whose every write was refused has not been done, whatever its agent says.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::runtime::Outcome;
use crate::types::receipt::{Denial, Receipt};
use crate::util::text::one_line;

/// Fails an item that has changed nothing for want of permission. Its agent began in `folder`.
pub fn judge(outcome: &mut Outcome, folder: &Path) {
    if !outcome.is_completed() || outcome.receipts().any(|it| !it.files_changed.is_empty()) {
        return;
    }
    let took = Duration::from_millis(outcome.main.duration_ms);
    let began = SystemTime::now().checked_sub(took).unwrap_or(SystemTime::UNIX_EPOCH);
    let may_have_written = |it: &Receipt| !it.files_changed_complete && !it.commands.is_empty();
    let is_unsure = outcome.receipts().any(may_have_written);
    let left_undone = |denial: &&Denial| {
        if denial.tool_name == "Bash" {
            return denial.lacked_approval && !is_unsure;
        }
        // A command may have written what the tool could not.
        let file = denial.tool_input["file_path"].as_str().map(|path| folder.join(path));
        let written = file.and_then(|file| file.metadata().ok()?.modified().ok());
        ["Edit", "Write", "MergeWorktree"].contains(&&*denial.tool_name)
            && !(is_unsure && written.is_some_and(|time| time >= began))
    };
    let refused = outcome.receipts().flat_map(|it| &it.denials).find(left_undone);
    if let Some(Denial { tool_name, reason, .. }) = refused {
        let why =
            format!("it changed nothing, and {tool_name} was refused: {}", one_line(reason, 300));
        outcome.fail(why);
    }
}
