//! One stretch of an agent's life, from being started or continued to its receipt.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::choice::Chosen;
use super::node::Node;
use super::parent::Parent;
use super::tree::{Deadline, Run, Tree};
use crate::agent::{Agent, Halt, Report, Slot, Terms};
use crate::definition::Definition;
use crate::journal::Budget;
use crate::session::Bounds;
use crate::types::error::Error;
use crate::types::event::{MAIN, Start};
use crate::types::receipt::Status;
use crate::util::disk::blocking;

/// What an agent inherits from its parent, or from its run if it has none.
#[derive(Clone)]
pub struct Above {
    pub parent: Option<Arc<Node>>,
    pub bounds: Bounds,
    pub cwd: PathBuf,
    pub budget: Arc<Budget>,
    pub deadline: Option<Deadline>,
    pub stop: CancellationToken,
    /// The agent's own depth: 0 with no parent.
    pub depth: usize,
    /// How many subagents there are under its root.
    pub started: Arc<AtomicUsize>,
}

impl Above {
    pub fn root(tree: &Tree, run: &Run) -> Self {
        let places = &tree.commons.places;
        Self {
            parent: None,
            bounds: Bounds::of_project(&places.root),
            cwd: places.cwd.clone(),
            budget: run.budget.clone(),
            deadline: run.deadline,
            stop: tree.suspended.child_token(),
            depth: 0,
            started: Arc::default(),
        }
    }
}

/// What a leg is for.
pub enum Errand {
    /// The agent works until it has a report.
    Work,
    /// The main agent's part in a run: see `lead`.
    Lead(Box<super::lead::Lead>),
    /// Its history is summarised, with the user's wishes.
    Compact(String),
}

pub struct Leg {
    pub tree: Arc<Tree>,
    pub run: Arc<Run>,
    pub definition: Arc<Definition>,
    pub chosen: Chosen,
    pub terms: Terms,
    pub above: Above,
    pub errand: Errand,
    /// The store holds no history for the agent.
    pub fresh: bool,
}

impl Leg {
    pub fn new(
        (tree, run): (&Arc<Tree>, &Arc<Run>),
        above: Above,
        definition: Arc<Definition>,
        chosen: Chosen,
        terms: Terms,
    ) -> Result<Self, Error> {
        let limit = above.budget.dollar_limit().or(definition.max_cost_usd.map(|_| "maxCostUsd"));
        if let Some(limit) = limit.filter(|_| !chosen.model.has_price()) {
            return Err(Error::usage(format!(
                "{limit} cannot be kept, since the price of {0} is unknown. Set input_usd_per_mtok and \
                 output_usd_per_mtok under [models.\"{0}\"] in config.toml, or limit tokens instead",
                chosen.model.name
            )));
        }
        let mut terms = tree.terms_for(&definition, terms)?;
        if terms.is_gate() {
            let appended = tree.options.append_system_prompt.as_deref().unwrap_or_default();
            terms.instructions = [&definition.prompt, appended, &run.typed].join("\n");
        }
        Ok(Self {
            tree: tree.clone(),
            run: run.clone(),
            definition,
            chosen,
            terms,
            above,
            errand: Errand::Work,
            fresh: false,
        })
    }

    /// Starts the agent as a task of its own. `mail` posts its brief, in the same step of the store.
    pub fn launch(mut self, node: &Arc<Node>, start: Start, mail: impl FnOnce(&Node)) {
        let model = &self.chosen.model;
        let start = Start {
            parent: self.above.parent.as_ref().map(|parent| parent.id().to_owned()),
            name: self.definition.name.clone(),
            color: self.definition.color.clone(),
            model: model.name.clone(),
            model_source: self.chosen.source,
            context_window: model.facts.context_window(),
            run: self.run.number,
            worktree: start.worktree || self.definition.worktree,
            ..start
        };
        self.above.stop = self.above.stop.child_token();
        if let Some(parent) = self.above.parent.as_ref().filter(|_| start.background) {
            parent.mailbox.expect(
                node.id(),
                format!("{} ({})", start.name, start.description),
                self.above.stop.clone(),
            );
        }
        let journal = self.tree.commons.journal.clone();
        let _step = journal.store.step();
        let is_resumed = start.resumed;
        node.begin(start, self.above.stop.clone());
        mail(node);
        if let Some(terms) = self.terms.announcement().filter(|_| !is_resumed) {
            node.tell(terms);
        }
        let warnings =
            self.definition.warnings.iter().chain(&self.chosen.warning).chain(&model.warning);
        warnings.for_each(|warning| node.recorder.warn(warning));
        let slot = self.slot(node);
        tokio::spawn(self.live(node.clone(), slot));
    }

    fn slot(&self, node: &Node) -> Slot {
        if node.id() == MAIN { Slot::default() } else { Slot::of(self.tree.slots.clone()) }
    }

