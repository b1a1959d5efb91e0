//! Starting an agent from its plan, and supervising it to its receipt.

use std::mem::take;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::plan::{Job, NoStart, Plan};
use super::{equip, evidence, outcome, resume, workflow, worktrees};
use crate::agent::{Agent, Halt, Report, report};
use crate::session::{AgentHandle, Context, Slot, TimeLimit};
use crate::types::event::{Activity, Event, EventKind, MAIN, Start};
use crate::types::receipt::{Receipt, Status};
use crate::util::disk::{blocking, remove_folder};
use crate::worktree::Hold;

type Ending = Result<Report, Halt>;

/// Starts the agent as a task of its own. Its start and its brief are one step of the store.
pub fn spawn(mut plan: Plan) -> Result<Arc<AgentHandle>, NoStart> {
    let run = plan.run.clone();
    let parent = plan.parent.as_deref();
    let handle = match (plan.agent.take(), parent) {
        (Some(handle), _) => handle,
        (None, Some(parent)) => add_child(parent, plan.start.call_id.as_deref())?,
        (None, None) => run.session.agents.add(),
    };
    let is_fresh = !handle.has_started() && plan.history.is_empty();
    let stop = parent.map_or(&run.interrupted, |parent| &parent.stop).child_token();
    let start = take(&mut plan.start);
    let span = tracing::debug_span!(parent: None, "agent", id = handle.id, name = start.name);
    tracing::debug!(parent: &span, start.model, %start.model_source, %start.trigger, start.reason, "it starts");
    if let Some(parent) = parent
        && start.background
    {
        parent.handle.expect(&handle.id, format!("{} ({})", start.name, start.description));
    }
    if !start.resumed {
        plan.mail.extend(plan.acceptance.announcement().map(Into::into));
    }

    let _step = run.session.journal.step();
    handle.begin(start, stop.clone());
    take(&mut plan.history).into_iter().for_each(|event| handle.emit(event));
    take(&mut plan.warnings).into_iter().for_each(|warning| handle.warn(warning));
    take(&mut plan.mail).into_iter().for_each(|prompt| handle.tell(prompt));
    // A future keeps its arguments twice, and thousands of these may wait.
    let supervisor = Box::new(Supervisor { plan, handle: handle.clone(), stop, is_fresh });
    let slot = supervisor.join_queue();
    tokio::spawn(supervisor.supervise(slot).instrument(span));
    Ok(handle)
}

/// Gives `parent` one more child, if the run may have it.
pub fn add_child(parent: &Context, call_id: Option<&str>) -> Result<Arc<AgentHandle>, NoStart> {
    let most = parent.most_agents;
    let count = |started| (started < most).then_some(started + 1);
    if parent.started.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).is_err() {
        return Err(NoStart::Refused(format!(
            "this run has started all the subagents that it may (--max-agents is {most}); do the rest yourself"
        )));
    }
    let child = parent.session.agents.add();
    parent.handle.adopt(&child, call_id);
    Ok(child)
}

/// Gives a child for which no plan could be made the receipt of one that failed.
pub fn fail(parent: &Context, child: &AgentHandle, start: Start, why: String) {
    let _step = parent.session.journal.step();
    let start = Start { parent: Some(parent.handle.id.clone()), run: parent.run.number, ..start };
    child.begin(start, parent.stop.child_token());
    let receipt = Receipt { status: Status::Failed, error: Some(why), ..child.receipt() };
    finish(child, receipt, Some(&parent.handle));
}

/// Records an agent's end and, for a background agent, posts its report, in one step of the store.
pub fn finish(agent: &AgentHandle, receipt: Receipt, parent: Option<&AgentHandle>) {
    tracing::debug!(agent.id, %receipt.status, receipt.error, "an agent has ended");
    let _step = agent.journal.step();
    agent.emit(EventKind::Finished(Arc::new(receipt)));
    if let Some(parent) = parent
        && agent.start().background
    {
        parent.report(&agent.id, report::as_mail(agent));
    }
    agent.end();
}

/// One stretch of an agent's life, from being started or continued to its receipt.
pub struct Supervisor {
    pub plan: Plan,
    pub handle: Arc<AgentHandle>,
    pub stop: CancellationToken,
    /// The store holds no history for the agent.
    pub is_fresh: bool,
}

impl Supervisor {
    fn join_queue(&self) -> Slot {
        if self.handle.id == MAIN || self.handle.start().is_workflow() {
            return Slot::default();
        }
        Slot::of(self.plan.run.session.slots.clone())
    }

