//! A gate opens only on a verdict that the record of its work does not contradict.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::node::Node;
use super::parent::Parent;
use crate::agent::{Halt, Report, Terms};
use crate::shell::Trial;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};
use crate::types::receipt::{Check, CommandRun, Receipt, Status};
use crate::util::text::one_line;

impl Parent {
    /// The report, unless it opens a gate against the evidence.
    pub async fn vouch_for(&self, report: Report, terms: &Terms) -> Result<Report, Halt> {
        if !terms.is_gate() {
            return Ok(report);
        }
        let since = self.first_run();
        let mut family = self.node.family();
        family.retain(|node| node.start().run >= since);
        let why = match unfinished_helper(&family[1..]) {
            None => self.failed_trial(&family, since).await?,
            some => some,
        };
        let Some(why) = why else { return Ok(report) };
        let error = format!("the gate is closed: {why}");
        Err(Halt { status: Status::CheckFailed, error, report: Some(report.text) })
    }

    /// The run that began the present task. Carrying a task on does not wipe its record.
    pub fn first_run(&self) -> u32 {
        let last = self.tree.last_run.lock().clone();
        last.filter(|last| last.number == self.run.number).map_or(self.run.number, |it| it.first())
    }

    async fn failed_trial(
        &self,
        family: &[Arc<Node>],
        since: u32,
    ) -> Result<Option<String>, Error> {
        let has_failure = |receipt: &Receipt| receipt.commands.iter().any(|it| it.exit_code != 0);
        if since == self.run.number && !family.iter().any(|node| node.recorder.read(has_failure)) {
            return Ok(None);
        }
        // Only the store has the commands of several agents, or runs, in order.
        let selection = match family {
            [only] => Selection::Agent(only.id().to_owned()),
            _ => Selection::Outline(&["started", "moved", "command", "checked"]),
        };
        let at_start = |node: &Arc<Node>| (node.id().to_owned(), (0, self.cx.folder.clone()));
        let agents = family.iter().map(at_start).collect();
        let trials = Trials { since, home: self.cx.folder.clone(), agents, failed: Vec::new() };
        let trials = self.cx.commons.journal.replay(selection, trials, Trials::apply).await?;
        Ok(trials.failed.last().map(|(_, CommandRun { command, exit_code })| {
            format!("{} failed with exit code {exit_code} when it last ran", one_line(command, 200))
        }))
    }
}

fn unfinished_helper(helpers: &[Arc<Node>]) -> Option<String> {
    let is_redone = |node: &Node| {
        let start = node.start();
        let completed = helpers.iter().filter(|other| other.status() == Status::Completed);
        completed.map(|other| other.start()).any(|it| it.name == start.name && it.run > start.run)
    };
    let node =
        helpers.iter().find(|node| node.status() != Status::Completed && !is_redone(node))?;
    let Receipt { name, id, status, .. } = node.recorder.receipt();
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
        let passed = match kind {
            EventKind::Started(start) => return *run = start.run,
            EventKind::Moved(to) => return *folder = to.into(),
            EventKind::Command(ran) if *run >= self.since => {
                let trials = Trial::all_in(&ran.command, folder);
                if ran.exit_code != 0 {
                    return self.failed.extend(trials.into_iter().map(|it| (it, ran.clone())));
                }
                trials
            }
            EventKind::Checked(Check { command, exit_code: Some(0), .. }) => {
                Trial::all_in(&command, &self.home)
            }
            _ => return,
        };
        self.failed.retain(|(failed, _)| !passed.iter().any(|trial| trial.covers(failed)));
    }
}
