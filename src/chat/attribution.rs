//! Who was given what, what each reported, and what it all cost.

use std::collections::BTreeMap;

use deputize::event::MAIN;
use deputize::receipt::Trigger;
use deputize::tree::{Agent, Spent, State, Tree};
use ratatui::style::Stylize;

use super::draw::{Block, Row, YELLOW, row};
use super::labels::{colored, doing, name};
use deputize::console;

const REPORT_ROWS: usize = 8;
const SUMMARY_ROWS: usize = 12;

/// An agent's name, and its parent's unless that is the main agent.
pub fn lineage(tree: &Tree, agent: &Agent) -> Row {
    let mut row = row![name(agent)];
    if let Some(parent) = tree.parent(agent)
        && parent.id() != MAIN
    {
        row.extend([" for ".dim(), colored(parent, &parent.start.name)]);
    }
    row
}

pub fn delegation(tree: &Tree, agent: &Agent) -> Block {
    let start = &agent.start;
    let mut row = lineage(tree, agent);
    let verb = match start.trigger {
        _ if agent.was_continued() => " goes on: ",
        _ if start.is_workflow() => " runs as a workflow: ",
        Trigger::Manual => " took the task: ",
        _ => " started: ",
    };
    let why = match start.reason == start.description {
        true => format!(" ({})", start.trigger),
        false => format!(" ({}: {})", start.trigger, start.reason),
    };
    row.extend([verb.into(), start.description.clone().into(), why.dim()]);
    if start.costs_more {
        row.push_span(format!(" on {}, more expensive than its parent's", start.model).fg(YELLOW));
    }
    Block::wrapped(row).lead(colored(agent, "→ ")).folded(3, "")
}

pub fn report(tree: &Tree, agent: &Agent) -> Vec<Block> {
    let receipt = &agent.receipt;
    let mut title = lineage(tree, agent);
    title.extend([" ".into(), doing(agent), format!(": {}", receipt.description).into()]);
    let mut blocks = vec![Block::single(title).lead(colored(agent, "◆ ")).spaced()];

    if agent.start.is_workflow() {
        return workflow_report(agent, blocks);
    }

    // The report of a lone agent that the user asked for is the answer itself.
    let is_the_answer = agent.start.call_id.is_none()
        && tree.main().is_some_and(|main| main.receipt.turns == 0)
        && tree.latest_subagents().filter(|agent| agent.depth == 1).count() == 1;
    let text = Block::markdown(&receipt.report);
    blocks.push(if is_the_answer { text } else { text.folded(REPORT_ROWS, " (Ctrl-T)") });

    let used = format!("{} on {}", console::spending(receipt), receipt.model);
    blocks.push(Block::text(used.dim()).lead(colored(agent, "  └ ")));
    for (key, value) in receipt.footer().lines().filter_map(|line| line.split_once(": ")) {
        let fact = format!("{}: {value}", key.replace('_', " "));
        let fact = match key {
            "agent_id" | "status" | "worktree" | "review" | "merge" => continue,
            "branch" => format!("{fact} (/worktrees reviews and merges it)").into(),
            "error" | "failed_commands" | "refused_calls" => fact.fg(YELLOW),
            _ => fact.dim(),
        };
        blocks.push(Block::text(fact).lead("    "));
    }
    if agent.start.worktree && receipt.worktree.is_none() && receipt.files_changed.is_empty() {
        blocks.push(Block::text("it changed nothing, so it left no worktree".dim()).lead("    "));
    }
    blocks
}

/// Adds a workflow's result and its phases to its title. The user's own is the answer itself.
fn workflow_report(workflow: &Agent, mut blocks: Vec<Block>) -> Vec<Block> {
    let is_users = workflow.start.trigger == Trigger::Manual;
    let text = Block::markdown(&workflow.receipt.for_people());
    blocks.push(if is_users { text } else { text.folded(REPORT_ROWS, " (Ctrl-T)") });
    let phases = workflow.phases.iter().map(console::phase);
    blocks.extend(phases.map(|line| Block::text(line.dim()).lead(colored(workflow, "  └ "))));
    if is_users && workflow.state() != State::Completed {
        let hint = "/continue takes it up, and keeps the calls that have finished";
        blocks.push(Block::text(hint.dim()).lead("    "));
    }
    if !is_users {
        let error = workflow.receipt.error.clone().map(|error| error.fg(YELLOW));
        let hint = "/workflows save NAME keeps its script".dim();
        blocks.extend(error.into_iter().chain([hint]).map(|it| Block::text(it).lead("    ")));
    }
    blocks
}

/// Who did what, at the end of a run that had several subagents.
pub fn summary(tree: &Tree) -> Vec<Block> {
    let mut agents: Vec<_> = tree.latest_subagents().collect();
    agents.retain(|agent| !agent.start.is_workflow());
    if agents.len() < 2 {
        return Vec::new();
    }
    let receipts = agents.iter().copied().chain(tree.main()).map(|agent| &agent.receipt);
    let spent: Spent = receipts.map(Spent::from).sum();
    let completed = agents.iter().filter(|agent| agent.state() == State::Completed).count();
    let totals = format!(
        " · {completed} of {} completed · {} tokens, {} in all",
        agents.len(),
        console::tokens(spent.usage.total()),
        console::cost(spent.cost_usd)
    );
    if agents.len() > SUMMARY_ROWS {
        agents.sort_by_key(|agent| (agent.state(), agent.receipt.files_changed.is_empty()));
    }
    let entry = |agent: &&Agent| {
        let receipt = &agent.receipt;
        let changed = match receipt.files_changed.len() {
            0 => console::count(receipt.tool_calls as usize, "tool call"),
            files => format!("{} changed", console::count(files, "file")),
        };
        let cost = console::cost(receipt.cost_usd);
        [name(agent), receipt.description.clone().into(), doing(agent), changed.dim(), cost.dim()]
            .map(Row::from)
            .to_vec()
    };
    vec![
        Block::wrapped(row!["Who did what".bold(), totals.dim()]).lead("≡ ").spaced(),
        Block::columns(agents.iter().map(entry).collect()).folded(SUMMARY_ROWS, " (Ctrl-T)"),
    ]
}

/// What the whole conversation has used, by agent and model.
pub fn costs(tree: &Tree) -> Block {
    let mut groups = BTreeMap::<_, Vec<&Agent>>::new();
    for agent in tree.agents().iter().filter(|agent| !agent.start.is_workflow()) {
        let start = &agent.start;
        groups.entry((start.parent.is_some(), &start.name, &start.model)).or_default().push(agent);
    }
    let entry = |name: Row, model: &str, Spent { usage, cost_usd, .. }| {
        let tokens = [usage.input(), usage.cache_read_input_tokens, usage.output_tokens];
        let figures = tokens.map(console::tokens).into_iter().chain([console::cost(cost_usd)]);
        let figures = figures.map(|figure| row![format!("{figure:>7}")]);
        [name, row![model.to_owned().dim()]].into_iter().chain(figures).collect::<Vec<_>>()
    };
    let heading = ["Agent", "Model", "  Input", " Cached", " Output", "   Cost"];
    let mut table = vec![heading.map(|title| row![title.dim()]).to_vec()];
    for ((.., model), agents) in groups {
        let times = if agents.len() > 1 { format!(" ×{}", agents.len()) } else { String::new() };
        let spent = agents.iter().map(|agent| agent.spent).sum();
        let id = model.split_once('/').map_or(&**model, |(_, id)| id);
        table.push(entry(row![name(agents[0]), times], id, spent));
    }
    table.push(entry(row!["Total".bold()], "", tree.spent()));
    Block::columns(table).spaced()
}
