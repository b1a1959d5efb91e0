//! Starting a workflow, for the user or for a model.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::acceptance::Acceptance;
use crate::agent::{Agent, Halt, Report};
use crate::definition::{Catalog, Definition, Source};
use crate::permission::Action;
use crate::runtime::lead::pass_on;
use crate::runtime::plan::Plan;
use crate::runtime::spawn::spawn;
use crate::runtime::{Conversation, Input, Outcome};
use crate::session::{AgentHandle, Context, Run, Services};
use crate::types::error::Error;
use crate::types::event::{Activity, RunStart, Start};
use crate::types::message::PromptKind;
use crate::types::receipt::{Status, Trigger};
use crate::types::workflow::{Launch, Origin};
use crate::util::disk::blocking;
use crate::util::text::{clip, one_line};
use crate::workflow::{Saved, Script, Workflow};

impl Conversation {
    /// Every workflow that a prompt can call as `/name`, as the files are now.
    pub fn workflows(&self) -> Saved {
        self.session.services.workflows()
    }

    /// Runs a workflow to its end. What its script returns is the main agent's report, and its
    /// structured output unless it is text. An error means that no request was sent.
    pub async fn run_workflow(&self, workflow: Workflow) -> Result<Outcome, Error> {
        let launch = self.launch(workflow).await?;
        let args = launch.args.as_ref().map_or(String::new(), |args| match args {
            Value::String(text) => one_line(text, 200),
            other => one_line(&other.to_string(), 200),
        });
        let text = format!("/{} {args}", launch.name).trim_end().to_owned();
        self.run(Input { workflow: Some(Arc::new(launch)), ..text.into() }).await
    }

    /// Runs the last run's workflow again, with its script as that is now, and with its earlier
    /// arguments unless there are new ones. Calls that have finished are not made again.
    pub async fn continue_workflow(&self, workflow: Workflow) -> Result<Outcome, Error> {
        let mut launch = self.launch(workflow).await?;
        let last = self.session.last_run.lock().clone().unwrap_or_default();
        let Some(earlier) = last.workflow.as_ref().filter(|it| it.name == launch.name) else {
            let name = launch.name;
            return Err(Error::usage(format!("the last run there was not of the workflow {name}")));
        };
        launch.args = launch.args.or_else(|| earlier.args.clone());
        let last = RunStart { workflow: Some(Arc::new(launch)), ..RunStart::clone(&last) };
        self.take_up(Some(Arc::new(last)), true).await
    }

    /// Saves the latest script that the main agent ran in the project, and gives the file's path.
    pub async fn save_workflow(&self, name: &str) -> Result<std::path::PathBuf, Error> {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(Error::usage("give the workflow a name of letters, digits, - and _"));
        }
        let stored = |agent: &Arc<AgentHandle>| match &agent.start().workflow.as_ref()?.origin {
            Origin::Stored(hash) => Some(hash.clone()),
            _ => None,
        };
        let hash = self.session.agents.main().children().iter().rev().find_map(stored);
        let hash =
            hash.ok_or_else(|| Error::usage("the main agent has written no workflow here"))?;
        let text = String::from_utf8_lossy(&self.session.journal.blob(&hash).await?).into_owned();
        let folder = self.session.services.places.root.join(".deputize/workflows");
        let path = folder.join(format!("{name}.js"));
        let text = Script::parse(text, None, Source::Flag)?.renamed(name);
        let write = || {
            std::fs::create_dir_all(&folder)?;
            std::io::Write::write_all(&mut std::fs::File::create_new(&path)?, text.as_bytes())
        };
        write()
            .map_err(|error| Error::usage(format!("cannot save {}: {error}", path.display())))?;
        Ok(path)
    }

    async fn launch(&self, workflow: Workflow) -> Result<Launch, Error> {
        let services = self.session.services.clone();
        blocking(move || {
            let script = workflow.script(&services.places.cwd, || services.workflows())?;
            by_user(&services, &services.catalog(), script, workflow.args)
        })
        .await
    }
}

fn is_trusted(services: &Services, script: &Script) -> bool {
    script.source != Source::Project || services.config.trusted
}

fn by_user(
    services: &Services,
    catalog: &Catalog,
    script: Script,
    args: Option<Value>,
) -> Result<Launch, Error> {
    services.config.check_workflows()?;
    script.check_agents(catalog)?;
    let trusted = is_trusted(services, &script);
    let origin = match script.path {
        Some(path) if script.source == Source::Flag => Origin::File(path),
        _ if script.source == Source::Builtin => Origin::Builtin,
        _ => Origin::Saved,
    };
    Ok(Launch { name: script.name, origin, args, trusted })
}

/// The workflow that a prompt calls as `/name arguments`, unless a skill has that name.
pub fn typed(run: &Run, input: &Input) -> Result<Option<Arc<Launch>>, Error> {
    let Some(command) = input.text.trim().strip_prefix('/') else { return Ok(None) };
    let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    if name.contains('/') || run.skills.get(name).is_some_and(|skill| skill.user_invocable) {
        return Ok(None);
    }
    let services = &run.session.services;
    let Some(script) = services.workflows().get(name)? else { return Ok(None) };
    let text = [&[rest.to_owned()], &input.attachments[..]].concat().join("\n\n");
    let args = Some(text.trim()).filter(|text| !text.is_empty()).map(Value::from);
    Ok(Some(Arc::new(by_user(services, &run.catalog, script, args)?)))
}

