//! Keeping a command's output: its start and end in memory, and all of it in a file.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::screen::Screen;
use crate::session::Context;
use crate::util::text::head;

/// The most bytes that the model is shown.
const LONGEST_SHOWN: usize = 30_000;
/// The most that a workflow's script gets.
const LONGEST_FOR_SCRIPT: usize = 8 << 20;
/// A command that prints without end must not fill the disk.
const LARGEST_FILE: usize = 256 << 20;

pub struct Log {
    screen: Screen,
    most: usize,
    /// All the text, until it is longer than `most`; then its start.
    head: String,
    tail: String,
    length: usize,
    hasher: DefaultHasher,
    path: PathBuf,
    /// Opened once the text is too long to show, or at the start if it is live.
    file: Option<io::Result<File>>,
    /// Whether the file is read while the command runs.
    is_live: bool,
}

impl Log {
    /// A log that needs a file only if the output is long.
    pub fn new(cx: &Context) -> Self {
        Self::named(cx, &uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn for_script(cx: &Context) -> Self {
        Self { most: LONGEST_FOR_SCRIPT, ..Self::new(cx) }
    }

    /// A log whose file is current at every moment.
    pub fn live(cx: &Context, name: &str) -> io::Result<Self> {
        let log = Self::named(cx, name);
        Ok(Self { file: Some(Ok(create(&log.path)?)), is_live: true, ..log })
    }

    fn named(cx: &Context, name: &str) -> Self {
        Self {
            screen: Screen::new(cx.services.secrets.clone()),
            most: LONGEST_SHOWN.min(cx.result_room()),
            head: String::new(),
            tail: String::new(),
            length: 0,
            hasher: DefaultHasher::new(),
            path: cx.logs().join(format!("{name}.log")),
            file: None,
            is_live: false,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let settled = self.screen.feed(bytes);
        self.keep(&settled);
        if self.is_live {
            self.write(&self.screen.open_line());
        }
    }

    fn keep(&mut self, text: &str) {
        if self.file.is_none() && self.length + text.len() > self.most {
            let begin = |file: File| file.write_all_at(self.head.as_bytes(), 0).map(|()| file);
            self.file = Some(create(&self.path).and_then(begin));
        }
        self.write(text);
        self.hasher.write(text.as_bytes());
        self.head.push_str(head(text, self.most.saturating_sub(self.length)));
        self.length += text.len();
        self.tail.push_str(text);
        let excess = self.tail.len().saturating_sub(self.most / 2);
        self.tail.drain(..self.tail.ceil_char_boundary(excess));
    }

    /// Puts `text` after the settled text, in place of whatever followed that.
    fn write(&mut self, text: &str) {
        let Some(Ok(file)) = &self.file else { return };
        let written = if self.length > LARGEST_FILE {
            let _ = file.write_all_at(b"\n[The log is full.]\n", self.length as u64);
            Err(io::Error::other("it is over 256 MiB"))
        } else {
            let end = (self.length + text.len()) as u64;
            file.write_all_at(text.as_bytes(), self.length as u64).and_then(|()| file.set_len(end))
        };
        if let Err(error) = written {
            self.file = Some(Err(error));
        }
    }

    /// The output, or its start and end around a note of where the rest is.
    pub fn finish(mut self) -> String {
        self.keep(&self.screen.open_line());
        if self.length <= self.most {
            return self.head;
        }
        if !self.is_live {
            // The same output gives the same result, which is how a loop is noticed.
            let lasting = self.path.with_file_name(format!("{:016x}.log", self.hasher.finish()));
            if std::fs::rename(&self.path, &lasting).is_ok() {
                self.path = lasting;
            }
        }
        let path = self.path.display();
        let whole = match &self.file {
            Some(Err(why)) if self.path.exists() => format!("Only its start is in {path}: {why}"),
            Some(Err(why)) => format!("It could not be saved: {why}"),
            _ => format!("Read or Grep the whole output in {path}"),
        };
        let start = head(&self.head, self.most / 2);
        let cut = self.length - start.len() - self.tail.len();
        let line = start.matches('\n').count() + 1;
        format!("{start}\n[{cut} bytes cut, from line {line}. {whole}]\n{}", self.tail)
    }
}

impl Context {
    /// The folder for its commands' output. No confined command can write there.
    pub fn logs(&self) -> PathBuf {
        self.scratch().join("logs")
    }
}

fn create(path: &Path) -> io::Result<File> {
    crate::config::private_folder(path.parent().unwrap_or(path))?;
    File::create_new(path)
}
