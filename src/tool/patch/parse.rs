//! The text of a patch, into what it asks of each file.

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("The patch must start with the line `{BEGIN}` and end with `{END}`, once each.")]
    Envelope,
    #[error("The patch names no file.")]
    Empty,
    #[error(
        "Line {0} of the patch must be `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`."
    )]
    Header(usize),
    #[error("Line {0} of the patch is in a new file, so it must start with `+`.")]
    NewLine(usize),
    #[error("Line {0} of the patch must start with a space, `-`, `+` or `@@`.")]
    HunkLine(usize),
}

/// One file's part of a patch.
pub enum Section {
    Add { path: String, content: String },
    Delete { path: String },
    Update { path: String, move_to: Option<String>, hunks: Vec<Hunk> },
}

#[derive(Clone, Default)]
pub struct Hunk {
    /// Lines that come before it in the file, each named after an `@@`.
    pub anchors: Vec<String>,
    pub lines: Vec<(Sign, String)>,
    pub is_at_end: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Kept,
    Removed,
    Added,
}

impl Hunk {
    /// Its lines in the file before the change.
    pub fn before(&self) -> Vec<&str> {
        self.without(Sign::Added)
    }

    pub fn after(&self) -> Vec<&str> {
        self.without(Sign::Removed)
    }

    fn without(&self, unwanted: Sign) -> Vec<&str> {
        let lines = self.lines.iter().filter(|(sign, _)| *sign != unwanted);
        lines.map(|(_, line)| line.as_str()).collect()
    }
}

/// A line and its number.
type Line<'a> = (&'a str, usize);

/// What lies around the patch, such as a code fence or a here-document, is passed over.
pub fn parse(text: &str) -> Result<Vec<Section>, ParseError> {
    let lines: Vec<Line> = text.lines().zip(1..).collect();
    let begin = lines.iter().position(|(line, _)| line.trim() == BEGIN);
    let end = lines.iter().position(|(line, _)| line.trim_end() == END);
    let (begin, end) = begin.zip(end).ok_or(ParseError::Envelope)?;
    let inside = lines.get(begin + 1..end).ok_or(ParseError::Envelope)?;
    if lines[..begin].iter().chain(&lines[end..]).any(|(line, _)| header(line).is_some()) {
        return Err(ParseError::Envelope);
    }
    let parts = inside.chunk_by(|_, (next, _)| header(next).is_none());
    let parts = parts.map(without_blank_end).filter_map(<[Line]>::split_first);
    let sections =
        parts.map(|(first, body)| section(*first, body)).collect::<Result<Vec<_>, _>>()?;
    if sections.is_empty() {
        return Err(ParseError::Empty);
    }
    Ok(sections)
}

/// The verb and the path of a line such as `*** Add File: a.txt`.
fn header(line: &str) -> Option<(&str, &str)> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    Some((verb, path.trim()))
}

/// Empty lines before the next header only set it apart.
fn without_blank_end<'a>(lines: &'a [Line<'a>]) -> &'a [Line<'a>] {
    let last = lines.iter().rposition(|(line, _)| !line.is_empty());
    &lines[..last.map_or(0, |last| last + 1)]
}

fn section((first, number): Line, body: &[Line]) -> Result<Section, ParseError> {
    let found = header(first).filter(|(_, path)| !path.is_empty());
    let (verb, path) = found.ok_or(ParseError::Header(number))?;
    let path = path.to_owned();
    match (verb, body) {
        ("Add", _) => Ok(Section::Add { path, content: new_content(body)? }),
        ("Delete", []) => Ok(Section::Delete { path }),
        ("Delete", [(_, number), ..]) => Err(ParseError::Header(*number)),
        ("Update", _) => {
            let move_to = body.first().and_then(|(line, _)| line.strip_prefix("*** Move to:"));
            let hunks = hunks(if move_to.is_some() { &body[1..] } else { body })?;
            let move_to = move_to.map(|to| to.trim().to_owned()).filter(|to| *to != path);
            Ok(Section::Update { path, move_to, hunks })
        }
        _ => Err(ParseError::Header(number)),
    }
}

fn new_content(body: &[Line]) -> Result<String, ParseError> {
    let mut content = String::new();
    for &(line, number) in body {
        match line.strip_prefix('+') {
            Some(text) => content += text,
            None if line.is_empty() || line.trim_end() == "*** End of File" => {}
            None => return Err(ParseError::NewLine(number)),
        }
        if !line.starts_with('*') {
            content.push('\n');
        }
    }
    Ok(content)
}

fn hunks(body: &[Line]) -> Result<Vec<Hunk>, ParseError> {
    let is_anchor = |line: &str| line.starts_with("@@");
    let mut hunks = Vec::new();
    for lines in body.chunk_by(|(line, _), (next, _)| is_anchor(line) || !is_anchor(next)) {
        let mut hunk = Hunk::default();
        for &(line, number) in without_blank_end(lines) {
            let (sign, text) = match line.split_at_checked(1) {
                _ if line.is_empty() => (Sign::Kept, ""),
                Some((" ", text)) => (Sign::Kept, text),
                Some(("-", text)) => (Sign::Removed, text),
                Some(("+", text)) => (Sign::Added, text),
                _ if is_anchor(line) => {
                    // A unified diff has line numbers before a second `@@`.
                    let anchor = line[2..].split_once("@@").map_or(&line[2..], |(_, rest)| rest);
                    if !anchor.trim().is_empty() {
                        hunk.anchors.push(anchor.trim().to_owned());
                    }
                    continue;
                }
                _ if line.trim_end() == "*** End of File" => {
                    hunk.is_at_end = true;
                    continue;
                }
                _ => return Err(ParseError::HunkLine(number)),
            };
            hunk.lines.push((sign, text.to_owned()));
        }
        if !hunk.lines.is_empty() {
            hunks.push(hunk);
        }
    }
    Ok(hunks)
}
