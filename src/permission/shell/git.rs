//! The uses of git that only read, and those that write to a repository.

use std::path::{Path, PathBuf};

use super::programs::{Options, operands};
use super::word::Word;
use crate::permission::call::Scope;
use crate::util::path::resolve;

const HISTORY: Options = Options(
    "pubwsrziMCRn:U:S:G:L:",
    "oneline graph decorate no-decorate all branches tags remotes format pretty date abbrev \
     abbrev-commit author committer grep since until after before max-count skip reverse merges \
     no-merges first-parent follow left-right count stat shortstat numstat name-only name-status \
     summary patch no-patch cached staged merge-base check quiet exit-code unified word-diff \
     color no-color diff-filter find-renames no-renames ignore-all-space ignore-space-change \
     no-ext-diff relative",
);
const LISTS: Options =
    Options("arv", "list all remotes verbose show-current merged no-merged contains sort format");

fn options(subcommand: &str) -> Option<Options> {
    Some(match subcommand {
        "diff" | "log" | "show" | "rev-list" => HISTORY,
        "branch" => LISTS,
        "tag" => Options("ln", "list sort contains merged points-at"),
        "remote" => Options("v", "verbose"),
        "status" => Options("sbzu:", "short branch porcelain untracked-files ignored"),
        "blame" => Options("welsMCL:", "porcelain line-porcelain date"),
        "grep" => Options("EFPiwvclLnhHIoqe:A:B:C:", "cached line-number ignore-case count"),
        "ls-files" => {
            Options("cdmosz", "cached deleted modified others stage exclude-standard full-name")
        }
        "ls-tree" => Options("rdtlz", "name-only full-tree"),
        "shortlog" => Options("sne", "all since no-merges"),
        "describe" => Options("", "tags always abbrev dirty long"),
        "merge-base" => Options("", "is-ancestor fork-point all"),
        "rev-parse" => Options(
            "q",
            "abbrev-ref short verify quiet show-toplevel show-prefix git-dir is-inside-work-tree \
             symbolic-full-name",
        ),
        _ => return None,
    })
}

/// Whether the command only reads, and whether it prints the content of files.
pub fn usage(arguments: &[String], folder: &Path, cwd: &Path) -> (bool, bool) {
    let arguments = arguments.strip_prefix(&["--no-pager".to_owned()]).unwrap_or(arguments);
    let Some((subcommand, rest)) = arguments.split_first() else { return (false, false) };
    let has = |wanted: &[&str]| rest.iter().any(|argument| wanted.contains(&argument.as_str()));
    let is_harmless = match subcommand.as_str() {
        "stash" | "worktree" => rest == ["list"],
        // An operand is a name to create, or something to do.
        "branch" | "tag" | "remote" if !operands(rest).is_empty() && rest[0] != "--list" => false,
        other => options(other).is_some_and(|options| options.accept(rest)),
    };
    let asks_for_patch = rest.iter().any(|argument| match argument.strip_prefix("--") {
        Some(long) => {
            ["patch", "unified", "word-diff", "check"].iter().any(|o| long.starts_with(o))
        }
        None => argument.starts_with('-') && argument.contains(['p', 'u', 'U', 'L']),
    });
    let shows_content = match subcommand.as_str() {
        "diff" | "show" => asks_for_patch || !has(&["--stat", "--name-only", "--name-status"]),
        "log" => asks_for_patch,
        other => other == "grep",
    };
    (is_harmless && is_own_repository(folder, cwd), shows_content)
}

/// Git runs programs that a repository's settings name, and a project can hold a bare one.
fn is_own_repository(folder: &Path, cwd: &Path) -> bool {
    let found = repository(folder);
    found == repository(cwd) && found.is_none_or(|root| !root.join("HEAD").exists())
}

fn repository(folder: &Path) -> Option<PathBuf> {
    let is_repository = |path: &&Path| path.join(".git").exists() || path.join("HEAD").exists();
    resolve(folder).ancestors().find(is_repository).map(Path::to_owned)
}

/// Git's own options, and the rest of its arguments from the subcommand on.
pub fn split_options(arguments: &[Word]) -> (&[Word], &[Word]) {
    let mut at = 0;
    while let Some(word) = arguments.get(at).filter(|word| word.text.starts_with('-')) {
        let takes_value = matches!(word.text.as_str(), "-C" | "-c" | "--git-dir" | "--work-tree");
        at += 1 + usize::from(takes_value);
    }
    arguments.split_at(at.min(arguments.len()))
}

/// One use of git.
pub struct Invocation {
    /// Where it runs, after `-C`.
    pub folder: PathBuf,
    subcommand: String,
    arguments: Vec<String>,
}

