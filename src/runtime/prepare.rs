//! Getting an agent ready to work: its place, its history, its tools and its prompt.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::delegation;
use super::leg::{Above, Leg};
use super::node::Node;
use super::parent::Parent;
use super::tree::Deadline;
use crate::agent::{Agent, Halt, History, Setup, Slot, Surroundings};
use crate::config::HookEvent;
use crate::definition::DEFAULT_MAX_TURNS;
use crate::hooks;
use crate::session::{Context, Role, Workplace};
use crate::shell::{self, Reach};
use crate::store::Selection;
use crate::tool::{Toolbox, skill_text};
use crate::types::event::EventKind;
use crate::types::mode::Mode;
use crate::util::text::clip;

const LONGEST_SETUP: Duration = Duration::from_secs(1800);

impl Leg {
    /// Gives the agent its folder and bounds, and reads back what it has done before.
    pub(super) async fn settle_in(
        &self,
        node: &Arc<Node>,
        deadline: Option<Deadline>,
    ) -> Result<(Arc<Parent>, History), Halt> {
        let commons = &self.tree.commons;
        let role = Role::new(&self.definition, commons)?;
        let (history, mut workplace) = match self.fresh {
            true => (History::fresh(), Workplace::default()),
            false => {
                let own = Selection::Agent(node.id().to_owned());
                let fold = |(history, workplace): &mut (History, Workplace),
                            event: crate::types::event::Event| {
                    history.apply(&event.kind);
                    workplace.apply(&event.kind);
                };
                commons.journal.replay(own, Default::default(), fold).await?
            }
        };
        let (bounds, folder) = self.place(node, history.setup.is_some()).await?;
        if !workplace.cwd.starts_with(&bounds.checkout) {
            workplace.cwd.clone_from(&folder);
        }
        let left =
            node.children().into_iter().filter_map(|child| child.recorder.receipt().worktree);
        workplace.worktrees = left.map(|worktree| worktree.path.into()).collect();
        let budget =
            self.above.budget.within(self.definition.max_tokens, self.definition.max_cost_usd);
        for member in node.family() {
            member.recorder.read(|it| {
                (it.run == self.run.number).then(|| budget.recall(it.usage, it.cost_usd))
            });
        }
        let cx = Arc::new(Context {
            commons: commons.clone(),
            knowledge: self.run.knowledge.clone(),
            recorder: node.recorder.clone(),
            mailbox: node.mailbox.clone(),
            definition: self.definition.clone(),
            role,
            bounds: bounds.clone(),
            folder: folder.clone(),
            model: self.chosen.model.clone(),
            budget: budget.clone(),
            ended: CancellationToken::new(),
            halted: self.run.halted.clone(),
            workplace: Mutex::new(workplace),
            sandboxes: Default::default(),
        });
        let depth = self.above.depth + 1;
        let below = Above {
            parent: Some(node.clone()),
            bounds,
            cwd: folder,
            budget,
            deadline,
            depth,
            ..self.above.clone()
        };
        Ok((
            Arc::new(Parent {
                tree: self.tree.clone(),
                run: self.run.clone(),
                node: node.clone(),
                cx,
                below,
            }),
            history,
        ))
    }

    pub(super) async fn equip(
        &self,
        parent: &Arc<Parent>,
        history: History,
        slot: Slot,
    ) -> Result<Agent, Halt> {
        let (cx, node) = (&parent.cx, &parent.node);
        self.warn_of_unused_fields(cx);
        if node.start().worktree {
            self.set_up_worktree(cx).await?;
        }
        let mut toolbox = Toolbox::assemble(cx, delegation::tools(parent)).await;
        let setup = match &history.setup {
            Some(hash) => Arc::new(Setup::load(&cx.commons.journal, hash).await?),
            None => self.first_setup(parent, &mut toolbox).await,
        };
        toolbox.retain(|name| setup.tools.iter().any(|tool| tool.name == name));
        if history.setup.is_none() {
            cx.emit(EventKind::Prepared(setup.hash.clone()));
        }
        if !cx.is_main() && !node.start().resumed {
            let fired =
                hooks::at(cx, HookEvent::SubagentStart, Some(&cx.definition.name), json!({})).await;
            fired.context.into_iter().for_each(|note| node.tell(note));
        }
        for job in &history.jobs {
            let _step = cx.commons.journal.store.step();
            cx.emit(EventKind::JobEnded(job.clone()));
            node.tell(format!(
                "The background command {job} was interrupted, and was not started again."
            ));
        }

        let own_turns = self.definition.max_turns.or((!cx.is_main()).then_some(DEFAULT_MAX_TURNS));
        let flag_turns = cx.commons.config.limits.max_turns.filter(|_| self.above.parent.is_none());
        let family = node.clone();
        Ok(Agent {
            cx: cx.clone(),
            setup,
            toolbox,
            history,
            terms: self.terms.clone(),
            max_turns: flag_turns.map(Into::into).or(own_turns),
            slot,
            rejoin: Box::new(move |call| {
                Some(family.children.lock().get(call)?.clone().call_result().boxed())
            }),
            repeats: (0, 0),
            stop_blocks: 0,
        })
    }

