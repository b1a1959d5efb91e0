//! Walking the files under a path as ripgrep does, for Glob and Grep.

use std::path::{Path, PathBuf};

use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::Context;

/// A walk stops once it has found this much; nobody reads so far.
const ENOUGH: usize = 20_000;

/// What was found in each file, in the order of their paths.
pub struct Found<T> {
    pub files: Vec<(PathBuf, Vec<T>)>,
    /// The walk stopped early.
    pub partial: bool,
}

/// A walk of `root` that respects ignore files, and enters hidden folders other than `.git`.
pub fn walk(root: &Path) -> Result<WalkBuilder, String> {
    if !root.exists() {
        return Err(format!("There is no file or folder {}.", root.display()));
    }
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    Ok(walk)
}

/// Shows each file that the agent may read to an examiner, of which each thread makes its own.
pub fn examine<T: Send, E: FnMut(&Path) -> Vec<T> + Send>(
    cx: &Context,
    walk: &WalkBuilder,
    examiner: impl Fn() -> E,
) -> Found<T> {
    let (scope, rules) = (cx.scope(), cx.commons.rules.read().clone());
    let secrets = cx.real_secret_paths();
    let is_hidden = |path: &Path| {
        rules.hides(path, &scope) || secrets.iter().any(|secret| path.starts_with(secret))
    };
    let found = Mutex::new((Vec::new(), 0));
    walk.build_parallel().run(|| {
        let (mut examine, found, is_hidden) = (examiner(), &found, &is_hidden);
        Box::new(move |entry| {
            let Some(file) =
                entry.ok().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
            else {
                return if cx.ended.is_cancelled() { WalkState::Quit } else { WalkState::Continue };
            };
            let items = examine(file.path());
            if items.is_empty() || is_hidden(file.path()) {
                return WalkState::Continue;
            }
            let (files, count) = &mut *found.lock();
            *count += items.len();
            files.push((file.into_path(), items));
            if *count < ENOUGH { WalkState::Continue } else { WalkState::Quit }
        })
    });
    let (mut files, count): (Vec<(PathBuf, _)>, _) = found.into_inner();
    files.sort_by(|left, right| left.0.cmp(&right.0));
    Found { files, partial: count >= ENOUGH }
}

/// Names the files under `root`, which the model asked for as `asked`, from its working folder.
pub fn namer(cx: &Context, asked: &str, root: &Path) -> impl Fn(&Path) -> String + use<> {
    let (cwd, asked, root) = (cx.cwd(), cx.absolute(asked), root.to_owned());
    move |path| {
        let path: PathBuf =
            asked.join(path.strip_prefix(&root).unwrap_or(path)).components().collect();
        path.strip_prefix(&cwd).unwrap_or(&path).display().to_string()
    }
}

/// `limit` of the `lines` from `offset` on, within `room` bytes, and a note of what is left out.
pub fn page(lines: Vec<String>, partial: bool, offset: usize, limit: usize, room: usize) -> String {
    let (total, mut size) = (lines.len(), 0);
    let fits = |line: &String| {
        size += line.len() + 1;
        size <= room
    };
    let mut shown: Vec<String> =
        lines.into_iter().skip(offset).take(limit).take_while(fits).collect();
    if partial || shown.len() < total {
        let total = format!("{total}{}", if partial { " or more" } else { "" });
        shown.push(format!("[{} of {total} shown. Narrow the search to see others.]", shown.len()));
    }
    shown.join("\n")
}
