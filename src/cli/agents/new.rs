//! `deputize agents new`.

use std::io::IsTerminal;

use deputize::project::Project;
use deputize::{Error, Options};
use dialoguer::{Confirm, Input, Select};

use super::{check, short_path, test};
use crate::shared::new_agent::{NewAgent, REACHES};
use deputize::console::{exit, harmless, note, say};

#[derive(clap::Args)]
#[command(after_help = "On a terminal, it asks for what the flags leave open, \
    unless they give a name and a --prompt or --describe.")]
pub struct Args {
    /// Its name, such as test-runner [default with --describe: that text's first words]
    name: Option<String>,
    /// When a parent should delegate to it [default with --describe: that text]
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Its system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "describe")]
    prompt: Option<String>,
    /// Say what it should do, and have your main model draft the prompt
    #[arg(long, value_name = "TEXT")]
    describe: Option<String>,
    /// Its tools, such as "Read,Grep,Bash(git diff:*)" [default: all]
    #[arg(long, value_name = "RULES")]
    tools: Option<String>,
    /// Its model [default: its parent's]
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// It cannot change your files, even through the shell
    #[arg(long)]
    read_only: bool,
    /// It starts only when you name it
    #[arg(long)]
    strict: bool,
    /// Save it among your own agents, not the project's
    #[arg(long)]
    user: bool,
}

pub async fn run(project: &Project, options: Options, mut args: Args) -> Result<u8, Error> {
    let is_complete = args.name.is_some() && (args.prompt.is_some() || args.describe.is_some());
    let asks = !is_complete && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if asks {
        ask(project, &mut args)
            .map_err(|error| Error::Failed(format!("nothing was saved: {error}")))?;
    }
    let first_words = |text: &String| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.take(3).collect::<Vec<_>>().join("-").to_lowercase()
    };
    let name = args.name.clone().or(args.describe.as_ref().map(first_words));
    let description = args.description.or(args.describe.clone());
    let has_prompt = args.prompt.is_some() || args.describe.is_some();
    let (Some(name), Some(description), true) = (name, description, has_prompt) else {
        return Err(Error::Usage(
            "give NAME, --description and --prompt, or else --describe TEXT".into(),
        ));
    };
    let mut agent = NewAgent {
        name,
        description,
        prompt: args.prompt.unwrap_or_default(),
        tools: args.tools,
        model: args.model,
        read_only: args.read_only,
        strict: args.strict,
        for_user: args.user,
    };
    agent.path(project)?;
    if let Some(wish) = &args.describe {
        note("Drafting its prompt…");
        agent.prompt = agent.draft_prompt(options.clone(), wish).await?;
        say(&format!("{}\n", harmless(&agent.prompt)));
    }
    let (path, problems) = agent.save(project)?;
    say(&format!("Wrote {}. Try it: deputize -p \"@{} …\"", short_path(&path), agent.name));
    check::print(&problems);
    let status = check::status(&problems);
    if status == exit::COMPLETED && !agent.strict {
        offer_test(project, options, agent.name, asks).await;
    }
    Ok(status)
}

/// The agent is saved whatever comes of this.
async fn offer_test(project: &Project, options: Options, name: String, asks: bool) {
    if !asks {
        return say(&format!(
            "See whether it gets picked: deputize agents test {name} --prompt \"…\""
        ));
    }
    let question =
        "To test whether it gets picked, type a request that it should get (Enter to skip)";
    let prompt = Input::<String>::new().with_prompt(question).allow_empty(true).interact_text();
    let Some(prompt) = prompt.ok().filter(|prompt| !prompt.trim().is_empty()) else { return };
    if let Err(error) = test::run(project, options, test::Args::for_prompt(name, prompt)).await {
        note(&format!("warning: it could not be tested: {error}"));
    }
}

fn ask(project: &Project, args: &mut Args) -> dialoguer::Result<()> {
    let line = |question: &str| Input::<String>::new().with_prompt(question);
    let optional = |question: &str| {
        let answer = line(question).allow_empty(true).interact_text();
        answer.map(|answer| Some(answer).filter(|answer| !answer.trim().is_empty()))
    };
    let confirm = |question: &str| Confirm::new().with_prompt(question).default(false).interact();

    args.user = args.user || confirm("Is it for all your projects, not just this one?")?;
    if args.name.is_none() {
        let is_free = |name: &String| {
            let agent = NewAgent { name: name.clone(), for_user: args.user, ..NewAgent::default() };
            agent.path(project).map(drop)
        };
        let name = Input::new()
            .with_prompt("Name, such as test-runner")
            .validate_with(is_free)
            .interact_text()?;
        args.name = Some(name);
    }
    if args.description.is_none() && args.describe.is_none() {
        args.description = Some(line("What it does, and when to use it").interact_text()?);
    }
    if args.tools.is_none() && !args.read_only {
        let labels = REACHES.map(|(name, about, _)| format!("{name}: {about}"));
        let chosen = Select::new().with_prompt("What it may do").items(labels).default(0);
        let (.., tools) = REACHES[chosen.interact()?];
        args.tools = tools.map(str::to_owned);
        args.read_only = tools.is_some();
    }
    if args.model.is_none() {
        args.model = optional("Model (Enter for its parent's)")?;
    }
    args.strict = args.strict || confirm("Should it start only when you name it?")?;
    if args.prompt.is_none() && args.describe.is_none() {
        args.prompt = optional("Its prompt (Enter to have the model draft it)")?;
        if args.prompt.is_none() {
            args.describe = args.description.clone();
        }
    }
    Ok(())
}
