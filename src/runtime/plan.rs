//! All that is decided about an agent before it starts: whether it may, its model, and what its
//! report must meet.

use std::sync::Arc;

use serde_json::{Value, json};

use super::lead::Lead;
use super::{best_of, clone, workflow};
use crate::acceptance::{Acceptance, Check};
use crate::definition::{Definition, Invocation, Source};
use crate::model::ModelClient;
use crate::permission::{self, Action, Call, Scope};
use crate::session::{AgentHandle, Budget, Chosen, Context, Run, Session, TimeLimit};
use crate::types::best_of::Part;
use crate::types::error::Error;
use crate::types::event::{EventKind, Recheck, Start};
use crate::types::message::Prompt;
use crate::types::receipt::{ModelSource, Trigger};

pub struct Plan {
    pub run: Arc<Run>,
    /// `None` for the main agent and the tasks of a batch.
    pub parent: Option<Arc<Context>>,
    /// The agent that goes on, unless it is a new one.
    pub agent: Option<Arc<AgentHandle>>,
    pub start: Start,
    pub definition: Arc<Definition>,
    pub model: Arc<ModelClient>,
    pub acceptance: Acceptance,
    pub job: Job,
    /// The events that give it a history to begin with.
    pub history: Vec<EventKind>,
    /// Its brief, or whatever else it is told first.
    pub mail: Vec<Prompt>,
    pub warnings: Vec<String>,
}

/// What an agent is started for.
pub enum Job {
    /// It works until it has a report.
    Work,
    /// As the main agent, it also sees that the user's requests are carried out.
    Lead(Box<Lead>),
    /// Its history is summarised, with the user's wishes.
    Compact(String),
    /// It says whom it would pick for each of these prompts.
    Pick(Box<super::picking::Picking>),
}

/// Why an agent does not start.
#[derive(Debug, thiserror::Error)]
pub enum NoStart {
    /// A rule or a limit forbids it.
    #[error("{0}")]
    Refused(String),
    /// Its name, file or model is wrong.
    #[error(transparent)]
    Invalid(#[from] Error),
}

impl From<NoStart> for Error {
    fn from(why: NoStart) -> Self {
        match why {
            NoStart::Refused(why) => Self::usage(why),
            NoStart::Invalid(error) => error,
        }
    }
}

impl Plan {
    /// The plan for a new subagent of the name in `start`, if its caller may have one.
    ///
    /// With an agent's id in `start.host`, it starts in the worktree where that agent has worked.
    pub async fn for_task(
        run: &Arc<Run>,
        parent: Option<&Arc<Context>>,
        mut start: Start,
        brief: Prompt,
        demands: Acceptance,
    ) -> Result<Self, NoStart> {
        let definition = find(run, parent, &start.name).await?;
        let objection = match parent {
            Some(parent) => objection_of(parent, &definition),
            None => objection_to_root(run, &definition, start.trigger),
        };
        if let Some(why) = objection {
            tracing::debug!(agent = definition.name, why, "an agent may not start");
            return Err(NoStart::Refused(why));
        }
        if let Some(host) = &start.host {
            start.host = Some(super::worktrees::owner_of(&run.session, host)?.id.clone());
            start.worktree = true;
        }
        let is_requested = run.mentioned.contains(&definition.name);
        let mut history = Vec::new();
        if let Some(parent) = parent {
            let is_named = is_requested || definition.invocation == Invocation::Strict;
            start.trigger = if is_named { Trigger::Manual } else { Trigger::Auto };
            start.background |= definition.background;
            if definition.name == clone::NAME {
                history = clone::history(parent, start.call_id.as_deref()).await?;
            }
        }
        let mut mail = vec![brief];
        if is_requested && start.call_id.is_some() {
            mail.extend(users_words(run, &mail[0].text));
        }
        Ok(Self { history, mail, ..Self::new(run, parent, definition, start, demands)? })
    }

    /// The plan for one of `parent`'s children to go on.
    pub async fn for_child(
        parent: &Arc<Context>,
        child: &Arc<AgentHandle>,
        start: Start,
    ) -> Result<Self, Error> {
        let definition = match &start.workflow {
            Some(launch) => workflow::launch::definition(launch),
            None if let Some(Part::Judge { candidates, .. }) = &start.part => {
                best_of::judge::definition(candidates)
            }
            None => find(&parent.run, Some(parent), &start.name).await?,
        };
        let is_the_answer = parent.is_main() && parent.run.direct == 1 && start.call_id.is_none();
        let is_the_answer = is_the_answer || (start.is_attempt() && parent.run.best_of.is_some());
        let demands =
            if is_the_answer { parent.session.acceptance.clone() } else { Acceptance::default() };
        let plan = Self::new(&parent.run, Some(parent), definition, start, demands)?;
        Ok(Self { agent: Some(child.clone()), ..plan })
    }

