//! Reading a text file as people save it, and small jobs on text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use crate::util::text::{slug, words};

const MAX_FILE_BYTES: u64 = 1_000_000;

/// Why a file gave no text.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the file cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error("the file is not a regular file")]
    NotRegular,
    #[error("the file is over 1 MB; move reference text to files that the agent can read")]
    TooLarge,
    #[error("the file is not UTF-8 text; save it as UTF-8")]
    NotText,
}

/// A file's text, with no byte-order mark and `\n` for every line end.
pub fn read(path: &Path) -> Result<String, ReadError> {
    let metadata = path.metadata()?;
    // Opening a pipe would block for ever.
    if !metadata.is_file() {
        return Err(ReadError::NotRegular);
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(clean(text)),
        _ => Err(ReadError::NotText),
    }
}

/// What can be made of the start of a file that [`read`] refuses.
pub fn read_lossy(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    }
    clean(String::from_utf8_lossy(&bytes).replace('\0', ""))
}

fn clean(text: String) -> String {
    if !text.starts_with('\u{feff}') && !text.contains('\r') {
        return text;
    }
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The words of `text`, one space apart, with nothing that could drive a terminal.
pub fn one_line(text: &str) -> String {
    line_of(text, usize::MAX)
}

/// The same, up to the word that takes it past `bytes`.
fn line_of(text: &str, bytes: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = String::with_capacity(text.len().min(bytes));
    for word in words.filter(|word| !word.is_empty()) {
        if line.len() > bytes {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    line
}

/// `text` on one line, cut after about `bytes`.
pub fn shorten(text: &str, bytes: usize) -> String {
    let line = line_of(text, bytes);
    if line.len() <= bytes {
        return line;
    }
    let head = &line[..line.floor_char_boundary(bytes)];
    let last_space = head.rfind(' ').filter(|&space| space > bytes / 2);
    format!("{}...", &head[..last_space.unwrap_or(head.len())])
}

/// The candidate that `word` is most likely a misspelling of.
pub fn misspelt<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let slack = if word.len() > 6 { 2 } else { 1 };
    let near = candidates.into_iter().filter(|other| other.len().abs_diff(word.len()) <= slack);
    let distances = near.map(|other| (strsim::osa_distance(&word, &other.to_lowercase()), other));
    let (distance, nearest) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= slack).then_some(nearest)
}

/// `` `a`, `b` ``.
pub fn quoted<T: AsRef<str>>(names: &[T]) -> String {
    names.iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
}
