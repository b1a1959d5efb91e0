//! Command lines that clap alone would misread.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use deputize::BUILTIN_TOOLS;

const RULE_FLAGS: [&str; 4] =
    ["--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools"];

const CLAUDE_CODE_TOOLS: [&str; 5] = ["Task", "MultiEdit", "NotebookEdit", "NotebookRead", "LS"];

/// Flags that scripts bring along, and what to do here.
const CLAUDE_CODE_FLAGS: [(&str, &str); 3] = [
    ("--verbose", "leave it out, since stream-json has every step, or use --debug for a log"),
    ("--dangerously-skip-permissions", "use --permission-mode bypassPermissions"),
    ("--system-prompt", "use --append-system-prompt, or --agent with an agent of your own"),
];

/// Repeats the flag for each further rule in `--disallowedTools Edit Write`, which would otherwise
/// make `Write` the prompt. A flag that took every word would take the prompt instead.
pub fn repeat_rule_flags(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut read: Vec<OsString> = Vec::new();
    for word in words {
        let just_given = |flag: &&&str| match &read[..] {
            [.., before, _] if before == **flag => true,
            [.., last] => last.as_encoded_bytes().starts_with(format!("{flag}=").as_bytes()),
            [] => false,
        };
        if let Some(flag) = RULE_FLAGS.iter().find(just_given)
            && word.to_str().is_some_and(is_rules)
        {
            read.push(flag.into());
        }
        read.push(word);
    }
    read
}

/// Whether `word` is like `Edit`, `Glob,Grep` or `Bash(git push *)`, and unlike a sentence.
fn is_rules(word: &str) -> bool {
    let mut depth = 0_usize;
    let is_outside = |c: &char| {
        depth += usize::from(*c == '(');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(*c == ')'));
        is_outside
    };
    let names: String = word.chars().filter(is_outside).collect();
    let is_known = |name: &str| BUILTIN_TOOLS.contains(&name) || CLAUDE_CODE_TOOLS.contains(&name);
    names
        .replace(", ", ",")
        .split([',', ' '])
        .all(|name| is_known(name) || name.starts_with("mcp__"))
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
        (ErrorKind::UnknownArgument, _, Some((flag, fix))) => {
            format!("deputize has no {flag}; {fix}\n")
        }
        _ => return error,
    };
    clap::Error::raw(ErrorKind::UnknownArgument, text)
}
