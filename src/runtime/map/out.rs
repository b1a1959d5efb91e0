//! The out file: one line of JSON for each item, one writer at a time, whole after any kill.
//!
//! A merge and its line cannot be one step. So the line goes first to a journal beside the file,
//! and the next run finishes a merge whose line did not follow.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::MapLine;
use crate::error::Error;

/// How every line begins.
const OPENING: &[u8] = b"{\"item\":";

pub struct OutFile {
    path: PathBuf,
    /// Locked, and open for appending.
    file: File,
    /// The line of a merge that an earlier process began and did not record.
    interrupted: Option<MapLine>,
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

        let announced = read(&journal(&path)).into_iter().flatten().map_while(Result::ok).last();
        let mut interrupted = announced.filter(|line| line.job == job);
        for line in read(&path)? {
            let MapLine { item, receipt, job: its_job, .. } = line?;
            if its_job != job {
                return Err(refuse(
                    "it holds the results of another prompt or agent; name another, or delete it",
                ));
            }
            interrupted.take_if(|it| it.item == item && it.receipt.id == receipt.id);
        }
        Ok(Self { path, file, interrupted })
    }

    /// The lines of earlier runs.
    pub fn lines(&mut self) -> Result<impl Iterator<Item = Result<MapLine, Error>> + use<>, Error> {
        Ok(read(&self.path)?.chain(self.interrupted.take().map(Ok)))
    }

    pub fn successor(&self) -> Result<Successor, Error> {
        let path = self.path.with_added_extension("next");
        let make = || {
            let file = for_appending(&path)?;
            file.lock()?;
            file.set_len(0)?;
            file.set_permissions(self.file.metadata()?.permissions())?;
            Ok(BufWriter::new(file))
        };
        Ok(Successor { writer: make().map_err(unwritable(&path))?, path })
    }

    pub fn replace_with(&mut self, next: Successor) -> Result<(), Error> {
        let replace = || {
            let file = next.writer.into_inner()?;
            file.sync_data()?;
            fs::rename(&next.path, &self.path)?;
            Ok(file)
        };
        self.file = replace().map_err(unwritable(&self.path))?;
        self.forget_merges();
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
        self.file.sync_data().map_err(unwritable(&self.path))?;
        self.forget_merges();
        Ok(())
    }

    fn forget_merges(&self) {
        let _ = fs::remove_file(journal(&self.path));
    }
}

impl Successor {
    pub fn add(&mut self, line: &MapLine) -> Result<(), Error> {
        write(&mut self.writer, line).map_err(unwritable(&self.path))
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
