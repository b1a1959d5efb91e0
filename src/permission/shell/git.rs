//! The uses of git that only read.

use std::path::{Path, PathBuf};

use super::programs::{Options, operands};
use crate::path::resolve;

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
        "ls-files" => Options("cdmosz", "cached deleted modified others stage exclude-standard"),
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
