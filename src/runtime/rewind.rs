//! What the tree's file tools have changed: showing it, and taking it back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;

use super::Conversation;
use crate::agent::History;
use crate::store::Selection;
use crate::tool::files;
use crate::types::error::Error;
use crate::types::event::{Edit, Event, EventKind, MAIN, Restart, RunStart};
use crate::util::disk::swap::{Content, Place, Swap, Version};
use crate::util::path::resolve;
use crate::util::text::hash;

const CHANGED: &str = "it has changed since";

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
    /// Each file's first edit, and its last.
    edits: BTreeMap<PathBuf, (Arc<Edit>, Arc<Edit>)>,
    /// Files that something else changed between two edits.
    disturbed: Vec<PathBuf>,
}

impl Since {
    fn apply(&mut self, Event { agent, kind }: Event) {
        match &kind {
            EventKind::RunStarted(run) if run.number >= self.run => self.reached = true,
            EventKind::Edited(edit) if self.reached => {
                let path = PathBuf::from(&edit.path);
                if self.edits.get(&path).is_some_and(|(_, last)| last.after != edit.before) {
                    self.disturbed.push(path.clone());
                }
                self.edits.entry(path).or_insert((edit.clone(), edit.clone())).1 = edit.clone();
            }
            _ if !self.reached && agent == MAIN => self.history.apply(&kind),
            _ => {}
        }
    }
}

impl Conversation {
    async fn since(&self, run: u32) -> Result<Since, Error> {
        let since = Since { run, ..Since::default() };
        let mut since = self.session.journal.replay(Selection::All, since, Since::apply).await?;
        // Worktrees are there, and their edits reach the user's files only through a merge.
        since.edits.retain(|path, _| !path.starts_with(&self.session.services.places.data));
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

    /// A unified diff of every file that any agent's file tools have changed, from before the
    /// first change to now. What only shell commands changed is not in it.
    pub async fn diff(&self) -> Result<String, Error> {
        let mut diff = String::new();
        for (path, (first, _)) in self.since(0).await?.edits {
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

    /// Takes the main history, and the edits of every agent, back to before the run of this
    /// number. A file that has changed since is left alone, and so is what shell commands did.
    pub async fn rewind(&self, run: u32) -> Result<Rewind, Error> {
        let _busy = self.occupy()?;
        let main = self.session.agents.main();
        let since = self.since(run).await?;
        if !since.reached {
            return Err(Error::usage(format!("this conversation has no run {run}")));
        }
        super::resume::close_interrupted_run(&self.session).await;
        let mut rewind = Rewind::default();
        for (path, (first, last)) in
            since.edits.iter().filter(|(_, (first, last))| first.before != last.after)
        {
            // Taken first, so that a save at any later moment is noticed.
            let seen = Place::of(path).and_then(|place| place.version()).ok().flatten();
            let now = files::content(path).ok().flatten();
            let before = self.stored(first.before.as_ref(), now.as_deref()).await?;
            let undone = if now.as_deref().map(hash) != last.after || since.disturbed.contains(path)
            {
                Err(CHANGED.to_owned())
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
