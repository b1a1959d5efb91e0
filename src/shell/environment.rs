//! What hooks and plugins add to a command's environment.

use std::ffi::{OsStr, OsString};

use tokio::process::Command;

use super::Reach;
use crate::session::Context;

pub fn extend(command: &mut Command, cx: &Context, reach: Reach) {
    if let Some(exports) = cx.session.exports() {
        for (name, value) in &exports.variables {
            let is_secret = exports.private.contains(name);
            let is_from_settings = cx.services.config.env.set.contains_key(name);
            let is_sandboxs = !is_from_settings && own_value(command, name).is_some();
            match value {
                _ if reach != Reach::Free && (is_secret || is_sandboxs) => {}
                Some(value) => _ = command.env(name, value),
                None => _ = command.env_remove(name),
            }
        }
    }
    let programs = cx.services.plugins.enabled.iter().filter_map(|plugin| plugin.bin.clone());
    let programs: Vec<_> = programs.collect();
    if programs.is_empty() {
        return;
    }
    // Last, so that no plugin's program takes the place of one that a rule allows by name.
    let path = own_value(command, "PATH").or_else(|| std::env::var_os("PATH"));
    let path = path.unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    if let Ok(path) = std::env::join_paths(std::env::split_paths(&path).chain(programs)) {
        command.env("PATH", path);
    }
}

/// The value that has been set for this command.
fn own_value(command: &Command, name: &str) -> Option<OsString> {
    let (_, value) = command.as_std().get_envs().find(|(set, _)| *set == name)?;
    value.map(OsStr::to_owned)
}
