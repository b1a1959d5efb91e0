//! Commands that run other commands.

use super::command::Command;
use super::git;
use super::word::{HOLE, TAME_HOLE, Word};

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
    /// The same git command, less the options that say where and how it runs.
    Git(Command),
    Script(String),
    /// Whatever is on its standard input.
    Input,
}

/// What `command`, whose variables are filled in, may run.
pub fn inside(command: &Command) -> Vec<Inner> {
    let Some((first, arguments)) = command.words.split_first() else { return Vec::new() };
    let name = file_name(&first.text);
    let respelled = |rest: &[Word]| {
        let program =
            Word { is_glob: first.is_glob && name.contains(['*', '?']), ..Word::filled(&name) };
        Command::of(&[&[program], rest].concat())
    };
    let script = |words: &[Word]| {
        Inner::Script(words.iter().map(|w| w.text.as_str()).collect::<Vec<_>>().join(" "))
    };
    match name.as_str() {
        _ if name != first.text => vec![Inner::Command(respelled(arguments))],
        "git" => {
            let (options, rest) = git::split_options(arguments);
            let aliases =
                options.iter().filter_map(|word| word.text.strip_prefix("alias.")?.split_once('='));
            let aliases = aliases.map(|(_, value)| {
                Inner::Script(value.strip_prefix('!').map_or(format!("git {value}"), str::to_owned))
            });
            aliases.chain((!options.is_empty()).then(|| Inner::Git(respelled(rest)))).collect()
        }
        "eval" => vec![script(arguments)],
        "trap" => arguments.chunks(1).map(script).collect(),
        "alias" => vec![Inner::Script(TAME_HOLE.into())],
        "source" | "." if arguments.first().is_some_and(is_stream) => {
            vec![Inner::Script(TAME_HOLE.into())]
        }
        "command" if arguments.first().is_some_and(|w| w.text.eq_ignore_ascii_case("-v")) => {
            Vec::new()
        }
        "find" => {
            let runs = arguments.split(|word| FIND_RUNS.contains(&word.text.as_str())).skip(1);
            let runs = runs.filter_map(|run| run.split(|w| w.text == ";" || w.text == "+").next());
            runs.map(|run| Inner::Command(Command::of(run))).collect()
        }
        _ if SHELLS.contains(&name.as_str()) => run_by_shell(arguments).into_iter().collect(),
        _ if RUNNERS.contains(&name.as_str()) => {
            let run = |(at, may_be_its_own): (usize, bool)| match &arguments[at] {
                word if word.text.contains(' ') => script(&arguments[at..=at]),
                word if may_be_its_own && word.unknown_from.is_some() => {
                    Inner::Script(TAME_HOLE.into())
                }
                _ => {
                    let mut command = Command::of(&arguments[at..]);
                    command
                        .words
                        .extend((name == "xargs").then(|| Word::filled(&HOLE.to_string())));
                    Inner::Command(command)
                }
            };
            possible_starts(&name, arguments).into_iter().take(MOST_INNER + 1).map(run).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a file is only a name for another command's output.
fn is_stream(file: &Word) -> bool {
    file.source.starts_with("<(") || file.text.starts_with("/dev/")
}

/// What a shell runs. A script in a file is a program like any other.
fn run_by_shell(arguments: &[Word]) -> Option<Inner> {
    let letters = |word: &Word| match word.text.strip_prefix(['-', '+']) {
        Some(letters) if !letters.starts_with('-') => letters.to_owned(),
        _ => String::new(),
    };
    let has = |letter| arguments.iter().position(|word| letters(word).contains(letter));
    let operand_from = |start: usize| {
        let is_value = |at: usize| at > 0 && letters(&arguments[at - 1]).ends_with(['o', 'O']);
        (start..arguments.len())
            .find(|&at| !arguments[at].text.starts_with(['-', '+']) && !is_value(at))
    };
    if let Some(flag) = has('c') {
        return operand_from(flag).map(|at| Inner::Script(arguments[at].text.clone()));
    }
    match operand_from(0) {
        Some(at) if arguments[at].source.starts_with("<(") => Some(Inner::Script(HOLE.into())),
        Some(at) if !is_stream(&arguments[at]) && has('s').is_none_or(|flag| flag > at) => None,
        _ if arguments.iter().any(|word| matches!(&*word.text, "--version" | "--help")) => None,
        _ => Some(Inner::Input),
    }
}

/// Where a runner's command may start, given that any option may or may not take a value, and
/// whether the word there may be the runner's own.
fn possible_starts(runner: &str, arguments: &[Word]) -> Vec<(usize, bool)> {
    let mut own_operands = usize::from(matches!(runner, "flock" | "chroot" | "coproc"));
    let mut follows_option = false;
    let mut starts = Vec::new();
    for (at, word) in arguments.iter().enumerate() {
        let is_option = word.text.starts_with('-');
        let name = word.text.split_once('=').map(|(name, _)| name);
        let is_assignment = name.is_some_and(|name| !name.contains([' ', '$', '`', HOLE]));
        if !is_option && !is_assignment && !word.text.starts_with(|c: char| c.is_ascii_digit()) {
            // As in `timeout $LIMIT make` and `env $(cat settings) make`.
            let is_setting =
                at == 0 && matches!(runner, "timeout" | "env") && word.unknown_from.is_some();
            let may_be_its_own = follows_option || is_setting || own_operands > 0;
            starts.push((at, may_be_its_own && at + 1 < arguments.len()));
            if !may_be_its_own {
                break;
            }
            own_operands -= usize::from(!follows_option && own_operands > 0);
        }
        follows_option = is_option;
    }
    starts
}
