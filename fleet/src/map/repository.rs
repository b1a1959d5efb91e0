//! The user's own checkout: where the commit is named, and where results are merged.

use anyhow::Context;
use deputize::map::{MapBook, MapLine, Tally};
use deputize::project::Project;
use deputize::receipt::Receipt;
use deputize::worktree::{Merge, MergeCheck, MergeOptions, Work, Worktrees};
use deputize::{Error, Options};

use super::Args;
use crate::git::Git;
use crate::protocol::base_of;
use crate::{failed, note};

pub struct Repository {
    pub commit: String,
    /// The working folder, from the root.
    pub folder: String,
    /// The branch that `--merge` merges into.
    pub branch: Option<String>,
    git: Git,
    remote: String,
    /// The checks of the agent's file here, and of the flags.
    checks: Vec<MergeCheck>,
    worktrees: Worktrees,
}

impl Repository {
    pub async fn open(args: &Args) -> Result<Self, Error> {
        let git = Git::at(".");
        let ask = async |question: &[&str], fix: &str| {
            git.run(question).await.map_err(|error| Error::Usage(format!("{fix} ({error})")))
        };
        let fix = "run this in a clone of the workers' repository";
        let folder = ask(&["rev-parse", "--show-prefix"], fix).await?;
        let name = format!("{}^{{commit}}", args.commit);
        let fix = format!("--commit {} names no commit", args.commit);
        let commit = ask(&["rev-parse", "--verify", "--end-of-options", &name], &fix).await?;
        if args.map.merge {
            let fix = "--merge needs a --remote that can be read";
            ask(&["ls-remote", "--", &args.remote, "HEAD"], fix).await?;
        }
        let changes = git.run(&["status", "--porcelain", "--untracked-files=no"]).await;
        if changes.is_ok_and(|changes| !changes.is_empty()) {
            note(&format!("warning: the workers see {commit:.12}, not your uncommitted changes"));
        }
        let options = &args.map.options;
        let mut here = Options::default();
        here.trust = options.trust;
        here.agents = options.agents.clone();
        let project = Project::open(&here)?;
        let worktrees = project.worktrees();
        let mut branch = None;
        let mut checks = Vec::new();
        if args.map.merge {
            branch = Some(worktrees.current_branch().await?);
            // It may be an agent that only the workers have.
            let agent = options.agent.as_deref().and_then(|name| project.agent(name).ok());
            let own = agent.and_then(|agent| agent.check.clone());
            checks.extend(own.map(|command| MergeCheck::new(command, &folder, false)));
            checks.extend(options.check.iter().map(|it| MergeCheck::new(it, &folder, true)));
        }
        Ok(Self { commit, folder, branch, git, remote: args.remote.clone(), checks, worktrees })
    }

    /// Merges the items that are waiting in `book`, and tells `written` of each line.
    ///
    /// A branch is deleted from the remote only once its line says that it is merged, so one that
    /// is missing has not been.
    pub async fn merge(
        &self,
        book: &mut MapBook,
        written: impl Fn(&MapLine, &Tally),
    ) -> Result<(), Error> {
        let Self { git, remote, worktrees, .. } = self;
        let mut fetched = Vec::new();
        let mut work = Vec::new();
        for receipt in book.waiting() {
            let branch = receipt.worktree.as_ref().map_or("", |kept| &kept.branch);
            fetched.push(self.fetch(branch).await.map(|(base, tip)| {
                work.push(Work::Commits { base, work: tip.clone(), checks: self.checks(&receipt) });
                (branch.to_owned(), tip)
            }));
        }
        let mut options = MergeOptions::default();
        options.onto.clone_from(&self.branch);
        let mut results = worktrees.merge_all(&work, &git.0, &options).await.into_iter();
        for fetched in fetched {
            let (branch, tip) = match fetched {
                Ok(fetched) => fetched,
                Err(error) => {
                    let line = book.settle(Err(failed(error)))?;
                    written(&line, book.tally());
                    continue;
                }
            };
            let Some(merged) = results.next() else { break };
            let is_merged = matches!(merged, Ok(Merge::Applied(_)));
            let line = book.settle(merged)?;
            written(&line, book.tally());
            if is_merged && let Err(error) = git.swap((remote, &branch), Some(&tip), None).await {
                note(&format!("warning: {branch} is merged, but stays on {remote}: {error}"));
            }
        }
        Ok(())
    }

    /// Fetches an item's branch, and returns the commits before and after its work.
    async fn fetch(&self, branch: &str) -> anyhow::Result<(String, String)> {
        let Self { git, remote, .. } = self;
        let base = base_of(branch).with_context(|| {
            format!("{branch} is not the fleet's; merge it with `deputize map`")
        })?;
        let tip = git.tip(remote, branch).await?.with_context(|| {
            format!(
                "{remote} has no branch {branch}; give --remote the workers' remote, \
                 or remove the item's line to run it again"
            )
        })?;
        git.run(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, &tip])
            .await?;
        Ok((base.into(), tip))
    }

    /// The checks known here, and the one that the item passed on its worker.
    fn checks(&self, receipt: &Receipt) -> Vec<MergeCheck> {
        let mut checks = self.checks.clone();
        if let Some(passed) = &receipt.check
            && checks.iter().all(|check| check.command != passed.command)
        {
            checks.push(MergeCheck::new(&passed.command, &self.folder, false));
        }
        checks
    }
}
