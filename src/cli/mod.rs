//! The command line: flags in, an exit code out.

mod agents;
mod doctor;
mod eval;
mod follow;
mod json;
mod map;
mod mcp;
mod piped;
mod plugin;
mod print;
mod progress;
mod runs;
mod setup;
mod sign_in;
mod table;
mod words;
mod workflow;
mod worktrees;

use clap::{CommandFactory, Parser, Subcommand};
use deputize::map::MapArgs;
use deputize::{BestOf, Error, Options, Resume};

use crate::shared::launch::Launch;
use deputize::console::exit;
use deputize::console::note;

const EXAMPLES: &str = "Examples:
  deputize                                      chat
  deputize -p \"@Explore where is main defined?\"  ask one subagent
  git diff | deputize -p \"@Code-reviewer review this diff\"
  deputize -p \"fix the failing test\" --permission-mode acceptEdits --check \"cargo test\"
  deputize -p --continue                        carry an interrupted run on

Exit codes: 0 completed, 1 failed or paused, 2 wrong usage, 3 stopped by a limit, check or gate, 130 interrupted";

/// A coding agent that delegates to subagents and vouches for their results
#[derive(Parser)]
#[command(
    name = "deputize",
    version,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
#[command(about = env!("CARGO_PKG_DESCRIPTION"), after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to do. `@name` asks for a subagent, and `@path` attaches a file
    prompt: Option<String>,
    /// Make one run and print its answer. Piped input is appended to the prompt
    #[arg(short, long)]
    print: bool,
    /// What -p prints
    #[arg(long, value_name = "FORMAT", default_value = "text", requires = "print")]
    output_format: print::Format,
    /// Exit with 3 if any subagent did not complete
    #[arg(long, requires = "print")]
    fail_on_subagent: bool,
    /// Make N attempts, or one on each of these models, in worktrees, and name the best that
    /// passes --check
    #[arg(long, value_name = "N|A,B,C", requires = "print")]
    best_of: Option<BestOf>,
    /// Merge the winner of --best-of into the working files
    #[arg(long, requires = "best_of")]
    merge: bool,
    /// Resume this folder's latest conversation
    #[arg(short, long = "continue", conflicts_with = "resume")]
    continue_latest: bool,
    /// Resume this conversation
    #[arg(short, long, value_name = "ID")]
    resume: Option<String>,
    /// Write a log of requests, rule decisions, hooks and git calls, and say where it is
    #[arg(long, global = true)]
    debug: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// List, show, check, create and test agents
    Agents(agents::Args),
    /// Measure how often agents get a suite of tasks done
    Eval(Box<eval::Args>),
    /// Install, switch and check plugins
    #[command(alias = "plugins")]
    Plugin(plugin::Args),
    /// List, show, export and delete stored conversations
    Runs(runs::Args),
    /// Review, merge and discard what isolated agents left
    Worktrees(worktrees::Args),
    /// Run one subagent for each line of a file
    Map(Box<MapArgs>),
    /// Serve the Agent tool over MCP on stdio; or add, list, remove and sign in to MCP servers
    Mcp(Box<mcp::Args>),
    /// Run, list and check scripts that start subagents
    Workflow(workflow::Args),
    /// Serve an editor, over the Agent Client Protocol on stdio
    Acp {
        /// Only ask for a key, as `deputize login` does. An editor adds this flag
        #[arg(long)]
        login: bool,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Test a provider's key and save it, or sign in with ChatGPT
    Login(setup::Login),
    /// Forget a saved key or a sign-in
    Logout(sign_in::Logout),
    /// Let this project's hooks, servers and settings take effect
    Trust(setup::Trust),
    /// Show what is set up, and what to do about what is not
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
impl Cli {
    /// Whether it may run thousands of agents.
    pub fn is_batch(&self) -> bool {
        matches!(self.command, Some(Command::Map(_) | Command::Workflow(_)))
    }
}

/// The command line, or the exit code once help or an error has been printed.
pub fn parse() -> Result<Cli, u8> {
    let mut words = words::repeat_rule_flags(std::env::args_os());
    // Any flag ahead of a subcommand would make the subcommand's name the prompt.
    if let [_, flag, name, ..] = &words[..]
        && flag == "--debug"
        && name.to_str().is_some_and(Command::has_subcommand)
    {
        words.swap(1, 2);
    }
    Cli::try_parse_from(words).map_err(words::explain).map_err(|error| {
        let printed = error.print();
        if error.use_stderr() {
            print::Format::asked_for().report_error(None, &error.to_string());
        } else {
            deputize::console::check_output(printed);
        }
        error.exit_code() as u8
    })
}

pub async fn main(cli: Cli) -> u8 {
    run(cli).await.unwrap_or_else(|error| {
        tracing::error!(%error, "the command failed");
        note(&format!("error: {error}"));
        exit::code_of(&error)
    })
}

async fn run(cli: Cli) -> Result<u8, Error> {
    deputize::console::start_log(cli.debug)
        .inspect_err(|error| cli.output_format.report_error(None, &error.to_string()))?;
    let resume = cli.resume.map(Resume::Id).or(cli.continue_latest.then_some(Resume::Latest));
    let mut options = cli.options;
    options.fail_on_subagent = cli.fail_on_subagent;
    let launch = Launch { options, prompt: cli.prompt, resume };
    match cli.command {
        None if cli.print => {
            let mut best_of = cli.best_of;
            best_of.iter_mut().for_each(|best_of| best_of.merge = cli.merge);
            print::run(launch, best_of, cli.output_format).await
        }
        None => crate::chat::run(launch).await,
        Some(Command::Agents(args)) => agents::run(args).await,
        Some(Command::Eval(args)) => eval::run(*args).await,
        Some(Command::Plugin(args)) => plugin::run(args).await,
        Some(Command::Runs(args)) => runs::run(args).await,
        Some(Command::Worktrees(args)) => worktrees::run(args).await,
        Some(Command::Workflow(args)) => workflow::run(args).await,
        Some(Command::Map(args)) => map::run(*args).await,
        Some(Command::Mcp(args)) => mcp::run(*args).await,
        Some(Command::Acp { login: true, .. }) => setup::Login::default().run().await,
        Some(Command::Acp { options, .. }) => crate::serve::acp::run(*options).await,
        Some(Command::Login(args)) => args.run().await,
        Some(Command::Logout(args)) => args.run().await,
        Some(Command::Trust(args)) => args.run(),
        Some(Command::Doctor(args)) => doctor::run(args).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "deputize", &mut script);
            deputize::console::say(String::from_utf8_lossy(&script).trim_end());
            Ok(exit::COMPLETED)
        }
    }
}
