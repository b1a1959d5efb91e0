//! What hooks leave behind for the rest of a conversation.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{Context, Session};
use crate::types::message::Usage;

/// Has a subagent do a hook's task, and gives its report or why there is none.
pub type StartAgent = fn(Arc<Context>, HookTask) -> BoxFuture<'static, Result<String, String>>;

pub struct HookState {
    /// Hooks lie below the code that starts agents, so they are handed it.
    pub start_agent: StartAgent,
    pub exports: Mutex<Option<Arc<Exports>>>,
    /// The hooks with `once` that have run.
    pub done: Mutex<HashSet<String>>,
    /// What hooks spent while no agent was there to pay.
    pub unpaid: Mutex<Vec<(Usage, Option<f64>)>>,
}

/// The work of an `agent` hook.
pub struct HookTask {
    pub system: &'static str,
    pub brief: String,
    pub description: String,
    pub model: Option<String>,
    pub limit: Duration,
}

/// What `SessionStart` hooks have set for later commands.
pub struct Exports {
    /// `None` unsets a variable.
    pub variables: Vec<(String, Option<String>)>,
    /// The names of the secrets among them, which no confined command gets.
    pub private: Vec<String>,
}

impl HookState {
    pub fn new(start_agent: StartAgent) -> Self {
        Self {
            start_agent,
            exports: Mutex::default(),
            done: Mutex::default(),
            unpaid: Mutex::default(),
        }
    }
}

impl Session {
    pub fn exports(&self) -> Option<Arc<Exports>> {
        self.hooks.exports.lock().clone()
    }

    /// The folders that hooks have added to `PATH`.
    pub fn exported_folders(&self) -> Vec<PathBuf> {
        let Some(path) = self.exports().and_then(|it| it.path()) else { return Vec::new() };
        let before: Vec<_> =
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let is_new = |folder: &PathBuf| folder.is_absolute() && !before.contains(folder);
        std::env::split_paths(&path).filter(is_new).collect()
    }
}

impl Exports {
    fn path(&self) -> Option<OsString> {
        let (_, path) = self.variables.iter().find(|(name, _)| name == "PATH")?;
        path.clone().map(Into::into)
    }
}

impl Context {
    /// Puts on its receipt and budget what hooks spent before it began.
    pub fn pay_for_hooks(&self) {
        let unpaid = std::mem::take(&mut *self.session.hooks.unpaid.lock());
        unpaid.into_iter().for_each(|(usage, cost_usd)| self.spend(usage, cost_usd));
    }
}
