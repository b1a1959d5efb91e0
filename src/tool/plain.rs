//! A file's text as Read shows it, and the way back to the file's own bytes.

use std::ops::Range;

const MARK: char = '\u{feff}';

/// A file's text with no byte-order mark and no carriage return before a line's end.
pub struct Plain<'a> {
    pub text: String,
    original: &'a str,
}

impl<'a> Plain<'a> {
    pub fn of(original: &'a str) -> Self {
        Self { text: plain(original), original }
    }

    /// The file with these ranges of the plain text, which are in order, replaced. New lines end
    /// as their neighbours do, and all else stays as it was.
    pub fn splice(&self, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
        let body = self.original.trim_start_matches(MARK);
        // Where, in the plain text, a carriage return was taken out.
        let returns: Vec<usize> =
            body.match_indices("\r\n").enumerate().map(|(count, (at, _))| at - count).collect();
        let in_body = |at: usize| at + returns.partition_point(|&taken| taken < at);
        let line_ends: Vec<usize> = self.text.match_indices('\n').map(|(at, _)| at).collect();
        let mut edited = self.original[..self.original.len() - body.len()].to_owned();
        let mut copied = 0;
        for (range, new) in edits {
            let next = line_ends.partition_point(|&end| end < range.start);
            let nearest = line_ends.get(next).or(line_ends.last());
            let is_crlf = nearest.is_some_and(|end| returns.binary_search(end).is_ok());
            edited.push_str(&body[copied..in_body(range.start)]);
            edited.push_str(&if is_crlf { new.replace('\n', "\r\n") } else { new });
            copied = in_body(range.end);
        }
        edited + &body[copied..]
    }
}

pub fn plain(text: &str) -> String {
    text.trim_start_matches(MARK).replace("\r\n", "\n")
}

/// A whole new content with the line ends and the mark of the `old`, which its model never saw.
pub fn in_style_of(old: Option<&str>, new: &str) -> String {
    let old = old.unwrap_or_default();
    let is_crlf = old.contains("\r\n") && old.matches('\n').count() == old.matches("\r\n").count();
    let mut text = new.to_owned();
    if is_crlf && !new.contains('\r') {
        text = text.replace('\n', "\r\n");
    }
    if old.starts_with(MARK) && !new.starts_with(MARK) {
        text.insert(0, MARK);
    }
    text
}
