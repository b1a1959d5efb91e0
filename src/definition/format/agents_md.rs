//! The sections of an `AGENTS.md`, and which of them define agents.

use std::ops::Range;

use super::markdown::{self, Part};
use super::text;

pub const FILE_NAME: &str = "AGENTS.md";

#[derive(PartialEq)]
pub enum Kind {
    Agent,
    /// It would be an agent under a title that says so.
    OneWord,
    Other,
}

/// A `##` heading and the lines up to the next `##` or `#`.
pub struct Section<'a> {
    pub heading: &'a str,
    pub kind: Kind,
    /// Counted from 0, the heading first.
    pub lines: Range<usize>,
}

/// The file as instructions: whole, unless every `##` section in it is an agent.
pub fn instructions(text: &str) -> String {
    let sections = sections(text);
    if sections.iter().any(|section| section.kind != Kind::Agent) {
        return text.to_owned();
    }
    let mut kept: Vec<_> = text.lines().map(Some).collect();
    sections.into_iter().for_each(|section| kept[section.lines].fill(None));
    kept.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut open: Option<Section> = None;
    let mut titled = false;
    for (index, (part, line)) in markdown::lines(text).enumerate() {
        let heading = if part == Part::Prose { heading(line) } else { None };
        match heading {
            Some(("#", title)) => {
                sections.extend(open.take());
                let title = text::slug(title);
                titled =
                    ["subagent", "sub-agent", "sous-agent"].iter().any(|word| title.contains(word));
            }
            Some(("##", heading)) => {
                let section =
                    Section { heading, kind: kind(heading, titled), lines: index..index + 1 };
                sections.extend(open.replace(section));
            }
            _ => {
                if let Some(section) = &mut open {
                    section.lines.end = index + 1;
                }
            }
        }
    }
    sections.extend(open);
    sections
}

fn heading(line: &str) -> Option<(&str, &str)> {
    let is_indented_code = line.starts_with("    ") || line.starts_with('\t');
    if is_indented_code {
        return None;
    }
    let (marks, title) = line.trim().split_once(char::is_whitespace)?;
    Some((marks, title.trim_end_matches('#').trim()))
}

fn kind(heading: &str, titled: bool) -> Kind {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_lowercase() || c.is_ascii_digit())
    };
    let is_name = heading.len() <= 256
        && heading.contains(char::is_lowercase)
        && heading.split('-').all(is_word);
    match (is_name, titled || heading.contains('-')) {
        (true, true) => Kind::Agent,
        (true, false) => Kind::OneWord,
        (false, _) => Kind::Other,
    }
}
