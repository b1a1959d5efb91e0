//! Reading text, shortening it, and making names of it.

use std::borrow::Cow;
use std::fmt::Write;

use sha2::Digest;

/// At most `most` bytes from the start of `text`.
pub fn head(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// `text` in about `most` bytes: its start and its end, around a mark.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let end = &text[text.ceil_char_boundary(text.len() - most / 2)..];
    format!("{}\n[{} bytes cut]\n{end}", head(text, most / 2), text.len() - most).into()
}

/// `text` as one line of at most `most` characters.
pub fn one_line(text: &str, most: usize) -> String {
    let mut spaced = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    let mut line: String = spaced.by_ref().skip(1).take(most).collect();
    if spaced.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The letters and digits of `text` in lower case, with hyphens between words.
pub fn slug(text: &str) -> String {
    words(text).collect::<Vec<_>>().join("-")
}

/// Its runs of letters and digits, in lower case.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty()).map(str::to_lowercase)
}

/// The largest size to which each of `sizes` can be cut so that together they fit in `room`.
/// Short ones stay whole, and leave their spare room to the long ones.
pub fn fair_share(sizes: impl Iterator<Item = usize>, mut room: usize) -> usize {
    let mut sizes: Vec<usize> = sizes.collect();
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

/// A name for `content` that no other content has.
pub fn hash(content: &[u8]) -> String {
    hex(&sha2::Sha256::digest(content)[..16])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// A text file's content, less a byte-order mark.
pub fn read_file(path: &std::path::Path) -> std::io::Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

/// How much of a file's start tells whether it is binary.
pub const SAMPLE: usize = 8192;

/// Whether a file that starts so is binary. A stray NUL does not make a text file one.
pub fn is_binary(start: &[u8]) -> bool {
    let sample = &start[..start.len().min(SAMPLE)];
    let controls = sample.iter().filter(|byte| matches!(byte, 0..=7 | 14..=26 | 28..=31)).count();
    sample.contains(&0) && controls > 1 + sample.len() / 25
}

/// The text of a file that starts with UTF-16's byte-order mark.
pub fn from_utf16(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return None,
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
    Some(String::from_utf16_lossy(&units))
}

/// Whether `name` stands in `text` as a word of its own, in any letter case.
pub fn has_word(text: &str, name: &str) -> bool {
    let text = text.to_lowercase();
    let name = name.to_lowercase();
    let joins = |c: char| c.is_alphanumeric() || "-_@/".contains(c);
    !name.is_empty()
        && text.match_indices(&name).any(|(at, _)| {
            let after = &text[at + name.len()..];
            let is_file_name =
                after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
            !text[..at].ends_with(joins) && !after.starts_with(joins) && !is_file_name
        })
}

/// `text` with a full stop, unless it ends as a sentence does.
pub fn sentence(text: &str) -> String {
    if text.ends_with(['.', '!', '?']) { text.to_owned() } else { format!("{text}.") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_leave_their_room_to_long_ones() {
        assert_eq!(fair_share([10, 500, 900].into_iter(), 410), 200);
        assert_eq!(fair_share([10, 20].into_iter(), 30), usize::MAX);
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(clip("ééééé", 6), "é\n[4 bytes cut]\né");
        assert_eq!(one_line("é é\n\té", 4), "é é…");
        assert_eq!(one_line(" é\né ", 3), "é é");
    }
}
