//! One simple command, and how the pattern in `Bash(…)` matches it.

use super::mention::mentions;
use super::word::{TAME_HOLE, Word};
use super::wrappers;
use crate::permission::pattern::{Stance, Wildcard};
use crate::permission::spelling::plain;

/// Variables that change how a program reports, and never what it runs.
#[rustfmt::skip]
const SAFE_VARIABLES: &[&str] = &[
    "CI", "NODE_ENV", "TZ", "TERM", "LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "COLUMNS",
    "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CARGO_TERM_COLOR", "RUST_BACKTRACE", "RUST_LOG",
    "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "GOOS", "GOARCH", "CGO_ENABLED",
];

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The `NAME=value` before it, as written.
    pub assignments: Vec<String>,
    pub words: Vec<Word>,
    pub input: Input,
}

/// What a command reads, which matters if it is a shell.
#[derive(Clone, Debug, Default)]
pub enum Input {
    #[default]
    Unknown,
    File,
    Text(Word),
}

impl Command {
    pub fn of(words: &[Word]) -> Self {
        Self { words: words.to_vec(), ..Self::default() }
    }

    /// The command as written, less redirects and extra blanks.
    pub fn source(&self) -> String {
        let words = self.words.iter().map(|word| word.source.as_str());
        self.assignments.iter().map(String::as_str).chain(words).collect::<Vec<_>>().join(" ")
    }

    /// The command without quotes and assignments.
    fn text(&self) -> String {
        self.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// The first word, or nothing if there is none.
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| &word.text)
    }

    pub fn has_safe_assignments(&self) -> bool {
        self.assignments.iter().all(|assignment| {
            let name = assignment.split(['=', '+']).next().unwrap_or_default();
            // A script's own variable reaches no program, unless one of that name is exported.
            let is_own = self.words.is_empty()
                && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
                && std::env::var_os(name).is_none();
            is_own || SAFE_VARIABLES.contains(&name)
        })
    }

    /// The start of the text that is certain, if the rest is not, and whether the rest is tame.
    fn certain_start(&self) -> Option<(String, bool)> {
        let mut start = String::new();
        for (index, word) in self.words.iter().enumerate() {
            if let Some(end) = word.unknown_from {
                // A program in an unknown folder is judged by its name, as another spelling.
                let is_tame = word.text[end..].starts_with(TAME_HOLE)
                    || (index == 0 && word.text.contains('/'));
                // An unknown word may come to nothing, and take its blank with it.
                return Some((
                    format!("{start}{}", &word.text[..end]).trim_end().to_owned(),
                    is_tame,
                ));
            }
            start.extend([&word.text, " "]);
        }
        None
    }
}

#[derive(Clone, Debug)]
pub struct CommandPattern {
    /// `ls *` has a second form, `ls`. So has a pattern with look-alikes or doubled blanks.
    forms: Vec<Wildcard>,
    /// As it would have been typed, less any arguments that it leaves open.
    stem: String,
    /// It speaks of several commands or a redirect, so no one command can match it.
    is_compound: bool,
}

impl CommandPattern {
    pub fn new(written: &str) -> Self {
        let typed = plain(written)
            .split([' ', '\t'])
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        let mut forms = Vec::new();
        for text in [written, &typed] {
            match [":*", ": *", " *"].iter().find_map(|end| text.strip_suffix(end)) {
                Some(start) => {
                    forms.extend([format!("{} *", start.trim_end()), start.trim_end().into()])
                }
                None => forms.push(text.to_owned()),
            }
            forms.extend(text.ends_with(": *").then(|| text.to_owned()));
        }
        forms.sort();
        forms.dedup();
        let forms = forms.iter().map(|form| Wildcard::new(form)).collect();
        let stem = typed.trim_end_matches(":*").trim_end_matches(": *").to_owned();
        Self {
            forms,
            stem,
            is_compound: written.contains(['|', '&', ';', '<', '>', '$', '`', '\n']),
        }
    }

    fn matches(&self, text: &str) -> bool {
        self.forms.iter().any(|form| form.matches(text))
    }

    fn is_exact(&self) -> bool {
        self.forms.iter().all(Wildcard::is_exact)
    }

    /// Whether it matches a script's whole text. Only an exact rule can allow that way.
    pub fn matches_script(&self, text: &str, stance: Stance) -> bool {
        (self.is_exact() || (stance == Stance::Restrict && self.is_compound))
            && self.matches(text.trim())
    }

    pub fn grants(&self, command: &Command) -> bool {
        let inner = wrappers::peel(command);
        if !self.is_exact() && wrappers::needs_exact_rule(&inner) {
            return false;
        }
        let matches = |command: &Command| {
            // Without its quotes, a word that holds a blank would pass for two.
            let is_plain = |word: &Word| word.is_literal() && !word.text.contains(' ');
            self.matches(&command.source())
                || (command.words.iter().all(is_plain) && self.matches(&command.text()))
        };
        self.matches(&command.source())
            || (command.has_safe_assignments()
                && (matches(&Command::of(&command.words)) || matches(&inner)))
    }

    pub fn catches(&self, command: &Command) -> bool {
        self.matches(&command.source()) || self.matches(&command.text())
    }

    /// Whether it may match once the shell has filled in what is unknown. An unknown program or
    /// subcommand may be anything, but an option or a path only what `script` has somewhere.
    pub fn could_catch(&self, command: &Command, script: &str) -> bool {
        if command.words.first().is_some_and(|program| program.is_glob) {
            let name = |path| str::rsplit(path, '/').next().unwrap_or(path);
            let wanted = name(self.stem.split(' ').next().unwrap_or_default());
            if Wildcard::new(&name(command.program()).replace('?', "*")).matches(wanted) {
                return true;
            }
        }
        let Some((start, is_tame)) = command.certain_start() else { return false };
        let is_name =
            |rest: &str| start.is_empty() || rest.trim_start().starts_with(char::is_alphanumeric);
        let lacks_name = !is_tame && self.stem.strip_prefix(&start).is_some_and(is_name);
        self.forms.iter().any(|form| form.could_match(&start)) && (lacks_name || self.is_in(script))
    }

    /// Whether its words are all somewhere in `script`.
    pub fn is_in(&self, script: &str) -> bool {
        mentions(script, self.stem.trim_start_matches("./"))
    }
}
