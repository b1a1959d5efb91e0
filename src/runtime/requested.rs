//! The agents that the user has requested by mentioning them, and how they have fared.

use std::sync::Arc;

use super::mention::Mentions;
use crate::agent::{Halt, Report};
use crate::definition::{Definition, Invocation};
use crate::session::{AgentHandle, Context, Run};
use crate::types::event::MAIN;
use crate::types::receipt::{Receipt, Status};

/// What the main agent is told of the agents that the user mentioned or named.
pub fn announcement(run: &Run, mentions: &Mentions) -> Vec<String> {
    let names = run.mentioned.join(", ");
    let mut texts = Vec::new();
    if run.direct > 1 {
        texts.push(format!(
            "The subagents ({names}) were started at once. Merge their reports into one answer that says which found what."
        ));
    } else if run.direct == 0 && !names.is_empty() {
        texts.push(format!(
            "The user has asked for these subagents: {names}. Start each with the Agent tool, with a brief that stands alone."
        ));
    }
    let is_named = |agent: &Definition| {
        agent.invocation == Invocation::Strict && run.admits(agent) && mentions.lines.is_none()
    };
    let list = run.catalog.listing(&is_named).text;
    if !list.trim().is_empty() {
        texts.push(format!("Since the user named them, you may start these in this run:\n{list}"));
    }
    texts
}

/// The starts of an agent that the user requested, oldest first.
pub struct Requested(Vec<Arc<AgentHandle>>);

impl Requested {
    /// Those from the run `since` on: by the main agent, or failing that by any below it.
    pub fn of(main: &AgentHandle, name: &str, since: u32) -> Self {
        let mut starts = main.descendants();
        starts.retain(|agent| agent.start().name == name && agent.start().run >= since);
        if starts.iter().any(|agent| is_mains(agent)) {
            starts.retain(|agent| is_mains(agent));
        }
        starts.sort_by_key(|agent| agent.rank);
        Self(starts)
    }

    pub fn is_carried_out(&self) -> bool {
        !self.0.is_empty() && self.failures().next().is_none()
    }

    /// Those that did not complete, unless a model started the agent again and it did.
    fn failures(&self) -> impl Iterator<Item = &Arc<AgentHandle>> {
        let makes_good = |agent: &Arc<AgentHandle>| {
            agent.status() == Status::Completed && agent.start().call_id.is_some()
        };
        let after = self.0.iter().rposition(makes_good).map_or(0, |place| place + 1);
        self.0[after..].iter().filter(|agent| agent.status() != Status::Completed)
    }

    /// The main agent's children that must go on: those that failed, or else the latest.
    pub fn to_take_up(&self) -> Vec<Arc<AgentHandle>> {
        let mut agents: Vec<_> = self.failures().cloned().collect();
        if agents.is_empty() {
            agents.extend(self.0.last().cloned());
        }
        agents.retain(|agent| is_mains(agent));
        agents
    }
}

fn is_mains(agent: &AgentHandle) -> bool {
    agent.start().parent.as_deref() == Some(MAIN)
}

/// Whether this is a gate that the user mentioned in this run, and it has ended without opening.
pub fn is_closed_gate(run: &Run, agent: &AgentHandle) -> bool {
    let start = agent.start();
    !matches!(agent.status(), Status::Completed | Status::Unfinished)
        && start.run == run.number
        && run.mentioned.contains(&start.name)
        && run.catalog.get(&start.name).is_some_and(|agent| agent.is_gate())
}

/// A gate that the user requested is the run's, whatever the main agent makes of its verdict. So is
/// the failure of any agent that they requested, if they are not there to see it.
pub fn hold_to_requests(cx: &Context, report: Report) -> Result<Report, Halt> {
    let Context { run, handle: main, .. } = cx;
    let mut failed = main.family().into_iter().find(|agent| is_closed_gate(run, agent));
    if failed.is_none() && cx.session.questions.is_none() {
        let failure =
            |name: &String| Requested::of(main, name, run.first).failures().next().cloned();
        failed = run.mentioned.iter().find_map(failure);
    }
    let Some(failed) = failed else { return Ok(report) };
    let Receipt { name, status, error, .. } = failed.receipt();
    let error = format!("@{name} ended as {status}: {}", error.unwrap_or_default());
    Err(Halt::new(Status::CheckFailed, error).with(Report { structured: None, ..report }))
}
