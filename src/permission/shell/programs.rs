//! What common programs do with their arguments.
//!
//! A program is known only with the options listed here. Those that write elsewhere, run another
//! program, follow links or take file names from a file are left out.

use std::path::Path;

use super::git;
use crate::util::path::resolve;

/// What one command does. Paths are relative to its working folder.
#[derive(Default)]
pub struct Usage {
    /// It does nothing but this.
    pub is_known: bool,
    pub reads: Vec<String>,
    pub edits: Vec<String>,
    /// It reads or changes all that a folder holds, not just the list of names.
    pub is_deep: bool,
}

/// Harmless options: letters as for `getopt`, and long names. A value must not be a file's name.
#[derive(Clone, Copy)]
pub struct Options(pub &'static str, pub &'static str);

impl Options {
    /// Checks every argument, also after `--`, which may itself be some option's value.
    pub fn accept(self, arguments: &[String]) -> bool {
        arguments.iter().all(|argument| match argument.strip_prefix("--") {
            Some("") => true,
            Some(long) => self.1.split(' ').any(|name| long.split('=').next() == Some(name)),
            None => argument.strip_prefix('-').is_none_or(|letters| self.accept_letters(letters)),
        })
    }

    fn accept_letters(self, letters: &str) -> bool {
        for letter in letters.chars().filter(|letter| !letter.is_ascii_digit()) {
            if letter == ':' {
                return false;
            }
            match self.0.split_once(letter) {
                Some((_, rest)) if rest.starts_with(':') => break,
                Some(_) => {}
                None => return false,
            }
        }
        true
    }
}

const GREP: Options = Options(
    "EFGPiwxvclLoqsnbHhrIazZe:m:A:B:C:",
    "extended-regexp fixed-strings perl-regexp regexp ignore-case word-regexp invert-match count \
     files-with-matches files-without-match only-matching quiet line-number no-filename recursive \
     with-filename include exclude exclude-dir color max-count context after-context \
     before-context binary-files line-buffered",
);
const RIPGREP: Options = Options(
    "FPiSswxvcloqnNHIUua.e:g:t:T:m:A:B:C:M:r:",
    "fixed-strings pcre2 regexp ignore-case smart-case word-regexp invert-match count files \
     files-with-matches files-without-match only-matching quiet line-number no-line-number column \
     no-heading heading no-filename with-filename hidden no-ignore glob iglob type type-not color \
     max-count max-depth max-columns context after-context before-context multiline json sort",
);
const FIND: &str = "-name -iname -path -ipath -wholename -regex -iregex -type -maxdepth -mindepth \
    -size -empty -newer -mtime -mmin -perm -user -executable -not -and -or -a -o -prune -print \
    -print0 -printf -ls -quit -depth -xdev";

/// The options of a program that only reads its operands.
fn reader(program: &str) -> Option<Options> {
    Some(match program {
        "cat" => Options("AbeEnstTv", "number"),
        "head" | "tail" => Options("qvn:c:", "lines bytes"),
        "wc" => Options("clmwL", "lines words bytes chars"),
        "ls" => {
            Options("aAbBcCdfFgGhiklmnopqQrRsStuUvxX", "all color sort group-directories-first")
        }
        "tree" => Options("adfFhisCL:I:P:", "dirsfirst gitignore noreport prune"),
        "du" => Options("achkmsxd:", "max-depth summarize human-readable exclude apparent-size"),
        "stat" => Options("tc:", "format printf"),
        "file" => Options("bi", "brief mime mime-type"),
        "realpath" | "readlink" => Options("efm", ""),
        "sort" => Options("bdfghMnrsuVzk:t:", "reverse unique numeric-sort"),
        "uniq" => Options("cdiu", "count"),
        "cut" => Options("sb:c:d:f:", "delimiter fields"),
        "nl" => Options("b:n:w:", ""),
        "diff" => Options("abBiqsuwyNU:", "brief unified color"),
        "cmp" => Options("ls", ""),
        "tac" | "rev" | "comm" | "md5sum" | "sha1sum" | "sha256sum" => Options("", ""),
        "test" | "[" | "[[" => Options("defLnrswxz", ""),
        "grep" | "egrep" | "fgrep" => GREP,
        "rg" => RIPGREP,
        _ => return None,
    })
}

/// The options of a program that only changes its operands.
fn writer(program: &str) -> Option<Options> {
    Some(match program {
        "mkdir" => Options("pv", "parents"),
        "touch" => Options("acm", ""),
        "rm" => Options("frRv", "force recursive"),
        "rmdir" => Options("v", ""),
        "tee" => Options("a", "append"),
        "cp" | "mv" => Options("fnv", "force"),
        _ => return None,
    })
}

fn is_text_only(program: &str, arguments: &[String]) -> bool {
    match program {
        "echo" | "true" | "false" | ":" | "pwd" | "whoami" | "uname" | "id" | "nproc" | "seq"
        | "sleep" | "basename" | "dirname" | "tr" | "which" | "type" => true,
        "command" => arguments.first().is_some_and(|first| first == "-v"),
        "date" => arguments.iter().all(|argument| argument == "-u" || argument.starts_with('+')),
        // `-v` and `%n` assign to variables.
        "printf" => arguments.first().is_some_and(|format| {
            let mut conversions = format.split('%').skip(1);
            !format.starts_with('-') && conversions.all(|rest| rest.starts_with(['s', 'd']))
        }),
        _ => false,
    }
}

