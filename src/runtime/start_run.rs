//! From a user's prompt to the main agent at work.

use std::sync::Arc;

use super::attach::attach;
use super::lead::Lead;
use super::mention::Mentions;
use super::plan::{self, Job, Plan};
use super::requested::{self, Requested};
use super::spawn::spawn;
use super::{best_of, carry_on, resume, workflow};
use crate::acceptance::Acceptance;
use crate::agent::notes;
use crate::definition::{Catalog, Definition};
use crate::session::{AgentHandle, Role, Run, Session};
use crate::types::best_of::BestOf;
use crate::types::error::Error;
use crate::types::event::{EventKind, RunStart, Start};
use crate::types::message::{Image, Prompt};
use crate::types::mode::Mode;
use crate::types::receipt::{Receipt, Status};
use crate::types::workflow::Launch;
use crate::util::disk::blocking;
use crate::util::text::one_line;

/// What the user gives to start a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Input {
    /// What the user typed. Mentions count here, and nowhere else.
    pub text: String,
    /// Text that goes with it, such as piped input or an editor's selection.
    pub attachments: Vec<String>,
    /// Pictures that go with it.
    pub images: Vec<Image>,
    /// The addresses that those came from. They are only stored, for showing the prompt again.
    pub sources: Vec<String>,
    /// Has subagents make several attempts at it, in place of the main agent. The agent, check,
    /// schema and gate of the options are theirs. See [`Receipt::best_of`] for the result.
    pub best_of: Option<BestOf>,
    /// The workflow that the text stands for.
    pub(crate) workflow: Option<Arc<Launch>>,
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// How a run begins.
pub enum Opening {
    /// With a prompt, and what hooks add to it.
    Prompt(Input, Vec<String>),
    /// The last run goes on from where it was interrupted, perhaps with new demands on an agent.
    Resume(Arc<RunStart>, Option<(Arc<AgentHandle>, String)>),
    /// A new run takes up the task of the last one, which ended so, or waiting messages.
    Again(Arc<RunStart>, Box<Receipt>),
    Compact(String),
}

impl Opening {
    /// The run whose task it goes on with.
    fn last(&self) -> Option<&RunStart> {
        match self {
            Self::Resume(last, _) | Self::Again(last, _) => Some(last),
            Self::Prompt(..) | Self::Compact(_) => None,
        }
    }

    fn typed(&self) -> &str {
        match self {
            Self::Prompt(input, _) => &input.text,
            _ => self.last().map_or("", |last| &last.prompt),
        }
    }
}

/// Starts the main agent, unless something is wrong before any request.
pub async fn start_run(session: &Arc<Session>, mut opening: Opening) -> Result<Arc<Run>, Error> {
    if let Opening::Prompt(Input { best_of: Some(wanted), .. }, _) = &mut opening {
        wanted.onto = session.services.worktrees.current_branch().await.ok();
    }
    let (catalog, mut definition, mut mentions) = read_files(session, opening.typed()).await?;
    let (run, warnings) = new_run(session, &opening, catalog, &definition, &mut mentions)?;
    if let Some(wanted) = &run.best_of {
        best_of::prepare(&run, wanted).await?;
        // The agent of the options makes the attempts.
        definition = Session::plain_main_definition();
    }
    let mut plan = plan_main(&run, &opening, definition, &mentions)?;
    plan.warnings.splice(..0, warnings);

    let main = session.agents.main();
    if plan.start.resumed {
        recall(&run, &main);
    } else {
        resume::close_interrupted_run(session).await;
    }
    let _step = session.journal.step();
    match &opening {
        Opening::Compact(_) => {}
        Opening::Resume(_, new_demands) => {
            main.emit(EventKind::RunResumed(note_run(&run)));
            if let Some((agent, demands)) = new_demands {
                agent.tell(demands.clone());
            }
        }
        _ => main.emit(EventKind::RunStarted(note_run(&run))),
    }
    plan.job = match opening {
        Opening::Compact(wishes) => Job::Compact(wishes),
        _ => Job::Lead(Box::new(Lead(mentions))),
    };
    spawn(plan)?;
    Ok(run)
}

