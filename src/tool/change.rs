//! Changing files: only those that the agent has seen as they are, all or none, and on the record.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::read::would_cut_line;
use super::staged::Staged;
use super::{Fault, Job, Output, files};
use crate::session::Context;
use crate::types::event::EventKind;
use crate::util::disk::blocking;
use crate::util::path::resolve;
use crate::util::secrets::MASK;
use crate::util::text::hash;

/// A file's new text from its old. `None` stands for no file.
type Make = dyn Fn(Option<&str>) -> Result<Option<String>, Fault> + Send + Sync;

/// What is to become of one file.
#[derive(Clone)]
pub struct Change {
    /// As the model wrote it.
    pub path: String,
    /// The file whose text and mode it starts from, if not its own.
    pub moved_from: Option<String>,
    make: Arc<Make>,
}

impl Change {
    pub fn new(
        path: &str,
        make: impl Fn(Option<&str>) -> Result<Option<String>, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self { path: path.to_owned(), moved_from: None, make: Arc::new(make) }
    }

    /// The diff that it would cause.
    pub fn preview(&self, cx: &Context) -> Option<String> {
        let read = |path: &str| files::content(&resolve(&cx.absolute(path))).ok();
        let start = read(self.moved_from.as_ref().unwrap_or(&self.path))?;
        let after = (self.make)(start.as_deref().map(str::from_utf8).transpose().ok()?).ok()?;
        let shown = cx.shown(&resolve(&cx.absolute(&self.path)));
        let before = read(&self.path)?;
        Some(files::unified_diff(&shown, before.as_deref(), after.as_deref().map(str::as_bytes)))
    }
}

/// Makes every change, in order, or none.
pub async fn apply(job: Job<'_>, changes: Vec<Change>) -> Result<Output, Fault> {
    let cx = job.cx.clone();
    let call_id = job.call.id.clone();
    let result = blocking(move || {
        let _editing = cx.services.editing.lock();
        let mut plan = Plan { cx: &cx, files: Vec::new() };
        for change in &changes {
            plan.add(change)?;
        }
        plan.files.retain(|file| file.before.is_some() || file.after.is_some());
        plan.write()?;
        let lines: Vec<_> = plan.files.into_iter().map(|it| it.record(&cx, &call_id)).collect();
        Ok(lines.join("\n").into())
    });
    match result.await {
        // It may quote a file, which may be a copy of a denied one.
        Err(Fault::Failed(why)) => Err(Fault::Failed(job.cx.withhold(why).await)),
        other => other,
    }
}

/// The files that a call changes, before any is written.
struct Plan<'a> {
    cx: &'a Context,
    files: Vec<Planned>,
}

struct Planned {
    real: PathBuf,
    shown: String,
    before: Option<String>,
    after: Option<String>,
    /// Its mode and owner, before and after.
    was: Option<Metadata>,
    like: Option<Metadata>,
}

