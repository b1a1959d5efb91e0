//! What a worktree needs from the checkout and no commit holds: packages, settings, generated code.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::artifacts::{self, Kind};
use super::checkout::{Checkout, Hidden, Snapshot};
use super::files;
use super::packages::Relocation;
use super::record::{Record, Slot};
use crate::util::disk::blocking;

const INCLUDE: &str = ".worktreeinclude";

/// What is larger than this is not copied, but mounted or linked.
const MOST_ENTRIES: usize = 400;
const MOST_BYTES: u64 = 16 << 20;
/// Past this many copies in all, every further folder counts as large.
const MOST_COPIES: usize = 3000;

/// Each pair is a source and its place in the worktree.
#[derive(Default)]
pub struct Loans {
    /// Every path that is lent.
    pub lent: Vec<PathBuf>,
    /// Those whose changes come back.
    pub watched: Vec<PathBuf>,
    pub layers: Vec<(PathBuf, PathBuf)>,
    pub links: Vec<(PathBuf, PathBuf)>,
    pub packages: Vec<(PathBuf, PathBuf)>,
    /// Files, links and folders to copy one by one.
    copies: Vec<PathBuf>,
}

/// The paths that a snapshot leaves out: the outermost ones, of whole folders.
pub async fn left_out(seen: &Snapshot) -> Result<Vec<PathBuf>> {
    let paths = seen.git.paths(&["ls-files", "-z", "--others", "--directory"]).await?;
    Ok(paths.iter().map(|path| path.components().collect()).collect())
}

impl Loans {
    /// Decides how to lend each of the `paths` that are in `parent` and not in its snapshot.
    pub async fn plan(
        parent: &Checkout,
        seen: &Snapshot,
        mut paths: Vec<PathBuf>,
        layered: bool,
        hidden: Hidden<'_>,
    ) -> Result<Self> {
        let root = parent.root.clone();
        let mut named = Vec::new();
        if files::inspect(&root, Path::new(INCLUDE)).is_some_and(|found| found.is_file()) {
            let question = ["ls-files", "-z", "--others", "--ignored", "--exclude-from", INCLUDE];
            named = seen.git.paths(&question).await?;
            // Who lists such files has chosen which of them agents get.
            paths.retain(|path| !path.iter().any(|it| it.as_encoded_bytes().starts_with(b".env")));
        }
        // A repository of dotfiles ignores all else in the home.
        if std::env::home_dir().is_some_and(|home| home.starts_with(&parent.repository.project)) {
            paths.retain(|path| artifacts::is_dependency(path));
        }
        paths.retain(|path| !hidden(path) && !parent.repository.shelf.lies_in(&root.join(path)));
        let above = parent.agent.as_ref().map(|(_, record)| record.clone());
        let mut loans = blocking(move || {
            let mut loans = Self::default();
            for path in paths {
                loans.add(&root, path, above.as_ref(), layered);
            }
            named.retain(|path| !loans.lent.iter().any(|lent| path.starts_with(lent)));
            loans.lent.extend_from_slice(&named);
            loans.watched.extend_from_slice(&named);
            loans.copies.extend(named);
            loans
        })
        .await;
        loans.copies.retain(|path| !hidden(path));
        Ok(loans)
    }

    /// `above` is the record of the parent, if that is an agent's worktree.
    fn add(&mut self, root: &Path, path: PathBuf, above: Option<&Record>, layered: bool) {
        let here = root.join(&path);
        let kind = artifacts::kind(root, &path);
        // What an agent has made itself is never mounted: it could swap it for a link.
        let users = match above {
            None => here.canonicalize().ok(),
            Some(record) => {
                let mut shown = record.layers.iter().chain(&record.links);
                shown.find(|(_, place)| *place == path).map(|(source, _)| source.clone())
            }
        };
        let is_inherited = above.is_some() && users.is_some();
        let small = match kind {
            Kind::Cache => return,
            Kind::Packages => None,
            _ if is_inherited => None,
            _ => self.contents_if_small(root, &path),
        };
        match (small, users, kind) {
            (Some(contents), ..) => self.copies.extend(contents),
            (_, Some(source), _) if layered && source.is_dir() && !is_link_farm(&source) => {
                self.layers.push((source, path.clone()));
            }
            (_, Some(source), Kind::Packages) if source.is_dir() => {
                self.packages.push((source, path.clone()));
            }
            // A build must be able to write there, and can make it all again.
            (_, _, Kind::Output) if here.is_dir() => return,
            (_, Some(source), _) => {
                self.links.push((source, path.clone()));
                return self.lent.push(path);
            }
            (_, None, Kind::Packages) if files::is_folder(root, &path) => {
                self.packages.push((here, path.clone()));
            }
            (_, None, _) => self.copies.extend(files::walk(root, &path, |_| true).map(|it| it.0)),
        }
        if kind == Kind::Source {
            self.watched.push(path.clone());
        }
        self.lent.push(path);
    }