async fn read_files(
    session: &Arc<Session>,
    typed: &str,
) -> Result<(Catalog, Arc<Definition>, Mentions), Error> {
    let session = session.clone();
    let typed = typed.to_owned();
    let read = move || {
        let catalog = session.services.catalog();
        let definition = session.main_definition(Some(&catalog))?;
        let mentions = Mentions::find(&typed, &catalog, &session.services.places)?;
        Ok((catalog, definition, mentions))
    };
    blocking(read).await
}

/// The run and its warnings. Of `mentions`, only those stay that it must see to.
fn new_run(
    session: &Arc<Session>,
    opening: &Opening,
    catalog: Catalog,
    definition: &Definition,
    mentions: &mut Mentions,
) -> Result<(Arc<Run>, Vec<String>), Error> {
    let main = session.agents.main();
    let model = session.models.for_root(definition)?.model;
    let number = match opening {
        Opening::Resume(last, _) => last.number,
        _ => session.next_run_number(),
    };
    let mut run = Run::new(session, number, catalog, model);
    run.typed = opening.typed().to_owned();
    if let Opening::Prompt(input, _) = opening {
        run.sources.clone_from(&input.sources);
    }
    run.first = opening.last().map_or(number, RunStart::first);
    run.best_of = match opening {
        Opening::Prompt(input, _) => input.best_of.clone(),
        Opening::Again(..) if carry_on::has_waiting_messages(session) => None,
        _ => opening.last().and_then(|last| last.best_of.clone()),
    };
    run.workflow = match opening {
        Opening::Prompt(Input { workflow: Some(launch), .. }, _) => Some(launch.clone()),
        Opening::Prompt(input, _) => workflow::launch::typed(&run, input)?,
        Opening::Again(..) if carry_on::has_waiting_messages(session) => None,
        _ => opening.last().and_then(|last| last.workflow.clone()),
    };
    if run.workflow.is_some() {
        *mentions = Mentions::default();
    }
    run.direct = match (opening, &mentions.lines) {
        (Opening::Resume(last, _), _) => last.direct,
        (Opening::Again(last, _), _) => {
            let has_sole_agent = carry_on::sole_agent(session, last).is_some();
            usize::from(has_sole_agent && !carry_on::has_waiting_messages(session))
        }
        (_, Some(lines)) if !main.has_started() => {
            let any_can_edit = lines.iter().any(|(agent, _)| can_edit(session, agent));
            if any_can_edit { 0 } else { lines.len() }
        }
        _ => 0,
    };
    if run.direct == 0 {
        mentions.lines = None;
    }
    if run.direct == 0 && run.first != number {
        // A request that was carried out stands. Only a gate must open again.
        let had_completed =
            matches!(opening, Opening::Again(_, ending) if ending.status == Status::Completed);
        mentions.agents.retain(|agent| {
            let request = Requested::of(&main, &agent.name, run.first);
            !had_completed && (agent.is_gate() || !request.is_carried_out())
        });
    }
    run.mentioned = mentions.agents.iter().map(|agent| agent.name.clone()).collect();

    let mut warnings = run.warnings();
    run.attached = match (opening, opening.last().and_then(|last| last.attached.clone())) {
        (Opening::Prompt(input, _), _) => attach(&run, input, mentions, &mut warnings),
        (_, Some(attached)) => attached,
        _ => attach(&run, &Input::default(), mentions, &mut warnings),
    };
    Ok((Arc::new(run), warnings))
}

