//! The chat's state as rows.

use std::time::{Duration, Instant, SystemTime};

use deputize::Mode;
use deputize::event::Activity;
use deputize::tree::{Agent, Doing, Wait};
use ratatui::style::Stylize;

use super::draw::{BLUE, GREEN, RED, Row, YELLOW, fit, row, rule};
use super::keys::Focus;
use super::pager::Topic;
use super::state::Chat;
use super::{commands, labels, panel};
use deputize::console;

const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];
const SPINNER_STEP: Duration = Duration::from_millis(200);

impl Chat {
    /// Takes the rows that will never change.
    pub fn finished_rows(&mut self, width: usize) -> Vec<Row> {
        self.transcript.blocks.drain(..).flat_map(|block| block.rows(width)).collect()
    }

    /// When the live rows will change though nothing happens. An idle chat has no such time.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let opening = self.inbox.opens_at().filter(|opening| *opening > now);
        opening.into_iter().chain(self.run.map(|_| now + SPINNER_STEP)).min()
    }

    /// At most `height` rows. The nearer a part is to the bottom, the better its claim to room.
    pub fn live_rows(&mut self, (width, height): (usize, usize), now: Instant) -> Vec<Row> {
        let focus = self.focus(now);
        let mut rows = match &mut self.menu {
            Some(menu) => menu.dialog.rows((width, height.saturating_sub(2)), None),
            None if self.pager.is_some() => Vec::new(),
            None => self.composer((width, height), focus),
        };
        if self.pager.is_some() {
            rows.splice(..0, self.pager_rows((width, height.saturating_sub(rows.len()))));
        } else {
            let room = |rows: &Vec<Row>| height.saturating_sub(rows.len() + 1);
            let is_request_shown = matches!(focus, Focus::Inbox | Focus::Input);
            if is_request_shown {
                rows.splice(..0, self.request((width, room(&rows)), focus));
            }
            let panel = match &self.selected {
                Some(id) => panel::browse(&self.tree, id, (width, room(&rows).min(height / 2))),
                None => panel::glance(&self.tree, (width, room(&rows).min(height * 2 / 5))),
            };
            rows.splice(..0, panel);
            let mut top = self.transcript.unfinished().map_or(vec![], |block| block.rows(width));
            top.push(Row::default());
            top.extend(self.activity(now, focus));
            rows.splice(..0, top);
        }
        rows[rows.len().saturating_sub(height)..].iter().map(|row| fit(row, width)).collect()
    }

    fn pager_rows(&mut self, size: (usize, usize)) -> Vec<Row> {
        let mut state = Row::default();
        let alert = self.alert();
        let Some(pager) = &mut self.pager else { return Vec::new() };
        let keys = match &pager.topic {
            Topic::Agent(id) => self.tree.get(id).map_or("", |agent| {
                state.extend([" · ".dim(), labels::doing(agent)]);
                panel::actions(agent)
            }),
            Topic::Worktree(_) => "m merge · x discard · ",
            Topic::Definition(_) => "e edit · ",
            Topic::Log(id) => {
                let job =
                    self.conversation.background_commands().into_iter().find(|it| it.id == *id);
                state.extend(job.iter().flat_map(|job| [" · ".dim(), commands::task_state(job)]));
                if job.is_some_and(|job| job.ending.is_none()) { "x stop · " } else { "" }
            }
            Topic::Plain => "",
        };
        state.extend(alert.map(|alert| format!(" · {alert}").fg(YELLOW).bold()));
        pager.rows(size, state, keys)
    }

    /// What the user must not miss, wherever the keyboard is.
    fn alert(&self) -> Option<String> {
        match self.inbox.len() {
            _ if self.is_leaving => Some("Ctrl-C again leaves".into()),
            0 => None,
            waiting => Some(format!("{} waiting", console::count(waiting, "request"))),
        }
    }

    fn request(&mut self, size: (usize, usize), focus: Focus) -> Vec<Row> {
        let pause = match focus {
            Focus::Inbox => None,
            _ if self.input.is_empty() || self.is_in_inbox => Some("One moment…"),
            _ => Some("Keys go to your prompt. Tab comes here."),
        };
        self.inbox.first().map_or(Vec::new(), |dialog| dialog.rows(size, pause))
    }

    /// What the main agent is doing, and the prompts that wait for it.
    fn activity(&self, now: Instant, focus: Focus) -> Vec<Row> {
        let mut rows = Vec::from_iter(self.errand.map(|what| row![format!("  {what}…").dim()]));
        if self.shell.is_some() {
            rows.push(row!["  Running your command… Esc stops it".dim()]);
        }
        if let Some(began) = self.run {
            let elapsed = (now - began).as_millis();
            let step = (elapsed / SPINNER_STEP.as_millis()) as usize % SPINNER.len();
            let main = self.tree.main().filter(|main| main.is_live());
            let keys = match main.map(Agent::doing) {
                Some(Doing::Busy(Activity::Interrupted)) => " · /stop stops all",
                _ if focus == Focus::Input => " · Esc interrupts",
                _ => "",
            };
            rows.push(row![
                format!("{} ", SPINNER[step]).fg(BLUE),
                format!("{}{keys} · ", panel::clock(elapsed as u64)).dim(),
                main.map_or("starting".into(), labels::doing),
            ]);
        }
        let running =
            self.conversation.background_commands().iter().filter(|it| it.ending.is_none()).count();
        if running > 0 {
            rows.push(row![
                format!("  {} · /tasks", console::count(running, "background command")).dim()
            ]);
        }
        rows.extend(self.waits.iter().map(|(wait, agents)| wait_row(wait, agents)));
        rows.extend(self.queue.iter().map(|text| row!["  queued: ".dim(), text.clone()]));
        rows
    }

    /// The input between its two lines, and under them the picker or the status.
    fn composer(&mut self, (width, height): (usize, usize), focus: Focus) -> Vec<Row> {
        let hint = match self.run {
            _ if focus == Focus::Panel => "Esc comes back here",
            Some(_) => "Type to steer the main agent",
            None => "Ask anything, or / for commands",
        };
        let mut rows = vec![rule(&Row::default(), width)];
        rows.extend(self.input.rows((width, (height / 3).min(12)), hint, focus == Focus::Input));
        let mut label = row!["Add subagent", " Ctrl-S or @".dim()];
        if self.tree.agents().len() > 1 {
            label.extend([" ── ".dim(), "Subagents".into(), " Ctrl-T".dim()]);
        }
        rows.push(rule(&label, width));
        let picks = self.picker.as_ref().map(|picker| picker.rows((width, (height / 3).min(12))));
        rows.extend(picks.filter(|rows| !rows.is_empty()).unwrap_or_else(|| {
            let own =
                |line: &String| fit(&row!["  ", console::harmless(line).into_owned().dim()], width);
            std::iter::once(self.status(width))
                .chain(self.status_line.lines.iter().map(own))
                .collect()
        }));
        rows
    }

    fn status(&self, width: usize) -> Row {
        let mode = match self.conversation.mode() {
            Mode::Plan => "plan mode".fg(BLUE).bold(),
            Mode::AcceptEdits => "accept edits".fg(GREEN),
            Mode::BypassPermissions => "bypass permissions".fg(RED).bold(),
            Mode::DontAsk => "don't ask".fg(YELLOW),
            mode => format!("{mode} mode").dim(),
        };
        let context = self.tree.main().map_or(0, context_percent);
        let cost = match self.tree.spent().cost_usd.filter(|cost| *cost > 0.0) {
            None if self.model.starts_with("chatgpt/") => "Using ChatGPT plan".into(),
            _ => console::cost(self.tree.spent().cost_usd),
        };
        let mut rest = row![mode, format!(" · {context}% context · {cost}").dim()];
        rest.extend(self.effort.map(|it| format!(" · {it:?} effort").to_lowercase().dim()));
        rest.extend(self.alert().map(|alert| format!(" · {alert}").fg(YELLOW).bold()));
        let room = width.saturating_sub(rest.width() + 5);
        let model = match self.model.split_once('/') {
            Some((_, id)) if self.model.len() > room => id.to_owned(),
            _ => self.model.clone(),
        };
        let mut row = row!["  "];
        row.extend(fit(&row![model.dim()], room));
        row.push_span(" · ".dim());
        row.extend(rest);
        row
    }
}

fn context_percent(agent: &Agent) -> u64 {
    agent.context.total().saturating_mul(100).div_ceil(agent.start.context_window.max(1)).min(100)
}

fn wait_row(wait: &Wait, agents: usize) -> Row {
    let end = wait.until.map_or(String::new(), |until| {
        let left = until.duration_since(SystemTime::now()).unwrap_or_default();
        format!(
            " until {}, in {}",
            console::clock_time(until),
            panel::clock(left.as_millis() as u64)
        )
    });
    let waiting =
        format!("  {} waiting for {}{end}", console::count(agents, "agent"), wait.provider);
    row![waiting.fg(YELLOW), format!(" · {}", wait.reason).dim()]
}
