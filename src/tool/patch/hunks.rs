//! Finding a patch's hunks in a file, and making their changes.

use std::ops::Range;

use super::parse::{Hunk, Sign};
use crate::tool::near::{self, Ends};
use crate::tool::plain::Plain;

/// Why a hunk, counted from 1, has no place. It reads on from the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("does not have the lines of hunk {number}. Copy them exactly.{nearest}")]
    Missing { number: usize, nearest: String },
    #[error(
        "has the lines of hunk {0} only before the hunk above it or its `@@` line. Keep the file's order."
    )]
    OutOfOrder(usize),
    #[error(
        "has the lines of hunk {0} more than once. Add lines around them, or name a line above them after `@@`."
    )]
    Ambiguous(usize),
}

/// Where a hunk's old lines are, each with its line end.
struct Place {
    range: Range<usize>,
    /// The start of another place that would do.
    rival: Option<usize>,
}

pub fn apply(original: &str, hunks: &[Hunk]) -> Result<String, Mismatch> {
    let line_end = if original.contains("\r\n") { "\r\n" } else { "\n" };
    let is_open = !original.is_empty() && !original.ends_with('\n');
    if is_open {
        // The last line is given an end while it is patched, and loses it again.
        let patched = apply(&format!("{original}{line_end}"), hunks)?;
        let open = patched.strip_suffix("\r\n").or(patched.strip_suffix('\n'));
        return Ok(open.unwrap_or(&patched).to_owned());
    }
    let file = Plain::of(original);
    let text = &file.text;
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut previous = Place { range: 0..0, rival: None };
    for (hunk, number) in hunks.iter().zip(1..) {
        // Two hunks may share the lines between them.
        let last_edit = edits.last().map_or(0, |(range, _)| range.end);
        let place = locate(text, previous.range.end, hunk)
            .or_else(|| locate(text, last_edit.max(previous.range.start), hunk))
            .ok_or_else(|| missing(text, hunk, number))?;
        if previous.rival.is_some_and(|rival| rival < place.range.start) {
            return Err(Mismatch::Ambiguous(number - 1));
        }
        edits.extend(edits_of(text, &place.range, hunk));
        previous = place;
    }
    if previous.rival.is_some() {
        return Err(Mismatch::Ambiguous(hunks.len()));
    }
    Ok(file.splice(edits))
}

fn missing(text: &str, hunk: &Hunk, number: usize) -> Mismatch {
    let old = hunk.before().join("\n");
    if hunk.before().is_empty() {
        return Mismatch::Missing {
            number,
            nearest: near::nearest(text, &hunk.anchors.join("\n")),
        };
    }
    if !hunk.is_at_end && !matches(text, 0, &old).is_empty() {
        return Mismatch::OutOfOrder(number);
    }
    Mismatch::Missing { number, nearest: near::nearest(text, &old) }
}

/// Each line from the byte `from` on, with the byte at which it starts.
fn lines_from(text: &str, from: usize) -> impl Iterator<Item = (usize, &str)> {
    text[from..].split_inclusive('\n').scan(from, |next, line| {
        let start = *next;
        *next += line.len();
        Some((start, line))
    })
}

fn locate(text: &str, from: usize, hunk: &Hunk) -> Option<Place> {
    let anchor = anchor_line(text, from, &hunk.anchors);
    let old = hunk.before();
    if old.is_empty() {
        let at = match anchor {
            _ if hunk.is_at_end || hunk.anchors.is_empty() => text.len(),
            anchor => anchor?.end,
        };
        return Some(Place { range: at..at, rival: None });
    }
    let mut from = anchor.as_ref().map_or(from, |line| line.start);
    if hunk.is_at_end {
        let before_last_lines = text.rmatch_indices('\n').nth(old.len());
        from = from.max(before_last_lines.map_or(0, |(at, _)| at + 1));
    }
    let mut found = matches(text, from, &old.join("\n")).into_iter();
    let range = found.next()?;
    let rival = if anchor.is_some() { None } else { found.next().map(|other| other.start) };
    Some(Place { range, rival })
}

/// The line that the last anchor names, if each is found after the one before it.
fn anchor_line(text: &str, mut from: usize, anchors: &[String]) -> Option<Range<usize>> {
    let mut found = None;
    for anchor in anchors {
        let whole = lines_from(text, from).find(|(_, line)| line.trim() == anchor);
        let (start, line) =
            whole.or_else(|| lines_from(text, from).find(|(_, line)| line.contains(anchor)))?;
        from = start + line.len();
        found = Some(start..from);
    }
    found
}

/// The first two runs of whole lines that are `old`, or else almost so.
fn matches(text: &str, from: usize, old: &str) -> Vec<Range<usize>> {
    let whole = format!("{old}\n");
    let starts = lines_from(text, from).filter(|(start, _)| text[*start..].starts_with(&whole));
    let exact: Vec<_> = starts.take(2).map(|(start, _)| start..start + whole.len()).collect();
    if !exact.is_empty() {
        return exact;
    }
    let near = near::find(text, from, old, Ends::Both).into_iter();
    near.map(|range| range.start..range.end + 1).filter(|range| range.end <= text.len()).collect()
}

/// One edit for each changed line, so that kept lines keep their very bytes.
fn edits_of(text: &str, range: &Range<usize>, hunk: &Hunk) -> Vec<(Range<usize>, String)> {
    let found = &text[range.clone()];
    let found = found.strip_suffix('\n').unwrap_or(found);
    let new = near::restyle(&hunk.before().join("\n"), found, &hunk.after().join("\n"));
    let mut old_lines = found.split('\n');
    let mut new_lines = new.split('\n');
    let mut edits = Vec::new();
    let mut at = range.start;
    for (sign, _) in &hunk.lines {
        let start = at;
        if *sign != Sign::Added {
            at += old_lines.next().unwrap_or_default().len() + 1;
        }
        match sign {
            Sign::Kept => _ = new_lines.next(),
            Sign::Removed => edits.push((start..at, String::new())),
            Sign::Added => {
                edits.push((at..at, format!("{}\n", new_lines.next().unwrap_or_default())));
            }
        }
    }
    edits
}
