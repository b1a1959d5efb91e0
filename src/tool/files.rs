//! Changing a file: only one that the agent has seen as it is, in one step, and on the record.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{self, AtFlags, Mode, OFlags};

use super::read::would_cut_line;
use super::{Fault, Job, Output};
use crate::journal::Recorder;
use crate::session::Context;
use crate::types::event::{Edit, EventKind};
use crate::types::message::ToolCall;
use crate::util::disk::blocking;
use crate::util::path::resolve;
use crate::util::secrets::MASK;
use crate::util::text::{clip, hash};

/// Larger files can be read in parts, but not edited.
pub const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_HOOK_DIFF: usize = 8 << 10;

/// A file's content, or `None` if there is no such file.
pub fn content(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match std::fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(about) if !about.is_file() => Err(io::Error::other("it is not a regular file")),
        Ok(about) if about.len() > LARGEST_FILE => Err(io::Error::other("it is over 16 MiB")),
        _ => std::fs::read(path).map(Some),
    }
}

pub fn unified_diff(name: &str, before: Option<&[u8]>, after: Option<&[u8]>) -> String {
    let label = |side, content: Option<_>| {
        content.map_or("/dev/null".to_owned(), |_| format!("{side}/{name}"))
    };
    let (old_label, new_label) = (label("a", before), label("b", after));
    match (str::from_utf8(before.unwrap_or_default()), str::from_utf8(after.unwrap_or_default())) {
        (Ok(old), Ok(new)) => {
            let diff = similar::TextDiff::configure()
                .timeout(Duration::from_millis(200))
                .diff_lines(old, new);
            diff.unified_diff().header(&old_label, &new_label).to_string()
        }
        _ => format!("Binary files {old_label} and {new_label} differ\n"),
    }
}

/// The diff that `make` would cause, given the file's text.
pub fn preview(
    cx: &Context,
    path: &str,
    make: impl FnOnce(Option<&str>) -> Result<String, String>,
) -> Option<String> {
    let real = resolve(&cx.absolute(path));
    let before = content(&real).ok()?;
    let after = make(before.as_deref().map(str::from_utf8).transpose().ok()?).ok()?;
    Some(unified_diff(&cx.shown(&real), before.as_deref(), Some(after.as_bytes())))
}

/// Replaces the file at `path` with what `make` makes of its text.
pub async fn change(
    job: Job<'_>,
    path: String,
    make: impl FnOnce(Option<&str>) -> Result<String, String> + Send + 'static,
) -> Result<Output, Fault> {
    let (cx, call_id) = (job.cx.clone(), job.call.id.clone());
    blocking(move || {
        let _editing = cx.commons.editing.lock();
        // A link may have moved since the gate looked, and `replace` follows none.
        let real = resolve(&cx.absolute(&path));
        if let Some(why) = cx.bars_writing(&real) {
            return Err(Fault::Refused(why));
        }
        let shown = cx.shown(&real);
        let failed = |error: io::Error| format!("Cannot write {shown}: {error}.");
        let before = content(&real).map_err(failed)?;
        match (&before, cx.workplace.lock().seen.get(&real)) {
            (Some(_), None) => {
                return Err(
                    format!("{shown} exists, and you have not read it. Read it first.").into()
                );
            }
            (Some(now), Some(seen)) if hash(now) != *seen => {
                return Err(format!(
                    "{shown} has changed since you read it. Read it again, then redo your change."
                )
                .into());
            }
            _ => {}
        }
        let text = before.as_deref().map(str::from_utf8).transpose();
        let text =
            text.map_err(|_| format!("{shown} is not UTF-8 text, so this tool would damage it."))?;
        let after = make(text)?;
        if cx.commons.secrets.would_be_lost(text.unwrap_or_default(), &after) {
            return Err(format!(
                "{shown} holds a secret that you see masked, and this would overwrite it. \
                 Use Edit on the other lines."
            )
            .into());
        }
        if would_cut_line(text.unwrap_or_default(), &after) {
            return Err(format!(
                "{shown} has a line that you saw cut, and this would lose its end. Use Edit."
            )
            .into());
        }
        replace(&real, before.as_deref(), after.as_bytes()).map_err(failed)?;
        let adds_mask = after.contains(MASK) && !text.unwrap_or_default().contains(MASK);

        let verb = if before.is_some() { "Updated" } else { "Created" };
        cx.emit(EventKind::FileRead(real.to_string_lossy().into(), hash(after.as_bytes())));
        if !real.starts_with(cx.scratch()) {
            record(&cx.recorder, &call_id, &real, &shown, before, Some(after.into_bytes()));
        }
        if adds_mask {
            // A command could move this file over the one that has the secret.
            cx.recorder.warn(format!("it wrote {MASK}, in place of a secret, into {shown}"));
            return Ok(format!("{verb} {shown}. It has the text {MASK}, not the secret.").into());
        }
        Ok(format!("{verb} {shown}").into())
    })
    .await
}

