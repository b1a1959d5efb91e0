//! What the tree has changed in the user's files: showing it, and taking it back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;
use similar::TextMerge;

use super::Conversation;
use crate::agent::History;
use crate::store::Selection;
use crate::tool::files;
use crate::types::error::Error;
use crate::types::event::{Edit, Event, EventKind, MAIN, Observed, Restart, RunStart};
use crate::util::disk::blocking;
use crate::util::disk::swap::{Content, Place, Swap, Version};
use crate::util::path::resolve;
use crate::util::text::hash;

const CHANGED: &str = "it has changed since";
const NOT_KEPT: &str = "it is too large, or no copy of it was kept";

/// What going back did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rewind {
    /// The files that are as they were.
    pub restored: Vec<String>,
    /// The files that were left alone, each with why.
    pub refused: Vec<(String, String)>,
}

/// The edits of the user's files from some run on, and the main history before that run.
#[derive(Default)]
struct Since {
    run: u32,
    /// The run that the events have come to.
    current: u32,
    history: History,
    /// Each file has at least one step.
    files: BTreeMap<PathBuf, Vec<Step>>,
}

/// One change of a file.
struct Step {
    edit: Arc<Edit>,
    run: u32,
    /// The command that was running while it changed.
    command: Option<String>,
    /// Whether the contents before and after were kept.
    is_kept: bool,
}

impl Since {
    fn is_reached(&self) -> bool {
        self.current >= self.run.max(1)
    }

    fn apply(&mut self, Event { agent, kind }: Event) {
        match &kind {
            EventKind::RunStarted(run) => self.current = self.current.max(run.number),
            _ if !self.is_reached() && agent == MAIN => self.history.apply(&kind),
            _ if !self.is_reached() => {}
            EventKind::Edited(edit) => self.add(edit, None),
            EventKind::Observed(seen) => self.add(&seen.edit, Some(seen)),
            EventKind::KeptByUser(since, path) => {
                if let Some(steps) = self.files.get_mut(Path::new(path)) {
                    steps.retain(|step| step.run < *since);
                }
                self.files.retain(|_, steps| !steps.is_empty());
            }
            _ => {}
        }
    }

    fn add(&mut self, edit: &Arc<Edit>, seen: Option<&Observed>) {
        let path = PathBuf::from(&edit.path);
        let is_kept = seen.is_none_or(|seen| seen.is_kept);
        let steps = self.files.entry(path.clone()).or_default();
        // A file tool made this change while another agent's command ran.
        if seen.is_some() && is_kept && steps.last().is_some_and(|it| it.edit.after == edit.after) {
            return;
        }
        let command = seen.map(|seen| seen.command.clone());
        steps.push(Step { edit: edit.clone(), run: self.current, command, is_kept });
        if steps[0].edit.before == edit.after && steps.iter().all(|step| step.is_kept) {
            self.files.remove(&path);
        }
    }
}

fn last_command(steps: &[Step]) -> Option<&String> {
    steps.iter().rev().find_map(|step| step.command.as_ref())
}

/// `now` without the change from `before` to `after`, unless those lines have changed again.
fn without_change(now: &[u8], before: &[u8], after: &[u8]) -> Option<Vec<u8>> {
    let [now, before, after] = [now, before, after].map(|content| str::from_utf8(content).ok());
    let merge = TextMerge::from_lines(after?, now?, before?);
    (!merge.is_conflicted()).then(|| merge.to_string().into())
}

/// A file's content without the agents' changes, or why that cannot be had.
type Undone = Result<Option<Vec<u8>>, &'static str>;

impl Conversation {
    async fn since(&self, run: u32) -> Result<Since, Error> {
        if let Some(observer) = &self.session.checkout.observer {
            observer.settled().await;
        }
        let since = Since { run, ..Since::default() };
        let mut since = self.session.journal.replay(Selection::All, since, Since::apply).await?;
        // Worktrees are there, and their edits reach the user's files only through a merge.
        let data = &self.session.services.places.data;
        since.files.retain(|path, _| !path.starts_with(data));
        Ok(since)
    }

    /// A file as it was. The store has no secrets, so those come from the file as it is `now`.
    async fn stored(
        &self,
        id: Option<&String>,
        now: Option<&[u8]>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let Some(id) = id else { return Ok(None) };
        let stored = self.session.journal.blob(id).await?;
        match (str::from_utf8(&stored), now.map(str::from_utf8)) {
            (Ok(masked), Some(Ok(now))) if hash(&stored) != *id => {
                Ok(Some(self.session.services.secrets.unmask(masked, now).into()))
            }
            _ => Ok(Some(stored)),
        }
    }

    /// Takes `steps` out of a file that holds `now`, and keeps what else was done to it.
    async fn undone(&self, steps: &[Step], now: Option<&[u8]>) -> Result<Undone, Error> {
        if steps.iter().any(|step| !step.is_kept) {
            return Ok(Err(NOT_KEPT));
        }
        let mut content = now.map(<[u8]>::to_vec);
        for unbroken in steps.chunk_by(|one, next| one.edit.after == next.edit.before).rev() {
            let first = &unbroken[0].edit;
            let last = &unbroken[unbroken.len() - 1].edit;
            let before = self.stored(first.before.as_ref(), now).await?;
            if before.as_deref().map(hash) != first.before {
                return Ok(Err("it held a secret, which is not stored"));
            }
            if content.as_deref().map(hash) == last.after {
                content = before;
                continue;
            }
            // Earlier versions did not store what an edit left.
            let after = self.stored(last.after.as_ref(), now).await.ok().flatten();
            let (Some(changed), Some(before), Some(after)) = (content, before, after) else {
                return Ok(Err(CHANGED));
            };
            let merged = blocking(move || without_change(&changed, &before, &after)).await;
            let Some(merged) = merged else { return Ok(Err(CHANGED)) };
            content = Some(merged);
        }
        Ok(Ok(content))
    }

