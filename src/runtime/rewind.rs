//! What the tree has changed in the user's files: showing it, and taking it back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;

use super::Conversation;
use crate::agent::History;
use crate::store::Selection;
use crate::tool::files;
use crate::types::error::Error;
use crate::types::event::{Edit, Event, EventKind, MAIN, Observed, Restart, RunStart};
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
    reached: bool,
    history: History,
    files: BTreeMap<PathBuf, Course>,
}

/// What has become of one file.
struct Course {
    first: Arc<Edit>,
    last: Arc<Edit>,
    /// Something else changed it between two edits.
    is_disturbed: bool,
    /// Its content was not kept at some step.
    has_gap: bool,
    /// The last command that was running while it changed.
    command: Option<String>,
}

impl Since {
    fn apply(&mut self, Event { agent, kind }: Event) {
        match &kind {
            EventKind::RunStarted(run) if run.number >= self.run => self.reached = true,
            EventKind::Edited(edit) if self.reached => self.add(edit, None),
            EventKind::Observed(seen) if self.reached => self.add(&seen.edit, Some(seen)),
            _ if !self.reached && agent == MAIN => self.history.apply(&kind),
            _ => {}
        }
    }

    fn add(&mut self, edit: &Arc<Edit>, seen: Option<&Observed>) {
        let path = PathBuf::from(&edit.path);
        let has_gap = seen.is_some_and(|seen| !seen.is_kept);
        let command = seen.map(|seen| seen.command.clone());
        let Some(course) = self.files.get_mut(&path) else {
            let (first, last) = (edit.clone(), edit.clone());
            self.files.insert(path, Course { first, last, is_disturbed: false, has_gap, command });
            return;
        };
        // A file tool made this change while another agent's command ran.
        if seen.is_some() && !has_gap && course.last.after == edit.after {
            return;
        }
        course.is_disturbed |= course.last.after != edit.before;
        course.has_gap |= has_gap;
        course.command = command.or(course.command.take());
        course.last = edit.clone();
        if course.first.before == edit.after && !course.has_gap {
            self.files.remove(&path);
        }
    }
}

impl Course {
    /// Why the file, which holds `now`, cannot be taken back.
    fn obstacle(&self, now: Option<&[u8]>) -> Option<&'static str> {
        let has_changed = self.is_disturbed || now.map(hash) != self.last.after;
        self.has_gap.then_some(NOT_KEPT).or(has_changed.then_some(CHANGED))
    }
}

impl Conversation {
    async fn since(&self, run: u32) -> Result<Since, Error> {
        if let Some(observer) = &self.session.checkout.observer {
            observer.settled().await;
        }
        let since = Since { run, ..Since::default() };
        let mut since = self.session.journal.replay(Selection::All, since, Since::apply).await?;
        // Worktrees are there, and their edits reach the user's files only through a merge.
        let data = &self.session.services.places.data;
        since.files.retain(|path, course| {
            !path.starts_with(data) && (course.has_gap || course.first.before != course.last.after)
        });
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

    /// A unified diff of every file that any agent has changed, from before the first change to
    /// now. What commands changed is in it only with
    /// [`watching_commands`](super::Builder::watching_commands).
    pub async fn diff(&self) -> Result<String, Error> {
        let mut diff = String::new();
        for (path, Course { first, has_gap, .. }) in self.since(0).await?.files {
            if has_gap && first.before.is_none() {
                diff.push_str(&format!("File {} has changed; {NOT_KEPT}\n", first.shown));
                continue;
            }
            let now = files::content(&path).ok().flatten();
            let before = self.stored(first.before.as_ref(), now.as_deref()).await?;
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
        let open = |(path, course): (PathBuf, Course)| {
            let command = course.command.clone()?;
            let now = files::content(&path).ok().flatten();
            course.obstacle(now.as_deref()).is_none().then(|| (course.first.shown.clone(), command))
        };
        Ok(self.since(run).await?.files.into_iter().filter_map(open).collect())
    }

    /// Takes the main history, and the edits of every agent, back to before the run of this
    /// number. A file that has changed since is left alone, and so is what shell commands did.
    pub async fn rewind(&self, run: u32) -> Result<Rewind, Error> {
        self.rewind_with(run, &[]).await
    }

    /// The same, and also takes back these files of [`changed_by_commands`](Self::changed_by_commands).
    pub async fn rewind_with(&self, run: u32, agreed: &[String]) -> Result<Rewind, Error> {
        let _busy = self.occupy()?;
        let main = self.session.agents.main();
        let since = self.since(run).await?;
        if !since.reached {
            return Err(Error::usage(format!("this conversation has no run {run}")));
        }
        super::resume::close_interrupted_run(&self.session).await;
        let mut rewind = Rewind::default();
        for (path, course) in &since.files {
            let first = &course.first;
            // Taken first, so that a save at any later moment is noticed.
            let seen = Place::of(path).and_then(|place| place.version()).ok().flatten();
            let now = files::content(path).ok().flatten();
            let before = self.stored(first.before.as_ref(), now.as_deref()).await?;
            let undone = if let Some(why) = course.obstacle(now.as_deref()) {
                Err(why.to_owned())
            } else if course.command.is_some() && !agreed.contains(&first.shown) {
                Err("it changed while a command ran".to_owned())
            } else if before.as_deref().map(hash) != first.before {
                Err("it held a secret, which is not stored".to_owned())
            } else {
                restore(path, seen.as_ref(), before.as_deref(), first.mode)
            };
            match undone {
                Ok(()) => {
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
