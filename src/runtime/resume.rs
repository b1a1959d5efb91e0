//! Agents that go on: after a message, a crash, a pause or a stop.

use std::sync::Arc;

use super::plan::Plan;
use super::spawn::{self, spawn};
use super::worktrees;
use crate::agent::{Agent, Halt, notes};
use crate::session::{AgentHandle, Context, Session};
use crate::types::error::Error;
use crate::types::event::{Activity, EventKind, MAIN, Start};
use crate::types::message::{Prompt, PromptKind};
use crate::types::receipt::{Receipt, Status};

/// The start of an agent that has ended, and goes on in the background.
fn continued(child: &AgentHandle) -> Start {
    let start = Start::clone(&child.start());
    Start { background: true, resumed: false, relays: None, repair: None, ..start }
}

/// Steers a running child, or continues a finished one in the background. True if it was running.
pub async fn message_child(
    parent: &Arc<Context>,
    child: &Arc<AgentHandle>,
    message: Option<Prompt>,
) -> Result<bool, Error> {
    let plan = Plan::for_child(parent, child, continued(child)).await;
    let _doors = (parent.handle.door.lock(), child.door.lock());
    if child.is_running() {
        if let Some(message) = message {
            child.tell(message);
        }
        return Ok(true);
    }
    spawn(Plan { mail: Vec::from_iter(message), ..plan? })?;
    Ok(false)
}

/// Has a child go on, unless it runs already. If it cannot, that fails the child and nothing else.
async fn restart(
    parent: &Arc<Context>,
    child: &Arc<AgentHandle>,
    start: Start,
    mail: Vec<Prompt>,
    notice: Option<String>,
) {
    let plan = Plan::for_child(parent, child, start.clone()).await;
    let _doors = (parent.handle.door.lock(), child.door.lock());
    // One that was interrupted can only be resumed, and one that has ended only continued.
    let is_still_due = !child.is_running() && child.is_interrupted() == start.resumed;
    if !is_still_due || parent.ended.is_cancelled() {
        return;
    }
    let _step = parent.session.journal.step();
    if let Some(notice) = notice {
        parent.handle.tell(notice);
    }
    let verb = if start.resumed { "resumed" } else { "continued" };
    if let Err(why) = plan.and_then(|plan| Ok(spawn(Plan { mail, ..plan })?)) {
        for below in child.descendants().iter().rev() {
            below.call_off();
            if below.is_interrupted() {
                finish_as_cancelled(&parent.session, below);
            }
        }
        spawn::fail(parent, child, start, format!("it cannot be {verb}: {why}"));
    }
}

/// What an agent does before its own work: it has those children go on that are due to.
pub async fn take_up_children(agent: &mut Agent) -> Result<(), Halt> {
    let cx = agent.cx.clone();
    for child in cx.handle.children().iter().filter(|child| child.is_interrupted()) {
        take_up(&cx, child).await;
    }
    if agent.history.abandoned {
        agent.close_calls().await;
    }
    let carries_on = cx.handle.has_mail_of(PromptKind::CarryOn);
    if carries_on {
        take_up_cut_off(&cx).await;
    }
    wake_called(&cx).await;

    // A turn before they have reported could only say that it waits.
    let relays = cx.handle.relays();
    if cx.handle.awaits_agent() && (carries_on || relays.is_some()) {
        cx.slot.release();
        cx.handle.activity(Activity::Waiting);
        tokio::select! {
            biased;
            () = cx.interruption.notified() => await_correction(&cx).await?,
            () = cx.handle.await_message() => {}
        }
    }
    match relays {
        Some(status) if status != Status::Completed && !cx.handle.has_message() => {
            Err(Halt::new(status, "it had already ended, and only forwarded a message"))
        }
        _ => Ok(()),
    }
}

/// The same for a workflow, whose script takes up the agents that it waits for.
pub async fn take_up_background(cx: &Arc<Context>) {
    for child in cx.handle.children().iter().filter(|child| child.is_interrupted()) {
        if child.start().background || child.start().is_hook || child.is_stopped() {
            take_up(cx, child).await;
        }
    }
    wake_called(cx).await;
}

async fn take_up(cx: &Arc<Context>, interrupted: &Arc<AgentHandle>) {
    if interrupted.is_stopped() || interrupted.start().is_hook {
        close_interrupted(&cx.session, interrupted).await;
        close_as_cancelled(&cx.session, interrupted).await;
    } else {
        let start = Start { resumed: true, ..Start::clone(&interrupted.start()) };
        restart(cx, interrupted, start, Vec::new(), None).await;
    }
}

