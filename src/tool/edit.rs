//! The Edit tool.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, Change};
use super::near::{self, Ends};
use super::plain::{Plain, plain};
use super::{Builtin, Fault, Job, Order, Output};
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
        input.change().preview(cx)
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        change::apply(job, vec![input.change()]).await
    }
}

impl Input {
    pub fn change(self) -> Change {
        Change::new(&self.file_path.clone(), move |text| self.apply(text).map(Some))
    }

    fn apply(&self, text: Option<&str>) -> Result<String, Fault> {
        let old = plain(&self.old_string);
        let new = plain(&self.new_string);
        let file = match text {
            None | Some("") if old.is_empty() => return Ok(self.new_string.clone()),
            None => {
                return Err(
                    format!("There is no file {}. Write creates one.", self.file_path).into()
                );
            }
            Some(_) if old.is_empty() => {
                return Err("`old_string` is empty. Give the text to replace.".into());
            }
            Some(_) if old == new => {
                return Err("`old_string` and `new_string` are the same.".into());
            }
            Some(text) => Plain::of(text),
        };
        let starts: Vec<usize> = file.text.match_indices(&old).map(|(at, _)| at).collect();
        match starts.len() {
            0 => Ok(file.splice([near_edit(&file.text, old, new)?])),
            count @ 2.. if self.replace_all != Some(true) => Err(format!(
                "`old_string` occurs {count} times. Add lines around it, or set `replace_all`."
            )
            .into()),
            _ => Ok(file.splice(starts.into_iter().map(|at| (at..at + old.len(), new.clone())))),
        }
    }
}

/// The one place that is almost `old`, and what it is to become.
fn near_edit(
    text: &str,
    mut old: String,
    mut new: String,
) -> Result<(Range<usize>, String), Fault> {
    let mut places = near::find(text, 0, &old, Ends::Neither);
    if places.is_empty() && near::has_line_numbers(&old) {
        old = near::without_line_numbers(&old);
        new = near::without_line_numbers(&new);
        places = near::find(text, 0, &old, Ends::Start);
    }
    let why = match &places[..] {
        [place] => {
            let found = &text[place.clone()];
            let new = near::restyle(&old, found, &new);
            if new != found {
                return Ok((place.clone(), new));
            }
            "The file already reads as `new_string`, but for spaces or quotes. To change those, \
             copy `old_string` exactly."
        }
        [] if old.contains('\n') && text.contains('\r') && !text.contains('\n') => {
            "The file's lines end in a bare CR. Edit one line at a time, or use Write."
        }
        [] => "`old_string` is not in the file. Copy it exactly, white space included.",
        _ => {
            "`old_string` is not in the file, and more than one place is almost the same. Copy \
             it exactly, with lines around it."
        }
    };
    Err(format!("{why}{}", near::nearest(text, &old)).into())
}
