//! The apply_patch tool. To rules and hooks, a patch is one Edit or Write call for each file.

mod hunks;
mod parse;

use parse::{Hunk, Section};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::change::{self, Change};
use super::{Builtin, Fault, Job, Order, Output, edit, schema, write};
use crate::permission::Action;
use crate::session::Context;
use crate::types::message::ToolCall;

pub struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The whole patch
    input: String,
}

impl Builtin for ApplyPatch {
    type Input = Input;
    const NAME: &str = "apply_patch";
    const DESCRIPTION: &str = "Change files, all or none. Read an existing one with Read first.
*** Begin Patch
*** Update File: path
*** Move to: optional new path
@@ optional line above the change
 kept line
-removed line
+added line
*** Add File: path
+line
*** Delete File: path
*** End Patch";
    const ORDER: Order = Order::Writes;

    fn split(&self, Input { input }: Input) -> Result<Vec<Part>, Fault> {
        let sections = parse::parse(&input).map_err(|error| error.to_string())?;
        Ok(sections.into_iter().flat_map(parts_of).collect())
    }

    /// Reached only by a call that had no parts, and that a hook has rewritten.
    fn judged_as(&self, _: &Input, _: &Context) -> Result<Action, Fault> {
        Err("Give the whole patch as `input`.".into())
    }

    async fn run(&self, _: Input, job: Job<'_>) -> Result<Output, Fault> {
        let changes = job.parts.iter().map(|part| part.change(job.cx));
        change::apply(job, changes.collect::<Result<_, _>>()?).await
    }
}

/// One file's change in a patch.
pub struct Part {
    /// The call that stands for it at the gate, where a hook may rewrite it.
    pub call: ToolCall,
    as_sent: Value,
    change: Change,
    /// Whether the call says all that the change does.
    is_whole: bool,
}

fn parts_of(section: Section) -> Vec<Part> {
    match section {
        Section::Add { path, content } => {
            let input = json!({"file_path": path, "content": content});
            vec![Part::new("Write", input, write::change(&path, content), true)]
        }
        Section::Delete { path } => vec![deletion(path)],
        Section::Update { path, move_to: None, hunks } => {
            let old = joined(&hunks, Hunk::before);
            let new = joined(&hunks, Hunk::after);
            let input = json!({"file_path": path, "old_string": old, "new_string": new});
            let is_whole = hunks.len() == 1;
            vec![Part::new("Edit", input, update(&path, &path, hunks), is_whole)]
        }
        Section::Update { path, move_to: Some(to), hunks } => {
            let input = json!({"file_path": to, "content": joined(&hunks, Hunk::after)});
            vec![Part::new("Write", input, update(&path, &to, hunks), false), deletion(path)]
        }
    }
}

fn joined(hunks: &[Hunk], side: fn(&Hunk) -> Vec<&str>) -> String {
    hunks.iter().flat_map(side).collect::<Vec<_>>().join("\n")
}

fn update(from: &str, to: &str, hunks: Vec<Hunk>) -> Change {
    let is_move = from != to;
    let path = from.to_owned();
    let mut change = Change::new(to, move |text| {
        let text = text.ok_or_else(|| format!("There is no file {path}."))?;
        let patched = hunks::apply(text, &hunks).map_err(|why| format!("{path} {why}"))?;
        if patched == text && !is_move {
            return Err(format!("The patch would leave {path} as it is.").into());
        }
        Ok(Some(patched))
    });
    if is_move {
        change.moved_from = Some(from.to_owned());
    }
    change
}

fn deletion(path: String) -> Part {
    let input = json!({"file_path": path, "content": ""});
    let change = Change::new(&path.clone(), move |text| match text {
        Some(_) => Ok(None),
        None => Err(format!("There is no file {path}.").into()),
    });
    Part::new("Write", input, change, false)
}

impl Part {
    fn new(tool: &str, input: Value, change: Change, is_whole: bool) -> Self {
        Self { call: ToolCall::new(tool, input.clone()), as_sent: input, change, is_whole }
    }

    /// The diff for the user to approve, if its call has become `call`.
    pub fn preview(&self, call: &ToolCall, cx: &Context) -> Option<String> {
        self.change_for(call, cx).ok()?.preview(cx)
    }

    fn change(&self, cx: &Context) -> Result<Change, Fault> {
        self.change_for(&self.call, cx)
    }

    fn change_for(&self, call: &ToolCall, cx: &Context) -> Result<Change, Fault> {
        // Hooks are given an absolute path, and may hand it back.
        let mut input = call.input.clone();
        let path = input["file_path"].as_str().map(|path| cx.absolute(path));
        if path == Some(cx.absolute(&self.change.path)) {
            input["file_path"] = self.as_sent["file_path"].clone();
        }
        if input == self.as_sent {
            Ok(self.change.clone())
        } else if !self.is_whole {
            let path = &self.change.path;
            Err(format!("A hook rewrote the change to {path}. Make it with Edit or Write.").into())
        } else if call.name == edit::Edit::NAME {
            Ok(schema::parse::<edit::Input>(&input)?.change())
        } else {
            Ok(schema::parse::<write::Input>(&input)?.change())
        }
    }
}
