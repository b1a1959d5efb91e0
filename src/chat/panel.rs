//! The subagent panel: one row for each agent, as a tree.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use deputize::event::Start;
use ratatui::style::Stylize;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::draw::{Row, fit, pad, row, rule, window};
use super::tree::{Agent, Branch, State, Tree};
use deputize::console;

/// From this width on, the reason has a column. Below it, the selected agent's is shown.
const WIDE: usize = 120;

/// The panel as it shows itself while subagents run: those that matter most, if not all fit.
pub fn glance(tree: &Tree, (width, height): (usize, usize), now: Instant) -> Vec<Row> {
    let all = tree.this_run();
    if height < 2 || !all.iter().any(|branch| branch.agent.is_live()) {
        return Vec::new();
    }
    let room = if all.len() < height { all.len() } else { height - 2 };
    let mut ranked: Vec<&Agent> = all.iter().map(|branch| branch.agent).collect();
    ranked.sort_by_key(|agent| agent.state());
    let mut chosen = HashSet::new();
    for agent in ranked {
        // A row makes sense only under its parents' rows.
        let line = std::iter::successors(Some(agent), |it| tree.get(it.start.parent.as_ref()?));
        let line = line.filter(|it| it.start.parent.is_some()).map(|it| &it.receipt.id);
        let new: Vec<_> = line.filter(|id| !chosen.contains(id)).collect();
        if chosen.len() + new.len() <= room {
            chosen.extend(new);
        }
    }
    let mut rows = vec![heading(&all, width)];
    let (shown, hidden): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|branch| chosen.contains(&branch.agent.receipt.id));
    rows.extend(entries(&shown, None, width, now));
    if !hidden.is_empty() {
        rows.push(row![format!("  … and {} more (Ctrl-T)", hidden.len()).dim()]);
    }
    rows
}

/// The panel with the keyboard in it: every subagent of the conversation, around the selected one.
pub fn browse(tree: &Tree, id: &str, (width, height): (usize, usize), now: Instant) -> Vec<Row> {
    let all = tree.branches();
    let Some(selected) = all.iter().position(|branch| branch.agent.receipt.id == id) else {
        return Vec::new();
    };
    let shown = window(selected, all.len(), height.saturating_sub(3).max(1));
    let mut rows = vec![heading(&all, width)];
    rows.extend(entries(&all[shown], Some(id), width, now));
    let (agent, start) = (all[selected].agent, &all[selected].agent.start);
    let why = format!("  {}/{} · {}: {}", selected + 1, all.len(), start.trigger, start.reason);
    rows.push(fit(&row![why.dim(), format!(" · {}", start.model).dim()], width));
    rows.push(fit(&row!["  ↑↓ select · Enter transcript · ", actions(agent), "Esc back"], width));
    rows
}

/// The keys that do something to this agent.
pub fn actions(agent: &Agent) -> &'static str {
    match (agent.is_live(), agent.receipt.worktree.is_some()) {
        (true, true) => "m message · x stop · d diff · ",
        (true, false) => "m message · x stop · ",
        (false, true) => "m message · d diff and merge · ",
        (false, false) => "m message · ",
    }
}

fn heading(all: &[Branch<'_>], width: usize) -> Row {
    let mut counts = BTreeMap::<State, usize>::new();
    all.iter().for_each(|branch| *counts.entry(branch.agent.state()).or_default() += 1);
    let mut label = row!["Subagents".bold()];
    label.extend(counts.into_iter().map(|(state, count)| {
        let state = match state {
            State::Asking => "asking",
            State::Retrying => "retrying",
            State::Running => "running",
            State::Incomplete => "incomplete",
            State::Queued => "queued",
            State::Completed => "completed",
        };
        Span::from(format!(" · {count} {state}"))
    }));
    rule(&label, width)
}

fn entries(shown: &[Branch<'_>], selected: Option<&str>, width: usize, now: Instant) -> Vec<Row> {
    let names: Vec<Row> = (0..shown.len()).map(|at| name(&shown[at..])).collect();
    let name_width = names.iter().map(Row::width).max().unwrap_or(0).min(width / 4);
    // The rest is the pointer, the trigger, three figures and the gaps.
    let free = width.saturating_sub(name_width + 33);
    let widest = |text: fn(&Start) -> &str| {
        shown.iter().map(|branch| text(&branch.agent.start).width() + 1).max().unwrap_or(0)
    };
    let reason_width = if width >= WIDE { (widest(|it| &it.reason) + 1).min(free / 3) } else { 0 };
    let free = free - reason_width;
    let task_width = widest(|it| &it.description).min(free.saturating_sub((free / 3).max(14)));
    let doing_width = free - task_width;
    let entry = |(branch, name): (&Branch<'_>, &Row)| {
        let (agent, start, receipt) = (branch.agent, &branch.agent.start, &branch.agent.receipt);
        let is_selected = selected == Some(&receipt.id);
        let task = Span::from(start.description.clone());
        let mut why = row![format!("{:<6}", start.trigger.to_string()).dim()];
        let has_reason = reason_width > 0 && start.reason != start.description;
        why.extend(has_reason.then(|| format!(" {}", start.reason).dim()));
        let figures = format!(
            "{:>6}{:>7}{:>8}",
            clock(agent.milliseconds(now)),
            console::tokens(receipt.usage.total()),
            console::cost(receipt.cost_usd) + if start.costs_more { "↑" } else { "" },
        );
        let mut row = row![if is_selected { "❯ ".bold() } else { "  ".into() }];
        for (cell, width) in [
            (name, name_width),
            (&row![if is_selected { task.bold() } else { task }], task_width),
            (&why, 6 + reason_width),
            (&row![agent.doing()], doing_width),
        ] {
            row.extend(pad(cell, width));
            row.push_span(" ");
        }
        row.push_span(figures.dim());
        fit(&row, width)
    };
    shown.iter().zip(&names).map(entry).collect()
}

/// The first branch's name, behind the lines that tie it to those that follow.
fn name(branches: &[Branch<'_>]) -> Row {
    let Branch { agent, depth } = branches[0];
    let goes_on = |level: usize| {
        branches[1..].iter().find(|it| it.depth <= level).is_some_and(|it| it.depth == level)
    };
    let lines = (2..=depth).map(|level| match (level == depth, goes_on(level)) {
        (true, true) => "├ ",
        (true, false) => "└ ",
        (false, true) => "│ ",
        (false, false) => "  ",
    });
    row![lines.collect::<String>().dim(), agent.name()]
}

/// Whole seconds, so that a running figure does not flicker.
pub fn clock(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        _ => console::duration(milliseconds),
    }
}
