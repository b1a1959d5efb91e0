//! The user's own checkout: where the commit is named, and where results are merged.

use anyhow::{Context, ensure};
use deputize::project::Project;
use deputize::receipt::Receipt;
use deputize::worktree::{Merge, Worktrees};
use deputize::{Error, Options};

use super::Args;
use crate::git::Git;
use crate::protocol::base_of;
use crate::{failed, note};

pub struct Repository {
    pub commit: String,
    /// The working folder, from the root.
    pub folder: String,
    git: Git,
    remote: String,
    worktrees: Worktrees,
}

impl Repository {
    pub async fn open(args: &Args) -> Result<Self, Error> {
        let git = Git::at(".");
        let ask = async |question: &[&str], cure: &str| {
            git.run(question).await.map_err(|error| Error::Usage(format!("{cure} ({error})")))
        };
        let cure = "run this in a clone of the workers' repository";
        let folder = ask(&["rev-parse", "--show-prefix"], cure).await?;
        let name = format!("{}^{{commit}}", args.commit);
        let cure = format!("--commit {} names no commit", args.commit);
        let commit = ask(&["rev-parse", "--verify", "--end-of-options", &name], &cure).await?;
        if args.map.merge {
            let cure = "--merge needs a --remote that can be read";
            ask(&["ls-remote", "--", &args.remote, "HEAD"], cure).await?;
        }
        let changes = git.run(&["status", "--porcelain", "--untracked-files=no"]).await;
        if changes.is_ok_and(|changes| !changes.is_empty()) {
            note(&format!("warning: the workers see {commit:.12}, not your uncommitted changes"));
        }
        let worktrees = Project::open(&Options::default())?.worktrees();
        Ok(Self { commit, folder, git, remote: args.remote.clone(), worktrees })
    }

    /// Merges an item's branch into the working files, and then deletes it from the remote.
    /// If it `may_be_gone`, having been merged or dropped by hand, that is no error.
    pub async fn merge(&self, receipt: &Receipt, may_be_gone: bool) -> Result<Merge, Error> {
        let Self { git, remote, worktrees, .. } = self;
        let branch = receipt.worktree.as_ref().map_or("", |kept| &kept.branch);
        let merge = async {
            let base = base_of(branch).with_context(|| {
                format!("{branch} is not the fleet's; merge it with `deputize map`")
            })?;
            let Some(tip) = git.tip(remote, branch).await? else {
                ensure!(
                    may_be_gone,
                    "{remote} has no branch {branch}; give --remote the workers' remote, \
                     or remove the item's line to run it again"
                );
                note(&format!("warning: {remote} no longer has {branch}, so it is not merged now"));
                return Ok(Merge::Applied(Vec::new()));
            };
            git.run(&[
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-write-fetch-head",
                "--",
                remote,
                &tip,
            ])
            .await?;
            let merged = worktrees.merge_commits(base, &tip, &git.0).await?;
            if let Merge::Applied(_) = merged
                && let Err(error) = git.swap((remote, branch), Some(&tip), None).await
            {
                note(&format!("warning: {branch} is merged, but stays on {remote}: {error}"));
            }
            anyhow::Ok(merged)
        };
        merge.await.map_err(failed)
    }
}
