//! Commands that run other commands.

use super::command::Command;
use super::word::Word;

/// The most commands that are looked for inside one other.
pub const MOST_INNER: usize = 64;

/// Programs whose arguments, after their own options, are another command.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "timeout", "time", "nice", "nohup", "stdbuf", "command", "builtin", "noglob", "xargs", "env",
    "exec", "sudo", "doas", "setsid", "flock", "watch", "ionice", "chrt", "taskset", "chroot",
    "unshare", "strace", "busybox", "parallel", "coproc", "npx", "!", "{",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "fish", "su"];
const FIND_RUNS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];
const FIND_WRITES: &[&str] = &["-delete", "-fprint", "-fprint0", "-fprintf", "-fls"];

/// The command inside any wrappers that change only how it is run. Allow rules see this one.
pub fn peel(command: &Command) -> Command {
    let mut words = &command.words[..];
    let mut is_fed = false;
    while let Some(length) = wrapper_length(words)
        && words.get(length).is_some_and(|next| !next.text.starts_with('-'))
        && words[..length].iter().all(Word::is_literal)
    {
        is_fed |= words[0].text == "xargs";
        words = &words[length..];
    }
    let mut inner = Command::of(words);
    inner.words.extend(is_fed.then(|| Word::unknown("$@")));
    inner
}

fn wrapper_length(words: &[Word]) -> Option<usize> {
    let text = |at: usize| words.get(at).map_or("", |word| word.text.as_str());
    let is_number = |at| text(at).starts_with(|c: char| c.is_ascii_digit());
    let mut at = 1;
    match text(0) {
        "nohup" | "command" | "builtin" | "noglob" | "xargs" => {}
        "time" => at += usize::from(text(1) == "-p"),
        "nice" if text(1) == "-n" && is_number(2) => at = 3,
        "nice" => {}
        "stdbuf" => {
            while text(at).len() > 2 && ["-i", "-o", "-e"].iter().any(|f| text(at).starts_with(f)) {
                at += 1;
            }
        }
        "timeout" => loop {
            at += match text(at).split('=').next()? {
                "-k" | "-s" => 2,
                "--kill-after" | "--signal" if text(at).contains('=') => 1,
                "--foreground" | "--preserve-status" | "-v" => 1,
                _ => return is_number(at).then_some(at + 1),
            };
        },
        _ => return None,
    }
    Some(at)
}

/// Whether the command can do anything at all, though it starts like a harmless one.
pub fn needs_exact_rule(command: &Command) -> bool {
    let acts = |word: &Word| {
        let text = word.text.as_str();
        word.unknown_from.is_some() || FIND_RUNS.contains(&text) || FIND_WRITES.contains(&text)
    };
    match file_name(command.program()).as_str() {
        "watch" | "setsid" | "flock" => true,
        "find" => command.words.iter().any(acts),
        _ => false,
    }
}

fn file_name(program: &str) -> String {
    program.rsplit('/').next().unwrap_or(program).to_lowercase()
}

/// Something else that a command may run, or another way to spell it. Deny rules see these too.
pub enum Inner {
    Command(Command),
    Script(String),
    /// A script that is not in the command's text.
    Unknown,
}

pub fn inside(command: &Command) -> Vec<Inner> {
    let Some((first, arguments)) = command.words.split_first() else { return Vec::new() };
    let name = file_name(&first.text);
    let respelled =
        |rest: &[Word]| Inner::Command(Command::of(&[&[Word::literal(&name)], rest].concat()));
    let script = |words: &[Word]| match words.iter().all(|word| word.unknown_from.is_none()) {
        true => Inner::Script(words.iter().map(|w| w.text.as_str()).collect::<Vec<_>>().join(" ")),
        false => Inner::Unknown,
    };
    match name.as_str() {
        _ if name != first.text && first.is_literal() => vec![respelled(arguments)],
        "git" => match git_options(arguments) {
            0 => Vec::new(),
            length => vec![respelled(arguments.get(length..).unwrap_or_default())],
        },
        "eval" => vec![script(arguments)],
        "trap" => arguments.chunks(1).map(script).collect(),
        "alias" => vec![Inner::Unknown],
        "command" if arguments.first().is_some_and(|w| w.text.eq_ignore_ascii_case("-v")) => {
            Vec::new()
        }
        "find" => {
            let runs = arguments.split(|word| FIND_RUNS.contains(&word.text.as_str())).skip(1);
            let runs = runs.filter_map(|run| run.split(|w| w.text == ";" || w.text == "+").next());
            runs.map(|run| Inner::Command(Command::of(run))).collect()
        }
        _ if SHELLS.contains(&name.as_str()) => {
            let has = |letter| {
                let mut flags = arguments.iter().filter_map(|word| word.text.strip_prefix('-'));
                flags.any(|flags| !flags.starts_with('-') && flags.contains(letter))
            };
            let mut operands = arguments.chunks(1).filter(|word| !word[0].text.starts_with('-'));
            match operands.clone().next() {
                _ if has('c') => operands.by_ref().map(script).collect(),
                Some([file]) if file.is_literal() && !has('s') => Vec::new(),
                _ => vec![Inner::Unknown],
            }
        }
        _ if RUNNERS.contains(&name.as_str()) => {
            let run = |at: usize| match arguments[at].text.contains(' ') {
                true => script(&arguments[at..=at]),
                false => {
                    let mut command = Command::of(&arguments[at..]);
                    command.words.extend((name == "xargs").then(|| Word::unknown("$@")));
                    Inner::Command(command)
                }
            };
            possible_starts(&name, arguments).into_iter().take(MOST_INNER + 1).map(run).collect()
        }
        _ => Vec::new(),
    }
}

/// How many of git's arguments come before its subcommand.
fn git_options(arguments: &[Word]) -> usize {
    let mut at = 0;
    while let Some(word) = arguments.get(at).filter(|word| word.text.starts_with('-')) {
        let takes_value = matches!(word.text.as_str(), "-C" | "-c" | "--git-dir" | "--work-tree");
        at += 1 + usize::from(takes_value);
    }
    at
}

/// Where a runner's command may start, given that any option may or may not take a value.
fn possible_starts(runner: &str, arguments: &[Word]) -> Vec<usize> {
    let mut own_operands = usize::from(matches!(runner, "flock" | "chroot" | "coproc"));
    let mut follows_option = false;
    let mut starts = Vec::new();
    for (at, word) in arguments.iter().enumerate() {
        let is_option = word.text.starts_with('-');
        let name = word.text.split_once('=').map(|(name, _)| name);
        let is_assignment = name.is_some_and(|name| !name.contains([' ', '$', '`']));
        if !is_option && !is_assignment && !word.text.starts_with(|c: char| c.is_ascii_digit()) {
            starts.push(at);
            match (follows_option, own_operands) {
                (true, _) => {}
                (false, 0) => break,
                (false, _) => own_operands -= 1,
            }
        }
        follows_option = is_option;
    }
    starts
}
