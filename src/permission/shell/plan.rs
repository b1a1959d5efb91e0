//! A call taken apart into the commands that it runs and the files that it touches.

use std::path::{Path, PathBuf};

use super::command::{Command, CommandPattern, Input};
use super::git::Invocation;
use super::parse::parse;
use super::programs::{self, exists};
use super::variables::Variables;
use super::word::{HOLE, Word};
use super::wrappers::{self, Inner, MOST_INNER};
use crate::permission::call::{Action, Call, Scope};
use crate::permission::rule::Access;
use crate::util::path::{resolve, tidy};

/// The most working folders that one script is followed into.
const MOST_FOLDERS: usize = 16;
const STREAMS: &[&str] = &["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

#[derive(Default)]
pub struct Plan {
    /// The commands that are written out. Each needs leave.
    pub steps: Vec<Step>,
    /// Commands that those may run in turn. Only deny and ask rules see them.
    inner: Vec<Step>,
    /// The file of a file tool, or the targets of redirects.
    pub files: Vec<Touch>,
    /// Why the script as a whole cannot be read.
    pub unreadable: Option<String>,
    /// Why `files` is incomplete.
    pub unknown_file: Option<String>,
    /// It writes to a repository that confinement guards.
    pub writes_repository: bool,
    /// It makes a repository of its own, which its later git commands elsewhere are taken to be in.
    has_own_repository: bool,
    /// The script, and those inside it.
    text: String,
    /// Some of that text may hold commands that were not found.
    is_misread: bool,
    /// Commands with a part that is not known, each with what was written.
    unsettled: Vec<(Command, String)>,
    variables: Variables,
}

pub struct Step {
    pub command: Command,
    /// It does nothing but `touches`. Otherwise they are a guess.
    pub is_known: bool,
    pub touches: Vec<Touch>,
}

pub struct Touch {
    pub path: PathBuf,
    pub access: Access,
    /// If it is a folder, all inside is touched too.
    pub is_deep: bool,
}

impl Plan {
    pub fn of(call: &Call<'_>) -> Self {
        let file = |path: &PathBuf, access| Self {
            files: vec![Touch { path: path.clone(), access, is_deep: false }],
            ..Self::default()
        };
        match call.action {
            Action::Read(path) => file(path, Access::Read),
            Action::Edit(path) => file(path, Access::Edit),
            Action::Shell(text) => Self::of_script(text, call.scope),
            _ => Self::default(),
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().chain(&self.inner).map(|step| &step.command)
    }

    pub fn touches(&self) -> impl Iterator<Item = &Touch> {
        self.steps.iter().chain(&self.inner).flat_map(|step| &step.touches).chain(&self.files)
    }

    /// Why `pattern` may match something that is not known until the script runs, if it may.
    pub fn doubt(&self, pattern: &CommandPattern) -> Option<String> {
        let unsettled =
            self.unsettled.iter().find(|(command, _)| pattern.could_catch(command, &self.text));
        if let Some((_, written)) = unsettled {
            return Some(format!("part of `{written}` is not known until it runs"));
        }
        (self.is_misread && pattern.is_in(&self.text))
            .then(|| "the command has its words, in a place that cannot be checked".into())
    }

    pub fn of_script(text: &str, scope: &Scope) -> Self {
        let script = parse(text);
        let unreadable = script.unreadable;
        let is_misread = script.is_misread;
        let mut plan = Self { unreadable, is_misread, text: text.to_owned(), ..Self::default() };
        plan.variables.learn(script.bindings);
        let mut place = Place { scope, folders: vec![scope.cwd.clone()], is_certain: true };
        for (index, command) in script.commands.into_iter().enumerate() {
            plan.look_inside(&command, &place);
            let peeled = wrappers::peel(&command);
            let mut step = place.step(&peeled);
            if matches!(peeled.program(), "cd" | "pushd" | "popd") {
                let leads = index == 0 && script.first_leads && command.program() == "cd";
                place.is_certain &= !script.has_loop;
                step = place.change_folder(&peeled, leads);
            }
            // `nohup` may write a file of its own.
            step.is_known &= command.has_safe_assignments()
                && !script.has_unknown_input
                && !command.words.iter().any(|word| word.text == "nohup");
            plan.steps.push(Step { command, ..step });
        }
        for (access, word) in &script.redirects {
            if !place.redirect(*access, word, &mut plan.files) {
                let why = format!("the file `{}` is not known until the command runs", word.source);
                plan.unknown_file = Some(why);
                plan.add_inner_redirect(*access, word, &place);
            }
        }
        plan.distrust_new_options();
        plan
    }

    /// Adds the other spellings of a command, and what it runs in turn.
    fn look_inside(&mut self, written: &Command, place: &Place<'_>) {
        let is_plain = written.words.iter().all(|word| word.expansions.is_empty());
        let mut pending = self.spelled(written);
        let mut room = MOST_INNER * pending.len();
        let mut is_step = is_plain;
        while let Some((inner, input)) = pending.pop() {
            if room == 0 {
                return self.unsettle(&Command::of(&[Word::filled(&HOLE.to_string())]), written);
            }
            room -= 1;
            let command = match inner {
                Inner::Command(command) => {
                    self.follow_git(&command, place);
                    command
                }
                Inner::Git(command) => command,
                Inner::Script(text) => {
                    let commands = self.add_script(&text, place);
                    // A long script is not a deep one.
                    room += commands.len().min(MOST_INNER.pow(2).saturating_sub(self.inner.len()));
                    pending.extend(commands);
                    continue;
                }
                Inner::Input => {
                    let scripts = self.scripts_in(&input).into_iter();
                    pending.extend(scripts.map(|text| (Inner::Script(text), Input::Unknown)));
                    continue;
                }
            };
            pending
                .extend(wrappers::inside(&command).into_iter().map(|inner| (inner, input.clone())));
            self.unsettle(&command, written);
            if !std::mem::take(&mut is_step) {
                self.inner.push(place.step(&command));
            }
        }
    }

    fn spelled(&self, command: &Command) -> Vec<(Inner, Input)> {
        let spellings = self.variables.spell(command).into_iter();
        spellings.map(|spelling| (Inner::Command(spelling), command.input.clone())).collect()
    }

    fn unsettle(&mut self, command: &Command, written: &Command) {
        if !command.words.iter().all(Word::is_literal) {
            self.unsettled
                .push((command.clone(), crate::util::text::one_line(&written.source(), 200)));
        }
    }

    /// Reads a script inside the script, and gives its commands.
    fn add_script(&mut self, text: &str, place: &Place<'_>) -> Vec<(Inner, Input)> {
        let script = parse(text);
        self.text.extend(["\n", text]);
        self.is_misread |= script.is_misread;
        self.variables.learn(script.bindings);
        script
            .redirects
            .iter()
            .for_each(|(access, word)| self.add_inner_redirect(*access, word, place));
        script.commands.iter().rev().flat_map(|command| self.spelled(command)).collect()
    }

    fn scripts_in(&self, input: &Input) -> Vec<String> {
        let text = |words: Vec<Word>| {
            words.into_iter().map(|word| word.text).collect::<Vec<_>>().join(" ")
        };
        match input {
            Input::File => Vec::new(),
            Input::Unknown => vec![HOLE.into()],
            Input::Text(word) => self.variables.spell_word(word).into_iter().map(text).collect(),
        }
    }

    fn add_inner_redirect(&mut self, access: Access, word: &Word, place: &Place<'_>) {
        let mut touches = Vec::new();
        for word in self.variables.spell_word(word).iter().flatten() {
            place.redirect(access, word, &mut touches);
        }
        self.inner.push(Step { command: Command::default(), is_known: false, touches });
    }

    fn follow_git(&mut self, command: &Command, place: &Place<'_>) {
        let scope = place.scope;
        let Some(folder) = place.folders.last() else { return };
        let Some(("git", arguments)) =
            command.words.split_first().map(|(first, rest)| (&*first.text, rest))
        else {
            return;
        };
        let Some(git) = Invocation::new(arguments, folder) else { return };
        let is_elsewhere = !place.is_certain || git.folder != scope.cwd;
        self.has_own_repository |=
            git.starts_another_repository(if is_elsewhere { Path::new("") } else { &scope.cwd });
        self.writes_repository |=
            !(self.has_own_repository && is_elsewhere) && git.writes_guarded_repository(scope);
        let read = |path| Touch { path, access: Access::Read, is_deep: false };
        let touches = git.files_in_history().into_iter().map(read).collect();
        self.inner.push(Step { command: Command::default(), is_known: false, touches });
    }

    /// A file that the script makes is not there yet, so a later glob may match more than was
    /// seen. That matters only if its name reads as an option.
    fn distrust_new_options(&mut self) {
        let reads_as_option = |touch: &Touch| {
            let mut names = touch.path.iter().map(|name| name.as_encoded_bytes());
            touch.access == Access::Edit && names.any(|name| name.starts_with(b"-"))
        };
        if self.touches().any(reads_as_option) {
            for step in &mut self.steps {
                step.is_known &= !step.command.words.iter().any(|word| word.is_glob);
            }
        }
    }
}

/// Where a script may be, since any `cd` may fail or be skipped.
struct Place<'a> {
    scope: &'a Scope,
    folders: Vec<PathBuf>,
    /// It is in one of `folders`.
    is_certain: bool,
}

impl Place<'_> {
    fn step(&self, command: &Command) -> Step {
        let is_known = self.is_certain && command.words.first().is_none_or(Word::is_literal);
        let mut step = Step { command: command.clone(), is_known, touches: Vec::new() };
        if !command.words.is_empty() {
            self.folders.iter().for_each(|folder| self.add_touches(&mut step, folder));
        }
        step
    }

    fn add_touches(&self, step: &mut Step, folder: &Path) {
        let mut arguments = Vec::new();
        let mut listed = Vec::new();
        for word in &step.command.words[1..] {
            let expanded = word.expand(folder, &self.scope.home);
            step.is_known &= expanded.is_some();
            let expanded = expanded.unwrap_or_else(|| vec![word.text.clone()]);
            if word.is_glob {
                listed.extend_from_slice(&expanded);
            }
            arguments.extend(expanded);
        }
        let mut usage =
            programs::usage(step.command.program(), &arguments, folder, &self.scope.cwd);
        step.is_known &= usage.is_known;
        if !step.is_known {
            // Any argument may be a file, but only one that exists can be given away.
            usage.reads.retain(|path| path.contains([':', '=', '@']) || exists(folder, path));
        }
        // A file may be named inside an argument, as in `--file=x`, `HEAD:x` and `@x`.
        let tails = usage.reads.iter().filter_map(|path| Some(path.split_once([':', '=', '@'])?.1));
        let tails = tails.filter(|tail| !matches!(*tail, "" | "/"));
        listed.extend(tails.filter(|tail| exists(folder, tail)).map(str::to_owned));
        let reads = usage.reads.iter().chain(&listed).map(|path| (path, Access::Read));
        for (path, access) in reads.chain(usage.edits.iter().map(|path| (path, Access::Edit))) {
            if !STREAMS.contains(&path.as_str()) {
                let path = folder.join(path);
                // Here `self` is this process, and there it is the command.
                step.is_known &= !tidy(&path).starts_with("/proc");
                step.touches.push(Touch { path, access, is_deep: usage.is_deep });
            }
        }
    }

    /// Follows `cd`. One that `leads` the script has happened before anything else runs.
    fn change_folder(&mut self, command: &Command, leads: bool) -> Step {
        let target = match &command.words[..] {
            [cd, to] if cd.text == "cd" && to.is_literal() && !to.text.starts_with('-') => {
                to.expand(&self.scope.cwd, &self.scope.home).and_then(|mut paths| paths.pop())
            }
            _ => None,
        };
        let reached: Vec<PathBuf> = (self.folders.iter())
            .filter_map(|folder| Some(folder.join(target.as_ref()?)))
            .collect();
        // Bash takes `link/..` back to where the link is, and the kernel does not.
        self.is_certain &= target.is_some()
            && self.folders.len() < MOST_FOLDERS
            && reached.iter().all(|folder| resolve(folder) == resolve(&tidy(folder)));
        if leads && reached.iter().any(|folder| folder.join(".").metadata().is_ok()) {
            self.folders.clear();
        }
        if self.folders.len() < MOST_FOLDERS {
            self.folders.extend(reached.iter().map(|folder| tidy(folder)));
        }
        let touch = |path| Touch { path, access: Access::Read, is_deep: false };
        let touches = reached.into_iter().map(touch).collect();
        Step { command: command.clone(), is_known: self.is_certain, touches }
    }

    /// Adds the files that a redirect may open. False if there may be others.
    fn redirect(&self, access: Access, word: &Word, touches: &mut Vec<Touch>) -> bool {
        if STREAMS.contains(&word.text.as_str()) {
            return true;
        }
        let mut is_complete = self.is_certain || word.text.starts_with('/');
        for folder in &self.folders {
            let paths = word.expand(folder, &self.scope.home);
            is_complete &= paths.is_some();
            for path in paths.into_iter().flatten().map(|path| folder.join(path)) {
                is_complete &= !tidy(&path).starts_with("/proc");
                touches.push(Touch { path, access, is_deep: false });
            }
        }
        is_complete
    }
}
