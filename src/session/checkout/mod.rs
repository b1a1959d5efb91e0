//! What a conversation knows of the user's checkout.

mod git;
mod observer;
mod snapshot;

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;

use self::git::InertGit;
use self::observer::Observer;
use super::Session;
use crate::util::text::one_line;

/// How long a first request waits for git, which is usually done before the prompt is written.
const PATIENCE: Duration = Duration::from_millis(250);
const FILES_NAMED: usize = 5;

/// The file by which git knows of each thing that is half done.
const UNDER_WAY: [(&str, &str); 5] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("BISECT_LOG", "a bisect"),
];

#[derive(Default)]
pub struct Checkout {
    /// Set if what commands change is recorded.
    pub observer: Option<Observer>,
    /// The files with uncommitted changes, if git has been asked.
    uncommitted: Mutex<Option<JoinHandle<Option<Vec<String>>>>>,
}

impl Checkout {
    pub fn new(is_watched: bool) -> Self {
        Self { observer: is_watched.then(Observer::default), ..Self::default() }
    }
}

impl Session {
    /// Asks git, in the background, what is uncommitted.
    pub fn look_at_checkout(&self) {
        let services = self.services.clone();
        let look = tokio::spawn(async move {
            InertGit::at(&services.places.root, &services.secrets).await?.uncommitted().await
        });
        if let Some(earlier) = self.checkout.uncommitted.lock().replace(look) {
            earlier.abort();
        }
    }

    /// A line on the branch and its state. No process is started for it.
    pub async fn describe_checkout(&self) -> Option<String> {
        let mut facts = head(&self.services.places.root)?;
        let look = self.checkout.uncommitted.lock().take();
        if let Some(look) = look
            && let Ok(Ok(Some(files))) = tokio::time::timeout(PATIENCE, look).await
        {
            let named: Vec<_> = files.iter().take(FILES_NAMED).map(|it| one_line(it, 80)).collect();
            facts.push(match files.len() - named.len() {
                _ if files.is_empty() => "nothing uncommitted".into(),
                0 => format!("uncommitted: {}", named.join(", ")),
                more => format!("uncommitted: {} and {more} more", named.join(", ")),
            });
        }
        (!facts.is_empty()).then(|| format!("Git, at the start: {}", facts.join("; ")))
    }
}

/// The branch, and what is half done.
fn head(root: &Path) -> Option<Vec<String>> {
    let read = |path: &Path| path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten();
    let folder = match read(&root.join(".git")) {
        Some(link) => root.join(link.strip_prefix("gitdir:")?.trim()),
        None => root.join(".git"),
    };
    let head = read(&folder.join("HEAD"))?;
    let is_commit = head.trim().chars().all(|c| c.is_ascii_hexdigit());
    let place = match head.trim().strip_prefix("ref: refs/heads/") {
        // A repository with reftables keeps its branch elsewhere.
        Some(".invalid") => None,
        Some(branch) => Some(format!("on the branch {}", one_line(branch, 100))),
        None => is_commit.then(|| format!("detached at {:.10}", head.trim())),
    };
    let under_way = UNDER_WAY.iter().find(|(file, _)| folder.join(file).exists());
    Some(
        place
            .into_iter()
            .chain(under_way.map(|(_, what)| format!("{what} is under way")))
            .collect(),
    )
}