    async fn supervise(mut self: Box<Self>, mut slot: Slot) {
        let handle = self.handle.clone();
        loop {
            let admitted = guard(&self.stop, self.plan.time_limit_above(), self.queue(&slot)).await;
            let began = Instant::now();
            // Boxed, so that an agent in the queue is a few hundred bytes.
            let ending = match admitted {
                Ok(_in_worktree) => {
                    AssertUnwindSafe(self.attempt(slot).boxed()).catch_unwind().await
                }
                Err(halt) => Ok(self.end_in_queue(slot, halt).boxed().await),
            };
            let ending = ending.unwrap_or_else(|_| {
                self.stop.cancel();
                Err(Halt::failed("it met an internal error (a panic)"))
            });

            let _door = handle.door.lock();
            // A message that came as the agent was ending is still owed a turn.
            let is_wanted = handle.has_mail() || resume::has_called_descendant(&handle);
            if is_wanted && ending.is_ok() && !matches!(self.plan.job, Job::Compact(_)) {
                self.is_fresh = false;
                self.plan.job = Job::Work;
                slot = self.join_queue();
                continue;
            }
            return self.conclude(ending, began);
        }
    }

    /// Waits for a slot. While others wait for its provider, it leaves the slot to those that can run.
    async fn queue(&self, slot: &Slot) -> Result<Hold, Halt> {
        let provider = self.plan.run.providers.get(&self.plan.model.provider);
        slot.take(&self.handle).await;
        while provider.is_awaited() {
            slot.release();
            self.handle.activity(Activity::Queued);
            provider.no_longer_awaited().await;
            slot.take(&self.handle).await;
        }
        Ok(self.enter_worktree(slot).boxed().await)
    }

    async fn end_in_queue(&self, slot: Slot, halt: Halt) -> Ending {
        drop(slot);
        let ending = self.unless_interrupted(Err(halt));
        if !is_interrupted(&ending) && self.handle.start().resumed {
            resume::close_interrupted(&self.plan.run.session, &self.handle).await;
            worktrees::close_left_open(&self.plan.run.session, &self.handle).await;
        }
        ending
    }

    /// The steps around the work are boxed, so that a running agent holds no room for them.
    async fn attempt(&mut self, slot: Slot) -> Ending {
        let (cx, history) = match self.make_context(slot).boxed().await {
            Ok(made) => made,
            Err(halt) => {
                resume::close_interrupted(&self.plan.run.session, &self.handle).boxed().await;
                return Err(halt);
            }
        };
        *self.handle.context.lock() = Arc::downgrade(&cx);
        let _ends_commands = cx.ended.clone().drop_guard();
        let mut agent = None;
        let work = async {
            if let Some(launch) = &cx.handle.start().workflow {
                return workflow::run(&cx, launch).boxed().await;
            }
            let agent =
                agent.insert(equip::agent(&cx, history, &self.plan.acceptance).boxed().await?);
            agent.note_originals().boxed().await?;
            do_job(&mut self.plan.job, agent).await
        };
        let ending = guard(&cx.stop, cx.time_limit.as_ref(), work.boxed()).await;
        // The main agent's program stays for the next prompt.
        if ending.is_err() || !cx.is_main() {
            cx.handle.seat.clear();
        }

        await_children(&cx).await;
        let ending = self.unless_interrupted(ending);
        if is_interrupted(&ending) {
            // Its calls, its worktree and its children stay as they are, to go on from.
            cx.handle.children().iter().for_each(|child| cx.handle.forget(&child.id));
            cx.handle.all_reported().await;
            return ending;
        }
        clear_up(&cx, agent, ending).boxed().await
    }

    /// An agent that stops short while its run is interrupted has not ended, unless it was told to.
    fn unless_interrupted(&self, ending: Ending) -> Ending {
        match ending {
            Err(halt) if self.plan.run.interrupted.is_cancelled() && !self.handle.is_stopped() => {
                Err(Halt { status: Status::Unfinished, ..halt })
            }
            ending => ending,
        }
    }

