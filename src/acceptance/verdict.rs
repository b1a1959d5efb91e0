//! Whether a report opens a gate.

use std::sync::LazyLock;

use regex::Regex;

use super::Acceptance;
use crate::util::text::{one_line, words};

/// A plain label is one of these, perhaps after some of the next.
const LABELS: &str = "verdict result decision conclusion outcome status recommendation answer \
    assessment judgement judgment gate";
/// The `s` is what is left of `judge's`.
const QUALIFIERS: &str = "final overall my our the judge reviewer review audit gate release s";
/// The `t` is what is left of `don't` and its like.
const NEGATIONS: &str = "no not never cannot t";

/// How a report ends.
#[derive(PartialEq)]
enum Ending {
    Verdict,
    /// On the verdict, after words that may turn its meaning.
    Qualified,
    Other,
}

impl Acceptance {
    /// Why the report does not pass the gate, if it does not.
    pub fn verdict(&self, report: &str) -> Option<String> {
        if let Some(text) = self.objection_in(report) {
            return Some(format!("the gate is closed: the report says `{text}`"));
        }
        let wanted = self.pass_if.as_ref()?;
        if self.ending(report, wanted) == Ending::Verdict {
            return None;
        }
        let last = one_line(lines_from_last(report).next().unwrap_or_default(), 80);
        Some(format!("the gate is closed: the report ends on `{last}`, not a bare `{wanted}`"))
    }

    /// Whether only the label before its verdict keeps the report from passing.
    pub fn is_unclear(&self, report: &str) -> bool {
        let is_qualified = |wanted: &String| self.ending(report, wanted) == Ending::Qualified;
        self.objection_in(report).is_none() && self.pass_if.as_ref().is_some_and(is_qualified)
    }

    fn objection_in(&self, report: &str) -> Option<&str> {
        let text = self.fail_if.as_ref()?.trim();
        (has_whole(report, text) || has_whole(&plain(report), &plain(text))).then_some(text)
    }

    fn ending(&self, report: &str, wanted: &str) -> Ending {
        let (mut lines, verdict) = (lines_from_last(report).map(plain), plain(wanted));
        let last = lines.next().unwrap_or_default();
        let label = match last.strip_suffix(&verdict).map(str::trim_end) {
            // A label may stand on the line before.
            Some("") => lines.next().filter(|line| line.ends_with(':')),
            Some(label) if label.ends_with(':') => Some(label.to_owned()),
            _ => return Ending::Other,
        };
        match label {
            Some(label) if !is_plain(&label) && !self.shows(&label, &verdict) => Ending::Qualified,
            _ => Ending::Verdict,
        }
    }

    /// Whether the agent's own instructions show its verdict after this label.
    fn shows(&self, label: &str, verdict: &str) -> bool {
        !words(label).any(|word| is_in(NEGATIONS, &word))
            && has_whole(&plain(&self.instructions), &format!("{label} {verdict}"))
    }
}

fn lines_from_last(report: &str) -> impl Iterator<Item = &str> {
    report.lines().rev().filter(|line| !line.trim().is_empty())
}

/// `text` without Markdown's emphasis. An underscore inside a word is no emphasis.
fn plain(text: &str) -> String {
    static EMPHASIS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[*`]|\b_+|_+\b").expect("the pattern is valid"));
    EMPHASIS.replace_all(text, "").trim().to_owned()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether this is like `Final verdict:`, and unlike `After fixes:`.
fn is_plain(label: &str) -> bool {
    let mut words: Vec<String> = words(label).collect();
    words.pop().is_some_and(|last| is_in(LABELS, &last))
        && words.iter().all(|word| is_in(QUALIFIERS, word))
}

/// Whether `part` stands in `text`, and not just inside a longer word.
fn has_whole(text: &str, part: &str) -> bool {
    // Scripts with no letter case may have no spaces between words either.
    let joins = |c: char| c.is_lowercase() || c.is_uppercase() || c.is_numeric() || c == '_';
    let is_whole_at = |at: usize| {
        let goes_on_before = part.starts_with(joins) && text[..at].ends_with(joins);
        let goes_on_after = part.ends_with(joins) && text[at + part.len()..].starts_with(joins);
        !goes_on_before && !goes_on_after
    };
    !part.is_empty() && text.match_indices(part).any(|(at, _)| is_whole_at(at))
}
