//! A run's progress on stderr: each subagent, why it was chosen, what it does and how it ends.

use std::collections::HashSet;
use std::io::IsTerminal;

use deputize::event::{Activity, Event, EventKind, MAIN, Start};
use deputize::receipt::{Receipt, Status};
use deputize::tree::Tree;
use indicatif::{ProgressBar, ProgressStyle};

use deputize::console::{self, note};

#[derive(Default)]
pub struct Progress {
    pub tree: Tree,
    /// Many agents may meet one warning. Their receipts all hold it.
    warned: HashSet<String>,
    /// The long step under way, and how many tenths of it were reported.
    step: Option<(String, u64, ProgressBar)>,
}

impl Progress {
    pub fn show(&mut self, event: &Event) {
        self.tree.apply(event);
        let Event { agent, kind, .. } = event;
        let text = match kind {
            EventKind::Started(start) => return self.started(agent, start),
            EventKind::Activity(Activity::Preparing { what, done, total }) => {
                return self.preparing(what, *done, *total);
            }
            EventKind::Activity(activity @ (Activity::Retrying { .. } | Activity::Compacting)) => {
                console::activity(activity)
            }
            EventKind::CallStarted(call) if call.tool != "Agent" => {
                format!("{} {}", call.tool, call.summary)
            }
            EventKind::Denied(denial) => format!("refused {}: {}", denial.tool_name, denial.reason),
            EventKind::Warning(text) if self.warned.insert(text.clone()) => {
                format!("warning: {text}")
            }
            EventKind::Phase(title) => format!("phase: {title}"),
            EventKind::Logged(text) => text.clone(),
            EventKind::JobStarted(id) => format!("{id} runs in the background"),
            EventKind::Checked(check) => {
                let result = match check.exit_code {
                    Some(0) => "passed",
                    Some(_) => "failed",
                    None => "did not run",
                };
                format!("check `{}` {result}", check.command)
            }
            EventKind::Finished(receipt) => return self.finished(receipt),
            _ => return,
        };
        self.line(agent, &text);
    }

    fn line(&mut self, id: &str, text: &str) {
        self.step.take().iter().for_each(|(.., bar)| bar.finish_and_clear());
        match self.tree.get(id) {
            Some(agent) if id != MAIN => {
                let indent = "  ".repeat(agent.depth - 1);
                note(&format!("{indent}[{} {id}] {text}", agent.start.name));
            }
            None if id != MAIN => note(&format!("[{id}] {text}")),
            _ => note(text),
        }
    }

    fn started(&mut self, id: &str, start: &Start) {
        if id == MAIN {
            return;
        }
        let verb = if start.resumed { "resumed" } else { "started" };
        if start.is_workflow() {
            return self.line(id, &format!("workflow {verb}"));
        }
        if self.tree.get(id).is_some_and(|agent| agent.is_called_by_script) {
            return self.line(id, &format!("{verb} ({}) on {}", start.description, start.model));
        }
        let pricier = if start.costs_more { ", which costs more than its parent's" } else { "" };
        self.line(
            id,
            &format!("{verb} ({}: {}) on {}{pricier}", start.trigger, start.reason, start.model),
        );
    }

    fn finished(&mut self, receipt: &Receipt) {
        let Some(agent) = self.tree.get(&receipt.id) else { return };
        if agent.start.is_workflow() {
            let titled = agent.phases.iter().filter(|phase| !phase.title.is_empty());
            let phases: Vec<_> = titled.map(console::phase).collect();
            phases.iter().for_each(|phase| self.line(&receipt.id, phase));
            let took = console::duration(receipt.duration_ms);
            let end =
                if receipt.status == Status::Completed { "completed" } else { "did not complete" };
            return self.line(&receipt.id, &format!("workflow {end} ({took})"));
        }
        let phase = self.tree.phase(agent).filter(|_| agent.is_called_by_script);
        let so_far = phase.map_or(String::new(), |phase| format!(" · {}", console::phase(phase)));
        if receipt.id != MAIN {
            let error = receipt.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
            self.line(
                &receipt.id,
                &format!("{} ({}){error}{so_far}", receipt.status, console::spending(receipt)),
            );
        }
        let is_shown = |line: &&str| {
            ["worktree:", "review:", "merge:"].iter().any(|key| line.starts_with(key))
        };
        receipt.footer().lines().filter(is_shown).for_each(|line| self.line(&receipt.id, line));
    }

    fn preparing(&mut self, what: &str, done: u64, total: u64) {
        let shown = self.step.as_ref().map(|(what, _, bar)| (what.as_str(), bar.length()));
        if shown != Some((what, Some(total))) {
            let style =
                ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
            let bar =
                ProgressBar::new(total).with_style(style.unwrap_or(ProgressStyle::default_bar()));
            self.step = Some((what.to_owned(), 0, bar.with_message(what.to_owned())));
        }
        let Some((_, reported, bar)) = &mut self.step else { return };
        bar.set_position(done);
        // A log gets a line for each tenth in place of the bar.
        let tenths = 1 + done * 10 / total.max(1);
        if !std::io::stderr().is_terminal() && std::mem::replace(reported, tenths) != tenths {
            note(&format!("{what}: {}%", done * 100 / total.max(1)));
        }
        if done >= total {
            bar.finish_and_clear();
        }
    }
}
