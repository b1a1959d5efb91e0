//! Where a path really leads, and which paths are protected.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use super::call::Scope;

/// More links than any kernel follows, so a path that is given up on cannot be opened either.
const MOST_LINKS: usize = 64;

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

/// `path` made absolute, with links and `..` resolved as the kernel would. The tail need not
/// exist, and a dangling link is followed to where a write through it would land.
pub fn resolve(path: &Path) -> PathBuf {
    resolve_from(PathBuf::new(), &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
}

/// [`resolve`] for paths of which many lie in `folder`, which is resolved only once.
pub fn resolve_all(paths: &[PathBuf], folder: &Path) -> Vec<PathBuf> {
    let real_folder = resolve(folder);
    let resolve_one = |path: &PathBuf| match path.strip_prefix(folder) {
        Ok(rest) => resolve_from(real_folder.clone(), rest),
        Err(_) => resolve(path),
    };
    paths.iter().map(resolve_one).collect()
}

fn resolve_from(mut real: PathBuf, path: &Path) -> PathBuf {
    let mut links_left = MOST_LINKS;
    follow(&mut real, path, &mut links_left);
    real
}

fn follow(real: &mut PathBuf, path: &Path, links_left: &mut usize) {
    for component in path.components() {
        step(real, component);
        if matches!(component, Component::Normal(_))
            && *links_left > 0
            && let Ok(target) = real.read_link()
        {
            *links_left -= 1;
            real.pop();
            follow(real, &target, links_left);
        }
    }
}

/// `path` without `.` and `..`, whatever is on the disk.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    path.components().for_each(|component| step(&mut tidy, component));
    tidy
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        other => path.push(other),
    }
}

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
