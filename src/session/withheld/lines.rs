//! Recognising known lines in text, whatever is printed before and after them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use crate::util::secrets::{MASK, Secrets};
use crate::util::text::head;

/// A line is known by this much of its start, so that it is found when it is cut short.
const KEY_BYTES: usize = 32;
/// Anything shorter is too common to count, except as a line of its own.
const SHORTEST_PART: usize = 8;
const SHORTEST_LINE: usize = 3;
/// What git, grep and Read put before a line.
const LEADS: [char; 7] = ['+', '-', ':', ')', '\t', '@', '→'];

/// Only hashes are kept, each with the length of the longest line that starts so.
#[derive(Default)]
pub struct Lines {
    lengths: HashMap<u64, usize>,
    hasher: RandomState,
}

impl Lines {
    pub fn learn(&mut self, content: &[u8], secrets: &Secrets) {
        for line in String::from_utf8_lossy(content).split(['\n', '\r', '\0']) {
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.len() >= SHORTEST_LINE && line.contains(char::is_alphanumeric) {
                self.add(line);
                // Output is masked before it is searched.
                let masked = secrets.mask(line);
                if masked != line && masked != MASK {
                    self.add(&masked);
                }
                line.split_whitespace().filter_map(secret_value).for_each(|value| self.add(value));
            }
        }
    }

    fn add(&mut self, text: &str) {
        let length = self.lengths.entry(self.hasher.hash_one(head(text, KEY_BYTES))).or_default();
        *length = text.len().max(*length);
    }

    /// Where the known lines are in `text`, in order. They may overlap.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        let mut offset = 0;
        for whole in text.split_inclusive('\n').take_while(|_| !self.lengths.is_empty()) {
            let line = whole.trim_end();
            for start in (0..line.len()).filter(|&at| is_edge(line, at)) {
                let length = self.length_at(line, start);
                spans.extend(length.map(|length| offset + start..offset + start + length));
            }
            offset += whole.len();
        }
        spans
    }

    /// The length of the longest known line that starts here.
    fn length_at(&self, line: &str, start: usize) -> Option<usize> {
        let (before, rest) = line.split_at(start);
        let stands_alone = || {
            let before = before.trim_end_matches(' ');
            before.is_empty() || before.ends_with(LEADS)
        };
        // A script may print line ends as escapes.
        let ends_line = |end: usize| {
            let after = &rest[end..];
            after.is_empty() || after.starts_with("\\n") || after.starts_with("\\r")
        };
        let longest = head(rest, KEY_BYTES).len();
        (SHORTEST_LINE..=longest).rev().find_map(|end| {
            let is_cut = end == longest && rest.len() > longest;
            let is_whole =
                is_edge(rest, end) && (end >= SHORTEST_PART || (ends_line(end) && stands_alone()));
            if !is_cut && !is_whole {
                return None;
            }
            let length = *self.lengths.get(&self.hasher.hash_one(&rest[..end]))?;
            Some(head(rest, length).len())
        })
    }
}

/// Whether `at` is not inside a word.
fn is_edge(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return false };
    !before.ends_with(char::is_alphanumeric)
        || !after.starts_with(char::is_alphanumeric)
        || before.ends_with("\\n")
}

/// The value in a word such as `KEY=value`, if it is no ordinary word or number.
fn secret_value(word: &str) -> Option<&str> {
    let value = word.trim_end_matches('=').split_once('=').map_or(word, |(_, value)| value);
    let value = value.trim_matches(|c: char| !c.is_alphanumeric());
    let is_mixed = value.contains(char::is_numeric) && value.contains(char::is_alphabetic);
    (is_mixed && value.len() >= SHORTEST_PART).then_some(value)
}
