//! Where a path really leads.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
const NOWHERE: &str = "/dev/null/(a loop of links)";

/// `path` made absolute, with links and `..` resolved as the kernel would. Its end need not exist,
/// and a dangling link is followed to where a write through it would land.
///
/// Links that form a loop lead to a path that is in no project and cannot be opened or made.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    walk(PathBuf::new(), &path, true, read_link).unwrap_or_else(|| NOWHERE.into())
}

/// [`resolve`] for paths of which many lie in `folder`, which is resolved only once.
pub fn resolve_all(paths: &[PathBuf], folder: &Path) -> Vec<PathBuf> {
    let real_folder = resolve(folder);
    let resolve_one = |path: &PathBuf| {
        let rest = path.strip_prefix(folder).ok();
        let walked = rest.and_then(|rest| walk(real_folder.clone(), rest, true, read_link));
        walked.unwrap_or_else(|| resolve(path))
    };
    paths.iter().map(resolve_one).collect()
}

/// `path` without `.` and `..`, whatever is on the disk.
pub fn tidy(path: &Path) -> PathBuf {
    walk(PathBuf::new(), path, false, |_| None).unwrap_or_default()
}

pub fn read_link(path: &Path) -> Option<PathBuf> {
    path.read_link().ok()
}

/// Walks `path` from the real folder `at` as the kernel would. `None` if its links form a loop.
pub fn walk(
    mut at: PathBuf,
    path: &Path,
    follow_last: bool,
    read_link: impl Fn(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let mut rest = path.to_owned();
    'links: for _ in 0..=MOST_LINKS {
        let mut parts = rest.components();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir | Component::Prefix(_) => {}
                Component::RootDir => at = "/".into(),
                Component::ParentDir => _ = at.pop(),
                Component::Normal(name) => {
                    at.push(name);
                    let follow = follow_last || parts.clone().next().is_some();
                    if follow && let Some(target) = read_link(&at) {
                        at.pop();
                        rest = target.join(parts.as_path());
                        continue 'links;
                    }
                }
            }
        }
        return Some(at);
    }
    None
}

/// `path` as it would be in the folder `to`, if it is in the folder `from`.
pub fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
}

/// [`rebase_in`], for a string.
pub fn rebase_text(text: &str, from: &Path, to: &Path) -> String {
    String::from_utf8_lossy(&rebase_in(text.as_bytes(), from, to)).into_owned()
}

/// `text` with each mention of the folder `from`, or of a path in it, leading to `to` instead.
pub fn rebase_in(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    let from = from.as_os_str().as_bytes();
    let to = to.as_os_str().as_bytes();
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte) || *byte > 127;
    let mut rebased = Vec::with_capacity(text.len());
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        // `to` may itself lie in `from`.
        let found =
            [to, from].into_iter().filter(|it| rest.starts_with(it)).max_by_key(|it| it.len());
        match found {
            Some(folder)
                if !rest.get(folder.len()).is_some_and(is_in_name)
                    && !text[..at].last().is_some_and(is_in_name) =>
            {
                rebased.extend(to);
                at += folder.len();
            }
            _ => {
                rebased.push(text[at]);
                at += 1;
            }
        }
    }
    rebased
}
