//! From a user's prompt to the main agent at work.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;

use super::leg::{Above, Errand, Leg};
use super::mention::Mentions;
use super::node::Node;
use super::parent::{Brief, Parent};
use super::tree::{Run, Tree};
use crate::agent::{Agent, Halt, Report, Terms};
use crate::config::HookEvent;
use crate::definition::{Catalog, Definition, Invocation};
use crate::error::Error;
use crate::event::{Activity, EventKind, MAIN, Mail, RunStart, Start};
use crate::message::{Image, Message, Prompt};
use crate::permission::{Scope, resolve};
use crate::receipt::Status;
use crate::text::one_line;
use crate::tool::{Fault, Role, blocking, hooks, read_for_prompt, skill_text};

const MAIN_PROMPT: &str = include_str!("../../agents/prompts/main.md");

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
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// How a run begins.
pub enum Opening {
    Prompt(Input, Vec<String>),
    /// The last run goes on from where it was interrupted.
    Resume(Arc<RunStart>),
    /// A new run takes up the last one's task, or waiting messages.
    Again(Arc<RunStart>),
    Compact(String),
}

/// The main agent's duties beyond its own loop.
pub struct Lead {
    mentions: Mentions,
    /// What came with the prompt, for the agents that the runtime itself starts.
    attached: Prompt,
}

impl Tree {
    /// Starts the main agent, unless something is wrong before any request.
    pub async fn lead(self: &Arc<Self>, opening: Opening) -> Result<(), Error> {
        let typed = match &opening {
            Opening::Prompt(input, _) => input.text.clone(),
            Opening::Resume(last) | Opening::Again(last) => last.prompt.clone(),
            Opening::Compact(_) => String::new(),
        };
        let (tree, text) = (self.clone(), typed.clone());
        let (catalog, definition, mut mentions) = blocking(move || {
            let catalog = tree.catalog();
            let definition = tree.main_definition(Some(&catalog))?;
            let mentions = Mentions::find(&text, &catalog, &tree.commons.places)?;
            Ok::<_, Error>((catalog, definition, mentions))
        })
        .await?;

        let (main, chosen) = (self.main(), self.choice.for_root(&definition)?);
        let is_new = main.start().name.is_empty();
        let (number, direct) = match &opening {
            Opening::Resume(last) => (last.number, last.direct),
            _ => {
                let can_start = |lines: &&Vec<_>| {
                    is_new && lines.iter().all(|(agent, _): &(Arc<_>, _)| !self.can_edit(agent))
                };
                (
                    self.next_run_number(),
                    mentions.lines.as_ref().filter(can_start).map_or(0, Vec::len),
                )
            }
        };
        mentions.lines.take_if(|_| direct == 0);
        if matches!(opening, Opening::Again(_)) {
            mentions.agents.clear();
        }
        let mentioned = mentions.agents.iter().map(|agent| agent.name.clone()).collect();
        let run = Arc::new(Run {
            mentioned,
            direct,
            ..self.new_run(number, &typed, catalog, chosen.model.clone())
        });

        // The flags' terms bind whoever gives the answer. A mistake in them is found now.
        let above = Above::root(self, &run);
        let given = if direct == 1 { Terms::default() } else { self.terms.clone() };
        for (agent, _) in mentions.lines.iter().flatten() {
            let chosen = self.choice.for_child(agent, &chosen.model, &chosen.model)?;
            Leg::new((self, &run), above.clone(), agent.clone(), chosen, self.terms.clone())?;
        }
        let mut leg = Leg::new((self, &run), above, definition.clone(), chosen, given)?;
        leg.fresh = is_new;

        let mut warnings = self.warnings(&run);
        let none = Input::default();
        let input = if let Opening::Prompt(input, _) = &opening { input } else { &none };
        let attached = self.attach(input, &mentions, &run, &mut warnings);
        let mut start = Start {
            description: one_line(if typed.is_empty() { &attached.text } else { &typed }, 120),
            reason: "the user's prompt".into(),
            worktree: self.options.isolation.is_some(),
            ..Start::default()
        };
        let mut texts = Vec::new();
        match &opening {
            Opening::Resume(_) => start = Start { resumed: true, ..Start::clone(&main.start()) },
            Opening::Prompt(_, notes) => {
                texts.extend(definition.initial_prompt.clone().filter(|_| is_new));
                texts.extend(
                    [typed.clone(), attached.text.clone()].into_iter().chain(notes.clone()),
                );
                texts.extend(orders(&run, &mentions));
            }
            Opening::Again(_) if main.status() != Status::Completed => {
                texts.push("Carry on with your task.".into())
            }
            Opening::Again(_) | Opening::Compact(_) => {}
        }
        texts.retain(|text| !text.trim().is_empty());

        if start.resumed {
            self.recall_spending(&main, &leg);
        } else {
            self.close_interrupted(&main).await;
            if main.was_interrupted() {
                self.close_as_cancelled(&main).await;
            }
        }
        let images = attached.images.clone();
        let _step = self.commons.journal.store.step();
        leg.errand = match opening {
            Opening::Compact(wishes) => Errand::Compact(wishes),
            opening => {
                if !matches!(opening, Opening::Resume(_)) {
                    self.record_run(&main, &run);
                }
                Errand::Lead(Box::new(Lead { mentions, attached }))
            }
        };
        leg.launch(&main, start, |main| {
            warnings.into_iter().for_each(|warning| main.recorder.warn(warning));
            if !texts.is_empty() || !images.is_empty() {
                main.mailbox.post(Mail {
                    prompt: Prompt { text: texts.join("\n\n"), images },
                    footer: None,
                });
            }
        });
        Ok(())
    }

