//! What a program's exit code means, as far as its name and arguments tell.

use crate::util::text::words;

/// Programs that only start the next one, and the words that they take for it.
const LAUNCHERS: &str = "env time timeout nice sudo xargs npx pnpx bunx uvx uv poetry pipenv pdm hatch \
    bundle run exec coverage bash sh node";
const JUDGES: &str = "pytest py.test unittest tox nox mypy pyright ruff flake8 pylint bandit pip-audit \
    jest vitest mocha ava playwright tsc eslint biome rspec rubocop phpunit ctest make cmake ninja \
    bazel gradle gradlew mvn mvnw golangci-lint shellcheck cc gcc g++ clang clang++ rustc javac \
    sbt xcodebuild webpack build bats phpstan staticcheck stylelint oxlint markdownlint yamllint \
    hadolint actionlint tflint govulncheck gosec semgrep trivy gitleaks brakeman bundler-audit \
    osv-scanner";
/// Programs that judge when one of [`VERBS`] follows.
const RUNNERS: &str = "cargo go npm pnpm yarn bun deno dotnet swift mix rake just composer zig \
    docker terraform helm vite next turbo nx meson flutter dart cabal stack manage.py rails";
const VERBS: &str = "test tests nextest build check checks typecheck lint clippy vet audit verify \
    validate compile e2e";
/// A script in a folder of such a name judges.
const FOLDERS: &str = "test tests checks";
const SERVING: &str = "watch watchall w serve server dev start up bootrun continuous";
/// Exit code 1 means that nothing was found.
const SEARCHES: &str = "grep egrep fgrep zgrep rg ag ack pgrep pidof lsof which type command test [ \
    check-ignore printenv";
const EARLY_READERS: &str = "head grep egrep fgrep rg sed awk read true";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// A simple command, from the program that does its work.
#[derive(Default)]
pub struct Program<'a> {
    path: &'a str,
    arguments: Vec<&'a str>,
    by_xargs: bool,
}

impl<'a> Program<'a> {
    pub fn new(mut command: Vec<&'a str>) -> Self {
        let leads_on = |word: &str| {
            let name = file_name(word);
            let is_python = name.trim_end_matches(|c: char| !c.is_alphabetic()) == "python";
            let is_setting = word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit());
            let is_option = word.starts_with('-') && word != "--test";
            is_in(LAUNCHERS, name) || is_python || is_setting || is_option
        };
        let Some(at) = command.iter().position(|word| !leads_on(word)) else {
            return Self::default();
        };
        let arguments = command.split_off(at + 1);
        Self { path: command[at], arguments, by_xargs: command.contains(&"xargs") }
    }

    /// Its name, or for git that of the subcommand.
    fn name(&self) -> &str {
        match file_name(self.path) {
            "git" => self.operands().next().unwrap_or("git"),
            name => name,
        }
    }

    fn operands(&self) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().copied().filter(|word| !word.starts_with(['-', '+']))
    }

    /// The script that it is given as one word, as in `sh -c "npm test"`.
    pub fn script(&self) -> Option<&'a str> {
        self.path.contains(' ').then_some(self.path)
    }

    /// Its name and arguments, the same however it was launched.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        let name = file_name(self.path);
        let is_installed = is_in(JUDGES, name) || is_in(RUNNERS, name);
        let program = if is_installed { name } else { self.path.trim_start_matches("./") };
        std::iter::once(program).chain(self.arguments.iter().copied())
    }

    /// Whether it tests, builds, lints or audits.
    pub fn judges(&self) -> bool {
        if self.arguments.iter().any(|word| is_in("--version --help", word)) {
            return false;
        }
        let name = file_name(self.path);
        let has_verb = |text: &str| words(text).any(|word| is_in(VERBS, &word));
        let is_script = self.path.contains(['/', '.']) && !self.path.contains(' ');
        let folder = self.path.rsplit('/').nth(1).unwrap_or_default();
        // `npm run test` names a script, where `cargo run test` gives a program an argument.
        let is_own = |word: &&str| *word != "run" || !is_in("npm pnpm yarn bun", name);
        let runs_judge = |word: &str| has_verb(word) || is_in(JUDGES, word);
        is_in(JUDGES, name)
            || name == "--test"
            || (is_in(RUNNERS, name) && self.operands().filter(is_own).take(2).any(runs_judge))
            || (is_script && (has_verb(name) || words(folder).any(|word| is_in(FOLDERS, &word))))
            || self.arguments.contains(&"--check")
    }

    /// Whether it judges and then ends, as `make serve` and `tsc --watch` do not.
    pub fn is_finite_judge(&self) -> bool {
        let mut words = self.arguments.iter().flat_map(|argument| words(argument));
        let is_script_runner = is_in(RUNNERS, self.name());
        let stays = |word: String| is_in(SERVING, &word) || (word == "run" && !is_script_runner);
        self.judges() && !words.any(stays)
    }

    /// Whether `code` only says that it found nothing.
    pub fn found_nothing(&self, code: i32) -> bool {
        is_in(SEARCHES, self.name()) && code == if self.by_xargs { 123 } else { 1 }
    }

    /// Whether `code` only says that it found a difference.
    pub fn found_difference(&self, code: i32) -> bool {
        is_in("diff cmp", self.name()) && code == 1
    }

    /// Whether it may end before its input does.
    pub fn may_stop_reading(&self) -> bool {
        is_in(EARLY_READERS, self.name())
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
