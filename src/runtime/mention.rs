//! `@name` and `@path` in what the user typed.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::Places;
use crate::definition::{Catalog, Definition};
use crate::types::error::Error;

/// What a prompt requests and attaches.
#[derive(Default)]
pub struct Mentions {
    /// Each agent once, in order.
    pub agents: Vec<Arc<Definition>>,
    /// The files, as typed and as found.
    pub files: Vec<(String, PathBuf)>,
    /// If every line starts with a mention and has no other: each line's agent, and the rest of it.
    pub lines: Option<Vec<(Arc<Definition>, String)>>,
}

impl Mentions {
    /// May wait for the search of subfolders, if a word is neither a known agent nor a file.
    pub fn find(typed: &str, catalog: &Catalog, places: &Places) -> Result<Self, Error> {
        let path = |word: &str| match word.strip_prefix("~/") {
            Some(rest) => places.home.join(rest),
            None => places.cwd.join(word),
        };
        let mut mentions = Self::default();
        let mut lines = Vec::new();
        let mut count = 0;
        for (at, word) in words(typed) {
            let line_start = typed[..at].rfind('\n').map_or(0, |end| end + 1);
            let leads = typed[line_start..at].trim().is_empty();
            let name = without_ending(word);
            let names = agent_names(name);
            let file = [word, name, without_line(name)]
                .into_iter()
                .find(|word| word.contains(char::is_alphanumeric) && path(word).exists());

            let agent = match (names.iter().find_map(|name| catalog.get(name)), file) {
                (None, Some(file)) => {
                    let is_new = mentions.files.iter().all(|(typed, _)| typed != file);
                    mentions.files.extend(is_new.then(|| (file.to_owned(), path(file))));
                    continue;
                }
                (known, _) => {
                    known.or_else(|| names.iter().find_map(|name| catalog.find(name).ok()))
                }
            };
            let Some(agent) = agent else {
                if let Some(why) = names.iter().find_map(|name| catalog.fault(name)) {
                    return Err(Error::usage(why));
                }
                if leads {
                    check_spelling(name, catalog)?;
                }
                // A mention of no file is plain text, as `@types/node` must be. This one is a typo.
                if is_picture(name) {
                    mentions.files.push((name.to_owned(), path(name)));
                }
                continue;
            };
            count += 1;
            if leads {
                let line = typed[at..].lines().next().unwrap_or_default();
                lines.push((agent.clone(), task_in(line, name).to_owned()));
            }
            if !mentions.agents.iter().any(|known| known.name == agent.name) {
                mentions.agents.push(agent);
            }
        }
        let all_lines = typed.lines().filter(|line| !line.trim().is_empty()).count();
        mentions.lines = (count > 0 && count == lines.len() && count == all_lines).then_some(lines);
        Ok(mentions)
    }
}

/// Each `@word` outside code, with where its `@` is. One inside a word is an e-mail address.
fn words(typed: &str) -> impl Iterator<Item = (usize, &str)> {
    use pulldown_cmark::{CodeBlockKind, Event, Tag};
    let is_code = |event: &Event| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
    };
    let parser = pulldown_cmark::Parser::new(if typed.contains('@') { typed } else { "" });
    let code: Vec<_> = parser
        .into_offset_iter()
        .filter(|(event, _)| is_code(event))
        .map(|(_, range)| range)
        .collect();
    let starts_word = |at: usize| {
        typed[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || "([{\"'*,".contains(c))
    };
    let marks = typed.match_indices('@').map(|(at, _)| at);
    marks
        .filter(move |at| starts_word(*at) && !code.iter().any(|range| range.contains(at)))
        .map(|at| (at, first_word(&typed[at + 1..])))
}

/// What is in quotes, or else all up to a space or a comma.
fn first_word(text: &str) -> &str {
    match text.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        Some((quoted, _)) => quoted,
        None => text.split(|c: char| c.is_whitespace() || c == ',').next().unwrap_or_default(),
    }
}

/// `word` without the punctuation or the `'s` that its sentence adds.
fn without_ending(word: &str) -> &str {
    let word = word.trim_end_matches(|c: char| !c.is_alphanumeric());
    ["'s", "’s"].iter().find_map(|suffix| word.strip_suffix(suffix)).unwrap_or(word)
}

/// The agents that `name` may stand for: `agent-x` also means `x`.
fn agent_names(name: &str) -> Vec<&str> {
    let mut names = vec![name];
    if let Some((start, rest)) = name.split_at_checked("agent-".len())
        && start.eq_ignore_ascii_case("agent-")
    {
        names.push(rest);
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The file in `src/main.rs:12` or `src/main.rs#L12`.
fn without_line(name: &str) -> &str {
    let is_line =
        |text: &str| text.trim_start_matches('L').starts_with(|c: char| c.is_ascii_digit());
    let mut marks = name.match_indices([':', '#']).map(|(at, _)| at);
    marks.find(|at| is_line(&name[at + 1..])).map_or(name, |at| &name[..at])
}

/// What follows the mention of `name` in `line`, or the whole line if nothing does.
fn task_in<'a>(line: &'a str, name: &str) -> &'a str {
    let rest = line.split_once(name).map_or("", |(_, rest)| rest);
    let task = rest.strip_prefix('"').unwrap_or(rest).trim_start_matches([',', ':']).trim();
    if task.is_empty() { line } else { task }
}

/// With a colon, it may be a resource of an MCP server.
fn is_picture(name: &str) -> bool {
    let ending = name.rsplit_once('.').map(|(_, ending)| ending.to_lowercase());
    !name.contains(':')
        && matches!(ending.as_deref(), Some("png" | "jpg" | "jpeg" | "gif" | "webp"))
}

fn check_spelling(word: &str, catalog: &Catalog) -> Result<(), Error> {
    let typed = word.to_lowercase();
    let bare = typed.strip_prefix("agent-").unwrap_or(&typed);
    let handles = catalog.all().into_iter().map(|agent| agent.handle());
    let distances =
        handles.map(|handle| (strsim::damerau_levenshtein(bare, &handle.to_lowercase()), handle));
    match distances.filter(|(distance, _)| *distance <= 2 && bare.chars().count() >= 6).min() {
        Some((_, handle)) => Err(Error::usage(format!(
            "there is no agent or file `@{word}`; did you mean @{handle}?"
        ))),
        None => Ok(()),
    }
}
