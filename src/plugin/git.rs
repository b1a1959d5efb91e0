//! Getting one commit of a repository.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::util::disk::remove_folder;
use crate::util::process::{self, Group};
use crate::util::secrets::Secrets;
use crate::util::text::one_line;

const TIMEOUT: Duration = Duration::from_mins(15);

/// Puts the files of `revision` in the empty folder `into`, and gives its commit.
pub(super) async fn check_out(
    url: &str,
    revision: Option<&str>,
    into: &Path,
    secrets: &Secrets,
) -> Result<String, String> {
    let git = async |arguments: &[&str]| {
        let done = run(arguments, into, secrets).await;
        done.map_err(|why| why.replace(url, &super::source::shown(url)))
    };
    let revision = revision.unwrap_or("HEAD");
    if revision.starts_with(['-', '+']) || revision.contains([':', '*']) {
        return Err(format!("`{revision}` is not a branch, tag or commit"));
    }
    let is_commit = revision.len() >= 7 && revision.chars().all(|c| c.is_ascii_hexdigit());
    git(&["init", "-q", "--template="]).await?;
    git(&["remote", "add", "--", "origin", url]).await?;
    let wanted = match git(&["fetch", "-q", "--depth=1", "origin", revision]).await {
        Ok(_) => "FETCH_HEAD",
        // Plain web servers cannot cut a history short, and some give no commit by its name.
        Err(why) if why.contains("shallow") && !is_commit => {
            git(&["fetch", "-q", "origin", revision]).await.map(|_| "FETCH_HEAD")?
        }
        Err(_) if is_commit => git(&["fetch", "-q", "--tags", "origin"]).await.map(|_| revision)?,
        Err(why) => return Err(why),
    };
    let commit = git(&["rev-parse", "--verify", "-q", &format!("{wanted}^{{commit}}")]).await;
    let commit = commit.map_err(|_| format!("it has no commit {revision}"))?;
    if is_commit && !commit.starts_with(&revision.to_lowercase()) {
        return Err(format!("it gave the commit {commit} for {revision}"));
    }
    git(&["checkout", "-q", "--detach", &commit]).await?;
    if into.join(".gitmodules").is_file() {
        git(&["submodule", "update", "-q", "--init", "--recursive"]).await?;
    }
    remove_folder(&into.join(".git")).map_err(|error| error.to_string())?;
    Ok(commit)
}

/// With the user's credentials and address rewrites, but none of their hooks, and no question.
async fn run(arguments: &[&str], folder: &Path, secrets: &Secrets) -> Result<String, String> {
    let unstarted = |error| format!("git does not run: {error}");
    let mut git = process::command("git", secrets).map_err(unstarted)?;
    for setting in ["core.hooksPath=/dev/null", "core.autocrlf=false", "maintenance.auto=false"] {
        git.args(["-c", setting]);
    }
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"]
    {
        git.env_remove(name);
    }
    git.envs([("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]);
    git.env(
        "GIT_ALLOW_PROTOCOL",
        if arguments[0] == "submodule" { "https:http:ssh:git" } else { "https:http:ssh:git:file" },
    );
    git.args(arguments).current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = Group::spawn(&mut git).map_err(unstarted)?;
    let outputs = async {
        let child = &mut group.child;
        let (stdout, stderr) = tokio::join!(read(child.stdout.take()), read(child.stderr.take()));
        (child.wait().await, stdout, stderr)
    };
    let ended = tokio::time::timeout(TIMEOUT, outputs).await;
    let (status, stdout, stderr) = ended.map_err(|_| "git took over 15 minutes")?;
    tracing::debug!(command = arguments[0], ?status, "git has run for a plugin");
    if status.is_ok_and(|status| status.success()) {
        return Ok(stdout.trim().to_owned());
    }
    Err(one_line(&secrets.mask(&stderr), 400))
}

async fn read(pipe: Option<impl AsyncReadExt + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // The exit code tells whether git failed.
        let _ = pipe.take(1 << 20).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
