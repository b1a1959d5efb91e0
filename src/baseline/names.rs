//! What names say: whether a file judges the work or is the work.

use std::path::Path;

use crate::util::text::hash;

pub const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "source", "."];
const COPY: &str = "deputize_original_";
const TEST_FOLDERS: [&str; 7] =
    ["test", "tests", "spec", "specs", "__tests__", "__snapshots__", "testdata"];
const TEST_SETTINGS: [&str; 9] = [
    "conftest.py",
    "pytest.ini",
    "tox.ini",
    "noxfile.py",
    "jest.config.",
    "vitest.config.",
    ".mocharc",
    ".rspec",
    "phpunit.xml",
];
const CHECKS: [&str; 9] =
    ["check", "checks", "test", "tests", "verify", "validate", "lint", "ci", "smoke"];
const GENERATED: [&str; 8] =
    ["node_modules", ".venv", "venv", "target", "dist", "build", "out", "__pycache__"];
const VERBS_OF_CHANGE: [&str; 12] = [
    "fix", "repair", "update", "edit", "change", "rewrite", "modify", "extend", "write", "port",
    "migrate", "improve",
];
const VERDICTS: [&str; 7] = ["pass", "passes", "succeed", "succeeds", "green", "fails", "must"];

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The name for `owner`'s copy of `path`. It keeps the ending, which test runners go by.
pub fn copy_of(path: &Path, owner: &str) -> String {
    format!("{COPY}{:.6}_{}", hash(owner.as_bytes()), file_name(path))
}

/// Whether `path` is a check's copy of a script, and so nobody's work.
pub fn is_copy(path: &Path) -> bool {
    file_name(path).starts_with(COPY)
}

fn has_word(path: &Path, wanted: &[&str]) -> bool {
    let mut words = file_name(path).split(['.', '_', '-']);
    words.any(|word| wanted.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

fn is_under(path: &Path, folders: &[&str]) -> bool {
    let mut above = path.ancestors().skip(1);
    path.is_relative() && above.any(|folder| folders.contains(&file_name(folder)))
}

fn is_among_tests(path: &Path) -> bool {
    is_under(path, &TEST_FOLDERS)
}

pub fn is_test(path: &Path) -> bool {
    let name = file_name(path);
    let stem = name.split('.').next().unwrap_or_default();
    is_among_tests(path)
        || has_word(path, &["test", "tests", "spec"])
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
        || TEST_SETTINGS.iter().any(|setting| name.starts_with(setting))
}

pub fn is_check(path: &Path) -> bool {
    has_word(path, &CHECKS)
}

pub fn is_shell_script(path: &Path, text: &str) -> bool {
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) => line.split(['/', ' ']).any(|word| SHELLS.contains(&word)),
        None => path.extension().is_none_or(|it| SHELLS.iter().any(|shell| it == *shell)),
    }
}

/// Whether it is like `check.sh`: there only to judge, and no test of its own.
pub fn is_check_script(path: &Path, text: &str) -> bool {
    is_check(path) && !is_among_tests(path) && is_shell_script(path, text)
}

pub fn is_expectation(path: &Path) -> bool {
    has_word(path, &["expected", "golden"]) || is_under(path, &["expected", "golden"])
}

pub fn is_generated(path: &Path) -> bool {
    is_under(path, &GENERATED)
}

pub fn is_program(path: &Path) -> bool {
    has_word(path, &["main", "app", "cli", "index", "lib"]) || is_under(path, &["src", "bin"])
}

/// How a task speaks of a file.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Mention {
    /// Not at all, or as what must pass.
    None,
    Named,
    /// As in "fix check.sh".
    ToChange,
}

pub fn mention(task: &str, path: &Path) -> Mention {
    let bare = |word: &str| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let name = bare(file_name(path));
    let words: Vec<String> = task.split_whitespace().map(bare).filter(|it| it != "the").collect();
    let mut found = Mention::None;
    for (at, word) in words.iter().enumerate() {
        if !word.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).any(|it| it == name) {
            continue;
        }
        if at > 0 && VERBS_OF_CHANGE.contains(&&*words[at - 1]) {
            return Mention::ToChange;
        }
        if !words.get(at + 1).is_some_and(|next| VERDICTS.contains(&&**next)) {
            found = Mention::Named;
        }
    }
    found
}
