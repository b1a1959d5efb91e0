//! The lines of a prompt that speak to the parent: the invocation policy and "When to use".

use super::agent::{Definition, Invocation};
use super::markdown::{self, Part};
use super::text;

const POLICY: &str = "invocation policy";
const WHEN: &str = "when to use";
const WHEN_NOT: &str = "when not to use";

/// Reads those lines from the agent's prompt, which starts at `first_line` of its file.
pub fn read(agent: &mut Definition, first_line: usize) {
    let prompt = std::mem::take(&mut agent.prompt);
    let lines =
        markdown::lines(&prompt).map(|(part, line)| if part == Part::Prose { line } else { "" });
    let lines: Vec<_> = lines.collect();
    for (index, line) in lines.iter().enumerate() {
        let below = &lines[index + 1..];
        if let Some(rest) = after_label(line, POLICY) {
            let next = below.iter().find(|line| !line.trim().is_empty());
            let has_value = rest.contains(char::is_alphanumeric);
            set(agent, if has_value { rest } else { next.unwrap_or(&"") }, first_line + index);
        } else if let Some(rest) = after_label(line, WHEN) {
            let cases = cases(&agent.name, rest, below);
            agent.when_to_use.extend(cases);
        } else if let Some(rest) = after_label(line, WHEN_NOT) {
            let cases = cases(&agent.name, rest, below);
            agent.when_not_to_use.extend(cases);
        }
    }
    agent.prompt = prompt;
}

/// Takes a policy from its first word. Once strict, an agent stays so.
pub fn set(agent: &mut Definition, written: &str, line: usize) {
    agent.written.has_policy = true;
    let value = written.split(')').next().filter(|_| written.trim_start().starts_with('('));
    let is_both = value.is_some_and(|value| value.to_lowercase().contains("strict"));
    match text::words(written).next().as_deref() {
        Some("flexible") if !is_both => return,
        Some("strict") => {}
        _ => agent.warn_at(
            line,
            "the invocation policy cannot be read, so it is strict; write `strict` or `flexible`, \
             as in `Invocation policy (flexible):`",
        ),
    }
    agent.invocation = Invocation::Strict;
}

/// Whether the line starts one of the parts that this module reads.
pub fn is_label(line: &str) -> bool {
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
    let mut cases: Vec<String> =
        (!inline.is_empty()).then(|| inline.to_owned()).into_iter().collect();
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
