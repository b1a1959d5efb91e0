//! Listing the files under a folder, without leaving an untrusted project.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::problem::Problem;
use crate::config::Places;

/// Lists files under folders, following links and visiting nothing twice.
#[derive(Default)]
pub struct Lister {
    /// Real paths. They are quicker to hash whole than part by part.
    seen: HashSet<OsString>,
    pub links_out: Vec<PathBuf>,
    pub problems: Vec<Problem>,
}

impl Lister {
    /// The files with these extensions, shallowest first and then by name.
    pub fn under(&mut self, top: &Path, extensions: &[&str], fence: Option<&Path>) -> Vec<PathBuf> {
        let real = if top.is_dir() { self.follow(top, fence) } else { None };
        real.map_or_else(Vec::new, |real| self.walk(top, real, extensions, fence))
    }

    /// The file at `path`, or those under it. Only its last part may be a link.
    pub fn at_or_under(&mut self, path: &Path, extensions: &[&str]) -> Vec<PathBuf> {
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            return self.walk(path, path.to_owned(), extensions, None);
        }
        if !path.is_file() {
            return self.under(path, extensions, None);
        }
        if self.seen.insert(path.into()) { vec![path.to_owned()] } else { Vec::new() }
    }

    fn walk(
        &mut self,
        top: &Path,
        real_top: PathBuf,
        extensions: &[&str],
        fence: Option<&Path>,
    ) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut folders = VecDeque::from([(top.to_owned(), real_top)]);
        while let Some((folder, real_folder)) = folders.pop_front() {
            if !self.seen.insert(real_folder.clone().into()) {
                continue;
            }
            let mut entries: Vec<_> = match folder.read_dir() {
                Ok(entries) => {
                    entries.flatten().map(|entry| (entry.file_name(), entry.file_type())).collect()
                }
                Err(error) => {
                    self.problems.push(Problem::error(
                        folder,
                        format!("the folder cannot be read: {error}"),
                    ));
                    continue;
                }
            };
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            for (name, kind) in entries {
                let Ok(kind) = kind else { continue };
                let path = folder.join(&name);
                let is_folder = kind.is_dir() || (kind.is_symlink() && path.is_dir());
                let extension = path.extension().unwrap_or_default();
                let is_wanted = is_folder
                    || extensions.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted));
                if !is_wanted || name.as_encoded_bytes().starts_with(b".") || name == "node_modules"
                {
                    continue;
                }
                let real = if kind.is_symlink() {
                    self.follow(&path, fence)
                } else {
                    Some(real_folder.join(name))
                };
                match real {
                    Some(real) if is_folder => folders.push_back((path, real)),
                    Some(real) if self.seen.insert(real.clone().into()) => files.push(path),
                    _ => {}
                }
            }
        }
        files
    }

    fn follow(&mut self, path: &Path, fence: Option<&Path>) -> Option<PathBuf> {
        match path.canonicalize() {
            Ok(real) if fence.is_none_or(|root| real.starts_with(root)) => return Some(real),
            Ok(_) => self.links_out.push(path.to_owned()),
            Err(error) => {
                self.problems.push(Problem::error(path, format!("the link leads nowhere: {error}")))
            }
        }
        None
    }
}

/// The remark on a link that leaves an untrusted project.
pub fn link_out(path: &Path) -> Problem {
    Problem::warning(path, "held back until you run `deputize trust`: it leads outside the project")
}

/// The project's folders from the working one up to the root.
pub fn project_folders(places: &Places) -> impl Iterator<Item = &Path> {
    places.cwd.ancestors().take_while(|folder| folder.starts_with(&places.root))
}

pub fn expand_home(path: &Path, places: &Places) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| places.home.join(rest))
}

/// Whether `path`, which need not exist, stays in `root` when its links are followed.
pub fn is_within(path: &Path, root: &Path) -> bool {
    let Some(existing) = path.ancestors().find(|part| part.symlink_metadata().is_ok()) else {
        return false;
    };
    let missing = path.strip_prefix(existing).unwrap_or(path);
    existing.canonicalize().is_ok_and(|real| real.starts_with(root))
        && missing.components().all(|part| part != Component::ParentDir)
}