impl Plan<'_> {
    fn add(&mut self, change: &Change) -> Result<(), Fault> {
        let target = self.open(&change.path)?;
        let source = self.open(change.moved_from.as_ref().unwrap_or(&change.path))?;
        if change.moved_from.is_some() && source == target {
            return Err(format!("{} would be moved onto itself.", change.path).into());
        }
        let Planned { shown, after: text, like, .. } = &self.files[source];
        let after = (change.make)(text.as_deref())?;
        match &after {
            Some(after) => self.check_loss(shown, text.as_deref().unwrap_or_default(), after)?,
            None if self.cx.absolute(&change.path).is_symlink() => {
                let link = &change.path;
                return Err(format!("{link} is a link. Remove or move it with Bash.").into());
            }
            None => {}
        }
        self.files[target].like = like.clone();
        self.files[target].after = after;
        Ok(())
    }

    /// The place in the plan of the file at `path`, if the agent may change it.
    fn open(&mut self, path: &str) -> Result<usize, Fault> {
        // A link may have moved since the gate looked, and writing follows none.
        let real = resolve(&self.cx.absolute(path));
        if let Some(place) = self.files.iter().position(|file| file.real == real) {
            return Ok(place);
        }
        if let Some(why) = self.cx.bars_writing(&real) {
            return Err(Fault::Refused(why));
        }
        let shown = self.cx.shown(&real);
        let content = files::content(&real).map_err(|error| cannot_write(&shown, &error))?;
        let before = content.map(|bytes| self.text_as_seen(&real, &shown, bytes)).transpose()?;
        let after = before.clone();
        let was = real.symlink_metadata().ok();
        self.files.push(Planned { like: was.clone(), was, real, shown, before, after });
        Ok(self.files.len() - 1)
    }

    fn text_as_seen(&self, real: &Path, shown: &str, bytes: Vec<u8>) -> Result<String, Fault> {
        let seen = self.cx.tool_state.lock().seen.get(real).cloned();
        let why = match seen {
            None => "exists, and you have not read it. Read it first",
            Some(seen) if seen != hash(&bytes) => {
                "has changed since you read it. Read it again, then redo your change"
            }
            Some(_) => match String::from_utf8(bytes) {
                Ok(text) => return Ok(text),
                Err(_) => "is not UTF-8 text, so this tool would damage it",
            },
        };
        Err(format!("{shown} {why}.").into())
    }

    /// Refuses a text that has only what Read showed in the place of what the file holds.
    fn check_loss(&self, shown: &str, before: &str, after: &str) -> Result<(), Fault> {
        let why = if self.cx.services.secrets.would_be_lost(before, after) {
            "holds a secret that you see masked, and this would overwrite it. \
             Use Edit on the other lines"
        } else if would_cut_line(before, after) {
            "has a line that you saw cut, and this would lose its end. Use Edit"
        } else {
            return Ok(());
        };
        Err(format!("{shown} {why}.").into())
    }

    /// The slow part, which can fail in most ways, comes before any file is touched.
    fn write(&self) -> Result<(), Fault> {
        let mut staged = Vec::new();
        for file in &self.files {
            let draft = Staged::new(&file.real, file.like.as_ref(), file.after.as_deref());
            staged.push(draft.map_err(|error| cannot_write(&file.shown, &error))?);
        }
        for (done, (file, draft)) in self.files.iter().zip(staged).enumerate() {
            if let Err(error) = draft.commit(file.before.as_deref()) {
                let mut why = cannot_write(&file.shown, &error);
                for file in &self.files[..done] {
                    if let Err(error) = file.undo() {
                        why += &format!(" {} is changed, and stays so: {error}.", file.shown);
                    }
                }
                return Err(why.into());
            }
        }
        Ok(())
    }
}

impl Planned {
    fn undo(&self) -> io::Result<()> {
        Staged::new(&self.real, self.was.as_ref(), self.before.as_deref())?
            .commit(self.after.as_deref())
    }

    /// Puts the change on the record, and words it for the model.
    fn record(self, cx: &Context, call_id: &str) -> String {
        let Self { real, shown, before, after, was, .. } = self;
        let has_mask = |text: &Option<String>| text.as_ref().is_some_and(|it| it.contains(MASK));
        let adds_mask = has_mask(&after) && !has_mask(&before);
        let verb = match (&before, &after) {
            (_, None) => "Deleted",
            (None, _) => "Created",
            _ => "Updated",
        };
        if let Some(after) = &after {
            cx.emit(EventKind::FileRead(real.to_string_lossy().into(), hash(after.as_bytes())));
        }
        if !real.starts_with(cx.scratch()) {
            let bytes = |text: Option<String>| text.map(String::into_bytes);
            let mut edit =
                files::edit(&cx.handle, call_id, &real, &shown, bytes(before), bytes(after));
            edit.mode = was.map(|was| was.mode() & 0o777);
            cx.emit(EventKind::Edited(Arc::new(edit)));
        }
        if adds_mask {
            // A command could move this file over the one that has the secret.
            cx.handle.warn(format!("it wrote {MASK}, in place of a secret, into {shown}"));
            return format!("{verb} {shown}. It has the text {MASK}, not the secret.");
        }
        format!("{verb} {shown}")
    }
}

fn cannot_write(shown: &str, error: &io::Error) -> String {
    format!("Cannot write {shown}: {error}.")
}
