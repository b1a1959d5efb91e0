//! Keeping the output of the user's `statusLine` command up to date.

use std::time::Duration;

use super::state::Chat;

/// The least time between two runs.
const PAUSE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct StatusLine {
    pub lines: Vec<String>,
    /// What the last run was told.
    shown: Option<Figures>,
    is_busy: bool,
    has_timer: bool,
}

#[derive(PartialEq)]
struct Figures {
    model: String,
    cost: Option<f64>,
    context: u64,
    is_running: bool,
}

impl Chat {
    /// Runs the command again if something that it may show has changed.
    pub fn refresh_status_line(&mut self) {
        let figures = Some(Figures {
            model: self.model.clone(),
            cost: self.tree.spent().cost_usd,
            context: self.tree.main().map_or(0, |main| main.context.total()),
            is_running: self.is_busy(),
        });
        if self.status_line.is_busy || self.status_line.shown == figures {
            return;
        }
        self.status_line.shown = figures;
        let Some(run) = self.conversation.status_line(&self.tree) else { return };
        self.status_line.is_busy = true;
        self.spawn(
            async |_| run.await,
            |chat, printed| {
                chat.status_line.lines = printed.lines;
                chat.after(PAUSE, |line| line.is_busy = false);
                if let Some(interval) = printed.refresh.filter(|_| !chat.status_line.has_timer) {
                    chat.status_line.has_timer = true;
                    chat.after(interval, |line| {
                        line.has_timer = false;
                        line.shown = None;
                    });
                }
            },
        );
    }

    fn after(&mut self, time: Duration, then: fn(&mut StatusLine)) {
        let wait = tokio::time::sleep(time);
        self.spawn(async |_| wait.await, move |chat, ()| then(&mut chat.status_line));
    }
}
