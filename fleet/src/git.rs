//! Git, with the user's own credentials and none of the repository's hooks.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// A remote that hangs must not hold an item for ever.
const LONGEST_CALL: Duration = Duration::from_secs(3600);

pub struct Git(pub PathBuf);

impl Git {
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self(folder.as_ref().into())
    }

    /// What the command printed. An error never holds the arguments, since a URL may hold a token.
    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut git = tokio::process::Command::new("git");
        git.args(["-c", "core.hooksPath=/dev/null", "-c", "maintenance.auto=false"]);
        git.args(arguments).current_dir(&self.0).env("GIT_TERMINAL_PROMPT", "0");
        let output = git.stdin(Stdio::null()).kill_on_drop(true).output();
        let verb = arguments[0];
        let output = tokio::time::timeout(LONGEST_CALL, output).await;
        let output = output.with_context(|| format!("git {verb} took over an hour"))?;
        let output = output.context("cannot run git")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git {verb} failed: {}", said.trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
    }

    /// The commit that `branch` of `remote` is at, if there is such a branch.
    pub async fn tip(&self, remote: &str, branch: &str) -> Result<Option<String>> {
        let wanted = format!("refs/heads/{branch}");
        let listed = self.run(&["ls-remote", "--heads", "--", remote, &wanted]).await?;
        let found = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(found.filter(|(_, name)| *name == wanted).map(|(commit, _)| commit.into()).next())
    }

    /// Moves `branch` of `remote` to `new`, provided that it is still at `old`. `None` is no branch.
    pub async fn swap(
        &self,
        (remote, branch): (&str, &str),
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<()> {
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", old.unwrap_or_default());
        let update = format!("{}:refs/heads/{branch}", new.unwrap_or_default());
        let alone = ["push", "--quiet", "--no-follow-tags", "--no-recurse-submodules"];
        self.run(&[&alone[..], &[&lease, "--", remote, &update]].concat()).await.map(drop)
    }
}
