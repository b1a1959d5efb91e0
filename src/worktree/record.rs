//! What is stored about each worktree, and the locks that say who may change it.
//!
//! One repository's worktrees share a folder, its shelf. `SHELF/NAME` holds an agent's files, and
//! `SHELF/.state/NAME` the record and the agent's private git directory. The file
//! `SHELF/.retired/NAME` says that its work has been merged or discarded, and `NAME.files` beside
//! it which files the merge changed.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use super::rebase::Conflicted;
use super::rivals::Defeat;
use crate::util::disk;
use crate::util::text;

/// The format of a record. Add fields with defaults; raise this only if old releases would err.
pub const VERSION: u32 = 1;
const STATE: &str = ".state";
const RETIRED: &str = ".retired";
const SCRATCH: &str = ".scratch-";
const READY: &str = "ready";
const MERGED: &str = "merged";
const PREFIX: &str = "agent/";

/// Where a worktree is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Half made or half discarded: it holds no work.
    Partial,
    Ready,
    /// Merged, and half removed.
    Merged,
}

/// The stored facts of one worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub stage: Stage,
    pub task: String,
    /// Its agent, which a crash may have kept from learning the branch's name.
    #[serde(default)]
    pub owner: String,
    pub created: String,
    /// The commit that holds what the parent saw.
    pub base: String,
    /// Whether that was the user's own HEAD, so that plain git can merge the branch.
    pub clean: bool,
    /// `worktree.setup` has yet to prepare it.
    #[serde(default)]
    pub awaits_setup: bool,
    /// What the parent saw, if that command has made the base differ from it.
    #[serde(default)]
    pub before_setup: Option<String>,
    /// The commit that its branch and files are being set to.
    #[serde(default)]
    pub moving_to: Option<String>,
    /// What its last move onto newer files left for its agent to resolve.
    #[serde(default)]
    pub conflicted: Option<Conflicted>,
    /// Set if it is an attempt that has lost to another.
    #[serde(default)]
    pub defeat: Option<Defeat>,
    /// The user's checkout.
    pub project: PathBuf,
    /// The git directory that all checkouts of the repository share.
    pub common: PathBuf,
    /// This worktree's folder in there. The agent cannot write to it.
    pub git_dir: PathBuf,
    /// Folders to mount: the source, and the place in the worktree.
    pub layers: Vec<(PathBuf, PathBuf)>,
    /// Dependencies and ignored files that were put there, and are never committed.
    pub lent: Vec<PathBuf>,
    /// Those of them whose changes are merged all the same.
    #[serde(default)]
    pub watched: Vec<PathBuf>,
    /// Large ones that are only linked to: the source, and the place in the worktree.
    #[serde(default)]
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Packages that are copied, in the same form.
    #[serde(default)]
    pub packages: Vec<(PathBuf, PathBuf)>,
    /// Files that Edit and Write made where no commit holds them.
    #[serde(default)]
    pub written: Vec<PathBuf>,
    pub submodules: Vec<PathBuf>,
    /// The submodules that are checked out, at any depth.
    #[serde(default)]
    pub modules: Vec<Module>,
}

/// A submodule in a worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    /// From the worktree's root.
    pub path: PathBuf,
    /// The user's git directory for it.
    pub common: PathBuf,
    /// The commit that the parent had checked out.
    pub head: String,
    /// The files that the parent had.
    pub tree: String,
}

impl Record {
    /// Whether `path` is lent, or lies in what is.
    pub fn lends(&self, path: &Path) -> bool {
        self.lent.iter().any(|lent| path.starts_with(lent))
    }
}

/// The folder that holds one repository's worktrees.
#[derive(Clone, Debug)]
pub struct Shelf(PathBuf);

/// One worktree's place on a shelf.
#[derive(Clone, Debug)]
pub struct Slot {
    pub shelf: Shelf,
    pub name: String,
}

/// A lock on a file. The kernel frees it if this process dies.
#[derive(Debug)]
pub struct Lock(File);

/// The sole right to add, merge and remove the worktrees of a shelf.
pub struct Turn {
    _file: Lock,
    _queue: MutexGuard<'static, ()>,
}

/// See [`Shelf::scratch`].
pub struct Scratch {
    folder: TempDir,
    _use: Lock,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do: a child between fork and exec has the file open too.
        let _ = self.0.unlock();
    }
}

fn lock_file(folder: &Path) -> Result<File> {
    let open = || {
        fs::create_dir_all(folder)?;
        File::options().create(true).append(true).open(folder.join(".lock"))
    };
    open().with_context(|| format!("cannot write to {}", folder.display()))
}

