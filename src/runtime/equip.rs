//! Getting an agent ready to work: its context, its history, its tools and its prompt.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::skills::{self, skill_text};
use super::spawn::Supervisor;
use super::{agent_tools, workflow};
use crate::acceptance::Acceptance;
use crate::agent::prompt::{self, Surroundings};
use crate::agent::{Agent, Halt, History};
use crate::config::HookEvent;
use crate::definition::DEFAULT_MAX_TURNS;
use crate::hooks;
use crate::session::{AgentHandle, Context, Role, Setup, SetupKey, Slot, TimeLimit, ToolState};
use crate::shell::{self, Reach};
use crate::store::Selection;
use crate::tool::Toolbox;
use crate::types::event::{Event, EventKind};
use crate::types::mode::Mode;
use crate::types::receipt::Trigger;
use crate::util::text::clip;

const LONGEST_SETUP: Duration = Duration::from_secs(1800);

impl Supervisor {
    /// Gives the agent its folder, bounds and limits, and reads back what it has done before.
    pub(super) async fn make_context(&self, slot: Slot) -> Result<(Arc<Context>, History), Halt> {
        let Self { plan, handle, .. } = self;
        let definition = &plan.definition;
        let session = &plan.run.session;
        let time_limit = TimeLimit::within(plan.time_limit_above().cloned(), definition.timeout);
        let role = Role::new(definition, &session.services).map_err(|error| error.to_string())?;
        let mut past = (History::fresh(), ToolState::default());
        if !self.is_fresh {
            let fold = |(history, tool_state): &mut (History, ToolState), event: Event| {
                history.apply(&event.kind);
                tool_state.apply(&event.kind);
            };
            let own = Selection::Agent(handle.id.clone());
            past = session.journal.replay(own, Default::default(), fold).await?;
        }
        let (history, mut tool_state) = past;
        let (bounds, folder) = self.place(history.setup.is_some()).await?;
        if !tool_state.cwd.starts_with(&bounds.checkout) {
            tool_state.cwd.clone_from(&folder);
        }
        let left = handle.children().into_iter().filter_map(|child| child.receipt().worktree);
        tool_state.worktrees = left.map(|worktree| worktree.path.into()).collect();

        // Its limits count what it and those below it have used in this run.
        let budget = plan.budget_above().within(definition.max_tokens, definition.max_cost_usd);
        let mut family = handle.family();
        family.retain(|member| member.start().run == plan.run.number);
        for member in &family {
            member.read(|receipt| budget.recall(receipt.usage, receipt.cost_usd));
        }
        let (started, most_agents) = self.headcount();
        let cx = Context {
            services: session.services.clone(),
            session: session.clone(),
            run: plan.run.clone(),
            handle: handle.clone(),
            definition: definition.clone(),
            role,
            bounds,
            folder,
            planned_model: plan.model.clone(),
            budget,
            time_limit,
            stop: self.stop.clone(),
            depth: self.depth(),
            started,
            most_agents,
            slot,
            fallback: Mutex::default(),
            skill_model: Default::default(),
            interruption: Notify::new(),
            ended: CancellationToken::new(),
            tool_state: Mutex::new(tool_state),
            sandboxes: Default::default(),
        };
        Ok((Arc::new(cx), history))
    }

    /// A workflow is no level. The agents of the user's own stand alone, as a map's items and the
    /// attempts of a best of several do.
    fn depth(&self) -> usize {
        let Some(parent) = &self.plan.parent else { return 0 };
        let above = parent.handle.start();
        let is_users = above.is_workflow() && above.trigger == Trigger::Manual;
        let is_users = is_users || self.handle.start().is_attempt();
        parent.depth + usize::from(!self.handle.start().is_workflow() && !is_users)
    }

    /// How many agents count against its limit, and that limit. Unless the user has set one for
    /// the whole run, each workflow has its own.
    fn headcount(&self) -> (Arc<AtomicUsize>, usize) {
        let limits = &self.plan.run.session.services.config.limits;
        let is_apart =
            |agent: &AgentHandle| limits.max_agents.is_none() && agent.start().is_workflow();
        let most = match &self.plan.parent {
            _ if is_apart(&self.handle) => workflow::MOST_AGENTS,
            Some(parent) => return (parent.started.clone(), parent.most_agents),
            None => limits.agents(),
        };
        let mut count = 0;
        let mut pending = self.handle.children();
        while let Some(agent) = pending.pop() {
            let start = agent.start();
            count += usize::from(start.run == self.plan.run.number && !start.is_workflow());
            if !is_apart(&agent) {
                pending.extend(agent.children());
            }
        }
        (Arc::new(count.into()), most)
    }
}