/// After the user's interruption, it goes on only with their next message.
pub async fn await_correction(cx: &Context) -> Result<(), Halt> {
    cx.handle.activity(Activity::Interrupted);
    cx.handle.await_message().await;
    if cx.handle.has_message() { Ok(()) } else { Err(Halt::stopped()) }
}

async fn take_up_cut_off(cx: &Arc<Context>) {
    for child in cx.handle.children() {
        let Start { name, description, run, .. } = &*child.start();
        if child.is_cut_off() && *run >= cx.run.first {
            let notice = format!(
                "Your subagent {name} ({description}), {}, was taken up where it had been cut off. \
                 Do not start it again: its report comes as a message.",
                child.id
            );
            let mail = Vec::from_iter(notes::carry_on(&child.receipt()));
            let start = Start { relays: child.relays(), ..continued(&child) };
            restart(cx, &child, start, mail, Some(notice)).await;
        }
    }
}

pub fn has_called_descendant(agent: &AgentHandle) -> bool {
    agent.descendants().iter().any(|below| below.is_called())
}

/// Continues the children that the user has written to, and those that lead to one.
async fn wake_called(cx: &Arc<Context>) {
    for child in cx.handle.children().iter().filter(|child| !child.is_running()) {
        if child.is_called() {
            restart(cx, child, continued(child), Vec::new(), None).await;
        } else if has_called_descendant(child) {
            let start = Start { relays: Some(child.status()), ..continued(child) };
            restart(cx, child, start, Vec::new(), None).await;
        }
    }
}

/// Gives the user's message to an agent. False if no run is under way, so that it waits for one.
pub async fn deliver(
    session: &Session,
    agent: &Arc<AgentHandle>,
    text: &str,
) -> Result<bool, Error> {
    if agent.start().is_workflow() {
        return Err(Error::usage("a workflow reads no messages; write to one of its agents"));
    }
    let lineage: Vec<_> =
        std::iter::successors(Some(agent.clone()), |it| session.agents.parent_of(it)).collect();
    // One that is stopping reads nothing more, so the message is for when it has ended.
    while let Some(stopping) = lineage.iter().find(|agent| agent.is_stopping()) {
        stopping.ended().await;
    }
    for ended in lineage.iter().take_while(|it| !it.is_running() && it.id != MAIN) {
        check_definition(session, ended).await?;
    }
    {
        let _door = agent.door.lock();
        let message = if agent.id == MAIN { notes::user_to_main } else { notes::user_to_subagent };
        agent.tell(message(text));
        if agent.is_running() {
            return Ok(true);
        }
    }
    for above in &lineage[1..] {
        if let Some(context) = above.at_work() {
            wake_called(&context).await;
        }
        // One that has yet to begin, or is ending, looks for such messages itself.
        let _door = above.door.lock();
        if above.is_running() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails if the agent's file has gone or is broken.
async fn check_definition(session: &Session, agent: &AgentHandle) -> Result<(), Error> {
    let services = session.services.clone();
    let name = agent.start().name.clone();
    if name == super::clone::NAME || agent.start().is_workflow() {
        return Ok(());
    }
    let found = crate::util::disk::blocking(move || services.catalog().find(&name)).await;
    found.map(drop).map_err(|why| Error::usage(format!("{} cannot be continued: {why}", agent.id)))
}

/// Ends, as cancelled, the agents below `parent` that were interrupted and will not go on.
pub async fn close_interrupted(session: &Session, parent: &AgentHandle) {
    for agent in parent.descendants().iter().rev().filter(|agent| agent.is_interrupted()) {
        close_as_cancelled(session, agent).await;
    }
}

/// Ends the whole of a run that was interrupted and will not go on.
pub async fn close_interrupted_run(session: &Session) {
    let main = session.agents.main();
    close_interrupted(session, &main).await;
    if main.is_interrupted() {
        close_as_cancelled(session, &main).await;
    }
}

async fn close_as_cancelled(session: &Session, agent: &AgentHandle) {
    worktrees::close_left_open(session, agent).await;
    finish_as_cancelled(session, agent);
}

fn finish_as_cancelled(session: &Session, agent: &AgentHandle) {
    let _step = session.journal.step();
    let why = if agent.is_stopped() { "it was stopped" } else { "it was interrupted" };
    if !agent.is_stopped() {
        agent.emit(EventKind::CutOff);
    }
    let receipt = Receipt { status: Status::Cancelled, error: Some(why.into()), ..agent.receipt() };
    spawn::finish(agent, receipt, session.agents.parent_of(agent).as_deref());
}
