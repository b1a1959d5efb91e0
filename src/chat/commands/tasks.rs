//! `/tasks`: the background commands, and their logs.

use std::time::Duration;

use deputize::BackgroundCommand;
use ratatui::style::Stylize;
use ratatui::text::Span;

use crate::chat::draw::{BLUE, Block, GREEN, RED, row};
use crate::chat::labels;
use crate::chat::pager::{Pager, Topic};
use crate::chat::state::Chat;

const REFRESH: Duration = Duration::from_millis(250);

pub fn state(job: &BackgroundCommand) -> Span<'static> {
    match job.ending.as_deref() {
        None => "running".fg(BLUE),
        Some("exit 0") => "exit 0".fg(GREEN),
        Some("stopped") => "stopped".dim(),
        Some(other) => other.to_owned().fg(RED),
    }
}

impl Chat {
    pub(super) fn list_tasks(&mut self) {
        let jobs = self.conversation.background_commands();
        if jobs.is_empty() {
            return self.note("No command has run in the background. Ctrl-T lists the subagents.");
        }
        let entry = |job: BackgroundCommand| {
            let mut detail = row![state(&job), " · ".dim()];
            detail.extend(self.tree.get(&job.agent).map(labels::name));
            let label = row![job.command.clone()];
            (job, label, detail)
        };
        let entries = jobs.into_iter().rev().map(entry).collect();
        self.choose("Background commands".bold(), entries, |chat, job| {
            chat.pager =
                Some(Pager::new(Topic::Log(job.id.clone()), job.command.bold(), Vec::new()));
            chat.follow_log(job.id, None);
        });
    }

    /// Keeps the pager on the command's log, of which it has `shown` this much.
    fn follow_log(&mut self, id: String, shown: Option<String>) {
        let Some(pager) = self.pager.as_mut().filter(|it| it.topic == Topic::Log(id.clone()))
        else {
            return;
        };
        let jobs = self.conversation.background_commands();
        let log = self.conversation.command_log(&id).unwrap_or_default();
        if shown.as_ref() != Some(&log) {
            let text = if log.trim().is_empty() {
                "No output.".dim()
            } else {
                log.trim_end().to_owned().into()
            };
            pager.show(vec![Block::text(text)]);
        }
        if jobs.iter().any(|job| job.id == id && job.ending.is_none()) {
            self.spawn(
                async |_| tokio::time::sleep(REFRESH).await,
                |chat, ()| chat.follow_log(id, Some(log)),
            );
        }
    }
}
