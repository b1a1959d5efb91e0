//! The commands that must pass before an agent counts as completed.

use std::time::Duration;

use serde_json::json;

use super::terms::MOST_FAILURES;
use super::{Agent, Halt};
use crate::event::{Activity, CallStart, EventKind};
use crate::message::ToolCall;
use crate::receipt::{self, Status};
use crate::text::clip;
use crate::tool::{Bash, gate, shell};

const LONGEST_CHECK: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Check {
    pub command: String,
    /// The user or a trusted folder wrote it, so it needs no approval.
    pub trusted: bool,
    pub network: bool,
}

impl Agent {
    /// The output of the first check that fails, if one does.
    pub(super) async fn run_checks(&mut self) -> Result<Option<String>, Halt> {
        let attempts = 1 + self
            .cx
            .recorder
            .read(|receipt| receipt.check.as_ref().map_or(0, |check| check.attempts));
        for check in self.terms.checks.clone() {
            self.slot.take(&self.cx.recorder).await;
            self.cx.recorder.activity(Activity::Checking);
            let ran = self.run_check(&check).await;
            let exit_code = ran.as_ref().ok().map(|ran| ran.exit_code);
            self.record(EventKind::Checked(receipt::Check {
                command: check.command.clone(),
                exit_code,
                attempts,
                tests_changed: Vec::new(),
            }));
            let failed = |why| {
                Halt::new(Status::CheckFailed, format!("the check `{}` {why}", check.command))
            };
            let ran = ran.map_err(|why| failed(format!("did not run. {why}")))?;
            let output = self.cx.commons.secrets.mask(&ran.text);
            if ran.exit_code != 0 && self.history.failed_checks >= MOST_FAILURES {
                return Err(failed(format!(
                    "failed {MOST_FAILURES} times:\n{}",
                    clip(&output, 1000)
                )));
            }
            if ran.exit_code != 0 {
                return Ok(Some(format!(
                    "The check `{}` failed. Fix the cause, then report again.\n{output}",
                    check.command
                )));
            }
        }
        Ok(None)
    }

    async fn run_check(&self, check: &Check) -> Result<shell::Ran, String> {
        let cx = &self.cx;
        let mut call = ToolCall::new("Bash", json!({"command": check.command}));
        let reach = match check.trusted {
            true => {
                let (call_id, tool, summary) = (call.id.clone(), call.name.clone(), call.summary());
                let writes_unseen = !cx.is_read_only();
                cx.emit(EventKind::CallStarted(CallStart {
                    call_id,
                    tool,
                    summary,
                    writes_unseen,
                }));
                cx.trusted_reach(check.network)
            }
            false => match gate::admit(cx, &Bash, &mut call).await {
                Ok((reach, _)) => reach,
                Err(fault) => return Err(gate::record(cx, &call, fault)),
            },
        };
        cx.commons.journal.store.flush(true).await.map_err(|error| error.to_string())?;
        shell::run(
            cx,
            call.input["command"].as_str().unwrap_or(&check.command),
            &cx.folder,
            reach.for_check(),
            LONGEST_CHECK,
        )
        .await
    }
}
