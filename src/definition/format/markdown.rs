//! Telling a Markdown text's prose from its code and comments, line by line.

/// What a line of Markdown is part of.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Prose,
    Code,
    Comment,
}

/// The lines of a Markdown text, each with whether it is in a code fence or a block comment.
pub fn lines(text: &str) -> impl Iterator<Item = (Part, &str)> {
    let mut fence: Option<&str> = None;
    let mut in_comment = false;
    text.lines().map(move |line| {
        let start = line.trim_start();
        let part = if let Some(opened) = fence {
            if start.starts_with(opened) && fence_of(start) == Some(start.trim_end()) {
                fence = None;
            }
            Part::Code
        } else if in_comment || start.starts_with("<!--") {
            let after = line.split_once("-->").map(|(_, after)| after.trim());
            in_comment = after.is_none();
            if after.is_none_or(str::is_empty) { Part::Comment } else { Part::Prose }
        } else {
            fence = fence_of(start);
            if fence.is_some() { Part::Code } else { Part::Prose }
        };
        (part, line)
    })
}

fn fence_of(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let rest = line.trim_start_matches(mark);
    let fence = &line[..line.len() - rest.len()];
    (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
}