pub async fn agent(
    cx: &Arc<Context>,
    history: History,
    acceptance: &Acceptance,
) -> Result<Agent, Halt> {
    let start = cx.handle.start();
    warn_of_unused_fields(cx);
    if cx.depth == 0 {
        cx.pay_for_hooks();
    }
    if start.resumed {
        skills::recall(cx, &history);
    }
    if let Some(skill) = start.skill.as_ref().and_then(|name| cx.run.skills.get(name)) {
        skills::grant(cx, skill);
    }
    if start.worktree {
        set_up_worktree(cx).await?;
    }
    let mut toolbox = Toolbox::assemble(cx, agent_tools::for_agent(cx));
    let setup = match &history.setup {
        Some(hash) => Arc::new(Setup::load(&cx.session.journal, hash).await?),
        None => {
            let setup = first_setup(cx, &mut toolbox).await;
            cx.emit(EventKind::Prepared(setup.hash.clone()));
            setup
        }
    };
    toolbox.retain(|name| setup.tools.iter().any(|tool| tool.name == name));
    if !cx.is_main() && !start.resumed {
        let fired = hooks::at(cx, HookEvent::SubagentStart, Some(&start.name), json!({})).await;
        fired.context.into_iter().for_each(|note| cx.handle.tell(note));
    }
    for job in &history.jobs {
        let _step = cx.session.journal.step();
        cx.emit(EventKind::JobEnded(job.clone()));
        let note =
            format!("The background command {job} was interrupted, and was not started again.");
        cx.handle.tell(note);
    }

    let mut max_turns = cx.definition.max_turns.or((!cx.is_main()).then_some(DEFAULT_MAX_TURNS));
    if cx.depth == 0 {
        max_turns = cx.services.config.limits.max_turns.map(Into::into).or(max_turns);
    }
    Ok(Agent {
        cx: cx.clone(),
        setup,
        toolbox,
        history,
        acceptance: acceptance.clone(),
        max_turns,
        repeats: Default::default(),
        stop_blocks: 0,
    })
}

fn warn_of_unused_fields(cx: &Context) {
    let mode = cx.mode();
    if let Some(wanted) = cx.definition.permission_mode
        && wanted != Mode::Plan
        && wanted != mode
    {
        cx.handle
            .warn(format!("permissionMode {wanted} is ignored: an agent cannot rise above {mode}"));
    }
    if cx.definition.effort.is_some() && !cx.model().facts.takes_effort() {
        cx.handle.warn(format!("effort is ignored: {} has no such setting", cx.model().name));
    }
}

async fn first_setup(cx: &Arc<Context>, toolbox: &mut Toolbox) -> Arc<Setup> {
    toolbox.offer_remote(cx).await;
    let preloaded = preloaded_skills(cx).await + &toolbox.instructions();
    // What an agent in a worktree or with write paths is told is its own.
    let is_shared = !cx.is_main()
        && cx.bounds.worktree.is_none()
        && cx.bounds.write_paths.is_none()
        && cx.definition.memory.is_none();
    let key = SetupKey {
        name: cx.definition.name.clone(),
        is_root: cx.depth == 0,
        is_read_only: cx.bounds.read_only,
        folder: cx.cwd(),
        tools: toolbox.names().join(" "),
        skills: preloaded.clone(),
    };
    if is_shared && let Some(setup) = cx.run.setups.lock().get(&key) {
        return setup.clone();
    }
    let listing = toolbox.get("Agent").map(|_| agent_tools::listing(cx));
    let has_unlisted = listing.as_ref().is_some_and(|listing| !listing.complete);
    toolbox.retain(|name| name != "AgentSearch" || has_unlisted);
    let appended = cx.session.options.append_system_prompt.as_deref();
    let checkout = match cx.is_main() && cx.bounds.worktree.is_none() {
        true => cx.session.describe_checkout().await,
        false => None,
    };
    let around = Surroundings {
        checkout: checkout.as_deref(),
        listing: listing.as_ref().map_or("", |listing| &listing.text),
        preloaded: &preloaded,
        appended: if cx.depth == 0 { appended } else { None },
    };
    let system = prompt::system(cx, toolbox, &around);
    let instructions = &cx.run.instructions.text;
    let setup = Arc::new(Setup::store(&cx.session.journal, system, toolbox.specs(), instructions));
    if is_shared {
        cx.run.setups.lock().insert(key, setup.clone());
    }
    setup
}

async fn preloaded_skills(cx: &Arc<Context>) -> String {
    let mut text = String::new();
    for name in &cx.definition.skills {
        match cx.run.skills.get(name).filter(|skill| skill.model_invocable) {
            Some(skill) => {
                text +=
                    &format!("# Skill: {}\n{}\n\n", skill.name, skill_text(cx, skill, "").await);
            }
            None => cx.handle.warn(format!(
                "the skill `{name}` is not preloaded: there is none that a model may use"
            )),
        }
    }
    text
}

/// Runs `worktree.setup` in the agent's sandbox, since an agent may have written what it runs.
/// It runs once in a worktree: a second time could undo the agent's edits.
async fn set_up_worktree(cx: &Arc<Context>) -> Result<(), Halt> {
    let Some(worktree) = cx.bounds.worktree.as_ref().filter(|it| it.awaits_setup()) else {
        return Ok(());
    };
    // The setting may have gone since a crash.
    let command = cx.services.config.worktree_setup.as_deref().unwrap_or("true");
    let reach = Reach::Confined { network: true };
    let ran = shell::run_check(cx, command, &cx.bounds.checkout, reach, LONGEST_SETUP).await;
    let ran = ran.map_err(|error| Halt::failed(error.to_string()))?;
    cx.services.worktrees.start_from_here(worktree).await?;
    // It may have a new git index.
    cx.sandboxes.renew();
    if ran.exit_code != 0 {
        let output = cx.services.secrets.mask(&ran.text);
        let why = format!("worktree.setup (`{command}`) failed:\n{}", clip(&output, 2000));
        return Err(Halt::failed(why));
    }
    Ok(())
}
