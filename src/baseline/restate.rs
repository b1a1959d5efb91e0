//! Follows a command to the files that judge the work, and has it name the originals.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::names::{self, Mention, SHELLS, is_shell_script};
use super::syntax::{self, Command, Word, quote};
use super::{Baseline, Script, Site};
use crate::util::path::tidy;

const INTERPRETERS: [&str; 7] = ["node", "ruby", "perl", "php", "deno", "tsx", "ts-node"];
const TEST_RUNNERS: [&str; 8] =
    ["jest", "mocha", "rspec", "bats", "ava", "tap", "prove", "phpunit"];
/// Programs that run a file of tasks: its usual names, and the flag that names another.
const TASK_FILES: [(&str, &[&str], &str); 5] = [
    ("just", &["justfile", "Justfile", ".justfile"], "--justfile"),
    ("task", &["Taskfile.yml", "Taskfile.yaml"], "--taskfile"),
    ("rake", &["Rakefile"], "--rakefile"),
    ("tox", &["tox.ini"], "-c"),
    ("nox", &["noxfile.py"], "--noxfile"),
];
/// Scripts can call each other without end.
const DEEPEST: usize = 6;
const MOST_SCRIPTS: usize = 2000;

/// A part of a script, and what replaces it.
pub type Edit = (Range<usize>, String);

pub struct Walk<'a> {
    baseline: &'a mut Baseline,
    pub site: &'a Site,
    /// The files to make.
    pub copies: BTreeMap<PathBuf, Script>,
    pub restored: BTreeSet<String>,
    pub assigned: BTreeSet<String>,
    depth: usize,
    scripts: usize,
}

impl<'a> Walk<'a> {
    pub fn new(baseline: &'a mut Baseline, site: &'a Site) -> Self {
        Self {
            baseline,
            site,
            copies: Default::default(),
            restored: Default::default(),
            assigned: Default::default(),
            depth: 0,
            scripts: 0,
        }
    }

    /// `script`, which runs in `folder`, with the originals named in it.
    pub fn shell(&mut self, script: &str, folder: &Path) -> String {
        let mut restated = script.to_owned();
        self.scripts += 1;
        if self.depth >= DEEPEST || self.scripts > MOST_SCRIPTS {
            return restated;
        }
        self.depth += 1;
        let commands = syntax::commands(script, folder);
        let mut edits: Vec<Edit> = commands.iter().flat_map(|it| self.command(it)).collect();
        self.depth -= 1;
        edits.sort_by_key(|(span, _)| span.start);
        for (span, text) in edits.into_iter().rev() {
            restated.replace_range(span, &text);
        }
        restated
    }

    fn command(&mut self, command: &Command) -> Vec<Edit> {
        let Command { program, arguments, folder, .. } = command;
        let name = program.text.rsplit('/').next().unwrap_or_default();
        let has = |flag: &str| arguments.iter().any(|word| word.text == flag);
        let operands = arguments.iter().filter(|word| !word.text.starts_with('-'));
        let first = operands.clone().next();
        let is_interpreter = INTERPRETERS.contains(&name) || name.starts_with("python");
        let says_test =
            |word: &Word| word.text.ends_with("test") || TEST_RUNNERS.contains(&&*word.text);

        let mut edits = Vec::new();
        if SHELLS.contains(&name) {
            let is_inline = |word: &Word| word.text.starts_with('-') && word.text.ends_with('c');
            if let Some(inline) = first
                && arguments.iter().any(is_inline)
            {
                let restated = self.shell(&inline.text, folder);
                if restated != inline.text {
                    edits.push((inline.span.clone(), quote(&restated)));
                }
            } else if let Some(script) = first
                && !has("-n")
            {
                edits.extend(self.script(script, command));
            }
        } else if ["make", "gmake"].contains(&name) {
            edits.extend(self.make(command));
        } else if let Some(edit) = self.package_script(name, command) {
            edits.push(edit);
        } else if let Some((_, files, flag)) = TASK_FILES.iter().find(|it| it.0 == name) {
            edits.extend(self.task_file(command, files, flag));
        } else if ["diff", "cmp"].contains(&name) {
            edits.extend(self.operands(command, names::is_expectation));
        } else if (name != "test" && name.ends_with("test"))
            || TEST_RUNNERS.contains(&name)
            || (name != "grep" && operands.take(2).any(says_test))
        {
            edits.extend(self.operands(command, names::is_test));
        } else if is_interpreter && !has("-m") && !has("-c") {
            edits.extend(first.and_then(|script| self.script(script, command)));
        }
        if program.text.contains('/')
            && edits.iter().all(|(span, _)| span.start != program.span.start)
        {
            edits.extend(self.script(program, command));
        }
        edits
    }

