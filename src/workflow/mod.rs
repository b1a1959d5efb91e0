//! Workflows: scripts that start subagents, so that code and not a model holds the plan.
//!
//! ```no_run
//! # async fn review(conversation: deputize::Conversation) -> Result<(), deputize::Error> {
//! use deputize::workflow::Workflow;
//!
//! let review = Workflow::new("review").args(serde_json::json!({"base": "main"}));
//! let outcome = conversation.run_workflow(review).await?;
//! println!("{:?}", outcome.main.structured_output);
//! # Ok(())
//! # }
//! ```

pub(crate) mod engine;
pub(crate) mod lint;
mod saved;
mod script;

use std::path::Path;

pub use saved::Saved;
pub use script::Script;
use serde_json::Value;

use crate::definition::Source;
use crate::types::error::Error;

/// TypeScript declarations of a script's globals, for an editor.
pub const TYPES: &str = include_str!("../../workflows/workflow.d.ts");

/// Which workflow to run, and with what.
#[derive(Clone, Debug)]
pub struct Workflow {
    pub(crate) name_or_file: String,
    pub(crate) args: Option<Value>,
}

impl Workflow {
    /// The saved workflow of this name, or the script in this file.
    pub fn new(name_or_file: impl Into<String>) -> Self {
        Self { name_or_file: name_or_file.into(), args: None }
    }

    /// What the script gets as `args`.
    pub fn args(self, args: Value) -> Self {
        Self { args: Some(args), ..self }
    }

    /// Its script. That of a file has the source [`Source::Flag`].
    pub(crate) fn script(
        &self,
        cwd: &Path,
        saved: impl FnOnce() -> Saved,
    ) -> Result<Script, Error> {
        let given = &self.name_or_file;
        if given.contains('/') || given.ends_with(".js") || given.ends_with(".mjs") {
            return Script::read(
                &cwd.join(given).components().collect::<std::path::PathBuf>(),
                Source::Flag,
            );
        }
        saved().find(given)
    }
}
