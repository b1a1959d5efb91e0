//! Best of several: the main agent asks no model, but starts the attempts and names the winner.
//!
//! All is worked out from the receipts of its children, so a run that goes on needs no other path.

pub mod judge;
mod summary;

use std::sync::Arc;

use super::agent_tools::DEFAULT_TYPE;
use super::merging::Merger;
use super::plan::Plan;
use super::resume::{self, message_child};
use super::spawn::spawn;
use super::worktrees::merged_files;
use crate::acceptance::Acceptance;
use crate::agent::{Agent, Halt, Report, notes};
use crate::definition::Definition;
use crate::session::{AgentHandle, Context, Run};
use crate::types::best_of::{BestOf, Choice, Part};
use crate::types::error::Error;
use crate::types::event::{Activity, EventKind, Start};
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

/// Finds whatever would keep the attempts from running, before any request.
pub async fn prepare(run: &Arc<Run>, wanted: &BestOf) -> Result<(), Error> {
    let session = &run.session;
    let most = session.services.config.limits.agents();
    let count = wanted.models.len();
    if count > most {
        return Err(Error::usage(format!(
            "--best-of has {count} attempts, and --max-agents is {most}"
        )));
    }
    if let Some(name) = run.mentioned.first() {
        return Err(Error::usage(format!(
            "with --best-of, write --agent {name} in place of @{name}"
        )));
    }
    if run.workflow.is_some() {
        return Err(Error::usage("--best-of takes a task for an agent, and not a workflow"));
    }
    let definition = definition(run).await?;
    if definition.read_only {
        let name = &definition.name;
        return Err(Error::usage(format!("--best-of compares changes, and {name} is read-only")));
    }
    for model in &wanted.models {
        let start =
            Start { part: Some(Part::Attempt { model: model.clone() }), ..Start::default() };
        let plan = Plan::new(run, None, definition.clone(), start, session.acceptance.clone())?;
        if plan.acceptance.checks.is_empty() {
            return Err(Error::usage("--best-of needs --check, by which attempts pass or fail"));
        }
    }
    session.services.worktrees.current_branch().await.map(drop).map_err(Error::usage)
}

async fn definition(run: &Arc<Run>) -> Result<Arc<Definition>, Error> {
    run.find(run.session.options.agent.as_deref().unwrap_or(DEFAULT_TYPE)).await
}

pub async fn lead(agent: &mut Agent, wanted: &BestOf) -> Result<Report, Halt> {
    let cx = agent.cx.clone();
    resume::take_up_children(agent).await?;
    agent.read_mail();
    cx.handle.activity(Activity::Waiting);
    let attempts = start_attempts(&cx, wanted).await?;
    while let Some(running) = attempts.iter().find(|attempt| attempt.is_running()) {
        running.ended().await;
    }
    let receipts: Vec<Receipt> = attempts.iter().map(|it| as_judged(it)).collect();
    let (candidates, why) = shortlist(&receipts, &agent.acceptance);
    let verdict = match candidates[..] {
        [] => None,
        [first, ..] if candidates.len() == 1 || first.worktree.is_none() => {
            Some((first, why.into()))
        }
        _ => Some(judge::choose(&cx, &candidates).await),
    };
    cx.emit(EventKind::Chose(Arc::new(Choice {
        winner: verdict.as_ref().map(|(winner, _)| winner.id.clone()),
        reason: verdict.as_ref().map(|(_, why)| why.clone()),
        attempts: receipts.iter().map(|receipt| receipt.id.clone()).collect(),
    })));
    let rows = summary::rows(&receipts, verdict.as_ref().map(|(winner, _)| *winner));
    let ending = match verdict {
        Some((winner, why)) => {
            award(&cx, wanted, &receipts, winner, &format!("{why}\n\n{rows}")).await
        }
        None => Err(Halt::new(Status::CheckFailed, "no attempt passed")
            .with(Report { text: rows, structured: None })),
    };
    // A later prompt may speak of the result.
    let report = ending.as_ref().map_or_else(|halt| halt.report.as_deref(), Some);
    let text = report.map_or("", |report| &report.text);
    cx.handle.all_reported().await;
    cx.handle
        .tell(format!("Several subagents have made attempts at that, with this result:\n{text}"));
    agent.read_mail();
    ending
}

