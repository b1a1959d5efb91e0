//! One word of a command, and what the shell will make of it.

use std::ops::Range;
use std::path::Path;

use globset::Glob;

/// The most files that a glob is followed to.
const MOST_MATCHES: usize = 2000;

/// Stands for text that only the running shell knows.
pub const HOLE: char = '\u{f8f0}';
/// The same, for a path or the like, which is a given command only if the script says so somewhere.
pub const TAME_HOLE: char = '\u{f8f1}';
pub const HOLES: [char; 2] = [HOLE, TAME_HOLE];

#[derive(Clone, Debug, Default)]
pub struct Word {
    /// As it was written.
    pub source: String,
    /// With quotes removed. Expansions stay as they were written.
    pub text: String,
    /// Where in `text` the first thing is that only the running shell knows.
    pub unknown_from: Option<usize>,
    /// It has an unquoted `*` or `?`.
    pub is_glob: bool,
    pub expansions: Vec<Expansion>,
}

/// A part of a word that the shell replaces.
#[derive(Clone, Debug)]
pub struct Expansion {
    /// Where it is in the word's text.
    pub range: Range<usize>,
    pub is_quoted: bool,
    /// The function that it is in, whose arguments `$1` and `$@` are.
    pub function: String,
}

impl Word {
    pub fn unknown(source: &str) -> Self {
        let mut word = Self { source: source.into(), ..Self::default() };
        word.push_unknown(source);
        word
    }

    /// A word whose expansions have been replaced by their values, or by holes.
    pub fn filled(text: &str) -> Self {
        Self { unknown_from: text.find(HOLES), ..Self::literal(text) }
    }

    pub fn literal(text: &str) -> Self {
        Self { source: text.into(), text: text.into(), ..Self::default() }
    }

    pub fn is_literal(&self) -> bool {
        self.unknown_from.is_none() && !self.is_glob
    }

    pub fn push_unknown(&mut self, source: &str) {
        self.unknown_from.get_or_insert(self.text.len());
        let range = self.text.len()..self.text.len() + source.len();
        self.expansions.push(Expansion { range, is_quoted: false, function: String::new() });
        self.text.push_str(source);
    }

    /// Adds unquoted text. False if bash would not read all of it as part of one plain word.
    pub fn push_bare(&mut self, source: &str) -> bool {
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\\' => match chars.next() {
                    Some('\n') | None => return false,
                    Some(escaped) => self.text.push(escaped),
                },
                '*' | '?' => {
                    self.is_glob = true;
                    self.text.push(c);
                }
                '[' => self.push_unknown("["),
                '{' if self.source.contains(',') || self.source.contains("..") => {
                    self.push_unknown("{");
                }
                '~' if self.text.is_empty() && chars.peek().is_some_and(|next| *next != '/') => {
                    self.push_unknown("~");
                }
                _ if " \t\n$`'\"<>|&;()".contains(c) => return false,
                _ => self.text.push(c),
            }
        }
        true
    }

    /// Adds text from between double quotes. False if bash would expand some of it.
    pub fn push_quoted(&mut self, source: &str) -> bool {
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, chars.peek().copied()) {
                ('\\', Some('\n')) => _ = chars.next(),
                ('\\', Some('$' | '`' | '"' | '\\')) => self.text.extend(chars.next()),
                ('`' | '"', _) | ('\\', None) => return false,
                ('$', Some(next)) if next.is_alphanumeric() || "_{([@*#?-$!\\".contains(next) => {
                    return false;
                }
                _ => self.text.push(c),
            }
        }
        true
    }

    /// The arguments that the word becomes in `folder`, if they can be known.
    pub fn expand(&self, folder: &Path, home: &Path) -> Option<Vec<String>> {
        if self.unknown_from.is_some() {
            return None;
        }
        let text = match self.source.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                format!("{}{}", home.to_str()?, &self.text[1..])
            }
            _ => self.text.clone(),
        };
        let matches = if self.is_glob { expand_glob(&text, folder)? } else { Vec::new() };
        // A quoted star is taken for a wildcard here, so the word itself always counts too.
        Some([text].into_iter().chain(matches).collect())
    }
}

fn expand_glob(pattern: &str, folder: &Path) -> Option<Vec<String>> {
    let mut found = vec![String::new()];
    for part in pattern.split_inclusive('/') {
        let name = part.trim_end_matches('/');
        if !name.contains(['*', '?']) {
            found.iter_mut().for_each(|path| path.push_str(part));
            continue;
        }
        if name.len() > 255 || name.contains(['[', '{', '}', '\\']) {
            return None;
        }
        let matcher = Glob::new(name).ok()?.compile_matcher();
        let mut next = Vec::new();
        for parent in &found {
            let entries = folder.join(parent).read_dir().into_iter().flatten().flatten();
            // Before version 5.2, bash lets `.*` match the parent folder.
            for entry in entries.map(|entry| entry.file_name()).chain(["..".into()]) {
                let entry = entry.to_str()?;
                // `?` is a byte here and a character in bash.
                let matches = matcher.is_match(entry) || (name.contains('?') && !entry.is_ascii());
                if matches && (name.starts_with('.') || !entry.starts_with('.')) {
                    next.push(format!("{parent}{entry}{}", &part[name.len()..]));
                }
            }
            if next.len() > MOST_MATCHES {
                return None;
            }
        }
        found = next;
    }
    Some(found)
}
