//! `deputize agents`.

mod check;
mod new;
mod test;

use std::path::{Path, PathBuf};

use deputize::project::{AgentList, Level, Project};
use deputize::{Definition, Error, Invocation, Options, Source};

use deputize::console::exit;
use deputize::console::{count, harmless, note, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Add agents, as for a run
    #[arg(long, value_name = "JSON", global = true)]
    agents: Option<String>,
    /// Act as if this project were trusted
    #[arg(long, global = true)]
    trust: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Every agent with its source, model and tools, and what it shadows
    List {
        /// Print an array of definitions
        #[arg(long)]
        json: bool,
    },
    /// One agent as it will run in this folder
    Show { name: String },
    /// Explain each problem in agent files. Exits with 1 on an error
    Check {
        /// Files and folders [default: every agent file that is read here]
        paths: Vec<PathBuf>,
        /// Print an array of {path, level, message}
        #[arg(long)]
        json: bool,
    },
    /// Write an agent file, from questions or flags
    New(new::Args),
    /// Ask the model which agent it would pick for each agent's own examples
    Test(test::Args),
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let mut options = Options::default();
    options.agents = args.agents;
    options.trust = args.trust;
    let project = Project::open(&options)?;
    match args.command.unwrap_or(Command::List { json: false }) {
        Command::List { json } => list(&project, json),
        Command::Show { name } => show(&project, &name),
        Command::Check { paths, json } => check::run(&project, &paths, json),
        Command::New(args) => new::run(&project, options, args).await,
        Command::Test(args) => test::run(&project, options, args).await,
    }
}

fn list(project: &Project, json: bool) -> Result<u8, Error> {
    let list = project.agents()?;
    if json {
        say(&format!("{:#}", serde_json::json!(list.agents)));
    } else {
        let entries: Vec<_> = list.agents.iter().map(|agent| entry(agent, &list)).collect();
        say(&harmless(&entries.join("\n\n")));
    }
    let (errors, warnings): (Vec<_>, Vec<_>) =
        list.problems.iter().partition(|problem| problem.level == Level::Error);
    errors.iter().for_each(|error| note(&format!("error: {error}")));
    if !warnings.is_empty() {
        note(&format!("{}; see `deputize agents check`", count(warnings.len(), "warning")));
    }
    Ok(exit::COMPLETED)
}

fn entry(agent: &Definition, list: &AgentList) -> String {
    let marks = [
        (true, agent.models.first().map_or("parent's model", String::as_str)),
        (agent.read_only, "read-only"),
        (agent.worktree, "worktree"),
        (agent.invocation == Invocation::Strict, "strict"),
        (!agent.is_delegable(), "primary"),
        (agent.is_hidden(), "hidden"),
    ];
    let marks: Vec<_> =
        marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
    let mut words = agent.description.split_whitespace();
    let mut about = words.by_ref().take(24).collect::<Vec<_>>().join(" ");
    about.extend(words.next().map(|_| '…'));
    let mut lines = vec![
        format!("{} ({})", agent.name, marks.join(", ")),
        about,
        format!("tools: {}", agent.tool_summary()),
        format!("from: {}", origin(agent)),
    ];
    let name = agent.name.to_lowercase();
    let shadows = list.shadowed.iter().filter(|lost| lost.name.to_lowercase() == name);
    let places: Vec<_> = shadows.map(|lost| place(lost)).collect();
    if !places.is_empty() {
        lines.push(format!("shadows {}", places.join(", ")));
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n  ")
}

fn show(project: &Project, name: &str) -> Result<u8, Error> {
    let agent = project.agent(name)?;
    let mut rows = vec![
        ("name", agent.name.clone()),
        ("description", agent.description.clone()),
        ("from", origin(&agent)),
        ("model", project.model_of(&agent)?),
    ];
    rows.extend(agent.settings());
    rows.push(("your settings", project.bounds()));
    rows.extend(agent.warnings.iter().map(|warning| ("warning", warning.clone())));
    for (label, value) in rows.into_iter().filter(|(_, value)| !value.is_empty()) {
        let value = harmless(value.trim()).replace('\n', &format!("\n{:17}", ""));
        say(&format!("{label:17}{value}"));
    }
    say(&format!("\n{}", harmless(&agent.prompt)));
    Ok(exit::COMPLETED)
}

fn origin(agent: &Definition) -> String {
    match agent.source {
        Source::Project => format!("project, {}", place(agent)),
        Source::User => format!("user, {}", place(agent)),
        Source::Plugin => format!("plugin, {}", place(agent)),
        Source::Builtin => "built-in".into(),
        _ => place(agent),
    }
}

fn place(agent: &Definition) -> String {
    match &agent.path {
        Some(path) => short_path(path),
        None if agent.source == Source::Builtin => "the built-in".into(),
        None => "--agents".into(),
    }
}

/// `path` from the working folder or from `~`, if it is under one.
fn short_path(path: &Path) -> String {
    let under = |folder: Option<PathBuf>| path.strip_prefix(folder?).ok();
    match (under(std::env::current_dir().ok()), under(std::env::home_dir())) {
        (Some(rest), _) => rest.display().to_string(),
        (None, Some(rest)) => format!("~/{}", rest.display()),
        (None, None) => path.display().to_string(),
    }
}
