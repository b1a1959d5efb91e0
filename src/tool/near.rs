//! Finding text that a model copied almost exactly, and changing it in the file's own style.
//!
//! Every text here has `\n` for its line ends.

use std::collections::HashMap;
use std::ops::Range;

use regex::Regex;
use similar::{Algorithm, DiffTag};

const DOUBLE_QUOTES: [char; 3] = ['"', '“', '”'];
const SINGLE_QUOTES: [char; 3] = ['\'', '‘', '’'];
/// The numbers of spaces that a model writes for a tab, the likeliest first.
const TAB_WIDTHS: [usize; 3] = [4, 2, 8];
/// Text with more look-alikes than this is not found.
const MOST_CANDIDATES: usize = 1000;
const MOST_LINES_SHOWN: usize = 24;
const LONGEST_LINE_SHOWN: usize = 500;

/// Which ends of a match must be the ends of lines.
#[derive(Clone, Copy, PartialEq)]
pub enum Ends {
    Neither,
    Start,
    Both,
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\u{a0}')
}

fn straighten(c: char) -> char {
    match c {
        '“' | '”' => '"',
        '‘' | '’' => '\'',
        other => other,
    }
}

fn is_quote(c: char) -> bool {
    DOUBLE_QUOTES.contains(&c) || SINGLE_QUOTES.contains(&c)
}

/// A line's indentation, its text, and the spaces after that.
fn split(line: &str) -> (&str, &str, &str) {
    let rest = line.trim_start_matches(is_space);
    let body = rest.trim_end_matches(is_space);
    (&line[..line.len() - rest.len()], body, &rest[body.len()..])
}

fn width(indent: &str, tab: usize) -> usize {
    indent.chars().map(|c| if c == '\t' { tab } else { 1 }).sum()
}

/// The first two places, from the byte `from` on, where `text` differs from `old` only in tabs,
/// spaces and the shape of quotes. Each line must be indented as deep as in `old`.
pub fn find(text: &str, mut from: usize, old: &str, ends: Ends) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    let Some(pattern) = pattern(old, ends) else { return places };
    for _ in 0..MOST_CANDIDATES {
        let Some(found) = pattern.find_at(text, from) else { return places };
        if tab_width(old, found.as_str()).is_some() {
            places.push(found.range());
        }
        if places.len() == 2 {
            return places;
        }
        let (indent, ..) = split(found.as_str());
        from = text.ceil_char_boundary(found.start() + indent.len() + 1);
    }
    Vec::new()
}

fn pattern(old: &str, ends: Ends) -> Option<Regex> {
    const SPACE: &str = r"[ \t\xa0]";
    if old.trim().is_empty() {
        return None;
    }
    let word = |word: &str| {
        let quote = |c: char| match straighten(c) {
            '"' => format!("[{}]", String::from_iter(DOUBLE_QUOTES)),
            '\'' => format!("[{}]", String::from_iter(SINGLE_QUOTES)),
            other => other.to_string(),
        };
        regex::escape(word).chars().map(quote).collect::<String>()
    };
    let line = |line: &str| {
        let words = line.split(is_space).filter(|word| !word.is_empty());
        words.map(word).collect::<Vec<_>>().join(&format!("{SPACE}+"))
    };
    let lines: Vec<String> = old.split('\n').map(line).collect();
    let mut pattern = lines.join(&format!("{SPACE}*\n{SPACE}*"));
    if ends != Ends::Neither {
        pattern = format!("^{SPACE}*{pattern}");
    } else if old.starts_with(is_space) {
        pattern = format!("(?:^|{SPACE}+){pattern}");
    }
    if ends == Ends::Both {
        pattern = format!("{pattern}{SPACE}*$");
    } else if old.ends_with(is_space) {
        pattern = format!("{pattern}(?:{SPACE}+|$)");
    } else if old.ends_with('\n') {
        // The next line's indentation is no part of the match.
        pattern.truncate(pattern.len() - SPACE.len() - 1);
    }
    Regex::new(&format!("(?m){pattern}")).ok()
}

/// Each indentation of `old` that counts, with the one that stands for it in the file.
fn indents<'a>(old: &'a str, found: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let last = old.matches('\n').count();
    let pairs = old.split('\n').zip(found.split('\n')).enumerate();
    pairs.filter_map(move |(number, (old, found))| {
        let (indent, body, _) = split(old);
        // Spaces at the very end indent the line that follows the match.
        let counts = !body.is_empty() || (number == last && !indent.is_empty());
        counts.then(|| (indent, split(found).0))
    })
}

/// The width of a tab at which both texts are indented alike.
fn tab_width(old: &str, found: &str) -> Option<usize> {
    let fits = |tab: &usize| {
        indents(old, found).all(|(old, found)| width(old, *tab) == width(found, *tab))
    };
    TAB_WIDTHS.into_iter().find(fits)
}

/// `new`, line for line, as the file would have it, given that it has `found` for `old`.
pub fn restyle(old: &str, found: &str, new: &str) -> String {
    if old == found {
        return new.to_owned();
    }
    let style = Style::of(old, found);
    let old: Vec<&str> = old.split('\n').collect();
    let found: Vec<&str> = found.split('\n').collect();
    let new: Vec<&str> = new.split('\n').collect();
    let mut lines = Vec::new();
    for step in similar::capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, mut replaced, added) = step.as_tag_tuple();
        for at in added {
            let pair = replaced.next().map(|at| (old[at], found[at]));
            lines.push(match pair {
                Some((_, found)) if tag == DiffTag::Equal => found.to_owned(),
                _ => style.line(new[at], pair),
            });
        }
    }
    lines.join("\n")
}