impl Invocation {
    pub fn new(arguments: &[Word], folder: &Path) -> Option<Self> {
        let (options, rest) = split_options(arguments);
        let moves = options.windows(2).filter(|pair| pair[0].text == "-C");
        let folder = moves.fold(folder.to_owned(), |folder, pair| folder.join(&pair[1].text));
        let mut rest = rest.iter().map(|word| word.text.clone());
        Some(Self { folder, subcommand: rest.next()?, arguments: rest.collect() })
    }

    /// The files that it names as `REVISION:PATH`, whether or not they still exist.
    pub fn files_in_history(&self) -> Vec<PathBuf> {
        if !matches!(
            &*self.subcommand,
            "show" | "cat-file" | "diff" | "grep" | "archive" | "rev-parse"
        ) {
            return Vec::new();
        }
        let top = repository(&self.folder).unwrap_or(self.folder.clone());
        let file = |operand: &String| {
            // `:2:PATH` is a side of a conflict, and `:!PATH` leaves a file out.
            let (_, path) = operand
                .rsplit_once(':')
                .filter(|(_, path)| !path.starts_with(['/', '!', '^', '(']))?;
            let is_relative = path.starts_with("./") || path.starts_with("../");
            Some(if is_relative { &self.folder } else { &top }.join(path))
        };
        operands(&self.arguments).iter().filter_map(file).collect()
    }

    /// Whether it makes a repository other than the one for `cwd`.
    pub fn starts_another_repository(&self, cwd: &Path) -> bool {
        let names_a_folder =
            operands(&self.arguments).iter().any(|it| it != ".") && !self.has(&["-b"]);
        self.subcommand == "clone"
            || (self.subcommand == "init" && (self.folder != cwd || names_a_folder))
    }

    /// Whether it writes to a repository that a confined command cannot write to. One that merely
    /// lies inside a working folder is not guarded.
    pub fn writes_guarded_repository(&self, scope: &Scope) -> bool {
        let is_guarded = |root: PathBuf| {
            let is_inside = scope.folders.iter().any(|top| root.starts_with(top) && root != *top);
            !is_inside || root.join(".git").is_file()
        };
        match &*self.subcommand {
            "init" => !self.starts_another_repository(&scope.cwd),
            _ => self.writes() && repository(&self.folder).is_some_and(is_guarded),
        }
    }

    fn has(&self, wanted: &[&str]) -> bool {
        self.arguments.iter().any(|it| wanted.contains(&it.split('=').next().unwrap_or(it)))
    }

    fn writes(&self) -> bool {
        let operands = operands(&self.arguments);
        let does =
            |readers: &[&str]| operands.first().is_some_and(|verb| !readers.contains(&&**verb));
        if self.has(&["--help", "--dry-run"]) {
            return false;
        }
        match &*self.subcommand {
            "add" | "am" | "bisect" | "checkout" | "cherry-pick" | "commit" | "commit-tree"
            | "fetch" | "filter-branch" | "gc" | "maintenance" | "merge" | "mv" | "pack-refs"
            | "prune" | "pull" | "push" | "read-tree" | "rebase" | "repack" | "replace"
            | "reset" | "restore" | "revert" | "rm" | "stage" | "switch" | "update-index"
            | "update-ref" | "write-tree" => true,
            "apply" => {
                self.has(&["--index", "--cached", "--3way", "-3"]) && !self.has(&["--check"])
            }
            "hash-object" => self.has(&["-w"]),
            "stash" => operands.is_empty() || does(&["list", "show"]),
            "reflog" => self.has(&["expire", "delete", "drop"]),
            "lfs" => {
                self.has(&["install", "fetch", "pull", "push", "checkout", "migrate", "prune"])
            }
            "notes" | "remote" | "sparse-checkout" | "submodule" | "worktree" => {
                does(&["list", "show", "get-url", "status", "summary", "foreach"])
            }
            "symbolic-ref" => operands.len() > 1,
            "config" => {
                let reads =
                    self.has(&["get", "--get", "--get-all", "--get-regexp", "-f", "--file"]);
                (operands.len() > 1 && !reads)
                    || self.has(&["--unset", "--unset-all", "--remove-section"])
            }
            "branch" | "tag" => {
                let lists = self.has(&[
                    "-l",
                    "--list",
                    "--contains",
                    "--no-contains",
                    "--merged",
                    "--no-merged",
                    "--points-at",
                    "--sort",
                    "--format",
                    "--verify",
                ]);
                (!operands.is_empty() && !lists)
                    || self.has(&["--unset-upstream", "--set-upstream-to"])
            }
            _ => false,
        }
    }
}
