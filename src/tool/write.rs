//! The Write tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Fault, Job, Order, Output, files};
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
        files::preview(cx, &input.file_path, |old| Ok(in_style_of(old, &input.content)))
    }

    async fn run(
        &self,
        Input { file_path, content }: Input,
        job: Job<'_>,
    ) -> Result<Output, Fault> {
        files::change(job, file_path, move |old| Ok(in_style_of(old, &content))).await
    }
}

/// Read shows neither carriage returns nor a byte-order mark, so the model cannot keep them itself.
fn in_style_of(old: Option<&str>, new: &str) -> String {
    let old = old.unwrap_or_default();
    let is_crlf = old.contains("\r\n") && old.matches('\n').count() == old.matches("\r\n").count();
    let mark =
        if old.starts_with('\u{feff}') && !new.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    if is_crlf && !new.contains('\r') {
        format!("{mark}{}", new.replace('\n', "\r\n"))
    } else {
        format!("{mark}{new}")
    }
}