/// How the file's text differs from the model's copy of it.
struct Style<'a> {
    indents: HashMap<&'a str, &'a str>,
    tab: usize,
    /// Set if the copy was indented with other characters than the file.
    indents_with_tabs: Option<bool>,
    straightens_quotes: bool,
}

impl<'a> Style<'a> {
    fn of(old: &'a str, found: &'a str) -> Self {
        let has_curly = |text: &str| text.chars().any(|c| straighten(c) != c);
        let differing = indents(old, found).find(|(old, found)| old != found);
        Self {
            indents: indents(old, found).collect(),
            tab: tab_width(old, found).unwrap_or(TAB_WIDTHS[0]),
            indents_with_tabs: differing.map(|(_, found)| found.contains('\t')),
            straightens_quotes: has_curly(old) && !has_curly(found),
        }
    }

    /// A changed line. `replaced` is the one that it replaces, as copied and as in the file.
    fn line(&self, new: &str, replaced: Option<(&str, &str)>) -> String {
        let (indent, body, mut trailing) = split(new);
        let mut body = body.to_owned();
        if let Some((old, found)) = replaced {
            let (_, old, old_trailing) = split(old);
            let (_, found, found_trailing) = split(found);
            body = carry_over(is_quote, old, found, &body);
            body = carry_over(is_space, old, found, &body);
            if trailing == old_trailing && !body.is_empty() {
                trailing = found_trailing;
            }
        }
        if self.straightens_quotes {
            body = body.chars().map(straighten).collect();
        }
        format!("{}{body}{trailing}", self.indent(indent))
    }

    fn indent(&self, written: &str) -> String {
        let width = width(written, self.tab);
        match (self.indents.get(written), self.indents_with_tabs) {
            (Some(same), _) => (*same).to_owned(),
            (None, Some(true)) => "\t".repeat(width / self.tab) + &" ".repeat(width % self.tab),
            (None, Some(false)) => " ".repeat(width),
            (None, None) => written.to_owned(),
        }
    }
}

/// Gives `new` the marks that `found` has, if it is `old` with other words between the same marks.
fn carry_over(is_mark: fn(char) -> bool, old: &str, found: &str, new: &str) -> String {
    let marks = |line| str::split(line, move |c| !is_mark(c)).filter(|run| !run.is_empty());
    let first = |line| str::split(line, is_mark).next();
    let last = |line| str::rsplit(line, is_mark).next().filter(|words| !words.is_empty());
    let is_akin = first(old) == first(new) || (last(old).is_some() && last(old) == last(new));
    if !is_akin || !marks(old).eq(marks(new)) {
        return new.to_owned();
    }
    let mut own = marks(found);
    let mut line = String::new();
    let mut is_in_mark = false;
    for c in new.chars() {
        if !is_mark(c) {
            line.push(c);
        } else if !is_in_mark {
            line.extend(own.next());
        }
        is_in_mark = is_mark(c);
    }
    line
}

/// The number that Read put before a line, and the line.
fn numbered(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let (number, rest) = line.split_once(['\t', '→'])?;
    Some((number.parse().ok()?, rest))
}

/// Whether every line of `text` starts with the next line number.
pub fn has_line_numbers(text: &str) -> bool {
    let numbers: Option<Vec<usize>> = text.lines().map(|line| Some(numbered(line)?.0)).collect();
    numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a.checked_add(1) == Some(*b)))
}

pub fn without_line_numbers(text: &str) -> String {
    let bare = |line| numbered(line).map_or(line, |(_, rest)| rest);
    text.split('\n').map(bare).collect::<Vec<_>>().join("\n")
}

/// A sentence and the lines of `text` that are most like `old`, or nothing if none are like it.
pub fn nearest(text: &str, old: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let wanted: Vec<&str> = old.lines().take(MOST_LINES_SHOWN - 2).map(str::trim).collect();
    let Some(start) = likeliest_start(&lines, &wanted) else { return String::new() };
    let mut shown = String::from(" The nearest lines are:");
    let end = lines.len().min(start + wanted.len() + 1);
    for (at, line) in lines.iter().enumerate().take(end).skip(start.saturating_sub(1)) {
        // A cut could halve a secret, which would then not be masked.
        let line = if line.len() > LONGEST_LINE_SHOWN { "[a long line]" } else { line };
        shown += &format!("\n{}\t{line}", at + 1);
    }
    shown
}

/// Each line votes for the starts at which it would be one of `wanted`, by the words they share.
fn likeliest_start(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let words = |line| str::split(line, |c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (place, line) in wanted.iter().enumerate() {
        for word in words(line) {
            places.entry(word).or_default().push(place);
        }
    }
    places.values_mut().for_each(Vec::dedup);
    let sizes: Vec<usize> = wanted.iter().map(|line| words(line).count()).collect();
    let mut scores = vec![0_f32; lines.len()];
    for (at, line) in lines.iter().enumerate() {
        let size = words(line).count();
        for place in words(line).filter_map(|word| places.get(word)).flatten() {
            if let Some(start) = at.checked_sub(*place) {
                scores[start] += 1.0 / size.max(sizes[*place]) as f32;
            }
        }
    }
    let (start, score) = scores.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1))?;
    (*score > 0.0).then_some(start)
}