    fn contents_if_small(&self, root: &Path, path: &Path) -> Option<Vec<PathBuf>> {
        let room = MOST_COPIES.saturating_sub(self.copies.len()).clamp(1, MOST_ENTRIES);
        let is_needed = |inner: &Path| artifacts::own_kind(root, inner) != Kind::Cache;
        let found: Vec<_> = files::walk(root, path, is_needed).take(room + 1).collect();
        let bytes: u64 = found.iter().map(|(_, found)| found.len()).sum();
        let is_small = found.len() <= room && bytes <= MOST_BYTES;
        is_small.then(|| found.into_iter().map(|(path, _)| path).collect())
    }

    /// Puts them in the worktree. `parent` is the checkout that they were planned for.
    pub fn place(self, parent: &Path, slot: &Slot, record: &Record) -> Result<()> {
        let root = slot.path();
        let originals = slot.originals();
        for path in &self.copies {
            if files::is_folder(parent, path) {
                files::make_folder(&root, path);
            } else if files::inspect(&root, path).is_none() {
                files::copy(parent, &root, path)?;
            }
        }
        let is_copied = |path: &&PathBuf| !self.layers.iter().any(|(_, place)| place == *path);
        for path in self.watched.iter().filter(is_copied) {
            files::copy(&root, &originals, path)?;
            for (file, _) in artifacts::sources(&root, path) {
                files::copy(&root, &originals, &file)?;
            }
        }
        for (source, place) in &self.packages {
            if files::make_folder(&root, place) {
                let mut relocation = relocation(source, place, slot, record);
                relocation.moves.insert(1, (parent.to_owned(), root.clone()));
                relocation.copy(source, &root.join(place))?;
            }
        }
        for (source, place) in &self.links {
            if files::make_folder(&root, place.parent().unwrap_or(place)) {
                symlink(slot.link(place, source)?, root.join(place))?;
            }
        }
        Ok(())
    }
}

fn relocation(source: &Path, place: &Path, slot: &Slot, record: &Record) -> Relocation {
    let own = (source.to_owned(), slot.path().join(place));
    Relocation { moves: vec![own, (record.project.clone(), slot.path())], shares: false }
}

/// Undoes what the agent did to its copies of the user's packages.
pub fn restore_packages(slot: &Slot, record: &Record) -> Result<()> {
    let Some(since) = slot.ready_since() else { return Ok(()) };
    for (source, place) in &record.packages {
        if source.is_dir() && files::is_folder(&slot.path(), place) {
            let copy = slot.path().join(place);
            relocation(source, place, slot, record).restore(source, &copy, since)?;
        }
    }
    Ok(())
}

/// Gives a worktree the packages that the agent of its parent, `above`, installed in layers.
pub fn inherit_installs(above: &Slot, slot: &Slot, record: &Record) -> Result<()> {
    let relocation = Relocation { moves: vec![(above.path(), slot.path())], shares: false };
    for (_, place) in &record.layers {
        if artifacts::kind(&record.project, place) == Kind::Packages {
            relocation.copy(&above.layer_writes().join(place), &slot.layer_writes().join(place))?;
        }
    }
    Ok(())
}

/// Whether `folder` holds only links and launchers, as that of each package in a pnpm workspace
/// does. A copy of it costs less than a mount for each command.
fn is_link_farm(folder: &Path) -> bool {
    let is_inside = |path: &Path| !path.ends_with(".bin");
    let mut links = 0;
    for (count, (_, found)) in files::walk(folder, Path::new(""), is_inside).enumerate() {
        if found.is_file() || count == MOST_ENTRIES {
            return false;
        }
        links += usize::from(found.is_symlink());
    }
    links > 0 && folder.ends_with("node_modules")
}

/// Puts on the disk what only the sandbox showed, so that anyone can work in a finished worktree.
pub fn furnish(slot: &Slot, record: &Record) -> Result<()> {
    unfurnish(slot, record)?;
    let root = slot.path();
    for (source, place) in record.layers.iter().filter(|it| files::is_folder(&root, &it.1)) {
        let point = root.join(place);
        if record.watched.contains(place) {
            fs::remove_dir(&point)?;
            symlink(source, &point)?;
        } else if artifacts::kind(&record.project, place) == Kind::Packages {
            let relocation = Relocation { shares: true, ..relocation(source, place, slot, record) };
            relocation.copy(source, &point)?;
            relocation.copy(&slot.layer_writes().join(place), &point)?;
        }
    }
    Ok(())
}

/// Leaves an empty folder in the place of each layer.
pub fn unfurnish(slot: &Slot, record: &Record) -> Result<()> {
    let root = slot.path();
    for (_, place) in &record.layers {
        match files::inspect(&root, place) {
            Some(found) if found.is_dir() => files::remove(&root.join(place))?,
            Some(found) if found.is_symlink() => fs::remove_file(root.join(place))?,
            _ => {}
        }
        files::make_folder(&root, place);
    }
    Ok(())
}
