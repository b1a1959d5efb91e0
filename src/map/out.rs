//! The out file: one line of JSON for each item, one writer at a time, whole after any kill.
//!
//! A merge and its line cannot be one step. So the line goes first to a journal beside the file,
//! and the next run finishes a merge whose line did not follow.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::MapLine;
use crate::types::error::Error;

/// How every line begins.
const OPENING: &[u8] = b"{\"item\":";

pub struct OutFile {
    pub path: PathBuf,
    /// It was not there, so the files beside it are another map's.
    pub is_new: bool,
    /// Locked, and open for appending.
    file: File,
    /// The lines of merges that an earlier process announced and did not record.
    interrupted: Vec<MapLine>,
}

/// The file that will replace the out file.
pub struct Successor {
    path: PathBuf,
    writer: BufWriter<File>,
}

impl OutFile {
    /// Locks the file, which is made if need be. Refuses one that `job` did not write.
    pub fn take(given: &Path, job: &str) -> Result<Self, Error> {
        let refuse = |why: &str| Error::usage(format!("--out {}: {why}", given.display()));
        let unusable = |error: io::Error| refuse(&error.to_string());
        if given == "-" || given.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(refuse("it must be a file; --output-format stream-json prints the lines"));
        }
        let is_new = !given.exists();
        let file = for_appending(given).map_err(unusable)?;
        let path = given.canonicalize().map_err(unusable)?;
        let busy = || refuse("another map is writing to it; wait for that one, or name another");
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => busy(),
            TryLockError::Error(error) => unusable(error),
        })?;
        // The other map may have put a successor in its place since it was opened.
        if file.metadata().map_err(unusable)?.ino() != path.metadata().map_err(unusable)?.ino() {
            return Err(busy());
        }

        let announced = read(&journal(&path)).into_iter().flatten().map_while(Result::ok);
        let mut interrupted: Vec<_> = announced.filter(|line| !is_new && line.job == job).collect();
        let mut unrecorded: HashSet<_> =
            interrupted.iter().map(|it| (it.item.clone(), it.receipt.id.clone())).collect();
        for line in read(&path)? {
            let MapLine { item, receipt, job: its_job, .. } = line?;
            if its_job != job {
                return Err(refuse(
                    "it holds the results of another prompt or agent; name another, or delete it",
                ));
            }
            unrecorded.remove(&(item, receipt.id));
        }
        interrupted.retain(|it| unrecorded.contains(&(it.item.clone(), it.receipt.id.clone())));
        Ok(Self { path, is_new, file, interrupted })
    }

    /// The lines of earlier runs.
    pub fn lines(&mut self) -> Result<impl Iterator<Item = Result<MapLine, Error>> + use<>, Error> {
        Ok(read(&self.path)?.chain(std::mem::take(&mut self.interrupted).into_iter().map(Ok)))
    }

    pub fn successor(&self) -> Result<Successor, Error> {
        self.successor_of(&self.path)
    }

    fn successor_of(&self, old: &Path) -> Result<Successor, Error> {
        let path = old.with_added_extension("next");
        let make = || {
            let file = for_appending(&path)?;
            file.lock()?;
            file.set_len(0)?;
            file.set_permissions(self.file.metadata()?.permissions())?;
            Ok(BufWriter::new(file))
        };
        Ok(Successor { writer: make().map_err(unwritable(&path))?, path })
    }

    /// Leaves the file with the lines of `next`, and the journal with those that are `waiting`.
    pub fn replace_with(
        &mut self,
        next: Successor,
        waiting: &VecDeque<MapLine>,
    ) -> Result<(), Error> {
        if !waiting.is_empty() {
            let mut announced = self.successor_of(&journal(&self.path))?;
            waiting.iter().try_for_each(|line| announced.add(line))?;
            announced.replace(&journal(&self.path))?;
        }
        self.file = next.replace(&self.path)?;
        if waiting.is_empty() {
            self.forget_merges();
        }
        Ok(())
    }

    pub fn announce_merge(&self, line: &MapLine) -> Result<(), Error> {
        let path = journal(&self.path);
        let announce = || {
            let file = for_appending(&path)?;
            file.set_permissions(self.file.metadata()?.permissions())?;
            write(&file, line)?;
            file.sync_data()
        };
        announce().map_err(unwritable(&path))
    }

    pub fn append(&self, line: &MapLine, sync: bool) -> Result<(), Error> {
        let synced = |()| if sync { self.file.sync_data() } else { Ok(()) };
        write(&self.file, line).and_then(synced).map_err(unwritable(&self.path))
    }

    pub fn close(self) -> Result<(), Error> {
        self.file.sync_data().map_err(unwritable(&self.path))
    }

    pub fn forget_merges(&self) {
        let _ = fs::remove_file(journal(&self.path));
    }
}

impl Successor {
    pub fn add(&mut self, line: &MapLine) -> Result<(), Error> {
        write(&mut self.writer, line).map_err(unwritable(&self.path))
    }

    pub fn abandon(self) {
        let _ = fs::remove_file(self.path);
    }

    fn replace(self, old: &Path) -> Result<File, Error> {
        let replace = || {
            let file = self.writer.into_inner()?;
            file.sync_data()?;
            fs::rename(&self.path, old)?;
            Ok(file)
        };
        replace().map_err(unwritable(old))
    }
}

fn journal(out: &Path) -> PathBuf {
    out.with_added_extension("merging")
}

fn for_appending(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::failed(format!("cannot write to {}: {error}", path.display()))
}

fn write(mut to: impl Write, line: &MapLine) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    to.write_all(&bytes)
}

/// A file's lines, less a last one that a kill cut short.
fn read(path: &Path) -> Result<impl Iterator<Item = Result<MapLine, Error>> + use<>, Error> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Error::usage(format!("{name}: {error}")))?;
    let mut lines = (1..).zip(BufReader::new(file).split(b'\n')).peekable();
    Ok(std::iter::from_fn(move || {
        loop {
            let (number, bytes) = match lines.next()? {
                (number, Ok(bytes)) => (number, bytes),
                (_, Err(error)) => return Some(Err(Error::failed(format!("{name}: {error}")))),
            };
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            let is_ours = bytes.starts_with(OPENING) || OPENING.starts_with(bytes);
            match serde_json::from_slice(bytes) {
                Ok(line) => return Some(Ok(line)),
                Err(_) if bytes.is_empty() => {}
                Err(error) if error.is_eof() && is_ours && lines.peek().is_none() => return None,
                Err(_) => {
                    return Some(Err(Error::usage(format!(
                        "line {number} of {name} is no result of a map; give --out another file, \
                         or remove that line"
                    ))));
                }
            }
        }
    }))
}
