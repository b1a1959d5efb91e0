//! The list under the input that completes `@agent`, `@file` and `/command`.

use std::path::Path;

use deputize::{Definition, Invocation, Source};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};
use ratatui::style::Stylize;

use super::draw::{Row, YELLOW, color_of, fit, pad, row, window};

const MOST_FILES: usize = 50_000;
const MOST_MATCHES: usize = 200;

#[derive(Clone)]
pub struct Candidate {
    /// What follows the `@` or `/`.
    pub word: String,
    pub label: Row,
    pub detail: Row,
}

impl AsRef<str> for Candidate {
    fn as_ref(&self) -> &str {
        &self.word
    }
}

impl Candidate {
    pub fn agent(agent: &Definition) -> Self {
        let source = match agent.source {
            Source::Builtin => "built-in",
            Source::Project => "project",
            Source::User => "user",
            Source::Plugin => "plugin",
            _ => "flag",
        };
        let mut detail = row![format!("{source:<10}").dim()];
        detail.extend((agent.invocation == Invocation::Strict).then(|| "strict ".fg(YELLOW)));
        detail.push_span(agent.description.chars().take(300).collect::<String>());
        let name = agent.handle().fg(color_of(&agent.name, agent.color.as_deref())).bold();
        Self { word: agent.handle(), label: row![name], detail }
    }

    pub fn command(name: &str, about: &str) -> Self {
        let label = row![format!("/{name}")];
        let detail = row![about.to_owned().dim()];
        Self { word: name.to_owned(), label, detail }
    }

    fn file(path: &str) -> Self {
        let is_plain = !path.contains(|c: char| c.is_whitespace() || c == ',');
        let word = if is_plain { path.to_owned() } else { format!("\"{path}\"") };
        Self { word, label: row![path.to_owned()], detail: Row::default() }
    }
}

/// The files under `folder` that git would not ignore, those nearest to it first.
pub fn files(folder: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git");
    let entries = walk.build().flatten().take(MOST_FILES);
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    let mut files: Vec<String> = files
        .filter_map(|it| Some(it.path().strip_prefix(folder).ok()?.to_str()?.into()))
        .collect();
    files.sort_by_cached_key(|path| (path.matches('/').count(), path.clone()));
    files
}

pub struct Picker {
    /// `@` or `/`.
    pub sign: char,
    /// Agents or commands, which come before any file.
    pub named: Vec<Candidate>,
    pub files: Vec<String>,
    query: String,
    matches: Vec<Candidate>,
    selected: usize,
}

impl Picker {
    pub fn new(sign: char, named: Vec<Candidate>) -> Self {
        Self { sign, named, files: vec![], query: String::new(), matches: vec![], selected: 0 }
    }

    pub fn search(&mut self, query: &str) {
        if self.query != query {
            self.query = query.to_owned();
            self.selected = 0;
        }
        let pattern =
            Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
        let mut named = pattern.match_list(&self.named, &mut matcher);
        named.sort_by_key(|(candidate, _)| !candidate.word.eq_ignore_ascii_case(query));
        let files = pattern.match_list(&self.files, &mut matcher);
        let files = files.into_iter().map(|(path, _)| Candidate::file(path));
        let named = named.into_iter().map(|(candidate, _)| candidate.clone());
        self.matches = named.chain(files).take(MOST_MATCHES).collect();
    }

    pub fn step(&mut self, by: isize) {
        let length = self.matches.len().max(1) as isize;
        self.selected = (self.selected as isize + by).rem_euclid(length) as usize;
    }

    pub fn chosen(&self) -> Option<&Candidate> {
        self.matches.get(self.selected)
    }

    pub fn rows(&self, (width, height): (usize, usize)) -> Vec<Row> {
        let described = self.matches.iter().filter(|it| !it.detail.spans.is_empty());
        let column = described.map(|it| it.label.width()).max().unwrap_or(0).min(width / 3);
        let entry = |at: usize| {
            let Candidate { label, detail, .. } = &self.matches[at];
            let mut row = row![if at == self.selected { "❯ " } else { "  " }.bold()];
            row.extend(if detail.spans.is_empty() { label.clone() } else { pad(label, column) });
            row.push_span("  ");
            row.extend(detail.clone());
            fit(&row, width)
        };
        window(self.selected, self.matches.len(), height).map(entry).collect()
    }
}
