//! What the main agent does besides its loop: it sees that the user's requests are carried out.

use std::sync::Arc;

use super::mention::Mentions;
use super::plan::Plan;
use super::requested::{self, Requested};
use super::resume::{self, message_child};
use super::spawn::spawn;
use super::{agent_tools, best_of, evidence, skills, workflow};
use crate::acceptance::Acceptance;
use crate::agent::{Agent, Halt, Report, notes};
use crate::definition::Definition;
use crate::session::{AgentHandle, Context};
use crate::types::event::{Activity, EventKind, Start};
use crate::types::message::Message;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

/// The main agent's job, with the mentions that are yet to be seen to.
pub struct Lead(pub Mentions);

impl Lead {
    pub async fn run(&mut self, agent: &mut Agent) -> Result<Report, Halt> {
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
                let report = requested::hold_to_requests(&cx, report)?;
                return evidence::vouch_for(&cx, report, &agent.acceptance).await;
            }
            for definition in skipped {
                // One from an earlier run has the brief and the attachments already.
                let earlier =
                    Requested::of(&cx.handle, &definition.name, cx.run.first).to_take_up();
                for child in &earlier {
                    message_child(&cx, child, notes::carry_on(&child.receipt())).await?;
                }
                if earlier.is_empty() {
                    start_requested(&cx, &definition, &cx.run.typed).await?;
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
        start_requested(&cx, &definition, &task).await?;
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
async fn start_requested(
    cx: &Arc<Context>,
    definition: &Definition,
    task: &str,
) -> Result<(), Halt> {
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

/// The system prompt never changes, so later edits to agents and skills come as a message.
fn announce_changes(agent: &Agent) {
    let cx = &agent.cx;
    let said = |text: &str| {
        let holds = |message: &Arc<Message>| match &**message {
            Message::User(prompt) => prompt.text.contains(text),
            _ => false,
        };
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
