//! What was meant by text that a web page, a word processor or a slip has changed.

#[rustfmt::skip]
pub(super) const OUR_TOOLS: &[&str] = &[
    "Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch", "WebSearch", "Agent", "Skill",
];

/// What is typed for a character that only looks like it. An invisible one stands for nothing.
pub(super) fn typed_as(c: char) -> Option<&'static str> {
    Some(match c {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => {
            ""
        }
        '‘' | '’' => "'",
        '“' | '”' => "\"",
        '‐' | '‑' | '–' | '−' => "-",
        '—' => "--",
        '：' => ":",
        '，' => ",",
        '＊' | '∗' => "*",
        _ if c.is_whitespace() && !c.is_ascii() => " ",
        _ => return None,
    })
}

/// `text` as it would have been typed.
pub fn plain(text: &str) -> String {
    let mut plain = String::new();
    for c in text.chars() {
        match typed_as(c) {
            Some(typed) => plain.push_str(typed),
            None => plain.push(c),
        }
    }
    plain
}

/// Whether `written` is `name` but for letter case, signs and a slip or, in a long name, two.
pub fn is_slip_of(written: &str, name: &str) -> bool {
    let letters = |text: &str| crate::util::text::words(text).collect::<String>();
    let written = letters(written);
    let name = letters(name);
    strsim::osa_distance(&written, &name) <= if name.len() > 9 { 2 } else { 1 }
}

/// The tool of ours that `written` names, or misses by a slip.
pub fn tool_meant(written: &str) -> Option<&'static str> {
    if written.eq_ignore_ascii_case("Task") {
        return Some("Agent");
    }
    OUR_TOOLS.iter().copied().find(|tool| is_slip_of(written, tool))
}
