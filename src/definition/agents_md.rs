//! Agents written as sections of an `AGENTS.md`.

use std::ops::Range;
use std::path::Path;

use super::agent::{Definition, Format, Source};
use super::keys::Key;
use super::markdown::{self, Part};
use super::policy;
use super::problem::Problem;
use super::text;

pub const FILE_NAME: &str = "AGENTS.md";

#[derive(PartialEq)]
enum Kind {
    Agent,
    /// It would be an agent under a title that says so.
    OneWord,
    Other,
}

/// A `##` heading and the lines up to the next `##` or `#`.
struct Section<'a> {
    heading: &'a str,
    kind: Kind,
    /// Counted from 0, the heading first.
    lines: Range<usize>,
}

/// The agents that the file defines, and remarks on headings that nearly do.
pub fn read(text: &str, path: &Path) -> (Vec<Definition>, Vec<Problem>) {
    let lines: Vec<_> = text.lines().collect();
    let (mut agents, mut problems) = (Vec::new(), Vec::new());
    for Section { heading, kind, lines: range } in sections(text) {
        let line = range.start + 1;
        let body = &lines[line..range.end];
        let mut remark = |why: &str| {
            problems.push(
                Problem::warning(path, format!("`## {heading}` is not an agent: {why}")).at(line),
            );
        };
        match kind {
            Kind::Other => {}
            Kind::OneWord => remark(
                "to make it one, put a hyphen in its name, or put it under a `# Subagents` title",
            ),
            Kind::Agent if body.iter().all(|line| line.trim().is_empty()) => {
                remark("write its prompt below the heading")
            }
            Kind::Agent => agents.push(agent(heading, body, path, line)),
        }
    }
    (agents, problems)
}

fn agent(name: &str, body: &[&str], path: &Path, line: usize) -> Definition {
    let prompt = body.join("\n");
    let mut agent = Definition {
        name: name.to_owned(),
        description: markdown::first_paragraph(&prompt),
        prompt,
        path: Some(path.to_owned()),
        format: Format::AgentsMd,
        source: Source::Project,
        ..Definition::default()
    };
    agent.written.lines.push((Key::Name, line));
    policy::read(&mut agent, line + 1);
    for (text, line) in body.iter().zip(line + 1..) {
        let key = text.split_once(':').map_or("", |(key, _)| key.trim_matches([' ', '-', '*']));
        if Key::find(key, Format::AgentsMd).is_some_and(|key| key.restricts() || key == Key::Model)
        {
            let cure = "move the agent to a file in .deputize/agents/";
            agent.warn_at(line, format!("`{key}` here is only prompt text; to enforce it, {cure}"));
        }
    }
    agent.prompt = agent.prompt.trim().to_owned();
    agent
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

fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut open: Option<Section> = None;
    let mut titled = false;
    for (index, (part, line)) in markdown::lines(text).enumerate() {
        match heading(line).filter(|_| part == Part::Prose) {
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
            _ => open.iter_mut().for_each(|section| section.lines.end = index + 1),
        }
    }
    sections.extend(open);
    sections
}

fn heading(line: &str) -> Option<(&str, &str)> {
    let is_indented_code = line.starts_with("    ") || line.starts_with('\t');
    let (marks, title) =
        line.trim().split_once(char::is_whitespace).filter(|_| !is_indented_code)?;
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