    /// A unified diff of what any agent has changed, without the user's own edits where those can
    /// be told apart. What commands changed is in it only with
    /// [`watching_commands`](super::Builder::watching_commands).
    pub async fn diff(&self) -> Result<String, Error> {
        let mut diff = String::new();
        for (path, steps) in self.since(0).await?.files {
            let first = &steps[0].edit;
            let now = files::content(&path).ok().flatten();
            let before = match self.undone(&steps, now.as_deref()).await? {
                Ok(before) => before,
                Err(NOT_KEPT) if first.before.is_none() => {
                    diff.push_str(&format!("File {} has changed; {NOT_KEPT}\n", first.shown));
                    continue;
                }
                Err(_) => self.stored(first.before.as_ref(), now.as_deref()).await?,
            };
            if before != now {
                diff.push_str(&files::unified_diff(
                    &first.shown,
                    before.as_deref(),
                    now.as_deref(),
                ));
            }
        }
        Ok(self.session.services.secrets.mask(&diff).into_owned())
    }

    /// The prompts that [`rewind`](Self::rewind) can go back to before, oldest first.
    pub async fn prompts(&self) -> Result<Vec<Arc<RunStart>>, Error> {
        let fold = |runs: &mut Vec<Arc<RunStart>>, event: Event| match event.kind {
            EventKind::RunStarted(run) => runs.push(run),
            EventKind::Rewound(number) => runs.retain(|run| run.number < number),
            _ => {}
        };
        self.session.journal.replay(Selection::Agent(MAIN.into()), Vec::new(), fold).await
    }

    /// The files that have changed while a command ran since the run of this number began, and
    /// that could be taken back. Each comes with that command. The user may have saved some of them.
    pub async fn changed_by_commands(&self, run: u32) -> Result<Vec<(String, String)>, Error> {
        let mut changed = Vec::new();
        for (path, steps) in self.since(run).await?.files {
            let Some(command) = last_command(&steps) else { continue };
            let now = files::content(&path).ok().flatten();
            if self.undone(&steps, now.as_deref()).await?.is_ok_and(|before| before != now) {
                changed.push((steps[0].edit.shown.clone(), command.clone()));
            }
        }
        Ok(changed)
    }

    /// Takes the main history, and the edits of every agent, back to before the run of this
    /// number. Later edits of other lines are kept. A file whose same lines have changed since is
    /// left alone, and so is what shell commands did.
    pub async fn rewind(&self, run: u32) -> Result<Rewind, Error> {
        self.rewind_with(run, &[]).await
    }

    /// The same, and also takes back these files of [`changed_by_commands`](Self::changed_by_commands).
    pub async fn rewind_with(&self, run: u32, agreed: &[String]) -> Result<Rewind, Error> {
        let _busy = self.occupy()?;
        let main = self.session.agents.main();
        let since = self.since(run).await?;
        if !since.is_reached() {
            return Err(Error::usage(format!("this conversation has no run {run}")));
        }
        super::resume::close_interrupted_run(&self.session).await;
        let mut rewind = Rewind::default();
        for (path, steps) in &since.files {
            let first = &steps[0].edit;
            // Taken first, so that a save at any later moment is noticed.
            let seen = Place::of(path).and_then(|place| place.version()).ok().flatten();
            let now = files::content(path).ok().flatten();
            let restored = match self.undone(steps, now.as_deref()).await? {
                Err(why) => Err(why.to_owned()),
                Ok(before) if before == now => continue,
                Ok(_) if last_command(steps).is_some() && !agreed.contains(&first.shown) => {
                    main.emit(EventKind::KeptByUser(run, first.path.clone()));
                    Err("it changed while a command ran".to_owned())
                }
                Ok(before) => {
                    restore(path, seen.as_ref(), before.as_deref(), first.mode).map(|()| before)
                }
            };
            match restored {
                Ok(before) => {
                    files::record(&main, "", path, &first.shown, now, before);
                    rewind.restored.push(first.shown.clone());
                }
                Err(why) => rewind.refused.push((first.shown.clone(), why)),
            }
        }
        {
            let _step = self.session.journal.step();
            main.take_mail();
            main.emit(EventKind::Rewound(run));
            main.emit(EventKind::Restarted(Restart::Rewound, since.history.messages));
        }
        self.session.journal.flush(true).await?;
        Ok(rewind)
    }
}

fn restore(
    path: &Path,
    seen: Option<&Version>,
    content: Option<&[u8]>,
    old_mode: Option<u32>,
) -> Result<(), String> {
    if resolve(path) != path {
        return Err("it is a link now".into());
    }
    let swap = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let place = Place::of(path)?;
        let mode = place.mode().unwrap_or(Mode::from_raw_mode(old_mode.unwrap_or(0o644) as _));
        if !mode.intersects(Mode::WUSR | Mode::WGRP | Mode::WOTH) {
            return Err(std::io::Error::other("the file is read-only"));
        }
        match content {
            Some(mut content) => place.swap(seen, Content::File(&mut content, mode)),
            None => place.swap(seen, Content::Nothing),
        }
    };
    match swap() {
        Ok(Swap::Done(_)) => Ok(()),
        Ok(Swap::Changed) => Err(CHANGED.into()),
        Err(error) => Err(error.to_string()),
    }
}
