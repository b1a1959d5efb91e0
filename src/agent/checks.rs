//! The commands that must pass before an agent counts as completed.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::conclude::MOST_FAILURES;
use super::originals::Originals;
use super::{Agent, Halt};
use crate::acceptance::Check;
use crate::baseline::Restated;
use crate::policy::gate;
use crate::shell::{self, LONGEST_CHECK, Reach};
use crate::tool::Bash;
use crate::types::event::{Activity, EventKind};
use crate::types::message::ToolCall;
use crate::types::receipt::{self, Status, listed};
use crate::util::disk::blocking;
use crate::util::text::clip;
use crate::worktree::{MergeCheck, Worktree};

impl Agent {
    /// Notes what its checks begin from, before it can change that.
    pub async fn note_originals(&self) -> Result<(), Halt> {
        self.with_originals(|_| Ok(())).await?;
        let cx = &self.cx;
        let checks = &self.acceptance.checks;
        if checks.is_empty() {
            return Ok(());
        }
        let Some(worktree) = self.worktree() else { return Ok(()) };
        let hidden = cx.session.rules.read().hidden_paths(&cx.scope());
        worktree.update_checks(|kept| {
            // The checks of all who have worked there stand.
            if !kept.revisited {
                kept.commands.retain(|old| checks.iter().any(|it| it.command == old.command));
            }
            // Any other is kept once it has been let through.
            for check in checks.iter().filter(|check| check.trusted) {
                kept.add(self.for_merge(&check.command, check.network));
            }
            kept.setup.clone_from(&cx.services.config.worktree_setup);
            kept.hidden.extend(hidden.iter().map(|path| self.in_project(path)));
        })?;
        Ok(())
    }

    /// Notes how it has stopped, by which a later run knows whether to begin anew.
    pub async fn note_ending(&self, is_completed: bool) {
        // Without the note, the next run keeps the originals.
        let _ = self.with_originals(move |originals| originals.close(is_completed)).await;
    }

    /// The output of the first check that fails, if one does.
    pub async fn run_checks(&mut self) -> Result<Option<String>, Halt> {
        let earlier = self.cx.handle.read(|it| it.check.as_ref().map(|check| check.attempts));
        let attempts = earlier.unwrap_or(0) + 1;
        let tests = self.with_originals(|originals| Ok(originals.tests_changed())).await?;
        let mut tests_changed = tests.unwrap_or_default();
        for check in self.acceptance.checks.clone() {
            self.cx.slot.take(&self.cx.handle).await;
            self.cx.handle.activity(Activity::Checking);
            let ran = self.run_check(&check).await;
            let exit_code = ran.as_ref().ok().map(|(ran, _)| ran.exit_code);
            let mut restored = None;
            if let Ok((_, Some(restated))) = &ran {
                tests_changed.extend(restated.restored.union(&restated.assigned).cloned());
                restored = listed(restated.restored.iter().cloned());
            }
            self.record(EventKind::Checked(receipt::Check {
                command: check.command.clone(),
                exit_code,
                attempts,
                tests_changed: tests_changed.iter().cloned().collect(),
            }));
            let failed = |why| {
                Halt::new(Status::CheckFailed, format!("the check `{}` {why}", check.command))
            };
            let (ran, _) = ran.map_err(|why| failed(format!("did not run. {why}")))?;
            if ran.exit_code == 0 {
                continue;
            }
            let note = restored.map_or(String::new(), |files| {
                format!("It ran {files} as before the task, which does not say to change that.\n")
            });
            let output = self.cx.services.secrets.mask(&ran.text);
            if check.is_hidden || self.history.failed_checks >= MOST_FAILURES {
                let times =
                    if check.is_hidden { String::new() } else { format!(" {MOST_FAILURES} times") };
                let output = clip(&output, 1000);
                return Err(failed(format!("failed{times}:\n{note}{output}")));
            }
            return Ok(Some(format!(
                "The check `{}` failed. Fix the cause, then report again.\n{note}{output}",
                check.command
            )));
        }
        self.note_repaired()?;
        Ok(None)
    }

    /// A repair has passed the checks of its merge, which need not run on the same files again.
    fn note_repaired(&self) -> Result<(), Halt> {
        let is_repair = self.cx.handle.start().repair.is_some();
        let Some(worktree) = self.worktree().filter(|_| is_repair) else { return Ok(()) };
        let folder = self.in_project(&self.cx.folder);
        Ok(worktree.update_checks(|kept| {
            kept.revisited = kept.commands.iter().any(|check| check.folder != folder);
        })?)
    }

    async fn run_check(&self, check: &Check) -> Result<(shell::Ran, Option<Restated>), String> {
        let cx = &self.cx;
        let mut call = ToolCall::new("Bash", json!({"command": check.command}));
        let reach = if check.trusted {
            gate::record_start(cx, &call, !cx.is_read_only());
            cx.trusted_reach(check.network)
        } else {
            let admitted = gate::admit(cx, &Bash, &mut call).await;
            admitted.map_err(|fault| gate::record(cx, &call, fault))?.reach
        };
        cx.session.journal.flush(true).await.map_err(|error| error.to_string())?;
        let command = call.input["command"].as_str().unwrap_or(&check.command);
        let given = command.to_owned();
        let restated = self.with_originals(move |originals| originals.restate(&given)).await?;
        if let (Some(worktree), Some(restated)) = (self.worktree(), &restated) {
            let kept = worktree.update_checks(|kept| {
                kept.add(self.for_merge(command, reach != Reach::Confined { network: false }));
                kept.assigned.extend(restated.assigned.iter().cloned());
                kept.ran_originals |= !restated.restored.is_empty();
            });
            kept.map_err(|error| error.to_string())?;
        }
        let command = restated.as_ref().map_or(command, |it| &it.command);
        let ran = shell::run_check(cx, command, &cx.folder, reach.for_check(), LONGEST_CHECK).await;
        Ok((ran.map_err(|error| error.to_string())?, restated))
    }

    /// Does `work` with what its checks began from, if it has checks and can change files.
    async fn with_originals<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Originals) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, String> {
        if self.acceptance.checks.is_empty() || self.cx.bounds.read_only {
            return Ok(None);
        }
        let commands: Vec<String> =
            self.acceptance.checks.iter().map(|it| it.command.clone()).collect();
        // To quote a check is not to ask for a change to the files that it names.
        let mut task = self.history.task.text();
        for command in &commands {
            task = task.replace(&format!("runs `{command}`"), "");
            if command.contains(' ') {
                task = task.replace(command, "");
            }
        }
        let cx = self.cx.clone();
        let done = blocking(move || work(&mut Originals::open(&cx, task, &commands)?)).await;
        done.map(Some).map_err(|error| format!("cannot keep the check's original files: {error}"))
    }

    /// The worktree that it was given, and not that of an agent above it.
    fn worktree(&self) -> Option<&Worktree> {
        let cx = &self.cx;
        cx.bounds.worktree.as_deref().filter(|_| cx.handle.start().worktree)
    }

    fn for_merge(&self, command: &str, network: bool) -> MergeCheck {
        MergeCheck::new(command, self.in_project(&self.cx.folder), network)
    }

    /// `path` from the root, if it is in the agent's checkout or the user's.
    fn in_project(&self, path: &Path) -> PathBuf {
        let roots = [&self.cx.bounds.checkout, &self.cx.services.places.root];
        roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path).into()
    }
}
