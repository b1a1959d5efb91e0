//! The Write tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, Change};
use super::plain::in_style_of;
use super::{Builtin, Fault, Job, Order, Output};
use crate::permission::Action;
use crate::session::Context;

pub struct Write;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    file_path: String,
    content: String,
}

impl Builtin for Write {
    type Input = Input;
    const NAME: &str = "Write";
    const DESCRIPTION: &str =
        "Create a file, or replace one that you have read. Makes missing folders.";
    const ORDER: Order = Order::Writes;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Edit(cx.absolute(&input.file_path)))
    }

    async fn diff(&self, input: Input, cx: &Context) -> Option<String> {
        input.change().preview(cx)
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        change::apply(job, vec![input.change()]).await
    }
}

impl Input {
    pub fn change(self) -> Change {
        change(&self.file_path, self.content)
    }
}

pub fn change(path: &str, content: String) -> Change {
    Change::new(path, move |old| Ok(Some(in_style_of(old, &content))))
}
