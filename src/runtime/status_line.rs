//! The user's `statusLine`: a command whose output a front end shows.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::json;

use super::Conversation;
use crate::tree::Tree;
use crate::util::process;
use crate::util::text::{head, one_line};

const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_LINES: usize = 4;

/// A terminal's codes for colours and links.
static CODES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)").expect("it is valid")
});

/// What the `statusLine` command has printed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StatusLine {
    /// Its lines without their colours, or else why there are none.
    pub lines: Vec<String>,
    /// When it wants to be run again, even if nothing has changed.
    pub refresh: Option<Duration>,
}

impl Conversation {
    /// Runs the settings' `statusLine` command, if there is one, on the figures of `tree`.
    pub fn status_line(&self, tree: &Tree) -> Option<impl Future<Output = StatusLine> + use<>> {
        let services = self.session.services.clone();
        let settings = services.config.preferences.status_line.clone()?;
        let model = self.model().unwrap_or_default();
        let id = model.split_once('/').map_or(&*model, |(_, id)| id);
        let (used, window) =
            tree.main().map_or((0, 0), |main| (main.context.total(), main.start.context_window));
        let percent = used.saturating_mul(100).div_ceil(window.max(1)).min(100);
        let cwd = services.places.cwd.to_string_lossy();
        let input = json!({
            "session_id": self.id(),
            "cwd": cwd,
            "version": env!("CARGO_PKG_VERSION"),
            "model": {"id": id, "display_name": id},
            "workspace": {"current_dir": cwd, "project_dir": services.places.root.to_string_lossy()},
            "cost": {"total_cost_usd": tree.spent().cost_usd},
            "context_window": {
                "context_window_size": window,
                "total_input_tokens": used,
                "used_percentage": percent,
                "remaining_percentage": 100 - percent,
            },
        });
        Some(async move {
            let run = async {
                let mut command = process::command(process::shell(), &services.secrets)?;
                command.args(["-c", &settings.command]).current_dir(&services.places.cwd);
                command.env("CLAUDE_PROJECT_DIR", &services.places.root);
                process::output(command, input.to_string().as_bytes(), TIMEOUT).await
            };
            let text = match run.await {
                Ok(output) if output.status.success() || !output.stdout.is_empty() => {
                    String::from_utf8_lossy(&output.stdout).into_owned()
                }
                Ok(output) => {
                    let said = one_line(&String::from_utf8_lossy(&output.stderr), 400);
                    format!("statusLine failed ({}) {said}", output.status)
                }
                Err(why) => format!("statusLine failed: {why}"),
            };
            let text = CODES.replace_all(&text, "");
            let text = services.secrets.mask(&text);
            let padding = " ".repeat(settings.padding.into());
            let lines = text.trim_end().lines().take(MOST_LINES);
            StatusLine {
                lines: lines.map(|line| format!("{padding}{}", head(line, 1000))).collect(),
                refresh: settings.refresh_interval.map(|it| Duration::from_secs(it.max(1).into())),
            }
        })
    }
}
