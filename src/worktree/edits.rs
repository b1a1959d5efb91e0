//! What a merge did to each file, for a caller that records it.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// A file's content, or `None` where there is no file.
type Content = Option<Vec<u8>>;

/// A file's path from the root, with its content before and after.
pub type Edit = (PathBuf, Content, Content);

pub struct Edits {
    read: fn(&Path) -> io::Result<Content>,
    made: Mutex<Vec<Edit>>,
}

impl Edits {
    /// Notes each file that `read` can read.
    pub fn new(read: fn(&Path) -> io::Result<Content>) -> Self {
        Self { read, made: Mutex::default() }
    }

    /// The edit that would make `path` under `root` what it is under `staged`.
    pub(super) fn foresee(&self, root: &Path, staged: &Path, path: &Path) -> Option<Edit> {
        let [before, after] = [root, staged].map(|folder| (self.read)(&folder.join(path)).ok());
        Some((path.to_owned(), before?, after?)).filter(|(_, before, after)| before != after)
    }

    pub(super) fn add(&self, edit: Edit) {
        self.made.lock().push(edit);
    }

    pub fn take(&self) -> Vec<Edit> {
        std::mem::take(&mut self.made.lock())
    }
}