pub fn operands(arguments: &[String]) -> Vec<String> {
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    let before = arguments[..end].iter().filter(|text| *text == "-" || !text.starts_with('-'));
    before.chain(arguments.iter().skip(end + 1)).cloned().collect()
}

/// Whether something is at `path`, or will be once a folder on the way to it is made.
pub fn exists(folder: &Path, path: &str) -> bool {
    resolve(&folder.join(path)).exists()
}

fn has_letter(arguments: &[String], letter: char) -> bool {
    let mut flags = arguments.iter().filter_map(|argument| argument.strip_prefix('-'));
    flags.any(|flags| !flags.starts_with('-') && flags.contains(letter))
}

/// What `program` does with `arguments` in `folder`, for an agent that works in `cwd`.
pub fn usage(program: &str, arguments: &[String], folder: &Path, cwd: &Path) -> Usage {
    if is_text_only(program, arguments) {
        return Usage { is_known: true, ..Usage::default() };
    }
    if let Some(options) = writer(program) {
        let mut paths = operands(arguments);
        if matches!(program, "cp" | "mv") {
            move_destination_last(arguments, &mut paths);
        }
        return changes(program, options.accept(arguments), paths, folder);
    }
    let operands = operands(arguments);
    let mut usage = Usage { reads: arguments.to_vec(), ..Usage::default() };
    usage.is_known = reader(program).is_some_and(|options| options.accept(arguments));
    match program {
        // A second operand is where it writes.
        "uniq" => usage.is_known &= operands.len() <= 1,
        // In folders, it follows links.
        "diff" => {
            usage.is_known &= !operands.iter().any(|path| resolve(&folder.join(path)).is_dir())
        }
        "grep" | "egrep" | "fgrep" => {
            usage.is_deep = has_letter(arguments, 'r') || arguments.contains(&"--recursive".into());
        }
        "rg" => usage.is_deep = true,
        "find" => {
            let is_test = |name: &str| FIND.split(' ').any(|test| test == name);
            let is_number = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
            let is_harmless = |a: &String| is_test(a) || a.strip_prefix('-').is_none_or(is_number);
            usage.is_known = arguments.iter().all(is_harmless);
        }
        "sed" if has_letter(arguments, 'i') || arguments.iter().any(|a| a.starts_with("--in")) => {
            usage.edits = operands.into_iter().filter(|path| exists(folder, path)).collect();
        }
        "sed" => {
            let is_range = |range: &str| range.chars().all(|c| "0123456789,$".contains(c));
            usage.is_known = matches!(arguments, [quiet, script, files @ ..]
                if quiet == "-n"
                    && script.strip_suffix('p').is_some_and(is_range)
                    && !files.iter().any(|file| file.starts_with('-')));
        }
        "chmod" | "chown" | "ln" | "truncate" | "unlink" => usage.edits = operands,
        "git" => (usage.is_known, usage.is_deep) = git::usage(arguments, folder, cwd),
        _ => {}
    }
    if usage.is_deep && program == "git" {
        usage.reads.push(cwd.to_string_lossy().into_owned());
    } else if usage.is_deep && !names_a_path(arguments, folder) {
        usage.reads.push(".".into());
    }
    if matches!(program, "grep" | "egrep" | "fgrep" | "rg" | "find" | "git") {
        // A pattern may look like a path outside; if nothing is there, nothing is read.
        usage.reads.retain(|path| path.contains(':') || exists(folder, path));
    }
    usage
}

/// Whether a search surely ends in a pattern and a path, and so leaves the working folder alone.
fn names_a_path(arguments: &[String], folder: &Path) -> bool {
    let is_switch = |flag: &str| flag.chars().all(|letter| "-rniwlcFEH".contains(letter));
    let rest = arguments.iter().skip_while(|flag| flag.starts_with('-') && is_switch(flag));
    let rest: Vec<&String> = rest.collect();
    matches!(rest[..], [pattern, path, ..]
        if !pattern.starts_with('-') && !path.starts_with('-') && exists(folder, path))
}

/// With `-t`, the destination is that option's value and not the last operand.
fn move_destination_last(arguments: &[String], paths: &mut Vec<String>) {
    let value = arguments.iter().find_map(|argument| match argument.strip_prefix("--") {
        Some(long) => long.starts_with('t').then(|| long.split_once('=').unwrap_or_default().1),
        None => Some(argument.strip_prefix('-')?.split_once('t')?.1),
    });
    match value {
        Some("") if !paths.is_empty() => paths.rotate_left(1),
        attached => paths.extend(attached.map(str::to_owned)),
    }
}

fn changes(program: &str, has_known_options: bool, mut paths: Vec<String>, folder: &Path) -> Usage {
    let mut usage = Usage { is_known: has_known_options, ..Usage::default() };
    if matches!(program, "cp" | "mv")
        && let Some(destination) = paths.pop()
    {
        let is_folder = folder.join(&destination).is_dir();
        // An earlier command may yet make a folder of the destination.
        for name in paths.iter().filter_map(|source| Path::new(source).file_name()) {
            usage.edits.push(format!("{destination}/{}", name.to_string_lossy()));
        }
        usage.edits.extend((!is_folder).then_some(destination));
    }
    usage.is_deep = matches!(program, "rm" | "mv");
    // A folder may hold protected names, and a link that is moved leads somewhere else.
    let is_plain =
        |path: &String| !resolve(&folder.join(path)).is_dir() && !folder.join(path).is_symlink();
    usage.is_known &= !usage.is_deep || paths.iter().all(is_plain);
    if program == "cp" { &mut usage.reads } else { &mut usage.edits }.append(&mut paths);
    usage
}