/// A launch's script, as it is now.
pub async fn script_of(cx: &Arc<Context>, launch: &Launch) -> Result<Script, Error> {
    let services = cx.services.clone();
    match launch.origin.clone() {
        Origin::Saved => {
            let name = launch.name.clone();
            let script = blocking(move || services.workflows().find(&name)).await?;
            // Since the run began, a project's file may have taken the name.
            if launch.trusted && !is_trusted(&cx.services, &script) {
                return Err(Error::usage(format!(
                    "`{}` is now this project's own workflow, and the folder is not trusted. Start a new run",
                    launch.name
                )));
            }
            Ok(script)
        }
        Origin::Builtin => Saved::find_builtin(&launch.name),
        Origin::File(path) => blocking(move || Script::read(&path, Source::Flag)).await,
        Origin::Stored(hash) => {
            let text = String::from_utf8_lossy(&cx.session.journal.blob(&hash).await?).into_owned();
            blocking(move || Script::parse(text, None, Source::Flag)).await
        }
    }
}

/// The script that a model, or another script, asks for by its name or its path.
pub fn find(cx: &Context, name: Option<&str>, path: Option<&str>) -> Result<Script, Error> {
    let Some(path) = path else { return cx.services.workflows().find(name.unwrap_or_default()) };
    let path = cx.absolute(path);
    let input = json!({"file_path": path});
    let permit = cx.rule_on("Read", &input, &Action::Read(path.clone())).map_err(Error::usage)?;
    match permit.approval {
        Some(needed) if !cx.handle.start().is_trusted_workflow() => {
            Err(Error::usage(needed.reason))
        }
        _ => Script::read(&path, Source::Flag),
    }
}

pub async fn load(
    cx: &Arc<Context>,
    name: Option<String>,
    path: Option<String>,
) -> Result<Script, Error> {
    let cx = cx.clone();
    blocking(move || {
        let script = find(&cx, name.as_deref(), path.as_deref())?;
        script.check_agents(&cx.run.catalog)?;
        Ok(script)
    })
    .await
}

/// What stands for a workflow where other agents have a file.
pub fn definition(launch: &Launch) -> Arc<Definition> {
    Arc::new(Definition::new(&launch.name, "", ""))
}

/// Starts a workflow under `parent`, or has an `earlier` one go on. It counts as no agent.
pub fn start(
    parent: &Arc<Context>,
    launch: Arc<Launch>,
    start: Start,
    earlier: Option<Arc<AgentHandle>>,
) -> Result<Arc<AgentHandle>, Error> {
    parent.services.config.check_workflows()?;
    let definition = definition(&launch);
    let resumed = earlier.as_ref().is_some_and(|agent| agent.is_interrupted());
    let start = Start { workflow: Some(launch), resumed, ..start };
    let plan = Plan::new(&parent.run, Some(parent), definition, start, Acceptance::default())?;
    let agent = earlier.unwrap_or_else(|| {
        let agent = parent.session.agents.add();
        parent.handle.adopt(&agent, plan.start.call_id.as_deref());
        agent
    });
    Ok(spawn(Plan { agent: Some(agent), ..plan })?)
}

/// Runs the user's workflow in the main agent's stead. `None` if the user has said more meanwhile.
pub async fn lead(agent: &mut Agent, launch: Arc<Launch>) -> Result<Option<Report>, Halt> {
    let cx = agent.cx.clone();
    let call_id = format!("workflow-{}", cx.run.first);
    let workflow = match cx.handle.child_of_call(&call_id) {
        Some(ended) if !ended.is_interrupted() && ended.start().run == cx.run.number => ended,
        earlier => {
            let own = Start {
                description: one_line(&cx.run.typed, 120),
                reason: format!("the user called /{}", launch.name),
                trigger: Trigger::Manual,
                call_id: Some(call_id),
                background: true,
                ..Start::default()
            };
            start(&cx, launch, own, earlier)?
        }
    };
    agent.read_mail();
    cx.handle.activity(Activity::Waiting);
    cx.handle.reported(&workflow.id).await;
    if cx.handle.has_mail_of(PromptKind::FromUser) {
        return Ok(None);
    }
    agent.read_mail();
    let report = pass_on(&workflow)?;
    match unmet_demand(agent, &report.text).await? {
        Some(why) => Err(Halt::new(Status::CheckFailed, why).with(report)),
        None => Ok(Some(report)),
    }
}

/// The flags judge a workflow's result as they do an agent's, but nobody is sent back to work.
async fn unmet_demand(agent: &mut Agent, report: &str) -> Result<Option<String>, Halt> {
    if let Err(why) = agent.acceptance.structured(report) {
        return Ok(Some(format!("its result is refused: {why}")));
    }
    if let Some(why) = agent.acceptance.verdict(report) {
        return Ok(Some(why));
    }
    let Some(told) = agent.run_checks().await? else { return Ok(None) };
    let check = agent.cx.handle.read(|receipt| receipt.check.clone());
    let command = check.map(|check| check.command).unwrap_or_default();
    let output = told.split_once('\n').map_or("", |(_, output)| output);
    Ok(Some(format!("the check `{command}` failed:\n{}", clip(output, 2000))))
}