    /// `demands` are what the caller asks of its report, over what its definition does.
    pub fn new(
        run: &Arc<Run>,
        parent: Option<&Arc<Context>>,
        definition: Arc<Definition>,
        start: Start,
        mut demands: Acceptance,
    ) -> Result<Self, Error> {
        let definition = match start.skill.as_ref().and_then(|name| run.skills.get(name)) {
            Some(skill) => Arc::new(skill.narrow(&definition)),
            None => definition,
        };
        let definition = match &start.overrides {
            Some(overrides) => {
                demands.checks.extend(overrides.check.clone().map(Check::by_user));
                Arc::new(definition.with(overrides))
            }
            None => definition,
        };
        let mut chosen = match &start.part {
            Some(Part::Attempt { model: Some(name) } | Part::Judge { model: Some(name), .. }) => {
                run.session.models.for_attempt(name)?
            }
            _ => choose_model(run, parent, &definition)?,
        };
        if let (Some(asked), Some(parent)) = (&start.asked_model, parent) {
            chosen =
                run.session.models.for_call(asked, chosen, &parent.planned_model, &run.main_model);
        }
        let Chosen { model, source, warning } = chosen;
        check_price(parent.map_or(&run.budget, |parent| &parent.budget), &definition, &model)?;
        if let Some(wanted) = run.best_of.as_ref().filter(|_| start.is_attempt()) {
            demands.checks.splice(..0, wanted.check.clone().map(Check::by_user));
        }
        demands.checks.extend(start.check.clone().map(Check::by_model));
        let mut acceptance = acceptance_of(&run.session, &definition, demands)?;
        if let Some(checks) = &start.repair {
            let again = |it: &Recheck| Check {
                command: it.command.clone(),
                trusted: true,
                network: it.network,
                is_hidden: false,
            };
            acceptance = Acceptance::default();
            acceptance.checks.extend(checks.iter().map(again));
        }
        if acceptance.is_gate() {
            let appended = run.session.options.append_system_prompt.as_deref().unwrap_or_default();
            acceptance.instructions = [&definition.prompt, appended, &run.typed].join("\n");
        }
        let parents_price = parent.and_then(|parent| parent.planned_model.facts.list_price());
        let start = Start {
            parent: parent.map(|parent| parent.handle.id.clone()),
            name: definition.name.clone(),
            color: definition.color.clone(),
            model: model.name.clone(),
            model_source: source,
            context_window: model.facts.context_window(),
            costs_more: parents_price.is_some() && model.facts.list_price() > parents_price,
            run: run.number,
            worktree: start.worktree || definition.worktree,
            ..start
        };
        let mut warnings = definition.warnings.clone();
        warnings.extend(warning);
        Ok(Self {
            run: run.clone(),
            parent: parent.cloned(),
            agent: None,
            start,
            definition,
            model,
            acceptance,
            job: Job::Work,
            history: Vec::new(),
            mail: Vec::new(),
            warnings,
        })
    }

    /// The budget that its own lies within.
    pub fn budget_above(&self) -> &Arc<Budget> {
        self.parent.as_ref().map_or(&self.run.budget, |parent| &parent.budget)
    }

