//! The subagent panel: one row for each agent, as a tree.

use std::collections::{BTreeMap, HashSet};

use deputize::event::Start;
use deputize::tree::{Agent, Phase, State, Tree};
use ratatui::style::Stylize;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::draw::{Row, fit, pad, row, rule, window};
use super::labels;
use deputize::console;

/// From this width on, the reason has a column. Below it, the selected agent's is shown.
const WIDE: usize = 120;

/// The panel as it shows itself while subagents run: those that matter most, if not all fit.
pub fn glance(tree: &Tree, (width, height): (usize, usize)) -> Vec<Row> {
    let all: Vec<&Agent> = tree.latest_subagents().collect();
    if height < 2 || !all.iter().any(|agent| agent.is_live()) {
        return Vec::new();
    }
    let phases = phases(&all, width, (height - 2) / 2);
    let height = height - phases.len();
    let room = if all.len() < height { all.len() } else { height - 2 };
    let mut ranked = all.clone();
    ranked.sort_by_key(|agent| agent.state());
    let mut chosen = HashSet::new();
    for agent in ranked {
        // A row makes sense only under its parents' rows.
        let line = std::iter::successors(Some(agent), |it| tree.parent(it));
        let line = line.filter(|it| it.start.parent.is_some()).map(|it| &it.receipt.id);
        let new: Vec<_> = line.filter(|id| !chosen.contains(id)).collect();
        if chosen.len() + new.len() <= room {
            chosen.extend(new);
        }
    }
    let mut rows = vec![heading(&all, width)];
    rows.extend(phases);
    let (shown, hidden): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|agent| chosen.contains(&agent.receipt.id));
    rows.extend(entries(&shown, None, width));
    if !hidden.is_empty() {
        rows.push(row![format!("  … and {} more (Ctrl-T)", hidden.len()).dim()]);
    }
    rows
}

/// The panel with the keyboard in it: every subagent of the conversation, around the selected one.
pub fn browse(tree: &Tree, id: &str, (width, height): (usize, usize)) -> Vec<Row> {
    let all: Vec<&Agent> = tree.subagents().collect();
    let Some(selected) = all.iter().position(|agent| agent.receipt.id == id) else {
        return Vec::new();
    };
    let mut rows = vec![heading(&all, width)];
    rows.extend(phases(&all, width, height / 4));
    let shown = window(selected, all.len(), height.saturating_sub(rows.len() + 2).max(1));
    rows.extend(entries(&all[shown], Some(id), width));
    let agent = all[selected];
    let start = &agent.start;
    let why = format!("  {}/{} · {}: {}", selected + 1, all.len(), start.trigger, start.reason);
    rows.push(fit(&row![why.dim(), format!(" · {}", start.model).dim()], width));
    rows.push(fit(&row!["  ↑↓ select · Enter transcript · ", actions(agent), "Esc back"], width));
    rows
}

/// The keys that do something to this agent.
pub fn actions(agent: &Agent) -> &'static str {
    match (agent.is_live(), agent.receipt.worktree.is_some()) {
        (true, _) if agent.start.is_workflow() => "x stop · ",
        (false, _) if agent.start.is_workflow() => "",
        (true, true) => "m message · x stop · d diff · ",
        (true, false) => "m message · x stop · ",
        (false, true) => "m message · d diff and merge · ",
        (false, false) => "m message · ",
    }
}

/// The latest phases of the workflows that run, `most` in all.
fn phases(all: &[&Agent], width: usize, most: usize) -> Vec<Row> {
    let phases: Vec<_> = all.iter().filter(|it| it.is_live()).flat_map(|it| &it.phases).collect();
    let line = |phase: &&Phase| {
        let mark = if phase.live > 0 { "  ▸ ".bold() } else { "  · ".dim() };
        fit(&row![mark, console::phase(phase)], width)
    };
    phases[phases.len().saturating_sub(most)..].iter().map(line).collect()
}

fn heading(all: &[&Agent], width: usize) -> Row {
    let mut counts = BTreeMap::<State, usize>::new();
    all.iter()
        .filter(|agent| !agent.start.is_workflow())
        .for_each(|agent| *counts.entry(agent.state()).or_default() += 1);
    let mut label = row!["Subagents".bold()];
    label.extend(counts.into_iter().map(|(state, count)| {
        let state = match state {
            State::Asking => "asking",
            State::Retrying => "retrying",
            State::Running => "running",
            State::Incomplete => "incomplete",
            State::Queued => "queued",
            State::Completed => "completed",
            _ => "waiting",
        };
        Span::from(format!(" · {count} {state}"))
    }));
    rule(&label, width)
}

fn entries(shown: &[&Agent], selected: Option<&str>, width: usize) -> Vec<Row> {
    let names: Vec<Row> = (0..shown.len()).map(|at| name(&shown[at..])).collect();
    let name_width = names.iter().map(Row::width).max().unwrap_or(0).min(width / 4);
    // The rest is the pointer, the trigger, three figures and the gaps.
    let free = width.saturating_sub(name_width + 33);
    let widest = |text: fn(&Start) -> &str| {
        shown.iter().map(|agent| text(&agent.start).width() + 1).max().unwrap_or(0)
    };
    let reason_width = if width >= WIDE { (widest(|it| &it.reason) + 1).min(free / 3) } else { 0 };
    let free = free - reason_width;
    let task_width = widest(|it| &it.description).min(free.saturating_sub((free / 3).max(14)));
    let doing_width = free - task_width;
    let entry = |(agent, name): (&&Agent, &Row)| {
        let Agent { start, receipt, .. } = agent;
        let is_selected = selected == Some(&receipt.id);
        let task = Span::from(start.description.clone());
        let mut why = row![format!("{:<6}", start.trigger.to_string()).dim()];
        let has_reason = reason_width > 0 && start.reason != start.description;
        why.extend(has_reason.then(|| format!(" {}", start.reason).dim()));
        let figures = format!(
            "{:>6}{:>7}{:>8}",
            clock(agent.duration().as_millis() as u64),
            console::tokens(receipt.usage.total()),
            console::cost(receipt.cost_usd) + if start.costs_more { "↑" } else { "" },
        );
        let mut row = row![if is_selected { "❯ ".bold() } else { "  ".into() }];
        for (cell, width) in [
            (name, name_width),
            (&row![if is_selected { task.bold() } else { task }], task_width),
            (&why, 6 + reason_width),
            (&row![labels::doing(agent)], doing_width),
        ] {
            row.extend(pad(cell, width));
            row.push_span(" ");
        }
        row.push_span(figures.dim());
        fit(&row, width)
    };
    shown.iter().zip(&names).map(entry).collect()
}

/// The first agent's name, behind the lines that tie it to those that follow.
fn name(agents: &[&Agent]) -> Row {
    let agent = agents[0];
    let depth = agent.depth;
    let goes_on = |level: usize| {
        agents[1..].iter().find(|it| it.depth <= level).is_some_and(|it| it.depth == level)
    };
    let lines = (2..=depth).map(|level| match (level == depth, goes_on(level)) {
        (true, true) => "├ ",
        (true, false) => "└ ",
        (false, true) => "│ ",
        (false, false) => "  ",
    });
    row![lines.collect::<String>().dim(), labels::name(agent)]
}

/// Whole seconds, so that a running figure does not flicker.
pub fn clock(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        _ => console::duration(milliseconds),
    }
}