    async fn live(mut self, node: Arc<Node>, mut slot: Slot) {
        loop {
            let admitted =
                guard(&self.above.stop, self.above.deadline, slot.take(&node.recorder).map(Ok))
                    .await;
            let began = Instant::now();
            // Boxed, so that an agent in the queue is a few hundred bytes.
            let ending = match admitted {
                Ok(()) => AssertUnwindSafe(self.attempt(&node, slot).boxed())
                    .catch_unwind()
                    .await
                    .unwrap_or_else(|_| {
                        self.above.stop.cancel();
                        Err("it met an internal error (a panic)".to_owned().into())
                    }),
                Err(halt) => Err(halt),
            };
            self.tree.close_interrupted(&node).await;

            let _door = node.door.lock();
            // A message that came as the agent was ending is still owed a turn.
            if node.mailbox.has_mail()
                && ending.is_ok()
                && !matches!(self.errand, Errand::Compact(_))
            {
                (self.fresh, self.errand) = (false, Errand::Work);
                slot = self.slot(&node);
                continue;
            }
            let mut receipt = node.recorder.receipt();
            receipt.duration_ms += began.elapsed().as_millis() as u64;
            match ending {
                Ok(Report { text, structured }) => {
                    (receipt.status, receipt.report, receipt.structured_output) =
                        (Status::Completed, text, structured);
                }
                Err(Halt { status, error, report }) => {
                    (receipt.status, receipt.error) = (status, Some(error));
                    receipt.report = report.unwrap_or(receipt.report);
                }
            }
            receipt.report = self.tree.commons.secrets.mask(&receipt.report).into_owned();
            return node.finish(receipt, self.above.parent.as_deref());
        }
    }

    async fn attempt(&mut self, node: &Arc<Node>, slot: Slot) -> Result<Report, Halt> {
        let deadline = self
            .above
            .deadline
            .into_iter()
            .chain(Deadline::after(self.definition.timeout, "timeout"))
            .min();
        let (parent, stored) = self.settle_in(node, deadline).await?;
        *node.live.lock() = Arc::downgrade(&parent);
        let _ends_jobs = parent.cx.ended.clone().drop_guard();
        let stop = self.above.stop.clone();
        let mut agent = None;
        let work = async {
            let agent = agent.insert(self.equip(&parent, stored, slot).await?);
            agent.note_outset().await?;
            parent.relaunch_children().await;
            match &mut self.errand {
                Errand::Work => {
                    let report = agent.work().await?;
                    parent.vouch_for(report, &agent.terms).await
                }
                Errand::Lead(lead) => lead.lead(&parent, agent).await,
                Errand::Compact(wishes) => {
                    agent.compact(Some(wishes)).await.map(|_| Report::default())
                }
            }
        };
        let mut ending = guard(&stop, deadline, work).await;
        wind_down(&parent, agent, &mut ending).await;

        let cx = &parent.cx;
        let scratch = cx.scratch();
        if scratch.exists() && !self.tree.suspended.is_cancelled() {
            blocking(move || _ = crate::util::disk::remove_folder(&scratch)).await;
        }
        if let Some(worktree) = cx.bounds.worktree.as_ref().filter(|_| node.start().worktree) {
            self.tree.close_worktree(node, worktree).await?;
            if let Some(above) = self.above.parent.as_ref().and_then(|it| it.live.lock().upgrade())
                && worktree.path.exists()
            {
                above.cx.workplace.lock().worktrees.push(worktree.path.clone());
            }
        }
        ending
    }
}

/// Waits for all that the agent started, and leaves its history with no call unanswered.
async fn wind_down(parent: &Parent, mut agent: Option<Agent>, ending: &mut Result<Report, Halt>) {
    *parent.node.live.lock() = Default::default();
    parent.cx.ended.cancel();
    if let Some(agent) = &mut agent {
        agent.slot.release();
    }
    // Children share its deadline and its stop, and otherwise their work is not thrown away.
    for child in parent.node.children() {
        child.finished().await;
    }
    parent.cx.mailbox.all_reported().await;
    parent.tree.close_interrupted(&parent.node).await;
    if let Some(agent) = agent.as_ref().filter(|_| !parent.tree.suspended.is_cancelled()) {
        agent.note_ending(ending.is_ok()).await;
    }
    if let (Some(agent), Err(halt)) = (&mut agent, ending) {
        let written = agent.history.parts().concat();
        halt.report = halt.report.take().or(Some(written).filter(|text| !text.trim().is_empty()));
        agent.close_calls().await;
        if !parent.cx.is_main() && !matches!(halt.status, Status::Cancelled | Status::CheckFailed) {
            agent.ask_stop_hooks(halt.report.as_deref().unwrap_or_default()).await;
        }
    }
}

/// `work`'s result, unless time runs out or the agent is stopped first.
async fn guard<T>(
    stop: &CancellationToken,
    deadline: Option<Deadline>,
    work: impl Future<Output = Result<T, Halt>>,
) -> Result<T, Halt> {
    let expiry = async {
        let Some(Deadline { at, length, name }) = deadline else {
            return std::future::pending().await;
        };
        tokio::time::sleep_until(at).await;
        Halt::new(
            Status::Timeout,
            format!("its time ran out ({name} is {})", humantime::format_duration(length)),
        )
    };
    tokio::select! {
        biased;
        halt = expiry => Err(halt),
        () = stop.cancelled() => Err(Halt::new(Status::Cancelled, "it was stopped")),
        result = work => result,
    }
}
