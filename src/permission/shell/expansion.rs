//! What kind of text one `$…` gives.

use super::word::{HOLE, TAME_HOLE};

/// Programs that print a path or a number.
#[rustfmt::skip]
const LOCATORS: &[&str] = &[
    "ls", "find", "pwd", "cd", "dirname", "basename", "realpath", "readlink", "mktemp", "nproc",
    "date", "id", "uname", "seq", "wc", "pgrep", "ssh-agent", "dircolors",
];
/// What a tool is asked when it is to print a path, or the variables that it needs.
#[rustfmt::skip]
const LOCATING: &[&str] = &[
    "which", "find", "bin", "rev-parse", "--prefix", "init", "env", "shellenv", "activate", "hook",
    "shell.bash", "export",
];

pub enum Source<'a> {
    Text(String),
    Variable {
        name: &'a str,
        select: Select,
        default: Option<&'a str>,
    },
    /// The path of one of these programs. Each is a name, or another expansion.
    Programs(Vec<&'a str>),
}

/// Which elements of an array, or which arguments, are meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Select {
    All,
    Any,
    Nth(usize),
}

impl<'a> Source<'a> {
    pub fn of(written: &'a str) -> Self {
        let between = |start: &str, end: &str| written.strip_prefix(start)?.strip_suffix(end);
        let is_number = ["$((", "$[", "${#", "$#"].iter().any(|start| written.starts_with(start));
        if is_number || matches!(written, "$$" | "$!" | "$RANDOM") {
            return Self::Text("0".into());
        }
        let source = if let Some(script) = between("$(", ")").or(between("`", "`")) {
            programs(script).or_else(|| is_locator(script).then(|| Self::Text(TAME_HOLE.into())))
        } else if let Some(text) = between("$'", "'") {
            let text = text.replace("\\n", "\n").replace("\\t", "\t");
            (!text.contains('\\')).then_some(Self::Text(text))
        } else {
            between("${", "}").or(written.strip_prefix('$')).and_then(variable)
        };
        source.unwrap_or(Self::Text(HOLE.into()))
    }
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn variable(inner: &str) -> Option<Source<'_>> {
    let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && !"_@*".contains(c));
    let (name, rest) = inner.split_at(end.unwrap_or(inner.len()));
    let (index, rest) =
        rest.strip_prefix('[').and_then(|it| it.split_once(']')).unwrap_or(("", rest));
    let default = [":-", ":=", "-", "="].iter().find_map(|operator| rest.strip_prefix(operator));
    if default.is_none() && !rest.is_empty() && !rest.starts_with(":?") {
        return None;
    }
    let (name, select) = match (name, name.parse::<usize>()) {
        ("@" | "*", _) => ("@", Select::All),
        (_, Ok(number)) => ("@", Select::Nth(number.checked_sub(1)?)),
        _ if !is_name(name) => return None,
        _ if matches!(index, "@" | "*") => (name, Select::All),
        _ if index.is_empty() => (name, Select::Nth(0)),
        _ => (name, Select::Any),
    };
    Some(Source::Variable { name, select, default })
}

/// Reads `which a || command -v b 2>/dev/null`.
fn programs(script: &str) -> Option<Source<'_>> {
    let mut names = Vec::new();
    for choice in script.split("||") {
        let words = choice.split_whitespace().filter(|word| !word.starts_with("2>"));
        match words.collect::<Vec<_>>()[..] {
            ["which", name] | ["command", "-v", name] | ["type", "-p" | "-P", name] => {
                names.push(name)
            }
            ["echo", name] if !names.is_empty() => names.push(name),
            ["true" | ":"] => {}
            _ => return None,
        }
    }
    Some(Source::Programs(names))
}

fn is_locator(script: &str) -> bool {
    let mut words = script.split_whitespace();
    let program = words.next().unwrap_or_default();
    LOCATORS.contains(&program)
        || (!matches!(program, "echo" | "printf" | "cat")
            && words.take(2).any(|word| LOCATING.contains(&word)))
}