fn plan_main(
    run: &Arc<Run>,
    opening: &Opening,
    definition: Arc<Definition>,
    mentions: &Mentions,
) -> Result<Plan, Error> {
    let session = &run.session;
    let main = session.agents.main();
    // A mistake in the file of a mentioned agent is found now, before any request.
    for agent in &mentions.agents {
        let chosen = session.models.for_child(agent, &run.main_model, &run.main_model)?;
        plan::check_price(&run.budget, agent, &chosen.model)?;
        plan::acceptance_of(session, agent, session.acceptance.clone())?;
    }
    let task = if run.typed.is_empty() { &run.attached.text } else { &run.typed };
    let mut start = Start {
        description: one_line(task, 120),
        reason: "the user's prompt".into(),
        worktree: session.options.isolation.is_some() && run.best_of.is_none(),
        ..Start::default()
    };
    let mut mail = Vec::new();
    match opening {
        Opening::Prompt(_, from_hooks) => {
            // Each by itself, so that a large attachment takes none of the prompt with it to a file.
            let mut texts = Vec::new();
            if !main.has_started() {
                texts.extend(definition.initial_prompt.clone());
            }
            texts.extend([run.typed.clone(), run.attached.text.clone()]);
            texts.extend_from_slice(from_hooks);
            texts.extend(requested::announcement(run, mentions));
            mail.extend(texts.into_iter().filter(|text| !text.trim().is_empty()).map(Prompt::from));
            if mail.is_empty() {
                mail.push(Prompt::default());
            }
            mail[0].images.clone_from(&run.attached.images);
        }
        Opening::Resume(..) => start = Start { resumed: true, ..Start::clone(&main.start()) },
        // A message takes up only its agent. The main agent goes on when that has reported.
        Opening::Again(..) if main.is_called() || run.workflow.is_some() => {}
        Opening::Again(..) if resume::has_called_descendant(&main) => {
            start.relays = Some(Status::Completed);
        }
        Opening::Again(last, ending) => {
            let is_left = carry_on::has_cut_off_agents(session, last);
            mail.extend(notes::carry_on(ending).or(is_left.then(notes::take_up_task)));
        }
        Opening::Compact(_) => {}
    }
    // The flags bind whoever gives the answer.
    let demands = if run.direct == 1 { Acceptance::default() } else { session.acceptance.clone() };
    let mut plan = Plan::new(run, None, definition, start, demands)?;
    if let Opening::Compact(_) = opening {
        plan.acceptance = Acceptance::default();
    }
    if run.workflow.is_some() {
        plan.acceptance = session.acceptance.clone();
    }
    Ok(Plan { agent: Some(main), mail, ..plan })
}

fn can_edit(session: &Session, agent: &Definition) -> bool {
    let has_editor = |role: Role| role.has("Edit") || role.has("Write");
    !agent.read_only
        && !agent.worktree
        && Role::new(agent, &session.services).map_or(true, has_editor)
}

/// Makes this the last run, with the options that it has now.
fn note_run(run: &Run) -> Arc<RunStart> {
    let session = &run.session;
    let mut options = session.options.clone();
    options.main_model = session.models.main_name();
    options.add_dir.extend_from_slice(&session.added_folders.lock());
    let mode = *session.mode.lock();
    // A key press that lifts every question does not outlast its process.
    if mode != session.services.config.mode && mode != Mode::BypassPermissions {
        options.permission_mode = Some(mode.to_string());
    }
    let start = Arc::new(RunStart {
        number: run.number,
        prompt: run.typed.clone(),
        sources: run.sources.clone(),
        takes_up: (run.first != run.number).then_some(run.first),
        direct: run.direct,
        workflow: run.workflow.clone(),
        best_of: run.best_of.clone(),
        attached: (!run.mentioned.is_empty() || run.best_of.is_some())
            .then(|| run.attached.clone()),
        options: options.into_stored(),
    });
    *session.last_run.lock() = Some(start.clone());
    start
}

/// A resumed run knows what it had spent, and which providers had answered it.
fn recall(run: &Run, main: &Arc<AgentHandle>) {
    for agent in main.family().iter().filter(|agent| agent.start().run == run.number) {
        agent.read(|receipt| {
            run.budget.recall(receipt.usage, receipt.cost_usd);
            run.recall_provider(receipt);
        });
    }
}
