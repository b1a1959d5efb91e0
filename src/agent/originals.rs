//! What an agent's checks began from, kept on disk for as long as the agent can go on.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::baseline::{Baseline, Restated, Site};
use crate::session::Context;
use crate::types::receipt::Trigger;
use crate::worktree::Worktree;

/// An agent's baseline, and where it applies.
pub struct Originals {
    stored: Stored,
    site: Site,
    folder: PathBuf,
    file: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    run: u32,
    ending: Ending,
    baseline: Baseline,
}

/// How the agent last stopped.
#[derive(Default, Serialize, Deserialize)]
enum Ending {
    /// It is at work, or was killed.
    #[default]
    None,
    Completed,
    /// Short of that, with the scripts in this state.
    Halted(String),
}

impl Originals {
    /// Reads what was noted for the agent, or notes its files as they are. This blocks.
    pub fn open(cx: &Arc<Context>, task: String, commands: &[String]) -> io::Result<Self> {
        let site = site(cx, cx.bounds.checkout.clone(), task);
        let file = folder(cx).join(format!("{}.json", cx.handle.id));
        let file = own_worktree(cx).map_or(file, Worktree::baseline_file);
        let run = cx.handle.read(|receipt| receipt.run);
        let earlier = match std::fs::read(&file) {
            Ok(bytes) => Some(serde_json::from_slice::<Stored>(&bytes)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if let Some(earlier) = &earlier {
            earlier.baseline.remove_copies(&site);
        }
        // A new prompt starts from the files as they are, but not from what an unfinished try left.
        let still_holds = |it: &Stored| match &it.ending {
            _ if it.run == run || own_worktree(cx).is_some() => true,
            Ending::None => true,
            Ending::Completed => false,
            Ending::Halted(state) => *state == it.baseline.state_of_scripts(&site),
        };
        let mut stored = match earlier.filter(still_holds) {
            Some(earlier) => earlier,
            None => Stored { baseline: first_baseline(cx, &site, commands)?, ..Stored::default() },
        };
        if matches!(stored.ending, Ending::Completed) && cx.handle.start().repair.is_some() {
            stored.baseline = of_newer_files(cx, commands);
        }
        stored.run = run;
        stored.ending = Ending::None;
        commands.iter().for_each(|it| stored.baseline.note_scripts(&site, &cx.folder, it));
        let originals = Self { stored, site, folder: cx.folder.clone(), file };
        originals.save().map(|()| originals)
    }

    pub fn restate(&mut self, command: &str) -> io::Result<Restated> {
        self.stored.baseline.restate(&self.site, &self.folder, command)
    }

    pub fn tests_changed(&self) -> BTreeSet<String> {
        self.stored.baseline.tests_changed(&self.site.root)
    }

    pub fn close(&mut self, is_completed: bool) -> io::Result<()> {
        self.stored.ending = if is_completed {
            Ending::Completed
        } else {
            Ending::Halted(self.stored.baseline.state_of_scripts(&self.site))
        };
        self.save()
    }

    fn save(&self) -> io::Result<()> {
        draft(&self.file, &self.stored)?.persist(&self.file)?;
        Ok(())
    }
}

/// The files as they are. The items of a map all get the scripts that the first of them saw, since
/// one may have rewritten those for the rest.
fn first_baseline(cx: &Context, site: &Site, commands: &[String]) -> io::Result<Baseline> {
    let mut baseline = Baseline::default();
    let (is_of_batch, run) =
        cx.handle.read(|it| (it.parent.is_none() && it.trigger == Trigger::Manual, it.run));
    if is_of_batch && !cx.is_main() {
        let shared = folder(cx).join(format!("run {run}.json"));
        if !shared.exists() {
            commands.iter().for_each(|it| baseline.note_scripts(site, &cx.folder, it));
            // Another item may be first.
            let _ = draft(&shared, &baseline.lasting_part())?.persist_noclobber(&shared);
        }
        baseline = serde_json::from_slice(&std::fs::read(shared)?)?;
    }
    baseline.note_tests(&site.root);
    Ok(baseline)
}

/// For a repair: the files that the change is to be merged into, which it now stands on.
fn of_newer_files(cx: &Arc<Context>, commands: &[String]) -> Baseline {
    let parent = cx.parent();
    let root = parent.map_or(cx.services.places.root.clone(), |it| it.bounds.checkout.clone());
    let folder = root.join(cx.folder.strip_prefix(&cx.bounds.checkout).unwrap_or(Path::new("")));
    let site = site(cx, root, String::new());
    let mut baseline = Baseline::default();
    commands.iter().for_each(|it| baseline.note_scripts(&site, &folder, it));
    baseline.note_tests(&site.root);
    baseline
}

fn folder(cx: &Context) -> PathBuf {
    cx.session.folder().join("checks")
}

/// A new file with `content`, beside `path`.
fn draft(path: &Path, content: &impl Serialize) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    crate::config::private_folder(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(content)?)?;
    draft.as_file().sync_data()?;
    Ok(draft)
}

/// The worktree that was made for this agent, and not for one above it.
fn own_worktree(cx: &Context) -> Option<&Worktree> {
    cx.bounds.worktree.as_deref().filter(|worktree| worktree.is_owned_by(&cx.handle.full_id()))
}

fn site(cx: &Arc<Context>, root: PathBuf, task: String) -> Site {
    let reach = root.clone();
    let project = cx.services.places.root.clone();
    let agent = cx.clone();
    let secret = cx.real_secret_paths();
    let may_read = move |real: &Path| {
        let is_in_reach = real.starts_with(&reach) || !agent.is_confined();
        is_in_reach
            && !secret.iter().any(|it| real.starts_with(it))
            && !agent.session.rules.read().hides(real, &agent.scope())
    };
    Site { root, project, task, owner: cx.handle.full_id(), may_read: Box::new(may_read) }
}
