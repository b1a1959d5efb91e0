//! How one of a script's calls has ended.

use serde_json::Value;

use super::agents::Wanted;
use crate::session::AgentHandle;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

#[derive(Default)]
pub struct Done {
    pub id: u64,
    /// Where the script made it.
    pub place: String,
    pub value: Value,
    pub error: Option<String>,
    /// What to store, unless the call is to be made again next time.
    pub record: Option<(String, Value)>,
    /// If this result was given before, its position and what the run had used by then.
    pub replayed: Option<(usize, (u64, u64))>,
    /// It has changed files that earlier commands saw.
    pub changes_files: bool,
    /// It is an `agent()` call that did not complete, or a call that could not be made.
    pub shortfall: Option<String>,
    pub limit: Option<String>,
}

impl Done {
    /// The call could not be made.
    pub fn unmade(self, why: String, must_complete: bool) -> Self {
        let shortfall = must_complete.then(|| format!("{} (it did not start)", self.place));
        Self { error: Some(why), shortfall, ..self }
    }

    pub fn with(mut self, child: &AgentHandle, receipt: &Receipt, wanted: Wanted) -> Self {
        match wanted.of(receipt) {
            Ok(value) => self.value = value,
            Err(why) => self.error = Some(why),
        }
        if receipt.status != Status::Completed && wanted != Wanted::Receipt {
            let Receipt { id, description, status, .. } = receipt;
            self.shortfall = Some(format!("{} ({id}, {status})", one_line(description, 40)));
        }
        let start = child.start();
        self.changes_files =
            !receipt.files_changed.is_empty() && (!start.worktree || start.host.is_some());
        if receipt.status == Status::Budget && child.is_cut_off() {
            self.limit.clone_from(&receipt.error);
        }
        self
    }
}
