//! Variables for the tools that would otherwise run into the sandbox's walls.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use tokio::process::Command;

const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Java ignores `TMPDIR`. The user's own options come later, and so win.
pub fn move_java_temporary_files(command: &mut Command, folder: &Path) {
    let mut options = OsString::from(format!("-Djava.io.tmpdir=\"{}\" ", folder.display()));
    options.extend(value_for(command, JAVA_OPTIONS));
    command.env(JAVA_OPTIONS, options);
}

/// `uv run` builds a project again once its files have new times, as in a worktree. It then asks
/// its index for the build's tools, even those that are in its cache.
pub fn keep_uv_offline(command: &mut Command) {
    command.env("UV_OFFLINE", "1");
}

/// With an empty cache, it cannot do that at all. Nor need it: the worktree has a copy of the
/// environment. A project with `cache-keys` has compiled parts, which must not be left stale.
pub fn keep_uv_from_syncing(command: &mut Command, worktree: &Path) {
    let manifest = worktree.join("pyproject.toml");
    if manifest.is_file()
        && worktree.join(".venv/pyvenv.cfg").is_file()
        && std::fs::read_to_string(manifest).is_ok_and(|text| !text.contains("cache-keys"))
    {
        command.env("UV_NO_SYNC", "1");
    }
}

/// The value that `command` would get for the variable `name`.
fn value_for(command: &Command, name: &str) -> Option<OsString> {
    match command.as_std().get_envs().find(|(changed, _)| *changed == name) {
        Some((_, value)) => value.map(OsStr::to_owned),
        None => std::env::var_os(name),
    }
}