    pub fn main_definition(&self, catalog: Option<&Catalog>) -> Result<Arc<Definition>, Error> {
        let Some(name) = &self.options.agent else {
            return Ok(Arc::new(Definition::new(MAIN, "", MAIN_PROMPT)));
        };
        let found = catalog.map_or_else(|| self.catalog().find(name), |catalog| catalog.find(name));
        found.map_err(|why| Error::usage(format!("--agent: {why}")))
    }

    /// Runs the hooks that may add to a prompt or refuse it, and returns what they add.
    pub async fn vet(
        &self,
        typed: &str,
        session_start: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let own = self.own_hooks();
        let (commons, main) = (&self.commons, self.main());
        *commons.halted.lock() = None;
        let mut notes = Vec::new();
        if let Some(source) = session_start {
            let fired = hooks::at_session(
                commons,
                &main.recorder,
                &own,
                HookEvent::SessionStart,
                Some(source),
                json!({"source": source}),
            );
            notes = fired.await.context;
        }
        if !typed.is_empty() {
            let fired = hooks::at_session(
                commons,
                &main.recorder,
                &own,
                HookEvent::UserPromptSubmit,
                None,
                json!({"prompt": typed}),
            )
            .await;
            if let Some(why) = fired.block.or(commons.halted.lock().clone()) {
                return Err(Error::failed(format!("a hook refused the prompt: {why}")));
            }
            notes.extend(fired.context);
        }
        Ok(notes)
    }

    /// The hooks in the file of the agent that `--agent` names.
    pub fn own_hooks(&self) -> Vec<crate::config::Hook> {
        self.main_definition(None).map(|agent| agent.hooks.clone()).unwrap_or_default()
    }

    fn can_edit(&self, agent: &Definition) -> bool {
        let has_editor = |role: Role| role.has("Edit") || role.has("Write");
        !agent.read_only
            && !agent.worktree
            && Role::new(agent, &self.commons).map_or(true, has_editor)
    }

    fn record_run(&self, main: &Node, run: &Run) {
        let mut options = self.options.clone();
        options.main_model = self.choice.main_name();
        let start = Arc::new(RunStart {
            number: run.number,
            prompt: run.typed.clone(),
            direct: run.direct,
            options: options.into_stored(),
        });
        *self.last_run.lock() = Some(start.clone());
        main.recorder.emit(EventKind::RunStarted(start));
    }

    /// A resumed run's limits count what it had used.
    fn recall_spending(&self, main: &Arc<Node>, leg: &Leg) {
        for node in main.family().iter().filter(|node| node.start().run == leg.run.number) {
            node.recorder.read(|receipt| leg.run.budget.recall(receipt.usage, receipt.cost_usd));
            leg.above.started.fetch_add(usize::from(node.id() != MAIN), Ordering::Relaxed);
        }
    }

    /// The attachments and the files that the prompt mentions.
    fn attach(
        &self,
        input: &Input,
        mentions: &Mentions,
        run: &Run,
        warnings: &mut Vec<String>,
    ) -> Prompt {
        let (facts, places) = (&run.main_model.facts, &self.commons.places);
        let (mut texts, mut images) = (input.attachments.clone(), input.images.clone());
        let scope = Scope {
            cwd: places.cwd.clone(),
            home: places.home.clone(),
            folders: vec![places.root.clone()],
            ..Scope::default()
        };
        for (typed, path) in &mentions.files {
            let is_hidden = [path.clone(), resolve(path)]
                .iter()
                .any(|path| self.commons.rules.read().hides(path, &scope));
            let read = match path.is_dir() {
                _ if is_hidden => Err(std::io::Error::other("a deny rule covers it")),
                true => names_in(path).map(Into::into),
                false => read_for_prompt(
                    path,
                    facts.context_window().min(100_000) as usize,
                    facts.takes_images(),
                ),
            };
            match read {
                Ok(output) => {
                    texts.push(format!(
                        "<file path={typed:?}>\n{}\n</file>",
                        output.text.trim_end()
                    ));
                    images.extend(output.images);
                }
                Err(error) => warnings.push(format!("@{typed} is not attached: {error}")),
            }
        }
        if !facts.takes_images() && !std::mem::take(&mut images).is_empty() {
            warnings.push(format!("pictures are left out: {} takes none", run.main_model.name));
        }
        Prompt { text: self.commons.secrets.mask(&texts.join("\n\n")).into_owned(), images }
    }
}

