//! Which paths are protected.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::call::Scope;

/// Files and folders whose content some program runs or obeys without being asked.
#[rustfmt::skip]
const PROTECTED: &[&str] = &[
    ".git", ".gitconfig", ".gitmodules", ".husky", ".githooks", ".pre-commit-config.yaml",
    ".deputize", ".claude", ".claude.json", ".mcp.json", ".agents", ".verdent", ".codex",
    ".opencode", "opencode.json", "opencode.jsonc", ".gemini", ".copilot", ".github/agents",
    ".cursor", ".config/opencode", ".config/git", ".config/fish",
    ".vscode", ".idea", ".devcontainer", ".devcontainer.json",
    ".cargo", ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", ".ripgreprc", ".envrc", ".ssh",
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout",
];

/// The protected names at a project's root, whether or not they exist.
fn protected_paths(root: &Path) -> Vec<PathBuf> {
    PROTECTED.iter().map(|name| root.join(name)).collect()
}

/// The protected paths for the kernel to guard, in work that began in `start`. It cannot guard the
/// names at any depth, since packages that builds unpack hold them too. These are the ones that
/// the next run obeys.
pub fn guarded_paths(scope: &Scope, start: &Path) -> Vec<PathBuf> {
    let is_inside =
        |folder: &&Path| scope.folders.iter().any(|top| folder.starts_with(top) && folder != top);
    let tops = scope.folders.iter().map(PathBuf::as_path);
    tops.chain(start.ancestors().filter(is_inside)).flat_map(protected_paths).collect()
}

/// Whether a write to `path` needs the user's word, whatever the allow rules say.
pub fn is_protected(path: &Path, scope: &Scope) -> bool {
    let target = scope.target(path);
    if has_protected_name(&target.named) || has_protected_name(&target.real) {
        return true;
    }
    // A protected name is often a link, to a folder of dotfiles or of shared agents.
    let links = (scope.folders.iter().chain([&scope.home]))
        .flat_map(|folder| protected_paths(folder))
        .filter(|path| path.is_symlink());
    (scope.protected.iter().cloned().chain(links))
        .any(|protected| begins(target.real.iter(), &scope.target(&protected).real))
}

fn has_protected_name(path: &Path) -> bool {
    let names: Vec<&OsStr> = path.iter().collect();
    (0..names.len()).any(|start| {
        let is = |protected: &str| begins(names[start..].iter().copied(), Path::new(protected));
        !is(".claude/worktrees") && PROTECTED.iter().copied().any(is)
    })
}

/// Whether `names` begin with those of `prefix`, in any letter case.
fn begins<'a>(mut names: impl Iterator<Item = &'a OsStr>, prefix: &Path) -> bool {
    prefix.iter().all(|wanted| names.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
}
