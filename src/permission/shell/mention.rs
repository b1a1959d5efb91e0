//! Whether a script has a rule's words anywhere. It settles what its structure leaves open.

use crate::permission::pattern::Wildcard;

const SEPARATORS: &str = ";|&()<>{}$`=,!";

/// Whether every word of `pattern` is a word of `script`, or the name of a file in it.
pub fn mentions(script: &str, pattern: &str) -> bool {
    let script = script.replace("\\\n", "");
    // `\n` may be a line break, or an `n`.
    let script = unquoted(&format!("{script} {}", script.replace("\\n", " ")));
    let is_there = |wanted: &str| {
        let wanted = Wildcard::new(wanted);
        let name = |word| str::rsplit(word, '/').next().unwrap_or(word);
        words(&script).any(|word| wanted.matches(word) || wanted.matches(name(word)))
    };
    words(&unquoted(pattern)).all(is_there)
}

fn unquoted(text: &str) -> String {
    text.replace(['"', '\'', '\\'], "")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let divides = |c: char| c.is_whitespace() || c.is_control() || SEPARATORS.contains(c);
    text.split(divides).filter(|word| !word.is_empty())
}
