//! `CLAUDE_ENV_FILE`: shell text that `SessionStart` hooks write, to set variables for later commands.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{Hook, private_folder};
use crate::session::{Exports, Session};
use crate::shell;
use crate::util::process::{self, Group};
use crate::util::text::{hash, one_line};

/// Prints the environment before and after the files are read, with an empty entry between.
const READ: &str = r#"/usr/bin/env -0; printf '\0'; set -a; for __file; do . "$__file" >&2; done; /usr/bin/env -0"#;
const SHELLS_OWN: [&str; 5] = ["_", "__file", "PWD", "OLDPWD", "SHLVL"];

/// Each hook has its own file, since they run side by side. It outlasts the process, for a resume.
fn path(session: &Session, hook: &Hook) -> PathBuf {
    session.folder().join("env").join(format!("{:.16}.sh", hash(hook.identity().as_bytes())))
}

/// The hook's file, emptied.
pub fn fresh(session: &Session, hook: &Hook) -> io::Result<PathBuf> {
    private_folder(&session.folder().join("env"))?;
    let path = path(session, hook);
    std::fs::write(&path, "")?;
    Ok(path)
}

/// Puts into force what these hooks have written. The files are read once, and not by each
/// command, so that the secrets in them can be masked and kept from confined commands.
pub async fn load(session: &Session, hooks: &[&Hook]) -> io::Result<()> {
    let mut files: Vec<PathBuf> = hooks.iter().map(|hook| path(session, hook)).collect();
    files.retain(|file| file.metadata().is_ok_and(|found| found.len() > 0));
    if files.is_empty() {
        *session.hooks.exports.lock() = None;
        return Ok(());
    }
    let services = &session.services;
    let mut command = process::command(process::shell(), &services.secrets)?;
    command.args(["-c", READ, "bash"]).args(files).current_dir(&services.places.cwd);
    let group = Group::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let exit = shell::wait(group, Duration::from_secs(60), super::LONGEST_OUTPUT).await?;
    let (before, after) = exit.stdout.split_once("\0\0").unwrap_or_default();
    let complaint = || one_line(&services.secrets.mask(&exit.stderr), 200);
    if after.is_empty() {
        return Err(io::Error::other(format!("the shell did not get to its end. {}", complaint())));
    }
    let [before, after] = [before, after].map(|listed| {
        let entries = listed.split('\0').filter_map(|entry| entry.split_once('='));
        entries.filter(|(name, _)| !SHELLS_OWN.contains(name)).collect::<BTreeMap<_, _>>()
    });
    let set = after.iter().filter(|(name, value)| before.get(*name) != Some(value));
    let set: Vec<(&str, &str)> = set.map(|(name, value)| (*name, *value)).collect();
    let secrets = &services.secrets;
    let private = set.iter().filter(|(name, value)| secrets.learn_exported(name, value));
    let mut private: Vec<String> = private.map(|(name, _)| name.to_string()).collect();
    private.retain(|name| !services.config.sandbox_env.contains(name));
    let unset = before.keys().filter(|name| !after.contains_key(*name));
    let mut variables: Vec<_> = unset.map(|name| (name.to_string(), None)).collect();
    variables.extend(set.iter().map(|(name, value)| (name.to_string(), Some(value.to_string()))));
    variables.retain(|(name, _)| !secrets.variables().iter().any(|key| key == name.as_str()));
    *session.hooks.exports.lock() = Some(Arc::new(Exports { variables, private }));
    if exit.stderr.contains(".sh: line ") { Err(io::Error::other(complaint())) } else { Ok(()) }
}