fn names_in(folder: &Path) -> std::io::Result<String> {
    let mut names: Vec<String> =
        folder.read_dir()?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    Ok(crate::text::clip(&names.join("\n"), 20_000).into_owned())
}

/// What the main agent is told of the agents that the user mentioned or named.
fn orders(run: &Run, mentions: &Mentions) -> Vec<String> {
    let names = run.mentioned.join(", ");
    let order = match run.direct {
        0 if names.is_empty() => String::new(),
        0 => format!(
            "The user has ordered these subagents: {names}. Start each with the Agent tool, with a brief that stands alone."
        ),
        1 => String::new(),
        _ => format!(
            "The subagents ({names}) were started at once. Merge their reports into one answer that says which found what."
        ),
    };
    let is_named = |agent: &Definition| {
        agent.invocation == Invocation::Strict && run.admits(agent) && mentions.lines.is_none()
    };
    let named = Some(run.catalog.listing(&is_named).text).filter(|list| !list.trim().is_empty());
    let described = named
        .map(|list| format!("Since the user named them, you may start these in this run:\n{list}"));
    [order].into_iter().chain(described).collect()
}

impl Lead {
    pub async fn lead(&mut self, parent: &Arc<Parent>, agent: &mut Agent) -> Result<Report, Halt> {
        let (run, node) = (&parent.run, &parent.node);
        if !node.start().resumed {
            agent.close_calls().await;
            announce_changes(parent, agent);
            use_skill(parent).await;
        }
        for child in node.children().iter().filter(|child| child.has_unread_message()) {
            parent.message_child(child, None).await?;
        }
        if let Some(lines) = self.mentions.lines.take() {
            // After a crash, those that had started are already on their way.
            for (definition, task) in lines.into_iter().skip(node.children().len()) {
                let terms =
                    if run.direct == 1 { parent.tree.terms.clone() } else { Terms::default() };
                self.order(parent, &definition, &task, terms).await?;
            }
            agent.read_mail();
            node.recorder.activity(Activity::Waiting);
            node.mailbox.all_reported().await;
            if let [only] = &node.children()[..] {
                agent.read_mail();
                return pass_on(only);
            }
        }
        loop {
            let report = agent.work().await?;
            let started: Vec<_> = node
                .family()
                .iter()
                .skip(1)
                .map(|node| node.start())
                .filter(|it| it.run == run.number)
                .collect();
            let mut skipped = std::mem::take(&mut self.mentions.agents);
            skipped.retain(|agent| !started.iter().any(|start| start.name == agent.name));
            if skipped.is_empty() {
                return Ok(report);
            }
            for definition in skipped {
                self.order(parent, &definition, &run.typed, Terms::default()).await?;
            }
        }
    }

    /// Starts a mentioned agent in the main agent's stead.
    async fn order(
        &self,
        parent: &Parent,
        definition: &Definition,
        task: &str,
        terms: Terms,
    ) -> Result<(), Halt> {
        let text = format!("{task}\n\n{}", self.attached.text).trim_end().to_owned();
        let start = Start {
            name: definition.name.clone(),
            description: one_line(task, 120),
            reason: format!("the user mentioned @{}", definition.handle()),
            background: true,
            ..Start::default()
        };
        let brief =
            Brief { prompt: Prompt { text, images: self.attached.images.clone() }, start, terms };
        let refused = |(Fault::Failed(why) | Fault::Refused(why))| {
            format!("@{} did not start: {why}", definition.handle())
        };
        Ok(parent.start_child(brief).await.map(drop).map_err(refused)?)
    }
}

/// One agent's report is the answer, and its status the run's.
fn pass_on(child: &Node) -> Result<Report, Halt> {
    let receipt = child.recorder.receipt();
    match receipt.status {
        Status::Completed => {
            Ok(Report { text: receipt.report, structured: receipt.structured_output })
        }
        status => Err(Halt {
            status,
            error: receipt.error.unwrap_or_default(),
            report: Some(receipt.report),
        }),
    }
}

/// The system prompt never changes, so later edits to agents and skills come as a message.
fn announce_changes(parent: &Parent, agent: &Agent) {
    let said = |text: &str| {
        let holds = |message: &Arc<Message>| matches!(&**message, Message::User(prompt) if prompt.text.contains(text));
        agent.setup.system.contains(text) || agent.history.messages.iter().any(holds)
    };
    if agent.history.messages.is_empty() {
        return;
    }
    let lists = [
        ("Agent", "subagents", parent.listing().text),
        ("Skill", "skills", parent.cx.knowledge.skills.listing()),
    ];
    for (tool, what, list) in lists {
        if agent.toolbox.get(tool).is_some() && !said(list.trim()) {
            parent.node.tell(format!("The {what} have changed. These are available now:\n{list}"));
        }
    }
}

/// A prompt of the form `/name arguments` brings that skill's text with it.
async fn use_skill(parent: &Parent) {
    let Some(command) = parent.run.typed.trim().strip_prefix('/') else { return };
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    if let Some(skill) = parent.cx.knowledge.skills.get(name).filter(|skill| skill.user_invocable) {
        parent.node.tell(skill_text(&parent.cx, skill, arguments.trim()).await);
    }
}
