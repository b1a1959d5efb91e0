//! `deputize worktrees`.

use std::path::Path;

use deputize::project::Project;
use deputize::worktree::{Merge, MergeOptions, Work, WorktreeInfo, Worktrees};
use deputize::{Error, Options};

use deputize::console::exit;
use deputize::console::{count, note, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List this repository's worktrees that are not merged yet
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print an agent's own change
    Diff(Branch),
    /// Apply an agent's change to the working files, and remove its worktree
    Merge {
        #[command(flatten)]
        branch: Branch,
        /// Do not run the agent's check on the merged result first
        #[arg(long)]
        no_check: bool,
    },
    /// Remove a worktree and its branch, merged or not
    Discard(Branch),
}

#[derive(clap::Args)]
struct Branch {
    /// The agent's branch, with or without `agent/`
    branch: String,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let project = Project::open(&Options::default())?;
    let worktrees = project.worktrees();
    match args.command {
        Command::List { json } => list(&worktrees.list().await?, json)?,
        Command::Diff(Branch { branch }) => match worktrees.diff(&branch).await?.strip_suffix('\n')
        {
            Some(patch) => say(patch),
            None => note(&format!("{branch} changes no file.")),
        },
        Command::Merge { branch: Branch { branch }, no_check } => {
            let mut options = MergeOptions::default();
            options.untested = no_check;
            let merged = merge(&worktrees, &branch, project.root(), &options);
            with_losers(&worktrees, &branch, merged).await?;
        }
        Command::Discard(Branch { branch }) => {
            let discarded = async {
                worktrees.discard(&branch).await?;
                say(&format!("Discarded {branch}."));
                Ok(())
            };
            with_losers(&worktrees, &branch, discarded).await?;
        }
    }
    Ok(exit::COMPLETED)
}

/// Names the attempts that `removal` of the winner `branch` takes with it.
async fn with_losers(
    worktrees: &Worktrees,
    branch: &str,
    removal: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let mut gone = worktrees.losers(branch).await?;
    removal.await?;
    let left = worktrees.losers(branch).await?;
    gone.retain(|loser| !left.contains(loser));
    if !gone.is_empty() {
        say(&format!("The attempts that lost to it are removed too: {}", gone.join(", ")));
    }
    Ok(())
}

fn list(worktrees: &[WorktreeInfo], json: bool) -> Result<(), Error> {
    if json {
        let text = serde_json::to_string_pretty(worktrees);
        say(&text.map_err(|error| Error::Failed(format!("cannot write the list: {error}")))?);
        return Ok(());
    }
    if worktrees.is_empty() {
        note("This repository has no unmerged worktrees.");
    }
    let width = worktrees.iter().map(|it| it.branch.chars().count()).max().unwrap_or_default();
    for WorktreeInfo { branch, path, running, files, error, .. } in worktrees {
        let files = if error.is_some() { "? files".into() } else { count(files.len(), "file") };
        let state = if *running { "running" } else { "ended" };
        say(&format!("{branch:width$}  {state:7}  {files:>9}  {}", path.display()));
        error.iter().for_each(|error| note(&format!("warning: {error}")));
    }
    Ok(())
}

async fn merge(
    worktrees: &Worktrees,
    branch: &str,
    root: &Path,
    options: &MergeOptions,
) -> Result<(), Error> {
    let lines =
        |files: &[String]| files.iter().map(|file| format!("\n  {file}")).collect::<String>();
    match worktrees.merge_with(Work::Branch(branch.into()), root, options).await? {
        Merge::Applied(files) if files.is_empty() => {
            say(&format!("Your files already have all of {branch}. Its worktree is removed."));
        }
        Merge::Applied(files) => say(&format!("Merged {branch} into your files:{}", lines(&files))),
        Merge::Conflict(files) => {
            return Err(Error::Failed(format!(
                "nothing was changed, since {branch} conflicts with your files:{}\n\
                 Change your side and merge again, or commit it and resolve them with `git merge`.",
                lines(&files)
            )));
        }
        Merge::CheckFailed { command, output } => {
            return Err(Error::Failed(format!(
                "nothing was changed, since {branch} conflicts with your files: `{command}` fails \
                 on the merged result.\n{output}\n\
                 Fix either side and merge again, or merge it anyway with --no-check."
            )));
        }
        other => return Err(Error::Failed(format!("the merge ended as {other:?}"))),
    }
    Ok(())
}