    fn conclude(&self, ending: Ending, began: Instant) {
        let Self { plan, handle, .. } = self;
        let mut receipt = handle.receipt();
        receipt.duration_ms += began.elapsed().as_millis() as u64;
        match ending {
            Ok(Report { text, structured }) => {
                receipt.status = Status::Completed;
                receipt.report = text;
                receipt.structured_output = structured;
            }
            Err(Halt { status, error, report }) => {
                receipt.status = status;
                receipt.error = Some(error);
                if let Some(Report { text, structured }) = report.map(|boxed| *boxed) {
                    receipt.report = text;
                    receipt.structured_output = structured;
                }
            }
        }
        if let Some(earlier) = handle.before_repair() {
            // Its report is on its task, and may have had to meet a schema.
            receipt.report.clone_from(&earlier.report);
            receipt.structured_output.clone_from(&earlier.structured_output);
        }
        let session = &plan.run.session;
        receipt.report = session.services.secrets.mask(&receipt.report).into_owned();
        if receipt.status == Status::Unfinished {
            // Listeners see it end, while the store keeps it as a crash would.
            let receipt = outcome::as_shown(receipt, plan.run.paused.get());
            let kind = EventKind::Finished(Arc::new(receipt));
            session.journal.show(&Event { agent: handle.id.clone(), kind });
            return handle.end();
        }
        let _step = session.journal.step();
        if self.stop.is_cancelled() {
            handle.descendants().iter().for_each(|waiting| waiting.call_off());
        }
        if self.is_cut_off(receipt.status) {
            handle.emit(EventKind::CutOff);
        }
        finish(handle, receipt, plan.parent.as_ref().map(|parent| &*parent.handle));
    }

    /// Whether what ended it came from above, and is no verdict on its own work.
    fn is_cut_off(&self, status: Status) -> bool {
        let plan = &self.plan;
        match status {
            _ if plan.parent.is_none() || self.handle.is_stopped() => false,
            _ if self.handle.start().is_hook => false,
            Status::Cancelled => self.stop.is_cancelled(),
            Status::Timeout => plan.time_limit_above().is_some_and(|limit| limit.is_up()),
            Status::Budget => plan.budget_above().exhausted().is_some(),
            _ => false,
        }
    }
}

fn is_interrupted(ending: &Ending) -> bool {
    ending.as_ref().is_err_and(|halt| halt.status == Status::Unfinished)
}

async fn do_job(job: &mut Job, agent: &mut Agent) -> Ending {
    match job {
        Job::Work => {
            resume::take_up_children(agent).boxed().await?;
            let report = agent.work().await?;
            evidence::vouch_for(&agent.cx, report, &agent.acceptance).boxed().await
        }
        Job::Lead(lead) => lead.run(agent).boxed().await,
        Job::Pick(picking) => picking.run(agent).boxed().await,
        Job::Compact(wishes) => agent.compact(Some(wishes)).await.map(|_| Report::default()),
    }
}

/// Children share its time limit and its stop, and otherwise their work is not thrown away.
async fn await_children(cx: &Context) {
    {
        let _door = cx.handle.door.lock();
        cx.ended.cancel();
    }
    cx.slot.release();
    for child in cx.handle.children() {
        child.ended().await;
    }
}

/// Leaves its history with no call unanswered, and its worktree committed.
async fn clear_up(cx: &Context, agent: Option<Agent>, mut ending: Ending) -> Ending {
    let is_suspended = || cx.session.suspended.is_cancelled();
    resume::close_interrupted(&cx.session, &cx.handle).await;
    cx.handle.all_reported().await;
    if let Some(mut agent) = agent {
        if !is_suspended() {
            agent.note_ending(ending.is_ok()).await;
        }
        if let Err(halt) = &mut ending {
            let written = agent.history.parts().concat();
            if halt.report.is_none() && !written.trim().is_empty() {
                halt.report = Some(Report { text: written, structured: None }.into());
            }
            agent.close_calls().await;
            if !cx.is_main() && !matches!(halt.status, Status::Cancelled | Status::CheckFailed) {
                agent.ask_stop_hooks(halt.report.as_ref().map_or("", |report| &report.text)).await;
            }
        }
    }
    let scratch = cx.scratch();
    if scratch.exists() && !is_suspended() {
        blocking(move || _ = remove_folder(&scratch)).await;
    }
    worktrees::close_own(cx).await?;
    ending
}

/// `work`'s result, unless time runs out or the agent is stopped first.
async fn guard<T>(
    stop: &CancellationToken,
    time_limit: Option<&Arc<TimeLimit>>,
    work: impl Future<Output = Result<T, Halt>>,
) -> Result<T, Halt> {
    let expiry = async {
        match time_limit {
            Some(limit) => limit.expiry().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        why = expiry => Err(Halt::new(Status::Timeout, why)),
        () = stop.cancelled() => Err(Halt::stopped()),
        result = work => result,
    }
}
