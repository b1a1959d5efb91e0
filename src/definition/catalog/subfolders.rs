//! The search for `AGENTS.md` files below the working folder, which a run does not wait for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use super::discover::Found;
use crate::definition::agent::resolve::LoadOptions;
use crate::definition::format::agents_md;

/// A project this small is searched before the first request. Counting files and not time keeps
/// that request the same on a busy machine.
const QUICK_ENTRIES: usize = 1000;
/// The longest wait for those, on a slow disk.
const QUICK_WAIT: Duration = Duration::from_millis(250);
/// Outside a repository the working folder may be a whole home or disk.
const DEPTH_WITHOUT_REPOSITORY: usize = 4;

/// A search under way. Dropping it stops it.
#[derive(Debug)]
pub struct SubfolderSearch(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    found: OnceLock<Found>,
    stop: AtomicBool,
}

impl SubfolderSearch {
    /// Starts the search, and runs `meanwhile` before it waits for the quick part.
    pub fn start<T>(options: &LoadOptions, meanwhile: impl FnOnce() -> T) -> (Self, T) {
        let walk = Self(Arc::default());
        let (quick_part_over, wait) = mpsc::channel();
        let shared = Arc::clone(&walk.0);
        let options = options.clone();
        let spawned = std::thread::Builder::new().name("agents-md".into()).spawn(move || {
            shared.found.get_or_init(|| search(&options, &shared.stop, &quick_part_over));
        });
        if spawned.is_err() {
            walk.0.found.get_or_init(Found::default);
        }
        let result = meanwhile();
        // The sender is dropped when the search ends, so every outcome means "go on".
        let _ = wait.recv_timeout(QUICK_WAIT);
        (walk, result)
    }

    pub fn finished() -> Self {
        Self(Arc::new(Shared { found: Found::default().into(), ..Shared::default() }))
    }

    pub fn result(&self) -> Option<&Found> {
        self.0.found.get()
    }

    pub fn wait(&self) {
        self.0.found.wait();
    }
}

impl Drop for SubfolderSearch {
    fn drop(&mut self) {
        self.0.stop.store(true, Ordering::Relaxed);
    }
}

fn search(options: &LoadOptions, stop: &AtomicBool, quick_part_over: &mpsc::Sender<()>) -> Found {
    let places = &options.places;
    let entries = ignore::WalkBuilder::new(&places.cwd)
        .ignore(false)
        .git_global(false)
        .max_depth((!places.root.join(".git").exists()).then_some(DEPTH_WITHOUT_REPOSITORY))
        .filter_entry(|entry| entry.file_name() != "node_modules")
        .build();
    let mut files = Vec::new();
    for (count, entry) in
        entries.flatten().take_while(|_| !stop.load(Ordering::Relaxed)).enumerate()
    {
        if count == QUICK_ENTRIES {
            let _ = quick_part_over.send(());
        }
        if entry.depth() > 1 && entry.file_name() == agents_md::FILE_NAME {
            files.push((entry.depth(), entry.into_path()));
        }
    }
    files.sort();
    let mut found = Found::default();
    files.iter().for_each(|(_, file)| found.add_agents_md(file, options));
    found
}