impl Shelf {
    /// The shelf under `home` for the repository whose git directory is `common`.
    pub fn of(home: &Path, common: &Path) -> Self {
        let folder = if common.ends_with(".git") { common.parent() } else { Some(common) };
        let name = folder.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let hash = text::hash(common.as_os_str().as_bytes());
        Self(home.join(format!("{}-{hash:.12}", slug(&name))))
    }

    /// Waits until no other task or process is changing the shelf.
    pub async fn turn(&self) -> Result<Turn> {
        // Tasks queue here, so that only one thread waits for the file.
        static QUEUE: Mutex<()> = Mutex::const_new(());
        let queue = QUEUE.lock().await;
        let file = lock_file(&self.0.join(STATE))?;
        let file = disk::blocking(move || file.lock().map(|()| Lock(file))).await?;
        Ok(Turn { _file: file, _queue: queue })
    }

    /// Waits until no other merge into the checkout at `root` is being tested or applied.
    pub async fn merging(&self, root: &Path) -> Result<Lock> {
        let agent = self.slots().into_iter().find(|slot| slot.path() == root);
        let file =
            lock_file(&agent.map_or(self.0.join(STATE), |slot| slot.state()).join(".merging"))?;
        // A test can take an hour, so this wait must be one that can be dropped.
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                Err(TryLockError::Error(error)) => {
                    return Err(error).context("cannot lock the merge");
                }
            }
        }
    }

    /// A folder for work in progress, which is removed when it is dropped or its process has died.
    pub fn scratch(&self) -> Result<Scratch> {
        let make = || {
            let state = self.0.join(STATE);
            fs::create_dir_all(&state)?;
            let file = File::open(&state)?;
            file.lock_shared()?;
            io::Result::Ok(Scratch {
                folder: TempDir::with_prefix_in(SCRATCH, state)?,
                _use: Lock(file),
            })
        };
        make().with_context(|| format!("cannot write to {}", self.0.display()))
    }

    /// Removes the scratch folders of dead processes, unless a live one has any.
    pub fn clear_scratch(&self) {
        let state = self.0.join(STATE);
        let is_scratch = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_bytes().starts_with(SCRATCH.as_bytes()))
        };
        let stale: Vec<PathBuf> = disk::children(&state).filter(is_scratch).collect();
        // With the lock free for a moment, all that were listed before have lost their owners.
        if File::open(&state).is_ok_and(|file| file.try_lock().is_ok() && file.unlock().is_ok()) {
            stale.iter().for_each(|folder| _ = disk::remove_folder(folder));
        }
    }

    pub fn lies_in(&self, folder: &Path) -> bool {
        self.0.starts_with(folder)
    }

    /// Every slot in use, by name.
    pub fn slots(&self) -> Vec<Slot> {
        let entries = self.0.join(STATE).read_dir().into_iter().flatten().flatten();
        let mut slots: Vec<Slot> =
            entries.filter_map(|entry| self.slot(entry.file_name().to_str()?)).collect();
        slots.sort_by(|a, b| a.name.cmp(&b.name));
        slots
    }

    /// The worktree of the agent `owner`, unless it has been merged or discarded.
    pub fn owned_by(&self, owner: &str) -> Option<(Slot, Record)> {
        self.slots().into_iter().find_map(|slot| {
            let record = slot.read().ok()??;
            (record.owner == owner && record.stage == Stage::Ready).then_some((slot, record))
        })
    }

    /// The slot of a branch, given with or without `agent/`, if that can be one of ours.
    pub fn slot(&self, branch: &str) -> Option<Slot> {
        let name = branch.strip_prefix(PREFIX).unwrap_or(branch);
        let valid = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-');
        valid.then(|| Slot { shelf: self.clone(), name: name.into() })
    }

    /// A slot named after `task` that is free here and among `refs`, and was never retired.
    pub fn free_slot(&self, task: &str, refs: &str) -> Slot {
        let stem = slug(task);
        let refs = refs.to_lowercase();
        let mut slot = Slot { shelf: self.clone(), name: stem.clone() };
        for number in 2.. {
            let has_ref = |end| refs.contains(&format!("{}{end}", slot.reference()));
            let is_used = slot.is_retired() || slot.state().exists() || slot.path().exists();
            if !(is_used || has_ref('\n') || has_ref('/')) {
                break;
            }
            slot.name = format!("{stem}-{number}");
        }
        slot
    }
}

impl Slot {
    /// The slot under `home` that holds `folder`, if any does.
    pub fn around(home: &Path, folder: &Path) -> Option<Self> {
        let mut names = folder.strip_prefix(home).ok()?.iter();
        Shelf(home.join(names.next()?)).slot(names.next()?.to_str()?)
    }

    pub fn branch(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }

    pub fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    /// The ref that remembers a merge until it is complete.
    pub fn journal(&self) -> String {
        format!("refs/deputize/merging/{}", self.name)
    }

