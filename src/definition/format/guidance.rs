//! The lines of a prompt that speak to the parent: the invocation policy and "When to use".

use super::markdown::{self, Part};
use super::text;

const POLICY: &str = "invocation policy";
const WHEN: &str = "when to use";
const WHEN_NOT: &str = "when not to use";

/// What a prompt tells the parent.
#[derive(Default)]
pub struct Guidance {
    /// Each policy that it states, with its line, counted from 0.
    pub policies: Vec<(Policy, usize)>,
    pub when_to_use: Vec<String>,
    pub when_not_to_use: Vec<String>,
}

/// An invocation policy as written.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Flexible,
    Strict,
    Unreadable,
}

impl Guidance {
    /// Reads the prompt of the agent called `name`.
    pub fn read(name: &str, prompt: &str) -> Self {
        let prose = |(part, line)| if part == Part::Prose { line } else { "" };
        let lines: Vec<_> = markdown::lines(prompt).map(prose).collect();
        let mut guidance = Self::default();
        for (index, line) in lines.iter().enumerate() {
            let line = line.trim_start_matches(|c: char| !c.is_alphabetic());
            // Every line of every agent passes here at each start, and few can begin a label.
            if !line.starts_with(['I', 'i', 'W', 'w']) {
                continue;
            }
            let below = &lines[index + 1..];
            if let Some(rest) = after_label(line, POLICY) {
                let value = if rest.contains(char::is_alphanumeric) {
                    rest
                } else {
                    below.iter().find(|line| !line.trim().is_empty()).unwrap_or(&"")
                };
                guidance.policies.push((Policy::read(value), index));
            } else if let Some(rest) = after_label(line, WHEN) {
                guidance.when_to_use.extend(cases(name, rest, below));
            } else if let Some(rest) = after_label(line, WHEN_NOT) {
                guidance.when_not_to_use.extend(cases(name, rest, below));
            }
        }
        guidance
    }
}

impl Policy {
    /// Takes a policy from its first word. A template's `(flexible or strict)` is neither.
    pub fn read(written: &str) -> Self {
        let first_part = written.split(')').next().unwrap_or_default();
        let names_both =
            written.trim_start().starts_with('(') && first_part.to_lowercase().contains("strict");
        match text::words(written).next().as_deref() {
            Some("flexible") if !names_both => Self::Flexible,
            Some("strict") => Self::Strict,
            _ => Self::Unreadable,
        }
    }
}

/// The first paragraph of prose, headings and the invocation policy aside.
pub fn first_paragraph(text: &str) -> String {
    let is_text = |&(part, line): &(Part, &str)| {
        let is_heading = line.trim_start().starts_with('#');
        part == Part::Prose && !line.trim().is_empty() && !is_heading && !is_label(line)
    };
    let prose = markdown::lines(text).skip_while(|line| !is_text(line)).take_while(is_text);
    text::one_line(&prose.map(|(_, line)| line).collect::<Vec<_>>().join(" "))
}

/// Whether the line starts one of the parts that this module reads.
fn is_label(line: &str) -> bool {
    [POLICY, WHEN, WHEN_NOT].iter().any(|label| after_label(line, label).is_some())
}

/// What follows `label`, if the line starts with it once headings, bullets and emphasis are off.
fn after_label<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let mut rest = line.trim_start_matches(|c: char| !c.is_alphabetic());
    for word in label.split(' ') {
        let (head, tail) = rest.split_at_checked(word.len())?;
        if !head.eq_ignore_ascii_case(word) || tail.starts_with(char::is_alphabetic) {
            return None;
        }
        rest = tail.trim_start_matches(|c: char| c.is_whitespace() || "*_-".contains(c));
    }
    Some(rest)
}

/// The cases after a "When to use" label: the rest of its line, and the list below it.
fn cases(name: &str, rest: &str, below: &[&str]) -> Vec<String> {
    let (subject, inline) = rest.split_once(':').unwrap_or((rest, ""));
    // "When to use mocks" is advice for the agent, not about it.
    let subject = text::slug(subject);
    let is_about_agent = matches!(subject.as_str(), "" | "me" | "it" | "this")
        || subject.starts_with("the-")
        || subject.contains("agent")
        || subject.contains(&text::slug(name));
    if !is_about_agent {
        return Vec::new();
    }
    let inline = inline.trim_matches([' ', '*', '_']);
    let mut cases = Vec::new();
    if !inline.is_empty() {
        cases.push(inline.to_owned());
    }
    for line in below.iter().take(60).filter(|line| !line.trim().is_empty()) {
        if is_label(line) || line.starts_with('#') {
            break;
        }
        match (list_item(line), cases.last_mut()) {
            (Some(item), _) => cases.push(item.to_owned()),
            (None, Some(last)) if line.starts_with([' ', '\t']) => {
                *last = format!("{last} {}", line.trim())
            }
            (None, None) if line.trim_end_matches([' ', '*']).ends_with(':') => {}
            (None, None) => cases.push(line.trim().to_owned()),
            (None, Some(_)) => break,
        }
    }
    cases
}

fn list_item(line: &str) -> Option<&str> {
    let (marker, item) = line.trim().split_once(char::is_whitespace)?;
    let is_number = marker.strip_suffix(['.', ')']).is_some_and(|n| n.parse::<u32>().is_ok());
    (is_number || matches!(marker, "-" | "*" | "+" | "•" | "–")).then(|| item.trim())
}
