//! `deputize workflow`.

use deputize::console::{self, exit, note, say};
use deputize::project::Project;
use deputize::workflow::{TYPES, Workflow};
use deputize::{Conversation, Error, Options, Resume};
use serde_json::{Value, json};

use super::print::{self, Format, Request};
use crate::shared::launch::Launch;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a workflow, and print what its script returns
    Run(Box<Run>),
    /// List the workflows that have a name
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Look for mistakes in a script, and run nothing
    Check {
        /// A saved workflow, or a script's path
        #[arg(value_name = "NAME|FILE")]
        workflow: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Keep the script that the main agent last wrote, under a name
    Save {
        name: String,
        /// The conversation, if not this folder's latest
        #[arg(long, value_name = "ID")]
        from: Option<String>,
    },
    /// Print TypeScript declarations of a script's globals
    Types,
}

/// The flags that decide which workflows and agents there are.
#[derive(clap::Args)]
struct Scope {
    /// Define agents, as for a run
    #[arg(long, value_name = "JSON")]
    agents: Option<String>,
    /// Load this plugin, as for a run
    #[arg(long, value_name = "DIR")]
    plugin_dir: Vec<std::path::PathBuf>,
    /// Trust this project, as for a run
    #[arg(long)]
    trust: bool,
}

#[derive(clap::Args)]
#[command(mut_arg("agent", |flag| flag.help("The agent of a call that names none")))]
#[command(mut_arg("isolation", |flag| flag.help("Run the whole workflow in one git worktree")))]
#[command(mut_arg("max_agents", |flag| flag.help("Subagents in the run [default: 10000]")))]
#[command(mut_arg("max_turns", |flag| flag.help("Model requests of each of the script's agents")))]
struct Run {
    /// A saved workflow, or a script's path
    #[arg(value_name = "NAME|FILE")]
    workflow: String,
    /// Plain words for the script's `args`
    #[arg(conflicts_with = "args")]
    words: Vec<String>,
    /// The script's `args`: JSON, plain words, or @FILE for the JSON in a file
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: Option<String>,
    /// What is printed
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    output_format: Format,
    /// Exit with 3 if any subagent did not complete, also one of delegate()
    #[arg(long)]
    fail_on_subagent: bool,
    /// Resume this workflow's latest run in this folder. Finished calls are not made again
    #[arg(short, long = "continue", conflicts_with = "resume")]
    continue_latest: bool,
    /// Resume its run in this conversation
    #[arg(short, long, value_name = "ID")]
    resume: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    match args.command {
        Command::Run(run) => {
            let format = run.output_format;
            let opened = run.open().inspect_err(|why| format.report_error(None, &why.to_string()));
            let (conversation, request, resume) = opened?;
            return print::see_through(&conversation, request, None, format, &resume).await;
        }
        Command::List { json, scope } => list(&scope.project()?, json),
        Command::Check { workflow, scope } => {
            let script = scope.project()?.check_workflow(&Workflow::new(workflow))?;
            script.warnings().iter().for_each(|warning| note(&format!("warning: {warning}")));
            say(&console::harmless(&format!("{} can run.", script.name)));
        }
        Command::Save { name, from } => {
            let builder = Conversation::builder(Options::default());
            let conversation = builder.resume(from.map_or(Resume::Latest, Resume::Id)).open()?;
            say(&conversation.save_workflow(&name).await?.display().to_string());
        }
        Command::Types => say(TYPES.trim_end()),
    }
    Ok(exit::COMPLETED)
}

impl Scope {
    fn project(self) -> Result<Project, Error> {
        let mut options = Options::default();
        options.agents = self.agents;
        options.plugin_dir = self.plugin_dir;
        options.trust = self.trust;
        Project::open(&options)
    }
}

impl Run {
    /// Also gives the command that would have it go on.
    fn open(mut self) -> Result<(Conversation, Request, String), Error> {
        self.options.fail_on_subagent = self.fail_on_subagent;
        let mut workflow = Workflow::new(&self.workflow);
        if let Some(given) = &self.args {
            workflow = workflow.args(arguments(given)?);
        }
        if !self.words.is_empty() {
            workflow = workflow.args(self.words.join(" ").into());
        }
        if self.continue_latest {
            self.resume = Some(Project::open(&self.options)?.latest_run_of(&workflow)?.id);
        }
        let resume = self.resume.map(Resume::Id);
        let launch = Launch { options: self.options, prompt: None, resume };
        let conversation = launch.builder().with_last_options().open()?;
        let request = match launch.resume {
            Some(_) => Request::ContinueWorkflow(workflow),
            None => Request::Workflow(workflow),
        };
        let name = console::shell_word(&self.workflow);
        let command = format!("deputize workflow run {name} --resume {}", conversation.id());
        Ok((conversation, request, command))
    }
}

fn arguments(given: &str) -> Result<Value, Error> {
    let wrong = |why: String| Error::Usage(format!("--args: {why}"));
    let not_json = |error| wrong(format!("it is not valid JSON: {error}"));
    if let Some(file) = given.strip_prefix('@') {
        let text = std::fs::read_to_string(file);
        let text = text.map_err(|error| wrong(format!("cannot read {file}: {error}")))?;
        return serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(not_json);
    }
    let text = given.trim();
    let is_meant_as_json = text.starts_with('{') || (text.starts_with('[') && text.ends_with(']'));
    match serde_json::from_str(given) {
        Err(_) if !is_meant_as_json => Ok(given.into()),
        parsed => parsed.map_err(not_json),
    }
}

fn list(project: &Project, as_json: bool) {
    let saved = project.workflows();
    saved.broken.iter().for_each(|(_, why)| note(&format!("warning: {why}")));
    if as_json {
        return say(&format!("{:#}", json!(saved.scripts)));
    }
    let width = saved.scripts.iter().map(|script| script.name.chars().count()).max().unwrap_or(0);
    for script in &saved.scripts {
        let about = script.description.lines().next().unwrap_or_default();
        let source = json!(script.source);
        let source = source.as_str().unwrap_or_default();
        say(&console::harmless(&format!("{:width$}  {source:7}  {about}", script.name)));
    }
}