/// A file as its agent has just written it, before hooks run.
pub struct Written {
    real: PathBuf,
    content: Vec<u8>,
}

impl Written {
    pub fn by(call: &ToolCall, cx: &Context) -> Option<Self> {
        if !["Edit", "Write"].contains(&call.name.as_str()) {
            return None;
        }
        let real = resolve(&cx.absolute(call.input["file_path"].as_str()?));
        let content = content(&real).ok()??;
        let is_seen = cx.workplace.lock().seen.get(&real) == Some(&hash(&content));
        is_seen.then_some(Self { real, content })
    }

    /// Shows the agent what has changed since, as by a formatter, so that it may edit on.
    pub fn catch_up(self, cx: &Context) -> Option<String> {
        let Self { real, content: before } = self;
        let now = content(&real).ok()??;
        if now == before {
            return None;
        }
        let shown = cx.shown(&real);
        let diff = unified_diff(&shown, Some(&before), Some(&now));
        let diff = clip(&cx.commons.secrets.mask(&diff), LONGEST_HOOK_DIFF).into_owned();
        cx.emit(EventKind::FileRead(real.to_string_lossy().into(), hash(&now)));
        if !real.starts_with(cx.scratch()) {
            record(&cx.recorder, "", &real, &shown, Some(before), Some(now));
        }
        Some(format!("\n\nWhile hooks ran, the file changed:\n{diff}"))
    }
}

/// Records a change, with both contents, so that it can be shown and undone.
pub fn record(
    agent: &Recorder,
    call_id: &str,
    path: &Path,
    shown: &str,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
) {
    let store = &agent.journal.store;
    agent.emit(EventKind::Edited(Arc::new(Edit {
        call_id: call_id.to_owned(),
        path: path.to_string_lossy().into(),
        shown: shown.to_owned(),
        diff: clip(&unified_diff(shown, before.as_deref(), after.as_deref()), 64 << 10)
            .into_owned(),
        before: before.map(|content| store.keep(content)),
        after: after.map(|content| hash(&content)),
    })));
}

/// Replaces the file at `real` in one step, keeping its mode, if it still holds `before`. No link
/// is followed on the way.
fn replace(real: &Path, before: Option<&[u8]>, after: &[u8]) -> io::Result<()> {
    let (folder, name) = real.parent().zip(real.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    let folder = open_folder(folder)?;
    let old = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    if old.is_some_and(|old| old.st_mode & 0o222 == 0) {
        return Err(io::Error::other("the file is read-only"));
    }
    let temporary = format!(".deputize-{}", uuid::Uuid::new_v4().simple());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(&folder, &temporary, flags, Mode::from_raw_mode(0o666))?);
    let mut write = || {
        if let Some(old) = old {
            // Only root can give a file away, and only root's would end up with another owner.
            let _ = std::os::unix::fs::fchown(&file, Some(old.st_uid), Some(old.st_gid));
            fs::fchmod(&file, Mode::from_raw_mode(old.st_mode))?;
        }
        file.write_all(after)?;
        file.sync_data()?;
        // The sync is slow enough for a save to fall into it.
        if content(real)?.as_deref() != before {
            return Err(io::Error::other("it has just changed; read it again"));
        }
        Ok(fs::renameat(&folder, &temporary, &folder, name)?)
    };
    write().inspect_err(|_| _ = fs::unlinkat(&folder, &temporary, AtFlags::empty()))
}

/// Opens an absolute folder one step at a time, making what is missing.
fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    let access = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlags::RDONLY;
    let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = fs::open("/", flags, Mode::empty())?;
    for name in
        path.components().filter(|part| *part != Component::RootDir).map(Component::as_os_str)
    {
        folder = match fs::openat(&folder, name, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => {
                fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777))?;
                fs::openat(&folder, name, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok(folder)
}
