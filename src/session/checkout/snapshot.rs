//! The project's files as they were at the last look.
//!
//! A look reads the size and times of each file. Git has the content of most, and the rest is
//! copied to a file with no name, so that nothing outlasts the process.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;

pub const MOST_FILES: usize = 100_000;
const LARGEST_FILE: u64 = 4 << 20;
/// The most that is copied in one look.
const MOST_COPIED: u64 = 128 << 20;
/// A file this fresh can change again and keep its times.
const COARSEST_CLOCK: Duration = Duration::from_secs(2);
/// How far a new file's time can lag behind the clock.
const TICK: Duration = Duration::from_millis(20);

/// Where a file's content is.
#[derive(Clone, PartialEq)]
pub enum Kept {
    /// There was no file.
    Absent,
    Blob(String),
    /// Its start and length among the copies.
    Copy(u64, usize),
    Lost,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    size: u64,
    inode: u64,
    mode: u32,
    changed: (i64, i64),
    modified: SystemTime,
    born: SystemTime,
}

impl Stamp {
    fn of(about: &Metadata) -> Option<Self> {
        let modified = about.modified().ok().filter(|_| about.is_file())?;
        Some(Self {
            size: about.len(),
            inode: about.ino(),
            mode: about.mode() & 0o777,
            changed: (about.ctime(), about.ctime_nsec()),
            modified,
            born: about.created().unwrap_or(modified),
        })
    }

    fn is_fresh_at(&self, time: SystemTime) -> bool {
        self.modified + COARSEST_CLOCK > time && self.modified < time + COARSEST_CLOCK
    }
}

/// A file that may differ from the last look.
pub struct Change {
    pub path: PathBuf,
    pub before: Kept,
    pub after: Kept,
    /// The permissions that it had.
    pub mode: Option<u32>,
}

/// The files that were found at some moment.
pub struct Listing {
    time: SystemTime,
    files: HashMap<PathBuf, Stamp>,
}

impl Listing {
    /// The files under `root` that git would not ignore. `None` if they are too many.
    pub fn of(root: &Path, except: &Path) -> Option<Self> {
        let time = SystemTime::now();
        let files = Mutex::new(HashMap::new());
        let except = except.to_owned();
        let mut walk = WalkBuilder::new(root);
        walk.hidden(false).ignore(false).require_git(false).parents(false);
        walk.filter_entry(move |entry| {
            entry.file_name() != ".git"
                && entry.file_name() != "node_modules"
                && entry.path() != except
        });
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let stamp = entry.metadata().ok().and_then(|about| Stamp::of(&about));
                let mut files = files.lock();
                files.extend(stamp.map(|stamp| (entry.into_path(), stamp)));
                if files.len() > MOST_FILES { WalkState::Quit } else { WalkState::Continue }
            })
        });
        let files = files.into_inner();
        (files.len() <= MOST_FILES).then_some(Self { time, files })
    }

    /// Adds those of `paths` that are there, though they are ignored.
    fn include<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) {
        for path in paths {
            if !self.files.contains_key(path)
                && let Some(stamp) = path.symlink_metadata().ok().and_then(|it| Stamp::of(&it))
            {
                self.files.insert(path.clone(), stamp);
            }
        }
    }
}

pub struct Snapshot {
    time: SystemTime,
    files: HashMap<PathBuf, (Stamp, Kept)>,
    copies: File,
    length: u64,
}

impl Snapshot {
    /// `tracked` is what git said, after `listing` was made.
    pub fn new(
        mut listing: Listing,
        mut tracked: HashMap<PathBuf, Option<(String, u64)>>,
        copies: File,
    ) -> Self {
        listing.include(tracked.keys());
        let mut snapshot = Self { time: listing.time, files: HashMap::new(), copies, length: 0 };
        let mut files: Vec<_> = listing.files.into_iter().collect();
        // If not all can be copied, the small ones are the source.
        files.sort_by_key(|(_, stamp)| stamp.size);
        for (path, stamp) in files {
            let kept = match tracked.remove(&path).flatten() {
                // A filter or a line ending makes the object differ from the file.
                Some((id, size)) if size == stamp.size && size <= LARGEST_FILE => Kept::Blob(id),
                _ => snapshot.copy(&path, &stamp, None, 0),
            };
            snapshot.files.insert(path, (stamp, kept));
        }
        snapshot
    }

    /// Takes in a newer listing, and gives what may have changed.
    pub fn update(&mut self, mut listing: Listing) -> Vec<Change> {
        listing.include(self.files.keys());
        let since = std::mem::replace(&mut self.time, listing.time);
        let mut changes = Vec::new();
        let mut moved = HashSet::new();
        for (path, (stamp, before)) in
            self.files.extract_if(|it, _| !listing.files.contains_key(it))
        {
            moved.extend((before != Kept::Lost).then_some(stamp.inode));
            changes.push(Change { path, before, after: Kept::Absent, mode: Some(stamp.mode) });
        }
        let start = self.length;
        for (path, stamp) in listing.files {
            let (mode, before) = match self.files.get(&path) {
                Some((old, kept))
                    if *old == stamp && (*kept == Kept::Lost || !old.is_fresh_at(since)) =>
                {
                    continue;
                }
                Some((old, kept)) => (Some(old.mode), kept.clone()),
                None if stamp.born + TICK >= since || moved.contains(&stamp.inode) => {
                    (None, Kept::Absent)
                }
                // It was ignored until now, or lay elsewhere. To remove it would undo nothing.
                None => (None, Kept::Lost),
            };
            let after = self.copy(&path, &stamp, Some(&before), start);
            self.files.insert(path.clone(), (stamp, after.clone()));
            if after != before || after == Kept::Lost {
                changes.push(Change { path, before, after, mode });
            }
        }
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// Keeps a file's content, unless its `earlier` copy has it. This look's copies begin at `start`.
    fn copy(&mut self, path: &Path, stamp: &Stamp, earlier: Option<&Kept>, start: u64) -> Kept {
        let fits = stamp.size <= LARGEST_FILE && self.length - start + stamp.size <= MOST_COPIED;
        let Some(content) = fits.then(|| std::fs::read(path).ok()).flatten() else {
            return Kept::Lost;
        };
        if let Some(earlier) = earlier.filter(|it| self.read(it).as_ref() == Some(&content)) {
            return earlier.clone();
        }
        if self.copies.write_all_at(&content, self.length).is_err() {
            return Kept::Lost;
        }
        self.length += content.len() as u64;
        Kept::Copy(self.length - content.len() as u64, content.len())
    }

    /// The content of a copy.
    pub fn read(&self, kept: &Kept) -> Option<Vec<u8>> {
        let Kept::Copy(start, length) = *kept else { return None };
        let mut content = vec![0; length];
        self.copies.read_exact_at(&mut content, start).ok().map(|()| content)
    }
}
