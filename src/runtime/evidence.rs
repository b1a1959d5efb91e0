//! A gate opens only on a verdict that the record of its work does not contradict.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::acceptance::Acceptance;
use crate::agent::{Halt, Report};
use crate::session::{AgentHandle, Context};
use crate::shell::Trial;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};
use crate::types::receipt::{Check, CommandRun, Receipt, Status};
use crate::util::text::one_line;

/// The report, unless it opens a gate against the evidence.
pub async fn vouch_for(cx: &Context, report: Report, demands: &Acceptance) -> Result<Report, Halt> {
    if !demands.is_gate() {
        return Ok(report);
    }
    let mut family = cx.handle.family();
    family.retain(|agent| agent.start().run >= cx.run.first);
    let why = match unfinished_helper(&family[1..]) {
        None => failed_trial(cx, &family).await?,
        some => some,
    };
    let Some(why) = why else { return Ok(report) };
    let error = format!("the gate is closed: {why}");
    Err(Halt::new(Status::CheckFailed, error).with(Report { structured: None, ..report }))
}

async fn failed_trial(cx: &Context, family: &[Arc<AgentHandle>]) -> Result<Option<String>, Error> {
    let since = cx.run.first;
    let has_failure = |receipt: &Receipt| receipt.commands.iter().any(|it| it.exit_code != 0);
    if since == cx.run.number && !family.iter().any(|agent| agent.read(has_failure)) {
        return Ok(None);
    }
    // Only the store has the commands of several agents, or runs, in order.
    let selection = match family {
        [only] => Selection::Agent(only.id.clone()),
        _ => Selection::Outline(&["started", "moved", "command", "checked"]),
    };
    let agents = family.iter().map(|agent| (agent.id.clone(), (0, cx.folder.clone()))).collect();
    let trials = Trials { since, home: cx.folder.clone(), agents, failed: Vec::new() };
    let trials = cx.session.journal.replay(selection, trials, Trials::apply).await?;
    Ok(trials.failed.last().map(|(_, CommandRun { command, exit_code })| {
        format!("{} failed with exit code {exit_code} when it last ran", one_line(command, 200))
    }))
}

/// Those of `agents` that did not complete, unless one of their name did in a later run.
pub fn undone(agents: &[Arc<AgentHandle>]) -> impl Iterator<Item = &Arc<AgentHandle>> {
    let mut last_completed: HashMap<String, u32> = HashMap::new();
    for start in agents.iter().filter(|it| it.status() == Status::Completed).map(|it| it.start()) {
        let run = last_completed.entry(start.name.clone()).or_default();
        *run = start.run.max(*run);
    }
    agents.iter().filter(move |agent| {
        let start = agent.start();
        let is_redone = last_completed.get(&start.name).is_some_and(|run| *run > start.run);
        agent.status() != Status::Completed && !is_redone
    })
}

fn unfinished_helper(helpers: &[Arc<AgentHandle>]) -> Option<String> {
    let Receipt { name, id, status, .. } = undone(helpers).next()?.receipt();
    Some(format!("the subagent {name} ({id}) did not complete: {status}"))
}

/// The trials of some agents that failed, and have not passed since.
struct Trials {
    since: u32,
    /// Where checks run.
    home: PathBuf,
    /// The run and the folder that each is in.
    agents: HashMap<String, (u32, PathBuf)>,
    failed: Vec<(Trial, CommandRun)>,
}

impl Trials {
    fn apply(&mut self, Event { agent, kind }: Event) {
        let Some((run, folder)) = self.agents.get_mut(&agent) else { return };
        match kind {
            EventKind::Started(start) => *run = start.run,
            EventKind::Moved(to) => *folder = to.into(),
            EventKind::Command(ran) if *run >= self.since => {
                let trials = Trial::all_in(&ran.command, folder);
                if ran.exit_code == 0 {
                    self.note_passed(&trials);
                } else {
                    self.failed.extend(trials.into_iter().map(|it| (it, ran.clone())));
                }
            }
            EventKind::Checked(Check { command, exit_code: Some(0), .. }) => {
                self.note_passed(&Trial::all_in(&command, &self.home));
            }
            _ => {}
        }
    }

    fn note_passed(&mut self, passed: &[Trial]) {
        self.failed.retain(|(failed, _)| !passed.iter().any(|trial| trial.covers(failed)));
    }
}
