//! Command lines that clap alone would misread.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use deputize::BUILTIN_TOOLS;

const RULE_FLAGS: [&str; 4] =
    ["--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools"];

/// Flags that scripts bring along, and what to do here.
const CLAUDE_CODE_FLAGS: [(&str, &str); 3] = [
    ("--verbose", "leave it out, since stream-json has every step"),
    ("--dangerously-skip-permissions", "use --permission-mode bypassPermissions"),
    ("--system-prompt", "use --append-system-prompt, or --agent with an agent of your own"),
];

/// Repeats the flag for each further rule in `--disallowedTools Edit Write`, which would otherwise
/// make `Write` the prompt. A flag that took every word would take the prompt instead.
pub fn repeat_rule_flags(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut read: Vec<OsString> = Vec::new();
    for word in words {
        if let [.., flag, _] = &read[..]
            && RULE_FLAGS.iter().any(|known| flag == known)
            && word.to_str().is_some_and(is_rules)
        {
            read.push(flag.clone());
        }
        read.push(word);
    }
    read
}

/// Whether `word` is like `Edit`, `Glob,Grep` or `Bash(git push *)`, and unlike a sentence.
fn is_rules(word: &str) -> bool {
    let names = word.split_once('(').filter(|_| word.ends_with(')')).map_or(word, |it| it.0);
    let is_tool = |name: &str| BUILTIN_TOOLS.contains(&name) || name.starts_with("mcp__");
    names.replace(", ", ",").split([',', ' ']).all(is_tool)
}

/// Rewords the errors whose cause clap's own words would hide.
pub fn explain(error: clap::Error) -> clap::Error {
    let stray = error.get(ContextKind::InvalidSubcommand);
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let foreign = CLAUDE_CODE_FLAGS.iter().find(|(known, _)| *known == flag);
    let text = match (error.kind(), stray, foreign) {
        // Clap takes a second word after the prompt for a subcommand.
        (ErrorKind::ArgumentConflict, Some(word), _) => format!(
            "unexpected argument '{word}'. Put quotes around a prompt of several words. A \
             subcommand comes before its flags, and a flag is repeated for each value.\n"
        ),
        (ErrorKind::UnknownArgument, _, Some((flag, cure))) => {
            format!("deputize has no {flag}; {cure}\n")
        }
        _ => return error,
    };
    clap::Error::raw(ErrorKind::UnknownArgument, text)
}
