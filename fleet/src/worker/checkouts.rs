//! A worker's folder: one copy of the remote, and a checkout of each commit that is in use.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use deputize::Options;
use deputize::project::Project;
use tokio::sync::Mutex;

use crate::git::Git;
use crate::protocol::is_commit;

const COPY: &str = "remote.git";

pub struct Checkouts {
    /// Never written to a git config, where an agent could read a token in it.
    pub remote: String,
    folder: PathBuf,
    ready: Mutex<HashMap<String, Arc<Git>>>,
    _lock: File,
}

impl Checkouts {
    /// Takes `folder` for this process, and clears what an earlier worker left in it.
    pub async fn open(folder: &Path, remote: &str) -> Result<Self> {
        let unusable = || format!("cannot use --dir {}", folder.display());
        fs::create_dir_all(folder).with_context(unusable)?;
        let folder = folder.canonicalize().with_context(unusable)?;
        let lock = folder.join("worker.lock");
        let is_ours = lock.exists() || folder.read_dir()?.next().is_none();
        ensure!(is_ours, "{}: it holds other files; name a new folder", unusable());
        let lock = File::create(lock).with_context(unusable)?;
        lock.try_lock().map_err(|_| anyhow!("{}: another worker has it", unusable()))?;

        // Git runs in other folders, so a relative path would not do.
        let local = Path::new(remote).canonicalize().ok();
        let remote = local.as_deref().and_then(Path::to_str).unwrap_or(remote).to_owned();
        let git = Git::at(&folder);
        git.run(&["ls-remote", "--", &remote, "HEAD"]).await.context("cannot read --remote")?;
        git.run(&["init", "--quiet", "--bare", COPY]).await?;
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(is_commit) {
                remove(&entry.path()).await?;
            }
        }
        Ok(Self { remote, folder, ready: Mutex::default(), _lock: lock })
    }

    /// A clean checkout of `commit`, which stays for as long as it is held.
    pub async fn get(&self, commit: &str) -> Result<Arc<Git>> {
        ensure!(is_commit(commit), "`{commit}` is not a commit's id");
        let mut ready = self.ready.lock().await;
        if let Some(checkout) = ready.get(commit) {
            return Ok(checkout.clone());
        }
        self.fetch(commit).await.with_context(|| {
            format!("cannot get the commit {commit:.12} from its remote; has it been pushed?")
        })?;
        let idle: Vec<_> = ready.extract_if(|_, held| Arc::strong_count(held) == 1).collect();
        for (_, checkout) in idle {
            remove(&checkout.0).await?;
        }
        let checkout = Git::at(self.folder.join(commit));
        remove(&checkout.0).await?;
        Git::at(&self.folder).run(&["clone", "--quiet", "--no-checkout", COPY, commit]).await?;
        checkout.run(&["checkout", "--quiet", "--detach", commit]).await?;
        Ok(ready.entry(commit.into()).or_insert(checkout.into()).clone())
    }

    async fn fetch(&self, commit: &str) -> Result<()> {
        let copy = Git::at(self.folder.join(COPY));
        // The ref tells the remote what the next fetch need not send.
        let wanted = format!("+{commit}:refs/heads/latest");
        copy.run(&["fetch", "--quiet", "--no-tags", "--", &self.remote, &wanted]).await.map(drop)
    }
}

/// Removes a checkout, with the worktrees of attempts that died in it. Those are run again.
async fn remove(checkout: &Path) -> Result<()> {
    if checkout.join(".git/worktrees").exists() {
        let mut options = Options::default();
        options.folder = Some(checkout.into());
        let worktrees = Project::open(&options)?.worktrees();
        for worktree in worktrees.list().await? {
            worktrees.discard(&worktree.branch).await?;
        }
    }
    if checkout.exists() {
        let removed = tokio::fs::remove_dir_all(checkout).await;
        removed.with_context(|| format!("cannot remove {}", checkout.display()))?;
    }
    Ok(())
}
