//! Whether a report opens a gate.

use std::sync::LazyLock;

use regex::Regex;

use super::Terms;
use crate::text::{one_line, words};

/// The `t` is what is left of `don't` and its like.
const NEGATIONS: [&str; 5] = ["no", "not", "never", "cannot", "t"];

impl Terms {
    /// Why the report does not pass the gate, if it does not.
    pub fn verdict(&self, report: &str) -> Option<String> {
        let says = |text: &&String| {
            let bare = plain(text);
            report.contains(*text) || (!bare.is_empty() && plain(report).contains(&bare))
        };
        if let Some(text) = self.fail_if.as_ref().filter(says) {
            return Some(format!("the gate is closed: the report says `{text}`"));
        }
        let wanted = self.pass_if.as_ref()?;
        let last = report.lines().rev().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let (line, verdict) = (plain(last), plain(wanted));
        let labelled = line.split_once(':').filter(|(label, _)| is_label(label));
        let passes = line == verdict || labelled.is_some_and(|(_, rest)| rest.trim() == verdict);
        (!passes).then(|| {
            format!(
                "the gate is closed: the report ends on `{}`, not `{wanted}`",
                one_line(last, 80)
            )
        })
    }
}

/// `text` without Markdown's emphasis. An underscore inside a word is no emphasis.
fn plain(text: &str) -> String {
    static EMPHASIS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[*`]|\b_+|_+\b").expect("the pattern is valid"));
    EMPHASIS.replace_all(text, "").trim().to_owned()
}

/// Whether this is like `Final verdict`, and unlike `Do not` or a sentence.
fn is_label(text: &str) -> bool {
    text.split_whitespace().count() <= 3 && !words(text).any(|word| NEGATIONS.contains(&&*word))
}