    /// The agent's files.
    pub fn path(&self) -> PathBuf {
        self.shelf.0.join(&self.name)
    }

    pub fn state(&self) -> PathBuf {
        self.shelf.0.join(STATE).join(&self.name)
    }

    /// The git directory that the agent writes to. It exists only until the work is taken in.
    pub fn private(&self) -> PathBuf {
        self.state().join("git")
    }

    /// What each file that no commit holds was at first, at its path.
    pub fn originals(&self) -> PathBuf {
        self.state().join("originals")
    }

    /// What the agent has written in its layers, at its path.
    pub fn layer_writes(&self) -> PathBuf {
        self.state().join("layers")
    }

    /// The folder that has the index of a submodule's first files.
    pub fn module_state(&self, module: &Module) -> PathBuf {
        self.state().join("modules").join(short_name(&module.path))
    }

    /// The git directory of a submodule that the agent writes to.
    pub fn module_private(&self, module: &Module) -> PathBuf {
        self.private().join("modules").join(short_name(&module.path))
    }

    /// The links by which the agent reaches into the user's checkout.
    pub fn links(&self) -> PathBuf {
        self.state().join("links")
    }

    /// Makes the link for `place` in the worktree lead to `target`, and returns it.
    pub fn link(&self, place: &Path, target: &Path) -> Result<PathBuf> {
        let link = self.links().join(short_name(place));
        fs::create_dir_all(self.links())?;
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(target, &link)?;
        Ok(link)
    }

    /// When it was handed to its agent.
    pub fn ready_since(&self) -> Option<SystemTime> {
        self.state().join(READY).metadata().ok()?.modified().ok()
    }

    pub fn mark_ready(&self) -> Result<()> {
        Ok(fs::write(self.state().join(READY), "ready")?)
    }

    /// Keeps its name from other work, since receipts and printed commands go on naming it.
    pub fn retire(&self, stage: Stage) -> Result<()> {
        let why = if stage == Stage::Merged { MERGED } else { "" };
        let folder = self.shelf.0.join(RETIRED);
        let mark =
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(&self.name), why));
        mark.with_context(|| format!("cannot write to {}", folder.display()))
    }

    pub fn is_retired(&self) -> bool {
        self.shelf.0.join(RETIRED).join(&self.name).exists()
    }

    pub fn was_merged(&self) -> bool {
        fs::read_to_string(self.shelf.0.join(RETIRED).join(&self.name)).is_ok_and(|it| it == MERGED)
    }

    /// Keeps the files that its merge changed, for whoever asks for that merge again.
    pub fn note_merged_files(&self, files: &[String]) -> Result<()> {
        fs::create_dir_all(self.shelf.0.join(RETIRED))?;
        self.replace(&self.merged_files_note(), &serde_json::to_vec(files)?)
    }

    /// None are known if plain git merged it.
    pub fn merged_files(&self) -> Vec<String> {
        let noted = fs::read(self.merged_files_note()).unwrap_or_default();
        serde_json::from_slice(&noted).unwrap_or_default()
    }

    fn merged_files_note(&self) -> PathBuf {
        self.shelf.0.join(RETIRED).join(format!("{}.files", self.name))
    }

    /// Takes the worktree for this process, unless an agent is working in it.
    pub fn claim(&self, _: &Turn) -> Result<Option<Lock>> {
        let file = lock_file(&self.state())?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the worktree"),
        }
    }

    pub fn read(&self) -> Result<Option<Record>> {
        let path = self.state().join("record.json");
        let failed = || format!("cannot read {}", path.display());
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(failed)?,
        };
        let value: serde_json::Value = serde_json::from_slice(&bytes).with_context(failed)?;
        ensure!(
            value["version"].as_u64() <= Some(VERSION.into()),
            "a newer deputize made the worktree of {}; upgrade to use it",
            self.branch()
        );
        serde_json::from_value(value).with_context(failed)
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        self.replace(&self.state().join("record.json"), &serde_json::to_vec_pretty(record)?)
    }

    /// Puts `content` at `path` in one step, in place of any file or link. The draft is not among
    /// the agent's files, where one that a crash left would be taken for its work.
    pub fn replace(&self, path: &Path, content: &[u8]) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(self.state())?;
            file.write_all(content)?;
            file.as_file().sync_data()?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn short_name(path: &Path) -> String {
    format!("{:.12}", text::hash(path.as_os_str().as_bytes()))
}

/// `text` as a short name that is safe in a branch, a path and a shell command.
fn slug(text: &str) -> String {
    let slug: String = text::slug(text).chars().take(40).collect();
    if slug.is_empty() { "task".into() } else { slug.trim_end_matches('-').into() }
}