    pub fn time_limit_above(&self) -> Option<&Arc<TimeLimit>> {
        self.parent.as_ref().map_or(&self.run.time_limit, |parent| &parent.time_limit).as_ref()
    }
}

async fn find(
    run: &Arc<Run>,
    parent: Option<&Arc<Context>>,
    name: &str,
) -> Result<Arc<Definition>, Error> {
    match parent {
        Some(parent) if name.eq_ignore_ascii_case(clone::NAME) => Ok(clone::definition(parent)),
        _ => run.find(name).await,
    }
}

/// Why `parent` may not start that agent, if it may not.
pub fn objection_of(parent: &Context, definition: &Definition) -> Option<String> {
    let name = &definition.name;
    let input = json!({"subagent_type": name});
    if let Err(why) = parent.rule_on("Agent", &input, &Action::Delegate(name.clone())) {
        return Some(why);
    }
    let is_users_word = parent.handle.start().is_trusted_workflow() && definition.is_delegable();
    if is_users_word || parent.run.mentioned.contains(name) || parent.run.admits(definition) {
        None
    } else if definition.is_delegable() {
        Some(format!(
            "{name} is strict: it starts only when the user names it, and the user did not"
        ))
    } else {
        Some(format!("{name} can only be the main agent, with --agent"))
    }
}

/// Why a program may not start that agent, if it may not.
fn objection_to_root(run: &Run, definition: &Definition, trigger: Trigger) -> Option<String> {
    let name = &definition.name;
    let named = run.session.options.agent.as_ref().and_then(|name| run.catalog.get(name));
    let is_named = trigger == Trigger::Manual || named.is_some_and(|named| named.name == *name);
    if definition.invocation == Invocation::Strict && !is_named {
        return Some(format!(
            "{name} is strict: it starts only when the user names it, with --agent"
        ));
    }
    let action = Action::Delegate(name.clone());
    let call =
        Call { tool: "Agent", input: &Value::Null, action: &action, scope: &Scope::default() };
    denial_to_program(&run.session, &call)
}

/// The deny rule that keeps a program from making this Agent call, in words.
pub fn denial_to_program(session: &Session, call: &Call) -> Option<String> {
    // A bare deny rule takes the tool from the agents that are served, not from their caller.
    let mut deny = session.rules.read().deny.clone();
    deny.retain(|rule| !rule.is_bare());
    let rule = permission::catches(&deny, call)?;
    Some(format!("the deny rule `{rule}` forbids that agent"))
}

/// What the user gave for an agent that they mentioned, as far as a model's brief leaves it out.
fn users_words(run: &Run, brief: &str) -> Vec<Prompt> {
    let mut prompts = Vec::new();
    if !brief.contains(run.typed.trim()) {
        prompts.push(format!("The user asked for you in these words:\n{}", run.typed).into());
    }
    if !brief.contains(run.attached.text.trim()) || !run.attached.images.is_empty() {
        let text = format!("The user attached this:\n{}", run.attached.text);
        prompts.push(Prompt { text, ..run.attached.clone() });
    }
    prompts
}

fn choose_model(
    run: &Run,
    parent: Option<&Arc<Context>>,
    definition: &Definition,
) -> Result<Chosen, Error> {
    let models = &run.session.models;
    match parent.map(|parent| &parent.planned_model) {
        None => models.for_root(definition),
        Some(own) if definition.name == clone::NAME => {
            Ok(Chosen { model: own.clone(), source: ModelSource::Parent, warning: None })
        }
        Some(own) => models.for_child(definition, own, &run.main_model),
    }
}

pub fn check_price(
    budget: &Budget,
    definition: &Definition,
    model: &ModelClient,
) -> Result<(), Error> {
    match budget.dollar_limit().or(definition.max_cost_usd.map(|_| "maxCostUsd")) {
        Some(limit) if !model.has_price() => Err(Error::usage(format!(
            "{limit} cannot be kept, since the price of {0} is unknown. Set input_usd_per_mtok and \
             output_usd_per_mtok under [models.\"{0}\"] in config.toml, or limit tokens instead",
            model.name
        ))),
        _ => Ok(()),
    }
}

/// What `definition` asks of its report, under what the caller `demands`.
pub fn acceptance_of(
    session: &Session,
    definition: &Definition,
    demands: Acceptance,
) -> Result<Acceptance, Error> {
    let mut own = Acceptance::with_schema(definition.output_schema.as_ref())
        .map_err(|why| Error::usage(format!("the outputSchema of {}: {why}", definition.name)))?;
    own.checks.extend(definition.check.clone().map(|command| Check {
        command,
        trusted: !definition.untrusted,
        network: matches!(definition.source, Source::Flag | Source::User),
        is_hidden: false,
    }));
    own.pass_if.clone_from(&definition.pass_if);
    own.fail_if.clone_from(&definition.fail_if);
    let acceptance = demands.over(own);
    let lacks_hooks = definition.hooks_held_back || session.services.config.hooks_held_back;
    if acceptance.is_gate() && lacks_hooks {
        return Err(Error::usage(
            "this gate has hooks that wait for the folder to be trusted, and it does not run without them; if you trust whoever wrote them, pass --trust",
        ));
    }
    Ok(acceptance)
}
