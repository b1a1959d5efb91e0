//! How each event changes a receipt.

use super::event::EventKind;
use super::message::Message;
use super::receipt::{ModelSource, Receipt, Status, push_new};

impl Receipt {
    /// Folds one of the agent's events into the receipt.
    pub fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::Started(start) => {
                if start.run != self.run {
                    *self = Self { worktree: self.worktree.take(), ..Self::new(&self.id) };
                }
                self.run = start.run;
                self.parent.clone_from(&start.parent);
                self.name.clone_from(&start.name);
                self.description.clone_from(&start.description);
                self.reason.clone_from(&start.reason);
                self.model.clone_from(&start.model);
                self.trigger = start.trigger;
                self.model_source = start.model_source;
                self.status = Status::Unfinished;
                self.error = None;
                self.structured_output = None;
            }
            EventKind::SkillModel(model) => {
                self.model.clone_from(model);
                self.model_source = ModelSource::Definition;
            }
            EventKind::FellBack(model) => {
                self.model.clone_from(model);
                self.model_source = ModelSource::Fallback;
            }
            EventKind::Message(message) => {
                if let Message::Assistant(answer) = &**message {
                    self.turns += 1;
                    self.tool_calls += answer.calls.len() as u32;
                    if !answer.text.trim().is_empty() {
                        self.report.clone_from(&answer.text);
                    }
                }
            }
            EventKind::Spent(usage, cost) => {
                self.usage += *usage;
                self.cost_usd = self.cost_usd.zip(*cost).map(|(sum, more)| sum + more);
            }
            EventKind::Estimated => self.usage_estimated = true,
            EventKind::CallStarted(call) => self.files_changed_complete &= !call.writes_unseen,
            EventKind::Edited(edit) => push_new(&mut self.files_changed, &edit.shown),
            EventKind::Command(command) => self.commands.push(command.clone()),
            EventKind::Denied(denial) => self.denials.push(denial.clone()),
            EventKind::Warning(text) => push_new(&mut self.warnings, text),
            EventKind::Checked(check) => self.check = Some(check.clone()),
            EventKind::WorktreeOpened(worktree) => {
                self.worktree = Some(worktree.clone());
                self.left_nothing = false;
            }
            EventKind::WorktreeClosed(files, commands) => {
                self.worktree_commands.clone_from(commands);
                self.files_changed.clone_from(files);
                self.files_changed_complete = true;
                self.left_nothing = commands.is_none();
                if commands.is_none() {
                    self.worktree = None;
                }
            }
            EventKind::Chose(choice) => self.best_of = Some(choice.clone()),
            EventKind::NotKept(work) => push_new(&mut self.not_kept, work),
            EventKind::Finished(receipt) => {
                let worktree_commands = self.worktree_commands.take();
                let not_kept = std::mem::take(&mut self.not_kept);
                let Self { run, left_nothing, .. } = *self;
                *self =
                    Self { run, worktree_commands, not_kept, left_nothing, ..Self::clone(receipt) };
            }
            _ => {}
        }
    }
}