/// Starts the attempts that have not begun, and has those go on that are due another try.
async fn start_attempts(
    cx: &Arc<Context>,
    wanted: &BestOf,
) -> Result<Vec<Arc<AgentHandle>>, Error> {
    let run = &cx.run;
    let demands = &cx.session.acceptance;
    let mut attempts = cx.handle.children();
    attempts.retain(|child| child.start().is_attempt() && child.start().run >= run.first);
    let has_winner = attempts.iter().any(|attempt| passes(&as_judged(attempt), demands));
    for attempt in attempts.iter().filter(|attempt| !attempt.is_running()) {
        let receipt = as_judged(attempt);
        let is_due = match receipt.status {
            // The check is a new one.
            Status::Completed => !passes(&receipt, demands),
            _ => !has_winner && attempt.start().run != run.number,
        };
        if is_due {
            message_child(cx, attempt, notes::carry_on(&receipt)).await?;
        }
    }
    let definition = definition(run).await?;
    let count = wanted.models.len();
    for (number, model) in (1..).zip(&wanted.models).skip(attempts.len()) {
        let start = Start {
            description: one_line(&format!("attempt {number}: {}", run.typed), 120),
            reason: format!("the user asked for the best of {count}"),
            worktree: true,
            part: Some(Part::Attempt { model: model.clone() }),
            ..Start::default()
        };
        let plan = Plan::new(run, Some(cx), definition.clone(), start, demands.clone())?;
        attempts.push(spawn(Plan { mail: vec![run.brief(&run.typed)], ..plan })?);
    }
    Ok(attempts)
}

/// A repair comes after the choice, and must not change it when a run goes on.
fn as_judged(attempt: &AgentHandle) -> Receipt {
    attempt.before_repair().map_or_else(|| attempt.receipt(), |receipt| Receipt::clone(&receipt))
}

fn passes(receipt: &Receipt, demands: &Acceptance) -> bool {
    receipt.status == Status::Completed && demands.admit(receipt)
}

fn changed_tests(receipt: &Receipt) -> bool {
    receipt.check.as_ref().is_some_and(|check| !check.tests_changed.is_empty())
}

/// The attempts that the runtime's own facts put first, and why that decides it, if it does.
fn shortlist<'a>(all: &'a [Receipt], demands: &Acceptance) -> (Vec<&'a Receipt>, &'static str) {
    let mut left: Vec<&Receipt> = all.iter().filter(|it| passes(it, demands)).collect();
    let mut why = "It is the only one that passed.";
    if left.iter().all(|it| it.worktree.is_none()) {
        return (left, "It passed, and no attempt that passed has changed anything.");
    }
    if left.iter().any(|it| it.worktree.is_none()) {
        left.retain(|it| it.worktree.is_some());
        why = "It is the only one that changed something and passed.";
    }
    if left.iter().any(|it| changed_tests(it)) && !left.iter().all(|it| changed_tests(it)) {
        left.retain(|it| !changed_tests(it));
        why = "It is the only one that passed and left the existing tests alone.";
    }
    (left, why)
}

/// Ties the other branches to the winner's, and merges that if the user asked for it.
async fn award(
    cx: &Arc<Context>,
    wanted: &BestOf,
    all: &[Receipt],
    winner: &Receipt,
    reasons: &str,
) -> Result<Report, Halt> {
    let report = |ending: &str| Report {
        text: format!("{}\n\nWinner: {}. {reasons}\n{ending}", winner.report.trim(), winner.id),
        structured: winner.structured_output.clone(),
    };
    let Some(branch) = winner.worktree.as_ref().map(|kept| &kept.branch) else {
        return Ok(report(""));
    };
    let others = all.iter().filter_map(|receipt| Some(&*receipt.worktree.as_ref()?.branch));
    let others: Vec<&str> = others.filter(|other| other != branch).collect();
    cx.services.worktrees.rank_above(branch, &others).await?;
    let mut kept = format!(
        "Review it with `deputize worktrees diff {branch}`, and merge it with `deputize worktrees \
         merge {branch}`."
    );
    if !others.is_empty() {
        kept += " The other branches go when it is merged or discarded.";
    }
    if !wanted.merge {
        return Ok(report(&kept));
    }
    let merged = Merger { onto: wanted.onto.as_deref(), ..Merger::of(cx) }.merge(&winner.id).await;
    let status = if merged.is_ok() { Status::CheckFailed } else { Status::Failed };
    match merged.and_then(|merged| merged_files(merged, branch)) {
        Ok(files) => Ok(report(&format!("Merged into your files: {}", files.join(", ")))),
        Err(why) => Err(Halt::new(status, why.to_string()).with(report(&kept))),
    }
}