    /// A file that is run judges the work, unless it is what the work is on.
    fn script(&mut self, word: &Word, command: &Command) -> Option<Edit> {
        let path = self.path(&command.folder, &word.text);
        let text = self.original(&path)?.text;
        let gives_verdict = self.depth == 1
            && !command.is_examined
            && !names::is_program(&path)
            && is_shell_script(&path, &text);
        let exemption = if names::is_check_script(&path, &text) {
            Mention::ToChange
        } else if names::is_check(&path) || names::is_test(&path) || gives_verdict {
            Mention::Named
        } else {
            return None;
        };
        self.file(word, &command.folder, exemption)
    }

    fn operands(&mut self, command: &Command, judges: fn(&Path) -> bool) -> Vec<Edit> {
        let mut edits = Vec::new();
        for word in command.arguments.iter().filter(|word| !word.text.starts_with('-')) {
            if judges(&self.path(&command.folder, without_selector(&word.text))) {
                edits.extend(self.file(word, &command.folder, Mention::Named));
            }
        }
        edits
    }

    /// Has `word` name the original of its file, unless the task's mention is `exemption` or more.
    fn file(&mut self, word: &Word, folder: &Path, exemption: Mention) -> Option<Edit> {
        let written = without_selector(&word.text);
        let path = self.path(folder, written);
        let mut original = self.original(&path)?;
        let is_changed = self.now(&path).as_ref() != Some(&original.text);
        let mut restated = original.text.clone();
        if is_shell_script(&path, &original.text) {
            restated = self.shell(&original.text, folder);
        }
        let is_restored = is_changed && self.restores(&path, exemption);
        if !is_restored && (is_changed || restated == original.text) {
            return None;
        }
        original.text = restated;
        let above = &written[..written.rfind('/').map_or(0, |slash| slash + 1)];
        let name = self.copy(&path, original);
        let selector = &word.text[written.len()..];
        Some((word.span.clone(), quote(&format!("{above}{name}{selector}"))))
    }

    fn task_file(&mut self, command: &Command, files: &[&str], flag: &str) -> Option<Edit> {
        let (path, original) = self.first_original(&command.folder, files)?;
        if self.now(&path).as_ref() == Some(&original.text) || !self.restores(&path, Mention::Named)
        {
            return None;
        }
        let end = command.program.span.end;
        Some((end..end, format!(" {flag} {}", quote(&self.copy(&path, original)))))
    }

    /// The path that the baseline has for what is called `written` in `folder`.
    pub fn path(&self, folder: &Path, written: &str) -> PathBuf {
        let path = tidy(&self.site.root.join(folder).join(written));
        let inside = path.strip_prefix(&self.site.root).or(path.strip_prefix(&self.site.project));
        inside.unwrap_or(&path).to_owned()
    }

    /// What `path` held when it was first asked for.
    pub fn original(&mut self, path: &Path) -> Option<Script> {
        if names::is_generated(path) || path.to_str().is_none() {
            return None;
        }
        self.baseline.scripts.entry(path.into()).or_insert_with(|| self.site.read(path)).clone()
    }

    /// The first of `files` that `folder` had.
    pub fn first_original(&mut self, folder: &Path, files: &[&str]) -> Option<(PathBuf, Script)> {
        files.iter().find_map(|name| {
            let path = self.path(folder, name);
            self.original(&path).map(|original| (path, original))
        })
    }

    pub fn now(&self, path: &Path) -> Option<String> {
        self.site.read(path).map(|script| script.text)
    }

    /// Notes that `path` has changed, and says whether the check is to see the original.
    pub fn restores(&mut self, path: &Path, exemption: Mention) -> bool {
        let is_assigned = names::mention(&self.site.task, path) >= exemption;
        let list = if is_assigned { &mut self.assigned } else { &mut self.restored };
        list.insert(path.display().to_string());
        !is_assigned
    }

    /// Plans a file with `content` beside `path`, and returns its name.
    pub fn copy(&mut self, path: &Path, content: Script) -> String {
        let name = names::copy_of(path, &self.site.owner);
        self.copies.insert(path.with_file_name(&name), content);
        name
    }
}

/// The file in `tests/test_a.py::test_one`.
fn without_selector(word: &str) -> &str {
    word.split("::").next().unwrap_or(word)
}