    fn warn_of_unused_fields(&self, cx: &Context) {
        let definition = &self.definition;
        if let Some(wanted) = definition
            .permission_mode
            .filter(|wanted| *wanted != Mode::Plan && *wanted != cx.mode())
        {
            cx.recorder.warn(format!(
                "permissionMode {wanted} is ignored: an agent cannot rise above {}",
                cx.mode()
            ));
        }
        if definition.effort.is_some() && !cx.model.facts.takes_effort() {
            cx.recorder.warn(format!("effort is ignored: {} has no such setting", cx.model.name));
        }
    }

    async fn first_setup(&self, parent: &Arc<Parent>, toolbox: &mut Toolbox) -> Arc<Setup> {
        let cx = &parent.cx;
        let mut preloaded = String::new();
        for name in &self.definition.skills {
            match cx.knowledge.skills.get(name).filter(|skill| skill.model_invocable) {
                Some(skill) => {
                    preloaded +=
                        &format!("# Skill: {}\n{}\n\n", skill.name, skill_text(cx, skill, "").await)
                }
                None => cx.recorder.warn(format!(
                    "the skill `{name}` is not preloaded: there is none that a model may use"
                )),
            }
        }
        let key = (self.definition.name.clone(), cx.cwd(), toolbox.names().join(" "), preloaded);
        // What a worktree agent is told is its own, and other bounds come from its parent too.
        let is_shared = !cx.is_main()
            && cx.bounds.worktree.is_none()
            && !self.above.bounds.is_narrowed()
            && self.definition.memory.is_none();
        if let Some(setup) = self.run.setups.lock().get(&key).filter(|_| is_shared) {
            return setup.clone();
        }
        let listing = toolbox.get("Agent").map(|_| parent.listing());
        toolbox.retain(|name| {
            name != "AgentSearch" || listing.as_ref().is_some_and(|listing| !listing.complete)
        });
        let around = Surroundings {
            listing: listing.as_ref().map_or("", |listing| &listing.text),
            preloaded: &key.3,
            appended: self
                .tree
                .options
                .append_system_prompt
                .as_deref()
                .filter(|_| self.above.parent.is_none()),
        };
        let setup = Arc::new(Setup::new(cx, toolbox, &around));
        if is_shared {
            self.run.setups.lock().insert(key, setup.clone());
        }
        setup
    }

    /// Runs `worktree.setup` in the agent's sandbox, since an agent may have written what it runs.
    /// It runs once in a worktree: a second time could undo the agent's edits.
    async fn set_up_worktree(&self, cx: &Arc<Context>) -> Result<(), Halt> {
        let Some(worktree) = cx.bounds.worktree.as_ref().filter(|it| it.awaits_setup()) else {
            return Ok(());
        };
        // The setting may have gone since a crash.
        let command = cx.commons.config.worktree_setup.as_deref().unwrap_or("true");
        let reach = Reach::Confined { network: true };
        let ran = shell::run(cx, command, &cx.bounds.checkout, reach, LONGEST_SETUP).await?;
        self.tree.worktrees.start_from_here(worktree).await?;
        // It may have a new git index.
        cx.sandboxes.renew();
        if ran.exit_code != 0 {
            let output = cx.commons.secrets.mask(&ran.text);
            let why = format!("worktree.setup (`{command}`) failed:\n{}", clip(&output, 2000));
            return Err(why.into());
        }
        Ok(())
    }
}
