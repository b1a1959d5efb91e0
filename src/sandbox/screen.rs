//! Folders, such as the home, of which a command sees only some parts.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::policy::nearest;
use crate::util::path::{read_link, walk};

/// Where `folders` and `kept` nest, the longer path decides; `kept` wins a tie.
#[derive(Debug, Default)]
pub struct Screens {
    pub folders: Vec<PathBuf>,
    /// The real paths behind a screen that stay in sight.
    pub kept: Vec<PathBuf>,
    /// The links behind a screen that lead to what is in sight.
    pub links: Vec<PathBuf>,
}

impl Screens {
    /// Hides all in `folders`, which are real paths, but what is `needed`.
    pub fn new(mut folders: Vec<PathBuf>, needed: &[PathBuf]) -> Self {
        let links = RefCell::new(Vec::new());
        let follow =
            |link: &Path| read_link(link).inspect(|_| links.borrow_mut().push(link.into()));
        let mut real: Vec<_> =
            needed.iter().filter_map(|it| walk("/".into(), it, true, follow)).collect();
        real.sort();
        folders.retain(|folder| folder.parent().is_some() && !real.contains(folder));
        let mut screens = Self { folders, ..Self::default() };
        for path in real {
            if !screens.shows(&path) {
                screens.kept.push(path);
            }
        }
        let mut links: Vec<PathBuf> = links.into_inner();
        links.retain(|link| !screens.shows(link));
        links.sort();
        links.dedup();
        Self { links, ..screens }
    }

    /// Brings all of the real `folder` into sight, but for the screens inside it.
    pub fn keep(&mut self, folder: &Path) {
        self.folders.retain(|screened| screened != folder);
        let kept = std::mem::take(&mut self.kept);
        for path in [folder.to_owned()].into_iter().chain(kept) {
            if !self.shows(&path) {
                self.kept.push(path);
            }
        }
    }

    pub fn shows(&self, path: &Path) -> bool {
        let Some(folder) = nearest(path, &self.folders) else { return true };
        nearest(path, &self.kept).is_some_and(|kept| kept.starts_with(folder))
    }
}
