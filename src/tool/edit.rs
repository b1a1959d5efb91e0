//! The Edit tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Fault, Job, Order, Output, files};
use crate::permission::Action;
use crate::session::Context;

pub struct Edit;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Builtin for Edit {
    type Input = Input;
    const NAME: &str = "Edit";
    const DESCRIPTION: &str = "Replace exact text in a file that you have read. `old_string` must occur once, \
        unless `replace_all`. Leave out Read's line numbers.";
    const ORDER: Order = Order::Writes;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Edit(cx.absolute(&input.file_path)))
    }

    async fn diff(&self, input: Input, cx: &Context) -> Option<String> {
        files::preview(cx, &input.file_path, |text| input.apply(text))
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        files::change(job, input.file_path.clone(), move |text| input.apply(text)).await
    }
}

impl Input {
    /// Matches whatever the line ends are, and leaves those of untouched lines as they were.
    fn apply(&self, text: Option<&str>) -> Result<String, String> {
        let (old, new) =
            (self.old_string.replace("\r\n", "\n"), self.new_string.replace("\r\n", "\n"));
        let text = match text {
            None | Some("") if old.is_empty() => return Ok(self.new_string.clone()),
            None => return Err(format!("There is no file {}. Write creates one.", self.file_path)),
            Some(_) if old.is_empty() => {
                return Err("`old_string` is empty. Give the text to replace.".into());
            }
            Some(_) if old == new => {
                return Err("`old_string` and `new_string` are the same.".into());
            }
            Some(text) => text,
        };
        let plain = text.replace("\r\n", "\n");
        let found: Vec<usize> = plain.match_indices(&old).map(|(at, _)| at).collect();
        match found.len() {
            0 => {
                return Err(
                    "`old_string` is not in the file. Copy it exactly, white space included."
                        .into(),
                );
            }
            count @ 2.. if self.replace_all != Some(true) => {
                return Err(format!(
                    "`old_string` occurs {count} times. Add lines around it, or set `replace_all`."
                ));
            }
            _ => {}
        }

        // Where, in `plain`, a carriage return was taken out.
        let returns: Vec<usize> =
            text.match_indices("\r\n").enumerate().map(|(count, (at, _))| at - count).collect();
        let in_text = |at: usize| at + returns.partition_point(|&taken| taken < at);
        let line_ends: Vec<usize> = plain.match_indices('\n').map(|(at, _)| at).collect();
        let (mut edited, mut copied) = (String::new(), 0);
        for at in found {
            let nearest =
                line_ends.get(line_ends.partition_point(|&end| end < at)).or(line_ends.last());
            let is_crlf = nearest.is_some_and(|end| returns.binary_search(end).is_ok());
            edited.push_str(&text[copied..in_text(at)]);
            edited.push_str(&if is_crlf { new.replace('\n', "\r\n") } else { new.clone() });
            copied = in_text(at + old.len());
        }
        Ok(edited + &text[copied..])
    }
}
