//! A check's scripts and the project's tests, as they were before an agent began.
//!
//! The agent's files are never moved. A script that has changed gets a copy of the original beside
//! it for as long as the check runs, and the command is rewritten to name that copy.

mod make;
mod names;
mod packages;
mod restate;
mod syntax;
mod test_files;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

use crate::util::disk::swap::Place;
use crate::util::path::resolve;
use crate::util::text::hash;
pub use names::is_copy;
use restate::Walk;
pub use syntax::quote;

const LARGEST_SCRIPT: u64 = 1 << 20;

/// What the files held. Paths are from the checkout's root, if they are in it.
#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    /// Each file that a check leads to. `None` if there was no such text file.
    scripts: BTreeMap<PathBuf, Option<Script>>,
    /// A hash of the tests in each file that has some.
    tests: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Script {
    text: String,
    executable: bool,
}

/// Where a check runs, and for whom.
pub struct Site {
    /// The root of the files.
    pub root: PathBuf,
    /// The user's checkout, whose paths stand for those under `root`.
    pub project: PathBuf,
    /// The agent's task. A file that this gives it to change is judged as it is.
    pub task: String,
    /// Keeps the names of its copies apart from those of other agents.
    pub owner: String,
    /// Whether the file at this real path may be copied.
    pub may_read: Box<dyn Fn(&Path) -> bool + Send + Sync>,
}

/// A check, ready to run on the original scripts. Dropping it removes their copies.
pub struct Restated {
    pub command: String,
    /// The changed files that it runs as they were.
    pub restored: BTreeSet<String>,
    /// The changed files that it runs as they are, since the task was to change them.
    pub assigned: BTreeSet<String>,
    copies: Vec<Place>,
}

impl Baseline {
    /// Its scripts alone, less the test files that one agent may rightly change for the next.
    pub fn lasting_part(&self) -> Self {
        let mut scripts = self.scripts.clone();
        scripts.retain(|path, script| {
            script
                .as_ref()
                .is_some_and(|it| !names::is_test(path) || names::is_check_script(path, &it.text))
        });
        Self { scripts, tests: BTreeMap::new() }
    }

    /// Notes the tests that are under `root` now.
    pub fn note_tests(&mut self, root: &Path) {
        self.tests = test_files::under(root);
    }

    /// The noted tests that have been changed or deleted.
    pub fn tests_changed(&self, root: &Path) -> BTreeSet<String> {
        let is_changed = |(path, was): &(&String, &String)| {
            test_files::fingerprint(root, Path::new(path)).as_ref() != Some(*was)
        };
        self.tests.iter().filter(is_changed).map(|(path, _)| path.clone()).collect()
    }

    /// Notes the scripts that `command` runs from `folder`, unless they are noted already.
    pub fn note_scripts(&mut self, site: &Site, folder: &Path, command: &str) {
        Walk::new(self, site).shell(command, folder);
    }

    /// The files that the checks run.
    pub fn scripts(&self) -> impl Iterator<Item = &PathBuf> {
        self.scripts.iter().filter(|(_, script)| script.is_some()).map(|(path, _)| path)
    }

    /// A hash of what the noted scripts hold now.
    pub fn state_of_scripts(&self, site: &Site) -> String {
        let now = self.scripts().map(|path| site.read(path).map(|it| it.text).unwrap_or_default());
        hash(now.collect::<Vec<_>>().join("\0").as_bytes())
    }

    /// `command`, to be run in `folder`, with each noted script as it was.
    pub fn restate(&mut self, site: &Site, folder: &Path, command: &str) -> io::Result<Restated> {
        let mut walk = Walk::new(self, site);
        let command = walk.shell(command, folder);
        let Walk { copies, restored, assigned, .. } = walk;
        let mut restated = Restated { command, restored, assigned, copies: Vec::new() };
        for (path, Script { text, executable }) in copies {
            let place = site.place(&path).and_then(|place| {
                place.remove();
                let mode = Mode::from_raw_mode(if executable { 0o755 } else { 0o644 });
                place.create(text.as_bytes(), mode).map(|()| place)
            });
            let failed =
                |error| io::Error::other(format!("cannot write {}: {error}", path.display()));
            restated.copies.push(place.map_err(failed)?);
        }
        Ok(restated)
    }

    /// Removes the copies that a killed check left.
    pub fn remove_copies(&self, site: &Site) {
        for path in self.scripts() {
            let copy = site.root.join(path).with_file_name(names::copy_of(path, &site.owner));
            if let Ok(place) = Place::of(&copy) {
                place.remove();
            }
        }
    }
}

impl Site {
    fn read(&self, path: &Path) -> Option<Script> {
        let real = resolve(&self.root.join(path));
        let found = real.metadata().ok()?;
        if !found.is_file() || found.len() > LARGEST_SCRIPT || !(self.may_read)(&real) {
            return None;
        }
        let text = fs::read_to_string(&real).ok()?;
        let executable = found.permissions().mode() & 0o100 != 0;
        (!text.contains('\0')).then_some(Script { text, executable })
    }

    /// Where a copy goes. No link may lead a path in the checkout out of it.
    fn place(&self, path: &Path) -> io::Result<Place> {
        let folder = path.parent().unwrap_or(path);
        let name = path.file_name().unwrap_or_default();
        let real = resolve(&self.root.join(folder)).join(name);
        match real.strip_prefix(&self.root) {
            Ok(inside) => Place::open(&self.root, inside, true),
            Err(_) if path.is_absolute() => Place::of(&real),
            Err(_) => Err(io::Error::other("its folder is a link out of the project")),
        }
    }
}

impl Drop for Restated {
    fn drop(&mut self) {
        self.copies.iter().for_each(Place::remove);
    }
}
