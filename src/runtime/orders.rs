//! What the main agent does besides its loop: it sees that the user's orders are carried out.

use std::sync::Arc;

use super::mention::Mentions;
use super::plan::Plan;
use super::resume::{self, message_child};
use super::spawn::spawn;
use super::{agent_tools, best_of, evidence, skills, workflow};
use crate::acceptance::Acceptance;
use crate::agent::{Agent, Halt, Report, notes};
use crate::definition::{Definition, Invocation};
use crate::session::{AgentHandle, Context, Run};
use crate::types::event::{Activity, EventKind, MAIN, Start};
use crate::types::message::Message;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

/// The mentions that are yet to be seen to.
pub struct Orders(pub Mentions);

impl Orders {
    pub async fn lead(&mut self, agent: &mut Agent) -> Result<Report, Halt> {
        let cx = agent.cx.clone();
        if let Some(launch) = cx.run.workflow.clone()
            && let Some(report) = workflow::launch::lead(agent, launch).await?
        {
            return Ok(report);
        }
        if let Some(wanted) = &cx.run.best_of {
            return best_of::lead(agent, wanted).await;
        }
        resume::take_up_children(agent).await?;
        if !cx.handle.start().resumed {
            announce_changes(agent);
            skills::use_typed(&cx).await?;
            super::mcp_servers::use_typed(&cx).await?;
        }
        if let Some(lines) = self.0.lines.take()
            && let Some(only) = run_directly(agent, lines).await?
        {
            return pass_on(&only);
        }
        loop {
            let report = work_until_interrupted(agent).await?;
            let mut started = cx.handle.descendants();
            started.retain(|it| it.start().run == cx.run.number);
            let mut skipped = std::mem::take(&mut self.0.agents);
            skipped.retain(|agent| !started.iter().any(|it| it.start().name == agent.name));
            if skipped.is_empty() {
                let report = keep_to_orders(&cx, report)?;
                return evidence::vouch_for(&cx, report, &agent.acceptance).await;
            }
            for definition in skipped {
                // One from an earlier run has the brief and the attachments already.
                let earlier = Order::of(&cx.handle, &definition.name, cx.run.first).to_take_up();
                for child in &earlier {
                    message_child(&cx, child, notes::carry_on(&child.receipt())).await?;
                }
                if earlier.is_empty() {
                    start_ordered(&cx, &definition, &cx.run.typed).await?;
                }
            }
        }
    }
}

/// Works to a report. If the user interrupts, it goes on only with their next message.
async fn work_until_interrupted(agent: &mut Agent) -> Result<Report, Halt> {
    let cx = agent.cx.clone();
    loop {
        tokio::select! {
            biased;
            () = cx.interruption.notified() => {}
            ending = agent.work() => return ending,
        }
        let mut foreground = cx.handle.children();
        foreground.retain(|child| child.is_running() && !child.start().background);
        foreground.iter().for_each(|child| child.cut_off());
        agent.close_calls().await;
        resume::await_correction(&cx).await?;
        // With a new course, they are no part of what a later Continue takes up.
        foreground.iter().for_each(|child| child.emit(EventKind::Stopped));
    }
}

/// Runs the agent of each line, with no brief from the main agent. Gives the one, if it is alone.
async fn run_directly(
    agent: &mut Agent,
    lines: Vec<(Arc<Definition>, String)>,
) -> Result<Option<Arc<AgentHandle>>, Halt> {
    let cx = agent.cx.clone();
    // After a crash, those that had started are already on their way.
    for (definition, task) in lines.into_iter().skip(cx.handle.children().len()) {
        start_ordered(&cx, &definition, &task).await?;
    }
    for child in cx.handle.children().iter().filter(|child| child.start().run != cx.run.number) {
        message_child(&cx, child, notes::carry_on(&child.receipt())).await?;
    }
    agent.read_mail();
    cx.handle.activity(Activity::Waiting);
    cx.handle.all_reported().await;
    let [only] = &cx.handle.children()[..] else { return Ok(None) };
    agent.read_mail();
    Ok(Some(only.clone()))
}

/// Starts a mentioned agent in the main agent's stead.
async fn start_ordered(cx: &Arc<Context>, definition: &Definition, task: &str) -> Result<(), Halt> {
    let brief = cx.run.brief(task);
    let start = Start {
        name: definition.name.clone(),
        description: one_line(task, 120),
        reason: format!("the user mentioned @{}", definition.handle()),
        background: true,
        ..Start::default()
    };
    let demands =
        if cx.run.direct == 1 { cx.session.acceptance.clone() } else { Acceptance::default() };
    match Plan::for_task(&cx.run, Some(cx), start, brief, demands).await.and_then(spawn) {
        Ok(_) => Ok(()),
        Err(why) => Err(Halt::failed(format!("@{} did not start: {why}", definition.handle()))),
    }
}

/// One agent's report is the answer, and its status the run's.
pub fn pass_on(child: &AgentHandle) -> Result<Report, Halt> {
    let Receipt { status, error, report, structured_output, .. } = child.receipt();
    let report = Report { text: report, structured: structured_output };
    if status == Status::Completed {
        return Ok(report);
    }
    Err(Halt::new(status, error.unwrap_or_default()).with(report))
}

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

/// The starts of an agent that the user ordered, oldest first.
pub struct Order(Vec<Arc<AgentHandle>>);

impl Order {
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
    fn to_take_up(&self) -> Vec<Arc<AgentHandle>> {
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

/// A gate that the user ordered is the run's, whatever the main agent makes of its verdict. So is
/// the failure of any agent that they ordered, if they are not there to see it.
fn keep_to_orders(cx: &Context, report: Report) -> Result<Report, Halt> {
    let Context { run, handle: main, .. } = cx;
    let mut failed = main.family().into_iter().find(|agent| is_closed_gate(run, agent));
    if failed.is_none() && cx.session.questions.is_none() {
        let failure = |name: &String| Order::of(main, name, run.first).failures().next().cloned();
        failed = run.mentioned.iter().find_map(failure);
    }
    let Some(failed) = failed else { return Ok(report) };
    let Receipt { name, status, error, .. } = failed.receipt();
    let error = format!("@{name} ended as {status}: {}", error.unwrap_or_default());
    Err(Halt::new(Status::CheckFailed, error).with(Report { structured: None, ..report }))
}

/// The system prompt never changes, so later edits to agents and skills come as a message.
fn announce_changes(agent: &Agent) {
    let cx = &agent.cx;
    let said = |text: &str| {
        let holds = |message: &Arc<Message>| matches!(&**message, Message::User(prompt) if prompt.text.contains(text));
        agent.setup.system.contains(text) || agent.history.messages.iter().any(holds)
    };
    if agent.history.messages.is_empty() {
        return;
    }
    let lists = [
        ("Agent", "subagents", agent_tools::listing(cx).text),
        ("Skill", "skills", cx.run.skills.listing()),
    ];
    for (tool, what, list) in lists {
        if agent.toolbox.get(tool).is_some() && !said(list.trim()) {
            cx.handle.tell(format!("The {what} have changed. These are available now:\n{list}"));
        }
    }
}
